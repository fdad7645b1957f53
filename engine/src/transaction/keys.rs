//! Operations on keys of any kind.

use std::sync::atomic::Ordering;

use super::{SpaceEstimate, Txn, WriteContext};
use crate::error::{RequestError, Result};
use crate::id::Key;
use crate::keyspace::object::Object;
use crate::keyspace::waiters::Event;
use crate::keyspace::{Keyspace, deallocate};
use crate::types::kind::Kind;
use crate::types::record::{Change, KeyChange, Record};

impl Txn<'_> {
    /// Returns the data type of `key`, or `None` if it does not exist.
    pub fn get_kind<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<Option<Kind>> {
        Ok(self.object(key.into())?.map(|handle| handle.object.kind()))
    }

    /// Deletes `key`, and returns whether it existed.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// assert!(engine.transact("jobs", |txn| txn.delete_key("jobs"))?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn delete_key<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<bool> {
        let key = key.into();
        let exists = self.object(key)?.is_some();
        if exists {
            self.write_context
                .reserve_space(SpaceEstimate::SMALL_RECORDS)?;
            self.drop_key(key)?;
        }
        Ok(exists)
    }

    /// Renames the key `from`, replacing any key `to`. Both must be in scope.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// let keys = ["jobs".into(), "archive".into()];
    /// engine.transact(Scope::Keys(&keys), |txn| txn.rename_key("jobs", "archive"))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rename_key<'k>(
        &mut self,
        from: impl Into<Key<'k>>,
        to: impl Into<Key<'k>>,
    ) -> Result<()> {
        let from = from.into();
        let to = to.into();
        let keyspace = self.write_context.keyspace();
        self.object(to)?;
        self.object(from)?.ok_or(RequestError::NoSuchKey)?;
        if from == to {
            return Ok(());
        }
        self.write_context
            .reserve_space(SpaceEstimate::for_records(to.name.len() as u64))?;
        self.drop_key(to)?;
        let mut object = self.take(from)?.ok_or(RequestError::NoSuchKey)?;
        let record = Record {
            key: object.id,
            change: Change::Key(KeyChange::Rename {
                db: to.db,
                name: to.name,
            }),
        };
        self.write_context.write(&record);
        object.apply(record.change).expect("any key can be renamed");
        let shard = Keyspace::get_shard_index(keyspace.hash(to));
        let mut directory = keyspace.key_index.lock();
        directory.remove(from.db, object.id, shard);
        directory.upsert(&object, shard);
        drop(directory);
        [from, to]
            .into_iter()
            .for_each(|key| keyspace.get_shard(key).waiters.notify(key, Event::Replaced));
        Ok(self.put(object)?)
    }

    /// Returns the expiry time of `key`, if it has one. A missing key is an error.
    pub fn get_expiry_ms<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<Option<u64>> {
        Ok(self
            .object(key.into())?
            .ok_or(RequestError::NoSuchKey)?
            .object
            .expires_at_ms)
    }

    /// Sets the expiry time of `key`, or removes it with `None`. A past time deletes the key. A missing key is an error.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// engine.transact("jobs", |txn| txn.set_expiry("jobs", Some(txn.now_ms() + 60_000)))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_expiry<'k>(&mut self, key: impl Into<Key<'k>>, at_ms: Option<u64>) -> Result<()> {
        let key = key.into();
        let mut handle = self.object(key)?.ok_or(RequestError::NoSuchKey)?;
        handle
            .write_context
            .reserve_space(SpaceEstimate::SMALL_RECORDS)?;
        if at_ms.is_some_and(|at_ms| at_ms <= handle.write_context.now_ms) {
            return Ok(self.drop_key(key)?);
        }
        handle.record(Change::Key(KeyChange::Expire { at_ms }));
        handle
            .write_context
            .keyspace()
            .key_index
            .lock()
            .upsert(handle.object, handle.shard);
        Ok(())
    }

    /// Returns an estimate of the heap size of `key` in bytes. Its entries are on disk, and are not counted.
    pub fn estimate_memory_usage<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<Option<u64>> {
        let Some(handle) = self.object(key.into())? else {
            return Ok(None);
        };
        let own_bytes = size_of::<Object>()
            + handle.object.name.len()
            + size_of_val(&handle.object.locator().segment_ranges()[..]);
        handle
            .write_context
            .blocking_policy
            .charge_steps(handle.object.estimate_allocation_count() / 16)?;
        let value_bytes = handle
            .object
            .value
            .with_state(|state| state.estimate_heap_bytes());
        Ok(Some(own_bytes as u64 + value_bytes))
    }

    /// Creates a key where there is none, or only an expired one. Space for it must be reserved.
    pub(crate) fn create(&mut self, key: Key<'_>, kind: Kind) -> Result<(), RequestError> {
        self.drop_key(key)?;
        let keyspace = self.write_context.keyspace();
        let object = keyspace.key_index.lock().create(
            key,
            kind,
            Keyspace::get_shard_index(keyspace.hash(key)),
        );
        self.write_context.write(&Record {
            key: object.id,
            change: Change::Key(KeyChange::Create {
                db: key.db,
                name: key.name,
                kind,
            }),
        });
        keyspace
            .get_shard(key)
            .waiters
            .notify(key, Event::for_create_or_delete(kind));
        self.put(object)
    }

    /// Deletes a key, expired or not, if it is there. Space for it must be reserved.
    pub(crate) fn drop_key(&mut self, key: Key<'_>) -> Result<(), RequestError> {
        if let Some(object) = self.take(key)? {
            self.write_context.discard(object);
        }
        Ok(())
    }

    fn take(&mut self, key: Key<'_>) -> Result<Option<Box<Object>>, RequestError> {
        let hash = self.write_context.keyspace().hash(key);
        Ok(self
            .held
            .get(Keyspace::get_shard_index(hash))?
            .remove(hash, key))
    }

    fn put(&mut self, object: Box<Object>) -> Result<(), RequestError> {
        let keyspace = self.write_context.keyspace();
        self.held
            .get(Keyspace::get_shard_index(keyspace.hash(object.key())))?
            .insert(object, |key| keyspace.hash(key));
        Ok(())
    }
}

impl WriteContext<'_> {
    /// Ends a key that has been taken out of its shard.
    fn discard(&mut self, mut object: Box<Object>) {
        let keyspace = self.keyspace();
        self.write(&Record {
            key: object.id,
            change: Change::Key(KeyChange::Drop),
        });
        self.batch.record_deletion(object.id);
        let shard = Keyspace::get_shard_index(keyspace.hash(object.key()));
        keyspace
            .key_index
            .lock()
            .remove(object.db, object.id, shard);
        keyspace.timers.cancel(&mut object);
        keyspace.shards[shard]
            .waiters
            .notify(object.key(), Event::for_create_or_delete(object.kind()));
        if object.is_expired(self.context.get_expiry_time_ms(self.now_ms)) {
            self.context
                .counters
                .expired_keys
                .fetch_add(1, Ordering::Relaxed);
        }
        let allocation_count = object.estimate_allocation_count();
        deallocate(object, allocation_count);
    }
}
