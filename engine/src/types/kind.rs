//! The tag of each data type.

use serde::{Deserialize, Serialize};

/// The data type of a key's value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Kind {
    /// A stream of entries.
    Stream,
    /// A store of message groups.
    Store,
}

impl Kind {
    /// The type's name in the replies of TYPE and the filter of SCAN.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Stream => "stream",
            Self::Store => "msgstore",
        }
    }
}
