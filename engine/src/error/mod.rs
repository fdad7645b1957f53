//! What can go wrong. A caller's mistake, a failing disk and corrupt bytes are different types.

mod refusal;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub use self::refusal::RequestError;

/// The result of an engine operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation did not happen. Whatever the reason, it changed nothing.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request does not fit the state of its keys.
    #[error(transparent)]
    Refused(#[from] RequestError),
    /// There is no room for the write. Reads, acknowledgements and deletions still work.
    #[error("the disk is full: trim or delete streams, or add space")]
    DiskFull,
    /// The operation has to wait for something. Inside a transaction, pass this up: the engine runs it again.
    #[error("the operation would block")]
    WouldBlock,
    /// A system call failed.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// Stored bytes are corrupt.
    #[error(transparent)]
    Corrupt(#[from] Box<Corruption>),
}

/// A failed system call on a file of the data directory.
#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot {} {}: {}", .0.operation.as_verb(), .0.path.display(), .0.cause)]
pub struct StorageError(Arc<FailedCall>);

#[derive(Debug)]
struct FailedCall {
    operation: FileOperation,
    path: PathBuf,
    cause: io::Error,
}

/// What was being done to a file or a directory when a system call failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileOperation {
    Allocate,
    Create,
    Find,
    List,
    Lock,
    Map,
    Measure,
    Open,
    Read,
    Remove,
    Rename,
    StartThreads,
    Sync,
    Truncate,
    Write,
}

impl FileOperation {
    fn as_verb(self) -> &'static str {
        match self {
            Self::Allocate => "allocate",
            Self::Create => "create",
            Self::Find => "find",
            Self::List => "list",
            Self::Lock => "lock",
            Self::Map => "map",
            Self::Measure => "measure",
            Self::Open => "open",
            Self::Read => "read",
            Self::Remove => "remove",
            Self::Rename => "rename",
            Self::StartThreads => "start threads for",
            Self::Sync => "sync",
            Self::Truncate => "truncate",
            Self::Write => "write",
        }
    }
}

impl StorageError {
    pub(crate) fn new(operation: FileOperation, path: PathBuf, cause: io::Error) -> Self {
        Self(Arc::new(FailedCall {
            operation,
            path,
            cause,
        }))
    }

    /// The kind of the system's error.
    pub fn kind(&self) -> io::ErrorKind {
        self.0.cause.kind()
    }

    /// Returns true if a failed fsync or rename left the on-disk state unknown. A retry could hide a loss.
    pub(crate) fn is_fatal(&self) -> bool {
        matches!(
            self.0.operation,
            FileOperation::Sync | FileOperation::Rename
        ) && !self.is_full()
    }

    /// Whether the call failed for lack of space or quota.
    pub fn is_full(&self) -> bool {
        matches!(
            self.kind(),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
        )
    }
}

/// Corrupt or missing bytes, and where they are.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{} is damaged at offset {offset}: {problem}", file.display())]
pub struct Corruption {
    /// The corrupt file.
    pub file: PathBuf,
    /// Where the frame or header that fails its check begins.
    pub offset: u64,
    /// What is wrong there.
    pub problem: &'static str,
}

/// Why a data directory could not be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// Another engine has the directory open.
    #[error("{} is in use by another process", .0.display())]
    InUse(PathBuf),
    /// The directory was written in a format that this version does not know.
    #[error("{} has format version {version}, which this version of Penstock cannot read", file.display())]
    UnknownVersion {
        /// The file that names the version.
        file: PathBuf,
        /// The version that it names.
        version: u16,
    },
    /// An option is outside its range.
    #[error("{0}")]
    BadOption(&'static str),
    /// Reading or recovering the directory failed.
    #[error(transparent)]
    Failed(#[from] Error),
}

impl From<StorageError> for OpenError {
    fn from(error: StorageError) -> Self {
        Self::Failed(error.into())
    }
}
