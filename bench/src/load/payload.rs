//! The fields of each entry. They are a function of the entry's serial number, which the first
//! value carries, so that any entry can be checked without remembering what was sent.

use crate::resp::encode;

pub const SERIAL_BYTES: usize = size_of::<u64>();

/// All variants together stay in the processor's cache, unless entries are large.
const POOL_BYTES: usize = 16 << 10;

pub struct Payload {
    /// Arrays of fields and random values as they are on the wire; a power of two of them.
    variants: Vec<Vec<u8>>,
    /// Where the array's header ends: requests carry the fields without it.
    arguments_offset: usize,
    serial_offset: usize,
}

impl Payload {
    pub fn new(fields: usize, value_bytes: usize) -> Self {
        let count = (POOL_BYTES / (fields * value_bytes))
            .clamp(2, 128)
            .next_power_of_two();
        let mut state = 1;
        let mut generate_byte = move || {
            state = hash_number(state + 1);
            (state >> 56) as u8
        };
        let mut arguments_offset = 0;
        let mut serial_offset = 0;
        let mut variants = vec![Vec::new(); count];
        for variant in &mut variants {
            encode::write_array_header(variant, 2 * fields);
            arguments_offset = variant.len();
            for field in 0..fields {
                encode::write_bulk(variant, format!("f{field}").as_bytes());
                encode::write_bulk(
                    variant,
                    &Vec::from_iter((0..value_bytes).map(|_| generate_byte())),
                );
                if field == 0 {
                    serial_offset = variant.len() - b"\r\n".len() - value_bytes;
                }
            }
        }
        Self {
            variants,
            arguments_offset,
            serial_offset,
        }
    }

    /// The length of an entry's array of fields in a reply.
    pub fn wire_bytes(&self) -> usize {
        self.variants[0].len()
    }

    /// Appends the fields and values of entry `serial` as arguments.
    #[inline]
    pub fn write(&self, serial: u64, output: &mut Vec<u8>) {
        let serial_offset = output.len() + self.serial_offset - self.arguments_offset;
        output.extend_from_slice(&self.get_variant(serial)[self.arguments_offset..]);
        output[serial_offset..][..SERIAL_BYTES].copy_from_slice(&serial.to_le_bytes());
    }

    /// The serial of an array of fields, if every byte of it is as written for that serial.
    #[inline]
    pub fn parse_serial(&self, fields: &[u8]) -> Option<u64> {
        let (before, rest) = fields.split_at_checked(self.serial_offset)?;
        let (serial, after) = rest.split_first_chunk()?;
        let serial = u64::from_le_bytes(*serial);
        let (expected_before, expected_rest) =
            self.get_variant(serial).split_at(self.serial_offset);
        (before == expected_before && after == &expected_rest[SERIAL_BYTES..]).then_some(serial)
    }

    #[inline]
    fn get_variant(&self, serial: u64) -> &[u8] {
        &self.variants[(hash_number(serial) >> 56) as usize & (self.variants.len() - 1)]
    }
}

/// Fibonacci hashing: the top bits depend on all of the input.
fn hash_number(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
