//! Operations on stores of message groups.
//!
//! A message is identified by its group and its id. A group with a target is released by the engine, exactly once:
//! the entries that it emits and the removal of their messages are in one commit.

mod access;
mod add;
mod api;
mod dump;
mod lock;
mod plan;
mod read;
mod release;
mod restore;
mod step;
mod timer;
mod update;

pub use add::{Added, NewMessage};
pub use dump::DumpPage;
pub use lock::Locking;
pub use read::{
    GroupListing, Header, ListQuery, MessagePage, PageQuery, PageSizer, ReleaseInfo, ReleaseState,
    Selection, StoreInfo,
};
pub use update::{HeaderUpdate, Removal, Removed};

pub use crate::types::message_store::state::group::FROZEN_PREFIX;
