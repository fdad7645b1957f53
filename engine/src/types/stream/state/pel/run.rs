//! A run: pending entries that are adjacent in ID order, and were delivered together.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::entry::Pending;
use crate::id::EntryId;
use crate::types::stream::state::ids::ConsumerId;

/// The maximum number of IDs in a run, which bounds the cost of removing one.
pub const RUN_IDS: usize = 128;
const SEQ_BITS: u32 = 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    /// At or below the run's IDs and above those of the run before. It never changes, so it can be a sort key.
    pub base: EntryId,
    /// The IDs in ascending order, in four bytes each: see [`Run::encode_id`].
    pub codes: SmallVec<u32, 4>,
    /// The delivery time. For released entries: the due time, or 0 for no delay.
    pub time_ms: u64,
    /// Orders the runs that have the same `time_ms`.
    pub delivery_sequence: u32,
    pub owner: ConsumerId,
    pub deliveries: u64,
}

impl Run {
    /// Encodes `id` as its offset from the base: milliseconds in the high bits, the sequence number in the low ones.
    /// The encoding preserves order.
    #[inline]
    pub fn encode_id(&self, id: EntryId) -> Option<u32> {
        let ms = id.ms.checked_sub(self.base.ms)?;
        let seq = if ms == 0 {
            id.seq.checked_sub(self.base.seq)?
        } else {
            id.seq
        };
        (ms >> (u32::BITS - SEQ_BITS) == 0 && seq >> SEQ_BITS == 0)
            .then_some((ms << SEQ_BITS | seq) as u32)
    }

    #[inline]
    fn decode_id(&self, code: u32) -> EntryId {
        let ms = u64::from(code >> SEQ_BITS);
        let seq = u64::from(code % (1 << SEQ_BITS));
        EntryId::new(
            self.base.ms + ms,
            if ms == 0 { self.base.seq + seq } else { seq },
        )
    }

    #[inline]
    pub fn find_position(&self, id: EntryId) -> Option<usize> {
        let code = self.encode_id(id)?;
        if self.codes.first() == Some(&code) {
            Some(0)
        } else {
            self.codes.binary_search(&code).ok()
        }
    }

    #[inline]
    pub fn has_id_at(&self, position: usize, id: EntryId) -> bool {
        self.codes
            .get(position)
            .is_some_and(|&code| self.decode_id(code) == id)
    }

    pub fn get_pending(&self, position: usize) -> Pending {
        let Self {
            owner,
            time_ms,
            deliveries,
            ..
        } = *self;
        Pending {
            id: self.decode_id(self.codes[position]),
            owner,
            time_ms,
            deliveries,
        }
    }

    /// The order in which runs are claimed.
    pub fn get_time_key(&self) -> (u64, u32, EntryId) {
        (self.time_ms, self.delivery_sequence, self.base)
    }

    /// The run's entries from `start` on.
    pub fn iter_from(&self, start: EntryId) -> impl Iterator<Item = Pending> {
        (self.count_below(start)..self.codes.len()).map(|position| self.get_pending(position))
    }

    /// Moves the IDs from `start` on into a run of their own. `start` must be above the base.
    pub fn split_off(&mut self, start: EntryId) -> Option<Self> {
        let kept = self.count_below(start);
        let mut upper = Self {
            base: self.decode_id(*self.codes.get(kept)?),
            codes: SmallVec::new(),
            ..*self
        };
        let codes = self.codes[kept..].iter().map(|&code| {
            upper
                .encode_id(self.decode_id(code))
                .expect("a nearer base fits too")
        });
        upper.codes = codes.collect();
        self.codes.truncate(kept);
        self.shrink();
        Some(upper)
    }

    #[inline]
    pub fn shrink(&mut self) {
        if self.codes.spilled() && self.codes.len() <= self.codes.capacity() / 8 {
            self.codes.shrink_to_fit();
        }
    }

    fn count_below(&self, id: EntryId) -> usize {
        if id <= self.base {
            0
        } else {
            self.codes
                .partition_point(|&code| self.decode_id(code) < id)
        }
    }
}
