//! A cursor reads one key's entries by ordinal, an index block at a time.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringBitmap;
use smallvec::SmallVec;
use zerocopy::little_endian::U32;

use super::blocking_policy::{BlockingPolicy, StallReason};
use super::fetch::Fetch;
use super::pins::Pin;
use crate::error::{Error, Result};
use crate::id::{EntryId, KeyId};
use crate::limits::{
    CACHE_AHEAD_ENTRIES, INDEX_BLOCK_ENTRIES, READ_AHEAD_BYTES, READ_STRIDE_BYTES,
    RESIDENCY_CHUNK_BYTES,
};
use crate::log::batch::BatchEntries;
use crate::log::directory::{FileName, SegmentNumber};
use crate::log::disk::Second;
use crate::log::frame::{EntryHead, OVERHEAD_BYTES, RawFrame};
use crate::log::index::Block;
use crate::log::locator::{EntryLocator, SegmentRange, SegmentRanges};
use crate::log::ordinals::{Ordinal, Ordinals};
use crate::log::segment::{Index, Segment, View};
use crate::log::{Catalog, Storage};

/// Where a reader left off. The segment is only a hint.
#[derive(Debug, Clone, Copy)]
pub struct CursorHint {
    pub ordinal: Ordinal,
    pub segment: Option<SegmentNumber>,
}

/// Reads the entries that were live when it was made. It needs no lock, and pins the segments that hold them.
pub struct Cursor {
    storage: Arc<Storage>,
    catalog: Arc<Catalog>,
    key: KeyId,
    /// Where its pin is in the key's shard. A cursor with nothing to read has none.
    pin_slot: Option<usize>,
    /// Once it has stalled for a view: the catalog indexes of the segments that lack the key. A repeated search skips
    /// them, so it completes however few views are cached.
    absent: Option<RoaringBitmap>,
    /// The entries that its transaction had added to the key. It never looks for those in the log.
    own_entries: Option<Box<OwnEntries>>,
    pub(super) segment_ranges: SegmentRanges,
    pub(super) window: Option<Window>,
    hint: Option<SegmentNumber>,
    made: Second,
    now: Cell<Second>,
}

struct OwnEntries {
    batch: BatchEntries,
    first: Ordinal,
    /// A copy of the payload that was read last.
    payload: Vec<u8>,
}

/// The block under the cursor.
pub(super) struct Window {
    /// The segment's place in the catalog.
    catalog_index: usize,
    view: Arc<View>,
    pub(super) block: Block,
    offsets: SmallVec<U32, INDEX_BLOCK_ENTRIES>,
}

/// What a segment has of the key, relative to the block that is sought.
enum Probe {
    Absent,
    TooLate,
    /// The window is on the segment's last block that is early enough. A later segment may hold a better one.
    Candidate {
        is_last: bool,
    },
}

impl Cursor {
    pub fn new(
        storage: &Arc<Storage>,
        key: KeyId,
        locator: &EntryLocator,
        batch: Option<BatchEntries>,
    ) -> Self {
        let own_entries = batch.and_then(|batch| {
            Some(Box::new(OwnEntries {
                first: batch.find_first_ordinal(key)?,
                batch,
                payload: Vec::new(),
            }))
        });
        let now = Second::now();
        let mut pins = storage.pins.get_shard(key).lock();
        let catalog = storage.catalog.load_full();
        let ordinals = locator
            .live()
            .first()
            .map(|first| first..locator.live().end());
        let pin_slot = ordinals.map(|ordinals| {
            pins.insert(Pin {
                key,
                ordinals,
                generation: catalog.generation,
            })
        });
        drop(pins);
        Self {
            storage: storage.clone(),
            catalog,
            key,
            pin_slot,
            absent: None,
            own_entries,
            segment_ranges: locator.segment_ranges().clone(),
            window: None,
            hint: None,
            made: now,
            now: now.into(),
        }
    }

    /// Gives up all entries but those from the least to the greatest of `ordinals`, so that their segments can go.
    #[inline]
    pub fn restrict(&mut self, ordinals: impl IntoIterator<Item = Ordinal>) {
        let ranges = ordinals.into_iter().map(|ordinal| ordinal..ordinal + 1);
        let range = ranges
            .reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))
            .unwrap_or_default();
        let is_crowded = self.storage.segments.is_crowded();
        self.window
            .take_if(|window| is_crowded || !window.block.overlaps(&range));
        self.own_entries.take_if(|own| range.end <= own.first);
        if range.is_empty() {
            self.unpin();
        } else if let Some(slot) = self.pin_slot {
            self.storage.pins.get_shard(self.key).lock()[slot].ordinals = range;
        }
    }

    /// Whether the cursor keeps a segment on disk that compaction has retired.
    pub fn pins_removed_segments(&self) -> bool {
        let pins = &self.storage.pins;
        let pin = self
            .pin_slot
            .map(|slot| pins.get_shard(self.key).lock()[slot].clone());
        pin.is_some_and(|pin| pins.blocking.lock().contains(&pin))
    }

    #[inline]
    fn unpin(&mut self) {
        if let Some(slot) = self.pin_slot.take() {
            self.storage.pins.get_shard(self.key).lock().remove(slot);
        }
    }

    pub fn resume(&mut self, bookmark: CursorHint) -> Ordinal {
        self.hint = bookmark.segment.or(self.hint);
        bookmark.ordinal
    }

    pub fn bookmark(&self, ordinal: Ordinal) -> CursorHint {
        CursorHint {
            ordinal,
            segment: self.hint,
        }
    }

    /// An entry's ID and payload, checked against their checksum.
    #[inline]
    pub fn read(
        &mut self,
        ordinal: Ordinal,
        blocking_policy: &BlockingPolicy,
    ) -> Result<(EntryId, &[u8])> {
        self.read_if_verified(ordinal, false, blocking_policy)
    }

    /// Like [`read`](Self::read), but spares the checksum of an entry that the same plan has `verified`. That holds
    /// only for the second in which the cursor was made, since the bytes may leave memory and be read anew.
    #[inline]
    pub fn read_if_verified(
        &mut self,
        ordinal: Ordinal,
        verified: bool,
        blocking_policy: &BlockingPolicy,
    ) -> Result<(EntryId, &[u8])> {
        if !self.covers(ordinal) {
            if self.is_own(ordinal) {
                return self.read_own_entry(ordinal);
            }
            self.move_to(ordinal, blocking_policy)?;
        }
        let window = self.window.as_ref().expect("the cursor covers the ordinal");
        let index = (ordinal - window.block.ordinals().start) as usize;
        let log = &window.view.log;
        let offset = window.offsets[index].get() as usize;
        if offset >= log.bytes().len()
            && !self.storage.writer.flush_log(blocking_policy.may_block())?
        {
            return Err(blocking_policy.stall(StallReason::Long));
        }
        if !log.is_resident(offset..offset + OVERHEAD_BYTES, self.now.get()) {
            self.fetch_entries(window, index, offset + OVERHEAD_BYTES, blocking_policy)?;
        }
        if let Some(later) = window.offsets.get(index + CACHE_AHEAD_ENTRIES) {
            log.preload(later.get() as usize);
        }
        let frame = RawFrame::at(log.bytes(), offset);
        if let Some(frame) = frame
            .filter(|frame| offset / RESIDENCY_CHUNK_BYTES != frame.end / RESIDENCY_CHUNK_BYTES)
        {
            self.cross_chunks(window, index, offset..frame.end, blocking_policy)?;
        }
        match frame.and_then(|frame| {
            window
                .view
                .entry(frame, verified && self.now.get() == self.made)
        }) {
            Some((head, payload)) if head.key == self.key && head.ordinal == ordinal => {
                Ok((head.id, payload))
            }
            _ => Err(self.describe_corruption(
                FileName::Log(self.catalog[window.catalog_index].id),
                offset,
                "an entry fails its checksum",
            )),
        }
    }

    /// Goes through the `live` entries in `range` until their frames add up to `enough` bytes.
    /// Returns where it stopped, and the sum. Whole blocks are summed from the index.
    pub fn measure(
        &mut self,
        live: &Ordinals,
        range: Range<Ordinal>,
        enough: u64,
        blocking_policy: &BlockingPolicy,
    ) -> Result<(Ordinal, u64)> {
        let mut from = range.start;
        let mut sum = 0;
        while let Some(ordinal) = live
            .iter_from(from)
            .next()
            .filter(|&next| next < range.end && sum < enough)
        {
            blocking_policy.charge_steps(1)?;
            if self.is_own(ordinal) {
                self.window = None;
            } else if !self.covers(ordinal) {
                self.move_to(ordinal, blocking_policy)?;
            }
            let whole = self
                .window
                .as_ref()
                .map(|window| window.block)
                .filter(|block| {
                    live.count(ordinal..block.ordinals().end.min(range.end)) == block.len()
                        && sum + block.bytes() <= enough
                });
            (from, sum) = match whole {
                Some(block) => (block.ordinals().end, sum + block.bytes()),
                None => {
                    let key = self.key;
                    let (id, payload) = self.read(ordinal, blocking_policy)?;
                    (
                        ordinal + 1,
                        sum + EntryHead { key, ordinal, id }.frame_len(payload.len()),
                    )
                }
            };
        }
        Ok((from, sum))
    }

    /// The first entry that the cursor's transaction had added to the key.
    pub(super) fn get_first_own_ordinal(&self) -> Option<Ordinal> {
        self.own_entries.as_ref().map(|own| own.first)
    }

    fn is_own(&self, ordinal: Ordinal) -> bool {
        self.get_first_own_ordinal()
            .is_some_and(|first| first <= ordinal)
    }

    fn read_own_entry(&mut self, ordinal: Ordinal) -> Result<(EntryId, &[u8])> {
        let OwnEntries {
            batch,
            first,
            payload,
        } = self
            .own_entries
            .as_deref_mut()
            .expect("the ordinal is an own one");
        let id = batch.read_entry(self.key, (ordinal - *first) as usize, payload);
        Ok((
            id.expect("the batch has every ordinal from its first to the end of the track"),
            payload,
        ))
    }

    #[inline]
    fn covers(&self, ordinal: Ordinal) -> bool {
        self.window.as_ref().is_some_and(|window| {
            ordinal.0.wrapping_sub(window.first().0) < window.offsets.len() as u64
        })
    }

    fn move_to(&mut self, ordinal: Ordinal, blocking_policy: &BlockingPolicy) -> Result<()> {
        let span = self.segment_ranges.get(
            self.segment_ranges
                .partition_point(|span| span.ordinals.end <= ordinal),
        );
        if let Some(span) = span.cloned() {
            let is_before_target = |block: &Block| block.ordinals().start <= ordinal;
            self.locate(
                &span,
                Some(ordinal),
                is_before_target,
                |block| ordinal < block.ordinals().end,
                blocking_policy,
            )?;
        }
        if self.covers(ordinal) {
            return Ok(());
        }
        Err(self.describe_corruption(
            FileName::Manifest,
            0,
            "none of its segments holds an entry that is live",
        ))
    }

    /// Moves to the span's last block that is `is_before_target`, if there is one, by bisecting its segments.
    /// The search ends early at a block that `is_target_block`. It is quicker if the `ordinal` that is sought is known.
    pub(super) fn locate(
        &mut self,
        span: &SegmentRange,
        ordinal: Option<Ordinal>,
        is_before_target: impl Fn(&Block) -> bool,
        is_target_block: impl Fn(&Block) -> bool,
        blocking_policy: &BlockingPolicy,
    ) -> Result<()> {
        self.window = None;
        self.now.set(Second::now());
        let find_index = |number| {
            self.catalog
                .partition_point(|segment| segment.last < number)
        };
        let mut catalog_indexes = find_index(span.first_segment)
            ..self
                .catalog
                .partition_point(|segment| segment.id.number <= span.last_segment);
        // Readers mostly go on where they were, or just after, or else want the newest entries.
        let likely = self
            .hint
            .map_or(catalog_indexes.end.saturating_sub(1), find_index);
        let mut likely_indexes = [likely, likely + 1, likely.saturating_sub(1)].into_iter();
        while !catalog_indexes.is_empty() {
            let middle = likely_indexes
                .find(|likely_index| catalog_indexes.contains(likely_index))
                .unwrap_or(catalog_indexes.start.midpoint(catalog_indexes.end));
            let mut catalog_index = middle;
            let mut probe = Probe::Absent;
            while matches!(probe, Probe::Absent) && catalog_index < catalog_indexes.end {
                probe = self.probe(catalog_index, ordinal, &is_before_target, blocking_policy)?;
                catalog_index += 1;
            }
            match (probe, &self.window) {
                (Probe::Candidate { is_last: true }, Some(window))
                    if !is_target_block(&window.block) =>
                {
                    catalog_indexes.start = catalog_index
                }
                (Probe::Candidate { .. }, _) => break,
                (Probe::Absent | Probe::TooLate, _) => catalog_indexes.end = middle,
            }
        }
        self.hint = self
            .window
            .as_ref()
            .map(|window| self.catalog[window.catalog_index].id.number)
            .or(self.hint);
        Ok(())
    }

    fn probe(
        &mut self,
        catalog_index: usize,
        ordinal: Option<Ordinal>,
        is_before_target: impl Fn(&Block) -> bool,
        blocking_policy: &BlockingPolicy,
    ) -> Result<Probe> {
        let segment = &self.catalog[catalog_index];
        if segment.is_discarded()
            || self
                .absent
                .as_ref()
                .is_some_and(|absent| absent.contains(catalog_index as u32))
        {
            return Ok(Probe::Absent);
        }
        let is_resident = |view: &Arc<View>| match &view.index {
            Index::Open(_) => true,
            Index::Sealed(index) => index.map.is_resident(0..usize::MAX, self.now.get()),
        };
        let view = match segment.view_if_open().filter(is_resident) {
            Some(view) => view,
            None => {
                self.absent.get_or_insert_default();
                blocking_policy.fetch(self.fetch_of(segment, Vec::new()))?;
                let Some(view) = self.storage.segments.open_view(segment)? else {
                    return Ok(Probe::Absent);
                };
                view
            }
        };
        let found = view.with_extent(self.key, |extent| {
            match extent.count_blocks(ordinal, is_before_target) {
                _ if extent.blocks.is_empty() => Err(Probe::Absent),
                0 => Err(Probe::TooLate),
                count => {
                    let block = extent.blocks[count - 1];
                    Ok((
                        block,
                        SmallVec::from(extent.offsets(&block)),
                        count == extent.blocks.len(),
                    ))
                }
            }
        });
        Ok(match found {
            Ok((block, offsets, is_last)) => {
                self.window = Some(Window {
                    catalog_index,
                    view,
                    block,
                    offsets,
                });
                Probe::Candidate { is_last }
            }
            Err(probe) => {
                if let (Probe::Absent, Some(absent)) = (&probe, &mut self.absent) {
                    absent.insert(catalog_index as u32);
                }
                probe
            }
        })
    }

    /// Fetches the rest of a frame that goes on into another chunk. If it even goes on into another stride, the reader
    /// is probably a sequential one: others meet such a frame only in proportion to the bytes that they read.
    #[cold]
    fn cross_chunks(
        &self,
        window: &Window,
        index: usize,
        frame: Range<usize>,
        blocking_policy: &BlockingPolicy,
    ) -> Result<()> {
        self.now.set(Second::now());
        if frame.start / READ_STRIDE_BYTES != frame.end / READ_STRIDE_BYTES {
            self.read_ahead(window, frame.end..frame.end + READ_AHEAD_BYTES);
        }
        if window.view.log.is_resident(frame.clone(), self.now.get()) {
            return Ok(());
        }
        self.fetch_entries(window, index, frame.end, blocking_policy)
    }

    /// Has a range of the window's segment fetched in the background. It may run on into the next segment.
    fn read_ahead(&self, window: &Window, range: Range<usize>) {
        let log = &window.view.log;
        let read_ahead = &self.storage.read_ahead;
        let beyond = range.end.saturating_sub(log.bytes().len());
        if !log.is_resident(range.clone(), self.now.get()) {
            read_ahead.post(self.fetch_of(&self.catalog[window.catalog_index], vec![range]));
        }
        let has_key = |next: &&Arc<Segment>| {
            self.segment_ranges
                .last()
                .is_some_and(|span| next.id.number <= span.last_segment)
        };
        if let Some(next) = self
            .catalog
            .get(window.catalog_index + 1)
            .filter(|next| beyond > 0 && has_key(next))
        {
            read_ahead.post(self.fetch_of(next, Vec::new()));
            read_ahead.post(self.fetch_of(next, std::iter::once(0..beyond).collect()));
        }
    }

    /// Fetches the window's `index` entry up to `end`, and those that the reader is likely to want next.
    #[cold]
    fn fetch_entries(
        &self,
        window: &Window,
        index: usize,
        end: usize,
        blocking_policy: &BlockingPolicy,
    ) -> Result<()> {
        let offset = |index: usize| window.offsets[index].get() as usize;
        let start = offset(index);
        let block_bytes = window.block.bytes() as usize;
        let spread = offset(window.offsets.len() - 1).saturating_sub(offset(0));
        // A stride only for a reader that has come from the bytes just before: a random read should cost one chunk.
        let before = start.saturating_sub(RESIDENCY_CHUNK_BYTES);
        let is_sequential = (window.offsets.len() == INDEX_BLOCK_ENTRIES
            || block_bytes >= RESIDENCY_CHUNK_BYTES)
            && spread < 8 * block_bytes
            && window
                .view
                .log
                .is_resident(before..before + 1, self.now.get());
        let mut needed = Vec::new();
        if is_sequential {
            needed.push(start..end.max(start + READ_STRIDE_BYTES));
        } else {
            let mean = block_bytes / window.offsets.len() + 1;
            needed.push(start..end);
            let following = (index + 1..window.offsets.len()).take(READ_STRIDE_BYTES / mean);
            needed.extend(following.map(|index| offset(index)..offset(index) + mean));
        }
        blocking_policy.fetch(self.fetch_of(&self.catalog[window.catalog_index], needed))
    }

    fn fetch_of(&self, segment: &Arc<Segment>, needed: Vec<Range<usize>>) -> Fetch {
        Fetch {
            source: self.storage.segments.clone(),
            segment: segment.clone(),
            needed,
        }
    }

    #[cold]
    fn describe_corruption(&self, file: FileName, offset: usize, problem: &'static str) -> Error {
        self.storage
            .directory
            .describe_corruption(file, offset as u64, problem)
    }
}

impl Drop for Cursor {
    #[inline]
    fn drop(&mut self) {
        self.unpin();
    }
}

impl Window {
    #[inline]
    fn first(&self) -> Ordinal {
        self.block.ordinals().start
    }
}
