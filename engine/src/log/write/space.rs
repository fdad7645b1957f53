//! A full disk as an ordinary state.
//!
//! A ballast file holds space back. When an allocation fails, the ballast goes, and new data is refused until it can be
//! put back. In between, its space pays for acknowledgements, deletions, checkpoints and compaction.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::error::{Error, Result, StorageError};
use crate::limits::SizeLimits;
use crate::log::directory::{DataDirectory, FileName};

pub struct Space {
    directory: DataDirectory,
    pub sizes: SizeLimits,
    full: AtomicBool,
    ballast_bytes: Mutex<u64>,
}

impl Space {
    /// Takes over the ballast that the directory has, if it is valid.
    pub fn new(directory: DataDirectory, sizes: SizeLimits) -> Self {
        let ballast_bytes = directory
            .open(FileName::Ballast)
            .and_then(|file| Ok(file.size()?))
            .unwrap_or(0);
        Self {
            directory,
            sizes,
            full: false.into(),
            ballast_bytes: ballast_bytes.into(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.full.load(Ordering::Relaxed)
    }

    /// The error to give for a failed call. If it was for lack of space, the disk now counts as full.
    pub fn classify_io_error(&self, error: StorageError) -> Error {
        if !error.is_full() {
            return error.into();
        }
        self.enter_disk_full_state()
            .map_or_else(Error::from, |()| Error::DiskFull)
    }

    /// Brings the ballast up to what a checkpoint of this size calls for. The disk is full for as long as that fails.
    pub(super) fn restore(&self, checkpoint_bytes: u64) -> Result<(), StorageError> {
        let requested = self.sizes.ballast(checkpoint_bytes);
        let mut ballast_bytes = self.ballast_bytes.lock();
        if *ballast_bytes >= requested {
            return Ok(());
        }
        // Asking first, since an allocation that fails takes all the free space while it tries.
        if self.directory.free_bytes()? + *ballast_bytes
            < requested + 2 * self.sizes.allocation_step()
        {
            drop(ballast_bytes);
            return self.enter_disk_full_state();
        }
        let requested = requested.next_multiple_of(self.sizes.allocation_step());
        *ballast_bytes = 0;
        self.directory.remove(FileName::Ballast)?;
        let temp_file = self.directory.temp_file(FileName::Ballast)?;
        temp_file.file.allocate(requested)?;
        temp_file.publish()?;
        *ballast_bytes = requested;
        if self.full.swap(false, Ordering::Relaxed) {
            tracing::info!("the disk has space again: writes resume");
        }
        Ok(())
    }

    fn enter_disk_full_state(&self) -> Result<(), StorageError> {
        let mut ballast_bytes = self.ballast_bytes.lock();
        if !self.full.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "the disk is full: new entries are refused until streams are trimmed or space is added"
            );
        }
        *ballast_bytes = 0;
        self.directory.remove(FileName::Ballast)
    }
}
