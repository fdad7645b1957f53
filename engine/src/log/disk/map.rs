//! A read-only map of an append-only file, which can tell whether reading it would wait for the disk.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::time::{ClockId, clock_gettime};

use crate::cache;
use crate::limits::RESIDENCY_CHUNK_BYTES;

/// A second of the monotonic clock. Bytes seen in memory are trusted to stay there until it ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Second(u32);

impl Second {
    pub fn now() -> Self {
        Self(clock_gettime(ClockId::MonotonicCoarse).tv_sec as u32 + 1)
    }
}

#[derive(Debug)]
pub struct Map {
    raw: MmapRaw,
    /// The bytes below this offset are written, and never change.
    readable: AtomicUsize,
    /// For each chunk, the last second in which it was seen in memory.
    resident: Box<[AtomicU32]>,
}

impl Map {
    /// Maps `capacity` bytes, of which the file has `readable` so far.
    pub fn new(fd: BorrowedFd<'_>, readable: u64, capacity: u64) -> io::Result<Self> {
        let capacity = capacity.max(readable) as usize;
        Ok(Self {
            raw: MmapOptions::new()
                .len(capacity)
                .map_raw_read_only(fd.as_raw_fd())?,
            readable: AtomicUsize::new(readable as usize),
            resident: (0..capacity.div_ceil(RESIDENCY_CHUNK_BYTES))
                .map(|_| AtomicU32::new(0))
                .collect(),
        })
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `readable` is within the map and the file, and the engine neither changes nor cuts bytes below it.
        // Other writers are kept out by the lock on the directory.
        unsafe {
            std::slice::from_raw_parts(self.raw.as_ptr(), self.readable.load(Ordering::Acquire))
        }
    }

    /// The offset up to which the file can grow within the map.
    pub fn capacity(&self) -> u64 {
        self.raw.len() as u64
    }

    /// Declares the file written up to `end`.
    pub fn extend(&self, end: u64) {
        assert!(
            end as usize <= self.raw.len(),
            "the writer checks the capacity"
        );
        self.readable.store(end as usize, Ordering::Release);
    }

    /// Whether all of `range` is in memory. The kernel is asked about a chunk at most once a second.
    #[inline]
    pub fn is_resident(&self, range: Range<usize>, now: Second) -> bool {
        self.chunks(range).all(|chunk| {
            self.resident[chunk].load(Ordering::Relaxed) == now.0 || self.probe(chunk, now)
        })
    }

    #[cold]
    fn probe(&self, chunk: usize, now: Second) -> bool {
        let bytes = &self.bytes()[self.span(chunk..chunk + 1)];
        // One flag per page of the least page size. Those that the kernel does not fill stay set.
        let mut pages = [1; RESIDENCY_CHUNK_BYTES / 4096];
        // SAFETY: `bytes` is mapped and starts on a page boundary, and `pages` has room for each of its pages.
        let failed = unsafe {
            libc::mincore(
                bytes.as_ptr().cast_mut().cast(),
                bytes.len(),
                pages.as_mut_ptr(),
            )
        } != 0;
        let resident = !failed && pages.iter().all(|page| page & 1 == 1);
        if resident {
            self.resident[chunk].store(now.0, Ordering::Relaxed);
        }
        resident
    }

    /// Asks the processor for the first cache lines at `offset`. It never touches the disk.
    #[inline]
    pub fn preload(&self, offset: usize) {
        cache::prefetch_bytes(self.raw.as_ptr().wrapping_add(offset), 128);
    }

    /// Starts reading just `range` from disk, without waiting. This is for short ranges: the kernel reads them into
    /// single pages, at ten times the cost per byte of what it reads ahead of a [`fetch`](Self::fetch) by itself.
    pub fn request(&self, range: Range<usize>) {
        // The kernel reads at most its read-ahead window for one call, so ask chunk by chunk.
        for chunk in self.chunks(range) {
            let span = self.span(chunk..chunk + 1);
            // Only a hint: `fetch` reports what fails.
            let _ = self
                .raw
                .advise_range(Advice::WillNeed, span.start, span.len());
        }
    }

    /// Waits until `range` is in memory. A failed read is an error here, where touching the page would be a signal.
    pub fn fetch(&self, range: Range<usize>) -> io::Result<()> {
        let chunks = self.chunks(range);
        let span = self.span(chunks.clone());
        if !span.is_empty() {
            self.raw
                .advise_range(Advice::PopulateRead, span.start, span.len())
                .map_err(explain_populate_error)?;
        }
        let now = Second::now();
        chunks.for_each(|chunk| self.resident[chunk].store(now.0, Ordering::Relaxed));
        Ok(())
    }

    #[inline]
    fn chunks(&self, range: Range<usize>) -> Range<usize> {
        range.start / RESIDENCY_CHUNK_BYTES
            ..range
                .end
                .min(self.bytes().len())
                .div_ceil(RESIDENCY_CHUNK_BYTES)
    }

    fn span(&self, chunks: Range<usize>) -> Range<usize> {
        chunks.start * RESIDENCY_CHUNK_BYTES
            ..(chunks.end * RESIDENCY_CHUNK_BYTES).min(self.bytes().len())
    }
}

/// The range is page-aligned and readable, so `EINVAL` means that the kernel does not know the advice.
fn explain_populate_error(cause: io::Error) -> io::Error {
    match cause.raw_os_error() {
        Some(libc::EINVAL) => io::Error::new(
            io::ErrorKind::Unsupported,
            "the kernel does not support MADV_POPULATE_READ; Linux 5.14 or later is required",
        ),
        Some(libc::EFAULT) => {
            io::Error::other("the device failed to read it, or the file was truncated")
        }
        _ => cause,
    }
}
