//! The parameters and the result of a group read.

use crate::id::EntryId;
use crate::transaction::reply::{ReadLimits, StreamEntries};

/// The maximum number of pending entries that one read or scan returns from a stream. It bounds the heap of the plan.
pub const MAX_REDELIVERED_ENTRIES: u64 = 1_000_000;

/// The parameters of a group read.
#[derive(Clone, Copy, Default)]
pub struct GroupRead<'a> {
    /// The group, which each stream must have.
    pub group: &'a [u8],
    /// The consumer, which is created on first use.
    pub consumer: &'a [u8],
    /// Before new entries, claims the pending ones that have at least this idle time.
    pub claim_idle_ms: Option<u64>,
    /// Does not add new entries to the PEL.
    pub no_ack: bool,
    /// The bounds on the reply. An entry that does not fit is not delivered.
    pub limits: ReadLimits<'a>,
}

impl<'a> GroupRead<'a> {
    /// Creates a read of at most `count` entries from each stream, with no other option.
    pub fn new(
        group: &'a (impl AsRef<[u8]> + ?Sized),
        consumer: &'a (impl AsRef<[u8]> + ?Sized),
        count: u64,
    ) -> Self {
        Self {
            group: group.as_ref(),
            consumer: consumer.as_ref(),
            limits: ReadLimits::count(count),
            ..Self::default()
        }
    }
}

/// The entries to read from one stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupFrom {
    /// Entries that the group has not been delivered. They become pending.
    New,
    /// The consumer's own pending entries above this ID. It counts as another delivery.
    History(EntryId),
}

/// The result of a group read.
#[derive(Debug, Default)]
pub struct Delivered {
    /// The streams that have a result, in the order of the request.
    pub streams: Vec<StreamEntries>,
    /// The time at which a pending entry becomes due for the same read. No waker is woken at that time.
    pub retry_at_ms: Option<u64>,
}
