//! Keys are partitioned into shards by the hash of their name. A shard's lock also covers its names that are not in use.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hashbrown::HashTable;
use parking_lot::{Mutex, MutexGuard};

use super::object::Object;
use super::waiters::Waiters;
use crate::id::{CommitNumber, Key};

/// How long a non-blocking transaction waits for a shard's lock.
const LOCK_TIMEOUT: Duration = Duration::from_millis(2);

#[derive(Default)]
#[repr(align(64))]
pub struct Shard {
    keys: Mutex<Keys>,
    /// Set when a wait for the current holder has timed out, so that later callers fail without waiting.
    is_held_long: AtomicBool,
    pub waiters: Arc<Waiters>,
}

#[derive(Default)]
pub struct Keys {
    pub(super) objects: HashTable<Box<Object>>,
    /// The last commit that changed this shard. A reply that read the shard waits for it.
    pub last_write: CommitNumber,
}

impl Shard {
    pub fn lock(&self) -> MutexGuard<'_, Keys> {
        self.keys.lock()
    }

    #[inline]
    pub fn try_lock_with_timeout(&self) -> Option<MutexGuard<'_, Keys>> {
        let was_held_long = self.is_held_long.load(Ordering::Relaxed);
        let keys = if was_held_long {
            self.keys.try_lock()
        } else {
            self.keys.try_lock_for(LOCK_TIMEOUT)
        };
        if keys.is_none() != was_held_long {
            self.is_held_long.store(keys.is_none(), Ordering::Relaxed);
        }
        keys
    }
}

impl Keys {
    #[inline]
    pub fn get_mut(&mut self, hash: u64, key: Key<'_>) -> Option<&mut Object> {
        self.objects
            .find_mut(hash, |object| object.key() == key)
            .map(|object| &mut **object)
    }

    pub fn insert(&mut self, object: Box<Object>, hash: impl Fn(Key<'_>) -> u64) {
        self.objects
            .insert_unique(hash(object.key()), object, |object| hash(object.key()));
    }

    pub fn remove(&mut self, hash: u64, key: Key<'_>) -> Option<Box<Object>> {
        Some(
            self.objects
                .find_entry(hash, |object| object.key() == key)
                .ok()?
                .remove()
                .0,
        )
    }
}
