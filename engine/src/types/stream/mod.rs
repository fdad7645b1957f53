//! Streams and their consumer groups.
//!
//! `api` has the public operations, which `entries` and `groups` implement on the `state`, through `records`.

mod api;
mod due_tasks;
pub mod entries;
pub mod groups;
mod lookup;
pub mod records;
pub mod state;

pub use due_tasks::run_due_tasks;
