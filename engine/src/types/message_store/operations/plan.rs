//! Deciding what a release does next, by reading alone.

use super::access::get_store;
use super::step::{Newest, Step, StepSize};
use crate::error::{RequestError, Result};
use crate::id::Key;
use crate::transaction::{LockedObject, Txn};
use crate::types::message_store::state::group::{MessageGroup, Phase, Sink, Target};
use crate::types::message_store::state::release_queue::parse_detached_name;

/// Once a transaction has written this much, its further releases leave their messages to the timer.
const MAX_TRANSACTION_BYTES: u64 = 8 << 20;

/// Why a group ends.
#[derive(Clone, Copy)]
pub enum Reason {
    Complete,
    Timeout,
    Manual,
}

impl Reason {
    /// The `reason` field of the entry that announces a frozen group.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Timeout => "timeout",
            Self::Manual => "manual",
        }
    }
}

/// How a group that ends disposes of its messages.
pub enum Ending {
    Freeze(Reason),
    /// They fit in this step.
    Emit(Step),
    /// The timer moves them to the target in steps.
    Detach,
    Delete,
}

pub enum Plan {
    /// Nothing is due.
    Idle,
    /// An earlier group of the same name has to finish its release into the same stream first.
    Wait,
    /// The marker of a closed group has expired.
    DropMarker,
    End(Ending),
    /// The next messages leave an ordered group, or one whose release is under way.
    Advance(Step),
}

impl Plan {
    /// What reading and executing the plan costs. `limit` is that of a step.
    pub fn get_cost(&self, group: &MessageGroup, limit: StepSize) -> StepSize {
        match self {
            Self::Advance(step) | Self::End(Ending::Emit(step)) => step.get_size(),
            Self::End(Ending::Detach) => limit,
            Self::End(Ending::Delete) => StepSize {
                bytes: 0,
                message_count: group.members.len() as u64,
            },
            _ => StepSize::default(),
        }
    }
}

/// Plans what is due in a group, and locks its target if that is needed.
pub(super) fn plan_release(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    newest: Newest<'_>,
) -> Result<Plan> {
    let Some(store) = get_store(txn, key)? else {
        return Ok(Plan::Idle);
    };
    let Some(group) = store.get_store().groups.get(name) else {
        return Ok(Plan::Idle);
    };
    let is_due = group
        .due_ms
        .is_some_and(|due_ms| due_ms <= store.write_context.now_ms);
    let reason = match group.phase {
        Phase::Closed if is_due => return Ok(Plan::DropMarker),
        Phase::Releasing => None,
        _ if group.is_releasable(0) => Some(Reason::Complete),
        // An add leaves the deadline to the timer: it has not fetched the other messages.
        _ if is_due && newest.is_none() => Some(Reason::Timeout),
        _ if group.has_run() => None,
        _ => return Ok(Plan::Idle),
    };
    let policy = group.policy.clone();
    let Some(target) = policy.as_ref().and_then(|policy| policy.target.as_ref()) else {
        return Ok(Plan::Idle);
    };
    if let Some(reason) = reason {
        return plan_ending(txn, key, name, target, reason, newest).map(Plan::End);
    }
    let store = lock_target(txn, key, target)?;
    store.plan_step(
        store
            .get_store()
            .groups
            .get(name)
            .ok_or(RequestError::NoSuchKey)?,
        &target.sink,
        newest,
    )
}

pub(super) fn plan_ending(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    target: &Target,
    reason: Reason,
    newest: Newest<'_>,
) -> Result<Ending> {
    let store = lock_target(txn, key, target)?;
    let group = store
        .get_message_group(name)
        .ok_or(RequestError::NoSuchKey)?;
    let message_count = group.members.len();
    Ok(match &target.sink {
        _ if message_count == 0 => Ending::Delete,
        Sink::Drop => Ending::Delete,
        Sink::Frozen(_) => Ending::Freeze(reason),
        Sink::Each(stream) | Sink::Ordered(stream) => {
            if message_count as u64 > store.get_step_limit().message_count
                || store.is_transaction_full()
                || store
                    .get_store()
                    .groups
                    .get_queue_head(stream, name)
                    .is_some()
            {
                return Ok(Ending::Detach);
            }
            let step = store.read_first_step(group, &target.sink, newest)?;
            if step.ordinals.len() == message_count {
                Ending::Emit(step)
            } else {
                Ending::Detach
            }
        }
    })
}

/// Before an add: locks its target, and fetches what it will emit, while the transaction can still stall.
pub(super) fn prepare_release(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    target: &Target,
    seq: Option<u64>,
) -> Result<()> {
    let Some(stream) = target.sink.stream() else {
        return Ok(());
    };
    txn.lock_additional_key(Key {
        db: key.db,
        name: stream,
    })?;
    let Some(store) =
        get_store(txn, key)?.filter(|store| !store.write_context.blocking_policy.may_block())
    else {
        return Ok(());
    };
    let Some(group) = store.get_message_group(name) else {
        return Ok(());
    };
    let step = match &target.sink {
        Sink::Each(_) | Sink::Ordered(_) if group.is_releasable(1) => {
            if group.members.len() as u64 >= store.get_step_limit().message_count {
                return Ok(());
            }
            store.read_first_step(group, &target.sink, None)
        }
        Sink::Ordered(_) if seq == group.last_sequence.checked_add(1) => {
            store.read_step(group.members.iter_run(group.last_sequence + 1), None)
        }
        Sink::Ordered(_) if group.has_run() => {
            store.read_step(group.members.iter_run(group.last_sequence), None)
        }
        _ => return Ok(()),
    };
    // Any other failure is the release's, not the add's.
    match step {
        Err(error) if store.write_context.blocking_policy.is_stalled() => Err(error),
        _ => Ok(()),
    }
}

/// Locks and checks the stream of `target`, and returns the store.
fn lock_target<'t, 'e>(
    txn: &'t mut Txn<'e>,
    key: Key<'_>,
    target: &Target,
) -> Result<LockedObject<'t, 'e>> {
    if let Some(name) = target.sink.stream() {
        txn.check_target(Key { db: key.db, name })?;
    }
    Ok(get_store(txn, key)?.ok_or(RequestError::NoSuchKey)?)
}

impl LockedObject<'_, '_> {
    /// Plans for an ordered group that has a run, or for a group whose release is under way.
    fn plan_step(&self, group: &MessageGroup, sink: &Sink, newest: Newest<'_>) -> Result<Plan> {
        let Some(stream) = sink.stream() else {
            let members = group
                .members
                .iter()
                .take(self.get_step_limit().message_count as usize);
            return Ok(Plan::Advance(Step {
                ordinals: members.map(|member| member.ordinal).collect(),
                ..Step::default()
            }));
        };
        let queue_head = self
            .get_store()
            .groups
            .get_queue_head(stream, get_original_name(&group.name));
        if queue_head.is_some_and(|head| head.name != group.name) {
            return Ok(Plan::Wait);
        }
        if group.phase == Phase::Releasing {
            self.read_first_step(group, sink, newest).map(Plan::Advance)
        } else if self.is_transaction_full() {
            Ok(Plan::Idle)
        } else {
            self.read_step(group.members.iter_run(group.last_sequence), newest)
                .map(Plan::Advance)
        }
    }

    fn read_first_step(
        &self,
        group: &MessageGroup,
        sink: &Sink,
        newest: Newest<'_>,
    ) -> Result<Step> {
        if matches!(sink, Sink::Ordered(_)) {
            self.read_step(group.members.iter_by_sequence(), newest)
        } else {
            self.read_step(group.members.iter(), newest)
        }
    }

    fn is_transaction_full(&self) -> bool {
        self.write_context.batch.work() >= MAX_TRANSACTION_BYTES
    }
}

/// The name that a group had before its release began.
pub fn get_original_name(name: &[u8]) -> &[u8] {
    parse_detached_name(name).map_or(name, |(_, original_name)| original_name)
}
