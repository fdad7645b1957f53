//! Gives space back: drops segments with nothing live, and merges the survivors of neighbouring sparse ones.
//!
//! A merged segment takes its sources' place in the order, with each key's entries side by side. Entries keep their
//! ordinals, so no key's state changes, and the swap is one change of the manifest.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::LogMaintenance;
use super::survey::{Liveness, live_extents};
use crate::error::{Error, FileOperation, Result};
use crate::log::Catalog;
use crate::log::directory::{FileName, SegmentId};
use crate::log::disk::{Map, Second};
use crate::log::frame::{OVERHEAD_BYTES, RawFrame};
use crate::log::immutable_file::FileWriter;
use crate::log::index::{OpenIndex, SealedIndex};
use crate::log::manifest::SealedSegment;
use crate::log::segment::Segment;

/// A segment that consumers are still emptying is not worth copying until it has held steady for this long.
const STEADY_MS: u64 = 5000;
/// The most segments that one step reads.
const SOURCES: usize = 16;

/// Why a merge failed.
struct MergeError {
    error: Error,
    /// The source that could not be read, unless it was the output that failed.
    source: Option<SegmentId>,
}

impl<E: Into<Error>> From<E> for MergeError {
    fn from(error: E) -> Self {
        Self {
            error: error.into(),
            source: None,
        }
    }
}

impl LogMaintenance {
    /// Takes one step, if there is one worth taking, and says whether there was.
    pub fn compact(&mut self, state: &dyn Liveness, now_ms: u64) -> Result<bool> {
        if !self.surveys.dead.is_empty() {
            self.replace(
                &Vec::from_iter(self.surveys.dead.iter().copied()),
                None,
                state,
            )?;
            return Ok(true);
        }
        let catalog = self.storage.catalog.load_full();
        let Some(indexes) = self.choose(&catalog, now_ms) else {
            return Ok(false);
        };
        let sources = &catalog.listed[indexes];
        match self.merge(sources, state) {
            Ok(merged) => self.replace(
                &Vec::from_iter(sources.iter().map(|it| it.id)),
                Some(merged),
                state,
            )?,
            Err(MergeError {
                error,
                source: Some(id),
            }) => self.set_aside(id, error, now_ms)?,
            Err(MergeError {
                error,
                source: None,
            }) => return Err(error),
        }
        Ok(true)
    }

    /// The first run of neighbours that are sparse or small, if merging it frees space or files.
    fn choose(&self, catalog: &Catalog, now_ms: u64) -> Option<Range<usize>> {
        let sizes = self.storage.sizes;
        let is_urgent = self.storage.writer.space.is_full();
        let candidate = |segment: &SealedSegment| {
            let survey = self
                .surveys
                .by_segment
                .get(self.surveys.candidates.get(&segment.id)?)?;
            let is_steady = is_urgent || now_ms.abs_diff(survey.steady_since_ms) >= STEADY_MS;
            let is_sparse = survey.is_sparse(segment.len, is_urgent);
            (is_steady && (is_sparse || sizes.is_small_segment(segment.len)))
                .then_some((survey.live_bytes, is_sparse))
        };
        let segments = &self.manifest.segments;
        self.surveys
            .candidates
            .iter()
            .filter_map(|&id| catalog.find_listed(id))
            .find_map(|first| {
                let mut end = first;
                let mut output = 0;
                let mut frees_space = false;
                while let Some((live_bytes, is_sparse)) = segments.get(end).and_then(candidate)
                    && end - first < SOURCES
                    && (output + live_bytes <= sizes.compaction_output()
                        || end == first && !is_urgent)
                {
                    (end, output, frees_space) =
                        (end + 1, output + live_bytes, frees_space || is_sparse);
                }
                (frees_space || end - first > 1).then_some(first..end)
            })
    }

    /// Writes the live entries of `sources`, grouped by key, as a new segment with its index.
    fn merge(
        &self,
        sources: &[Arc<Segment>],
        state: &dyn Liveness,
    ) -> Result<SealedSegment, MergeError> {
        let directory = &self.storage.directory;
        let id = SegmentId {
            number: sources[0].id.number,
            generation: self.next_generation()?,
        };
        let attribute_to = |source| {
            move |error| MergeError {
                error,
                source: Some(source),
            }
        };
        let views = sources.iter().map(|segment| {
            self.storage
                .segments
                .open_indexed(segment)
                .map_err(attribute_to(segment.id))
        });
        let views = views.collect::<Result<Vec<_>, _>>()?;
        let mut extents = Vec::new();
        for (segment, view) in sources.iter().zip(&views) {
            extents.extend(
                live_extents(view, state)
                    .map(|(key, extent, live)| (key, extent, live, view, segment.id)),
            );
        }
        extents.sort_by_key(|extent| extent.0);

        let mut out = FileWriter::create(directory, FileName::Log(id))?;
        let mut index = OpenIndex::default();
        for (key, extent, live, view, source) in extents {
            let name = FileName::Log(source);
            for block in extent.blocks {
                let now = Second::now();
                let entries = extent
                    .offsets(block)
                    .iter()
                    .zip(0..)
                    .map(|(at, index)| (at.get(), block.ordinals().start + index));
                for (offset, ordinal) in entries.filter(|entry| live.contains(entry.1)) {
                    let frame = fetch_frame(&view.log, offset as usize, now).map_err(|cause| {
                        attribute_to(source)(
                            directory.failed(FileOperation::Read, name)(cause).into(),
                        )
                    })?;
                    let entry = frame.and_then(|frame| view.entry(frame, false));
                    let (head, payload) = entry
                        .filter(|(head, _)| (head.key, head.ordinal) == (key, ordinal))
                        .ok_or_else(|| {
                            attribute_to(source)(directory.describe_corruption(
                                name,
                                offset.into(),
                                "an entry fails its checksum",
                            ))
                        })?;
                    let start = out.frames.end();
                    out.frames
                        .push_entry(head, payload.len(), |out| out.extend_from_slice(payload));
                    index.push(head, start, out.frames.end());
                    out.drain()?;
                }
            }
        }
        let len = out.publish()?;
        if let Err(error) = SealedIndex::write(directory, id, &index) {
            directory.remove(FileName::Log(id))?;
            return Err(error.into());
        }
        Ok(SealedSegment {
            id,
            last: sources[sources.len() - 1].last,
            len,
        })
    }

    /// Puts `merged`, or nothing, in place of the `old` segments, whose IDs are sorted.
    fn replace(
        &mut self,
        old: &[SegmentId],
        merged: Option<SealedSegment>,
        state: &dyn Liveness,
    ) -> Result<()> {
        let is_old = |id: &SegmentId| old.binary_search(id).is_ok();
        let mut manifest = self.manifest.clone();
        manifest.segments.retain(|segment| !is_old(&segment.id));
        manifest.segments.extend(merged);
        manifest.segments.sort_by_key(|segment| segment.id);
        let fresh: Vec<_> = merged
            .iter()
            .flat_map(|it| [FileName::Log(it.id), FileName::Index(it.id)])
            .collect();
        state.settle();
        self.publish(manifest, &fresh)?;

        let generation = self.manifest.generation;
        let before = self.storage.catalog.load().listed.clone();
        let (retired, mut listed): (Vec<_>, Vec<_>) = before
            .iter()
            .cloned()
            .partition(|segment| is_old(&segment.id));
        if let Some(merged) = merged {
            listed.insert(
                listed.partition_point(|segment| segment.id < merged.id),
                Segment::sealed(merged),
            );
            self.surveys.request(merged.id);
        }
        let listed: Arc<[_]> = listed.into();
        self.storage.catalog.rcu(|catalog| Catalog {
            generation,
            listed: listed.clone(),
            recent: catalog.recent.clone(),
        });
        for segment in retired {
            self.surveys.forget(segment.id);
            self.removals.retire(segment, generation);
        }
        Ok(())
    }
}

/// Reads no more of a cold segment than the frame needs, so that commits never queue behind a large read.
fn fetch_frame(log: &Map, offset: usize, now: Second) -> io::Result<Option<RawFrame<'_>>> {
    let fetch = |range: Range<usize>| {
        if log.is_resident(range.clone(), now) {
            return Ok(());
        }
        log.request(range.clone());
        log.fetch(range)
    };
    fetch(offset..offset + OVERHEAD_BYTES)?;
    RawFrame::at(log.bytes(), offset)
        .map(|frame| fetch(offset..frame.end).map(|()| frame))
        .transpose()
}
