//! Parses requests in place, as a server does.

mod error;
mod inline;
mod limits;
mod owned;
mod parser;
mod skipper;

pub use error::ProtocolError;
pub use limits::{MAX_INLINE_BYTES, MAX_UNAUTHENTICATED_ARGUMENTS, MAX_UNAUTHENTICATED_BYTES};
pub use owned::{ArgumentList, OwnedRequest};
pub use parser::{Frame, FrameLimits, Parser};
pub use skipper::Skipper;
