//! A reply in its exact wire shape: the three nulls stay apart, and so do arrays, maps and sets.

use std::io::{self, BufRead};

use penstock_resp::{ScanError, Scanner, Value};

/// A [`Value`] that displays in the transcript notation, with accessors that panic on another type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Simple(String),
    Error(String),
    Integer(i64),
    Bulk(Vec<u8>),
    /// RESP3 text, with its `txt:` prefix.
    Verbatim(Vec<u8>),
    /// `$-1`
    Nil,
    /// `*-1`
    NilArray,
    /// RESP3's `_`
    Null,
    Array(Vec<Reply>),
    /// Keys and values in turn.
    Map(Vec<Reply>),
    Set(Vec<Reply>),
    /// An out-of-band RESP3 message.
    Push(Vec<Reply>),
}

impl From<Value> for Reply {
    fn from(value: Value) -> Self {
        let convert_items = |items: Vec<Value>| items.into_iter().map(Self::from).collect();
        match value {
            Value::Simple(text) => Self::Simple(text),
            Value::Error(text) => Self::Error(text),
            Value::Integer(integer) => Self::Integer(integer),
            Value::Bulk(bytes) => Self::Bulk(bytes),
            Value::Verbatim(bytes) => Self::Verbatim(bytes),
            Value::Nil => Self::Nil,
            Value::NilArray => Self::NilArray,
            Value::Null => Self::Null,
            Value::Array(items) => Self::Array(convert_items(items)),
            Value::Map(items) => Self::Map(convert_items(items)),
            Value::Set(items) => Self::Set(convert_items(items)),
            Value::Push(items) => Self::Push(convert_items(items)),
        }
    }
}

impl Reply {
    /// Reads one reply, and consumes nothing after it. Only the canonical encoding is accepted, so
    /// [`Self::wire_size`] is exact.
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut received = Vec::new();
        loop {
            let chunk_bytes = input
                .fill_buf()
                .inspect(|chunk| received.extend_from_slice(chunk))?
                .len();
            let mut scanner = Scanner::new(&received);
            match Value::parse(&mut scanner) {
                Err(ScanError::Incomplete) if chunk_bytes > 0 => input.consume(chunk_bytes),
                result => {
                    let value = result?;
                    input.consume(chunk_bytes - scanner.remaining().len());
                    return Ok(value.into());
                }
            }
        }
    }

    /// The bytes that this reply takes on the wire.
    pub fn wire_size(&self) -> usize {
        let count_line_bytes = |text: &dyn ToString| 1 + text.to_string().len() + 2;
        let count_item_bytes = |items: &[Reply]| items.iter().map(Self::wire_size).sum::<usize>();
        match self {
            Self::Simple(text) | Self::Error(text) => count_line_bytes(text),
            Self::Integer(number) => count_line_bytes(number),
            Self::Bulk(bytes) | Self::Verbatim(bytes) => {
                count_line_bytes(&bytes.len()) + bytes.len() + 2
            }
            Self::Nil | Self::NilArray => count_line_bytes(&-1),
            Self::Null => count_line_bytes(&""),
            Self::Array(items) | Self::Set(items) | Self::Push(items) => {
                count_line_bytes(&items.len()) + count_item_bytes(items)
            }
            Self::Map(items) => count_line_bytes(&(items.len() / 2)) + count_item_bytes(items),
        }
    }

    /// The elements of an array, map or set. A null has none.
    #[track_caller]
    pub fn items(&self) -> &[Reply] {
        match self {
            Self::Array(items) | Self::Map(items) | Self::Set(items) => items,
            Self::Nil | Self::NilArray | Self::Null => &[],
            other => panic!("expected a list, got {other}"),
        }
    }

    /// The value after `name` in a map, or in the flat array that RESP2 has for one.
    #[track_caller]
    pub fn field(&self, name: &str) -> &Reply {
        let pair = self.items().chunks(2).find(|pair| pair[0].text() == name);
        &pair.unwrap_or_else(|| panic!("no {name} in {self}"))[1]
    }

    #[track_caller]
    pub fn text(&self) -> String {
        match self {
            Self::Simple(text) => text.clone(),
            Self::Bulk(bytes) | Self::Verbatim(bytes) => String::from_utf8_lossy(bytes).into(),
            other => panic!("expected a string, got {other}"),
        }
    }

    #[track_caller]
    pub fn integer(&self) -> i64 {
        match self {
            Self::Integer(number) => *number,
            other => panic!("expected an integer, got {other}"),
        }
    }

    /// The `(key, entries)` rows of an XREAD or XREADGROUP reply, in either protocol.
    #[track_caller]
    pub fn streams(&self) -> Vec<(String, &[Reply])> {
        let rows: Vec<&[Reply]> = match self {
            Self::Map(items) => items.chunks(2).collect(),
            other => other.items().iter().map(Self::items).collect(),
        };
        let rows = rows.into_iter();
        rows.map(|row| (row[0].text(), row[1].items())).collect()
    }

    /// All the entries of an XREAD or XREADGROUP reply, whichever stream they came from.
    #[track_caller]
    pub fn entries(&self) -> Vec<&Reply> {
        self.streams().into_iter().flat_map(|row| row.1).collect()
    }
}

impl std::ops::Index<usize> for Reply {
    type Output = Reply;

    #[track_caller]
    fn index(&self, index: usize) -> &Reply {
        &self.items()[index]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wire_size_is_the_bytes_that_were_read() {
        let wire =
            b"%2\r\n$1\r\ns\r\n*4\r\n_\r\n$-1\r\n*-1\r\n:-12\r\n+OK\r\n~1\r\n=5\r\ntxt:a\r\n";
        assert_eq!(Reply::read(&mut &wire[..]).unwrap().wire_size(), wire.len());
    }

    #[test]
    fn a_non_canonical_encoding_is_rejected() {
        for wire in [":01\r\n", ":1\n", "$1\r\nab\r\n", "*-2\r\n", "*2\r\n:1\r\n"] {
            assert!(Reply::read(&mut wire.as_bytes()).is_err(), "{wire:?}");
        }
    }
}
