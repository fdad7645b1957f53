//! Statistics about an engine.

use std::sync::atomic::Ordering;

use super::state::{Engine, Recovery};
use crate::error::Result;
use crate::id::CommitNumber;

/// The state of an engine. Counts of events start when it opens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stats {
    /// The keys in all databases.
    pub keys: u64,
    /// Entries and messages added to the log.
    pub entries_added: u64,
    /// The last confirmed commit.
    pub confirmed: CommitNumber,
    /// The last synced commit.
    pub synced: CommitNumber,
    /// The files of the log.
    pub segments: u64,
    /// Whether new entries are being refused.
    pub is_disk_full: bool,
    /// Checkpoints made.
    pub checkpoints: u64,
    /// Compaction steps taken.
    pub compactions: u64,
    /// Keys that expired.
    pub expired_keys: u64,
    /// Entries that a trim removed before every group had acknowledged them.
    pub trimmed_unconsumed: u64,
    /// Entries moved to a dead-letter stream.
    pub dead_letters: u64,
    /// Message groups that were released.
    pub groups_released: u64,
}

/// The space of a data directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DiskUsage {
    /// What the engine's files take, with the space that they hold in reserve.
    pub used_bytes: u64,
    /// What the file system has left.
    pub free_bytes: u64,
}

impl Engine {
    /// What opening the directory took.
    pub fn recovery(&self) -> Recovery {
        self.inner.recovery
    }

    /// The state of the engine. It touches no file.
    pub fn stats(&self) -> Stats {
        let context = &self.inner.context;
        let writer = &context.storage.writer;
        let counters = &context.counters;
        let keys = context.keyspace.key_index.lock().len();
        Stats {
            keys,
            entries_added: writer.entries(),
            confirmed: writer.confirmed(),
            synced: writer.synced(),
            segments: context.storage.segment_count() as u64,
            is_disk_full: writer.space.is_full(),
            checkpoints: counters.checkpoints.load(Ordering::Relaxed),
            compactions: counters.compactions.load(Ordering::Relaxed),
            expired_keys: counters.expired_keys.load(Ordering::Relaxed),
            trimmed_unconsumed: counters.trimmed_unconsumed.load(Ordering::Relaxed),
            groups_released: counters.groups_released.load(Ordering::Relaxed),
            dead_letters: counters.dead_letters.load(Ordering::Relaxed),
        }
    }

    /// The space of the data directory. Only the first call asks the file system about each file.
    pub fn disk_usage(&self) -> Result<DiskUsage> {
        let directory = &self.inner.context.storage.directory;
        Ok(DiskUsage {
            used_bytes: directory.used_bytes()?,
            free_bytes: directory.free_bytes()?,
        })
    }
}
