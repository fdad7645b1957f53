//! The start of a request, encoded once, with placeholders for numbers derived from an entry's serial.

use std::ops::Range;

use crate::resp::encode;

/// The number `start + serial / every % modulo`.
#[derive(Clone, Copy)]
pub struct Counter {
    pub start: u64,
    pub every: u64,
    pub modulo: u64,
}

impl Counter {
    pub const SERIAL: Self = Self {
        start: 0,
        every: 1,
        modulo: u64::MAX,
    };

    fn write(&self, serial: u64, digits: &mut [u8]) {
        let mut number = self.start + serial / self.every % self.modulo;
        for digit in digits.iter_mut().rev() {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
    }
}

#[derive(Clone)]
pub struct Template {
    bytes: Vec<u8>,
    placeholders: Vec<(Range<usize>, Counter)>,
}

impl Template {
    /// Each run of `#` in `text` is a placeholder for the next of `counters`, padded with zeros.
    /// The caller appends `remaining_count` arguments to each request.
    pub fn new(text: &str, counters: &[Counter], remaining_count: usize) -> Self {
        let mut bytes = Vec::new();
        encode::write_request_prefix(&mut bytes, text, remaining_count);
        let mut placeholders = Vec::new();
        let mut end = 0;
        for counter in counters {
            let start = end
                + bytes[end..]
                    .iter()
                    .take_while(|&&byte| byte != b'#')
                    .count();
            end = start
                + bytes[start..]
                    .iter()
                    .take_while(|&&byte| byte == b'#')
                    .count();
            counter.write(0, &mut bytes[start..end]);
            if counter.modulo > 1 {
                placeholders.push((start..end, *counter));
            }
        }
        Self {
            bytes,
            placeholders,
        }
    }

    #[inline]
    pub fn write(&self, serial: u64, output: &mut Vec<u8>) {
        let start = output.len();
        output.extend_from_slice(&self.bytes);
        for (range, counter) in &self.placeholders {
            counter.write(serial, &mut output[start..][range.clone()]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_take_their_counters_in_order() {
        let tens = Counter {
            start: 5,
            every: 10,
            modulo: 3,
        };
        let fixed = Counter {
            modulo: 1,
            ..Counter::SERIAL
        };
        let mut output = b"+".to_vec();
        Template::new("A k## ### #", &[tens, Counter::SERIAL, fixed], 2).write(42, &mut output);
        assert_eq!(
            output,
            b"+*6\r\n$1\r\nA\r\n$3\r\nk06\r\n$3\r\n042\r\n$1\r\n0\r\n"
        );
    }
}
