//! The work that a key's timer does.

use super::{SpaceEstimate, Txn};
use crate::clock::earliest;
use crate::error::{Error, Result};
use crate::id::Key;
use crate::keyspace::timers::MAX_RELATIVE_DELAY_MS;
use crate::types::kind::Kind;
use crate::types::stream;

/// The delay before failed work is retried.
pub const RETRY_MS: u64 = MAX_RELATIVE_DELAY_MS;

impl Txn<'_> {
    /// Runs the key's due tasks, and schedules its timer for the next.
    pub(crate) fn run_due_tasks(&mut self, key: Key<'_>) -> Result<()> {
        let now_ms = self.write_context.now_ms;
        let outcome = self.run_tasks_of_type(key);
        if let Some(handle) = self.object_even_if_expired(key)? {
            let next_ms = match &outcome {
                Ok(step_ms) => earliest(*step_ms, handle.object.get_deadline_ms()),
                Err(Error::WouldBlock) => handle.object.timer_ms,
                Err(_) => Some(now_ms + RETRY_MS),
            };
            handle
                .write_context
                .keyspace()
                .timers
                .schedule(handle.object, next_ms, now_ms);
        }
        outcome.map(drop)
    }

    /// Returns when the next step is due, apart from the key's own deadlines.
    fn run_tasks_of_type(&mut self, key: Key<'_>) -> Result<Option<u64>> {
        match self.object(key)?.map(|handle| handle.object.kind()) {
            Some(Kind::Stream) => stream::run_due_tasks(self, key),
            Some(Kind::Store) => self.release_all_due(key).map(|()| None),
            None => {
                self.write_context
                    .reserve_space(SpaceEstimate::SMALL_RECORDS)?;
                self.drop_key(key)?;
                Ok(None)
            }
        }
    }
}
