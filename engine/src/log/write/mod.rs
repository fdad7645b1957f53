//! Writing: transactions append their batches to the open commit, which is written and synced as one.

mod append;
mod buffer;
mod commit;
mod reservation;
mod segment_writer;
mod space;

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, RwLock};
use roaring::RoaringTreemap;

pub use buffer::RecoveredLog;
use buffer::WriteBuffer;
pub use reservation::{Reservation, SpaceRequest};
pub use segment_writer::{LogKind, SegmentWriter};
pub use space::Space;

use super::directory::{File, SegmentNumber};
use super::manifest::{CommitPosition, Positions};
use crate::error::StorageError;
use crate::id::CommitNumber;
use crate::limits::SizeLimits;
use crate::options::Durability;
use crate::signal::Signal;

/// Hears of commits, on the thread that made them. It must not call back into the engine, except to read numbers.
pub trait Observer: Send + Sync {
    /// A commit is confirmed, or commits that were confirmed on being written are now synced.
    fn committed(&self, report: &CommitReport);
    /// A write or a sync failed. Nothing more will be confirmed.
    fn failed(&self, error: &StorageError);
}

/// One round of writing, syncing, or both.
#[derive(Debug, Clone, Copy)]
pub struct CommitReport {
    /// The last commit that it covers.
    pub number: CommitNumber,
    /// What it wrote to the log and the journal together.
    pub bytes: u64,
    /// How long its sync took, if it had one.
    pub sync: Option<Duration>,
}

/// The writing end of the log and the journal. Its locks are taken in the order of its fields.
pub struct Writer {
    /// Whether a commit is in flight.
    in_flight: Mutex<bool>,
    commit_completed: Condvar,
    syncing: Mutex<()>,
    /// Held while writing, so that each file is written without gaps.
    output: Mutex<commit::Output>,
    /// The log's mutex. It is never held during I/O.
    buffer: Mutex<WriteBuffer>,

    staged: AtomicU64,
    confirmed: AtomicU64,
    synced: AtomicU64,
    recent_sync_us: AtomicU64,
    recent_commit_bytes: AtomicU64,
    /// The number of the log's current segment.
    log_segment: AtomicU32,
    write_stalled: AtomicBool,
    /// Whether even a small batch must reserve its room.
    is_short_of_room: AtomicBool,
    is_renewal_requested: AtomicBool,
    failure: OnceLock<StorageError>,
    observers: RwLock<Vec<Box<dyn Observer>>>,
    durability: Durability,
    pub space: Space,
    /// Raised when a segment writer has used up its preallocated segment, or needs more headroom.
    pub rolled: Signal,
}

impl Writer {
    pub fn new(
        recovered_log: RecoveredLog,
        space: Space,
        sizes: SizeLimits,
        durability: Durability,
    ) -> Self {
        let commit_position = recovered_log.commit_position;
        Self {
            in_flight: Mutex::new(false),
            commit_completed: Condvar::new(),
            syncing: Mutex::new(()),
            buffer: Mutex::new(WriteBuffer::new(recovered_log, sizes)),
            output: Mutex::new(commit::Output::new(commit_position)),
            staged: commit_position.commit.0.into(),
            confirmed: commit_position.commit.0.into(),
            synced: commit_position.commit.0.into(),
            recent_sync_us: 0.into(),
            recent_commit_bytes: 0.into(),
            log_segment: commit_position.at.log.segment.0.into(),
            write_stalled: false.into(),
            is_short_of_room: true.into(),
            is_renewal_requested: false.into(),
            failure: OnceLock::new(),
            observers: RwLock::default(),
            durability,
            space,
            rolled: Signal::default(),
        }
    }

    /// The last commit that has been given anything to hold.
    pub fn staged(&self) -> CommitNumber {
        CommitNumber(self.staged.load(Ordering::SeqCst))
    }

    pub fn confirmed(&self) -> CommitNumber {
        CommitNumber(self.confirmed.load(Ordering::SeqCst))
    }

    pub fn synced(&self) -> CommitNumber {
        CommitNumber(self.synced.load(Ordering::SeqCst))
    }

    /// Whether writers should wait for a commit, a new segment or a checkpoint.
    pub fn is_write_stalled(&self) -> bool {
        self.write_stalled.load(Ordering::Relaxed)
    }

    /// Adds an observer, and tells it of any earlier failure.
    pub fn observe(&self, observer: Box<dyn Observer>) {
        let mut observers = self.observers.write();
        if let Some(error) = self.failure.get() {
            observer.failed(error);
        }
        observers.push(observer);
    }

    /// Fails if any write or sync ever has.
    pub fn check(&self) -> Result<(), StorageError> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Stops all writing, for good: after a failed sync the kernel may have dropped the pages and forgotten it.
    pub fn fail(&self, error: StorageError) -> StorageError {
        // Locked first, so that an observer that is being added hears of the failure exactly once.
        let observers = self.observers.read();
        if self.failure.set(error.clone()).is_ok() {
            observers
                .iter()
                .for_each(|observer| observer.failed(&error));
        }
        error
    }

    /// Where the next records will go. Those of a locked key are all before it.
    pub fn positions(&self) -> Positions {
        self.with_buffer(WriteBuffer::fix_positions)
    }

    /// The end of the last closed commit, and the replay cost up to there.
    pub fn commit_position(&self) -> (CommitPosition, u64) {
        self.with_buffer(|buffer| (buffer.commit_position, buffer.replay_cost_at_commit))
    }

    /// The replay cost of all that has been staged, in bytes of log or their equal.
    pub fn work(&self) -> u64 {
        self.with_buffer(|buffer| buffer.work)
    }

    /// The entries staged since the start.
    pub fn entries(&self) -> u64 {
        self.with_buffer(|buffer| buffer.entries)
    }

    pub fn add_replay_cost(&self, work: u64) {
        self.with_buffer(|buffer| {
            buffer.work += work;
            buffer.replay_cost_at_commit += work;
        });
    }

    /// Makes writers wait once the replay cost passes `limit`.
    pub fn limit_replay_cost(&self, limit: u64) {
        self.with_buffer(|buffer| buffer.replay_cost_limit = limit);
    }

    /// The keys that have lost entries since the last call.
    pub fn take_keys_with_deletes(&self) -> RoaringTreemap {
        self.with_buffer(|buffer| std::mem::take(&mut buffer.keys_with_deletes))
    }

    /// The segment that a segment writer will want next, unless it has it.
    pub fn get_missing_preallocation(&self, log_kind: LogKind) -> Option<SegmentNumber> {
        self.with_buffer(|buffer| buffer.segment_writer(log_kind).get_missing_preallocation())
    }

    pub fn set_preallocated(&self, log_kind: LogKind, preallocated: SegmentWriter) {
        self.with_buffer(|buffer| {
            buffer.segment_writer(log_kind).preallocated = Some(Box::new(preallocated));
            // The segment may have no room for another transaction, so an empty commit must end it.
            if log_kind == LogKind::Log && buffer.is_log_overrun() {
                buffer.writes_to_log = true;
                self.staged.store(buffer.open().0, Ordering::SeqCst);
            }
        });
    }

    /// The segments that commits go to now, and the preallocated ones.
    pub fn list_open_files(&self) -> Vec<Arc<File>> {
        self.with_buffer(|buffer| {
            buffer
                .log
                .list_files()
                .chain(buffer.journal.list_files())
                .collect()
        })
    }

    /// Ends the current segment of one file with its next commit, so that what it holds can be compacted.
    pub fn roll_early(&self, log_kind: LogKind) {
        self.with_buffer(|buffer| {
            if buffer.roll_early(log_kind) {
                self.staged.store(buffer.open().0, Ordering::SeqCst);
            }
        });
    }

    /// Runs `change` under the log's mutex, and updates the flags that transactions read without it.
    #[inline]
    fn with_buffer<T>(&self, change: impl FnOnce(&mut WriteBuffer) -> T) -> T {
        let mut buffer = self.buffer.lock();
        let outcome = change(&mut buffer);
        let needs_renewal = !buffer.has_room(buffer.sizes.allocation_lead());
        store_if_changed(&self.write_stalled, buffer.is_write_stalled());
        store_if_changed(
            &self.is_short_of_room,
            needs_renewal && !buffer.has_room(0) || buffer.is_log_overrun(),
        );
        drop(buffer);
        if needs_renewal
            && !self.space.is_full()
            && store_if_changed(&self.is_renewal_requested, true)
        {
            self.rolled.raise();
        }
        outcome
    }
}

/// Leaves the flag's cache line shared unless its `value` changes, and returns whether it does.
#[inline]
fn store_if_changed(flag: &AtomicBool, value: bool) -> bool {
    let is_changed = flag.load(Ordering::Relaxed) != value;
    if is_changed {
        flag.store(value, Ordering::Relaxed);
    }
    is_changed
}
