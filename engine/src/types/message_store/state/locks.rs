//! A store's advisory locks. They are keyed by group name, whether or not there is such a group.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::members::InlineBytes;

#[derive(Debug, Serialize, Deserialize)]
pub struct Lock {
    pub owner: InlineBytes,
    pub until_ms: u64,
    /// The version that the holder got.
    pub token: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Locks {
    by_group: BTreeMap<InlineBytes, Lock>,
    by_expiry: BTreeSet<(u64, InlineBytes)>,
}

impl Locks {
    pub fn len(&self) -> u64 {
        self.by_group.len() as u64
    }

    /// The lock of `group`, unless it has expired at `now_ms`.
    pub fn get_unexpired(&self, group: &[u8], now_ms: u64) -> Option<&Lock> {
        self.by_group
            .get(group)
            .filter(|lock| lock.until_ms > now_ms)
    }

    #[inline]
    pub fn get(&self, group: &[u8]) -> Option<&Lock> {
        self.by_group.get(group)
    }

    /// The locks whose group name is at least `start`, in order of name.
    pub fn iter_from(&self, start: &[u8]) -> impl Iterator<Item = (&InlineBytes, &Lock)> {
        self.by_group.range(InlineBytes::from(start)..)
    }

    /// The expiry and group name of each lock, earliest first.
    pub fn iter_by_expiry(&self) -> impl Iterator<Item = &(u64, InlineBytes)> {
        self.by_expiry.iter()
    }

    pub fn insert(&mut self, group: &[u8], lock: Lock) {
        self.remove(group);
        self.by_expiry.insert((lock.until_ms, group.into()));
        self.by_group.insert(group.into(), lock);
    }

    pub fn remove(&mut self, group: &[u8]) {
        if let Some((group, lock)) = self.by_group.remove_entry(group) {
            self.by_expiry.remove(&(lock.until_ms, group));
        }
    }
}
