//! The pending entries list of a group, as runs, in three orders: by ID, by owner, and by delivery time.
//!
//! It holds IDs rather than ordinals, since a pending ID can outlive its entry.

mod category;
mod entry;
mod run;
mod time_order;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

pub use self::category::{Category, Classifier};
pub use self::entry::{Deliveries, Pending};
use self::run::{RUN_IDS, Run};
pub use self::time_order::PendingRun;
use crate::id::EntryId;
use crate::types::order::{Order, Slot};
use crate::types::stream::state::ids::ConsumerId;

#[derive(Debug, Default)]
pub struct Pel {
    /// Runs never overlap. A run without IDs is a free slot.
    runs: Vec<Run>,
    free: Vec<Slot>,
    by_id: Order,
    by_owner: Order,
    by_time: Order,
    classifier: Classifier,
    owned: BTreeMap<ConsumerId, u64>,
    len: u64,
    delivery_sequence: u32,
    /// The most recently changed run, which a lookup tries first.
    last_used_slot: Slot,
}

fn id_key(runs: &[Run]) -> impl Fn(Slot) -> EntryId {
    |slot| runs[slot as usize].base
}

fn owner_key(runs: &[Run]) -> impl Fn(Slot) -> (ConsumerId, EntryId) {
    |slot| (runs[slot as usize].owner, runs[slot as usize].base)
}

fn time_key(
    runs: &[Run],
    classifier: Classifier,
) -> impl Fn(Slot) -> (Category, (u64, u32, EntryId)) {
    move |slot| {
        (
            classifier.classify(&runs[slot as usize]),
            runs[slot as usize].get_time_key(),
        )
    }
}

impl Pel {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn run_count(&self) -> u64 {
        (self.runs.len() - self.free.len()) as u64
    }

    pub fn heap_bytes(&self) -> u64 {
        self.runs.len() as u64 * (size_of::<Run>() as u64 + 16) + self.len * 4
    }

    pub fn count_owned_by(&self, owner: ConsumerId) -> u64 {
        self.owned.get(&owner).copied().unwrap_or(0)
    }

    pub fn get(&self, id: EntryId) -> Option<Pending> {
        self.find(id)
            .map(|(slot, position)| self.run(slot).get_pending(position))
    }

    pub fn last(&self) -> Option<Pending> {
        self.by_id
            .last()
            .map(|slot| self.run(slot))
            .map(|run| run.get_pending(run.codes.len() - 1))
    }

    /// The entries from `start`, in ID order: all, or those of `owner`.
    pub fn iter_from(
        &self,
        start: EntryId,
        owner: Option<ConsumerId>,
    ) -> impl Iterator<Item = Pending> {
        let base = self
            .find_covering_run(start)
            .0
            .map_or(start, |slot| self.run(slot).base);
        let order = if owner.is_some() {
            &self.by_owner
        } else {
            &self.by_id
        };
        let slots = order.iter_from(move |slot| match owner {
            Some(owner) => owner_key(&self.runs)(slot) < (owner, base),
            None => self.run(slot).base < base,
        });
        let runs = slots
            .map(|slot| self.run(slot))
            .take_while(move |run| owner.is_none_or(|owner| run.owner == owner));
        runs.flat_map(move |run| run.iter_from(start))
    }

    /// Each owner that has entries, with their number.
    pub fn iter_owners(&self) -> impl Iterator<Item = (ConsumerId, u64)> {
        self.owned.iter().map(|(&owner, &count)| (owner, count))
    }

    /// Sorts the time order again, if the categories differ from the present ones.
    pub fn set_classifier(&mut self, classifier: Classifier) {
        if std::mem::replace(&mut self.classifier, classifier) != classifier {
            let mut slots: Vec<_> = self.by_time.iter_from(|_| false).collect();
            slots.sort_by_key(|&slot| time_key(&self.runs, classifier)(slot));
            self.by_time = Order::from_sorted(&slots);
        }
    }

    /// Makes each ID pending for `owner`, whether or not it was pending before.
    pub fn assign(
        &mut self,
        mut ids: impl Iterator<Item = EntryId>,
        owner: ConsumerId,
        at_ms: u64,
        change: Deliveries,
    ) {
        let mut next = ids.next();
        while next.is_some() {
            // Remove a chunk of ascending IDs from their runs first, so that the new runs can span their positions.
            let mut chunk = SmallVec::<(EntryId, u64), RUN_IDS>::new();
            let last_pending = self.last().map(|last| last.id);
            while let Some(id) = next
                .filter(|&id| chunk.len() < RUN_IDS && chunk.last().is_none_or(|last| last.0 < id))
            {
                let before = if Some(id) <= last_pending {
                    self.remove(id)
                } else {
                    None
                };
                chunk.push((id, change.apply_to(before.unwrap_or(0))));
                next = ids.next();
            }
            let mut rest = &chunk[..];
            while let Some(&(base, deliveries)) = rest.first() {
                let limit = self.split_run_at(base);
                self.delivery_sequence = self.delivery_sequence.wrapping_add(1);
                let mut run = Run {
                    base,
                    codes: SmallVec::new(),
                    time_ms: at_ms,
                    delivery_sequence: self.delivery_sequence,
                    owner,
                    deliveries,
                };
                let same_count = rest.iter().take_while(|&&(id, count)| {
                    count == deliveries && limit.is_none_or(|limit| id < limit)
                });
                run.codes = SmallVec::from(
                    &same_count
                        .map_while(|&(id, _)| run.encode_id(id))
                        .collect::<SmallVec<_, RUN_IDS>>()[..],
                );
                rest = &rest[run.codes.len()..];
                self.len += run.codes.len() as u64;
                *self.owned.entry(owner).or_default() += run.codes.len() as u64;
                self.link_run(run);
            }
        }
    }

    /// Removes those of `ids` that are pending. Adjacent IDs of a run are removed in one step.
    pub fn remove_all(&mut self, ids: impl Iterator<Item = EntryId>) {
        let mut found: Option<(Slot, Range<usize>)> = None;
        ids.for_each(|id| match &mut found {
            Some((slot, positions)) if self.run(*slot).has_id_at(positions.end, id) => {
                positions.end += 1
            }
            _ => {
                found
                    .take()
                    .into_iter()
                    .for_each(|(slot, positions)| self.remove_positions(slot, positions));
                found = self
                    .find(id)
                    .map(|(slot, position)| (slot, position..position + 1));
            }
        });
        found
            .into_iter()
            .for_each(|(slot, positions)| self.remove_positions(slot, positions));
    }

    /// Removes an entry, and returns its delivery count.
    fn remove(&mut self, id: EntryId) -> Option<u64> {
        let (slot, position) = self.find(id)?;
        let deliveries = self.run(slot).deliveries;
        self.remove_positions(slot, position..position + 1);
        Some(deliveries)
    }

    fn remove_positions(&mut self, slot: Slot, positions: Range<usize>) {
        let run = &mut self.runs[slot as usize];
        let count = positions.len() as u64;
        let owner = run.owner;
        run.codes.drain(positions);
        (self.last_used_slot, self.len) = (slot, self.len - count);
        if run.codes.is_empty() {
            self.unlink_run(slot);
            self.repack_if_sparse();
        } else {
            run.shrink();
        }
        match self.owned.get_mut(&owner) {
            Some(owned) if *owned > count => *owned -= count,
            owned => {
                debug_assert_eq!(
                    owned.copied(),
                    Some(count),
                    "an owner's count is the sum of its runs"
                );
                self.owned.remove(&owner);
            }
        }
        debug_assert_eq!(
            self.len == 0,
            self.run_count() == 0,
            "only an empty PEL has no runs"
        );
    }

    pub fn remove_owner(&mut self, owner: ConsumerId) {
        let from = self.by_owner.iter_from(|slot| self.run(slot).owner < owner);
        let slots: Vec<_> = from
            .take_while(|&slot| self.run(slot).owner == owner)
            .collect();
        slots.into_iter().for_each(|slot| self.unlink_run(slot));
        self.len -= self.owned.remove(&owner).unwrap_or(0);
        self.repack_if_sparse();
    }

    fn run(&self, slot: Slot) -> &Run {
        &self.runs[slot as usize]
    }

    #[inline]
    fn find(&self, id: EntryId) -> Option<(Slot, usize)> {
        let within = |slot| Some((slot, self.runs.get(slot as usize)?.find_position(id)?));
        within(self.last_used_slot).or_else(|| within(self.find_covering_run(id).0?))
    }

    /// Returns the run whose range covers `id`, and the next run.
    fn find_covering_run(&self, id: EntryId) -> (Option<Slot>, Option<Slot>) {
        self.by_id.around(|slot| self.run(slot).base <= id)
    }

    /// Splits the run around `id`, which is not pending, and returns the base of the next run above.
    fn split_run_at(&mut self, id: EntryId) -> Option<EntryId> {
        let (covering, next) = self.find_covering_run(id);
        let Some((slot, upper)) =
            covering.and_then(|slot| Some((slot, self.runs[slot as usize].split_off(id)?)))
        else {
            return next.map(|slot| self.run(slot).base);
        };
        if self.run(slot).codes.is_empty() {
            self.unlink_run(slot);
        }
        let base = upper.base;
        self.link_run(upper);
        Some(base)
    }

    fn link_run(&mut self, run: Run) {
        let slot = self.free.pop().unwrap_or(self.runs.len() as Slot);
        match self.runs.get_mut(slot as usize) {
            Some(free) => *free = run,
            None => self.runs.push(run),
        }
        debug_assert!(
            !self.run(slot).codes.is_empty(),
            "a linked run has at least one ID"
        );
        debug_assert!(
            self.run(slot).codes.is_sorted_by(|a, b| a < b),
            "the IDs of a run are strictly ascending"
        );
        debug_assert!(
            self.find(self.run(slot).get_pending(0).id)
                .is_none_or(|found| found.0 == slot),
            "runs do not overlap"
        );
        self.by_id.insert(slot, id_key(&self.runs));
        self.by_owner.insert(slot, owner_key(&self.runs));
        self.by_time
            .insert(slot, time_key(&self.runs, self.classifier));
    }

    fn unlink_run(&mut self, slot: Slot) {
        self.by_id.remove(slot, id_key(&self.runs));
        self.by_owner.remove(slot, owner_key(&self.runs));
        self.by_time
            .remove(slot, time_key(&self.runs, self.classifier));
        self.runs[slot as usize].codes = SmallVec::new();
        self.free.push(slot);
    }

    /// Frees the memory of a PEL whose slots are mostly free.
    fn repack_if_sparse(&mut self) {
        if self.free.len() > 1024.max(self.runs.len() / 8 * 7) {
            let runs = self
                .by_id
                .iter_from(|_| false)
                .map(|slot| self.run(slot).clone())
                .collect();
            (self.runs, self.free) = (runs, Vec::new());
            self.rebuild_orders();
        }
    }

    /// Builds the three orders for a slab that is in ID order and has no free slots.
    fn rebuild_orders(&mut self) {
        let mut slots: Vec<_> = (0..self.runs.len() as Slot).collect();
        self.by_id = Order::from_sorted(&slots);
        slots.sort_by_key(|&slot| time_key(&self.runs, self.classifier)(slot));
        self.by_time = Order::from_sorted(&slots);
        slots.sort_by_key(|&slot| owner_key(&self.runs)(slot));
        self.by_owner = Order::from_sorted(&slots);
    }
}

impl Serialize for Pel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let runs: Vec<_> = self
            .by_id
            .iter_from(|_| false)
            .map(|slot| self.run(slot))
            .collect();
        (self.delivery_sequence, runs).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Pel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (turn, runs): (u32, Vec<Run>) = Deserialize::deserialize(deserializer)?;
        if !runs.is_sorted_by(|a, b| a.base < b.base) || runs.iter().any(|run| run.codes.is_empty())
        {
            return Err(serde::de::Error::custom(
                "a PEL run is empty, or its base ID is not above the previous run's",
            ));
        }
        let mut pel = Self {
            runs,
            delivery_sequence: turn,
            ..Self::default()
        };
        for run in &pel.runs {
            pel.len += run.codes.len() as u64;
            *pel.owned.entry(run.owner).or_default() += run.codes.len() as u64;
        }
        pel.rebuild_orders();
        Ok(pel)
    }
}

#[cfg(test)]
mod tests;
