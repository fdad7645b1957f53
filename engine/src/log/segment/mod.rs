//! A log segment as readers see it: mapped and indexed on first use, and unmapped when idle.

mod source;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwapOption;
use parking_lot::{Mutex, RwLock};

pub use self::source::SegmentSource;
use super::directory::{File, SegmentId, SegmentNumber};
use super::disk::Map;
use super::frame::{EntryHead, Frame, RawFrame, Salt};
use super::immutable_file::visit_frames;
use super::index::{Extent, OpenIndex, SealedIndex};
use super::manifest::SealedSegment;
use crate::error::Result;
use crate::id::KeyId;

#[derive(Debug)]
pub struct Segment {
    pub id: SegmentId,
    /// The last segment number that it stands in for.
    pub last: SegmentNumber,
    /// Held while a view is being opened.
    phase: Mutex<Phase>,
    view: ArcSwapOption<View>,
    /// Every view holds a clone, so the reference count tells whether any map of the files is left.
    view_token: Arc<()>,
    used: AtomicBool,
    is_discarded: AtomicBool,
}

#[derive(Debug)]
enum Phase {
    /// The writer has, or had, it open. Its view is not closed before it is sealed.
    Growing,
    /// Recovery found it complete, with no index file.
    Replayed {
        len: u64,
        index: Arc<RwLock<OpenIndex>>,
    },
    Sealed {
        len: u64,
    },
}

/// An open segment.
#[derive(Debug)]
pub struct View {
    pub log: Map,
    pub index: Index,
    salt: Salt,
    /// The tokens of the segment and of its source. Last, so that they are dropped after the maps.
    _tokens: [Arc<()>; 2],
}

#[derive(Debug)]
pub enum Index {
    Open(Arc<RwLock<OpenIndex>>),
    Sealed(SealedIndex),
}

impl Segment {
    pub fn sealed(SealedSegment { id, last, len }: SealedSegment) -> Arc<Self> {
        Self::new(id, last, Phase::Sealed { len })
    }

    /// A complete segment of `len` bytes that has no index file yet.
    pub fn replayed(number: SegmentNumber, len: u64, index: OpenIndex) -> Arc<Self> {
        Self::new(
            number.into(),
            number,
            Phase::Replayed {
                len,
                index: Arc::new(RwLock::new(index)),
            },
        )
    }

    fn new(id: SegmentId, last: SegmentNumber, phase: Phase) -> Arc<Self> {
        Arc::new(Self {
            id,
            last,
            phase: Mutex::new(phase),
            view: None.into(),
            view_token: Arc::new(()),
            used: false.into(),
            is_discarded: false.into(),
        })
    }

    /// The view, if getting it needs no disk.
    pub fn view_if_open(&self) -> Option<Arc<View>> {
        if !self.used.load(Ordering::Relaxed) {
            self.used.store(true, Ordering::Relaxed);
        }
        self.view.load_full()
    }

    /// Whether its files are removed, or about to be. No reader needs any of its entries then.
    pub fn is_discarded(&self) -> bool {
        self.is_discarded.load(Ordering::Acquire)
    }

    /// Closes the segment for good. Returns true if no map of its files is left, so that they may be truncated.
    pub fn discard(&self) -> bool {
        let _phase = self.phase.lock();
        self.is_discarded.store(true, Ordering::Release);
        self.view.store(None);
        Arc::strong_count(&self.view_token) == 1
    }
}

/// Indexes the first `len` bytes of a segment.
pub fn scan(file: &File, len: u64) -> Result<OpenIndex> {
    let mut index = OpenIndex::default();
    visit_frames(file, len, |frame, offset, end| {
        if let Frame::Entry(head, _) = frame {
            index.push(head, offset, end);
        }
        Ok(())
    })?;
    Ok(index)
}

impl View {
    /// Brings the index into memory. A failed read is an error here, and a signal where the map is touched.
    pub fn fetch_index(&self) -> std::io::Result<()> {
        match &self.index {
            Index::Open(_) => Ok(()),
            Index::Sealed(index) => index.map.fetch(0..usize::MAX),
        }
    }

    pub fn with_extent<T>(&self, key: KeyId, visit: impl FnOnce(Extent<'_>) -> T) -> T {
        match &self.index {
            Index::Open(index) => visit(index.read().extent(key)),
            Index::Sealed(index) => visit(index.extent(key)),
        }
    }

    /// The entry in a frame of this segment, if the frame is valid. `verified` spares a checksum that just passed.
    #[inline(always)]
    pub fn entry<'a>(&self, frame: RawFrame<'a>, verified: bool) -> Option<(EntryHead, &'a [u8])> {
        match frame.decode() {
            Some(Frame::Entry(head, payload)) if verified || frame.is_intact(self.salt) => {
                Some((head, payload))
            }
            _ => None,
        }
    }
}
