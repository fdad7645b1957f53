//! A store's groups: by name, and in order of creation, of modification, and of what is due.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{HashSet, HashTable};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::group::{MessageGroup, Phase, ReleasePolicy, Stamp};
use super::incremental_snapshot::IncrementalSnapshot;
use super::release_queue::ReleaseQueues;
use crate::types::order::{Order, Slot};

/// The size limit of the table of interned policies, which is cleared when it is full.
const MAX_SHARED_POLICIES: usize = 256;

/// The order of a listing of groups.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ListBy {
    /// Their creation.
    #[default]
    Created,
    /// Their last modification.
    Modified,
}

impl ListBy {
    pub(crate) fn get_stamp(self, group: &MessageGroup) -> Stamp {
        if self == Self::Created {
            group.created
        } else {
            group.modified
        }
    }
}

/// A group's sort key in the order `order_index`, if it is in that order.
#[inline]
fn get_sort_key(group: &MessageGroup, order_index: usize) -> Option<u64> {
    match order_index {
        BY_WAKE => group.get_wake_ms(),
        BY_RETRY => Some(group.retry_ms).filter(|&retry_ms| retry_ms > 0),
        _ if group.phase == Phase::Closed => None,
        _ => Some([group.created, group.modified][order_index].version),
    }
}

fn get_sort_keys(group: &MessageGroup) -> [Option<u64>; ORDER_COUNT] {
    std::array::from_fn(|order_index| get_sort_key(group, order_index))
}

impl MessageGroup {
    /// A free slot holds the default group, and no real one has version 0.
    pub(super) fn is_real(&self) -> bool {
        self.created.version > 0
    }
}

/// The indexes of the orders. Those of [`ListBy`] come first.
const BY_WAKE: usize = 2;
const BY_RETRY: usize = 3;
const ORDER_COUNT: usize = 4;
const LISTINGS: [ListBy; 2] = [ListBy::Created, ListBy::Modified];

#[derive(Debug, Default)]
pub struct Groups {
    slab: Vec<MessageGroup>,
    free_slots: Vec<Slot>,
    by_name: HashTable<Slot>,
    hasher: foldhash::fast::RandomState,
    orders: [Order; ORDER_COUNT],
    /// How many groups each order has.
    counts: [u64; ORDER_COUNT],
    /// For each listing, the versions of the groups whose time is below their predecessor's, because the clock
    /// stepped back. Between two of them, times never fall.
    time_reversals: [BTreeSet<u64>; 2],
    release_queues: ReleaseQueues,
    has_stale_retries: bool,
    shared_policies: HashSet<Arc<ReleasePolicy>>,
    /// The slot found last. An operation asks for its group several times.
    last_found_slot: Cell<Slot>,
    snapshot: Option<Box<IncrementalSnapshot>>,
}

impl Groups {
    /// Whether there is no group, and no marker of one.
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// The groups that a listing shows.
    pub fn count_listed(&self) -> u64 {
        self.counts[ListBy::Created as usize] - self.iter_discarded().count() as u64
    }

    /// The groups and markers that have a deadline.
    pub fn count_timers(&self) -> u64 {
        self.counts[BY_WAKE] - self.iter_discarded().count() as u64
    }

    pub fn heap_bytes(&self) -> u64 {
        (self.slab.len() * (size_of::<MessageGroup>() + 24)) as u64
    }

    pub fn get(&self, name: &[u8]) -> Option<&MessageGroup> {
        self.find_slot(name).map(|slot| &self.slab[slot as usize])
    }

    /// The groups whose stamp has a version above `after`, oldest first.
    pub fn list(&self, by: ListBy, after: u64) -> impl Iterator<Item = &MessageGroup> {
        let slots = self.orders[by as usize]
            .iter_from(move |slot| by.get_stamp(&self.slab[slot as usize]).version <= after);
        slots.map(|slot| &self.slab[slot as usize])
    }

    /// Like [`list`](Self::list), but only those whose stamp is at most `max_time_ms`.
    pub fn list_until(
        &self,
        by: ListBy,
        after: u64,
        max_time_ms: u64,
    ) -> impl Iterator<Item = &MessageGroup> {
        let mut groups = self.list(by, after);
        std::iter::from_fn(move || {
            loop {
                let group = groups.next()?;
                let stamp = by.get_stamp(group);
                if stamp.at_ms <= max_time_ms {
                    return Some(group);
                }
                let next_reversal = self.time_reversals[by as usize]
                    .range(stamp.version + 1..)
                    .next()?;
                groups = self.list(by, next_reversal - 1);
            }
        })
    }

    /// All groups and markers from slot `start` on. Slots are stable while no group changes.
    pub fn iter_slots(&self, start: usize) -> impl Iterator<Item = (usize, Option<&MessageGroup>)> {
        (start..self.slab.len())
            .map(|slot| (slot, Some(&self.slab[slot]).filter(|group| group.is_real())))
    }

    /// The groups that hold deleted messages until the timer has removed them.
    pub fn iter_discarded(&self) -> impl Iterator<Item = &MessageGroup> {
        self.release_queues
            .iter_discarded()
            .map(|slot| &self.slab[slot as usize])
    }

    /// The earliest group that was named `original_name`, and whose release into `stream` is under way.
    #[inline]
    pub fn get_queue_head(&self, stream: &[u8], original_name: &[u8]) -> Option<&MessageGroup> {
        self.release_queues
            .get_head(stream, original_name)
            .map(|slot| &self.slab[slot as usize])
    }

    /// Sets [`MessageGroup::retry_ms`], if the group exists.
    pub fn set_retry(&mut self, name: &[u8], retry_ms: u64) {
        if self
            .get(name)
            .is_some_and(|group| group.retry_ms != retry_ms)
        {
            self.update(name, |group| group.retry_ms = retry_ms);
        }
    }

    /// Clears up to `max_count` retry times above `max_retry_ms`, which were set before the clock stepped back.
    pub fn clear_stale_retries(&mut self, max_retry_ms: u64, max_count: usize) {
        let find_stale = |groups: &Self| {
            let latest = &groups.slab[groups.orders[BY_RETRY].last()? as usize];
            (latest.retry_ms > max_retry_ms).then(|| latest.name.clone())
        };
        for _ in 0..max_count {
            let Some(name) = find_stale(self) else { break };
            self.set_retry(&name, 0);
        }
        self.has_stale_retries = find_stale(self).is_some();
    }

    /// Whether the last [`clear_stale_retries`](Self::clear_stale_retries) left any.
    #[inline]
    pub fn has_stale_retries(&self) -> bool {
        self.has_stale_retries
    }

    /// The groups that the timer must visit, earliest first.
    pub fn iter_by_wake_time(&self) -> impl Iterator<Item = &MessageGroup> {
        self.orders[BY_WAKE]
            .iter_from(|_| false)
            .map(|slot| &self.slab[slot as usize])
    }

    pub fn intern_policy(&mut self, policy: &ReleasePolicy) -> Arc<ReleasePolicy> {
        if self.shared_policies.len() >= MAX_SHARED_POLICIES {
            self.shared_policies.clear();
        }
        self.shared_policies
            .get_or_insert_with(policy, |policy| Arc::new(policy.clone()))
            .clone()
    }

    /// Adds a group whose name is free.
    pub fn insert(&mut self, group: MessageGroup) {
        let slot = self.free_slots.pop().unwrap_or(self.slab.len() as Slot);
        let sort_keys = get_sort_keys(&group);
        self.save_before_change(slot);
        match self.slab.get_mut(slot as usize) {
            Some(free_slot) => *free_slot = group,
            None => self.slab.push(group),
        }
        self.index_name(slot);
        self.reorder(slot, [None; ORDER_COUNT], sort_keys);
    }

    /// Changes anything about a group but its name.
    pub fn update<T>(
        &mut self,
        name: &[u8],
        change: impl FnOnce(&mut MessageGroup) -> T,
    ) -> Option<T> {
        let slot = self.find_slot(name)?;
        self.save_before_change(slot);
        let group = &mut self.slab[slot as usize];
        let before = get_sort_keys(group);
        let result = change(group);
        let after = get_sort_keys(group);
        self.reorder(slot, before, after);
        Some(result)
    }

    pub fn remove(&mut self, name: &[u8]) -> Option<MessageGroup> {
        let slab = &self.slab;
        let found = self
            .by_name
            .find_entry(self.hasher.hash_one(name), |&slot| {
                *slab[slot as usize].name == *name
            });
        let slot = found.ok()?.remove().0;
        self.save_before_change(slot);
        self.reorder(
            slot,
            get_sort_keys(&self.slab[slot as usize]),
            [None; ORDER_COUNT],
        );
        self.release_queues.remove(&self.slab[slot as usize]);
        self.free_slots.push(slot);
        let group = std::mem::take(&mut self.slab[slot as usize]);
        // Frees the memory of a backlog that has mostly been released.
        if self.free_slots.len() > 1024.max(self.slab.len() / 16 * 15) && self.snapshot.is_none() {
            let slab = self
                .by_name
                .iter()
                .map(|&slot| std::mem::take(&mut self.slab[slot as usize]))
                .collect();
            *self = Self {
                has_stale_retries: self.has_stale_retries,
                ..Self::from_slab(slab)
            };
        }
        Some(group)
    }

    /// Starts to save the groups as they are now. The steps add up to what serializing them at once would give.
    pub fn begin_save(&mut self) {
        self.snapshot = Some(Box::new(IncrementalSnapshot::new(
            self.by_name.len(),
            self.slab.len(),
        )));
    }

    /// The next bytes of the save, and whether they are the last.
    pub fn continue_save(&mut self) -> (Vec<u8>, bool) {
        let (bytes, is_last) = self
            .snapshot
            .as_mut()
            .expect("a save has begun")
            .save_step(&self.slab);
        self.snapshot.take_if(|_| is_last);
        (bytes, is_last)
    }

    /// Call before a slot changes.
    #[inline]
    fn save_before_change(&mut self, slot: Slot) {
        if let Some(snapshot) = &mut self.snapshot {
            snapshot.save_slot(&self.slab, slot as usize);
        }
    }

    fn from_slab(slab: Vec<MessageGroup>) -> Self {
        let mut groups = Self {
            by_name: HashTable::with_capacity(slab.len()),
            slab,
            ..Self::default()
        };
        let mut sorted = [const { Vec::new() }; ORDER_COUNT];
        for slot in 0..groups.slab.len() {
            groups.index_name(slot as Slot);
            groups.slab[slot].policy = groups.slab[slot]
                .policy
                .take()
                .map(|policy| groups.intern_policy(&policy));
            let group = &groups.slab[slot];
            for (keys, sort_key) in sorted.iter_mut().zip(get_sort_keys(group)) {
                keys.extend(
                    sort_key.map(|sort_key| (sort_key, group.created.version, slot as Slot)),
                );
            }
        }
        groups.counts = sorted.each_ref().map(|keys| keys.len() as u64);
        groups.orders = sorted.map(|mut keys| {
            keys.sort_unstable();
            Order::from_sorted(&keys.iter().map(|key| key.2).collect::<Vec<_>>())
        });
        groups.time_reversals = LISTINGS.map(|by| {
            let iter_stamps = || groups.list(by, 0).map(move |group| by.get_stamp(group));
            let neighbors = iter_stamps().zip(iter_stamps().skip(1));
            neighbors
                .filter(|(previous, stamp)| stamp.at_ms < previous.at_ms)
                .map(|(_, stamp)| stamp.version)
                .collect()
        });
        groups
    }

    fn find_slot(&self, name: &[u8]) -> Option<Slot> {
        let is_named = |slot: &Slot| {
            self.slab
                .get(*slot as usize)
                .is_some_and(|group| group.is_real() && *group.name == *name)
        };
        if !is_named(&self.last_found_slot.get()) {
            self.last_found_slot
                .set(*self.by_name.find(self.hasher.hash_one(name), is_named)?);
        }
        Some(self.last_found_slot.get())
    }

    fn index_name(&mut self, slot: Slot) {
        let hash = |slot: &Slot| self.hasher.hash_one(&self.slab[*slot as usize].name[..]);
        self.by_name.insert_unique(hash(&slot), slot, hash);
        self.release_queues.insert(&self.slab[slot as usize], slot);
    }

    /// Moves a slot within each order where its sort key has changed. Ties are broken by creation.
    fn reorder(
        &mut self,
        slot: Slot,
        before: [Option<u64>; ORDER_COUNT],
        after: [Option<u64>; ORDER_COUNT],
    ) {
        for order_index in
            (0..ORDER_COUNT).filter(|&order_index| before[order_index] != after[order_index])
        {
            let slab = &self.slab;
            let create_key_getter = |own_key: Option<u64>| {
                move |other: Slot| {
                    let group = &slab[other as usize];
                    (
                        if other == slot {
                            own_key
                        } else {
                            get_sort_key(group, order_index)
                        },
                        group.created.version,
                        other,
                    )
                }
            };
            if before[order_index].is_some() {
                self.orders[order_index].remove(slot, create_key_getter(before[order_index]));
                self.counts[order_index] -= 1;
            }
            let previous_last = self.orders[order_index].last();
            if after[order_index].is_some() {
                self.orders[order_index].insert(slot, create_key_getter(after[order_index]));
                self.counts[order_index] += 1;
            }
            let Some(&by) = LISTINGS.get(order_index) else {
                continue;
            };
            let is_in_order = |last: Slot| {
                let last_stamp = by.get_stamp(&slab[last as usize]);
                let stamp = by.get_stamp(&slab[slot as usize]);
                last_stamp.version < stamp.version && last_stamp.at_ms <= stamp.at_ms
            };
            if !self.time_reversals[order_index].is_empty()
                || after[order_index].is_some() && !previous_last.is_none_or(is_in_order)
            {
                [before[order_index], after[order_index]]
                    .into_iter()
                    .flatten()
                    .for_each(|version| self.update_reversals(by, version));
            }
        }
    }

    /// Updates `time_reversals` after a group with `version` has entered or left a listing.
    #[cold]
    fn update_reversals(&mut self, by: ListBy, version: u64) {
        let reversals = &mut self.time_reversals[by as usize];
        let get_stamp = |slot: Slot| by.get_stamp(&self.slab[slot as usize]);
        reversals.remove(&version);
        for boundary in [version, version + 1] {
            let (previous, next) =
                self.orders[by as usize].around(|slot| get_stamp(slot).version < boundary);
            let Some(stamp) = next.map(get_stamp) else {
                continue;
            };
            if previous.is_some_and(|previous| stamp.at_ms < get_stamp(previous).at_ms) {
                reversals.insert(stamp.version);
            } else {
                reversals.remove(&stamp.version);
            }
        }
    }
}

impl Serialize for Groups {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.slab
            .iter()
            .filter(|group| group.is_real())
            .collect::<Vec<_>>()
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Groups {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from_slab)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listing_by_age_equals_a_filter_whatever_the_clock_does() {
        let mut random = fastrand::Rng::with_seed(11);
        let mut groups = Groups::default();
        let mut at_ms = 1_000_000_u64;
        for version in 1..3000 {
            at_ms = at_ms.saturating_add_signed(if random.u8(..40) == 0 {
                random.i64(-500..500)
            } else {
                1
            });
            let stamp = Stamp { at_ms, version };
            let name = [random.u8(..60)];
            match random.u8(..10) {
                0..3 => _ = groups.remove(&name),
                // As freezing does: the group returns to the middle of both listings.
                3 => groups
                    .remove(&name)
                    .into_iter()
                    .for_each(|group| groups.insert(group)),
                4 => groups = postcard::from_bytes(&postcard::to_stdvec(&groups).unwrap()).unwrap(),
                _ if groups
                    .update(&name, |group| group.modified = stamp)
                    .is_some() => {}
                _ => groups.insert(MessageGroup {
                    name: name[..].into(),
                    created: stamp,
                    modified: stamp,
                    ..MessageGroup::default()
                }),
            }
            for by in LISTINGS {
                let max_time_ms = at_ms.saturating_add_signed(random.i64(-300..300));
                let after = version.saturating_sub(random.u64(..400));
                let expected = groups
                    .list(by, after)
                    .filter(|group| by.get_stamp(group).at_ms <= max_time_ms);
                let listed = groups.list_until(by, after, max_time_ms);
                assert!(
                    listed
                        .map(|group| &group.name)
                        .eq(expected.map(|group| &group.name)),
                    "at version {version}"
                );
                assert!(
                    (groups.time_reversals[by as usize].len() as u64)
                        < groups.count_listed().max(1)
                );
            }
        }
    }
}
