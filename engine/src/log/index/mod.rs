//! A segment's index: for each key, blocks of consecutive entries.
//!
//! It is sparse in IDs, with one for each block, and dense in offsets, so a reader never scans other keys' entries.
//! A growing segment has its index on the heap; a sealed one has it in a mapped file of the same shape.

mod open;
mod sealed;

use std::ops::Range;

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

pub use open::{IndexedEntry, OpenIndex};
pub use sealed::SealedIndex;

use super::ordinals::Ordinal;
use crate::id::{EntryId, KeyId};
use crate::limits::INDEX_BLOCK_ENTRIES;

/// Entries of one key with consecutive ordinals and rising IDs. This is the layout on disk too.
#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Block {
    key: U64,
    first_ordinal: U64,
    first_ms: U64,
    first_seq: U64,
    /// Where the block's offsets start in the table of offsets.
    start: U32,
    count: U32,
    /// The size of the block's frames together.
    bytes: U32,
}

impl Block {
    pub fn key(&self) -> KeyId {
        KeyId(self.key.get())
    }

    pub fn ordinals(&self) -> Range<Ordinal> {
        let first = Ordinal(self.first_ordinal.get());
        first..first + self.len()
    }

    pub fn overlaps(&self, ordinals: &Range<Ordinal>) -> bool {
        self.ordinals().start < ordinals.end && ordinals.start < self.ordinals().end
    }

    pub fn len(&self) -> u64 {
        self.count.get().into()
    }

    pub fn first_id(&self) -> EntryId {
        EntryId::new(self.first_ms.get(), self.first_seq.get())
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.get().into()
    }
}

/// What a segment has of one key.
#[derive(Debug, Clone, Copy, Default)]
pub struct Extent<'a> {
    pub blocks: &'a [Block],
    offsets: &'a [U32],
}

impl<'a> Extent<'a> {
    /// How many blocks are `is_before_target`. If that is to end with the block of `ordinal`, arithmetic mostly finds
    /// it, since nearly all blocks are full.
    pub fn count_blocks(
        &self,
        ordinal: Option<Ordinal>,
        is_before_target: impl Fn(&Block) -> bool,
    ) -> usize {
        let skipped = ordinal
            .zip(self.blocks.first())
            .map(|(ordinal, first)| ordinal - first.ordinals().start);
        match skipped.and_then(|skipped| {
            self.blocks
                .split_at_checked(skipped as usize / INDEX_BLOCK_ENTRIES + 1)
        }) {
            Some((early @ [.., last], late))
                if is_before_target(last) && !late.first().is_some_and(&is_before_target) =>
            {
                early.len()
            }
            _ => count_leading(self.blocks, is_before_target),
        }
    }

    /// Whether it has an entry with one of these `ordinals`.
    pub fn overlaps(&self, ordinals: &Range<Ordinal>) -> bool {
        let first = self
            .blocks
            .partition_point(|block| block.ordinals().end <= ordinals.start);
        self.blocks
            .get(first)
            .is_some_and(|block| block.overlaps(ordinals))
    }

    /// Where the frames of one of the extent's blocks start.
    pub fn offsets(&self, block: &Block) -> &'a [U32] {
        let start = block.start.get() as usize;
        self.offsets
            .get(start..start + block.len() as usize)
            .unwrap_or_default()
    }
}

/// A bisection that tries both ends first: one busy key often has a segment to itself, and a search passes through
/// segments that are wholly before or after its goal.
fn count_leading(blocks: &[Block], leads: impl Fn(&Block) -> bool) -> usize {
    match blocks {
        [first, ..] if !leads(first) => 0,
        [.., last] if leads(last) => blocks.len(),
        _ => blocks.partition_point(leads),
    }
}
