//! Counters, histograms and keyspace statistics. Each reactor has its own meter, and a reader sums them.

mod distribution;
mod event;
mod exposition;
mod keyspace;
mod meter;
mod totals;

pub use distribution::Distribution;
pub use event::CommandEvent;
pub use exposition::{CONTENT_TYPE, Exposition, Family};
pub use keyspace::{
    GroupStats, KeyspaceCollector, KeyspaceStats, NameVisibility, OTHER, SeriesStats, TopK,
};
pub use meter::{Meter, Meters};
pub use totals::{Commits, Totals, Traffic};
