//! A stream: its entries' track, its counters, and its groups.

use std::cell::Cell;

use serde::{Deserialize, Serialize};

use super::group::Group;
use super::group_set::GroupSet;
use super::idempotence::Idempotence;
use super::ids::GroupId;
use super::name_id_map::NameIdMap;
use super::retention::Retention;
use super::trim_scan::ScanProgress;
use crate::id::EntryId;
use crate::log::locator::{EntryLocation, EntryLocator};
use crate::log::ordinals::Ordinal;
use crate::types::data_type::{DataType, InvalidRecord};
use crate::types::stream::records::{GroupChange, StreamChange};

/// In [`Extras::flags`]: the last group was destroyed after the retention was set. Format 1 used bit 0, which is ignored.
const LOST_LAST_GROUP: u8 = 1 << 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Stream {
    pub locator: EntryLocator,
    pub last_id: EntryId,
    pub max_deleted_id: EntryId,
    pub entries_added: u64,
    /// Boxed, so that a million plain streams stay small.
    extras: Option<Box<Extras>>,
    /// A cache of the first live entry's ordinal and ID.
    #[serde(skip)]
    pub first_entry_cache: Cell<Option<(Ordinal, EntryId)>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Extras {
    groups: GroupSet,
    idempotence: Option<Box<Idempotence>>,
    retention: Option<Retention>,
    /// The size of the live entries. It is valid only while the retention has `max_bytes`.
    bytes: u64,
    flags: u8,
    /// An ordinal, and the size of the live entries below it. Retention by bytes resumes measuring there.
    #[serde(skip)]
    measured_prefix: Cell<(Ordinal, u64)>,
    /// Counts the changes of the last ID other than by an add. Each invalidates the groups' `unread` hints.
    #[serde(skip)]
    id_generation: u64,
}

impl Stream {
    pub fn len(&self) -> u64 {
        self.locator.live().len()
    }

    pub fn groups(&self) -> &NameIdMap<GroupId, Group> {
        const NONE: &NameIdMap<GroupId, Group> = &NameIdMap::new();
        self.extras
            .as_ref()
            .map_or(NONE, |extras| extras.groups.roster())
    }

    /// The groups with their indexes, if there is at least one.
    pub fn get_group_set(&self) -> Option<&GroupSet> {
        self.extras
            .as_ref()
            .map(|extras| &extras.groups)
            .filter(|groups| !groups.roster().is_empty())
    }

    /// For the group's fields that are not stored.
    pub fn group_mut(&mut self, group: GroupId) -> Option<&mut Group> {
        self.extras.as_mut()?.groups.get_mut(group)
    }

    pub fn get_id_generation(&self) -> u64 {
        self.extras
            .as_ref()
            .map_or(0, |extras| extras.id_generation)
    }

    pub fn idempotence(&self) -> Option<&Idempotence> {
        self.extras.as_ref()?.idempotence.as_deref()
    }

    pub fn retention(&self) -> Option<Retention> {
        self.extras.as_ref()?.retention
    }

    /// Whether the retention trims nothing, because it would delete entries that are meant for a group yet to come.
    pub fn is_retention_suspended(&self) -> bool {
        let Some(extras) = self
            .extras
            .as_ref()
            .filter(|extras| extras.groups.roster().is_empty())
        else {
            return false;
        };
        let has_lost_group = extras.flags & LOST_LAST_GROUP != 0;
        extras.retention.is_some_and(|retention| {
            !retention.force && (has_lost_group || retention.has_zero_limit())
        })
    }

    /// The size of the live entries, if it is being counted.
    pub fn bytes(&self) -> Option<u64> {
        self.retention()?
            .max_bytes
            .and(self.extras.as_ref().map(|extras| extras.bytes))
    }

    /// An ordinal and the size of the live entries below it, if the size is being counted.
    pub fn get_measured_prefix(&self) -> Option<&Cell<(Ordinal, u64)>> {
        self.bytes()
            .and(self.extras.as_ref())
            .map(|extras| &extras.measured_prefix)
    }

    /// Stores a trim's scan progress. The trim's removal must be applied under the same lock.
    pub fn advance_trim_scan(&mut self, progress: ScanProgress) {
        self.extras
            .get_or_insert_default()
            .groups
            .trim_scans
            .get_or_insert_default()
            .advance(progress);
    }

    pub fn apply(&mut self, change: StreamChange<'_>) {
        match change {
            StreamChange::Remove {
                ranges,
                bytes,
                max_deleted_id,
            } => {
                ranges
                    .iter()
                    .for_each(|range| self.locator.remove(range.clone()));
                self.max_deleted_id = self.max_deleted_id.max(max_deleted_id);
                if let Some(extras) = &mut self.extras {
                    extras.bytes = extras.bytes.saturating_sub(bytes);
                    let (prefix_end, prefix_bytes) = extras.measured_prefix.take();
                    if ranges.iter().all(|range| range.end <= prefix_end) {
                        extras
                            .measured_prefix
                            .set((prefix_end, prefix_bytes.saturating_sub(bytes)));
                    }
                }
            }
            StreamChange::SetId {
                last_id,
                entries_added,
                max_deleted_id,
            } => {
                (self.last_id, self.entries_added, self.max_deleted_id) =
                    (last_id, entries_added, max_deleted_id);
                // The next entry may now be at or below an ID that a group was delivered, or that a trim has scanned.
                if let Some(extras) = &mut self.extras {
                    extras.id_generation += 1;
                    extras.groups.trim_scans = None;
                }
            }
            StreamChange::LimitIdempotence(limits) => self.idempotence_mut().set_limits(limits),
            StreamChange::RecordIdempotencyKey {
                producer,
                token,
                id,
                at_ms,
            } => {
                self.idempotence_mut()
                    .record_token(producer, token, id, at_ms);
            }
            StreamChange::CountDuplicate => self.idempotence_mut().duplicates += 1,
            StreamChange::ExpireIdempotencyKeys { cutoff_ms } => {
                self.idempotence_mut().expire_tokens(cutoff_ms)
            }
            StreamChange::Retain { retention, bytes } => {
                let extras = self.extras.get_or_insert_default();
                (extras.retention, extras.bytes, extras.flags) = (retention, bytes, 0);
                extras.measured_prefix.take();
            }
            StreamChange::SuspendRetention => {
                self.extras.get_or_insert_default().flags |= LOST_LAST_GROUP
            }
            StreamChange::ReplaceIdempotence(idempotence) => *self.idempotence_mut() = *idempotence,
        }
    }

    pub fn apply_to_group(
        &mut self,
        id: GroupId,
        change: GroupChange<'_>,
    ) -> Result<(), InvalidRecord> {
        self.extras.get_or_insert_default().groups.apply(id, change)
    }

    fn idempotence_mut(&mut self) -> &mut Idempotence {
        self.extras
            .get_or_insert_default()
            .idempotence
            .get_or_insert_default()
    }
}

impl DataType for Stream {
    #[inline]
    fn get_track(&self) -> &EntryLocator {
        &self.locator
    }

    fn get_track_mut(&mut self) -> &mut EntryLocator {
        &mut self.locator
    }

    #[inline]
    fn append(&mut self, id: EntryId, location: EntryLocation, bytes: u64) {
        self.locator.append(id, location);
        self.last_id = id;
        self.entries_added = self.entries_added.saturating_add(1);
        if let Some(extras) = &mut self.extras {
            extras.bytes += bytes;
        }
    }

    #[inline]
    fn get_deadline_ms(&self) -> Option<u64> {
        self.idempotence()?.next_expiry_step_ms
    }

    /// Under retention it is 0, because any change can make a trim due.
    #[inline]
    fn get_background_work_due_ms(&self) -> Option<u64> {
        let extras = self.extras.as_ref()?;
        extras
            .retention
            .map(|_| 0)
            .or_else(|| Some(extras.groups.find_next_dead_letter_due(None)?.0))
    }

    fn estimate_allocation_count(&self) -> u64 {
        /// The number of groups whose PELs and consumers are counted.
        const SAMPLED_GROUPS: usize = 256;
        const ALLOCATIONS_PER_GROUP: u64 = 16;
        let sample = self.groups().values().take(SAMPLED_GROUPS);
        let member_count: u64 = sample
            .map(|group| group.pel.run_count() + group.consumers.len() as u64)
            .sum();
        let token_count = self
            .idempotence()
            .map_or(0, |idempotence| idempotence.count_producers_and_tokens().1);
        ALLOCATIONS_PER_GROUP * self.groups().len() as u64 + member_count + token_count
    }

    fn estimate_heap_bytes(&self) -> u64 {
        const CONSUMER_HEAP_BYTES: u64 = 128;
        let estimate_group_bytes = |group: &Group| {
            size_of::<Group>() as u64
                + group.pel.heap_bytes()
                + CONSUMER_HEAP_BYTES * group.consumers.len() as u64
        };
        self.groups().values().map(estimate_group_bytes).sum()
    }
}
