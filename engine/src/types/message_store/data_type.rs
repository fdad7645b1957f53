//! The message store as a data type of the keyspace.

use super::state::MessageStore;
use crate::id::EntryId;
use crate::log::locator::{EntryLocation, EntryLocator};
use crate::types::data_type::DataType;

/// The heap size of one held message or one lock, on average.
const MEMBER_HEAP_BYTES: u64 = 64;

impl DataType for MessageStore {
    fn get_track(&self) -> &EntryLocator {
        &self.locator
    }

    fn get_track_mut(&mut self) -> &mut EntryLocator {
        &mut self.locator
    }

    fn append(&mut self, id: EntryId, location: EntryLocation, _bytes: u64) {
        self.locator.append(id, location);
    }

    fn get_deadline_ms(&self) -> Option<u64> {
        self.deadline_ms()
    }

    fn estimate_allocation_count(&self) -> u64 {
        self.locator.live().len() + self.locks.len()
    }

    fn estimate_heap_bytes(&self) -> u64 {
        self.groups.heap_bytes() + MEMBER_HEAP_BYTES * self.estimate_allocation_count()
    }
}
