//! Removes the files that the manifest no longer names, once no reader and no backup needs them.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashSet;

use super::LogMaintenance;
use crate::error::Result;
use crate::log::Storage;
use crate::log::directory::FileName;
use crate::log::read::Pin;
use crate::log::segment::Segment;

/// After this long, a round starts on no further file.
const ROUND_DURATION: Duration = Duration::from_millis(100);
/// About as many segments as can be removed at a limited rate in half a minute.
const RATE_LIMITED_REMOVALS: usize = 128;
/// How much of a removed file is freed at a time. The least takes about as long as a small sync.
const FREEING_BYTES: RangeInclusive<u64> = 256 << 10..=4 << 20;

/// A segment that is out of the catalog, and may still be in that of a cursor.
pub struct RetiredSegment {
    segment: Arc<Segment>,
    /// The generation of the first catalog without it.
    generation: u64,
    /// A pin that was found to need it.
    blocker: Option<Pin>,
}

/// The files that wait to be removed.
#[derive(Default)]
pub struct Removals {
    segments: VecDeque<RetiredSegment>,
    /// Files that no cursor reads.
    pub files: VecDeque<FileName>,
}

impl Removals {
    pub fn retire(&mut self, segment: Arc<Segment>, generation: u64) {
        self.segments.push_back(RetiredSegment {
            segment,
            generation,
            blocker: None,
        });
    }
}

impl LogMaintenance {
    /// Removes obsolete files for a bounded time. Returns whether more may be ready to go.
    pub fn remove_obsolete(&mut self) -> Result<bool> {
        let storage = self.storage.clone();
        // A backup that starts after this check reads a manifest that names none of these files.
        if self.removals.segments.is_empty() && self.removals.files.is_empty()
            || storage.directory.disk.is_backup_running()
        {
            return Ok(false);
        }
        let start_time = Instant::now();
        while let Some(&name) = self.removals.files.front() {
            // A file whose removal fails stays at the back, so that it does not hold up the others.
            self.removals.files.rotate_left(1);
            self.remove_file(name, true)?;
            self.removals.files.pop_back();
            if start_time.elapsed() > ROUND_DURATION {
                return Ok(true);
            }
        }
        let pins = storage.pins.list_older(self.manifest.generation);
        storage
            .pins
            .blocking
            .lock()
            .retain(|pin| pins.contains(pin));
        for _ in 0..self.removals.segments.len() {
            // The segment moves to the back, where it stays if it is pinned or its removal fails.
            self.removals.segments.rotate_left(1);
            let retired = self
                .removals
                .segments
                .back_mut()
                .expect("the queue is not empty");
            if retired
                .blocker
                .as_ref()
                .is_some_and(|pin| pins.contains(pin))
            {
                continue;
            }
            retired.blocker = retired.find_blocker(&storage, &pins);
            if retired.blocker.is_none() {
                let id = retired.segment.id;
                let is_unmapped = retired.segment.discard();
                self.remove_file(FileName::Index(id), is_unmapped)?;
                self.remove_file(FileName::Log(id), is_unmapped)?;
                self.removals.segments.pop_back();
            }
            if start_time.elapsed() > ROUND_DURATION {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Removes a file at a limited rate, unless it may be mapped, or the space is needed, or too much of it is waiting.
    fn remove_file(&self, name: FileName, is_unmapped: bool) -> Result<()> {
        let Storage {
            writer, directory, ..
        } = &*self.storage;
        let is_urgent =
            writer.space.is_full() || self.removals.segments.len() > RATE_LIMITED_REMOVALS;
        // Large commits notice a large step less, and their writers need the space back sooner.
        let step_bytes =
            (16 * writer.recent_commit_bytes()).clamp(*FREEING_BYTES.start(), *FREEING_BYTES.end());
        Ok(if is_urgent || !is_unmapped {
            directory.remove(name)
        } else {
            directory.remove_rate_limited(name, step_bytes)
        }?)
    }
}

impl RetiredSegment {
    /// Flags each of `pins` that needs an entry of the segment as blocking, and returns one of them.
    fn find_blocker(&self, storage: &Storage, pins: &HashSet<Pin>) -> Option<Pin> {
        let generations = self.segment.id.generation..self.generation;
        let mut blockers: Vec<&Pin> = pins
            .iter()
            .filter(|pin| generations.contains(&pin.generation))
            .collect();
        if blockers.is_empty() || self.segment.is_discarded() {
            return None;
        }
        // If the index cannot be read, every cursor that knows the segment may need it.
        if let Ok(view) = storage.segments.open_indexed(&self.segment) {
            blockers
                .retain(|pin| view.with_extent(pin.key, |extent| extent.overlaps(&pin.ordinals)));
        }
        storage
            .pins
            .blocking
            .lock()
            .extend(blockers.iter().copied().cloned());
        blockers.pop().cloned()
    }
}
