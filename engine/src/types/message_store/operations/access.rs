//! Looking up, creating and changing a store, as all of its operations do.

use std::sync::atomic::Ordering;

use crate::error::{RequestError, Result};
use crate::id::Key;
use crate::transaction::{LockedObject, SpaceEstimate, Txn};
use crate::types::kind::Kind;
use crate::types::message_store::state::MessageStore;
use crate::types::message_store::state::group::{FROZEN_PREFIX, MessageGroup, Phase, Stamp};
use crate::types::record::{Change, StoreChange};
use crate::types::value::Value;

pub(super) fn expect_version(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    version: u64,
) -> Result<()> {
    let store = get_store(txn, key)?;
    let is_current = match store
        .as_ref()
        .and_then(|store| store.get_message_group(name))
    {
        Some(group) => group.version == version,
        None => {
            version == 0
                || store.is_some_and(|store| {
                    store
                        .get_held_lock(name)
                        .is_some_and(|lock| lock.token == version)
                })
        }
    };
    is_current.ok_or_else(|| RequestError::Conflict.into())
}

pub(super) fn get_store<'t, 'e>(
    txn: &'t mut Txn<'e>,
    key: Key<'_>,
) -> Result<Option<LockedObject<'t, 'e>>, RequestError> {
    txn.object_of_kind(key, Kind::Store)
}

/// Like [`get_store`], but refuses one that is being restored.
#[inline]
pub(super) fn get_writable_store<'t, 'e>(
    txn: &'t mut Txn<'e>,
    key: Key<'_>,
) -> Result<Option<LockedObject<'t, 'e>>, RequestError> {
    match get_store(txn, key)? {
        Some(store) if store.get_store().get_restore_lock().is_some() => {
            Err(RequestError::RestoreInProgress)
        }
        store => Ok(store),
    }
}

/// Admits a write to a store, and creates the store if it is missing.
pub(super) fn admit_to_store<'t, 'e>(
    txn: &'t mut Txn<'e>,
    key: Key<'_>,
    need: SpaceEstimate,
) -> Result<LockedObject<'t, 'e>> {
    if get_store(txn, key)?.is_none() {
        txn.write_context
            .reserve_space(need.and(SpaceEstimate::for_records(key.name.len() as u64)))?;
        txn.create(key, Kind::Store)?;
    } else {
        txn.write_context.reserve_space(need)?;
    }
    Ok(get_store(txn, key)?.ok_or(RequestError::NoSuchKey)?)
}

/// Ends an operation: deletes an empty store, and schedules the timer of any other.
///
/// A group is due for an instant between its last add and its release, which should not wake the timer's thread.
pub(super) fn drop_or_schedule_store(txn: &mut Txn<'_>, key: Key<'_>) -> Result<(), RequestError> {
    match get_store(txn, key)? {
        Some(store) if store.get_store().is_empty() => return txn.drop_key(key),
        Some(mut store) => {
            debug_assert!(
                store.get_store().has_consistent_counts(),
                "each live entry is a message of exactly one group"
            );
            store.set_timer();
        }
        None => {}
    }
    Ok(())
}

pub(super) fn check_not_frozen(group: &[u8]) -> Result<&[u8], RequestError> {
    if group.starts_with(FROZEN_PREFIX.as_bytes()) {
        Err(RequestError::Frozen)
    } else {
        Ok(group)
    }
}

impl LockedObject<'_, '_> {
    pub(super) fn get_store(&self) -> &MessageStore {
        match &self.object.value {
            Value::Store(store) => store,
            Value::Stream(_) => unreachable!("the object was locked as a message store"),
        }
    }

    /// For state that is not stored. All other changes go through [`change_store`](Self::change_store).
    pub(super) fn get_store_mut(&mut self) -> &mut MessageStore {
        match &mut self.object.value {
            Value::Store(store) => store,
            Value::Stream(_) => unreachable!("the object was locked as a message store"),
        }
    }

    /// A group that clients see: neither the marker of a closed one, nor one that holds deleted messages.
    pub(super) fn get_message_group(&self, name: &[u8]) -> Option<&MessageGroup> {
        self.get_store()
            .groups
            .get(name)
            .filter(|group| group.phase != Phase::Closed && !group.is_discarded())
    }

    pub(super) fn next_stamp(&self) -> Stamp {
        Stamp {
            at_ms: self.write_context.now_ms,
            version: self
                .write_context
                .context
                .last_version
                .fetch_add(1, Ordering::Relaxed)
                + 1,
        }
    }

    pub(super) fn change_store(&mut self, group: &[u8], change: StoreChange<'_>) {
        debug_assert!(
            !matches!(change, StoreChange::Drop)
                || self
                    .get_store()
                    .groups
                    .get(group)
                    .is_some_and(
                        |group| group.members.len() as u64 <= self.get_step_limit().message_count
                    ),
            "a Drop record removes at most one step of messages"
        );
        if matches!(change, StoreChange::Remove { .. } | StoreChange::Drop) {
            self.write_context.batch.record_deletion(self.id());
        }
        self.record_untimed(Change::Store(group, change));
    }
}
