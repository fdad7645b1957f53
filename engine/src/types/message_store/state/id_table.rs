//! Finds a large group's messages by id, without ever rehashing many of them at once.
//!
//! One hash table would stop its thread to move every id each time that it doubled. So the ids go to several, in
//! shares that range from one to two: each then doubles at another size of the group, and the cost is spread evenly.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::log::ordinals::Ordinal;

const TABLE_COUNT: usize = 16;

/// It keeps the hash of each id and not the id, so that growing reads none.
#[derive(Debug, Default)]
pub struct IdTable<S = RandomState> {
    tables: [HashTable<(u64, Ordinal)>; TABLE_COUNT],
    hasher: S,
}

impl<S: BuildHasher> IdTable<S> {
    /// The messages whose id has the same hash as this one.
    pub fn iter_candidates(&self, id: &[u8]) -> impl Iterator<Item = Ordinal> {
        let (table, hash) = self.locate_id(id);
        self.tables[table]
            .iter_hash(hash)
            .filter(move |entry| entry.0 == hash)
            .map(|entry| entry.1)
    }

    pub fn insert(&mut self, id: &[u8], ordinal: Ordinal) {
        let (table, hash) = self.locate_id(id);
        self.tables[table].insert_unique(hash, (hash, ordinal), |entry| entry.0);
    }

    pub fn remove(&mut self, id: &[u8], ordinal: Ordinal) {
        let (table, hash) = self.locate_id(id);
        if let Ok(entry) = self.tables[table].find_entry(hash, |entry| entry.1 == ordinal) {
            entry.remove();
        }
    }

    /// The root of a number between n² and (2n)² is between n and 2n, and twice as likely to be near the latter.
    fn locate_id(&self, id: &[u8]) -> (usize, u64) {
        let hash = self.hasher.hash_one(id);
        let min_square = TABLE_COUNT * TABLE_COUNT;
        // The low bits choose the bucket within a table.
        (
            (min_square + (hash >> 32) as usize % (3 * min_square)).isqrt() - TABLE_COUNT,
            hash,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_short_run_of_inserts_rehashes_most_of_the_ids() {
        let mut ids = IdTable::<foldhash::fast::FixedState>::default();
        for thousands in 0..130 {
            let before = ids.tables.each_ref().map(HashTable::capacity);
            (1000 * thousands..1000 * (thousands + 1))
                .for_each(|n: u64| ids.insert(&n.to_le_bytes(), Ordinal(n)));
            let grown = ids
                .tables
                .iter()
                .zip(before)
                .filter(|(table, before)| table.capacity() > *before)
                .count();
            assert!(
                thousands < 100 || grown <= TABLE_COUNT / 4,
                "{grown} tables grew at {thousands},000 ids"
            );
        }
    }
}
