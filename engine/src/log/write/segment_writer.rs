//! The end of one append-only file: the log's or the journal's current segment.

use std::io;
use std::sync::{Arc, LazyLock};

use crate::error::{FileOperation, StorageError};
use crate::limits::{SizeLimits, ZERO_FILL_BYTES, ZERO_FILL_COMMIT_BYTES, ZERO_FILL_COMMITS};
use crate::log::directory::{File, FileName, SegmentNumber};
use crate::log::frame::FrameBuffer;
use crate::log::index::IndexedEntry;
use crate::log::manifest::Position;
use crate::log::segment::{Index, View};

static ZEROS: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; *ZERO_FILL_BYTES.end()]);

/// One of the two files that a commit can be in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogKind {
    Log,
    Journal,
}

impl LogKind {
    pub const BOTH: [Self; 2] = [Self::Log, Self::Journal];

    pub fn file(self, number: SegmentNumber) -> FileName {
        match self {
            Self::Log => FileName::Log(number.into()),
            Self::Journal => FileName::Journal(number),
        }
    }

    /// The inverse of [`file`](Self::file).
    pub fn number_of(self, name: FileName) -> Option<SegmentNumber> {
        match name {
            FileName::Log(id) if self == Self::Log && id.generation == 0 => Some(id.number),
            FileName::Journal(number) if self == Self::Journal => Some(number),
            _ => None,
        }
    }
}

pub struct SegmentWriter {
    number: SegmentNumber,
    file: Arc<File>,
    /// How readers see a log segment. Nobody reads the journal.
    pub(super) view: Option<Arc<View>>,
    /// Staged and not yet written.
    pub(super) frames: FrameBuffer,
    allocated: u64,
    /// The file's blocks have been written up to here, if only with zeros.
    zero_filled_end: u64,
    pub(super) rolls_early: bool,
    /// The next segment, which exists durably.
    pub(super) preallocated: Option<Box<SegmentWriter>>,
}

/// Staged bytes on their way to a file.
pub struct PendingWrite {
    pub file: Arc<File>,
    view: Option<Arc<View>>,
    offset: u64,
    pub bytes: Vec<u8>,
    /// How many zeros to write after them.
    pub zero_fill_bytes: usize,
}

/// The growth of a file, planned under the log's mutex and run without it.
pub struct Allocation {
    file: Arc<File>,
    len: u64,
}

impl Allocation {
    pub fn run(&self) -> Result<(), StorageError> {
        self.file.allocate(self.len)
    }
}

impl SegmentWriter {
    pub fn new(at: Position, file: File, view: Option<Arc<View>>) -> Self {
        Self {
            number: at.segment,
            frames: FrameBuffer::new(at.offset, file.salt),
            file: Arc::new(file),
            view,
            allocated: at.offset,
            zero_filled_end: at.offset,
            rolls_early: false,
            preallocated: None,
        }
    }

    pub fn position(&self) -> Position {
        Position {
            segment: self.number,
            offset: self.frames.end(),
        }
    }

    pub fn get_missing_preallocation(&self) -> Option<SegmentNumber> {
        Some(self.number.next()).filter(|&next| self.preallocated.is_none() && next != self.number)
    }

    /// The current file, and the preallocated one if there is one.
    pub fn list_files(&self) -> impl Iterator<Item = Arc<File>> {
        [self]
            .into_iter()
            .chain(self.preallocated.as_deref())
            .map(|segment_writer| segment_writer.file.clone())
    }

    /// Whether `bytes` more, and the headroom, can be written without running out of space.
    #[inline]
    pub fn has_room(&self, bytes: u64, sizes: SizeLimits) -> bool {
        self.frames.end() + bytes + sizes.headroom_bytes() <= self.allocated
    }

    /// The allocation that gives the file room for `bytes` more, unless it has that.
    pub fn plan_allocation(&self, bytes: u64, sizes: SizeLimits) -> Option<Allocation> {
        let len = (self.frames.end() + bytes + sizes.headroom_bytes())
            .next_multiple_of(sizes.allocation_step());
        (!self.has_room(bytes, sizes)).then(|| Allocation {
            file: self.file.clone(),
            len,
        })
    }

    /// Notes an allocation that has succeeded, if it was for this file or the preallocated one.
    pub fn record_allocation(&mut self, allocation: &Allocation) {
        if Arc::ptr_eq(&self.file, &allocation.file) {
            self.allocated = self.allocated.max(allocation.len);
        } else if let Some(preallocated) = &mut self.preallocated {
            preallocated.record_allocation(allocation);
        }
    }

    /// Lets readers find `entries`, whose offsets count from `base_offset` of the segment.
    #[inline]
    pub fn index_entries(&self, entries: &[IndexedEntry], base_offset: u64) {
        if let Some(View {
            index: Index::Open(index),
            ..
        }) = self.view.as_deref()
            && !entries.is_empty()
        {
            index.write().extend(entries, base_offset);
        }
    }

    /// Takes what is staged, leaving the `empty` buffer in its place.
    pub fn take(&mut self, empty: Vec<u8>) -> PendingWrite {
        let offset = self.frames.offset;
        let bytes = std::mem::replace(&mut self.frames.bytes, empty);
        self.frames.offset += bytes.len() as u64;
        PendingWrite {
            file: self.file.clone(),
            view: self.view.clone(),
            offset,
            bytes,
            zero_fill_bytes: 0,
        }
    }

    /// How many zeros should follow a commit of `bytes` that was just taken.
    ///
    /// The first write to an allocated block changes the file's metadata too, which doubles the cost of a small sync.
    /// So one small commit pays that for the many that follow it. Large commits would gain less than the zeros cost.
    pub fn plan_zero_fill(&mut self, bytes: usize) -> usize {
        let end = self.frames.end();
        if end <= self.zero_filled_end || bytes > ZERO_FILL_COMMIT_BYTES {
            return 0;
        }
        let requested =
            (bytes * ZERO_FILL_COMMITS).clamp(*ZERO_FILL_BYTES.start(), *ZERO_FILL_BYTES.end());
        self.zero_filled_end = (end + requested as u64).min(self.allocated).max(end);
        (self.zero_filled_end - end) as usize
    }
}

impl PendingWrite {
    /// Writes the bytes, and lets readers see them.
    pub fn write(&self) -> Result<(), StorageError> {
        let end = self.offset + self.bytes.len() as u64;
        // Admission keeps commits within the map. Should one pass it, nothing of it is written, and a restart succeeds.
        if self
            .view
            .as_ref()
            .is_some_and(|view| end > view.log.capacity())
        {
            return Err(self
                .file
                .describe_failure(FileOperation::Write, io::ErrorKind::FileTooLarge.into()));
        }
        self.file.write_at(&self.bytes, self.offset)?;
        if self.zero_fill_bytes > 0 {
            self.file.write_at(&ZEROS[..self.zero_fill_bytes], end)?;
        }
        if let Some(view) = &self.view {
            view.log.extend(end);
        }
        Ok(())
    }
}
