//! How removing an entry treats the groups that reference it.

use std::collections::BTreeMap;

use crate::id::EntryId;
use crate::transaction::LockedObject;
use crate::types::stream::records::GroupChange;
use crate::types::stream::state::group_set::GroupSet;
use crate::types::stream::state::id_list::IdListBuilder;
use crate::types::stream::state::ids::GroupId;

/// How removing an entry treats the groups that have not read or acknowledged it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum References {
    /// Removes the entry, and leaves its ID in the groups' PELs.
    #[default]
    Keep,
    /// Removes the entry, and removes its ID from every group's PEL.
    Delete,
    /// Keeps the entry until every group has read and acknowledged it.
    Acknowledged,
}

/// The pending IDs that an operation is about to acknowledge, by group.
#[derive(Default)]
pub struct Acknowledgements(BTreeMap<GroupId, IdListBuilder>);

impl Acknowledgements {
    /// Adds `id` for each group in which it is pending, and returns the number of those groups.
    pub fn push_for_all_holders(&mut self, groups: &GroupSet, id: EntryId) -> u64 {
        let holders = groups.list_holders(id, usize::MAX);
        holders
            .iter()
            .for_each(|&group| self.0.entry(group).or_default().push(id));
        holders.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An upper bound on the size of the records.
    pub fn count_bytes(&self) -> u64 {
        self.0.values().map(|ids| ids.bytes() + 32).sum()
    }

    /// Space for the records must be reserved.
    pub fn apply(self, stream: &mut LockedObject<'_, '_>) {
        for (group, mut ids) in self.0 {
            stream.change_group(group, GroupChange::Acknowledge { ids: ids.finish() });
        }
    }
}
