//! Which entries each cursor may still read. A segment that compaction has retired stays while it holds any of them.

use std::ops::Range;

use hashbrown::HashSet;
use parking_lot::Mutex;
use slab::Slab;

use crate::id::KeyId;
use crate::log::ordinals::Ordinal;

const SHARD_COUNT: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Pin {
    pub key: KeyId,
    pub ordinals: Range<Ordinal>,
    /// The generation of the cursor's catalog.
    pub generation: u64,
}

/// Aligned, so that readers of different keys share no cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Slab<Pin>>);

pub struct Pins {
    shards: Box<[Shard]>,
    /// The pins that are known to keep a retired segment on disk.
    pub blocking: Mutex<HashSet<Pin>>,
}

impl Default for Pins {
    fn default() -> Self {
        Self {
            shards: (0..SHARD_COUNT).map(|_| Shard::default()).collect(),
            blocking: Mutex::default(),
        }
    }
}

impl Pins {
    /// The pins of `key`, among others. A cursor loads its catalog under this lock, so that
    /// [`list_older`](Self::list_older) sees every cursor of a catalog that was replaced before the call.
    #[inline]
    pub(super) fn get_shard(&self, key: KeyId) -> &Mutex<Slab<Pin>> {
        &self.shards[key.0 as usize % SHARD_COUNT].0
    }

    /// The pins of the cursors whose catalog is older than `generation`.
    pub fn list_older(&self, generation: u64) -> HashSet<Pin> {
        let mut older = HashSet::new();
        for shard in &self.shards {
            older.extend(
                shard
                    .0
                    .lock()
                    .iter()
                    .map(|(_, pin)| pin)
                    .filter(|pin| pin.generation < generation)
                    .cloned(),
            );
        }
        older
    }
}
