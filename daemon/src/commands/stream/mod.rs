//! Commands on a stream's entries and counters.

pub mod add;
pub mod delete;
pub mod group;
mod handoff;
pub mod idempotence;
pub mod info;
pub mod range;
pub mod read;
mod reply;
pub mod retain;
pub mod set_id;
pub mod table;
pub mod trim;
