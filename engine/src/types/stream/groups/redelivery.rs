//! Which pending entries a read of new entries gets again, and when the next of them is due.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use smallvec::SmallVec;

use crate::clock::earliest;
use crate::types::stream::state::group::Group;
use crate::types::stream::state::pel::{Category, Pending, PendingRun};

/// A blocked read that asks for no idle time at all must not spin.
const MIN_RETRY_MS: u64 = 10;
/// The most runs out of deliveries that one read turns into dead letters. They do not count towards its limits.
const MAX_EXHAUSTED_RUNS: usize = 256;

/// The parts of a PEL's time order that are due for one read.
pub struct DueEntries<'a> {
    group: &'a Group,
    now_ms: u64,
    ranges: SmallVec<(Category, RangeInclusive<u64>), 4>,
    /// When the same read could get a further entry.
    pub retry_at_ms: Option<u64>,
}

impl<'a> DueEntries<'a> {
    pub fn find(group: &'a Group, claim_idle_ms: Option<u64>, now_ms: u64) -> Self {
        let min_idle_ms = earliest(claim_idle_ms, group.policy.redeliver_ms);
        // An entry that is yet to be delivered to another consumer cannot become idle sooner than this.
        let retry_at_ms =
            min_idle_ms.map(|idle_ms| now_ms.saturating_add(idle_ms.max(MIN_RETRY_MS)));
        let mut due = Self {
            group,
            now_ms,
            ranges: SmallVec::new(),
            retry_at_ms,
        };
        for category in group.pel.iter_categories() {
            match (category, min_idle_ms) {
                // A released entry counts as delivered at the epoch.
                (Category::Released, _)
                    if group.policy.redelivers()
                        || claim_idle_ms.is_some_and(|ms| ms <= now_ms) =>
                {
                    due.ranges.push((category, 0..=0));
                }
                (Category::Delayed, _) => {
                    due.ranges.push((category, 0..=now_ms));
                    due.retry_at_ms = earliest(
                        due.retry_at_ms,
                        group.pel.find_first_time_ms(category, now_ms + 1),
                    );
                }
                (Category::ExhaustedHeld, Some(min_idle_ms)) => {
                    due.add_idle(category, min_idle_ms, None)
                }
                (Category::Held(Reverse(deliveries)), Some(min_idle_ms)) => {
                    let backoff = group.policy.get_backoff_idle_range(deliveries.into());
                    if min_idle_ms < backoff.start {
                        due.add_idle(category, min_idle_ms, Some(backoff.start));
                    }
                    due.add_idle(category, min_idle_ms.max(backoff.end), None);
                }
                _ => {}
            }
        }
        due
    }

    /// The due runs, in the order in which they are claimed.
    pub fn iter_runs(&self) -> impl Iterator<Item = PendingRun<'a>> {
        let runs = self.ranges.iter().map(|(category, times_ms)| {
            let max_runs = if *category == Category::ExhaustedHeld {
                MAX_EXHAUSTED_RUNS
            } else {
                usize::MAX
            };
            self.group
                .pel
                .iter_runs(*category, times_ms.clone())
                .take(max_runs)
        });
        itertools::kmerge_by(runs, PendingRun::precedes)
    }

    /// Adds the entries of `category` that have been idle for at least `min_idle_ms`, and for less than `end_idle_ms`.
    fn add_idle(&mut self, category: Category, min_idle_ms: u64, end_idle_ms: Option<u64>) {
        let get_first_not_idle_ms = |idle_ms: u64| {
            self.now_ms
                .checked_sub(idle_ms)
                .map_or(0, |last_ms| last_ms + 1)
        };
        // After the clock has stepped back, a delivery time can be in the future. Such an entry has been idle for 0 ms.
        let end_ms = if min_idle_ms == 0 {
            u64::MAX
        } else {
            get_first_not_idle_ms(min_idle_ms)
        };
        let start_ms = end_idle_ms.map_or(0, get_first_not_idle_ms);
        if start_ms < end_ms {
            self.ranges.push((category, start_ms..=end_ms - 1));
        }
        let next_delivered_ms = self.group.pel.find_first_time_ms(category, end_ms);
        self.retry_at_ms = earliest(
            self.retry_at_ms,
            next_delivered_ms.map(|ms| ms.saturating_add(min_idle_ms)),
        );
    }
}

/// Whether `pending` is waiting out a delay or a back-off, during which no claim delivers it.
pub fn is_withheld(group: &Group, pending: Pending, now_ms: u64) -> bool {
    if group.policy.is_exhausted(pending.deliveries) {
        false
    } else if pending.is_released() {
        pending.time_ms > now_ms
    } else {
        group
            .policy
            .get_backoff_idle_range(pending.deliveries)
            .contains(&pending.compute_idle_ms(now_ms))
    }
}
