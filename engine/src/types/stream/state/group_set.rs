//! A stream's consumer groups, with the indexes that answer a question about all of them without visiting each.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Bound;

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use super::group::Group;
use super::ids::GroupId;
use super::name_id_map::NameIdMap;
use super::trim_scan::TrimScans;
use crate::id::EntryId;
use crate::types::InvalidRecord;
use crate::types::stream::records::GroupChange;

/// Up to this many groups, asking each is faster than maintaining a [`ReferenceIndex`].
const MAX_UNINDEXED_GROUPS: usize = 16;

#[derive(Debug, Default)]
pub struct GroupSet {
    groups: NameIdMap<GroupId, Group>,
    /// Built by the first query on more than [`MAX_UNINDEXED_GROUPS`], so that plain fan-out does not pay for it.
    index: OnceCell<Box<ReferenceIndex>>,
    /// Each group's [`Group::dead_letter_due_ms`].
    dead_letters_due: BTreeSet<(u64, GroupId)>,
    pub trim_scans: Option<Box<TrimScans>>,
}

#[derive(Debug)]
struct ReferenceIndex {
    /// Each group's last delivered ID.
    positions: BTreeSet<(EntryId, GroupId)>,
    /// Each group's pending IDs.
    pending: BTreeSet<(EntryId, GroupId)>,
}

impl GroupSet {
    pub fn roster(&self) -> &NameIdMap<GroupId, Group> {
        &self.groups
    }

    /// For the fields of a group that no record covers.
    pub fn get_mut(&mut self, id: GroupId) -> Option<&mut Group> {
        self.groups.get_mut(id)
    }

    /// The number of steps that the next query will spend on building the index.
    pub fn estimate_index_cost(&self) -> u64 {
        if self.groups.len() <= MAX_UNINDEXED_GROUPS || self.index.get().is_some() {
            return 0;
        }
        self.groups.values().map(|group| 1 + group.pel.len()).sum()
    }

    /// The group with the lowest last delivered ID.
    pub fn find_slowest(&self) -> Option<&Group> {
        match self.get_index() {
            Some(index) => self.groups.get(index.positions.first()?.1),
            None => self
                .groups
                .values()
                .min_by_key(|group| group.last_delivered),
        }
    }

    /// Whether any group has a pending entry.
    pub fn has_pending(&self) -> bool {
        match self.get_index() {
            Some(index) => !index.pending.is_empty(),
            None => self.groups.values().any(|group| group.pel.len() > 0),
        }
    }

    /// The lowest IDs from `start` that are pending in any group, in descending order: at least one if there is any,
    /// and at most `max_count`.
    pub fn list_next_pending(&self, start: EntryId, max_count: usize) -> SmallVec<EntryId, 1> {
        if let Some(index) = self.get_index() {
            let next = index.pending.range((start, GroupId::from(0))..).next();
            return next.map(|pending| pending.0).into_iter().collect();
        }
        let by_group = self
            .groups
            .values()
            .map(|group| group.pel.iter_from(start, None).map(|pending| pending.id));
        let mut ids: SmallVec<_, 1> = match max_count {
            1 => by_group
                .filter_map(|mut ids| ids.next())
                .min()
                .into_iter()
                .collect(),
            _ => by_group.kmerge().dedup().take(max_count).collect(),
        };
        ids.reverse();
        ids
    }

    /// Up to `max_count` of the groups in which `id` is pending.
    pub fn list_holders(&self, id: EntryId, max_count: usize) -> SmallVec<GroupId, 4> {
        match self.get_index() {
            Some(index) => {
                let holders = index
                    .pending
                    .range((id, GroupId::from(0))..=(id, GroupId::from(u32::MAX)));
                holders.map(|pending| pending.1).take(max_count).collect()
            }
            None => {
                let holders = self
                    .groups
                    .iter_by_id()
                    .filter(|(_, group)| group.pel.get(id).is_some());
                holders.map(|(number, _)| number).take(max_count).collect()
            }
        }
    }

    /// The first group, or the one that follows `after`, in order of the times at which their dead letters are due.
    #[inline]
    pub fn find_next_dead_letter_due(
        &self,
        after: Option<(u64, GroupId)>,
    ) -> Option<(u64, GroupId)> {
        match after {
            None => self.dead_letters_due.first().copied(),
            Some(after) => self
                .dead_letters_due
                .range((Bound::Excluded(after), Bound::Unbounded))
                .next()
                .copied(),
        }
    }

    pub fn apply(&mut self, id: GroupId, change: GroupChange<'_>) -> Result<(), InvalidRecord> {
        if self.index.get().is_some() || self.trim_scans.is_some() {
            self.update_indexes(id, &change);
        }
        let (old_due_ms, new_due_ms) = match change {
            GroupChange::Create { name } => {
                self.groups.insert(id, name, Group::default());
                return Ok(());
            }
            GroupChange::Destroy => {
                let group = self.groups.remove(id);
                if self.groups.len() <= MAX_UNINDEXED_GROUPS / 2 {
                    self.index.take();
                }
                (group.and_then(|group| group.dead_letter_due_ms), None)
            }
            change => {
                let group = self.groups.get_mut(id).ok_or(InvalidRecord)?;
                let old_due_ms = group.dead_letter_due_ms;
                group.apply(change)?;
                (old_due_ms, group.dead_letter_due_ms)
            }
        };
        if old_due_ms != new_due_ms {
            old_due_ms.inspect(|&due_ms| _ = self.dead_letters_due.remove(&(due_ms, id)));
            self.dead_letters_due
                .extend(new_due_ms.map(|due_ms| (due_ms, id)));
        }
        Ok(())
    }

    /// Brings the reference index and the trim scans to the state after `change`, which is about to be applied.
    fn update_indexes(&mut self, id: GroupId, change: &GroupChange<'_>) {
        let mut index = self.index.get_mut();
        let Some(group) = self.groups.get(id) else {
            index
                .into_iter()
                .for_each(|index| _ = index.positions.insert((EntryId::MIN, id)));
            return;
        };
        let mut remove_reference = |entry_id| {
            index
                .iter_mut()
                .for_each(|index| _ = index.pending.remove(&(entry_id, id)));
            self.trim_scans
                .iter_mut()
                .for_each(|scans| scans.note_unreferenced(entry_id));
        };
        match *change {
            GroupChange::Acknowledge { ids } => ids.iter().for_each(remove_reference),
            GroupChange::RemoveConsumer { consumer } => {
                group
                    .pel
                    .iter_from(EntryId::MIN, Some(consumer))
                    .for_each(|pending| remove_reference(pending.id));
            }
            GroupChange::Destroy => {
                group
                    .pel
                    .iter_from(EntryId::MIN, None)
                    .for_each(|pending| remove_reference(pending.id));
                index
                    .into_iter()
                    .for_each(|index| _ = index.positions.remove(&(group.last_delivered, id)));
            }
            GroupChange::Assign { ids, .. }
            | GroupChange::Release { ids, .. }
            | GroupChange::Delay { ids, .. } => {
                index.into_iter().for_each(|index| {
                    index
                        .pending
                        .extend(ids.iter().map(|entry_id| (entry_id, id)))
                });
            }
            GroupChange::Move { last_delivered, .. } => index.into_iter().for_each(|index| {
                index.positions.remove(&(group.last_delivered, id));
                index.positions.insert((last_delivered, id));
            }),
            GroupChange::Create { .. }
            | GroupChange::AddConsumer { .. }
            | GroupChange::Configure(_) => {}
        }
    }

    fn get_index(&self) -> Option<&ReferenceIndex> {
        if self.groups.len() <= MAX_UNINDEXED_GROUPS {
            return self.index.get().map(Box::as_ref);
        }
        Some(self.index.get_or_init(|| {
            let groups = || self.groups.iter_by_id();
            let pending = groups().flat_map(|(id, group)| {
                group
                    .pel
                    .iter_from(EntryId::MIN, None)
                    .map(move |pending| (pending.id, id))
            });
            let positions = groups().map(|(id, group)| (group.last_delivered, id));
            Box::new(ReferenceIndex {
                positions: positions.collect(),
                pending: pending.collect(),
            })
        }))
    }
}

impl Serialize for GroupSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.groups.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for GroupSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut groups = NameIdMap::<GroupId, Group>::deserialize(deserializer)?;
        groups.values_mut().for_each(Group::apply_policy);
        let due = groups
            .iter_by_id()
            .filter_map(|(id, group)| Some((group.dead_letter_due_ms?, id)));
        Ok(Self {
            dead_letters_due: due.collect(),
            groups,
            ..Self::default()
        })
    }
}
