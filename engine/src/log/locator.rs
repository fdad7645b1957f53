//! A locator is all that the heap holds of a key's entries: which are live, and roughly where they are.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::directory::SegmentNumber;
use super::ordinals::{Ordinal, Ordinals};
use crate::id::EntryId;
use crate::limits::SPAN_GAP_SEGMENTS;

/// Consecutive entries with rising IDs, in segments that are close together. A steadily written key has one span.
///
/// Compaction keeps segments in order, so it never has to touch a span.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SegmentRange {
    pub ordinals: Range<Ordinal>,
    pub first_id: EntryId,
    pub first_segment: SegmentNumber,
    pub last_segment: SegmentNumber,
}

/// Roughly where an entry is in the log. Only the log interprets it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EntryLocation(SegmentNumber);

impl From<SegmentNumber> for EntryLocation {
    fn from(segment: SegmentNumber) -> Self {
        Self(segment)
    }
}

pub type SegmentRanges = SmallVec<SegmentRange, 1>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct EntryLocator {
    live: Ordinals,
    last_id: EntryId,
    /// In rising order of both ordinals and first IDs. Every live entry is in one.
    segment_ranges: SegmentRanges,
}

impl EntryLocator {
    pub fn live(&self) -> &Ordinals {
        &self.live
    }

    /// The ID of the entry appended last, live or not. No live entry has a greater one.
    pub fn last_id(&self) -> EntryId {
        self.last_id
    }

    pub fn segment_ranges(&self) -> &SegmentRanges {
        &self.segment_ranges
    }

    /// Notes a new entry. Its ID is above every live entry's, but may be below those of deleted ones.
    pub fn append(&mut self, id: EntryId, EntryLocation(segment): EntryLocation) {
        let ordinal = self.live.end();
        match self.segment_ranges.last_mut() {
            Some(span)
                if id > self.last_id
                    && segment.0 <= span.last_segment.0.saturating_add(SPAN_GAP_SEGMENTS) =>
            {
                span.ordinals.end = ordinal + 1;
                span.last_segment = segment;
            }
            _ => {
                self.segment_ranges.truncate(
                    self.segment_ranges
                        .partition_point(|span| span.first_id < id),
                );
                let ordinals = ordinal..ordinal + 1;
                self.segment_ranges.push(SegmentRange {
                    ordinals,
                    first_id: id,
                    first_segment: segment,
                    last_segment: segment,
                });
            }
        }
        self.live.push();
        self.last_id = id;
    }

    /// Notes that the newest entries, which were appended with the location `predicted`, went to the later `actual`.
    pub fn relocate(&mut self, predicted: EntryLocation, actual: EntryLocation) {
        debug_assert!(predicted.0 < actual.0, "the log only moves forward");
        let newest = self
            .segment_ranges
            .iter_mut()
            .rev()
            .take_while(|span| span.last_segment == predicted.0);
        newest.for_each(|span| span.last_segment = actual.0);
    }

    /// Counts as live the entries up to `end`, whose frames are lost. The locator can no longer be read through.
    pub fn assume_live(&mut self, end: Ordinal) {
        self.live.grow_to(end);
    }

    pub fn remove(&mut self, range: Range<Ordinal>) {
        self.live.remove(range);
        if self.segment_ranges.len() > 1 || self.live.is_empty() {
            let first = self.live.first().unwrap_or(self.live.end());
            self.segment_ranges.drain(
                ..self
                    .segment_ranges
                    .partition_point(|span| span.ordinals.end <= first),
            );
        }
    }
}
