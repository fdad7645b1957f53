//! What earlier trims of acknowledged entries have found, so that the next one does not visit every pending entry again.
//!
//! It is a cache: it is not stored, and any part of it may be discarded.

use std::collections::BTreeSet;

use crate::id::EntryId;

/// The most IDs that a scan keeps for a second look. Beyond that, it gives up its highest progress instead.
const MAX_UNREFERENCED_IDS: usize = 1 << 16;

/// Where a scan starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScanStart {
    /// At the stream's first entry.
    FirstEntry,
    /// At the first entry whose ID is a time. Retention by age leaves those before it.
    FirstTimedEntry,
}

/// Invariant: each live entry from the scan's start up to `scanned_below` is pending in a group, or is in `unreferenced`.
#[derive(Debug, Default)]
pub struct TrimScan {
    pub scanned_below: EntryId,
    /// IDs below `scanned_below` that have left a group's PEL since they were scanned.
    pub unreferenced: BTreeSet<EntryId>,
}

/// How far one trim has taken a scan.
#[derive(Debug, Clone, Copy)]
pub struct ScanProgress {
    pub start: ScanStart,
    pub scanned_below: EntryId,
    /// The number of leading IDs of [`TrimScan::unreferenced`] that the trim has dealt with.
    pub checked_count: usize,
}

#[derive(Debug, Default)]
pub struct TrimScans([TrimScan; 2]);

impl TrimScans {
    pub fn get(&self, start: ScanStart) -> &TrimScan {
        &self.0[start as usize]
    }

    pub fn advance(&mut self, progress: ScanProgress) {
        let scan = &mut self.0[progress.start as usize];
        scan.scanned_below = progress.scanned_below;
        for _ in 0..progress.checked_count {
            scan.unreferenced.pop_first();
        }
    }

    /// Notes that `id` is leaving one group's PEL.
    #[inline]
    pub fn note_unreferenced(&mut self, id: EntryId) {
        for scan in self.0.iter_mut().filter(|scan| id < scan.scanned_below) {
            scan.unreferenced.insert(id);
            if scan.unreferenced.len() > MAX_UNREFERENCED_IDS {
                scan.scanned_below = scan.unreferenced.pop_last().unwrap_or_default();
            }
        }
    }
}
