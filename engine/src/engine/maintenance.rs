//! When to checkpoint and compact, and what to do for writers that are ahead of the disk.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering;

use super::state::{Inner, Maintenance};
use crate::checkpoint;
use crate::error::{Error, Result};
use crate::id::KeyId;
use crate::log::write::LogKind;

/// A checkpoint that only frees segments waits after the last one: the longer, the more there is to save.
const CHECKPOINT_PAUSE_MS: RangeInclusive<u64> = 10_000..=40_000;
const CHECKPOINT_BYTES_PER_PAUSE_MS: u64 = 1000;
/// A segment is unmapped after one to two periods without a reader.
const IDLE_PERIOD_MS: u64 = 10_000;
/// The most timers that fire between two commits.
const TIMER_BATCH: usize = 512;
/// A batch of timers also ends after this long, or once this much replay cost was staged during it. That bounds the
/// commit which other writers share.
const TIMER_BATCH_MS: u64 = 20;
const TIMER_BATCH_BYTES: u64 = 512 << 10;

impl Inner {
    /// One round of work on the files. Returns whether there is more to do at once.
    pub fn maintain_files(&self) -> Result<bool> {
        let storage = &self.context.storage;
        let keyspace = &self.context.keyspace;
        let state = &mut *self.maintenance.lock();
        let now_ms = self.context.clock.now_ms();
        storage.writer.check()?;
        state.maintenance.verify_files()?;
        // Each step frees space or needs it. One that fails for the lack of it must not keep the others from running.
        let mut outcome = Ok(false);
        let mut attempt = |step: Result<bool>| match step
            .map_err(|error| storage.handle_background_error(error))
        {
            Ok(did) => did,
            Err(error) => {
                outcome = Err(error);
                false
            }
        };

        attempt(state.maintenance.seal_segments().map(|()| false));
        let is_full = storage.writer.space.is_full();
        let pause_ms = state.maintenance.checkpoint_bytes() / CHECKPOINT_BYTES_PER_PAUSE_MS;
        let pause_ms = pause_ms.clamp(*CHECKPOINT_PAUSE_MS.start(), *CHECKPOINT_PAUSE_MS.end());
        let has_paused = is_full || now_ms.abs_diff(state.checkpointed_ms) >= pause_ms;
        if state.maintenance.is_checkpoint_due()
            || has_paused && state.maintenance.would_checkpoint_free_segments()
        {
            attempt(self.checkpoint(state).map(|()| true));
        }
        state.has_deleted |= attempt(state.maintenance.survey(keyspace, now_ms));
        // What was deleted may be in the segments that are still growing, and they may not end by themselves.
        if (is_full || state.is_idle(storage.writer.work(), now_ms))
            && std::mem::take(&mut state.has_deleted)
        {
            for log_kind in LogKind::BOTH {
                storage.writer.roll_early(log_kind);
                attempt(
                    storage
                        .writer
                        .sync_all()
                        .map(|()| true)
                        .map_err(Error::from),
                );
            }
        }
        let compacted = attempt(state.maintenance.compact(keyspace, now_ms));
        self.context
            .counters
            .compactions
            .fetch_add(compacted.into(), Ordering::Relaxed);
        let has_retired = attempt(state.maintenance.remove_obsolete());
        attempt(
            storage
                .writer
                .restore_space(state.maintenance.checkpoint_bytes())
                .map(|()| false),
        );
        if now_ms.abs_diff(state.swept_ms) >= IDLE_PERIOD_MS {
            storage.segments.close_idle();
            state.swept_ms = now_ms;
        }
        // Surveys otherwise get one round a second, which leaves the disk and the processor to clients.
        let is_survey_urgent = is_full && state.maintenance.has_survey_backlog(now_ms);
        outcome.map(|_: bool| compacted || has_retired || is_survey_urgent)
    }

    pub fn checkpoint(&self, state: &mut Maintenance) -> Result<()> {
        state
            .maintenance
            .checkpoint(|out| checkpoint::save_keys(&self.context, out))?;
        state.checkpointed_ms = self.context.clock.now_ms();
        self.context
            .counters
            .checkpoints
            .fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    /// Does, or waits for, whatever keeps writers waiting. Its failures show in the write that follows.
    pub fn resolve_write_stall(&self) {
        let storage = &self.context.storage;
        let _ = storage
            .preallocate_segments()
            .map_err(|error| storage.handle_background_error(error));
        let _ = storage.writer.wait(storage.writer.staged());
        if storage.writer.is_write_stalled() {
            let state = &mut *self.maintenance.lock();
            if state.maintenance.is_checkpoint_due() {
                let _ = self
                    .checkpoint(state)
                    .map_err(|error| storage.handle_background_error(error));
            }
        }
    }

    /// Runs the due tasks of a batch of keys whose timers have fired, and says whether there were any.
    /// It waits for the commit only of a batch that has staged much.
    pub fn fire_timers(&self) -> bool {
        if self.context.are_timers_paused {
            return false;
        }
        let keyspace = &self.context.keyspace;
        let writer = &self.context.storage.writer;
        let start_ms = self.context.clock.now_ms();
        let fired = keyspace.timers.list_due(start_ms, TIMER_BATCH);
        let start_replay_cost = writer.work();
        let is_large = || writer.work() - start_replay_cost >= TIMER_BATCH_BYTES;
        let mut served_count = 0;
        for &id in &fired {
            if served_count > 0
                && (is_large() || self.context.clock.now_ms().abs_diff(start_ms) >= TIMER_BATCH_MS)
            {
                break;
            }
            served_count += 1;
            let Some(listing) = keyspace.key_index.lock().get(id).cloned() else {
                continue;
            };
            let key = listing.key();
            match self.stage(key.into(), |txn| txn.run_due_tasks(key)).value {
                Ok(()) | Err(Error::DiskFull) => {}
                Err(error) => {
                    tracing::warn!(key = %key.name.escape_ascii(), "work that is due will be tried again: {error}")
                }
            }
        }
        if served_count < fired.len() || served_count == TIMER_BATCH {
            self.requeue_overdue(&fired[..served_count]);
        }
        if is_large() {
            // A failure has gone to the observers.
            let _ = writer.wait(writer.staged());
        }
        !fired.is_empty()
    }

    /// Moves those of `keys` that still have work due behind all other keys that do, so that none is starved.
    fn requeue_overdue(&self, keys: &[KeyId]) {
        let keyspace = &self.context.keyspace;
        let now_ms = self.context.clock.now_ms();
        for &id in keys {
            keyspace.inspect(id, |object| {
                if object.timer_ms.is_some_and(|timer_ms| timer_ms < now_ms) {
                    keyspace.timers.schedule(object, Some(now_ms), now_ms);
                }
            });
        }
    }
}
