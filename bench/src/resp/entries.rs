//! Reads a reply that holds stream entries one entry at a time, so that a reply of any size is
//! scanned once and never buffered whole.

use penstock_resp::{ScanError, Scanner, Token};

#[derive(Clone, Copy, PartialEq)]
pub enum ReplyShape {
    /// XRANGE: a list of entries.
    Range,
    /// XREAD and XREADGROUP: entries by stream, or null.
    Streams,
    /// XAUTOCLAIM: a cursor, entries and deleted IDs.
    AutoClaim,
}

#[derive(Debug, PartialEq)]
pub enum ReplyItem<'a> {
    /// The entries that follow belong to this key.
    Stream(&'a [u8]),
    Cursor(&'a [u8]),
    /// The ID's bulk string and the array of fields and values, as they were on the wire.
    Entry {
        id: &'a [u8],
        fields: &'a [u8],
    },
    /// The reply is over, and the reader is ready for the next one.
    End,
}

pub struct EntryReader {
    shape: ReplyShape,
    fields_bytes: usize,
    has_started: bool,
    /// RESP2 wraps each key and its entries in an array; RESP3 has them in a map.
    is_wrapped: bool,
    remaining_streams: usize,
    remaining_entries: usize,
}

impl EntryReader {
    /// The caller must compare each entry's fields with the `fields_bytes` bytes that it expects.
    pub fn new(shape: ReplyShape, fields_bytes: usize) -> Self {
        Self {
            shape,
            fields_bytes,
            has_started: false,
            is_wrapped: false,
            remaining_streams: 0,
            remaining_entries: 0,
        }
    }

    #[inline(always)]
    pub fn read_item<'a>(&mut self, input: &mut Scanner<'a>) -> Result<ReplyItem<'a>, ScanError> {
        if self.remaining_entries == 0 {
            return self.read_framing(input);
        }
        let mut lookahead = *input;
        let elements = lookahead.read_array_length()?;
        let before_id = lookahead;
        lookahead.read_bulk()?;
        let id = lookahead.get_bytes_since(before_id);
        let fields = skip_fields(&mut lookahead, self.fields_bytes)?;
        // CLAIM appends the idle time and the delivery count.
        for _ in 2..elements {
            lookahead.read_token()?;
        }
        *input = lookahead;
        self.remaining_entries -= 1;
        Ok(ReplyItem::Entry { id, fields })
    }

    fn read_framing<'a>(&mut self, input: &mut Scanner<'a>) -> Result<ReplyItem<'a>, ScanError> {
        if !self.has_started {
            let cursor = input.scan_atomically(|input| self.read_header(input))?;
            self.has_started = true;
            return cursor.map_or_else(
                || self.read_item(input),
                |cursor| Ok(ReplyItem::Cursor(cursor)),
            );
        }
        if self.remaining_streams > 0 {
            let key = input.scan_atomically(|input| -> Result<_, ScanError> {
                if self.is_wrapped {
                    input.read_array_length()?;
                }
                let key = input.read_bulk()?;
                self.remaining_entries = input.read_array_length()?;
                Ok(key)
            })?;
            self.remaining_streams -= 1;
            return Ok(ReplyItem::Stream(key));
        }
        if self.shape == ReplyShape::AutoClaim {
            input.scan_atomically(Scanner::skip_value)?;
        }
        self.has_started = false;
        Ok(ReplyItem::End)
    }

    fn read_header<'a>(&mut self, input: &mut Scanner<'a>) -> Result<Option<&'a [u8]>, ScanError> {
        match (self.shape, input.read_token()?) {
            (ReplyShape::Range, Token::Array(entries)) => self.remaining_entries = entries,
            (ReplyShape::Streams, Token::NilArray | Token::Null) => {}
            (ReplyShape::Streams, Token::Array(streams)) => {
                (self.remaining_streams, self.is_wrapped) = (streams, true)
            }
            (ReplyShape::Streams, Token::Map(streams)) => {
                (self.remaining_streams, self.is_wrapped) = (streams, false)
            }
            (ReplyShape::AutoClaim, Token::Array(3)) => {
                let cursor = input.read_bulk()?;
                self.remaining_entries = input.read_array_length()?;
                return Ok(Some(cursor));
            }
            (_, other) => return Err(other.to_unexpected_error("entries").into()),
        }
        Ok(None)
    }
}

/// Skips a value that should be `expected_bytes` long. It is not parsed if that is plausible, so the caller must
/// compare the bytes.
#[inline(always)]
fn skip_fields<'a>(input: &mut Scanner<'a>, expected_bytes: usize) -> Result<&'a [u8], ScanError> {
    match input.remaining().split_at_checked(expected_bytes) {
        Some((fields, remaining)) if fields.ends_with(b"\r\n") => {
            *input = Scanner::new(remaining);
            Ok(fields)
        }
        _ => input.skip_value(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIELDS: &str = "*2\r\n$1\r\nf\r\n$1\r\nv\r\n";

    fn encode_entry(id: &str) -> String {
        format!("*2\r\n$3\r\n{id}\r\n{FIELDS}")
    }

    /// Reads `reply` twice over in pieces of every size, and expects the same items each time.
    fn assert_items(shape: ReplyShape, reply: &str, expected: &[&str]) {
        let replies = reply.repeat(2);
        for chunk_bytes in 1..=replies.len() {
            let mut reader = EntryReader::new(shape, FIELDS.len());
            let mut buffer = Vec::new();
            let mut items = Vec::new();
            for chunk in replies.as_bytes().chunks(chunk_bytes) {
                buffer.extend_from_slice(chunk);
                let mut input = Scanner::new(&buffer);
                loop {
                    items.push(match reader.read_item(&mut input) {
                        Ok(ReplyItem::Entry { id, fields }) => {
                            assert_eq!(fields, FIELDS.as_bytes());
                            Scanner::new(id)
                                .read_bulk()
                                .unwrap()
                                .escape_ascii()
                                .to_string()
                        }
                        Ok(ReplyItem::Stream(key)) => format!("stream {}", key.escape_ascii()),
                        Ok(ReplyItem::Cursor(id)) => format!("cursor {}", id.escape_ascii()),
                        Ok(ReplyItem::End) => "end".into(),
                        Err(ScanError::Incomplete) => break,
                        Err(ScanError::Failed(error)) => panic!("{error}"),
                    });
                }
                buffer = input.remaining().to_vec();
            }
            assert_eq!(items, expected.repeat(2), "in pieces of {chunk_bytes}");
            assert!(buffer.is_empty());
        }
    }

    #[test]
    fn a_range_is_read_however_it_is_split() {
        let reply = format!("*2\r\n{}{}", encode_entry("1-0"), encode_entry("2-0"));
        assert_items(ReplyShape::Range, &reply, &["1-0", "2-0", "end"]);
        assert_items(ReplyShape::Range, "*0\r\n", &["end"]);
    }

    #[test]
    fn streams_read_alike_in_both_protocols() {
        let a = format!("$1\r\na\r\n*1\r\n{}", encode_entry("1-0"));
        let b = format!("$1\r\nb\r\n*1\r\n{}", encode_entry("2-0"));
        let items = ["stream a", "1-0", "stream b", "2-0", "end"];
        assert_items(
            ReplyShape::Streams,
            &format!("*2\r\n*2\r\n{a}*2\r\n{b}"),
            &items,
        );
        assert_items(ReplyShape::Streams, &format!("%2\r\n{a}{b}"), &items);
        assert_items(ReplyShape::Streams, "*-1\r\n", &["end"]);
        assert_items(ReplyShape::Streams, "_\r\n", &["end"]);
    }

    #[test]
    fn fields_shorter_than_expected_are_returned_rather_than_awaited() {
        assert_eq!(
            skip_fields(&mut Scanner::new(b"*-1\r\n"), 100).unwrap(),
            b"*-1\r\n"
        );
    }

    #[test]
    fn the_extra_elements_of_claim_are_skipped() {
        let reply = format!("%1\r\n$1\r\na\r\n*1\r\n*4\r\n$3\r\n1-0\r\n{FIELDS}:0\r\n:0\r\n");
        assert_items(ReplyShape::Streams, &reply, &["stream a", "1-0", "end"]);
    }

    #[test]
    fn an_autoclaim_reply_gives_its_cursor_first() {
        let reply = format!(
            "*3\r\n$3\r\n9-0\r\n*1\r\n{}*1\r\n$3\r\n5-0\r\n",
            encode_entry("1-0")
        );
        assert_items(ReplyShape::AutoClaim, &reply, &["cursor 9-0", "1-0", "end"]);
    }
}
