//! The steps that several operations on a locked stream's entries share.

use std::borrow::Cow;
use std::ops::Range;

use crate::error::Result;
use crate::id::EntryId;
use crate::log::ordinals::Ordinal;
use crate::log::read::Cursor;
use crate::transaction::LockedObject;
use crate::types::stream::records::StreamChange;
use crate::types::stream::state::group_set::GroupSet;

impl LockedObject<'_, '_> {
    /// Returns the ID of the first live entry, which is cached while that entry stays first.
    pub(crate) fn get_first_id(&self, cursor: &mut Cursor) -> Result<Option<EntryId>> {
        let stream = self.stream();
        let Some(first) = stream.locator.live().first() else {
            return Ok(None);
        };
        let id = match stream.first_entry_cache.get() {
            Some((ordinal, id)) if ordinal == first => id,
            _ => cursor.read(first, &self.write_context.blocking_policy)?.0,
        };
        stream.first_entry_cache.set(Some((first, id)));
        Ok(Some(id))
    }

    /// Returns the stream's groups, if it has any, and accounts for building their index.
    pub(super) fn get_group_set(&self) -> Result<Option<&GroupSet>> {
        let Some(groups) = self.stream().get_group_set() else {
            return Ok(None);
        };
        self.write_context
            .blocking_policy
            .charge_steps(groups.estimate_index_cost())?;
        Ok(Some(groups))
    }

    /// Returns the size of the live entries in `ranges`, or 0 if the retention has no `max_bytes`.
    pub(super) fn measure_ranges(&self, ranges: &[Range<Ordinal>]) -> Result<u64> {
        if self.stream().bytes().is_none() {
            return Ok(0);
        }
        let mut cursor = self.cursor();
        let live = self.stream().locator.live();
        ranges
            .iter()
            .map(|range| {
                Ok(cursor
                    .measure(
                        live,
                        range.clone(),
                        u64::MAX,
                        &self.write_context.blocking_policy,
                    )?
                    .1)
            })
            .sum()
    }

    pub(super) fn remove_entries(
        &mut self,
        ranges: &[Range<Ordinal>],
        bytes: u64,
        max_deleted_id: EntryId,
    ) {
        self.change_stream(StreamChange::Remove {
            ranges: Cow::Borrowed(ranges),
            bytes,
            max_deleted_id,
        });
        self.write_context.batch.record_deletion(self.id());
    }
}
