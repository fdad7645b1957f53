//! What the benchmarks add to `penstock-resp`: requests given as text, and a streaming reader of entries.

mod client;
pub mod encode;
mod entries;
mod error;

pub use client::{Client, REPLY_TIMEOUT, parse_count};
pub use entries::{EntryReader, ReplyItem, ReplyShape};
pub use error::{ReadError, ReadResult};
pub use penstock_resp::{Scanner, Value};
