//! A list of IDs in a record, as runs: a hundred consecutive IDs take about ten bytes.
//!
//! Each run is three varints: its milliseconds less those of the run before (wrapping), its first sequence number, and
//! its length.

use serde::{Deserialize, Serialize};

use crate::id::EntryId;
use crate::varint;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct IdList<'a>(#[serde(with = "serde_bytes")] &'a [u8]);

impl<'a> IdList<'a> {
    pub fn iter(self) -> impl Iterator<Item = EntryId> + 'a {
        self.iter_runs().flat_map(|(first, len)| {
            (0..len).map(move |nth| EntryId::new(first.ms, first.seq.wrapping_add(nth)))
        })
    }

    pub fn len(self) -> u64 {
        self.iter_runs().map(|run| run.1).sum()
    }

    fn iter_runs(self) -> impl Iterator<Item = (EntryId, u64)> + 'a {
        let mut bytes = self.0;
        let mut ms = 0u64;
        std::iter::from_fn(move || {
            ms = ms.wrapping_add(varint::take(&mut bytes)?);
            Some((
                EntryId::new(ms, varint::take(&mut bytes)?),
                varint::take(&mut bytes)?,
            ))
        })
    }
}

#[derive(Debug, Default)]
pub struct IdListBuilder {
    bytes: Vec<u8>,
    written_ms: u64,
    /// The current run: its first ID and its length.
    run: (EntryId, u64),
}

impl IdListBuilder {
    #[inline]
    pub fn push(&mut self, id: EntryId) {
        let (first, len) = self.run;
        if len > 0 && id.ms == first.ms && id.seq.wrapping_sub(first.seq) == len {
            self.run.1 += 1;
        } else {
            self.end_run();
            self.run = (id, 1);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty() && self.run.1 == 0
    }

    /// An upper bound on the size of the finished list.
    pub fn bytes(&self) -> u64 {
        self.bytes.len() as u64 + 30
    }

    pub fn finish(&mut self) -> IdList<'_> {
        self.end_run();
        IdList(&self.bytes)
    }

    fn end_run(&mut self) {
        let (first, len) = std::mem::take(&mut self.run);
        if len > 0 {
            self.bytes.reserve(30);
            for number in [first.ms.wrapping_sub(self.written_ms), first.seq, len] {
                varint::put(&mut self.bytes, number);
            }
            self.written_ms = first.ms;
        }
    }
}

impl FromIterator<EntryId> for IdListBuilder {
    fn from_iter<I: IntoIterator<Item = EntryId>>(ids: I) -> Self {
        let mut builder = Self::default();
        ids.into_iter().for_each(|id| builder.push(id));
        builder
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_come_back_in_their_order_with_repeats() {
        let ids = [
            (5, 1),
            (5, 2),
            (5, 2),
            (4, u64::MAX),
            (4, 0),
            (u64::MAX, 7),
            (0, 0),
        ]
        .map(|(ms, seq)| EntryId::new(ms, seq));
        assert!(IdListBuilder::from_iter(ids).finish().iter().eq(ids));
    }

    #[test]
    fn a_hundred_consecutive_ids_take_one_run() {
        let mut builder: IdListBuilder = (0..100)
            .map(|seq| EntryId::new(1_798_902_168_606, seq))
            .collect();
        let list = builder.finish();
        assert_eq!((list.len(), list.0.len()), (100, 8));
    }
}
