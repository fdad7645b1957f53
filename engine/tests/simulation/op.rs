//! The operations that the engine and the model both run, and the replies on which they must agree.

use std::ops::RangeInclusive;
use std::sync::Arc;

use penstock_engine::{
    Added, ClaimOptions, Deadline, Deletion, DeliveryPolicy, Direction, EntryId, GroupFrom,
    GroupStart, NackOptions, NewId, References, Retention, Target, Trim,
};

use crate::model::{Message, Stream};

pub type Name = &'static str;
/// Names and values in turn, with a space between them.
pub type Fields = Arc<str>;
/// A pending entry that was deleted has no fields.
pub type Row = (EntryId, Option<Fields>);

/// The names of the message groups of any store.
pub const MESSAGE_GROUPS: [Name; 4] = ["a", "b", "c", "d"];

#[derive(Debug, Clone)]
pub struct Op {
    pub key: String,
    pub action: Action,
}

#[derive(Debug, Clone)]
pub enum Action {
    Delete,
    Rename { to: String },
    Expire { at_ms: Option<u64> },
    Flush,
    Stream(StreamAction),
    Group(Name, GroupAction),
    Store(Name, StoreAction),
}

#[derive(Debug, Clone)]
pub enum StreamAction {
    Add {
        id: NewId,
        fields: Fields,
        trim: Option<Trim>,
        token: Option<u8>,
    },
    Range {
        ids: RangeInclusive<EntryId>,
        direction: Direction,
        count: u64,
    },
    Inspect,
    Trim(Trim),
    Remove {
        ids: Vec<EntryId>,
        references: References,
        acknowledging: Option<Name>,
    },
    SetId(EntryId),
    Retain(Option<Retention>),
}

#[derive(Debug, Clone)]
pub enum GroupAction {
    Create(GroupStart),
    Destroy,
    Move(GroupStart),
    Configure(DeliveryPolicy),
    DeleteConsumer(Name),
    Read {
        consumer: Name,
        from: GroupFrom,
        count: u64,
        claim_idle_ms: Option<u64>,
        no_ack: bool,
    },
    Acknowledge(Vec<EntryId>),
    Release(Vec<EntryId>, NackOptions),
    Claim {
        consumer: Name,
        ids: Vec<EntryId>,
        options: ClaimOptions,
    },
    AutoClaim {
        consumer: Name,
        min_idle_ms: u64,
    },
}

#[derive(Debug, Clone)]
pub enum StoreAction {
    Add {
        message: Message,
        expected: Option<u64>,
        deadline: Option<Deadline>,
        target: Option<Target>,
    },
    Amend {
        complete: bool,
        deadline: Option<Deadline>,
    },
    /// Removes that many messages, or else the group.
    Remove {
        first: Option<u64>,
    },
    Release,
    Lock {
        owner: Name,
        ttl_ms: u64,
    },
    /// Reads and deletes one of the frozen groups: the one whose first message has the least fields.
    Collect,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    Done,
    Count(u64),
    Id(EntryId),
    Rows(Vec<Row>),
    Stream(Stream),
    Deletions(Vec<Deletion>),
    Released {
        count: u64,
        still_pending: u64,
    },
    Added(Added),
    /// The size of a message group afterwards, if it still exists.
    Size(Option<u64>),
    Messages(Vec<Message>),
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).expect("the workload writes only text")
}
