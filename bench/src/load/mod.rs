//! The load generator: one thread, one epoll set, and no allocation per request.
//!
//! A [`Workload`] describes a load and a [`Session`] runs it. The `driver` does the I/O and the
//! timing; a `producer`, `consumer` or `pager` uses each connection; the `tracker` checks every
//! entry that comes back against the `payload` that went out.

mod aggregate;
mod connection;
mod consumer;
mod driver;
mod keys;
mod measurement;
mod pager;
mod payload;
mod producer;
mod schedule;
mod session;
mod target;
mod template;
#[cfg(test)]
mod tests;
mod tracker;
mod workload;

pub use driver::StopCondition;
pub use measurement::{Measurement, PERCENTILES, median};
pub use session::Session;
pub use target::Target;
pub use template::Counter;
pub use workload::{AckMode, Workload, WorkloadKind};
