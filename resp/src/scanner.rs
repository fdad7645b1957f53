//! The reply parser. It borrows from its buffer, and accepts only the canonical encoding of each value.

use crate::error::{ReplyError, ScanError};

/// The limit on a simple string or an error, so that a peer that sends no line end is not buffered for ever.
const MAX_LINE_BYTES: usize = 1 << 20;
/// A length with this many digits cannot overflow, even when doubled for a map.
const MAX_LENGTH_DIGITS: usize = 18;

/// A scalar, or the header of an aggregate. Doubles, booleans, big numbers and attributes are not supported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// `+`
    Simple(&'a [u8]),
    /// `-`
    Error(&'a [u8]),
    /// `:`
    Integer(i64),
    /// `$`
    Bulk(&'a [u8]),
    /// `=`, with its format prefix, such as `txt:`.
    Verbatim(&'a [u8]),
    /// `$-1`
    Nil,
    /// `*-1`
    NilArray,
    /// RESP3's `_`
    Null,
    /// `*`, with the number of elements.
    Array(usize),
    /// `%`, with the number of pairs.
    Map(usize),
    /// `~`, with the number of elements.
    Set(usize),
    /// `>`, with the number of elements.
    Push(usize),
}

impl Token<'_> {
    /// The number of values that follow this token and belong to it.
    #[inline(always)]
    pub fn count_children(self) -> usize {
        match self {
            Self::Array(length) | Self::Set(length) | Self::Push(length) => length,
            Self::Map(pair_count) => pair_count.saturating_mul(2),
            _ => 0,
        }
    }

    /// The error for finding this token in place of `expected`. An error reply keeps its text.
    #[cold]
    pub fn to_unexpected_error(self, expected: &'static str) -> ReplyError {
        let found = match self {
            Self::Error(text) => {
                return ReplyError::ErrorReply(String::from_utf8_lossy(text).into_owned());
            }
            Self::Simple(_) | Self::Bulk(_) | Self::Verbatim(_) => "a string",
            Self::Integer(_) => "an integer",
            Self::Nil | Self::NilArray | Self::Null => "null",
            Self::Array(_) => "an array",
            Self::Map(_) => "a map",
            Self::Set(_) => "a set",
            Self::Push(_) => "a push",
        };
        ReplyError::UnexpectedType { expected, found }
    }
}

/// A cursor over received bytes. After an error its position is unspecified, so scan a copy in order to retry.
#[derive(Clone, Copy, Debug)]
pub struct Scanner<'a> {
    remaining: &'a [u8],
}

impl<'a> Scanner<'a> {
    /// Starts at the first of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { remaining: bytes }
    }

    /// The bytes that have not been consumed.
    #[inline]
    pub fn remaining(&self) -> &'a [u8] {
        self.remaining
    }

    /// The bytes consumed since `earlier`, a copy of this scanner.
    #[inline]
    pub fn get_bytes_since(&self, earlier: Self) -> &'a [u8] {
        &earlier.remaining[..earlier.remaining.len() - self.remaining.len()]
    }

    /// Runs `scan`, and consumes nothing if it fails.
    #[inline(always)]
    pub fn scan_atomically<T, E>(
        &mut self,
        scan: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut lookahead = *self;
        let value = scan(&mut lookahead)?;
        *self = lookahead;
        Ok(value)
    }

    /// Reads the next token. An error reply is a token too.
    #[inline(always)]
    pub fn read_token(&mut self) -> Result<Token<'a>, ScanError> {
        let type_byte = *self
            .remaining
            .split_off_first()
            .ok_or(ScanError::Incomplete)?;
        Ok(match type_byte {
            b'$' | b'*' if self.remaining.first() == Some(&b'-') => {
                return self.read_line_token(type_byte);
            }
            b'$' => Token::Bulk(self.read_string()?),
            b'*' => Token::Array(self.read_length()?),
            b'%' => Token::Map(self.read_length()?),
            b'~' => Token::Set(self.read_length()?),
            b'>' => Token::Push(self.read_length()?),
            b'=' => Token::Verbatim(self.read_string()?),
            b'+' | b'-' | b':' | b'_' => return self.read_line_token(type_byte),
            _ => return Err(create_malformed_error("unknown type byte")),
        })
    }

    /// Reads a bulk string.
    #[inline(always)]
    pub fn read_bulk(&mut self) -> Result<&'a [u8], ScanError> {
        self.expect_header(b'$', "a bulk string")?;
        self.read_string()
    }

    /// Reads the header of an array, and returns its length.
    #[inline(always)]
    pub fn read_array_length(&mut self) -> Result<usize, ScanError> {
        self.expect_header(b'*', "an array")?;
        self.read_length()
    }

    /// Skips one value, however deeply nested, and returns its bytes. An error reply anywhere in it fails the scan.
    #[inline(always)]
    pub fn skip_value(&mut self) -> Result<&'a [u8], ScanError> {
        let start = *self;
        let mut pending_count = 1_usize;
        while pending_count > 0 {
            match self.read_token()? {
                token @ Token::Error(_) => return Err(token.to_unexpected_error("a value").into()),
                token => pending_count = (pending_count - 1).saturating_add(token.count_children()),
            }
        }
        Ok(self.get_bytes_since(start))
    }

    /// Consumes `type_byte`, which must begin a value that is not null.
    #[inline(always)]
    fn expect_header(&mut self, type_byte: u8, expected: &'static str) -> Result<(), ScanError> {
        match self.remaining {
            [first, remaining @ ..] if *first == type_byte && remaining.first() != Some(&b'-') => {
                self.remaining = remaining;
                Ok(())
            }
            _ => Err(self.describe_unexpected_token(expected)),
        }
    }

    #[cold]
    fn describe_unexpected_token(mut self, expected: &'static str) -> ScanError {
        self.read_token().map_or_else(
            |error| error,
            |token| token.to_unexpected_error(expected).into(),
        )
    }

    fn read_line_token(&mut self, type_byte: u8) -> Result<Token<'a>, ScanError> {
        let searched = &self.remaining[..self.remaining.len().min(MAX_LINE_BYTES)];
        let line = match memchr::memchr2(b'\r', b'\n', searched) {
            Some(length) => self.read_terminated(length)?,
            None if searched.len() < MAX_LINE_BYTES => return Err(ScanError::Incomplete),
            None => return Err(create_malformed_error("a line is longer than 1 MiB")),
        };
        match (type_byte, line) {
            (b'+', _) => Ok(Token::Simple(line)),
            (b'-', _) => Ok(Token::Error(line)),
            (b':', _) if let Some(integer) = parse_integer(line) => Ok(Token::Integer(integer)),
            (b'$', b"-1") => Ok(Token::Nil),
            (b'*', b"-1") => Ok(Token::NilArray),
            (b'_', b"") => Ok(Token::Null),
            _ => Err(create_malformed_error("invalid integer or null")),
        }
    }

    #[inline(always)]
    fn read_string(&mut self) -> Result<&'a [u8], ScanError> {
        let length = self.read_length()?;
        self.read_terminated(length)
    }

    #[inline(always)]
    fn read_length(&mut self) -> Result<usize, ScanError> {
        let get_digit_value = |digit: &u8| usize::from(digit - b'0');
        // Nearly every length has one or two digits, and these cases need no loop.
        match self.remaining {
            [units @ b'0'..=b'9', b'\r', b'\n', remaining @ ..] => {
                self.remaining = remaining;
                return Ok(get_digit_value(units));
            }
            [
                tens @ b'1'..=b'9',
                units @ b'0'..=b'9',
                b'\r',
                b'\n',
                remaining @ ..,
            ] => {
                self.remaining = remaining;
                return Ok(10 * get_digit_value(tens) + get_digit_value(units));
            }
            _ => {}
        }
        let mut length = 0;
        for (index, byte) in self.remaining.iter().enumerate() {
            match byte {
                b'0'..=b'9' if index < MAX_LENGTH_DIGITS && (index == 0 || length > 0) => {
                    length = length * 10 + get_digit_value(byte);
                }
                b'\r' if index > 0 => return self.read_terminated(index).map(|_| length),
                _ => return Err(create_malformed_error("invalid length")),
            }
        }
        Err(ScanError::Incomplete)
    }

    /// Reads `length` bytes and the CRLF after them.
    #[inline(always)]
    fn read_terminated(&mut self, length: usize) -> Result<&'a [u8], ScanError> {
        match self.remaining.split_at_checked(length) {
            Some((bytes, [b'\r', b'\n', remaining @ ..])) => {
                self.remaining = remaining;
                Ok(bytes)
            }
            None | Some((_, [] | [b'\r'])) => Err(ScanError::Incomplete),
            Some(_) => Err(create_malformed_error("a value does not end with CRLF")),
        }
    }
}

/// Parses an integer that has no plus sign and no leading zero.
fn parse_integer(digits: &[u8]) -> Option<i64> {
    match digits {
        b"0" | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => {
            str::from_utf8(digits).ok()?.parse().ok()
        }
        _ => None,
    }
}

#[cold]
pub(crate) fn create_malformed_error(reason: &'static str) -> ScanError {
    ReplyError::Malformed { reason }.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NESTED: &[u8] = b"*4\r\n$4\r\na\r\nb\r\n%1\r\n+k\r\n:-7\r\n$-1\r\n*2\r\n_\r\n*-1\r\n";

    fn get_error_message(bytes: &[u8]) -> String {
        Scanner::new(bytes).skip_value().unwrap_err().to_string()
    }

    #[test]
    fn skipping_stops_at_the_end_of_a_nested_value() {
        let bytes = [NESTED, b":1\r\n"].concat();
        let mut scanner = Scanner::new(&bytes);
        assert_eq!(scanner.skip_value(), Ok(NESTED));
        assert_eq!(scanner.read_token(), Ok(Token::Integer(1)));
    }

    #[test]
    fn every_prefix_is_incomplete_and_left_unconsumed() {
        for length in 0..NESTED.len() {
            let mut scanner = Scanner::new(&NESTED[..length]);
            assert_eq!(
                scanner.scan_atomically(Scanner::skip_value),
                Err(ScanError::Incomplete)
            );
            assert_eq!(scanner.remaining().len(), length);
        }
    }

    #[test]
    fn a_nested_error_fails_with_its_control_characters_escaped() {
        let message = get_error_message(b"*2\r\n:1\r\n-ERR \x1b[2J\r\n");
        assert_eq!(
            message,
            r#"the server replied with the error "ERR \u{1b}[2J""#
        );
    }

    #[test]
    fn a_typed_read_names_the_type_that_it_found() {
        let error = Scanner::new(b"*-1\r\n").read_array_length().unwrap_err();
        assert_eq!(
            error.to_string(),
            "expected an array in the reply, found null"
        );
    }

    #[test]
    fn bytes_that_are_not_canonical_resp_fail() {
        let endless_line = "+".repeat(MAX_LINE_BYTES + 1);
        let lengths = [
            "*\r\n",
            "*01\r\n",
            "*007\r\n",
            "*-2\r\n",
            "$2\r\nabc\r\n",
            "$99999999999999999999\r\n",
        ];
        let lines = [
            "HTTP/1.1 400",
            ":x\r\n",
            ":01\r\n",
            ":-0\r\n",
            ":+1\r\n",
            ":1\n",
            "_x\r\n",
            &endless_line,
        ];
        for bytes in lengths.iter().chain(&lines) {
            assert!(
                get_error_message(bytes.as_bytes()).contains("not RESP"),
                "{bytes:.40}"
            );
        }
    }
}
