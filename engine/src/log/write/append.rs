//! Appending a batch to the open commit: the only step of a transaction that holds the log's mutex.

use std::sync::atomic::Ordering;

use super::{Reservation, Writer};
use crate::id::{CommitNumber, KeyId};
use crate::log::batch::WriteBatch;
use crate::log::directory::SegmentNumber;
use crate::log::locator::EntryLocation;

/// Where a batch went.
pub struct Appended {
    pub commit: CommitNumber,
    /// The location of its entries.
    pub location: EntryLocation,
    /// The keys of those entries, if `location` is not the one that was predicted.
    pub relocated_keys: Vec<KeyId>,
}

impl Writer {
    /// Where an entry would go now. The log may move on to a later segment before its batch is appended.
    #[inline]
    pub fn predict_location(&self) -> EntryLocation {
        SegmentNumber(self.log_segment.load(Ordering::Relaxed)).into()
    }

    /// Moves all of `batch` into the open commit, and ends its `reservation`. The batch's keys must still be locked.
    ///
    /// `predicted` is the location that the keys' state has for the batch's entries, if it has any.
    #[inline]
    pub fn append(
        &self,
        batch: &mut WriteBatch,
        reservation: &mut Reservation<'_>,
        predicted: Option<EntryLocation>,
    ) -> Appended {
        debug_assert!(!batch.is_empty(), "an empty batch is in no commit");
        let replay_cost = batch.work();
        batch.drain(|buffers, is_private| {
            let (commit, location) = self.with_buffer(|buffer| {
                let commit = buffer.open();
                buffer.append(buffers, is_private);
                buffer.work += replay_cost;
                reservation.release(buffer);
                if buffer.unsealed.replace(commit) != Some(commit) {
                    self.staged.store(commit.0, Ordering::SeqCst);
                }
                (commit, buffer.log.position().segment.into())
            });
            let mut relocated_keys = Vec::new();
            if predicted.is_some_and(|predicted| predicted != location) {
                relocated_keys.extend(buffers.entries.iter().map(|(head, ..)| head.key));
                relocated_keys.dedup();
            }
            Appended {
                commit,
                location,
                relocated_keys,
            }
        })
    }
}
