//! The categories of the PEL's time order. Within one, entries become due in order of time, so a read or a timer
//! finds the due entries without visiting any other.

use std::cmp::Reverse;

use super::run::Run;
use crate::types::stream::state::ids::ConsumerId;
use crate::types::stream::state::policy::{DeliveryPolicy, MAX_BACKOFF_DELIVERIES};

/// Declared in sort order. First deliveries sort last, where an insertion is an append.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    /// Released, and out of deliveries: due as a dead letter now.
    ExhaustedReleased,
    /// Held by a consumer, and out of deliveries.
    ExhaustedHeld,
    /// Released with no delay.
    Released,
    /// Released with a delay. The run's time is when it is due.
    Delayed,
    /// Held by a consumer. The number is the delivery count where a back-off depends on it, and otherwise 0.
    Held(Reverse<u8>),
}

/// The parts of a [`DeliveryPolicy`] that decide a run's category.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Classifier {
    max_deliveries: u64,
    /// The greatest number in [`Category::Held`].
    max_level: u64,
}

impl Default for Classifier {
    fn default() -> Self {
        Self::for_policy(&DeliveryPolicy::default())
    }
}

impl Classifier {
    pub fn for_policy(policy: &DeliveryPolicy) -> Self {
        let has_idle_backoff = policy.redeliver_ms.is_some() && policy.backoff.is_some();
        Self {
            max_deliveries: policy
                .dead_letters
                .as_ref()
                .map_or(u64::MAX, |dead| dead.max_deliveries),
            max_level: if has_idle_backoff {
                MAX_BACKOFF_DELIVERIES
            } else {
                0
            },
        }
    }

    #[inline]
    pub(super) fn classify(self, run: &Run) -> Category {
        match (
            run.owner == ConsumerId::UNASSIGNED,
            run.deliveries >= self.max_deliveries,
        ) {
            (true, true) => Category::ExhaustedReleased,
            (false, true) => Category::ExhaustedHeld,
            (true, false) if run.time_ms == 0 => Category::Released,
            (true, false) => Category::Delayed,
            (false, false) => Category::Held(Reverse(run.deliveries.min(self.max_level) as u8)),
        }
    }
}
