//! Finds out how much of each segment is still live, by comparing its index with the keys' state.
//!
//! Nothing here is stored. A segment is surveyed once after a start, and again when it may have lost entries.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use roaring::RoaringTreemap;

use super::LogMaintenance;
use crate::error::{Error, Result};
use crate::id::KeyId;
use crate::log::directory::{SegmentId, SegmentNumber};
use crate::log::index::Extent;
use crate::log::ordinals::{Ordinal, Ordinals};
use crate::log::segment::{Index, Segment, View};

/// How long one round may spend on the sweep, and again on requested surveys.
const ROUND_DURATION: Duration = Duration::from_millis(50);
/// How long a segment that could not be read is set aside. The delay doubles with each failure.
const RETRY_DELAY_MS: RangeInclusive<u64> = 10_000..=3_600_000;

/// Tells storage which entries are live.
pub trait Liveness {
    /// The key's live entries within `range`. None, if the key is gone.
    fn live(&self, key: KeyId, range: Range<Ordinal>) -> Ordinals;
    /// Waits until every deletion that `live` has reported is staged.
    fn settle(&self);
}

#[derive(Default)]
pub struct UsageTracker {
    pub by_segment: HashMap<SegmentId, SegmentUsage>,
    /// The segments with nothing live.
    pub dead: BTreeSet<SegmentId>,
    /// The other segments that may be worth merging.
    pub candidates: BTreeSet<SegmentId>,
    /// New and set-aside segments, by the time in milliseconds from which they are to be surveyed.
    requested: BTreeSet<(u64, SegmentId)>,
    /// A superset of the keys with live entries in surveyed segments. The deletions of other keys start no sweep.
    keys: RoaringTreemap,
    /// The keys that have lost entries since the sweep began.
    next_sweep_keys: RoaringTreemap,
    sweep: Sweep,
}

/// A pass over the segments in order, for keys that have lost entries. It may take several rounds.
#[derive(Default)]
struct Sweep {
    /// The keys that may have lost entries in the segments from `next` on. The sweep ends when there is none.
    keys: RoaringTreemap,
    /// Those of `keys` that no survey has found live since the sweep began.
    unseen_keys: RoaringTreemap,
    next: SegmentNumber,
}

#[derive(Default)]
pub struct SegmentUsage {
    pub live_bytes: u64,
    /// The keys that have live entries here.
    keys: RoaringTreemap,
    /// Since when, and from what size, the segment has lost less than a tenth of its live bytes.
    pub steady_since_ms: u64,
    steady_bytes: u64,
    /// The reads of the segment that have failed.
    failure_count: u32,
    /// It is not merged before it has been surveyed again.
    is_set_aside: bool,
}

/// Visits each key's extent in a sealed segment, with those of its entries that are live.
pub fn live_extents<'a>(
    view: &'a View,
    state: &'a dyn Liveness,
) -> impl Iterator<Item = (KeyId, Extent<'a>, Ordinals)> {
    let Index::Sealed(index) = &view.index else {
        unreachable!("the manifest lists only sealed segments")
    };
    index.extents().filter_map(|extent| {
        let first = extent.blocks.first()?;
        let last = extent.blocks.last()?;
        let live = state.live(first.key(), first.ordinals().start..last.ordinals().end);
        (!live.is_empty()).then_some((first.key(), extent, live))
    })
}

impl UsageTracker {
    /// Requests the first survey of the segments that a start finds. Those that are listed later go ahead of them.
    pub fn new(ids: impl Iterator<Item = SegmentId>) -> Self {
        Self {
            requested: ids.map(|id| (1, id)).collect(),
            ..Self::default()
        }
    }

    pub fn request(&mut self, id: SegmentId) {
        self.requested.insert((0, id));
    }

    pub fn forget(&mut self, id: SegmentId) {
        self.by_segment.remove(&id);
        self.dead.remove(&id);
        self.candidates.remove(&id);
    }
}

impl LogMaintenance {
    /// Surveys segments that need it, for a bounded time. Returns whether any key had lost entries since the last
    /// round.
    pub fn survey(&mut self, state: &dyn Liveness, now_ms: u64) -> Result<bool> {
        let keys_with_deletes = self.storage.writer.take_keys_with_deletes();
        self.surveys.next_sweep_keys |= &keys_with_deletes & &self.surveys.keys;
        self.continue_sweep(state, now_ms)?;

        let catalog = self.storage.catalog.load_full();
        let start_time = Instant::now();
        while let Some((due_ms, id)) = self
            .surveys
            .requested
            .first()
            .copied()
            .filter(|&(due_ms, _)| due_ms <= now_ms)
            && start_time.elapsed() <= ROUND_DURATION
        {
            self.surveys.requested.remove(&(due_ms, id));
            if let Some(index) = catalog.find_listed(id) {
                self.surveys.by_segment.entry(id).or_default().is_set_aside = false;
                self.survey_segment(&catalog.listed[index], state, now_ms)?;
            }
        }
        Ok(!keys_with_deletes.is_empty())
    }

    /// Whether another call of [`survey`](Self::survey) would find work that is left from the last.
    pub fn has_survey_backlog(&self, now_ms: u64) -> bool {
        let UsageTracker {
            sweep,
            next_sweep_keys,
            requested,
            ..
        } = &self.surveys;
        !sweep.keys.is_empty()
            || !next_sweep_keys.is_empty()
            || requested.first().is_some_and(|it| it.0 <= now_ms)
    }

    /// Leaves a segment that could not be read as it is, until a later survey. Returns the `error` only if it has
    /// consequences for the whole engine.
    pub(super) fn set_aside(&mut self, id: SegmentId, error: Error, now_ms: u64) -> Result<()> {
        self.surveys.candidates.remove(&id);
        let survey = self.surveys.by_segment.entry(id).or_default();
        if !std::mem::replace(&mut survey.is_set_aside, true) {
            let delay_ms =
                (RETRY_DELAY_MS.start() << survey.failure_count.min(16)).min(*RETRY_DELAY_MS.end());
            survey.failure_count += 1;
            self.surveys
                .requested
                .insert((now_ms.saturating_add(delay_ms), id));
            tracing::error!(
                "{error}; compaction leaves the segment as it is for {} seconds",
                delay_ms / 1000
            );
        }
        match error {
            Error::Storage(cause) if cause.is_fatal() || cause.is_full() => Err(cause.into()),
            _ => Ok(()),
        }
    }

    fn continue_sweep(&mut self, state: &dyn Liveness, now_ms: u64) -> Result<()> {
        if self.surveys.sweep.keys.is_empty() {
            let keys = std::mem::take(&mut self.surveys.next_sweep_keys);
            self.surveys.sweep = Sweep {
                unseen_keys: keys.clone(),
                keys,
                next: SegmentNumber::FIRST,
            };
        }
        let listed = self.storage.catalog.load().listed.clone();
        let start_time = Instant::now();
        // A merged segment that straddles `next` is newer than the sweep, and so is its survey.
        for segment in
            &listed[listed.partition_point(|segment| segment.id.number < self.surveys.sweep.next)..]
        {
            let UsageTracker {
                sweep, by_segment, ..
            } = &mut self.surveys;
            if sweep.keys.is_empty() {
                break;
            }
            if by_segment
                .get(&segment.id)
                .is_some_and(|survey| !survey.keys.is_disjoint(&sweep.keys))
            {
                sweep.next = segment.last.next();
                let intact_keys = self.survey_segment(segment, state, now_ms)?;
                self.surveys.sweep.keys -= intact_keys;
                if start_time.elapsed() > ROUND_DURATION {
                    return Ok(());
                }
            }
        }
        self.surveys.keys -= std::mem::take(&mut self.surveys.sweep).unseen_keys;
        Ok(())
    }

    /// Surveys a listed segment, and returns the keys that have lost no entry in any later one.
    fn survey_segment(
        &mut self,
        segment: &Arc<Segment>,
        state: &dyn Liveness,
        now_ms: u64,
    ) -> Result<RoaringTreemap> {
        let id = segment.id;
        let view = match self.storage.segments.open_indexed(segment) {
            Ok(view) => view,
            Err(error) => {
                return self
                    .set_aside(id, error, now_ms)
                    .map(|()| RoaringTreemap::new());
            }
        };
        let surveys = &mut self.surveys;
        let survey = surveys.by_segment.entry(id).or_default();
        let intact_keys = survey.update(&view, state, now_ms);
        surveys.keys |= &survey.keys;
        surveys.sweep.unseen_keys -= &survey.keys;
        surveys.candidates.remove(&id);
        let len = view.log.bytes().len() as u64;
        if survey.live_bytes == 0 {
            surveys.dead.insert(id);
        } else if !survey.is_set_aside
            && (survey.is_sparse(len, true) || self.storage.sizes.is_small_segment(len))
        {
            surveys.candidates.insert(id);
        }
        Ok(intact_keys)
    }
}

impl SegmentUsage {
    /// Whether merging a segment of `len` bytes frees enough of it. Less is enough if the space `is_urgent`.
    pub fn is_sparse(&self, len: u64, is_urgent: bool) -> bool {
        let live_tenths = if is_urgent { 9 } else { 5 };
        self.live_bytes * 10 <= len * live_tenths && len - self.live_bytes > 64
    }

    /// Returns the keys that have lost no entry in any later segment.
    fn update(&mut self, view: &View, state: &dyn Liveness, now_ms: u64) -> RoaringTreemap {
        let mut intact_keys = RoaringTreemap::new();
        self.live_bytes = 0;
        self.keys.clear();
        for (key, extent, live) in live_extents(view, state) {
            self.keys.insert(key.0);
            if live.has_dense_members() {
                intact_keys.insert(key.0);
            }
            let shares = extent
                .blocks
                .iter()
                .map(|it| (it.bytes() * live.count(it.ordinals())).div_ceil(it.len().max(1)));
            self.live_bytes += shares.sum::<u64>();
        }
        self.keys.optimize();
        if self.steady_bytes == 0 || self.live_bytes < self.steady_bytes / 10 * 9 {
            (self.steady_since_ms, self.steady_bytes) = (now_ms, self.live_bytes);
        }
        intact_keys
    }
}
