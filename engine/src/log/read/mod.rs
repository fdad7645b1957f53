//! Reading a key's entries out of the log, without ever making a non-blocking thread wait for the disk.

mod blocking_policy;
mod cursor;
mod fetch;
mod pins;
mod seek;

pub use blocking_policy::{BlockingPolicy, StallReason};
pub use cursor::{Cursor, CursorHint};
pub use fetch::ReadAhead;
pub use pins::{Pin, Pins};
