//! Group commit: one thread at a time closes the open commit, writes it and syncs it, for everyone who waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::buffer::WriteBuffer;
use super::segment_writer::{LogKind, PendingWrite};
use super::{CommitReport, Writer};
use crate::error::StorageError;
use crate::id::CommitNumber;
use crate::limits::{FLUSH_WAIT, QUICK_COMMIT_BYTES, QUICK_SYNC_US, UNSYNCED_FILES};
use crate::log::directory::File;
use crate::log::manifest::CommitPosition;
use crate::options::Durability;

/// A buffer that a burst has grown past this is not kept.
const KEPT_BUFFER_BYTES: usize = 8 << 20;

/// What has been written.
pub struct Output {
    written: CommitPosition,
    unsynced: Vec<Arc<File>>,
    /// Bytes written since the last report.
    unreported_bytes: u64,
    free_buffers: Vec<Vec<u8>>,
}

/// A commit that is written, and not yet confirmed.
struct Written {
    number: CommitNumber,
    bytes: u64,
    file: Arc<File>,
    /// The number of files with unsynced writes, its own included.
    unsynced_count: usize,
}

impl Output {
    pub fn new(written: CommitPosition) -> Self {
        Self {
            written,
            unsynced: Vec::new(),
            unreported_bytes: 0,
            free_buffers: Vec::new(),
        }
    }

    fn write(&mut self, mut pending_write: PendingWrite) -> Result<(), StorageError> {
        pending_write.write()?;
        self.unreported_bytes += pending_write.bytes.len() as u64;
        if !self
            .unsynced
            .iter()
            .any(|file| Arc::ptr_eq(file, &pending_write.file))
        {
            self.unsynced.push(pending_write.file);
        }
        if pending_write.bytes.capacity() <= KEPT_BUFFER_BYTES {
            pending_write.bytes.clear();
            self.free_buffers.push(pending_write.bytes);
        }
        Ok(())
    }
}

impl Writer {
    /// Waits until a commit is confirmed, making it on this thread if nobody else is.
    pub fn wait(&self, number: CommitNumber) -> Result<(), StorageError> {
        let number = number.min(self.staged());
        while self.confirmed() < number {
            let mut in_flight = self.in_flight.lock();
            self.commit_completed
                .wait_while(&mut in_flight, |in_flight| {
                    *in_flight && self.confirmed() < number
                });
            if self.confirmed() < number {
                self.commit(in_flight)?;
            }
        }
        Ok(())
    }

    /// Commits what is staged, unless another commit is in flight. A failure goes to the observers.
    pub fn try_commit(&self) -> bool {
        let in_flight = self.in_flight.lock();
        !*in_flight && (self.confirmed() >= self.staged() || self.commit(in_flight).is_ok())
    }

    pub fn is_commit_quick(&self) -> bool {
        self.recent_sync_us.load(Ordering::Relaxed) <= QUICK_SYNC_US
            && self.with_buffer(|buffer| buffer.staged_bytes() <= QUICK_COMMIT_BYTES)
    }

    pub fn recent_commit_bytes(&self) -> u64 {
        self.recent_commit_bytes.load(Ordering::Relaxed)
    }

    /// Makes all that is staged durable, whatever the mode.
    pub fn sync_all(&self) -> Result<(), StorageError> {
        self.wait(self.staged())?;
        if let Some(took) = self.sync()? {
            self.report(CommitReport {
                number: self.synced(),
                bytes: 0,
                sync: Some(took),
            });
        }
        Ok(())
    }

    /// If the last commit is synced, says so in an empty one. Corruption to it can then be told from a torn write.
    pub fn seal(&self) -> Result<(), StorageError> {
        let is_due =
            |buffer: &mut WriteBuffer| buffer.unsealed.is_some_and(|last| last <= self.synced());
        if !self.with_buffer(is_due) || self.allocate(LogKind::Log, 0, true).is_err() {
            return Ok(());
        }
        self.with_buffer(|buffer| {
            buffer.writes_to_log = true;
            self.staged.store(buffer.open().0, Ordering::SeqCst);
        });
        self.sync_all()
    }

    /// The end of the last commit that is written.
    pub fn written(&self) -> CommitPosition {
        self.output.lock().written
    }

    /// Writes the log's staged bytes ahead of their commit, for a reader that needs them.
    ///
    /// Unless it `may_wait`, it returns false if another thread's write takes long.
    #[cold]
    pub fn flush_log(&self, may_wait: bool) -> Result<bool, StorageError> {
        let output = if may_wait {
            Some(self.output.lock())
        } else {
            self.output.try_lock_for(FLUSH_WAIT)
        };
        let Some(mut output) = output else {
            return Ok(false);
        };
        self.check()?;
        let pending_write = self.with_buffer(|buffer| {
            let is_staged = !buffer.log.frames.bytes.is_empty();
            is_staged.then(|| {
                buffer
                    .log
                    .take(output.free_buffers.pop().unwrap_or_default())
            })
        });
        pending_write
            .map_or(Ok(()), |pending_write| output.write(pending_write))
            .map_err(|error| self.fail(error))?;
        Ok(true)
    }

    fn commit(&self, mut in_flight: MutexGuard<'_, bool>) -> Result<(), StorageError> {
        *in_flight = true;
        let result = MutexGuard::unlocked(&mut in_flight, || {
            let Written {
                number,
                bytes,
                file,
                unsynced_count,
            } = self.write()?;
            let must_sync =
                self.durability == Durability::Always || unsynced_count >= UNSYNCED_FILES;
            let sync = if must_sync { self.sync()? } else { None };
            // A write to a removed file succeeds, and so does its sync.
            file.verify_link().map_err(|error| self.fail(error))?;
            self.confirmed.store(number.0, Ordering::SeqCst);
            update_average(&self.recent_commit_bytes, bytes);
            if let Some(took) = sync {
                // A single stall should count for little.
                update_average(
                    &self.recent_sync_us,
                    (took.as_micros() as u64).min(4 * QUICK_SYNC_US),
                );
            }
            Ok(CommitReport {
                number,
                bytes,
                sync,
            })
        });
        *in_flight = false;
        drop(in_flight);
        self.commit_completed.notify_all();
        result.map(|report| self.report(report))
    }

    fn write(&self) -> Result<Written, StorageError> {
        let mut output = self.output.lock();
        self.check()?;
        let empty = output.free_buffers.pop().unwrap_or_default();
        let ((pending_write, rolled), commit_position) = self.with_buffer(|buffer| {
            let closed = buffer.close(self.synced(), self.durability == Durability::Always, empty);
            self.log_segment
                .store(buffer.commit_position.at.log.segment.0, Ordering::Relaxed);
            (closed, buffer.commit_position)
        });
        debug_assert_eq!(
            commit_position.commit,
            output.written.commit.next(),
            "commits are written in order"
        );
        let file = pending_write.file.clone();
        output
            .write(pending_write)
            .map_err(|error| self.fail(error))?;
        output.written = commit_position;
        if rolled {
            self.rolled.raise();
        }
        let bytes = std::mem::take(&mut output.unreported_bytes);
        Ok(Written {
            number: commit_position.commit,
            bytes,
            file,
            unsynced_count: output.unsynced.len(),
        })
    }

    /// Syncs the files written since the last sync, side by side, and tells how long it took if there were any.
    fn sync(&self) -> Result<Option<Duration>, StorageError> {
        let _exclusive = self.syncing.lock();
        let (files, number) = {
            let mut output = self.output.lock();
            self.check()?;
            (std::mem::take(&mut output.unsynced), output.written.commit)
        };
        let start_time = Instant::now();
        files.iter().skip(1).for_each(|file| file.start_sync());
        files
            .iter()
            .try_for_each(|file| file.sync())
            .map_err(|error| self.fail(error))?;
        self.synced.store(number.0, Ordering::SeqCst);
        Ok((!files.is_empty()).then(|| start_time.elapsed()))
    }

    fn report(&self, report: CommitReport) {
        self.observers
            .read()
            .iter()
            .for_each(|observer| observer.committed(&report));
    }
}

/// Keeps a moving average, which only the committing thread changes.
fn update_average(average: &AtomicU64, value: u64) {
    average.store(
        (7 * average.load(Ordering::Relaxed) + value) / 8,
        Ordering::Relaxed,
    );
}
