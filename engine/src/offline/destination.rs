//! A new directory, which gets its name only once it is complete and synced.
//!
//! Until then it is `NAME.partial`, and has no manifest, without which no engine opens a directory that holds data.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{OfflineError, Result};
use crate::error::{FileOperation, StorageError};
use crate::log::directory::DataDirectory;
use crate::log::disk::LocalDisk;
use crate::log::manifest::Manifest;

pub struct Destination {
    pub directory: DataDirectory,
    /// The path that it gets when it is published. `None` for a directory that existed, and is filled in place.
    final_path: Option<PathBuf>,
    is_published: bool,
}

impl Destination {
    /// Starts the directory `path`, which must not exist.
    pub fn create(path: &Path, source: &Path) -> Result<Self> {
        let absolute =
            std::path::absolute(path).map_err(describe_failure(FileOperation::Create, path))?;
        let is_free = path.symlink_metadata().is_err();
        let Some((parent, name)) = absolute
            .parent()
            .zip(absolute.file_name())
            .filter(|_| is_free)
        else {
            return Err(OfflineError::Exists(path.into()));
        };
        let final_path = resolve_outside(parent, path, source)?.join(name);
        let partial = final_path.with_added_extension("partial");
        match DirBuilder::new().mode(0o700).create(&partial) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                return Err(OfflineError::Exists(partial));
            }
            created => created.map_err(describe_failure(FileOperation::Create, &partial))?,
        }
        let disk = LocalDisk::open(&partial).inspect_err(|_| _ = fs::remove_dir(&partial))?;
        Ok(Self {
            directory: DataDirectory::new(Arc::new(disk)),
            final_path: Some(final_path),
            is_published: false,
        })
    }

    /// Like [`create`](Self::create), but also takes an empty directory, which may be a mount point and is not renamed.
    pub fn create_or_adopt(path: &Path, source: &Path) -> Result<Self> {
        let is_ignored = |entry: io::Result<fs::DirEntry>| {
            entry.is_ok_and(|entry| entry.file_name() == "lost+found")
        };
        if !fs::read_dir(path).is_ok_and(|mut entries| entries.all(is_ignored)) {
            return Self::create(path, source);
        }
        let directory = DataDirectory::new(Arc::new(LocalDisk::open(resolve_outside(
            path, path, source,
        )?)?));
        // An engine may have come and gone before the lock was taken.
        if !directory.list()?.is_empty() {
            return Err(OfflineError::Exists(path.into()));
        }
        Ok(Self {
            directory,
            final_path: None,
            is_published: false,
        })
    }

    /// Adds the manifest, whose files must be synced, and gives the directory its name, durably.
    pub fn publish(mut self, manifest: &Manifest) -> Result<(), StorageError> {
        manifest.write(&self.directory)?;
        self.directory.sync()?;
        if let Some(path) = &self.final_path {
            fs::rename(self.directory.disk.path(), path)
                .map_err(self.directory.failed(FileOperation::Rename, ""))?;
        }
        self.is_published = true;
        let Some(parent) = self.final_path.as_deref().and_then(Path::parent) else {
            return Ok(());
        };
        File::open(parent)
            .and_then(|parent| parent.sync_all())
            .map_err(describe_failure(FileOperation::Sync, parent))
    }
}

impl Drop for Destination {
    /// The failure that abandoned the directory is the one to report, so those of the cleanup are ignored.
    fn drop(&mut self) {
        let path = self.directory.disk.path();
        match &self.final_path {
            _ if self.is_published => {}
            Some(_) => _ = fs::remove_dir_all(path),
            None => {
                self.directory
                    .list()
                    .into_iter()
                    .flatten()
                    .for_each(|name| _ = self.directory.remove(name));
                _ = LocalDisk::remove_lock_files(path);
            }
        }
    }
}

/// The canonical path of `directory`, where `destination` is made, unless it is within `source`.
fn resolve_outside(directory: &Path, destination: &Path, source: &Path) -> Result<PathBuf> {
    let directory = directory
        .canonicalize()
        .map_err(describe_failure(FileOperation::Create, destination))?;
    if directory.starts_with(
        source
            .canonicalize()
            .map_err(describe_failure(FileOperation::Open, source))?,
    ) {
        return Err(OfflineError::Inside(destination.into()));
    }
    Ok(directory)
}

fn describe_failure(
    operation: FileOperation,
    path: &Path,
) -> impl FnOnce(io::Error) -> StorageError {
    move |cause| StorageError::new(operation, path.into(), cause)
}
