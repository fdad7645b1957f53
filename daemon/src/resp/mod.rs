//! Replies and their memory: the sink that handlers write to, and its RESP encoding. Parsing requests and encoding
//! single values need no engine, and are in `penstock-resp`.

mod buffer;
mod entries;
mod memory;
mod sink;

pub use buffer::{Mark, ReplyBuffer};
pub use entries::{Encoded, Rows, measure_row};
pub use memory::{MemoryBudget, Overdraft, Reservation, UNCOUNTED_BYTES};
pub use penstock_resp::capacity::reserve_compactly;
pub use penstock_resp::encode::{Protocol, measure_bulk, measure_line};
pub use penstock_resp::request::{ArgumentList, Frame, FrameLimits, OwnedRequest, Parser, Skipper};
pub use sink::{Aggregate, Reply, ReplySink};
