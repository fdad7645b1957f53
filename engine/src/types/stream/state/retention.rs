//! The limits that the engine keeps a stream within.

use serde::{Deserialize, Serialize};

/// Limits that the engine keeps a stream within, by trimming its oldest entries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    /// The greatest age of an entry, going by its ID. An ID that is [no time](crate::EntryId::get_time_ms) has no age.
    pub max_age_ms: Option<u64>,
    /// The greatest size of the entries as they are stored.
    pub max_bytes: Option<u64>,
    /// The greatest number of entries.
    pub max_len: Option<u64>,
    /// Also trims entries that a group has not yet read and acknowledged.
    pub force: bool,
}

impl Retention {
    /// Whether a limit is 0, which makes the stream a work queue: it keeps only what its groups need.
    pub(crate) fn has_zero_limit(self) -> bool {
        [self.max_age_ms, self.max_bytes, self.max_len].contains(&Some(0))
    }
}
