//! Operations on consumer groups.

pub(super) mod acknowledge;
pub(super) mod admin;
pub(super) mod claim;
pub(super) mod dead_letters;
mod delivery;
pub(super) mod info;
mod locked_group;
pub(super) mod nack;
pub(super) mod pending;
mod progress;
pub(super) mod read;
mod redelivery;
mod request;

pub use admin::{GroupStart, NewGroup};
pub use claim::{AutoClaim, AutoClaimed, ClaimOptions, Claimed};
pub use info::{Backlog, ConsumerInfo, GroupInfo};
pub use nack::{NackOptions, RetryDelay};
pub use pending::{PendingEntry, PendingQuery, PendingSummary};
pub use request::{Delivered, GroupFrom, GroupRead};
