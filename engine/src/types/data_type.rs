//! What the keyspace requires of each data type's state.

use std::sync::Arc;

use crate::id::EntryId;
use crate::log::locator::{EntryLocation, EntryLocator};

/// A name of a key, a group or a consumer, which is cheap to clone.
pub type Name = Arc<[u8]>;

/// A record that does not apply to the state of its key. Only corruption can cause it.
#[derive(Debug)]
pub struct InvalidRecord;

pub trait DataType {
    /// The key's live entries in the log.
    fn get_track(&self) -> &EntryLocator;

    fn get_track_mut(&mut self) -> &mut EntryLocator;

    /// Applies a new entry, whose frame takes `bytes` at `location`.
    fn append(&mut self, id: EntryId, location: EntryLocation, bytes: u64);

    /// The earliest deadline that the state itself holds.
    fn get_deadline_ms(&self) -> Option<u64>;

    /// When background work that follows from a change is due. The timer for it is set with a delay, to batch changes.
    fn get_background_work_due_ms(&self) -> Option<u64> {
        None
    }

    /// An estimate, in constant time, of the number of allocations in the state, which is the cost of freeing it.
    fn estimate_allocation_count(&self) -> u64;

    /// An estimate of the state's heap size.
    fn estimate_heap_bytes(&self) -> u64;
}
