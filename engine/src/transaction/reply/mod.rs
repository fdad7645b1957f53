//! The shape of a read's result: which entries fit, decided under the lock, and reading them out, after it.

mod budget;
mod entries;
mod handoff;

pub(crate) use budget::Budget;
pub use budget::{ReadLimits, ReplySizer};
pub use entries::{Claim, Entries, Row};
pub(crate) use entries::{ReadPlan, SelectedEntry};

/// What a read of several streams got from one of them.
#[derive(Debug)]
pub struct StreamEntries {
    /// The stream's place in the request.
    pub position: usize,
    /// Its entries. Only a read of a consumer's history can serve none.
    pub entries: Entries,
}
