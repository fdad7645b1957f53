//! Work on a data directory without an engine: [`check`], [`repair`], [`backup`] and [`restore`]. None writes to its
//! source.
//!
//! Recovery stops at the first corruption. Check and repair share one reading of a directory that goes on past it, in
//! `salvage`; repair also writes down what that finds.

mod backup;
mod check;
mod contents;
mod destination;
mod frozen;
mod output;
mod progress;
mod repair;
mod report;
mod salvage;

use std::path::PathBuf;

pub use backup::{Backup, backup, restore};
pub use check::check;
pub use progress::{Progress, Step};
pub use repair::repair;
pub use report::{
    Contents, Damage, KeyName, KeySummary, Loss, PossibleLoss, Reconstruction, Report, TornTail,
};

use crate::error::{Error, OpenError, StorageError};

/// Why a check, a repair, a backup or a restore did not finish. It leaves no destination behind.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OfflineError {
    /// The source has none of the engine's files.
    #[error("{} holds no Penstock data", .0.display())]
    NoData(PathBuf),
    /// The destination, or the directory in which it is made, exists.
    #[error("{} exists already", .0.display())]
    Exists(PathBuf),
    /// The destination would be a part of the source.
    #[error("{} is inside the directory that is being read", .0.display())]
    Inside(PathBuf),
    /// An engine that writes format 1 kept removing files that the backup had yet to read.
    #[error("{} kept changing during the backup", .0.display())]
    Changing(PathBuf),
    /// The source is in use, or of an unknown version, or a file failed. For a backup, corruption is a failure too.
    #[error(transparent)]
    DataDirectory(#[from] OpenError),
}

impl From<Error> for OfflineError {
    fn from(error: Error) -> Self {
        Self::DataDirectory(error.into())
    }
}

impl From<StorageError> for OfflineError {
    fn from(error: StorageError) -> Self {
        Self::DataDirectory(error.into())
    }
}

type Result<T, E = OfflineError> = std::result::Result<T, E>;
