//! The steps that several operations on a locked stream's groups share.

use crate::error::Result;
use crate::log::ordinals::Ordinal;
use crate::log::read::Cursor;
use crate::transaction::LockedObject;
use crate::types::stream::records::GroupChange;
use crate::types::stream::state::group::Group;
use crate::types::stream::state::ids::{ConsumerId, GroupId};

impl LockedObject<'_, '_> {
    /// Updates the consumer's seen time. If the consumer is new, it is created, for which space must be reserved.
    pub(super) fn get_or_create_consumer(&mut self, group: GroupId, name: &[u8]) -> ConsumerId {
        let at_ms = self.write_context.now_ms;
        let consumers = &mut self.group_mut(group).consumers;
        let consumer = consumers
            .get_id(name)
            .unwrap_or_else(|| consumers.find_unused_id());
        match consumers.get_mut(consumer) {
            Some(existing) => existing.seen_ms = at_ms,
            None => self.change_group(
                group,
                GroupChange::AddConsumer {
                    consumer,
                    name,
                    at_ms,
                },
            ),
        }
        consumer
    }

    /// Returns the ordinal of the first entry that `group` has not been delivered.
    pub(crate) fn find_first_unread(&self, group: &Group, cursor: &mut Cursor) -> Result<Ordinal> {
        let generation = self.stream().get_id_generation();
        if let Some((bookmark, _)) = group
            .first_unread_hint
            .get()
            .filter(|hint| hint.1 == generation)
        {
            return Ok(cursor.resume(bookmark));
        }
        let ordinal = cursor.seek_after(
            &self.stream().locator,
            group.last_delivered,
            &self.write_context.blocking_policy,
        )?;
        // A position above the stream's last ID is not cached: its ordinal advances as entries are added.
        if group.last_delivered <= self.stream().last_id {
            group
                .first_unread_hint
                .set(Some((cursor.bookmark(ordinal), generation)));
        }
        Ok(ordinal)
    }
}
