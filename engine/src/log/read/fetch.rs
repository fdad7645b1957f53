//! Bringing cold parts of a segment into memory: for a reader that waits, or ahead of one.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::{FileOperation, Result};
use crate::limits::{READ_AHEAD_FETCHES, READ_STRIDE_BYTES};
use crate::log::directory::FileName;
use crate::log::segment::{Segment, SegmentSource};
use crate::signal::Signal;

/// The disk reads that an operation needs. They hold no lock, so any thread can do them.
pub struct Fetch {
    pub(super) source: Arc<SegmentSource>,
    pub(super) segment: Arc<Segment>,
    /// The parts of the log to read. With none, it is the index that is needed.
    pub(super) needed: Vec<Range<usize>>,
}

impl Fetch {
    pub fn run(&self) -> Result<()> {
        let directory = &self.source.directory;
        let id = self.segment.id;
        let Some(view) = self.source.open_view(&self.segment)? else {
            return Ok(());
        };
        if self.needed.is_empty() {
            view.fetch_index()
                .map_err(directory.failed(FileOperation::Read, FileName::Index(id)))?;
        }
        let short = self
            .needed
            .iter()
            .filter(|range| range.len() < READ_STRIDE_BYTES / 4);
        short.for_each(|range| view.log.request(range.clone()));
        for range in &self.needed {
            view.log
                .fetch(range.clone())
                .map_err(directory.failed(FileOperation::Read, FileName::Log(id)))?;
        }
        Ok(())
    }
}

/// Fetches that nobody waits for yet.
#[derive(Default)]
pub struct ReadAhead {
    queue: Mutex<VecDeque<Fetch>>,
    pub requested: Signal,
}

impl ReadAhead {
    /// If the disk is too far behind, the fetch is dropped, and left to the reader.
    pub(super) fn post(&self, fetch: Fetch) {
        let mut queue = self.queue.lock();
        if queue.len() < READ_AHEAD_FETCHES {
            queue.push_back(fetch);
        }
        drop(queue);
        self.requested.raise();
    }

    /// Does all that was posted. A failure is left for the reader to meet.
    pub fn run(&self) {
        std::iter::from_fn(|| self.queue.lock().pop_front()).for_each(|fetch| _ = fetch.run());
    }
}
