//! The keys in memory: their shards and locks, the key index, waiters and timers.

pub mod guards;
pub mod key_index;
pub mod object;
pub mod shards;
pub mod timers;
pub mod waiters;

use std::hash::BuildHasher;
use std::ops::Range;

use parking_lot::{Mutex, MutexGuard};

use self::key_index::KeyIndex;
use self::shards::Shard;
use self::timers::Timers;
use crate::id::{Key, KeyId};
use crate::keyspace::object::Object;
use crate::limits::SHARDS;
use crate::log::maintenance::Liveness;
use crate::log::ordinals::{Ordinal, Ordinals};

/// From this many allocations on, deleted state is freed on a thread of its own.
const MIN_BACKGROUND_ALLOCATIONS: u64 = 4096;

/// Frees deleted state, which holds about `allocation_count` allocations, without keeping the caller's locks held.
pub fn deallocate(state: impl Send + 'static, allocation_count: u64) {
    if allocation_count >= MIN_BACKGROUND_ALLOCATIONS {
        // If no thread can be started, the closure is dropped here, and the state with it.
        let _ = std::thread::Builder::new()
            .name("engine-free".into())
            .spawn(move || drop(state));
    }
}

pub struct Keyspace {
    pub shards: Box<[Shard]>,
    /// Locked after any shard, and never across I/O.
    pub key_index: Mutex<KeyIndex>,
    pub timers: Timers,
    hasher: foldhash::quality::RandomState,
}

impl Keyspace {
    /// Creates the keyspace from the recovered `objects`, which are sorted by ID.
    #[expect(clippy::vec_box, reason = "the boxes move into the shards")]
    pub fn new(objects: Vec<Box<Object>>, next_key: KeyId, now_ms: u64) -> Self {
        let keyspace = Self {
            shards: (0..SHARDS).map(|_| Shard::default()).collect(),
            key_index: Mutex::new(KeyIndex::new(&objects, next_key)),
            timers: Timers::default(),
            hasher: Default::default(),
        };
        for mut object in objects {
            let due_ms = object.compute_due_ms(now_ms);
            keyspace.timers.schedule(&mut object, due_ms, now_ms);
            keyspace
                .get_shard(object.key())
                .lock()
                .insert(object, |key| keyspace.hash(key));
        }
        keyspace
    }

    #[inline]
    pub fn hash(&self, key: Key<'_>) -> u64 {
        self.hasher.hash_one(key)
    }

    /// Uses the middle bits of `hash`, because a shard's table uses the high and the low ones.
    #[inline]
    pub fn get_shard_index(hash: u64) -> usize {
        (hash >> 40) as usize % SHARDS
    }

    pub fn get_shard(&self, key: Key<'_>) -> &Shard {
        &self.shards[Self::get_shard_index(self.hash(key))]
    }

    /// Calls `visit` with the key `id` under its shard's lock. It retries if the key is renamed meanwhile.
    pub fn inspect<T>(&self, id: KeyId, visit: impl FnOnce(&mut Object) -> T) -> Option<T> {
        loop {
            let metadata = self.key_index.lock().get(id)?.clone();
            let mut keys = self.get_shard(metadata.key()).lock();
            if let Some(object) = keys
                .get_mut(self.hash(metadata.key()), metadata.key())
                .filter(|object| object.id == id)
            {
                let result = visit(object);
                // A fair unlock lets a waiting client go before the caller's next call.
                MutexGuard::unlock_fair(keys);
                return Some(result);
            }
        }
    }
}

impl Liveness for Keyspace {
    fn live(&self, key: KeyId, range: Range<Ordinal>) -> Ordinals {
        self.inspect(key, |object| object.locator().live().slice(range))
            .unwrap_or_default()
    }

    /// A key leaves the index before its transaction is staged, but that transaction holds its shard until then.
    fn settle(&self) {
        self.shards.iter().for_each(|shard| drop(shard.lock()));
    }
}
