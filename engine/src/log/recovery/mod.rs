//! Opening a directory: replay the longest run of complete commits, then truncate what follows.

mod reader;
mod replay;
mod truncate_tail;

pub use replay::{Replayed, Tail, replay};
pub use truncate_tail::{initialize, truncate_tail};
