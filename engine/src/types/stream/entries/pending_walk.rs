//! A walk over a range of a stream's live entries that tells the pending ones from the rest.

use std::ops::Range;

use smallvec::SmallVec;

use crate::error::Result;
use crate::id::EntryId;
use crate::log::ordinals::Ordinal;
use crate::log::read::Cursor;
use crate::transaction::LockedObject;
use crate::types::stream::state::group_set::GroupSet;

/// The maximum number of pending IDs that are fetched from the groups at once.
const MAX_LOOKAHEAD_IDS: usize = 256;

pub enum WalkItem {
    /// An entry that is pending in at least one group.
    Pending(EntryId, Ordinal),
    /// A range in which no entry is pending.
    NotPending(Range<Ordinal>),
}

/// Each item costs one read or one seek, however many groups there are and whatever else is pending in them.
pub struct PendingWalk<'a, 'e> {
    handle: &'a LockedObject<'a, 'e>,
    pub groups: &'a GroupSet,
    pub cursor: Cursor,
    /// What is yet to be visited.
    pub remaining: Range<Ordinal>,
    /// The next pending IDs, in descending order.
    lookahead: SmallVec<EntryId, 1>,
    /// The size of the next fetch. It doubles from 1, so that a short walk fetches little.
    lookahead_count: usize,
}

impl<'a, 'e> PendingWalk<'a, 'e> {
    pub fn new(
        handle: &'a LockedObject<'a, 'e>,
        groups: &'a GroupSet,
        cursor: Cursor,
        range: Range<Ordinal>,
    ) -> Self {
        Self {
            handle,
            groups,
            cursor,
            remaining: range,
            lookahead: SmallVec::new(),
            lookahead_count: 1,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.find_next_live().is_none()
    }

    pub fn next_item(&mut self) -> Result<Option<WalkItem>> {
        let Some(ordinal) = self.find_next_live() else {
            return Ok(None);
        };
        let blocking_policy = &self.handle.write_context.blocking_policy;
        blocking_policy.charge_steps(1)?;
        let mut end = self.remaining.end;
        if self.groups.has_pending() {
            let (id, payload) = self.cursor.read(ordinal, blocking_policy)?;
            blocking_policy.charge_entry(payload.len())?;
            match self.find_next_pending(id) {
                Some(pending_id) if pending_id == id => {
                    self.remaining.start = ordinal + 1;
                    return Ok(Some(WalkItem::Pending(id, ordinal)));
                }
                Some(pending_id) if ordinal + 1 < end => {
                    end = end.min(self.cursor.seek(
                        &self.handle.stream().locator,
                        pending_id,
                        blocking_policy,
                    )?);
                }
                _ => {}
            }
        }
        self.remaining.start = end;
        Ok(Some(WalkItem::NotPending(ordinal..end)))
    }

    /// Returns the lowest ID from `start` that is pending in any group. `start` never decreases between calls.
    fn find_next_pending(&mut self, start: EntryId) -> Option<EntryId> {
        self.lookahead
            .truncate(self.lookahead.partition_point(|&id| id >= start));
        if self.lookahead.is_empty() {
            self.lookahead = self.groups.list_next_pending(start, self.lookahead_count);
            self.lookahead_count = (2 * self.lookahead_count).min(MAX_LOOKAHEAD_IDS);
        }
        self.lookahead.last().copied()
    }

    fn find_next_live(&self) -> Option<Ordinal> {
        let live = self.handle.stream().locator.live();
        live.iter_from(self.remaining.start)
            .next()
            .filter(|&ordinal| ordinal < self.remaining.end)
    }
}
