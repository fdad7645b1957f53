//! The index of a segment that is being written, or scanned.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use smallvec::SmallVec;
use zerocopy::little_endian::U32;

use super::{Block, Extent};
use crate::cache;
use crate::id::{EntryId, KeyId};
use crate::limits::{INDEX_BLOCK_ENTRIES, PREFETCHED_KEYS};
use crate::log::frame::EntryHead;

#[derive(Debug, Default)]
pub struct OpenIndex {
    extents: HashTable<(KeyId, OpenExtent)>,
    hasher: foldhash::fast::RandomState,
}

#[derive(Debug, Default)]
struct OpenExtent {
    blocks: SmallVec<Block, 1>,
    offsets: SmallVec<U32, 4>,
    last_id: EntryId,
}

/// An entry, and the offsets at which its frame starts and ends.
pub type IndexedEntry = (EntryHead, u64, u64);

impl OpenIndex {
    /// Notes entries, which follow all that it has of their keys. Their offsets count from `base_offset`.
    #[inline]
    pub fn extend(&mut self, entries: &[IndexedEntry], base_offset: u64) {
        let runs = entries.chunk_by(|a, b| a.0.key == b.0.key);
        if entries.first().map(|entry| entry.0.key) != entries.last().map(|entry| entry.0.key) {
            self.preload(runs.clone().map(|run| run[0].0.key));
        }
        for run in runs {
            let key = run[0].0.key;
            let hash = |key| self.hasher.hash_one(key);
            let found = self.extents.entry(
                hash(key),
                |(other, _)| *other == key,
                |(other, _)| hash(*other),
            );
            let (_, extent) = found
                .or_insert_with(|| (key, OpenExtent::default()))
                .into_mut();
            run.iter().for_each(|&(head, start, end)| {
                extent.push((head, base_offset + start, base_offset + end))
            });
        }
    }

    /// Brings the places where entries of `keys` will go into the processor's cache.
    fn preload(&self, keys: impl Iterator<Item = KeyId>) {
        let slots = keys
            .take(PREFETCHED_KEYS)
            .filter_map(|key| self.extents.iter_hash(self.hasher.hash_one(key)).next());
        let slots: SmallVec<_, PREFETCHED_KEYS> =
            slots.inspect(|&slot| cache::prefetch(slot)).collect();
        for (_, extent) in slots {
            extent.blocks.last().into_iter().for_each(cache::prefetch);
            extent.offsets.last().into_iter().for_each(cache::prefetch);
        }
    }

    pub fn push(&mut self, head: EntryHead, offset: u64, end: u64) {
        self.extend(&[(head, offset, end)], 0);
    }

    pub fn key_count(&self) -> usize {
        self.extents.len()
    }

    pub fn extent(&self, key: KeyId) -> Extent<'_> {
        let found = self
            .extents
            .find(self.hasher.hash_one(key), |(other, _)| *other == key);
        found.map_or_default(|(_, open)| Extent {
            blocks: &open.blocks,
            offsets: &open.offsets,
        })
    }

    /// All blocks, sorted by key and ordinal, and their one table of offsets.
    pub fn flatten(&self) -> (Vec<Block>, Vec<U32>) {
        let mut extents: Vec<_> = self.extents.iter().collect();
        extents.sort_unstable_by_key(|(key, _)| *key);
        let mut blocks = Vec::new();
        let mut offsets = Vec::new();
        for (_, extent) in extents {
            let base = offsets.len() as u32;
            blocks.extend(extent.blocks.iter().map(|block| Block {
                start: block.start + base,
                ..*block
            }));
            offsets.extend_from_slice(&extent.offsets);
        }
        (blocks, offsets)
    }
}

impl OpenExtent {
    #[inline]
    fn push(&mut self, (head, offset, end): IndexedEntry) {
        debug_assert!(
            self.offsets
                .last()
                .is_none_or(|last| u64::from(last.get()) < offset),
            "offsets must rise"
        );
        let bytes = (end - offset) as u32;
        match self.blocks.last_mut() {
            Some(block)
                if block.len() < INDEX_BLOCK_ENTRIES as u64
                    && block.ordinals().end == head.ordinal
                    && self.last_id < head.id =>
            {
                block.count += 1;
                block.bytes += bytes;
            }
            _ => self.blocks.push(Block {
                key: head.key.0.into(),
                first_ordinal: head.ordinal.0.into(),
                first_ms: head.id.ms.into(),
                first_seq: head.id.seq.into(),
                start: (self.offsets.len() as u32).into(),
                count: 1.into(),
                bytes: bytes.into(),
            }),
        }
        self.offsets.push((offset as u32).into());
        self.last_id = head.id;
    }
}
