//! Saving a store's groups as they were at one moment, a few at a time, while they go on changing.
//!
//! A group that is about to change is saved first. Their order in a checkpoint is not significant.

use serde::Serialize;

use super::group::MessageGroup;

/// The groups saved in one step, while the store's clients wait.
const STEP_GROUPS: usize = 256;
/// A step ends early once it has saved this many bytes.
const STEP_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub struct IncrementalSnapshot {
    bytes: Vec<u8>,
    /// For each slot that there was at the start, whether it has yet to be saved.
    unsaved_slots: Vec<bool>,
    next: usize,
}

impl IncrementalSnapshot {
    pub fn new(groups: usize, slots: usize) -> Self {
        let mut snapshot = Self {
            bytes: Vec::new(),
            unsaved_slots: vec![true; slots],
            next: 0,
        };
        snapshot.write_value(&groups);
        snapshot
    }

    /// Saves a slot, unless it is saved already or free.
    pub fn save_slot(&mut self, slab: &[MessageGroup], slot: usize) {
        if self.unsaved_slots.get_mut(slot).is_some_and(std::mem::take) && slab[slot].is_real() {
            self.write_value(&slab[slot]);
        }
    }

    /// Returns what was saved since the last step, and whether that is all.
    pub fn save_step(&mut self, slab: &[MessageGroup]) -> (Vec<u8>, bool) {
        let end_slot = self.next + STEP_GROUPS;
        let max_bytes = self.bytes.len() + STEP_BYTES;
        while self.next < end_slot && self.bytes.len() < max_bytes {
            self.save_slot(slab, self.next);
            self.next += 1;
        }
        (
            std::mem::take(&mut self.bytes),
            self.next >= self.unsaved_slots.len(),
        )
    }

    fn write_value(&mut self, value: &impl Serialize) {
        postcard::to_io(value, &mut self.bytes).expect("plain data serializes");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::message_store::state::group::Stamp;
    use crate::types::message_store::state::groups::{Groups, ListBy};

    fn format_listing(groups: &Groups) -> Vec<String> {
        groups
            .list(ListBy::Created, 0)
            .map(|group| format!("{group:?}"))
            .collect()
    }

    #[test]
    fn a_save_shows_none_of_the_changes_made_between_its_steps() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut groups = Groups::default();
        let mut version = 0;
        let mut apply_random_changes =
            |groups: &mut Groups, changes: usize, removals_percent: u32| {
                for _ in 0..changes {
                    let name = random.u32(..3000).to_le_bytes();
                    version += 1;
                    let stamp = Stamp { at_ms: 1, version };
                    if random.u32(..100) < removals_percent {
                        groups.remove(&name);
                    } else if groups
                        .update(&name, |group| group.modified = stamp)
                        .is_none()
                    {
                        let name = name[..].into();
                        groups.insert(MessageGroup {
                            name,
                            created: stamp,
                            modified: stamp,
                            ..MessageGroup::default()
                        });
                    }
                }
            };
        // The last round empties the store, which would repack it.
        for (changes, removals_percent) in [(0, 0), (100, 30), (3000, 100)] {
            apply_random_changes(&mut groups, 10_000, 30);
            let before = format_listing(&groups);
            let mut saved = Vec::new();
            let mut steps = 0;
            groups.begin_save();
            loop {
                apply_random_changes(&mut groups, changes, removals_percent);
                let (bytes, is_last) = groups.continue_save();
                saved.extend(bytes);
                steps += 1;
                if is_last {
                    break;
                }
            }
            let (loaded, rest) = postcard::take_from_bytes(&saved).unwrap();
            assert_eq!((format_listing(&loaded), rest), (before, &[][..]));
            assert!(steps > 5);
        }
    }
}
