//! One shard of the table of tracked keys: which clients may have cached a reply for which key name.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

/// The estimated heap overhead of a tracked key, with the first node of its client set.
const KEY_OVERHEAD_BYTES: usize = 208;
const CLIENT_BYTES: usize = 16;
const MAX_CURSOR_BYTES: usize = 1 << 10;

pub type ClientIds = BTreeSet<u64>;

#[derive(Default)]
pub struct TrackedKeys {
    clients_by_key: BTreeMap<Box<[u8]>, ClientIds>,
    size_bytes: usize,
    /// The start of the last evicted key. Eviction is round-robin in key order, so that no key is kept for ever.
    eviction_cursor: Box<[u8]>,
}

impl TrackedKeys {
    pub fn len(&self) -> usize {
        self.clients_by_key.len()
    }

    pub fn insert(&mut self, key: &[u8], client_id: u64) {
        if let Some(client_ids) = self.clients_by_key.get_mut(key) {
            self.size_bytes += usize::from(client_ids.insert(client_id)) * CLIENT_BYTES;
            return;
        }
        let client_ids = ClientIds::from([client_id]);
        self.size_bytes += estimate_bytes(key, &client_ids);
        self.clients_by_key.insert(key.into(), client_ids);
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<ClientIds> {
        let client_ids = self.clients_by_key.remove(key)?;
        self.size_bytes -= estimate_bytes(key, &client_ids);
        Some(client_ids)
    }

    /// Removes one key if the shard is larger than `limit_bytes`.
    pub fn evict_over(&mut self, limit_bytes: usize) -> Option<(Box<[u8]>, ClientIds)> {
        if self.size_bytes <= limit_bytes {
            return None;
        }
        let later_keys = (Bound::Excluded(&*self.eviction_cursor), Bound::Unbounded);
        let (key, _) = self
            .clients_by_key
            .range::<[u8], _>(later_keys)
            .chain(&self.clients_by_key)
            .next()?;
        let key = key.clone();
        let client_ids = self.remove(&key)?;
        self.eviction_cursor = key[..key.len().min(MAX_CURSOR_BYTES)].into();
        Some((key, client_ids))
    }
}

fn estimate_bytes(key: &[u8], client_ids: &ClientIds) -> usize {
    KEY_OVERHEAD_BYTES + key.len() + client_ids.len() * CLIENT_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_either_tracked_or_reported_as_evicted() {
        const LIMIT_BYTES: usize = 10_000;
        let mut random = fastrand::Rng::with_seed(1);
        let mut tracked_keys = TrackedKeys::default();
        let mut expected = BTreeMap::<Box<[u8]>, ClientIds>::new();
        for _ in 0..5_000 {
            let key = [random.u8(..)];
            let client_id = random.u64(..4);
            tracked_keys.insert(&key, client_id);
            expected.entry(key.into()).or_default().insert(client_id);
            while let Some((evicted_key, client_ids)) = tracked_keys.evict_over(LIMIT_BYTES) {
                assert_eq!(expected.remove(&evicted_key), Some(client_ids));
            }
            assert!(tracked_keys.len() <= LIMIT_BYTES / KEY_OVERHEAD_BYTES);
        }
        for (key, client_ids) in expected {
            assert_eq!(tracked_keys.remove(&key), Some(client_ids));
        }
        assert_eq!(tracked_keys.size_bytes, 0);
    }
}
