//! The file system, behind two traits so that a simulation can fail or lose any write.

mod local;
mod map;

use std::fmt::Debug;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

pub use local::LocalDisk;
pub(crate) use local::open_held;
pub(crate) use map::{Map, Second};

/// One flat directory. Creating, renaming and removing a file are durable only after [`Disk::sync`].
pub trait Disk: Debug + Send + Sync {
    /// Where the directory is, for messages.
    fn path(&self) -> &Path;
    /// The names of its files.
    fn list(&self) -> io::Result<Vec<String>>;
    /// Creates an empty file. The name must be free.
    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    /// Opens a file.
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    /// Renames a file atomically, in place of any that has the new name.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file. Its maps stay readable.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Removes a large file that this process no longer reads, without holding up the syncs of others for longer than
    /// it takes to free so many bytes. It may be slow.
    fn remove_rate_limited(&self, name: &str, _step_bytes: u64) -> io::Result<()> {
        self.remove(name)
    }
    /// Makes the directory's list of files durable.
    fn sync(&self) -> io::Result<()>;
    /// How many more bytes the directory can take.
    fn free_bytes(&self) -> io::Result<u64>;
    /// Whether a backup is reading the directory. Until it ends, the engine keeps the files that it has made obsolete.
    fn is_backup_running(&self) -> bool {
        false
    }
}

/// An open file. Its contents and size are durable only after [`DiskFile::sync`].
pub trait DiskFile: Debug + Send + Sync {
    /// Writes all of `bytes`.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Grows the file to at least `len` bytes, which can then be written without running out of space.
    fn allocate(&self, len: u64) -> io::Result<()>;
    /// Cuts the file to `len` bytes.
    fn truncate(&self, len: u64) -> io::Result<()>;
    /// Starts the writes that a later sync will wait for. It promises nothing.
    fn start_sync(&self) {}
    /// Makes the file's contents and size durable.
    fn sync(&self) -> io::Result<()>;
    /// The file's size.
    fn size(&self) -> io::Result<u64>;
    /// Fails with [`io::ErrorKind::NotFound`] unless `path` leads to this file. It is called for every commit.
    fn verify_path(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }
    /// The descriptor to map. A shared map of it must show every completed write.
    fn fd(&self) -> BorrowedFd<'_>;
}
