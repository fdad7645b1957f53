//! Deleting entries by ID, and acknowledging them at the same time.

use std::ops::Range;

use hashbrown::HashSet;
use smallvec::SmallVec;

use super::references::{Acknowledgements, References};
use crate::error::Result;
use crate::id::{EntryId, Key};
use crate::log::ordinals::Ordinal;
use crate::transaction::{LockedObject, SpaceEstimate, Txn};
use crate::types::stream::records::GroupChange;
use crate::types::stream::state::group_set::GroupSet;
use crate::types::stream::state::id_list::IdListBuilder;
use crate::types::stream::state::ids::GroupId;

/// The result of deleting one ID.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deletion {
    /// The entry does not exist or, when acknowledging, was not pending.
    NotFound,
    /// The entry was deleted.
    Deleted,
    /// The entry was kept, because a group has not read or acknowledged it.
    StillNeeded,
}

pub fn delete_entries(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    ids: &[EntryId],
    references: References,
) -> Result<Vec<Deletion>> {
    match txn.find_stream(key)? {
        Some(mut stream) => stream.delete_ids(None, ids, references),
        None => Ok(vec![Deletion::NotFound; ids.len()]),
    }
}

pub fn acknowledge_and_delete(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: &[u8],
    ids: &[EntryId],
    references: References,
) -> Result<Vec<Deletion>> {
    match txn
        .find_stream(key)?
        .and_then(|stream| Some((stream.stream().groups().get_id(group)?, stream)))
    {
        Some((group, mut stream)) => stream.delete_ids(Some(group), ids, references),
        None => Ok(vec![Deletion::NotFound; ids.len()]),
    }
}

impl LockedObject<'_, '_> {
    fn delete_ids(
        &mut self,
        acknowledging: Option<GroupId>,
        ids: &[EntryId],
        references: References,
    ) -> Result<Vec<Deletion>> {
        let stream = self.stream();
        let mut cursor = self.cursor();
        let mut ranges = SmallVec::<Range<Ordinal>, 2>::new();
        let mut max_deleted_id = EntryId::MIN;
        let mut acknowledged = IdListBuilder::default();
        let mut outcomes = Vec::with_capacity(ids.len());
        let groups = if references == References::Keep {
            None
        } else {
            self.get_group_set()?
        };
        let mut unreferenced = Acknowledgements::default();
        // Only an unsorted `ids` can contain duplicates.
        let mut seen = (!ids.is_sorted_by(|a, b| a < b)).then(HashSet::new);
        for &id in ids {
            self.write_context.blocking_policy.charge_steps(1)?;
            let is_repeat = seen.as_mut().is_some_and(|seen| !seen.insert(id));
            let is_pending = |group| {
                stream
                    .groups()
                    .get(group)
                    .is_some_and(|group| group.pel.get(id).is_some())
            };
            if acknowledging.is_some_and(|group| is_repeat || !is_pending(group)) {
                outcomes.push(Deletion::NotFound);
                continue;
            }
            if let Some(groups) = groups.filter(|_| references == References::Delete) {
                self.write_context
                    .blocking_policy
                    .charge_steps(unreferenced.push_for_all_holders(groups, id))?;
            } else if acknowledging.is_some() {
                acknowledged.push(id);
            }
            if references == References::Acknowledged
                && groups.is_some_and(|it| is_referenced(it, id, acknowledging))
            {
                outcomes.push(Deletion::StillNeeded);
                continue;
            }
            let near = ranges.last().map(|range| range.end);
            let ordinal = cursor
                .find(
                    &stream.locator,
                    id,
                    near,
                    &self.write_context.blocking_policy,
                )?
                .filter(|_| !is_repeat);
            outcomes.push(if ordinal.is_some() || acknowledging.is_some() {
                Deletion::Deleted
            } else {
                Deletion::NotFound
            });
            let Some(ordinal) = ordinal else { continue };
            max_deleted_id = max_deleted_id.max(id);
            match ranges.last_mut() {
                Some(range) if range.end == ordinal => range.end = ordinal + 1,
                _ => ranges.push(ordinal..ordinal + 1),
            }
        }
        if ranges.is_empty() && acknowledged.is_empty() && unreferenced.is_empty() {
            return Ok(outcomes);
        }
        let bytes = self.measure_ranges(&ranges)?;
        self.write_context
            .reserve_space(SpaceEstimate::for_records(
                ranges.len() as u64 * 20 + acknowledged.bytes() + unreferenced.count_bytes(),
            ))?;

        if !ranges.is_empty() {
            self.remove_entries(&ranges, bytes, max_deleted_id);
        }
        if let Some(group) = acknowledging.filter(|_| !acknowledged.is_empty()) {
            self.change_group(
                group,
                GroupChange::Acknowledge {
                    ids: acknowledged.finish(),
                },
            );
        }
        unreferenced.apply(self);
        Ok(outcomes)
    }
}

/// Returns whether any group has not read `id`, or has it pending. The group `acknowledging` is not counted as holding it.
fn is_referenced(groups: &GroupSet, id: EntryId, acknowledging: Option<GroupId>) -> bool {
    groups
        .find_slowest()
        .is_some_and(|slowest| id > slowest.last_delivered)
        || groups
            .list_holders(id, 2)
            .into_iter()
            .any(|holder| Some(holder) != acknowledging)
}
