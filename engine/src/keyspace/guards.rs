//! The shard locks that a transaction holds.

use parking_lot::MutexGuard;
use smallvec::SmallVec;

use super::Keyspace;
use super::object::Object;
use super::shards::Keys;
use crate::cache;
use crate::error::RequestError;
use crate::id::Key;
use crate::limits::PREFETCHED_KEYS;

/// The locked shards of a transaction, sorted by shard index.
#[derive(Default)]
pub struct ShardGuards<'a>(SmallVec<(usize, MutexGuard<'a, Keys>), 2>);

impl<'a> ShardGuards<'a> {
    /// Locks `shards`, which are sorted. Unless `is_blocking`, it returns the index of a shard whose lock times out.
    #[inline]
    pub fn lock(
        keyspace: &'a Keyspace,
        shards: &[usize],
        is_blocking: bool,
    ) -> Result<Self, usize> {
        let mut guards = Self::default();
        if shards.len() > 1 {
            shards
                .iter()
                .take(PREFETCHED_KEYS)
                .for_each(|&index| cache::prefetch(&keyspace.shards[index]));
        }
        for &index in shards {
            let shard = &keyspace.shards[index];
            guards.0.push((
                index,
                if is_blocking {
                    shard.lock()
                } else {
                    shard.try_lock_with_timeout().ok_or(index)?
                },
            ));
        }
        Ok(guards)
    }

    /// Locks a further shard, out of order. It waits only up to a timeout, so it cannot deadlock.
    pub fn extend(&mut self, keyspace: &'a Keyspace, index: usize) -> bool {
        let Err(position) = self.find_position(index) else {
            return true;
        };
        let keys = keyspace.shards[index].try_lock_with_timeout();
        keys.map(|keys| self.0.insert(position, (index, keys)))
            .is_some()
    }

    #[inline]
    pub fn get(&mut self, index: usize) -> Result<&mut Keys, RequestError> {
        let position = self
            .find_position(index)
            .map_err(|_| RequestError::OutOfScope)?;
        Ok(&mut self.0[position].1)
    }

    /// Prefetches the objects of `keys`. Each pass follows one pointer for all keys, so that the cache misses overlap.
    pub fn prefetch_objects(&self, keyspace: &Keyspace, keys: &[Key<'_>]) {
        let tables = keys.iter().take(PREFETCHED_KEYS).filter_map(|&key| {
            let hash = keyspace.hash(key);
            let index = Keyspace::get_shard_index(hash);
            cache::prefetch(&*keyspace.shards[index].waiters);
            Some((&self.0[self.find_position(index).ok()?].1.objects, hash))
        });
        let tables: SmallVec<_, PREFETCHED_KEYS> = tables.collect();
        let slots = tables
            .iter()
            .filter_map(|(table, hash)| table.iter_hash(*hash).next());
        let slots: SmallVec<_, PREFETCHED_KEYS> =
            slots.inspect(|&slot| cache::prefetch(slot)).collect();
        slots
            .iter()
            .for_each(|slot| cache::prefetch::<Object>(slot));
        slots
            .iter()
            .for_each(|object| cache::prefetch_bytes(object.name.as_ptr(), 1));
    }

    #[inline]
    fn find_position(&self, index: usize) -> Result<usize, usize> {
        self.0.binary_search_by_key(&index, |guard| guard.0)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn iter_shard_numbers(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|guard| guard.0)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Keys> {
        self.0.iter_mut().map(|guard| &mut *guard.1)
    }
}
