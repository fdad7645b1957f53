//! The records that change a stream and its groups. postcard numbers variants by their order: add new ones at the end.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::state::id_list::IdList;
use super::state::idempotence::{Idempotence, IdempotenceLimits};
use super::state::ids::ConsumerId;
use super::state::pel::Deliveries;
use super::state::policy::DeliveryPolicy;
use super::state::retention::Retention;
use crate::id::EntryId;
use crate::log::ordinals::Ordinal;

#[derive(Debug, Serialize, Deserialize)]
pub enum StreamChange<'a> {
    /// `bytes` is the size of the entries, if the retention has `max_bytes`.
    Remove {
        ranges: Cow<'a, [Range<Ordinal>]>,
        bytes: u64,
        max_deleted_id: EntryId,
    },
    SetId {
        last_id: EntryId,
        entries_added: u64,
        max_deleted_id: EntryId,
    },
    LimitIdempotence(IdempotenceLimits),
    RecordIdempotencyKey {
        producer: &'a [u8],
        token: &'a [u8],
        id: EntryId,
        at_ms: u64,
    },
    CountDuplicate,
    ExpireIdempotencyKeys {
        cutoff_ms: u64,
    },
    /// `bytes` is the stream's size, if the retention limits it.
    Retain {
        retention: Option<Retention>,
        bytes: u64,
    },
    /// The last group was destroyed. It is a log record, so that it replays in order with `Retain`.
    SuspendRetention,
    /// Gives a copy of a stream its source's tokens and counters.
    ReplaceIdempotence(Box<Idempotence>),
}

/// These are journal records. They never depend on a commit's other records, and may replay after all of them.
#[derive(Debug, Serialize, Deserialize)]
pub enum GroupChange<'a> {
    Create {
        name: &'a [u8],
    },
    Destroy,
    Move {
        last_delivered: EntryId,
        entries_read: Option<u64>,
    },
    AddConsumer {
        consumer: ConsumerId,
        name: &'a [u8],
        at_ms: u64,
    },
    RemoveConsumer {
        consumer: ConsumerId,
    },
    /// Makes the entries pending for a consumer at `at_ms`, as if delivered `idle_ms` before.
    Assign {
        consumer: ConsumerId,
        at_ms: u64,
        idle_ms: u64,
        deliveries: Deliveries,
        is_active: bool,
        ids: IdList<'a>,
    },
    Release {
        deliveries: Deliveries,
        ids: IdList<'a>,
    },
    Acknowledge {
        ids: IdList<'a>,
    },
    Configure(DeliveryPolicy),
    /// Releases the entries, and withholds them until `due_ms`.
    Delay {
        due_ms: u64,
        deliveries: Deliveries,
        ids: IdList<'a>,
    },
}

impl StreamChange<'_> {
    /// Whether WATCH reports the change.
    pub fn is_watched(&self) -> bool {
        matches!(
            self,
            Self::Remove { .. }
                | Self::RecordIdempotencyKey { .. }
                | Self::Retain { .. }
                | Self::ReplaceIdempotence(_)
        )
    }
}

impl GroupChange<'_> {
    /// The number of IDs that the record lists, which sets its replay cost.
    pub fn count_ids(&self) -> u64 {
        match self {
            Self::Assign { ids, .. }
            | Self::Release { ids, .. }
            | Self::Delay { ids, .. }
            | Self::Acknowledge { ids } => ids.len(),
            _ => 0,
        }
    }
}
