//! A store's timer work: releases, and the expiry of markers and locks. One transaction does about one step of it.

use super::access::{drop_or_schedule_store, get_store};
use super::plan::plan_release;
use super::release::execute_or_postpone;
use super::step::StepSize;
use crate::error::{Error, RequestError, Result};
use crate::id::Key;
use crate::transaction::Txn;
use crate::transaction::tick::RETRY_MS;
use crate::types::message_store::state::members::InlineBytes;

/// The most groups, and the most locks, that one transaction visits.
const MAX_BATCH_COUNT: usize = 128;
/// A batch ends with the name that reaches this total.
const MAX_BATCH_NAME_BYTES: usize = 256 << 10;

pub(super) fn run_due_tasks(txn: &mut Txn<'_>, key: Key<'_>) -> Result<()> {
    let now_ms = txn.write_context.now_ms;
    let mut store = get_store(txn, key)?.ok_or(RequestError::NoSuchKey)?;
    if store.get_store().get_restore_lock().is_some() {
        return Ok(());
    }
    store
        .get_store_mut()
        .groups
        .clear_stale_retries(now_ms + RETRY_MS, MAX_BATCH_COUNT);
    let due_groups = store
        .get_store()
        .groups
        .iter_by_wake_time()
        .take_while(|group| group.get_wake_ms() <= Some(now_ms));
    let group_names = collect_batch(due_groups.map(|group| &group.name));
    let expired_locks = store
        .get_store()
        .locks
        .iter_by_expiry()
        .take_while(|(until_ms, _)| *until_ms <= now_ms);
    let lock_names = collect_batch(expired_locks.map(|(_, name)| name));
    let limit = store.get_step_limit();

    // From the first emitted entry on, every writer waits for this transaction. So all reading comes first.
    let mut plans = Vec::new();
    let mut total = StepSize::default();
    for name in group_names {
        let plan = plan_release(txn, key, &name, None);
        if txn.write_context.blocking_policy.is_stalled() {
            return Err(Error::WouldBlock);
        }
        let store = get_store(txn, key)?.ok_or(RequestError::NoSuchKey)?;
        if let (Ok(plan), Some(group)) = (&plan, store.get_store().groups.get(&name)) {
            let cost = plan.get_cost(group, limit);
            total.bytes += cost.bytes;
            total.message_count += cost.message_count;
        }
        plans.push((name, plan));
        if total.reaches(limit) {
            break;
        }
    }
    for (name, plan) in plans {
        execute_or_postpone(txn, key, &name, plan);
    }
    if txn.write_context.blocking_policy.is_stalled() {
        return Err(Error::WouldBlock);
    }
    for name in lock_names {
        get_store(txn, key)?
            .ok_or(RequestError::NoSuchKey)?
            .remove_lock(&name)?;
    }
    Ok(drop_or_schedule_store(txn, key)?)
}

fn collect_batch<'a>(names: impl Iterator<Item = &'a InlineBytes>) -> Vec<InlineBytes> {
    let mut name_bytes = 0;
    let has_room = |name: &&InlineBytes| {
        name_bytes += name.len();
        name_bytes - name.len() < MAX_BATCH_NAME_BYTES
    };
    names
        .take(MAX_BATCH_COUNT)
        .take_while(has_room)
        .cloned()
        .collect()
}
