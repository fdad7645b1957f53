//! Releasing a group into its target: when it is complete, at its deadline, or on request.
//!
//! A group ends in one transaction at any size. If its messages exceed one step, they move to a detached group, and
//! each later step removes some from there and appends them to the target in one commit.

use std::borrow::Cow;
use std::sync::atomic::Ordering;

use super::access::{check_not_frozen, drop_or_schedule_store, get_store, get_writable_store};
use super::plan::{Ending, Plan, Reason, get_original_name, plan_ending, plan_release};
use super::read::Header;
use super::step::{Newest, Step};
use crate::error::{Error, RequestError, Result};
use crate::fields;
use crate::id::Key;
use crate::transaction::tick::RETRY_MS;
use crate::transaction::{LockedObject, SpaceEstimate, Txn};
use crate::types::message_store::state::group::{FROZEN_PREFIX, Phase, Sink, Target};
use crate::types::message_store::state::release_queue::format_detached_name;
use crate::types::record::StoreChange;
use crate::types::stream::entries::Payloads;

/// A store logs at most one failed release in this period, however many groups fail.
const WARNING_INTERVAL_MS: u64 = 60_000;
/// The encoded size of an ordinal in a record, at most.
pub const ORDINAL_BYTES: usize = 10;

pub(super) fn release_group(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    target: Option<&Target>,
) -> Result<(u64, Header)> {
    let name = check_not_frozen(name)?;
    let Some(policy) = get_writable_store(txn, key)?
        .and_then(|store| Some(store.get_message_group(name)?.policy.clone()))
    else {
        return Ok((0, Header::from_group(name, None)));
    };
    let target = target
        .or(policy.as_ref().and_then(|policy| policy.target.as_ref()))
        .ok_or(RequestError::TargetNeeded)?;
    let ending = plan_ending(txn, key, name, target, Reason::Manual, None)?;
    let header = end_group(txn, key, name, target, ending)?;
    Ok((header.size, header))
}

/// Releases what is ready in a group, and returns its header if there was anything.
/// If it fails, the group keeps its messages, and the timer tries again.
pub(super) fn advance_or_postpone(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    newest: Newest<'_>,
) -> Option<Header> {
    let plan = plan_release(txn, key, name, newest);
    execute_or_postpone(txn, key, name, plan)
}

pub(super) fn execute_or_postpone(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    plan: Result<Plan>,
) -> Option<Header> {
    let outcome = plan.and_then(|plan| execute_plan(txn, key, name, plan));
    if let Ok(Some(mut store)) = get_store(txn, key) {
        if let Err(error) = &outcome {
            store.postpone_release(name, error);
        }
        store.set_timer();
    }
    outcome.ok().flatten()
}

fn execute_plan(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    plan: Plan,
) -> Result<Option<Header>> {
    let Some(mut store) = get_store(txn, key)? else {
        return Ok(None);
    };
    let policy = store
        .get_store()
        .groups
        .get(name)
        .and_then(|group| group.policy.clone());
    let target = policy
        .as_ref()
        .and_then(|policy| policy.target.as_ref())
        .ok_or(RequestError::TargetNeeded);
    match plan {
        Plan::Idle => {}
        Plan::Wait => store.set_retry(name, store.write_context.now_ms + RETRY_MS),
        Plan::DropMarker => {
            store
                .write_context
                .reserve_space(SpaceEstimate::for_records(name.len() as u64))?;
            store.change_store(name, StoreChange::Drop);
        }
        Plan::End(ending) => return end_group(txn, key, name, target?, ending).map(Some),
        Plan::Advance(step) => return emit_step(txn, key, name, &target?.sink, step).map(Some),
    }
    Ok(None)
}

/// Returns the group's header as it was when it ended.
fn end_group(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    target: &Target,
    ending: Ending,
) -> Result<Header> {
    let mut store = get_store(txn, key)?.ok_or(RequestError::NoSuchKey)?;
    let group = store
        .get_message_group(name)
        .ok_or(RequestError::NoSuchKey)?;
    debug_assert_eq!(group.phase, Phase::Open, "a group is released once");
    let stamp = store.next_stamp();
    let mut header = Header {
        is_complete: group.is_releasable(0),
        ..Header::from_group(name, Some(group))
    };
    if matches!(target.sink, Sink::Ordered(_)) {
        header.last_sequence = group.members.get_max_sequence().max(group.last_sequence);
    }
    let new_name;
    let mut payloads = Payloads::default();
    let change = match ending {
        Ending::Freeze(reason) => {
            new_name = format!("{FROZEN_PREFIX}{}", stamp.version).into_bytes();
            let size = header.size.to_string();
            let names = ["store", "frozen", "group", "size", "reason"].map(str::as_bytes);
            let values = [
                key.name,
                &new_name,
                name,
                size.as_bytes(),
                reason.as_str().as_bytes(),
            ];
            let notice = Vec::from_iter(names.into_iter().zip(values).flat_map(<[_; 2]>::from));
            payloads.push(|out| fields::encode(&notice, out));
            Some(StoreChange::Freeze {
                frozen: &new_name,
                version: stamp.version,
            })
        }
        Ending::Detach => {
            new_name = format_detached_name(stamp.version, name);
            let sink = Cow::Borrowed(&target.sink);
            Some(StoreChange::BeginRelease {
                detached: &new_name,
                sink,
                version: stamp.version,
            })
        }
        Ending::Emit(step) => {
            payloads = step.payloads;
            None
        }
        Ending::Delete => None,
    };
    store.admit_release(&target.sink, &payloads, 4 * name.len() + 128)?;

    match change {
        Some(change) => store.change_store(name, change),
        None => store.delete_group(name),
    }
    if let Some(keep_ms) = target.keep_ms {
        store.change_store(name, StoreChange::Create(stamp));
        store.change_store(
            name,
            StoreChange::Close {
                until_ms: stamp.at_ms.saturating_add(keep_ms),
            },
        );
    }
    store
        .write_context
        .context
        .counters
        .groups_released
        .fetch_add(1, Ordering::Relaxed);
    finish_release(txn, key, &target.sink, &payloads)?;
    Ok(header)
}

/// Moves the messages of `step` to `sink`, and returns the group's header afterwards.
fn emit_step(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    sink: &Sink,
    step: Step,
) -> Result<Header> {
    let mut store = get_store(txn, key)?.ok_or(RequestError::NoSuchKey)?;
    let group = store
        .get_store()
        .groups
        .get(name)
        .ok_or(RequestError::NoSuchKey)?;
    debug_assert!(
        !step.ordinals.is_empty() || group.members.len() == 0,
        "every step makes progress"
    );
    debug_assert!(
        sink.stream().is_none() || step.payloads.len() == step.ordinals.len() as u64,
        "each message that is removed is emitted"
    );
    let is_last_step =
        group.phase == Phase::Releasing && step.ordinals.len() == group.members.len();
    let emitted_sequence = if matches!(sink, Sink::Ordered(_)) {
        step.max_sequence
    } else {
        0
    };
    let last_sequence = group.last_sequence.max(emitted_sequence);
    store.admit_release(
        sink,
        &step.payloads,
        name.len() + ORDINAL_BYTES * step.ordinals.len() + 64,
    )?;

    if is_last_step {
        store.change_store(name, StoreChange::Drop);
        store.wake_successor(sink, get_original_name(name));
    } else {
        let stamp = store.next_stamp();
        store.change_store(
            name,
            StoreChange::Remove {
                ordinals: step.ordinals.into(),
                last_sequence,
                stamp,
            },
        );
        // The groups that are due by now run before the next step.
        let has_more = store
            .get_store()
            .groups
            .get(name)
            .is_some_and(|group| group.is_releasable(0) || group.has_run());
        store.set_retry(name, if has_more { stamp.at_ms } else { 0 });
    }
    let header = Header::from_group(name, store.get_message_group(name));
    finish_release(txn, key, sink, &step.payloads)?;
    Ok(header)
}

fn finish_release(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    sink: &Sink,
    payloads: &Payloads,
) -> Result<(), RequestError> {
    if let Some(name) = sink.stream() {
        txn.append_to_target(Key { db: key.db, name }, payloads)?;
    }
    drop_or_schedule_store(txn, key)
}

impl LockedObject<'_, '_> {
    /// Deletes a group or a marker. Space for it must be reserved.
    pub(super) fn delete_group(&mut self, name: &[u8]) {
        self.discard_if_large(name);
        self.change_store(name, StoreChange::Drop);
    }

    /// If a group holds more messages than one step removes, empties it in constant time.
    /// Space for it must be reserved.
    pub(super) fn discard_if_large(&mut self, name: &[u8]) {
        let message_count = self
            .get_store()
            .groups
            .get(name)
            .map_or(0, |group| group.members.len() as u64);
        if message_count > self.get_step_limit().message_count {
            let stamp = self.next_stamp();
            self.change_store(
                name,
                StoreChange::Discard {
                    detached: &format_detached_name(stamp.version, b""),
                    stamp,
                },
            );
        }
    }

    /// Reserves space for `payloads` in the stream of `sink`, and for `record_bytes` of the store's own records.
    fn admit_release(
        &mut self,
        sink: &Sink,
        payloads: &Payloads,
        record_bytes: usize,
    ) -> Result<()> {
        let need = match sink.stream() {
            Some(name) => SpaceEstimate::for_records((record_bytes + name.len()) as u64).and(
                payloads.need(Key {
                    db: self.object.db,
                    name,
                }),
            ),
            None => SpaceEstimate::for_records(record_bytes as u64),
        };
        self.write_context.reserve_space(need)
    }

    /// Makes the group due that waited for a release of `original_name` into `sink` to finish.
    fn wake_successor(&mut self, sink: &Sink, original_name: &[u8]) {
        let Some(stream) = sink.stream() else { return };
        let queue_head = self
            .get_store()
            .groups
            .get_queue_head(stream, original_name)
            .map(|head| head.name.clone());
        self.set_retry(queue_head.as_deref().unwrap_or(original_name), 0);
    }

    fn postpone_release(&mut self, name: &[u8], error: &Error) {
        let now_ms = self.write_context.now_ms;
        match error {
            Error::WouldBlock => return,
            Error::Refused(RequestError::TargetBusy) => return self.set_retry(name, now_ms + 1),
            // A full disk is logged where it is detected.
            Error::DiskFull => {}
            _ if now_ms.abs_diff(self.get_store().last_warning_ms) < WARNING_INTERVAL_MS => {}
            _ => {
                self.get_store_mut().last_warning_ms = now_ms;
                let store = self.object.name.escape_ascii();
                let group = name.escape_ascii();
                tracing::warn!(%store, %group, "a message group keeps its messages until it can be released: {error}");
            }
        }
        self.set_retry(name, now_ms + RETRY_MS);
    }

    fn set_retry(&mut self, name: &[u8], retry_ms: u64) {
        self.get_store_mut().groups.set_retry(name, retry_ms);
    }
}
