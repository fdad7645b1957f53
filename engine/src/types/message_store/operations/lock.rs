//! Advisory locks on groups, for programs that share one.

use super::access::{admit_to_store, check_not_frozen, drop_or_schedule_store, get_writable_store};
use super::read::Header;
use crate::error::Result;
use crate::id::Key;
use crate::keyspace::waiters::Event;
use crate::transaction::{LockedObject, SpaceEstimate, Txn};
use crate::types::message_store::state::locks::Lock;
use crate::types::record::StoreChange;

/// The result of asking for a lock.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Locking {
    /// The owner holds it. The header's version is a fencing token, even if the group is absent.
    Held(Header),
    /// Another owner holds it. No waker is woken when it expires.
    Busy {
        /// When it expires, unless it is renewed.
        until_ms: u64,
    },
}

pub(super) fn lock_group(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    owner: &[u8],
    ttl_ms: u64,
) -> Result<Locking> {
    let name = check_not_frozen(name)?;
    let store = get_writable_store(txn, key)?;
    let (renewed_token, held_until_ms) =
        match store.as_ref().and_then(|store| store.get_held_lock(name)) {
            Some(lock) if *lock.owner != *owner => {
                return Ok(Locking::Busy {
                    until_ms: lock.until_ms,
                });
            }
            lock => lock.map(|lock| (lock.token, lock.until_ms)).unzip(),
        };
    let mut store = admit_to_store(
        txn,
        key,
        SpaceEstimate::for_records((name.len() + owner.len()) as u64),
    )?;
    let token = renewed_token.unwrap_or_else(|| store.next_stamp().version);
    let until_ms = store.write_context.now_ms.saturating_add(ttl_ms);
    store.change_store(
        name,
        StoreChange::Lock {
            owner,
            until_ms,
            token,
        },
    );
    store.set_timer();
    // The first waiter must learn when the lock expires, if that may be earlier than before.
    if held_until_ms.is_none_or(|before_ms| until_ms < before_ms) {
        store.notify(Event::WakeOne(name));
    }
    let header = Header::from_group(name, store.get_message_group(name));
    Ok(Locking::Held(Header {
        version: header.version.max(token),
        ..header
    }))
}

pub(super) fn unlock_group(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    owner: &[u8],
) -> Result<Option<Header>> {
    let name = check_not_frozen(name)?;
    let is_holder = |store: &LockedObject<'_, '_>| {
        store
            .get_held_lock(name)
            .is_some_and(|lock| *lock.owner == *owner)
    };
    let Some(mut store) = get_writable_store(txn, key)?.filter(is_holder) else {
        return Ok(None);
    };
    store.remove_lock(name)?;
    let header = Header::from_group(name, store.get_message_group(name));
    drop_or_schedule_store(txn, key)?;
    Ok(Some(header))
}

impl LockedObject<'_, '_> {
    pub(super) fn get_held_lock(&self, name: &[u8]) -> Option<&Lock> {
        self.get_store()
            .locks
            .get_unexpired(name, self.write_context.now_ms)
    }

    pub(super) fn remove_lock(&mut self, name: &[u8]) -> Result<()> {
        self.write_context
            .reserve_space(SpaceEstimate::for_records(name.len() as u64))?;
        self.change_store(name, StoreChange::Unlock);
        self.notify(Event::WakeOne(name));
        Ok(())
    }
}
