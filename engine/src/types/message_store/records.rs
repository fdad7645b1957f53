//! The records that change a message store. postcard numbers variants by their order: add new ones at the end.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::state::group::{GroupState, ReleasePolicy, Sink, Stamp};
use crate::log::ordinals::Ordinal;

#[derive(Debug, Serialize, Deserialize)]
pub enum StoreChange<'a> {
    Create(Stamp),
    SetReleasePolicy {
        policy: Cow<'a, ReleasePolicy>,
        due_ms: Option<u64>,
    },
    /// Makes the store's newest entry a message of the group. A `seq` of 0 is none.
    Add {
        #[serde(with = "serde_bytes")]
        id: &'a [u8],
        seq: u64,
        stamp: Stamp,
    },
    Remove {
        ordinals: Cow<'a, [Ordinal]>,
        last_sequence: u64,
        stamp: Stamp,
    },
    UpdateHeader {
        is_complete: bool,
        last_sequence: u64,
        stamp: Stamp,
    },
    Condition {
        condition: Option<&'a [u8]>,
        version: u64,
    },
    Drop,
    Freeze {
        frozen: &'a [u8],
        version: u64,
    },
    /// Turns a group that was just created into a marker.
    Close {
        until_ms: u64,
    },
    Lock {
        owner: &'a [u8],
        until_ms: u64,
        token: u64,
    },
    Unlock,
    /// Renames the group to `detached`, from which the timer moves its messages to `sink`.
    BeginRelease {
        detached: &'a [u8],
        sink: Cow<'a, Sink>,
        version: u64,
    },
    /// Moves all messages of the group to the new group `detached`, from which the timer deletes them.
    Discard {
        detached: &'a [u8],
        stamp: Stamp,
    },
    /// Overwrites all of the group but its messages. Its versions are at most the token of the store's restore lock.
    Restore(Box<GroupState>),
}

impl StoreChange<'_> {
    /// The version that the change drew from the engine-wide counter, or 0.
    pub fn version(&self) -> u64 {
        use StoreChange::{
            Add, BeginRelease, Condition, Create, Discard, Freeze, Lock, Remove, UpdateHeader,
        };
        match self {
            Create(stamp)
            | Add { stamp, .. }
            | Remove { stamp, .. }
            | UpdateHeader { stamp, .. } => stamp.version,
            Condition { version, .. } | Freeze { version, .. } | Lock { token: version, .. } => {
                *version
            }
            BeginRelease { version, .. } => *version,
            Discard { stamp, .. } => stamp.version,
            _ => 0,
        }
    }

    /// The number of messages that the record lists, which sets its replay cost.
    pub fn count_messages(&self) -> u64 {
        if let Self::Remove { ordinals, .. } = self {
            ordinals.len() as u64
        } else {
            0
        }
    }
}
