//! A store: one key that holds any number of small message groups. All their messages share the key's track.

pub mod group;
pub mod groups;
mod id_table;
mod incremental_snapshot;
pub mod locks;
pub mod members;
pub mod release_queue;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::group::{Deadline, MessageGroup, Phase, ReleasePolicy, Sink, Stamp, Target};
use self::groups::Groups;
use self::locks::{Lock, Locks};
use self::members::Member;
use super::records::StoreChange;
use crate::clock::earliest;
use crate::log::locator::EntryLocator;
use crate::log::ordinals::Ordinal;
use crate::types::InvalidRecord;

/// A lock on this name marks a store that is being restored. Clients cannot lock a name with the frozen prefix.
pub const RESTORE_LOCK: &[u8] = b"~frozen:restore";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct MessageStore {
    /// Counts the records applied since the store was loaded.
    #[serde(skip)]
    pub change_count: u64,
    /// When a failed release was last logged.
    #[serde(skip)]
    pub last_warning_ms: u64,
    pub locator: EntryLocator,
    pub locks: Locks,
    /// Last, so that a checkpoint can add them to the rest bit by bit.
    pub groups: Groups,
}

impl MessageStore {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.locks.len() == 0
    }

    /// While this lock exists, the store's timers are paused and only the restore may write to it.
    #[inline]
    pub fn get_restore_lock(&self) -> Option<&Lock> {
        self.locks.get(RESTORE_LOCK)
    }

    pub fn deadline_ms(&self) -> Option<u64> {
        if self.get_restore_lock().is_some() {
            return None;
        }
        if self.groups.has_stale_retries() {
            return Some(0);
        }
        earliest(
            self.groups
                .iter_by_wake_time()
                .next()
                .and_then(MessageGroup::get_wake_ms),
            self.locks.iter_by_expiry().next().map(|end| end.0),
        )
    }

    /// Whether the groups hold as many messages as the track has live entries. A large store is not checked.
    pub fn has_consistent_counts(&self) -> bool {
        const MAX_CHECKED_SLOTS: usize = 64;
        let groups = self.groups.iter_slots(0).filter_map(|(_, group)| group);
        self.groups.iter_slots(MAX_CHECKED_SLOTS).next().is_some()
            || groups.map(|group| group.members.len() as u64).sum::<u64>()
                == self.locator.live().len()
    }

    pub fn apply(&mut self, name: &[u8], change: StoreChange<'_>) -> Result<(), InvalidRecord> {
        let Self {
            locator,
            groups,
            locks,
            change_count,
            ..
        } = self;
        *change_count += 1;
        let mut drop_message = |ordinal: Ordinal| locator.remove(ordinal..ordinal + 1);
        match change {
            StoreChange::Create(stamp) if stamp.version > 0 && groups.get(name).is_none() => {
                groups.insert(
                    MessageGroup {
                        name: name.into(),
                        created: stamp,
                        ..MessageGroup::default()
                    }
                    .with_modified(stamp),
                );
                Some(())
            }
            StoreChange::Create(_) => None,
            StoreChange::SetReleasePolicy { policy, due_ms } => {
                let policy = groups.intern_policy(&policy);
                groups.update(name, |group| {
                    (group.policy, group.due_ms) = (Some(policy), due_ms)
                })
            }
            StoreChange::Add { id, seq, stamp } => locator.live().last().and_then(|ordinal| {
                groups.update(name, |group| {
                    group.members.push(Member {
                        ordinal,
                        id: id.into(),
                        seq,
                    });
                    group.accepted_count += 1;
                    let idle_ms = group.policy.as_ref().and_then(|policy| policy.idle_ms);
                    group.due_ms = idle_ms
                        .map(|idle_ms| stamp.at_ms.saturating_add(idle_ms))
                        .or(group.due_ms);
                    group.set_modified(stamp);
                })
            }),
            StoreChange::Remove {
                ordinals,
                last_sequence,
                stamp,
            } => groups.update(name, |group| {
                for &ordinal in ordinals.iter() {
                    group.members.remove(ordinal);
                    drop_message(ordinal);
                }
                group.last_sequence = last_sequence;
                group.set_modified(stamp);
            }),
            StoreChange::UpdateHeader {
                is_complete,
                last_sequence,
                stamp,
            } => groups.update(name, |group| {
                (group.is_complete, group.last_sequence) = (is_complete, last_sequence);
                group.set_modified(stamp);
            }),
            StoreChange::Condition { condition, version } => groups.update(name, |group| {
                (group.condition, group.version) =
                    (condition.map(|text| Box::new(text.into())), version);
            }),
            StoreChange::Drop => groups.remove(name).map(|group| {
                group
                    .members
                    .iter()
                    .for_each(|member| drop_message(member.ordinal))
            }),
            StoreChange::Freeze { frozen, version } => groups.remove(name).map(|group| {
                let name = frozen.into();
                let phase = Phase::Frozen;
                groups.insert(MessageGroup {
                    name,
                    phase,
                    version,
                    policy: None,
                    due_ms: None,
                    is_complete: true,
                    ..group
                });
            }),
            StoreChange::Close { until_ms } => groups.update(name, |group| {
                (group.phase, group.due_ms) = (Phase::Closed, Some(until_ms))
            }),
            StoreChange::Lock {
                owner,
                until_ms,
                token,
            } => {
                locks.insert(
                    name,
                    Lock {
                        owner: owner.into(),
                        until_ms,
                        token,
                    },
                );
                groups.update(name, |group| group.version = group.version.max(token));
                Some(())
            }
            StoreChange::Unlock => {
                locks.remove(name);
                Some(())
            }
            StoreChange::BeginRelease {
                detached,
                sink,
                version,
            } => groups.remove(name).map(|group| {
                groups.insert(MessageGroup {
                    version,
                    ..group.into_releasing(detached, sink.into_owned())
                });
            }),
            StoreChange::Discard { detached, stamp } => {
                let members = groups.update(name, |group| {
                    group.set_modified(stamp);
                    std::mem::take(&mut group.members)
                });
                members.map(|members| {
                    let group = MessageGroup {
                        created: stamp,
                        members,
                        ..MessageGroup::default()
                    };
                    groups.insert(
                        group
                            .with_modified(stamp)
                            .into_releasing(detached, Sink::Drop),
                    );
                })
            }
            StoreChange::Restore(mut state) => groups.remove(name).map(|group| {
                state.policy = state.policy.map(|policy| groups.intern_policy(&policy));
                groups.insert(state.into_group(group.name, group.members));
            }),
        }
        .ok_or(InvalidRecord)
    }
}

impl MessageGroup {
    fn into_releasing(self, name: &[u8], sink: Sink) -> Self {
        let policy = Some(Arc::new(ReleasePolicy {
            target: Some(Target {
                sink,
                keep_ms: None,
            }),
            ..ReleasePolicy::default()
        }));
        Self {
            name: name.into(),
            phase: Phase::Releasing,
            policy,
            due_ms: None,
            is_complete: true,
            retry_ms: 0,
            ..self
        }
    }

    fn set_modified(&mut self, stamp: Stamp) {
        (self.modified, self.version) = (stamp, stamp.version);
    }

    fn with_modified(mut self, stamp: Stamp) -> Self {
        self.set_modified(stamp);
        self
    }
}

impl ReleasePolicy {
    /// The policy with `deadline`, and the time at which that is due.
    pub fn with_deadline(self, deadline: Option<Deadline>, now_ms: u64) -> (Self, Option<u64>) {
        match deadline {
            None => (
                Self {
                    idle_ms: None,
                    ..self
                },
                None,
            ),
            Some(Deadline::At(due_ms)) => (
                Self {
                    idle_ms: None,
                    ..self
                },
                Some(due_ms),
            ),
            Some(Deadline::Idle(idle_ms)) => (
                Self {
                    idle_ms: Some(idle_ms),
                    ..self
                },
                Some(now_ms.saturating_add(idle_ms)),
            ),
        }
    }
}
