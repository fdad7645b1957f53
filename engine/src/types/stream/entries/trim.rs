//! TrimPlan: removing a stream's oldest entries.

use std::ops::Range;
use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::pending_walk::{PendingWalk, WalkItem};
use super::references::{Acknowledgements, References};
use crate::error::Result;
use crate::id::{EntryId, Key};
use crate::log::ordinals::{Ordinal, Ordinals};
use crate::transaction::{LockedObject, SpaceEstimate, Txn};
use crate::types::stream::state::trim_scan::{ScanProgress, ScanStart, TrimScan};

/// The bound of a trim.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Threshold {
    /// Removes entries until the stream has at most this many.
    MaxLen(u64),
    /// Removes the entries below this ID.
    MinId(EntryId),
}

/// The parameters of a trim.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Trim {
    /// The bound.
    pub threshold: Threshold,
    /// Removes only whole blocks (see [`StreamDefaults`](crate::StreamDefaults)), which saves records.
    /// It applies only with [`References::Keep`].
    pub approximate: bool,
    /// The maximum number of entries to remove, rounded down to a block boundary.
    pub limit: Option<u64>,
    /// How entries that groups still reference are treated.
    pub references: References,
}

impl From<Threshold> for Trim {
    fn from(threshold: Threshold) -> Self {
        Self {
            threshold,
            approximate: false,
            limit: None,
            references: References::Keep,
        }
    }
}

/// The range that a trim may remove, and the bounds on its work.
pub(super) struct TrimRequest {
    /// The cached scan that covers `range`.
    pub start: ScanStart,
    pub range: Range<Ordinal>,
    /// The maximum number of entries to remove.
    pub quota: u64,
    pub references: References,
    /// The maximum number of pending entries, and of ranges between them, to visit.
    pub max_visits: u64,
}

/// A trim that is planned and not yet applied.
#[derive(Default)]
pub(super) struct TrimPlan {
    ranges: SmallVec<Range<Ordinal>, 1>,
    pub count: u64,
    bytes: u64,
    /// Pending IDs that are removed with their entries.
    unreferenced: Acknowledgements,
    /// The number of removed entries that a group has not consumed.
    unconsumed_count: u64,
    /// Whether the trim would also remove an entry appended after the plan.
    pub reaches_end: bool,
    /// Whether planning stopped at `max_visits`.
    pub is_partial: bool,
    scan_progress: Option<ScanProgress>,
}

impl TrimPlan {
    pub fn get_reservation(&self) -> SpaceEstimate {
        if self.count == 0 {
            SpaceEstimate::default()
        } else {
            SpaceEstimate::for_records(
                self.ranges.len() as u64 * 20 + self.unreferenced.count_bytes(),
            )
        }
    }

    fn add_range(&mut self, live: &Ordinals, range: Range<Ordinal>) {
        let count = live.count(range.clone());
        self.count += count;
        match self.ranges.last_mut() {
            _ if count == 0 => {}
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.ranges.push(range),
        }
    }
}

pub fn trim_stream(txn: &mut Txn<'_>, key: Key<'_>, trim: Trim) -> Result<u64> {
    let Some(mut stream) = txn.find_stream(key)? else {
        return Ok(0);
    };
    let plan = stream.plan_trim(&trim, 0)?;
    stream.reserve_and_apply_trim(plan)
}

impl LockedObject<'_, '_> {
    /// Plans `trim` as if `incoming_count` more entries had been added.
    pub(super) fn plan_trim(&self, trim: &Trim, incoming_count: u64) -> Result<TrimPlan> {
        let live = self.stream().locator.live();
        let (mut bound, quota) = match trim.threshold {
            Threshold::MaxLen(max_len) => (
                live.end(),
                (live.len() + incoming_count).saturating_sub(max_len),
            ),
            Threshold::MinId(id) => (self.find_trim_ordinal(id)?, u64::MAX),
        };
        if trim.references != References::Acknowledged {
            bound = bound.min(live.select(quota));
        }
        let reaches_end = bound == live.end() && quota > 0;
        let block_entries = self
            .write_context
            .context
            .stream_defaults
            .load()
            .trim_block_entries;
        let block_start = |ordinal: Ordinal| Ordinal(ordinal.0 - ordinal.0 % block_entries);
        if trim.approximate && trim.references == References::Keep && bound < live.end() {
            bound = block_start(bound);
        }
        if let Some(limit) = trim.limit.filter(|&limit| limit < live.len()) {
            bound = bound.min(block_start(live.select(limit)));
        }
        let mut plan = self.plan_trim_request(TrimRequest {
            start: ScanStart::FirstEntry,
            range: Ordinal(0)..bound,
            quota,
            references: trim.references,
            max_visits: u64::MAX,
        })?;
        plan.reaches_end = reaches_end && plan.count < quota;
        plan.reaches_end |= reaches_end && trim.approximate;
        Ok(plan)
    }

    pub(super) fn plan_trim_request(&self, request: TrimRequest) -> Result<TrimPlan> {
        let live = self.stream().locator.live();
        let mut plan = TrimPlan::default();
        let first = live.iter_from(request.range.start).next();
        let Some(first) = first.filter(|&first| first < request.range.end && request.quota > 0)
        else {
            return Ok(plan);
        };
        let range = first
            ..request
                .range
                .end
                .min(find_quota_end(live, first, request.quota));
        match self
            .get_group_set()?
            .and_then(|groups| Some((groups, groups.find_slowest()?)))
        {
            None => plan.add_range(live, range),
            Some((groups, slowest)) => {
                let mut cursor = self.cursor();
                let first_unread = self.find_first_unread(slowest, &mut cursor)?;
                if request.references == References::Acknowledged {
                    let walk = PendingWalk::new(
                        self,
                        groups,
                        cursor,
                        first..request.range.end.min(first_unread),
                    );
                    self.plan_acknowledged(walk, &request, &mut plan)?;
                } else {
                    let walk = PendingWalk::new(self, groups, cursor, range);
                    self.plan_unconditional(walk, first_unread, &request, &mut plan)?;
                }
            }
        }
        plan.bytes = self.measure_ranges(&plan.ranges)?;
        Ok(plan)
    }

    /// Selects all entries of `walk`, and counts those that a group has not consumed.
    fn plan_unconditional(
        &self,
        mut walk: PendingWalk<'_, '_>,
        first_unread: Ordinal,
        request: &TrimRequest,
        plan: &mut TrimPlan,
    ) -> Result<()> {
        let start = walk.remaining.start;
        for _ in 0..request.max_visits {
            match walk.next_item()? {
                None => break,
                Some(WalkItem::NotPending(_)) => {}
                Some(WalkItem::Pending(id, ordinal)) => {
                    plan.unconsumed_count += u64::from(ordinal < first_unread);
                    if request.references == References::Delete {
                        self.write_context.blocking_policy.charge_steps(
                            plan.unreferenced.push_for_all_holders(walk.groups, id),
                        )?;
                    }
                }
            }
        }
        let live = self.stream().locator.live();
        plan.add_range(live, start..walk.remaining.start);
        plan.unconsumed_count += live.count(first_unread.max(start)..walk.remaining.start);
        plan.is_partial = !walk.is_finished();
        Ok(())
    }

    /// Selects the entries of `walk` that are pending in no group. An entry that an earlier trim found pending is
    /// visited again only if it has left a PEL since.
    fn plan_acknowledged(
        &self,
        mut walk: PendingWalk<'_, '_>,
        request: &TrimRequest,
        plan: &mut TrimPlan,
    ) -> Result<()> {
        let locator = &self.stream().locator;
        let live = locator.live();
        let blocking_policy = &self.write_context.blocking_policy;
        let empty_scan = TrimScan::default();
        let scan = walk
            .groups
            .trim_scans
            .as_ref()
            .map_or(&empty_scan, |scans| scans.get(request.start));
        let mut progress = ScanProgress {
            start: request.start,
            scanned_below: scan.scanned_below,
            checked_count: 0,
        };
        let mut remaining_visits = request.max_visits;
        let mut near = None;
        for &id in &scan.unreferenced {
            let ordinal = walk.cursor.find(locator, id, near, blocking_policy)?;
            if plan.count >= request.quota
                || remaining_visits == 0
                || ordinal >= Some(walk.remaining.end)
            {
                break;
            }
            if let Some(ordinal) = ordinal.filter(|&ordinal| ordinal >= walk.remaining.start) {
                near = Some(ordinal + 1);
                if walk.groups.list_holders(id, 1).is_empty() {
                    plan.add_range(live, ordinal..ordinal + 1);
                }
            }
            progress.checked_count += 1;
            remaining_visits -= 1;
        }
        if scan.scanned_below > EntryId::MIN {
            walk.remaining.start = walk
                .remaining
                .start
                .max(self.find_trim_ordinal(scan.scanned_below)?);
        }
        while plan.count < request.quota
            && remaining_visits > 0
            && let Some(item) = walk.next_item()?
        {
            remaining_visits -= 1;
            match item {
                WalkItem::Pending(id, _) => progress.scanned_below = id.next().unwrap_or(id),
                WalkItem::NotPending(range) => {
                    let quota_end = find_quota_end(live, range.start, request.quota - plan.count);
                    plan.add_range(live, range.start..range.end.min(quota_end));
                }
            }
        }
        plan.is_partial = remaining_visits == 0;
        plan.scan_progress = (progress.scanned_below > EntryId::MIN || progress.checked_count > 0)
            .then_some(progress);
        Ok(())
    }

    pub(super) fn reserve_and_apply_trim(&mut self, plan: TrimPlan) -> Result<u64> {
        let count = plan.count;
        if count > 0 {
            self.write_context.reserve_space(plan.get_reservation())?;
        }
        self.apply_trim(plan);
        Ok(count)
    }

    /// If the trim removes anything, its space must be reserved.
    #[inline]
    pub(super) fn apply_trim(&mut self, plan: TrimPlan) {
        if let Some(progress) = plan.scan_progress {
            self.stream_mut().advance_trim_scan(progress);
        }
        if plan.count > 0 {
            self.remove_entries(&plan.ranges, plan.bytes, EntryId::MIN);
            plan.unreferenced.apply(self);
        }
        if plan.unconsumed_count > 0 {
            self.write_context
                .context
                .counters
                .trimmed_unconsumed
                .fetch_add(plan.unconsumed_count, Ordering::Relaxed);
        }
    }

    /// Returns the ordinal that separates the entries below `id` from the rest, without a search if there are none.
    pub(super) fn find_trim_ordinal(&self, id: EntryId) -> Result<Ordinal> {
        let locator = &self.stream().locator;
        let mut cursor = self.cursor();
        match locator.live().first() {
            Some(first) if self.get_first_id(&mut cursor)? >= Some(id) => Ok(first),
            _ => cursor.seek(locator, id, &self.write_context.blocking_policy),
        }
    }
}

/// Returns the end of the range from `start` that holds `quota` live entries, or the end of `live`.
fn find_quota_end(live: &Ordinals, start: Ordinal, quota: u64) -> Ordinal {
    if quota >= live.len() {
        live.end()
    } else {
        live.select(live.rank(start) + quota)
    }
}
