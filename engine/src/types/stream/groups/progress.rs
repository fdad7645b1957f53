//! A group's `entries_read` and `lag`, as Redis reports them.
//!
//! They come from counters alone, so deletions in the middle of a stream can make them unknown. The exact backlog is
//! [`Backlog::unread`](super::Backlog::unread).

use crate::error::Result;
use crate::id::EntryId;
use crate::log::read::Cursor;
use crate::transaction::LockedObject;

/// The counters of a stream.
pub struct Counters {
    len: u64,
    added: u64,
    first: EntryId,
    last: EntryId,
    max_deleted: EntryId,
}

/// A group's position and its `entries_read` counter.
#[derive(Clone, Copy)]
pub struct Progress {
    pub position: EntryId,
    pub entries_read: Option<u64>,
}

impl LockedObject<'_, '_> {
    pub(super) fn read_counters(&self, cursor: &mut Cursor) -> Result<Counters> {
        let stream = self.stream();
        Ok(Counters {
            len: stream.len(),
            added: stream.entries_added,
            first: self.get_first_id(cursor)?.unwrap_or_default(),
            last: stream.last_id,
            max_deleted: stream.max_deleted_id,
        })
    }
}

impl Counters {
    /// Returns a group's progress after `id` is delivered.
    #[inline]
    pub fn advance(&self, from: Progress, id: EntryId) -> Progress {
        let counted = from
            .entries_read
            .filter(|_| from.position >= self.first && !self.has_deletions_from(from.position));
        Progress {
            position: id,
            entries_read: counted
                .map(|read| read + 1)
                .or_else(|| self.count_added_up_to(id)),
        }
    }

    pub fn compute_lag(
        &self,
        Progress {
            position,
            entries_read: read,
        }: Progress,
    ) -> Option<u64> {
        if self.added == 0 || self.len == 0 {
            return Some(0);
        }
        if position < self.first && self.max_deleted < self.first {
            return Some(self.len);
        }
        let read = read
            .filter(|_| !self.has_deletions_from(position))
            .or_else(|| self.count_added_up_to(position))?;
        Some(self.added.saturating_sub(read))
    }

    #[inline]
    fn has_deletions_from(&self, id: EntryId) -> bool {
        self.len > 0 && self.max_deleted != EntryId::MIN && id <= self.max_deleted
    }

    /// Returns the number of entries ever added up to `id`. The counters determine it only at the stream's two ends.
    fn count_added_up_to(&self, id: EntryId) -> Option<u64> {
        let is_unbroken = self.max_deleted == EntryId::MIN || self.max_deleted < self.first;
        match id {
            _ if self.added == 0 => Some(0),
            _ if self.len == 0 && id <= self.last => Some(self.added),
            _ if id != EntryId::MIN && id < self.max_deleted => None,
            _ if id == self.last => Some(self.added),
            _ if is_unbroken && id <= self.first.min(self.last) => {
                Some(self.added.saturating_sub(self.len) + u64::from(id == self.first))
            }
            _ => None,
        }
    }
}
