//! The identifiers of entries, keys and commits.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The ID of a stream entry: a time in milliseconds, and a sequence number within it.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct EntryId {
    /// Milliseconds since the Unix epoch, when the engine chose the ID.
    pub ms: u64,
    /// Orders the entries of one millisecond.
    pub seq: u64,
}

impl EntryId {
    /// `0-0`, which is below every entry.
    pub const MIN: Self = Self::new(0, 0);
    /// The greatest ID.
    pub const MAX: Self = Self::new(u64::MAX, u64::MAX);

    /// The least ID that counts as a time: 9 September 2001.
    pub const FIRST_TIME: Self = Self::new(1_000_000_000_000, 0);

    /// The ID `ms-seq`.
    pub const fn new(ms: u64, seq: u64) -> Self {
        Self { ms, seq }
    }

    /// The time at which the entry was added, unless the ID is too low to be one, as a sequence number is.
    pub fn get_time_ms(self) -> Option<u64> {
        (self >= Self::FIRST_TIME).then_some(self.ms)
    }

    /// The least ID above this one.
    pub fn next(self) -> Option<Self> {
        match self.seq.checked_add(1) {
            Some(seq) => Some(Self::new(self.ms, seq)),
            None => Some(Self::new(self.ms.checked_add(1)?, 0)),
        }
    }

    /// The greatest ID below this one.
    pub fn previous(self) -> Option<Self> {
        match self.seq.checked_sub(1) {
            Some(seq) => Some(Self::new(self.ms, seq)),
            None => Some(Self::new(self.ms.checked_sub(1)?, u64::MAX)),
        }
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.ms, self.seq)
    }
}

/// A key: any bytes, within one of 256 databases. Strings and byte slices convert to keys of database 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key<'a> {
    /// The database.
    pub db: u8,
    /// The name within it.
    pub name: &'a [u8],
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Key<'a> {
    fn from(name: &'a T) -> Self {
        Self {
            db: 0,
            name: name.as_ref(),
        }
    }
}

/// The ID by which records refer to a key. It is never reused, and a rename does not change it.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct KeyId(pub u64);

/// The sequence number of a group commit. The default, 0, precedes the first commit.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct CommitNumber(pub u64);

impl CommitNumber {
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for CommitNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
