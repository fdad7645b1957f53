//! The stored form of every change except a new entry.
//!
//! The layout is postcard's, which numbers variants and fields by their order here: add variants at the end.

use serde::{Deserialize, Serialize};

use super::kind::Kind;
pub use super::message_store::records::StoreChange;
pub use super::stream::records::{GroupChange, StreamChange};
use super::stream::state::ids::GroupId;
use crate::id::KeyId;
use crate::log::batch::RecordClass;

/// Replaying one ID of a list costs about as much as this many bytes of entries.
const WORK_PER_ID: u64 = 16;

#[derive(Debug, Serialize, Deserialize)]
pub struct Record<'a> {
    pub key: KeyId,
    #[serde(borrow)]
    pub change: Change<'a>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Change<'a> {
    #[serde(borrow)]
    Key(KeyChange<'a>),
    Stream(StreamChange<'a>),
    Group(GroupId, GroupChange<'a>),
    /// A change to the message group of this name.
    Store(#[serde(with = "serde_bytes")] &'a [u8], StoreChange<'a>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum KeyChange<'a> {
    Create { db: u8, name: &'a [u8], kind: Kind },
    Drop,
    Rename { db: u8, name: &'a [u8] },
    Expire { at_ms: Option<u64> },
}

impl Change<'_> {
    /// The version that the change drew from the engine-wide counter, or 0.
    pub fn version(&self) -> u64 {
        if let Self::Store(_, change) = self {
            change.version()
        } else {
            0
        }
    }

    pub fn get_class(&self) -> RecordClass {
        if matches!(self, Self::Group(..)) {
            RecordClass::Journal
        } else {
            RecordClass::Log
        }
    }

    /// Whether WATCH reports the change. As in Redis, it does not report changes to groups and counters.
    pub fn is_watched(&self) -> bool {
        match self {
            Self::Key(_) | Self::Store(..) => true,
            Self::Stream(change) => change.is_watched(),
            Self::Group(..) => false,
        }
    }

    /// The cost of replaying the record beyond its size, in bytes of log.
    pub fn extra_work(&self) -> u64 {
        let id_count = match self {
            Self::Group(_, change) => change.count_ids(),
            Self::Store(_, change) => 8 * change.count_messages(),
            Self::Key(_) | Self::Stream(_) => 0,
        };
        (id_count + 8) * WORK_PER_ID
    }
}
