//! The sink that encodes replies in the protocol that the client chose.

use penstock_engine::{Entries, EntryId, Error};
use penstock_resp::capacity::compute_capacity;
use penstock_resp::encode::{self, IdWriter, Protocol};

use super::entries::Rows;
use super::memory::Reservation;
use super::sink::{Aggregate, Reply, ReplySink};

/// The most that a header, an integer or an entry ID takes.
const SHORT_BYTES: usize = 64;
/// A buffer that a dropped reply has left with more free space than this is shrunk.
const SLACK_BYTES: usize = 1 << 20;

/// Unsent replies: their bytes, and the offsets at which stream entries belong.
/// Entries are encoded later, once the keys are unlocked.
///
/// Between [`ReplyBuffer::begin_limit`] and [`ReplyBuffer::end_limit`], what the memory budget denies is not written. So a handler
/// can write any amount without checking, and its caller replaces the incomplete reply with an error.
#[derive(Default)]
pub struct ReplyBuffer {
    pub protocol: Protocol,
    pub bytes: Vec<u8>,
    deferred: Vec<(usize, Rows)>,
    ids: IdWriter,
    memory: Reservation,
    /// The memory of `deferred`.
    deferred_bytes: usize,
    /// Memory that the running handler holds for its reply.
    scratch_bytes: usize,
    /// The sum of `bytes` and `deferred_bytes` beyond which memory may be denied.
    guaranteed_bytes: Option<usize>,
    is_denied: bool,
}

/// A point in a [`ReplyBuffer`] to go back to.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    bytes: usize,
    deferred: usize,
}

impl ReplyBuffer {
    pub fn new(protocol: Protocol) -> Self {
        Self {
            protocol,
            ..Self::default()
        }
    }

    #[inline]
    pub fn as_sink(&mut self) -> &mut Reply {
        self
    }

    pub fn create_mark(&self) -> Mark {
        Mark {
            bytes: self.bytes.len(),
            deferred: self.deferred.len(),
        }
    }

    pub fn with_memory(protocol: Protocol, memory: Reservation) -> Self {
        Self {
            protocol,
            memory,
            ..Self::default()
        }
    }

    #[inline]
    pub fn rewind(&mut self, mark: Mark) {
        if self.bytes.len() > mark.bytes || self.deferred.len() > mark.deferred {
            self.truncate(mark);
        }
        self.is_denied = false;
        self.scratch_bytes = 0;
    }

    fn truncate(&mut self, mark: Mark) {
        let dropped_bytes = self.bytes.len().saturating_sub(mark.bytes);
        self.bytes.truncate(mark.bytes);
        self.deferred_bytes -= self
            .deferred
            .drain(mark.deferred.min(self.deferred.len())..)
            .map(|(_, rows)| rows.get_size_bytes())
            .sum::<usize>();
        if dropped_bytes > SLACK_BYTES {
            self.bytes.shrink_to_fit();
        }
        self.update_reservation();
    }

    /// Lets the budget deny whatever follows the next `guaranteed_bytes`.
    #[inline]
    pub fn begin_limit(&mut self, guaranteed_bytes: usize) {
        self.guaranteed_bytes = Some(self.bytes.len() + self.deferred_bytes + guaranteed_bytes);
    }

    /// Returns whether the reply is complete. If not, it must be rewound.
    #[inline]
    #[must_use]
    pub fn end_limit(&mut self) -> bool {
        self.guaranteed_bytes = None;
        self.scratch_bytes = 0;
        !std::mem::take(&mut self.is_denied)
    }

    /// Takes the entries that are still to be encoded, with their offsets in `bytes`.
    pub fn take_deferred(&mut self) -> Vec<(usize, Rows)> {
        self.deferred_bytes = 0;
        std::mem::take(&mut self.deferred)
    }

    /// Brings the reservation up to date after a direct change to `bytes`.
    #[inline]
    pub fn update_reservation(&mut self) {
        self.memory
            .resize(self.bytes.capacity() + self.deferred_bytes);
    }

    pub fn get_reserved_bytes(&self) -> usize {
        self.memory.get_size_bytes()
    }

    #[inline(always)]
    fn reserve(&mut self, additional: usize) -> bool {
        additional <= self.bytes.capacity() - self.bytes.len() || self.grow(additional)
    }

    #[cold]
    fn grow(&mut self, additional: usize) -> bool {
        let capacity = compute_capacity(&self.bytes, additional);
        let is_reserved = self.reserve_memory(capacity, additional);
        if is_reserved {
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        is_reserved
    }

    /// Reserves for a buffer of `capacity`, on behalf of `additional` further bytes of the reply.
    fn reserve_memory(&mut self, capacity: usize, additional: usize) -> bool {
        let size_bytes = capacity + self.deferred_bytes + self.scratch_bytes;
        let reply_bytes = self.bytes.len() + self.deferred_bytes + additional;
        if self
            .guaranteed_bytes
            .is_none_or(|guaranteed_bytes| reply_bytes <= guaranteed_bytes)
        {
            self.memory.resize(size_bytes);
            return true;
        }
        self.is_denied = self.is_denied || !self.memory.try_resize(size_bytes);
        !self.is_denied
    }

    /// Checks the stream entries between two marks against their checksums. See [`Entries::verify`].
    pub fn verify_entries(
        &mut self,
        start: Mark,
        end: Mark,
        mut remaining_bytes: Option<&mut usize>,
    ) -> Result<(), Error> {
        let mut deferred = self.deferred[start.deferred..end.deferred].iter_mut();
        deferred.try_for_each(|(_, rows)| rows.verify(remaining_bytes.as_deref_mut()))
    }

    pub fn has_entries_since(&self, mark: Mark) -> bool {
        self.deferred.len() > mark.deferred
    }

    /// Replaces what lies between each pair of marks with the bytes that follow them. The pairs are in order.
    #[cold]
    pub fn replace_elements(&mut self, replacements: Vec<(Mark, Mark, Vec<u8>)>) {
        let end = self.create_mark();
        let old_bytes = std::mem::take(&mut self.bytes);
        let mut old_deferred = self.take_deferred().into_iter();
        let mut kept = Mark::default();
        for (start, end, replacement) in replacements.into_iter().chain([(end, end, Vec::new())]) {
            for (offset, rows) in old_deferred.by_ref().take(start.deferred - kept.deferred) {
                self.deferred_bytes += rows.get_size_bytes();
                self.deferred
                    .push((offset - kept.bytes + self.bytes.len(), rows));
            }
            old_deferred
                .by_ref()
                .take(end.deferred - start.deferred)
                .for_each(drop);
            self.bytes
                .extend_from_slice(&old_bytes[kept.bytes..start.bytes]);
            self.bytes.extend_from_slice(&replacement);
            kept = end;
        }
        self.update_reservation();
    }

    #[inline(always)]
    fn write_header(&mut self, kind: u8, length: usize) {
        if self.reserve(SHORT_BYTES) {
            encode::write_header(&mut self.bytes, kind, length);
        }
    }

    #[inline(always)]
    fn write_parts<const COUNT: usize>(&mut self, parts: [&[u8]; COUNT]) {
        if self.reserve(parts.iter().map(|part| part.len()).sum()) {
            parts
                .iter()
                .for_each(|part| self.bytes.extend_from_slice(part));
        }
    }
}

impl ReplySink for ReplyBuffer {
    fn get_protocol(&self) -> Protocol {
        self.protocol
    }

    fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
    }

    fn put_status(&mut self, text: &str) {
        self.write_parts([b"+", text.as_bytes(), b"\r\n"]);
    }

    /// `message` may quote the client, so its line breaks become spaces.
    fn put_error(&mut self, code: &str, message: &[u8]) {
        if !self.reserve(SHORT_BYTES + message.len()) {
            return;
        }
        let replace_line_break = |&byte| {
            if matches!(byte, b'\r' | b'\n') {
                b' '
            } else {
                byte
            }
        };
        self.bytes.push(b'-');
        self.bytes.extend_from_slice(code.as_bytes());
        self.bytes.push(b' ');
        self.bytes.extend(message.iter().map(replace_line_break));
        self.bytes.extend_from_slice(b"\r\n");
    }

    fn put_integer(&mut self, value: i64) {
        if self.reserve(SHORT_BYTES) {
            encode::write_integer(&mut self.bytes, value);
        }
    }

    fn put_bulk(&mut self, value: &[u8]) {
        if self.reserve(SHORT_BYTES + value.len()) {
            encode::write_bulk(&mut self.bytes, value);
        }
    }

    fn put_id(&mut self, id: EntryId) {
        if self.reserve(SHORT_BYTES) {
            self.ids.write_id(&mut self.bytes, id.ms, id.seq);
        }
    }

    fn put_text(&mut self, text: &str) {
        match self.protocol {
            Protocol::Resp2 => self.put_bulk(text.as_bytes()),
            Protocol::Resp3 => {
                self.write_header(b'=', "txt:".len() + text.len());
                self.write_parts([b"txt:", text.as_bytes(), b"\r\n"]);
            }
        }
    }

    fn put_null(&mut self) {
        self.write_parts([match self.protocol {
            Protocol::Resp2 => b"$-1\r\n",
            Protocol::Resp3 => b"_\r\n",
        }]);
    }

    fn put_null_array(&mut self) {
        self.write_parts([self.protocol.get_null_array()]);
    }

    fn begin_aggregate(&mut self, aggregate: Aggregate, length: usize) {
        let (type_byte, length) = match (aggregate, self.protocol) {
            (Aggregate::Map, Protocol::Resp2) => (b'*', 2 * length),
            (Aggregate::Array, _) | (_, Protocol::Resp2) => (b'*', length),
            (Aggregate::Map, Protocol::Resp3) => (b'%', length),
            (Aggregate::Set, Protocol::Resp3) => (b'~', length),
            (Aggregate::Push, Protocol::Resp3) => (b'>', length),
        };
        self.write_header(type_byte, length);
    }

    fn put_entries(&mut self, entries: Entries) {
        if entries.is_empty() || self.is_denied {
            return;
        }
        let rows = Rows::new(entries, self.protocol);
        self.deferred_bytes += rows.get_size_bytes();
        self.deferred.push((self.bytes.len(), rows));
        self.reserve_memory(self.bytes.capacity(), 0);
    }

    fn reserve_scratch(&mut self, size_bytes: usize) -> bool {
        self.scratch_bytes += size_bytes + SHORT_BYTES;
        self.reserve_memory(self.bytes.capacity(), self.scratch_bytes)
    }

    fn is_denied(&self) -> bool {
        self.is_denied
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_right_on_both_sides_of_each_power_of_ten() {
        for length in [0, 9, 10, 99, 100, 999, 1000, 123_456] {
            let mut reply = ReplyBuffer::default();
            reply.as_sink().begin_array(length);
            assert_eq!(reply.bytes, format!("*{length}\r\n").as_bytes());
        }
    }

    #[test]
    fn an_id_is_written_the_same_after_any_other() {
        let mut reply = ReplyBuffer::default();
        for (ms, seq) in [
            (0, 0),
            (u64::MAX, u64::MAX),
            (u64::MAX, 9),
            (15, 999),
            (15, 1000),
            (0, 10),
        ] {
            reply.put_id(EntryId::new(ms, seq));
            let text = format!("{ms}-{seq}");
            assert_eq!(
                std::mem::take(&mut reply.bytes),
                format!("${}\r\n{text}\r\n", text.len()).as_bytes()
            );
        }
    }

    #[test]
    fn a_quoted_line_break_cannot_end_an_error_early() {
        let mut reply = ReplyBuffer::default();
        reply.put_error("ERR", b"no 'a\r\n+OK'");
        assert_eq!(reply.bytes, b"-ERR no 'a  +OK'\r\n");
    }
}
