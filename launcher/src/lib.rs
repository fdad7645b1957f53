//! Starts and stops the server processes of Penstock's tests and benchmarks. Callers choose the program and its arguments.
#![warn(missing_docs)]

mod polling;
mod port;
mod process;

pub use polling::poll_until;
pub use port::reserve_address;
pub use process::{ProcessError, ServerProcess};
pub use rustix::process::Signal;
