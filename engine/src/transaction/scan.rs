//! Operations on a whole database: metadata, counting and deleting its keys.

use super::{SpaceEstimate, Txn};
use crate::error::{RequestError, Result};
use crate::id::{Key, KeyId};
use crate::keyspace::key_index::KeyCount;
use crate::keyspace::shards::Keys;
use crate::keyspace::waiters::Event;
use crate::keyspace::{Keyspace, deallocate};
use crate::limits::SHARDS;
use crate::log::read::StallReason;
use crate::types::kind::Kind;
use crate::types::record::{Change, KeyChange, Record};

/// The most keys that a scan copies under one hold of the key index's lock.
const PAGE_KEYS: usize = 512;

impl Txn<'_> {
    /// Deletes every key of a database, or of all. It needs [`Scope::Everything`](crate::Scope::Everything).
    pub fn flush_keys(&mut self, db: Option<u8>) -> Result<()> {
        if self.held.len() < SHARDS {
            return Err(RequestError::OutOfScope.into());
        }
        let keyspace = self.write_context.keyspace();
        let total_count = keyspace.key_index.lock().len();
        let count = db.map_or(total_count, |db| keyspace.key_index.lock().count(db).keys);
        self.write_context.blocking_policy.charge_steps(count)?;
        self.write_context
            .reserve_space(SpaceEstimate::for_records(count * 12))?;

        let databases = keyspace.key_index.lock().take_databases(db);
        let iter_keys = || databases.iter().flat_map(|database| database.iter());
        for (id, _) in iter_keys() {
            self.write_context.write(&Record {
                key: id,
                change: Change::Key(KeyChange::Drop),
            });
            self.write_context.batch.record_deletion(id);
        }
        for shard in &keyspace.shards {
            for (db, name) in shard.waiters.list_keys(db) {
                let key = Key { db, name: &name };
                if let Some(handle) = self.object_even_if_expired(key)? {
                    handle.notify(Event::for_create_or_delete(handle.object.kind()));
                }
            }
        }
        // The keys are not examined, and any one of them may be large.
        let allocation_count = if count > 0 { u64::MAX } else { 0 };
        if count == total_count {
            let mut tables: Vec<Keys> = Vec::with_capacity(SHARDS);
            for keys in self.held.iter_mut() {
                let last_write = keys.last_write;
                tables.push(std::mem::take(keys));
                keys.last_write = last_write;
            }
            deallocate(
                (tables, keyspace.timers.take_all(), databases),
                allocation_count,
            );
        } else {
            let mut objects = Vec::with_capacity(count as usize);
            for (_, metadata) in iter_keys() {
                let hash = keyspace.hash(metadata.key());
                objects.extend(
                    self.held
                        .get(Keyspace::get_shard_index(hash))?
                        .remove(hash, metadata.key()),
                );
            }
            objects
                .iter_mut()
                .for_each(|object| keyspace.timers.cancel(object));
            deallocate((objects, databases), allocation_count);
        }
        Ok(())
    }

    /// Visits up to `count` keys of `db`, and returns the next cursor. A scan starts and ends with cursor 0.
    ///
    /// A key that exists throughout a scan is visited exactly once. A scan locks no key, but waits for the transactions
    /// that have created or deleted one. After a change in the same transaction it cannot wait, and may be refused
    /// unless it has [`Scope::Everything`](crate::Scope::Everything).
    pub fn scan_keys(
        &mut self,
        db: u8,
        mut cursor: u64,
        count: usize,
        mut visit: impl FnMut(&[u8], Kind),
    ) -> Result<u64> {
        let key_index = &self.write_context.keyspace().key_index;
        let key_count = key_index.lock().count(db).keys;
        self.write_context
            .blocking_policy
            .charge_steps(key_count.min(count as u64))?;
        let expiry_ms = self
            .write_context
            .context
            .get_expiry_time_ms(self.write_context.now_ms);
        let mut remaining_count = count.max(1);
        loop {
            let page_count = remaining_count.min(PAGE_KEYS);
            let page = key_index
                .lock()
                .list_page(db, KeyId(cursor), page_count + 1);
            for (_, metadata) in page
                .iter()
                .take(page_count)
                .filter(|(_, metadata)| metadata.expires_at_ms > expiry_ms)
            {
                visit(metadata.key().name, metadata.kind);
            }
            cursor = page.get(page_count).map_or(0, |(id, _)| id.0);
            remaining_count -= page_count;
            if cursor == 0 || remaining_count == 0 {
                break;
            }
        }
        self.wait_for_key_index_writers()?;
        Ok(cursor)
    }

    /// Returns the key counts of `db`. With less than [`Scope::Everything`](crate::Scope::Everything), the count may
    /// include part of another transaction, whose commit this one does not wait for.
    pub fn count_keys(&mut self, db: u8) -> KeyCount {
        let count = self.write_context.keyspace().key_index.lock().count(db);
        self.write_context.read_dependency_commit =
            self.write_context.context.storage.writer.staged();
        count
    }

    /// Makes this transaction's result wait for the commit of every change of the key index so far.
    ///
    /// A transaction changes the key index before it has a commit, but holds the key's shard until it has one.
    fn wait_for_key_index_writers(&mut self) -> Result<()> {
        let keyspace = self.write_context.keyspace();
        let changed_shards = keyspace.key_index.lock().list_changed_shards();
        for shard in changed_shards {
            if self.held.get(shard).is_ok() {
                continue;
            }
            match keyspace.shards[shard].try_lock_with_timeout() {
                Some(_keys) => keyspace.key_index.lock().clear_changed_shard(shard),
                None if self.write_context.may_stall() => {
                    return Err(self
                        .write_context
                        .blocking_policy
                        .stall(StallReason::Lock(shard)));
                }
                None => return Err(RequestError::TargetBusy.into()),
            }
        }
        self.write_context.read_dependency_commit =
            self.write_context.context.storage.writer.staged();
        Ok(())
    }
}
