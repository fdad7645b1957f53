//! COUNT, MAXCOUNT and MAXSIZE: a reply is the longest prefix that fits, and at least one entry.

use super::{Row, StreamEntries};

/// The exact size of a reply, in whatever form the caller will give it.
pub trait ReplySizer {
    /// The bytes around this many streams.
    fn reply(&self, streams: u64) -> u64;
    /// The bytes around this many rows of one stream.
    fn stream(&self, name: &[u8], rows: u64) -> u64;
    /// The bytes of one row.
    fn row(&self, row: &Row<'_>) -> u64;
}

/// Bounds on a read. The default has none.
#[derive(Clone, Copy, Default)]
pub struct ReadLimits<'a> {
    /// The most entries from each stream.
    pub count: Option<u64>,
    /// The most entries from all streams together.
    pub max_count: Option<u64>,
    /// The greatest size of the whole reply, and how to measure it. Only a reply of one entry can exceed it.
    pub max_size: Option<(u64, &'a dyn ReplySizer)>,
}

impl ReadLimits<'_> {
    /// At most `count` entries from each stream.
    pub fn count(count: u64) -> Self {
        Self {
            count: Some(count),
            ..Self::default()
        }
    }
}

/// Follows a reply as it is planned, stream by stream.
pub struct Budget<'a> {
    limits: ReadLimits<'a>,
    rows: u64,
    /// The streams before the current one that are in the reply, and their size.
    streams: u64,
    streams_bytes: u64,
    /// The current stream's rows, and their size.
    stream_rows: u64,
    rows_bytes: u64,
    /// The position and size of each stream without rows, until there is a first entry: it may need their room.
    leading_empties: Vec<(usize, u64)>,
    /// Those of them from this position on have made way for it.
    displaced_from: usize,
    /// Something did not fit, so nothing more is added but a first entry.
    is_cut: bool,
}

impl<'a> Budget<'a> {
    pub fn new(limits: ReadLimits<'a>) -> Self {
        Self {
            limits,
            rows: 0,
            streams: 0,
            streams_bytes: 0,
            stream_rows: 0,
            rows_bytes: 0,
            leading_empties: Vec::new(),
            displaced_from: usize::MAX,
            is_cut: false,
        }
    }

    /// Whether rows must be read and offered one by one, or can just be counted.
    pub fn is_measured(&self) -> bool {
        self.limits.max_size.is_some()
    }

    /// How many more rows the current stream can have, at most.
    #[inline]
    pub fn count_remaining_rows(&self) -> u64 {
        let in_reply = match self.limits.max_count {
            _ if self.is_cut => u64::from(self.rows == 0),
            Some(max_count) => max_count.max(1) - self.rows,
            None => u64::MAX,
        };
        in_reply.min(
            self.limits
                .count
                .map_or(u64::MAX, |count| count - self.stream_rows),
        )
    }

    /// Adds rows to a reply that is not measured. There must be room for them.
    #[inline]
    pub fn take(&mut self, rows: u64) {
        self.rows += rows;
        self.stream_rows += rows;
    }

    /// Adds a row of the stream `name`, if it fits. There must be room for it.
    #[inline]
    pub fn offer(&mut self, name: &[u8], row: &Row<'_>) -> bool {
        if let Some((max_size, cost)) = self.limits.max_size {
            let rows_bytes = self.rows_bytes + cost.row(row);
            let stream_bytes = cost.stream(name, self.stream_rows + 1) + rows_bytes;
            while cost.reply(self.streams + 1) + self.streams_bytes + stream_bytes > max_size {
                self.is_cut = true;
                if self.rows > 0 {
                    return false;
                }
                let Some((position, bytes)) = self.leading_empties.pop() else {
                    break;
                };
                (self.displaced_from, self.streams, self.streams_bytes) =
                    (position, self.streams - 1, self.streams_bytes - bytes);
            }
            self.rows_bytes = rows_bytes;
        }
        self.take(1);
        true
    }

    /// Ends the current stream, and says whether it is in the reply. One without rows is only if `even_if_empty`.
    pub fn end_stream(&mut self, name: &[u8], position: usize, even_if_empty: bool) -> bool {
        let rows = std::mem::take(&mut self.stream_rows);
        let rows_bytes = std::mem::take(&mut self.rows_bytes);
        if rows == 0 && (!even_if_empty || self.is_cut || self.count_remaining_rows() == 0) {
            return false;
        }
        if let Some((max_size, cost)) = self.limits.max_size {
            let bytes = cost.stream(name, rows) + rows_bytes;
            if rows == 0 && cost.reply(self.streams + 1) + self.streams_bytes + bytes > max_size {
                self.is_cut = true;
                return false;
            }
            if self.rows == 0 {
                self.leading_empties.push((position, bytes));
            }
            self.streams_bytes += bytes;
        }
        self.streams += 1;
        true
    }

    /// Takes out the streams without rows that had to make way for the first entry.
    pub fn remove_displaced_streams(self, served: &mut Vec<StreamEntries>) {
        served.retain(|stream| stream.position < self.displaced_from || !stream.entries.is_empty());
    }
}
