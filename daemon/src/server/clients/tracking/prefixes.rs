//! The prefixes that BCAST clients listen to.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::keys::ClientIds;

/// The estimated heap overhead of one client's prefix, here and in its options.
const PREFIX_OVERHEAD_BYTES: usize = 256;

#[derive(Default)]
pub struct PrefixIndex {
    clients_by_prefix: BTreeMap<Box<[u8]>, ClientIds>,
    size_bytes: usize,
}

impl PrefixIndex {
    pub fn len(&self) -> usize {
        self.clients_by_prefix.len()
    }

    pub fn get_size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub fn insert(&mut self, prefix: &[u8], client_id: u64) {
        if self
            .clients_by_prefix
            .entry(prefix.into())
            .or_default()
            .insert(client_id)
        {
            self.size_bytes += estimate_prefix_bytes(prefix);
        }
    }

    pub fn remove(&mut self, prefix: &[u8], client_id: u64) {
        let Some(client_ids) = self.clients_by_prefix.get_mut(prefix) else {
            return;
        };
        if client_ids.remove(&client_id) {
            self.size_bytes -= estimate_prefix_bytes(prefix);
        }
        if client_ids.is_empty() {
            self.clients_by_prefix.remove(prefix);
        }
    }

    /// Calls `visit` with the clients of each prefix of `key`. Each step is one tree search and shortens `key`.
    pub fn visit_matches(&self, mut key: &[u8], mut visit: impl FnMut(&ClientIds)) {
        while let Some((candidate, client_ids)) = self
            .clients_by_prefix
            .range::<[u8], _>((Bound::Unbounded, Bound::Included(key)))
            .next_back()
        {
            let common_length = candidate
                .iter()
                .zip(key)
                .take_while(|(left, right)| left == right)
                .count();
            key = &key[..common_length];
            if common_length == candidate.len() {
                visit(client_ids);
                let [shorter_key @ .., _] = key else { return };
                key = shorter_key;
            }
        }
    }
}

pub fn estimate_prefix_bytes(prefix: &[u8]) -> usize {
    PREFIX_OVERHEAD_BYTES + 2 * prefix.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_finds_the_same_prefixes_as_a_scan() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut generate_name = |max_length| -> Vec<u8> {
            (0..random.usize(..=max_length))
                .map(|_| random.u8(..3))
                .collect()
        };
        for _ in 0..200 {
            let prefixes: Vec<_> = (0..12).map(|_| generate_name(4)).collect();
            let mut index = PrefixIndex::default();
            (0..)
                .zip(&prefixes)
                .for_each(|(client_id, prefix)| index.insert(prefix, client_id));
            for _ in 0..20 {
                let key = generate_name(6);
                let matching = (0..)
                    .zip(&prefixes)
                    .filter(|(_, prefix)| key.starts_with(prefix));
                let expected: Vec<u64> = matching.map(|(client_id, _)| client_id).collect();
                let mut found = Vec::new();
                index.visit_matches(&key, |client_ids| found.extend(client_ids.iter().copied()));
                found.sort_unstable();
                assert_eq!(found, expected, "{key:?} in {prefixes:?}");
            }
            (0..)
                .zip(&prefixes)
                .for_each(|(client_id, prefix)| index.remove(prefix, client_id));
            assert_eq!((index.len(), index.get_size_bytes()), (0, 0));
        }
    }
}
