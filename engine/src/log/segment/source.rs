//! Opens the views of segments, and bounds how many are mapped. A view holds two maps and no file descriptor.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Mutex, RwLock};

use super::{Index, Phase, Segment, View, scan};
use crate::error::{Error, FileOperation, Result};
use crate::limits::{GROWING_SEGMENTS, READER_VIEWS, SEGMENT_MAP_BYTES, SEGMENT_OVERRUN_BYTES};
use crate::log::directory::{DataDirectory, File, FileName, SegmentNumber};
use crate::log::disk::Map;
use crate::log::index::{OpenIndex, SealedIndex};
use crate::log::manifest::SealedSegment;

pub struct SegmentSource {
    pub directory: DataDirectory,
    /// The most segments in `cached`.
    capacity: usize,
    /// The segments that have a view which may be closed, in the order of second-chance eviction.
    cached: Mutex<VecDeque<Arc<Segment>>>,
    /// Every view holds a clone, so the reference count is the number of views, cached or held by readers.
    view_token: Arc<()>,
    growing_count: AtomicUsize,
}

impl SegmentSource {
    pub fn new(directory: DataDirectory, capacity: usize) -> Self {
        Self {
            directory,
            capacity,
            cached: Mutex::default(),
            view_token: Arc::new(()),
            growing_count: 0.into(),
        }
    }

    /// Maps a segment that will be appended to, of which `len` bytes are written and in `index`.
    pub fn map_growing(
        &self,
        number: SegmentNumber,
        file: &File,
        len: u64,
        index: OpenIndex,
    ) -> Result<Arc<Segment>> {
        // A format 1 segment may have outgrown its map, and still needs room for the commit that ends it.
        let log = file.map_growing(len, SEGMENT_MAP_BYTES.max(len + SEGMENT_OVERRUN_BYTES))?;
        let segment = Segment::new(number.into(), number, Phase::Growing);
        self.set_view(
            &segment,
            file,
            log,
            Index::Open(Arc::new(RwLock::new(index))),
        );
        Ok(segment)
    }

    /// Counts a segment from [`map_growing`](Self::map_growing) as part of the log, until it is sealed.
    pub fn count_growing(&self) {
        self.growing_count.fetch_add(1, Ordering::Relaxed);
    }

    /// Whether the log may start another segment. If not, the current one grows until sealing has caught up.
    pub fn may_add_growing(&self) -> bool {
        self.growing_count.load(Ordering::Relaxed) < GROWING_SEGMENTS
    }

    /// Whether readers hold so many views that a reply should not keep one while it waits.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        Arc::strong_count(&self.view_token) > self.capacity + READER_VIEWS / 4
    }

    /// The view of a segment, which may wait for the disk. `None` if the segment is discarded.
    pub fn open_view(&self, segment: &Arc<Segment>) -> Result<Option<Arc<View>>> {
        if let Some(view) = segment.view_if_open() {
            return Ok(Some(view));
        }
        let phase = segment.phase.lock();
        match segment.view.load_full() {
            None if !segment.is_discarded() => self.map_complete(segment, &phase).map(Some),
            view => Ok(view),
        }
    }

    /// The view of a segment that is not discarded, with its index in memory.
    pub fn open_indexed(&self, segment: &Arc<Segment>) -> Result<Arc<View>> {
        let view = self
            .open_view(segment)?
            .expect("only the caller discards segments");
        view.fetch_index().map_err(
            self.directory
                .failed(FileOperation::Read, FileName::Index(segment.id)),
        )?;
        Ok(view)
    }

    /// Moves the index of a segment from the heap to its file, unless that is done. All of the segment must be written.
    pub fn seal(&self, segment: &Arc<Segment>) -> Result<SealedSegment> {
        let mut phase = segment.phase.lock();
        let describe = |len| SealedSegment {
            id: segment.id,
            last: segment.last,
            len,
        };
        let (len, index) = match (&*phase, segment.view.load_full().as_deref()) {
            (Phase::Sealed { len }, _) => return Ok(describe(*len)),
            (Phase::Replayed { len, index }, _) => (*len, index.clone()),
            (
                Phase::Growing,
                Some(View {
                    log,
                    index: Index::Open(index),
                    ..
                }),
            ) => (log.bytes().len() as u64, index.clone()),
            (Phase::Growing, _) => unreachable!("a growing segment keeps its view"),
        };
        self.directory
            .open(FileName::Log(segment.id))?
            .truncate(len)?;
        SealedIndex::write(&self.directory, segment.id, &index.read())?;
        let was_growing = matches!(
            std::mem::replace(&mut *phase, Phase::Sealed { len }),
            Phase::Growing
        );
        self.growing_count
            .fetch_sub(was_growing.into(), Ordering::Relaxed);
        // Readers of the newest entries should not have to wait for a view. If it fails here, they meet the error.
        if !was_growing || self.map_complete(segment, &phase).is_err() {
            segment.view.store(None);
        }
        Ok(describe(len))
    }

    /// Closes the views that nobody has asked for since the last call.
    pub fn close_idle(&self) {
        let mut idle = Vec::new();
        self.cached.lock().retain(|segment| {
            let is_used = segment.used.swap(false, Ordering::Relaxed);
            idle.extend((!is_used).then(|| segment.clone()));
            is_used
        });
        idle.iter().for_each(|segment| segment.view.store(None));
    }

    /// Maps a segment that no longer grows. The caller holds the lock on its `phase`.
    fn map_complete(&self, segment: &Arc<Segment>, phase: &Phase) -> Result<Arc<View>> {
        let name = FileName::Log(segment.id);
        let view_limit = self.capacity + READER_VIEWS;
        if Arc::strong_count(&self.view_token) > view_limit {
            let message = format!("readers hold the limit of {view_limit} mapped segments");
            return Err(
                self.directory.failed(FileOperation::Map, name)(io::Error::new(
                    io::ErrorKind::OutOfMemory,
                    message,
                ))
                .into(),
            );
        }
        let file = self.directory.open(name)?;
        let (len, index) = match phase {
            Phase::Replayed { len, index } => (*len, Index::Open(index.clone())),
            Phase::Sealed { len } => (*len, Index::Sealed(self.open_index(segment, &file, *len)?)),
            Phase::Growing => unreachable!("a growing segment keeps its view"),
        };
        let view = self.set_view(segment, &file, file.map(len)?, index);
        if let Some(evicted) = self.cache(segment) {
            evicted.view.store(None);
        }
        Ok(view)
    }

    fn open_index(&self, segment: &Segment, file: &File, len: u64) -> Result<SealedIndex> {
        match SealedIndex::open(&self.directory, segment.id) {
            Err(error @ Error::Corrupt(_)) => {
                tracing::warn!("{error}; rebuilding the index from its segment");
                SealedIndex::write(&self.directory, segment.id, &scan(file, len)?)?;
                SealedIndex::open(&self.directory, segment.id)
            }
            opened => opened,
        }
    }

    fn set_view(&self, segment: &Segment, file: &File, log: Map, index: Index) -> Arc<View> {
        let tokens = [segment.view_token.clone(), self.view_token.clone()];
        let view = Arc::new(View {
            log,
            index,
            salt: file.salt,
            _tokens: tokens,
        });
        segment.view.store(Some(view.clone()));
        view
    }

    /// Adds a segment to the cache, and returns the one that it displaces.
    fn cache(&self, segment: &Arc<Segment>) -> Option<Arc<Segment>> {
        let mut cached = self.cached.lock();
        let mut evicted = None;
        if cached.len() >= self.capacity {
            let unused_index = cached
                .iter()
                .position(|other| !other.used.swap(false, Ordering::Relaxed));
            cached.rotate_left(unused_index.unwrap_or(0));
            evicted = cached.pop_front();
        }
        cached.push_back(segment.clone());
        evicted
    }
}
