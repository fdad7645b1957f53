//! Appends RESP elements to a buffer, and measures them.

use std::fmt::NumBuffer;

/// Appends the header of an array of `length` elements.
#[inline]
pub fn write_array_header(output: &mut Vec<u8>, length: usize) {
    write_header(output, b'*', length);
}

/// Appends `bytes` as a bulk string.
#[inline(always)]
pub fn write_bulk(output: &mut Vec<u8>, bytes: &[u8]) {
    write_header(output, b'$', bytes.len());
    output.extend_from_slice(bytes);
    output.extend_from_slice(b"\r\n");
}

/// Appends a request: an array of one bulk string for each of `arguments`.
pub fn write_request(
    output: &mut Vec<u8>,
    arguments: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: Clone>,
) {
    let arguments = arguments.into_iter();
    write_array_header(output, arguments.clone().count());
    arguments.for_each(|argument| write_bulk(output, argument.as_ref()));
}

/// The version of the protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    /// What a connection starts with.
    #[default]
    Resp2 = 2,
    /// What `HELLO 3` chooses.
    Resp3 = 3,
}

impl Protocol {
    /// The encoding of a null array.
    pub fn get_null_array(self) -> &'static [u8] {
        match self {
            Self::Resp2 => b"*-1\r\n",
            Self::Resp3 => b"_\r\n",
        }
    }
}

/// Appends `type_byte`, `length` and CRLF. Nearly all lengths are short, and their
/// fixed-size copies compile to a store or two.
#[inline(always)]
pub fn write_header(output: &mut Vec<u8>, type_byte: u8, length: usize) {
    let digit = |power: usize| b'0' + (length / power % 10) as u8;
    match length {
        0..10 => output.extend_from_slice(&[type_byte, digit(1), b'\r', b'\n']),
        10..100 => output.extend_from_slice(&[type_byte, digit(10), digit(1), b'\r', b'\n']),
        100..1000 => {
            output.extend_from_slice(&[type_byte, digit(100), digit(10), digit(1), b'\r', b'\n'])
        }
        _ => write_line(output, type_byte, length.format_into(&mut NumBuffer::new())),
    }
}

fn write_line(output: &mut Vec<u8>, type_byte: u8, text: &str) {
    output.push(type_byte);
    output.extend_from_slice(text.as_bytes());
    output.extend_from_slice(b"\r\n");
}

/// Appends an integer. A `value` that is no `i64` is written as `i64::MAX`.
#[inline]
pub fn write_integer(output: &mut Vec<u8>, value: impl TryInto<i64>) {
    match value.try_into().unwrap_or(i64::MAX) {
        short @ 0..1000 => write_header(output, b':', short as usize),
        long => write_line(output, b':', long.format_into(&mut NumBuffer::new())),
    }
}

/// Writes stream entry IDs, and keeps the digits of the last one's milliseconds, which the next mostly shares.
#[derive(Default)]
pub struct IdWriter {
    ms: Option<u64>,
    digits: [u8; 20],
    length: usize,
}

impl IdWriter {
    /// Appends the ID `ms-seq` as a bulk string.
    #[inline(always)]
    pub fn write_id(&mut self, output: &mut Vec<u8>, ms: u64, seq: u64) {
        if self.ms != Some(ms) {
            self.format_ms(ms);
        }
        write_header(output, b'$', self.length + 1 + count_digits(seq) as usize);
        // A copy of fixed size needs no call.
        let end = output.len() + self.length;
        output.extend_from_slice(&self.digits);
        output.truncate(end);
        write_header(output, b'-', seq as usize);
    }

    fn format_ms(&mut self, ms: u64) {
        let mut buffer = NumBuffer::new();
        let text = ms.format_into(&mut buffer).as_bytes();
        self.digits[..text.len()].copy_from_slice(text);
        self.ms = Some(ms);
        self.length = text.len();
    }
}

/// The number of decimal digits in `number`.
#[inline]
pub fn count_digits(number: u64) -> u64 {
    number.checked_ilog10().map_or(1, |log| u64::from(log) + 1)
}

/// The size of a type byte, `number` and CRLF.
#[inline]
pub fn measure_line(number: u64) -> u64 {
    1 + count_digits(number) + 2
}

/// The size of a bulk string of `length` bytes.
#[inline]
pub fn measure_bulk(length: u64) -> u64 {
    measure_line(length) + length + 2
}
