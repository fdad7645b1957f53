//! Commands, replies and a client for tests, on `penstock-resp`. They add the transcript notation and assertions.

mod client;
mod command;
pub(crate) mod quoting;
mod reply;

pub use client::{Client, Protocol};
pub use command::Command;
pub use reply::Reply;
