//! Background work on the files: checkpoints and compaction. Both end in one change of the manifest.

mod checkpoint;
mod compaction;
mod removal;
mod survey;

use std::sync::Arc;

pub use checkpoint::{CheckpointWriter, read_checkpoint};
pub use survey::Liveness;

use super::Storage;
use super::directory::FileName;
use super::manifest::Manifest;
use crate::error::{Result, StorageError};

/// The state of background work. Whoever holds it is the only one who changes the manifest.
pub struct LogMaintenance {
    storage: Arc<Storage>,
    manifest: Manifest,
    /// The replay cost that the checkpoint has made needless.
    checkpointed_replay_cost: u64,
    surveys: survey::UsageTracker,
    removals: removal::Removals,
}

impl LogMaintenance {
    pub fn new(storage: Arc<Storage>, manifest: Manifest) -> Result<Self, StorageError> {
        let mut removals = removal::Removals::default();
        // Recovery leaves these files in place while a backup runs.
        removals.files.extend(
            storage
                .directory
                .list()?
                .into_iter()
                .filter(|&name| manifest.supersedes(name)),
        );
        let surveys = survey::UsageTracker::new(manifest.segments.iter().map(|segment| segment.id));
        let maintenance = Self {
            storage,
            manifest,
            checkpointed_replay_cost: 0,
            surveys,
            removals,
        };
        maintenance.limit_replay_cost();
        Ok(maintenance)
    }

    /// About what the last checkpoint wrote, with its manifest.
    pub fn checkpoint_bytes(&self) -> u64 {
        self.manifest.estimate_metadata_bytes()
    }

    /// Names the last synced commit in the manifest, unless it is named there or the disk has no space for that.
    pub fn record_last_commit(&mut self) -> Result<(), StorageError> {
        if self.manifest.synced == self.storage.writer.synced() {
            return Ok(());
        }
        match self.publish(self.manifest.clone(), &[]) {
            Err(error) if error.is_full() => {
                tracing::warn!(
                    "the manifest does not record the last commit, which is synced: {error}"
                );
                Ok(())
            }
            published => published,
        }
    }

    /// Moves the indexes of finished segments from the heap to their files.
    pub fn seal_segments(&self) -> Result<()> {
        let growing = self.storage.writer.written().at.log.segment;
        let catalog = self.storage.catalog.load_full();
        let mut finished = catalog
            .recent
            .iter()
            .filter(|segment| segment.last < growing);
        finished.try_for_each(|segment| self.storage.segments.seal(segment).map(drop))
    }

    /// Stops the engine if the manifest, or a segment that commits will go to, was removed by another process.
    /// Only the holder of `self` removes files, so none goes legitimately meanwhile.
    pub fn verify_files(&self) -> Result<(), StorageError> {
        let Storage {
            writer, directory, ..
        } = &*self.storage;
        let verified = writer
            .list_open_files()
            .iter()
            .try_for_each(|file| file.verify_link());
        verified
            .and_then(|()| directory.verify_exists(FileName::Manifest))
            .map_err(|error| writer.fail(error))
    }

    /// Whether another process has removed the checkpoint. The heap then has the only copy of the state.
    fn is_checkpoint_missing(&self) -> bool {
        let name = self
            .manifest
            .checkpoint
            .map(|file| FileName::Checkpoint(file.generation));
        let error = name.and_then(|name| self.storage.directory.verify_exists(name).err());
        error
            .inspect(|error| tracing::error!("{error}; writing a new checkpoint"))
            .is_some()
    }

    /// The generation of the next manifest, and of the files written for it.
    ///
    /// There is none after a failure: the directory may hold that manifest already, and its files must not be replaced.
    fn next_generation(&self) -> Result<u64, StorageError> {
        self.storage.writer.check()?;
        Ok(self.manifest.generation + 1)
    }

    /// Makes `manifest` the directory's, durably. If it fails, the `fresh` files that only it names are removed.
    fn publish(&mut self, mut manifest: Manifest, fresh: &[FileName]) -> Result<(), StorageError> {
        let Storage {
            writer, directory, ..
        } = &*self.storage;
        // The new manifest reflects the state in memory, which must not be ahead of the disk.
        writer.sync_all()?;
        (manifest.generation, manifest.synced) = (self.next_generation()?, writer.synced());
        if let Err(error) = manifest.write(directory) {
            if error.is_fatal() {
                return Err(writer.fail(error));
            }
            fresh.iter().try_for_each(|&name| directory.remove(name))?;
            return Err(error);
        }
        directory.sync().map_err(|error| writer.fail(error))?;
        self.manifest = manifest;
        Ok(())
    }

    fn limit_replay_cost(&self) {
        let allowed = self
            .storage
            .sizes
            .checkpoint_overdue(self.manifest.estimate_metadata_bytes());
        self.storage
            .writer
            .limit_replay_cost(self.checkpointed_replay_cost + allowed);
    }
}
