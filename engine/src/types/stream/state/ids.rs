//! The IDs by which records refer to groups and consumers.

use serde::{Deserialize, Serialize};

macro_rules! define_id {
    ($name:ident) => {
        #[derive(
            Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        pub struct $name(u32);

        impl From<u32> for $name {
            fn from(number: u32) -> Self {
                Self(number)
            }
        }

        impl From<$name> for u32 {
            fn from(id: $name) -> Self {
                id.0
            }
        }
    };
}
define_id!(GroupId);
define_id!(ConsumerId);

impl ConsumerId {
    /// The owner of released entries.
    pub const UNASSIGNED: Self = Self(0);
}
