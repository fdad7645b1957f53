//! The data that an engine and its threads share. The sibling modules have the methods.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;

use crate::id::CommitNumber;
use crate::log::maintenance::LogMaintenance;
use crate::options::Durability;
use crate::signal::Signal;
use crate::transaction::Context;

/// With no write for this long, the engine counts as idle.
const IDLE_MS: u64 = 3000;

/// An open data directory. Share it between threads: their transactions share syncs.
pub struct Engine {
    pub(super) inner: Arc<Inner>,
    pub(super) threads: Mutex<Vec<JoinHandle<()>>>,
}

pub(super) struct Inner {
    pub(super) context: Context,
    pub(super) maintenance: Mutex<Maintenance>,
    pub(super) durability: Durability,
    pub(super) recovery: Recovery,
    pub(super) commit_requested: Signal,
    pub(super) maintenance_requested: Signal,
    pub(super) is_closing: AtomicBool,
}

/// What opening the directory took.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Recovery {
    /// The last complete commit.
    pub commit: CommitNumber,
    /// The keys that were found.
    pub keys: u64,
    /// The log and journal that were replayed after the checkpoint.
    pub replayed_bytes: u64,
    /// The torn tail that was truncated. No commit in it had been synced.
    pub cut_bytes: u64,
    /// How long it all took.
    pub took: Duration,
}

pub struct Maintenance {
    pub maintenance: LogMaintenance,
    pub(super) checkpointed_ms: u64,
    pub(super) swept_ms: u64,
    /// Whether entries were deleted since segments were last ended early.
    pub(super) has_deleted: bool,
    /// How much had been written, and since when that has not changed.
    pub(super) written: (u64, u64),
}

impl Maintenance {
    pub fn new(maintenance: LogMaintenance, now_ms: u64) -> Self {
        Self {
            maintenance,
            checkpointed_ms: now_ms,
            swept_ms: now_ms,
            has_deleted: false,
            written: (0, now_ms),
        }
    }

    pub(super) fn is_idle(&mut self, work: u64, now_ms: u64) -> bool {
        if self.written.0 != work {
            self.written = (work, now_ms);
        }
        now_ms.abs_diff(self.written.1) >= IDLE_MS
    }
}
