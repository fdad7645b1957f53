//! A message group, and the policy by which the engine releases it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::members::{InlineBytes, Members};

/// How the names of frozen groups, and of those whose release is under way, start. No other group's name may.
pub const FROZEN_PREFIX: &str = "~frozen:";

/// Where a group's messages go when it is released.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    /// What becomes of the messages.
    pub sink: Sink,
    /// For how long the group then stays closed to late adds.
    pub keep_ms: Option<u64>,
}

/// What becomes of released messages. A stream is named within the store's database, and created if it is missing.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Sink {
    /// They stay where they are under a frozen name, and one entry in this stream points to them.
    Frozen(Vec<u8>),
    /// Each becomes an entry of this stream, in order of arrival.
    Each(Vec<u8>),
    /// Each becomes an entry of this stream as soon as all with lower sequence numbers have.
    Ordered(Vec<u8>),
    /// They are deleted.
    Drop,
}

impl Sink {
    /// The name of the variant, in lower case.
    pub fn get_mode_name(&self) -> &'static str {
        match self {
            Self::Frozen(_) => "frozen",
            Self::Each(_) => "each",
            Self::Ordered(_) => "ordered",
            Self::Drop => "drop",
        }
    }

    /// The stream that it writes to.
    pub fn stream(&self) -> Option<&[u8]> {
        match self {
            Self::Frozen(stream) | Self::Each(stream) | Self::Ordered(stream) => Some(stream),
            Self::Drop => None,
        }
    }
}

/// When a group is released, complete or not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Deadline {
    /// At this time, in milliseconds since the Unix epoch.
    At(u64),
    /// This many milliseconds after its latest add.
    Idle(u64),
}

/// What a group's first add sets. Groups with equal policies share one allocation.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReleasePolicy {
    pub expected: Option<u64>,
    pub idle_ms: Option<u64>,
    pub target: Option<Target>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Open,
    /// Released, and waiting under a new name for a worker to read and delete it.
    Frozen,
    /// Only a marker that rejects late adds, until its deadline.
    Closed,
    /// Released under a new name, from which the timer moves its messages to its target in bounded steps.
    Releasing,
}

/// A write: when it was made, and its number from the engine-wide counter.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub at_ms: u64,
    pub version: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct MessageGroup {
    pub name: InlineBytes,
    pub phase: Phase,
    pub created: Stamp,
    pub modified: Stamp,
    pub version: u64,
    pub policy: Option<Arc<ReleasePolicy>>,
    pub due_ms: Option<u64>,
    pub accepted_count: u64,
    pub last_sequence: u64,
    pub is_complete: bool,
    pub condition: Option<Box<InlineBytes>>,
    pub members: Members,
    /// The timer skips the group until this time: after a failed release, or to let other groups run between steps.
    #[serde(skip)]
    pub retry_ms: u64,
}

/// All of a group but its name and messages, as a copy between two engines carries it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GroupState {
    pub phase: Phase,
    pub created: Stamp,
    pub modified: Stamp,
    pub version: u64,
    pub policy: Option<Arc<ReleasePolicy>>,
    pub due_ms: Option<u64>,
    pub accepted_count: u64,
    pub last_sequence: u64,
    pub is_complete: bool,
    pub condition: Option<Box<InlineBytes>>,
}

impl GroupState {
    pub fn into_group(self, name: InlineBytes, members: Members) -> MessageGroup {
        let Self {
            phase,
            created,
            modified,
            version,
            policy,
            due_ms,
            accepted_count,
            last_sequence,
            is_complete,
            condition,
        } = self;
        MessageGroup {
            name,
            phase,
            created,
            modified,
            version,
            policy,
            due_ms,
            accepted_count,
            last_sequence,
            is_complete,
            condition,
            members,
            retry_ms: 0,
        }
    }
}

impl MessageGroup {
    pub fn to_state(&self) -> GroupState {
        GroupState {
            phase: self.phase,
            created: self.created,
            modified: self.modified,
            version: self.version,
            policy: self.policy.clone(),
            due_ms: self.due_ms,
            accepted_count: self.accepted_count,
            last_sequence: self.last_sequence,
            is_complete: self.is_complete,
            condition: self.condition.clone(),
        }
    }

    /// Whether it only holds deleted messages that the timer has yet to remove. Clients do not see such a group.
    #[inline]
    pub fn is_discarded(&self) -> bool {
        self.phase == Phase::Releasing
            && self
                .get_target()
                .is_some_and(|target| target.sink == Sink::Drop)
    }

    pub fn get_target(&self) -> Option<&Target> {
        self.policy.as_ref()?.target.as_ref()
    }

    /// Whether it is complete, once it has accepted `incoming_count` more messages.
    pub fn is_releasable(&self, incoming_count: u64) -> bool {
        let expected = self.policy.as_ref().and_then(|policy| policy.expected);
        self.is_complete
            || expected.is_some_and(|expected| self.accepted_count + incoming_count >= expected)
    }

    /// Whether it is ordered, and holds the next message of its sequence.
    pub fn has_run(&self) -> bool {
        matches!(
            self.get_target(),
            Some(Target {
                sink: Sink::Ordered(_),
                ..
            })
        ) && self
            .members
            .find_next_in_sequence(0)
            .is_some_and(|first| first.seq - 1 <= self.last_sequence)
    }

    /// When the timer must next visit it.
    pub fn get_wake_ms(&self) -> Option<u64> {
        let is_ready = self.get_target().is_some() && (self.is_releasable(0) || self.has_run());
        if is_ready {
            Some(self.retry_ms)
        } else {
            self.due_ms.map(|due_ms| due_ms.max(self.retry_ms))
        }
    }
}
