//! One pending entry, and the changes to its delivery count.

use serde::{Deserialize, Serialize};

use crate::id::EntryId;
use crate::types::stream::state::ids::ConsumerId;

/// The maximum delivery count, which also marks a permanent failure.
pub const MAX_DELIVERIES: u64 = i64::MAX as u64;

/// The change that a claim or a release makes to an entry's delivery count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Deliveries {
    /// No change.
    Keep,
    /// Adds 1.
    Increment,
    /// Subtracts 1, down to 0.
    Decrement,
    /// Sets the count to this value.
    Set(u64),
}

impl Deliveries {
    /// Marks a permanent failure.
    pub const FATAL: Self = Self::Set(MAX_DELIVERIES);

    pub(crate) fn apply_to(self, count: u64) -> u64 {
        let count = match self {
            Self::Keep => count,
            Self::Increment => count + 1,
            Self::Decrement => count.saturating_sub(1),
            Self::Set(count) => count,
        };
        count.min(MAX_DELIVERIES)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pending {
    pub id: EntryId,
    pub owner: ConsumerId,
    /// The delivery time. For a released entry: the due time, or 0 for no delay.
    pub time_ms: u64,
    pub deliveries: u64,
}

impl Pending {
    pub fn is_released(&self) -> bool {
        self.owner == ConsumerId::UNASSIGNED
    }

    /// Zero for an entry that is released.
    pub fn get_delivered_ms(&self) -> u64 {
        if self.is_released() { 0 } else { self.time_ms }
    }

    /// When an entry that was released with a delay is due.
    pub fn get_due_ms(&self) -> Option<u64> {
        (self.is_released() && self.time_ms > 0).then_some(self.time_ms)
    }

    pub fn compute_idle_ms(&self, now_ms: u64) -> u64 {
        now_ms.saturating_sub(self.get_delivered_ms())
    }
}
