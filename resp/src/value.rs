//! An owned reply.

use crate::error::{ReplyError, ScanError};
use crate::scanner::{Scanner, Token, create_malformed_error};

/// The limit on nesting, which bounds recursion. XINFO STREAM FULL, the deepest reply, has seven levels.
const MAX_DEPTH: usize = 32;
/// The limit on the elements that are allocated for before they have been parsed.
const MAX_PREALLOCATED_ITEMS: usize = 4096;

/// A reply with its exact wire type. The variants are those of [`Token`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A simple string. Bytes that are not UTF-8 are replaced.
    Simple(String),
    /// An error's code and message. Bytes that are not UTF-8 are replaced.
    Error(String),
    /// An integer.
    Integer(i64),
    /// A bulk string.
    Bulk(Vec<u8>),
    /// RESP3 text, with its format prefix, such as `txt:`.
    Verbatim(Vec<u8>),
    /// `$-1`
    Nil,
    /// `*-1`
    NilArray,
    /// RESP3's `_`
    Null,
    /// An array.
    Array(Vec<Value>),
    /// A map's keys and values, alternating.
    Map(Vec<Value>),
    /// A set.
    Set(Vec<Value>),
    /// An out-of-band RESP3 message.
    Push(Vec<Value>),
}

impl Value {
    /// Parses the next value. An error reply is a value too.
    pub fn parse(scanner: &mut Scanner<'_>) -> Result<Self, ScanError> {
        Self::parse_at_depth(scanner, 0)
    }

    fn parse_at_depth(scanner: &mut Scanner<'_>, depth: usize) -> Result<Self, ScanError> {
        let token = scanner.read_token()?;
        let mut parse_children = || {
            if depth == MAX_DEPTH {
                return Err(create_malformed_error(
                    "aggregates are nested more than 32 deep",
                ));
            }
            let mut items = Vec::with_capacity(token.count_children().min(MAX_PREALLOCATED_ITEMS));
            for _ in 0..token.count_children() {
                items.push(Self::parse_at_depth(scanner, depth + 1)?);
            }
            Ok(items)
        };
        Ok(match token {
            Token::Simple(text) => Self::Simple(String::from_utf8_lossy(text).into_owned()),
            Token::Error(text) => Self::Error(String::from_utf8_lossy(text).into_owned()),
            Token::Integer(integer) => Self::Integer(integer),
            Token::Bulk(bytes) => Self::Bulk(bytes.to_vec()),
            Token::Verbatim(bytes) => Self::Verbatim(bytes.to_vec()),
            Token::Nil => Self::Nil,
            Token::NilArray => Self::NilArray,
            Token::Null => Self::Null,
            Token::Array(_) => Self::Array(parse_children()?),
            Token::Map(_) => Self::Map(parse_children()?),
            Token::Set(_) => Self::Set(parse_children()?),
            Token::Push(_) => Self::Push(parse_children()?),
        })
    }

    /// Whether this is any of the three nulls.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Nil | Self::NilArray | Self::Null)
    }

    /// The value of an integer.
    pub fn as_integer(&self) -> Result<i64, ReplyError> {
        match self {
            Self::Integer(integer) => Ok(*integer),
            other => Err(other.to_token().to_unexpected_error("an integer")),
        }
    }

    /// The bytes of a simple, bulk or verbatim string.
    pub fn as_bytes(&self) -> Result<&[u8], ReplyError> {
        match self.to_token() {
            Token::Simple(bytes) | Token::Bulk(bytes) | Token::Verbatim(bytes) => Ok(bytes),
            other => Err(other.to_unexpected_error("a string")),
        }
    }

    /// The elements of an array, map, set or push.
    pub fn as_items(&self) -> Result<&[Self], ReplyError> {
        match self {
            Self::Array(items) | Self::Map(items) | Self::Set(items) | Self::Push(items) => {
                Ok(items)
            }
            other => Err(other.to_token().to_unexpected_error("an array")),
        }
    }

    /// Element `index` of an array, map, set or push.
    pub fn get_item(&self, index: usize) -> Result<&Self, ReplyError> {
        let error = ReplyError::UnexpectedType {
            expected: "another element",
            found: "the end of the array",
        };
        self.as_items()?.get(index).ok_or(error)
    }

    /// The token that begins this value.
    pub fn to_token(&self) -> Token<'_> {
        match self {
            Self::Simple(text) => Token::Simple(text.as_bytes()),
            Self::Error(text) => Token::Error(text.as_bytes()),
            Self::Integer(integer) => Token::Integer(*integer),
            Self::Bulk(bytes) => Token::Bulk(bytes),
            Self::Verbatim(bytes) => Token::Verbatim(bytes),
            Self::Nil => Token::Nil,
            Self::NilArray => Token::NilArray,
            Self::Null => Token::Null,
            Self::Array(items) => Token::Array(items.len()),
            Self::Map(items) => Token::Map(items.len() / 2),
            Self::Set(items) => Token::Set(items.len()),
            Self::Push(items) => Token::Push(items.len()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVERY_TYPE: &[u8] =
        b"*9\r\n+OK\r\n-ERR no\r\n:-7\r\n$2\r\n\r\n\r\n=5\r\ntxt:a\r\n%1\r\n$-1\r\n*-1\r\n~1\r\n_\r\n>0\r\n*0\r\n";

    fn parse_bytes(bytes: &[u8]) -> Result<Value, ScanError> {
        Value::parse(&mut Scanner::new(bytes))
    }

    #[test]
    fn every_type_keeps_its_wire_shape() {
        let expected = vec![
            Value::Simple("OK".into()),
            Value::Error("ERR no".into()),
            Value::Integer(-7),
            Value::Bulk("\r\n".into()),
            Value::Verbatim("txt:a".into()),
            Value::Map(vec![Value::Nil, Value::NilArray]),
            Value::Set(vec![Value::Null]),
            Value::Push(vec![]),
            Value::Array(vec![]),
        ];
        assert_eq!(parse_bytes(EVERY_TYPE), Ok(Value::Array(expected)));
    }

    #[test]
    fn huge_lengths_and_deep_nesting_exhaust_neither_heap_nor_stack() {
        assert_eq!(
            parse_bytes(b"%999999999999999999\r\n"),
            Err(ScanError::Incomplete)
        );
        assert_eq!(
            parse_bytes(b"$999999999999999999\r\n"),
            Err(ScanError::Incomplete)
        );
        assert!(
            parse_bytes(&b"*1\r\n".repeat(100_000))
                .unwrap_err()
                .to_string()
                .contains("nested")
        );
    }

    /// A result that depended on where the buffer ends would depend on how the network splits a reply.
    #[test]
    fn a_prefix_of_fuzzed_input_is_incomplete_or_parses_like_all_of_it() {
        const ALPHABET: &[u8] = b"+-:$=*%~>_0129\r\n\xff";
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut bytes = EVERY_TYPE.to_vec();
            for _ in 0..random.usize(1..4) {
                let index = random.usize(..bytes.len());
                let byte = ALPHABET[random.usize(..ALPHABET.len())];
                match random.u8(..3) {
                    0 => bytes[index] = byte,
                    1 => bytes.insert(index, byte),
                    _ => _ = bytes.remove(index),
                }
            }
            let prefix_result = parse_bytes(&bytes[..random.usize(..bytes.len())]);
            let is_consistent =
                prefix_result == Err(ScanError::Incomplete) || prefix_result == parse_bytes(&bytes);
            assert!(is_consistent, "{}", bytes.escape_ascii());
        }
    }
}
