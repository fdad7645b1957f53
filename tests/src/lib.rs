//! Drives the real daemon from outside, as a user would.
//!
//! - [`wire`]: commands, replies and a blocking client.
//! - [`server`]: starts, kills and restarts Penstock, or the Redis it is compared with.
//! - [`transcript`]: the plain-text conversations in `transcripts/`.
//!
//! The tests themselves are in `suite/`, and the comparison with Redis in `differential/`.

pub mod polling;
pub mod server;
pub mod transcript;
pub mod wire;

pub use server::{Server, Stop};
pub use transcript::Pattern;
pub use wire::{Client, Command, Protocol, Reply};
