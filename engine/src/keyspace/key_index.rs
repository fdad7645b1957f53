//! Each database's keys, sorted by key ID: for scanning, counting, and resolving the ID in a record.
//!
//! A key's ID never changes, so a scan in this order visits each key that exists throughout it exactly once.

use std::collections::BTreeMap;

use itertools::Itertools;
use roaring::RoaringBitmap;

use crate::id::{Key, KeyId};
use crate::keyspace::object::Object;
use crate::types::data_type::Name;
use crate::types::kind::Kind;

/// The key counts of a database.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct KeyCount {
    /// The number of keys.
    pub keys: u64,
    /// The number of keys with an expiry.
    pub expiring: u64,
    /// The sum of their expiry times.
    expiry_sum_ms: u128,
}

impl KeyCount {
    /// The mean time to live of the keys that expire.
    pub fn mean_ttl_ms(&self, now_ms: u64) -> u64 {
        (self
            .expiry_sum_ms
            .checked_div(self.expiring.into())
            .unwrap_or(0) as u64)
            .saturating_sub(now_ms)
    }
}

#[derive(Debug, Clone)]
pub struct KeyMetadata {
    name: Name,
    db: u8,
    pub kind: Kind,
    /// `u64::MAX` means no expiry, which saves the space of an `Option`.
    pub expires_at_ms: u64,
}

impl KeyMetadata {
    fn for_object(object: &Object) -> Self {
        let expires_at_ms = object.expires_at_ms.unwrap_or(u64::MAX);
        Self {
            name: object.name.clone(),
            db: object.db,
            kind: object.kind(),
            expires_at_ms,
        }
    }

    pub fn key(&self) -> Key<'_> {
        Key {
            db: self.db,
            name: &self.name,
        }
    }
}

/// The keys of one database.
#[derive(Default)]
pub struct Database {
    keys_by_id: BTreeMap<KeyId, KeyMetadata>,
    count: KeyCount,
}

impl Database {
    pub fn iter(&self) -> impl Iterator<Item = (KeyId, &KeyMetadata)> {
        self.iter_from(KeyId(0))
    }

    fn iter_from(&self, start: KeyId) -> impl Iterator<Item = (KeyId, &KeyMetadata)> {
        self.keys_by_id
            .range(start..)
            .map(|(&id, metadata)| (id, metadata))
    }
}

impl KeyCount {
    /// Adds `metadata` to the counts with a `sign` of 1, or subtracts it with -1.
    fn add(&mut self, metadata: &KeyMetadata, sign: i64) {
        self.keys = self.keys.wrapping_add_signed(sign);
        if metadata.expires_at_ms != u64::MAX {
            self.expiring = self.expiring.wrapping_add_signed(sign);
            self.expiry_sum_ms = self
                .expiry_sum_ms
                .wrapping_add_signed(i128::from(sign) * i128::from(metadata.expires_at_ms));
        }
    }
}

pub struct KeyIndex {
    databases: BTreeMap<u8, Database>,
    next_key: KeyId,
    /// The shards whose holder may have changed the index, and not have a commit number yet.
    changed_shards: RoaringBitmap,
}

impl KeyIndex {
    pub fn new(objects: &[Box<Object>], next_key: KeyId) -> Self {
        let by_db = objects
            .iter()
            .map(|object| (object.db, (object.id, KeyMetadata::for_object(object))))
            .into_group_map();
        let databases = by_db.into_iter().map(|(db, keys_by_id)| {
            let mut count = KeyCount::default();
            keys_by_id
                .iter()
                .for_each(|(_, metadata)| count.add(metadata, 1));
            (
                db,
                Database {
                    keys_by_id: keys_by_id.into_iter().collect(),
                    count,
                },
            )
        });
        Self {
            databases: databases.collect(),
            next_key,
            changed_shards: RoaringBitmap::new(),
        }
    }

    /// The ID of the next key.
    pub fn next_key(&self) -> KeyId {
        self.next_key
    }

    /// Assigns an ID and indexes the key in one step, so that no scan passes an ID that is indexed later.
    pub fn create(&mut self, key: Key<'_>, kind: Kind, shard: usize) -> Box<Object> {
        let object = Box::new(Object::new(self.next_key, key, kind));
        self.next_key.0 += 1;
        self.upsert(&object, shard);
        object
    }

    /// Inserts or updates a key's metadata. The caller holds its `shard`.
    pub fn upsert(&mut self, object: &Object, shard: usize) {
        let metadata = KeyMetadata::for_object(object);
        let database = self.databases.entry(object.db).or_default();
        database.count.add(&metadata, 1);
        if let Some(old) = database.keys_by_id.insert(object.id, metadata) {
            database.count.add(&old, -1);
        }
        self.changed_shards.insert(shard as u32);
    }

    /// The caller holds the key's `shard`.
    pub fn remove(&mut self, db: u8, id: KeyId, shard: usize) {
        if let Some(database) = self.databases.get_mut(&db)
            && let Some(old) = database.keys_by_id.remove(&id)
        {
            database.count.add(&old, -1);
        }
        self.changed_shards.insert(shard as u32);
    }

    /// Removes database `db`, or all. The caller holds every shard.
    pub fn take_databases(&mut self, db: Option<u8>) -> Vec<Database> {
        self.changed_shards.insert(0);
        let taken = self
            .databases
            .extract_if(.., |&number, _| db.is_none_or(|db| db == number));
        taken.map(|(_, database)| database).collect()
    }

    pub fn list_changed_shards(&self) -> Vec<usize> {
        self.changed_shards
            .iter()
            .map(|shard| shard as usize)
            .collect()
    }

    /// The caller holds `shard`, and has not changed it.
    pub fn clear_changed_shard(&mut self, shard: usize) {
        self.changed_shards.remove(shard as u32);
    }

    pub fn get(&self, id: KeyId) -> Option<&KeyMetadata> {
        self.databases
            .values()
            .find_map(|database| database.keys_by_id.get(&id))
    }

    /// The keys of all databases from `start` on.
    pub fn iter_from(&self, start: KeyId) -> impl Iterator<Item = (KeyId, &KeyMetadata)> {
        self.databases
            .values()
            .map(|database| database.iter_from(start))
            .kmerge_by(|a, b| a.0 < b.0)
    }

    /// Up to `count` keys of `db` from `start` on.
    pub fn list_page(&self, db: u8, start: KeyId, count: usize) -> Vec<(KeyId, KeyMetadata)> {
        let keys_by_id = self
            .databases
            .get(&db)
            .into_iter()
            .flat_map(|database| database.iter_from(start));
        keys_by_id
            .take(count)
            .map(|(id, metadata)| (id, metadata.clone()))
            .collect()
    }

    pub fn len(&self) -> u64 {
        self.databases
            .values()
            .map(|database| database.count.keys)
            .sum()
    }

    pub fn count(&self, db: u8) -> KeyCount {
        self.databases
            .get(&db)
            .map(|database| database.count)
            .unwrap_or_default()
    }
}
