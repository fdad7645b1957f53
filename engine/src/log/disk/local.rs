//! A directory on a local Linux file system.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Instant;

use rustix::fs::{AtFlags, FallocateFlags, StatxFlags};
use rustix::io::Errno;

use super::{Disk, DiskFile};
use crate::error::{FileOperation, OpenError, StorageError};

/// An engine locks this file exclusively. A lock on the directory itself is local to one host on NFS.
const LOCK_FILE: &str = "lock";
/// Each running backup holds a shared lock on this file.
const BACKUP_LOCK_FILE: &str = "backup.lock";

/// A data directory, private to its user.
#[derive(Debug)]
pub struct LocalDisk {
    path: PathBuf,
    directory: File,
    writable: bool,
    lock: Option<File>,
    backup_lock: Option<File>,
}

impl LocalDisk {
    /// Opens a directory for writing, creating it if need be, and locks it against other writers.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        let path = path.as_ref();
        create_durably(path)
            .map_err(|cause| StorageError::new(FileOperation::Create, path.into(), cause))?;
        let mut disk = Self {
            writable: true,
            ..Self::read_only(path)?
        };
        // Release 0.1.0 locks only the directory.
        disk.classify_lock("", disk.directory.try_lock())?;
        let lock = disk.create_lock_file(LOCK_FILE)?;
        disk.classify_lock(LOCK_FILE, lock.try_lock())?;
        disk.lock = Some(lock);
        disk.backup_lock = Some(disk.create_lock_file(BACKUP_LOCK_FILE)?);
        Ok(disk)
    }

    /// Opens an existing directory for reading, and locks it against writers.
    pub(crate) fn open_shared(path: &Path) -> Result<Self, OpenError> {
        let mut disk = Self::read_only(path)?;
        disk.classify_lock("", disk.directory.try_lock_shared())?;
        disk.lock = disk.open_lock_file(LOCK_FILE)?;
        if let Some(lock) = &disk.lock {
            disk.classify_lock(LOCK_FILE, lock.try_lock_shared())?;
        }
        Ok(disk)
    }

    /// Keeps an engine from removing files while `self` exists. Returns false if no format 2 engine has opened the
    /// directory, so that there is no file to lock.
    pub(crate) fn lock_for_backup(&mut self) -> Result<bool, StorageError> {
        self.backup_lock = self.open_lock_file(BACKUP_LOCK_FILE)?;
        let locked = self.backup_lock.as_ref().map(File::lock_shared).transpose();
        Ok(locked
            .map_err(|cause| {
                StorageError::new(FileOperation::Lock, self.path.join(BACKUP_LOCK_FILE), cause)
            })?
            .is_some())
    }

    /// Removes the lock files of a directory that this process made and gives up.
    pub(crate) fn remove_lock_files(path: &Path) -> io::Result<()> {
        [LOCK_FILE, BACKUP_LOCK_FILE]
            .into_iter()
            .try_for_each(|name| fs::remove_file(path.join(name)))
    }

    fn create_lock_file(&self, name: &str) -> Result<File, StorageError> {
        let path = self.path.join(name);
        // NFS grants an exclusive lock only on a file that is open for writing.
        let opened = OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&path);
        opened.map_err(|cause| StorageError::new(FileOperation::Create, path, cause))
    }

    fn open_lock_file(&self, name: &str) -> Result<Option<File>, StorageError> {
        match File::open(self.path.join(name)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some).map_err(|cause| {
                StorageError::new(FileOperation::Open, self.path.join(name), cause)
            }),
        }
    }

    fn classify_lock(
        &self,
        name: &str,
        outcome: Result<(), TryLockError>,
    ) -> Result<(), OpenError> {
        outcome.map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse(self.path.clone()),
            TryLockError::Error(cause) => {
                StorageError::new(FileOperation::Lock, self.path.join(name), cause).into()
            }
        })
    }

    /// Opens an existing directory for reading, even while an engine writes to it.
    pub fn read_only(path: impl AsRef<Path>) -> Result<Self, StorageError> {
        let path = path.as_ref().to_owned();
        let directory = File::open(&path)
            .map_err(|cause| StorageError::new(FileOperation::Open, path.clone(), cause))?;
        Ok(Self {
            path,
            directory,
            writable: false,
            lock: None,
            backup_lock: None,
        })
    }

    fn file(&self, name: &str, create: bool) -> io::Result<Arc<dyn DiskFile>> {
        let path = self.path.join(name);
        let file = if self.writable || create {
            OpenOptions::new()
                .read(true)
                .write(self.writable)
                .create_new(create)
                .mode(0o600)
                .open(path)
        } else {
            open_held(&path)
        };
        Ok(Arc::new(LocalFile(file?, OnceLock::new())))
    }
}

/// Opens a file of a running engine for reading. It stays whole after the engine has removed or replaced it.
pub fn open_held(path: &Path) -> io::Result<File> {
    loop {
        let file = File::open(path)?;
        // The engine shrinks a file only once it has lost its name, and only if nobody has this lock.
        file.lock_shared()?;
        if fs::metadata(path)?.ino() == file.metadata()?.ino() {
            return Ok(file);
        }
    }
}

/// Creates a directory and its missing parents, syncing the entry of each: a power cut must not take the directory
/// away.
fn create_durably(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path
        .ancestors()
        .take_while(|directory| !directory.exists())
        .count();
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&path)?;
    path.ancestors()
        .skip(1)
        .take(missing)
        .try_for_each(|parent| File::open(parent)?.sync_all())
}

impl Disk for LocalDisk {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        self.file(name, true)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        self.file(name, false)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    /// Freeing a whole segment at once stalls every sync for tens of milliseconds, where the disk is told of freed
    /// blocks.
    fn remove_rate_limited(&self, name: &str, step_bytes: u64) -> io::Result<()> {
        let file = OpenOptions::new().write(true).open(self.path.join(name))?;
        self.remove(name)?;
        // A backup that is reading the file, or a link that someone made to it, keeps it whole.
        let is_ours = file.try_lock().is_ok() && file.metadata()?.nlink() == 0;
        let mut len = if is_ours { file.metadata()?.len() } else { 0 };
        while len > step_bytes {
            let start_time = Instant::now();
            len -= step_bytes;
            file.set_len(len)?;
            thread::sleep(start_time.elapsed());
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.directory.sync_all()
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let stats = rustix::fs::fstatvfs(&self.directory)?;
        Ok(stats.f_bavail * stats.f_frsize)
    }

    fn is_backup_running(&self) -> bool {
        self.backup_lock
            .as_ref()
            .is_some_and(|file| match file.try_lock() {
                Ok(()) => file.unlock().is_err(),
                Err(error) => matches!(error, TryLockError::WouldBlock),
            })
    }
}

/// The major and minor number of a file's device, and its inode number.
type FileIdentity = (u32, u32, u64);

/// Asks for no timestamp: that would make the kernel dirty the inode at the next write, and NFS flush its pages.
fn identify_file(directory: BorrowedFd<'_>, path: &Path) -> io::Result<FileIdentity> {
    let status = rustix::fs::statx(directory, path, AtFlags::EMPTY_PATH, StatxFlags::INO)?;
    Ok((status.stx_dev_major, status.stx_dev_minor, status.stx_ino))
}

#[derive(Debug)]
struct LocalFile(File, OnceLock<Option<FileIdentity>>);

impl DiskFile for LocalFile {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        match rustix::io::retry_on_intr(|| {
            rustix::fs::fallocate(&self.0, FallocateFlags::empty(), 0, len)
        }) {
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "the file system does not support fallocate; use one that does, such as ext4 or XFS",
            )),
            allocated => Ok(allocated?),
        }
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.0.set_len(len)
    }

    #[allow(unsafe_code, reason = "no safe wrapper has sync_file_range")]
    fn start_sync(&self) {
        use std::os::fd::AsRawFd;
        // SAFETY: the call takes no pointer, and the descriptor is open. Without a WAIT flag it does not consume the
        // file's write error, so the sync that follows still reports any failure.
        unsafe { libc::sync_file_range(self.0.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn verify_path(&self, path: &Path) -> io::Result<()> {
        let found = identify_file(rustix::fs::CWD, path)?;
        match self
            .1
            .get_or_init(|| identify_file(self.0.as_fd(), Path::new("")).ok())
        {
            Some(expected) if *expected != found => Err(io::ErrorKind::NotFound.into()),
            _ => Ok(()),
        }
    }

    fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP_BYTES: u64 = 1 << 20;

    #[test]
    fn removing_a_file_gently_leaves_it_whole_for_a_reader_and_for_a_link() {
        let directory = tempfile::tempdir().unwrap();
        let disk = LocalDisk::open(&directory).unwrap();
        let len = 3 * STEP_BYTES;
        let [own, ..] = ["own", "read", "linked"].map(|name| {
            let file = disk.create(name).unwrap();
            file.truncate(len).unwrap();
            file
        });
        let reader = LocalDisk::read_only(&directory)
            .unwrap()
            .open("read")
            .unwrap();
        fs::hard_link(
            directory.path().join("linked"),
            directory.path().join("link"),
        )
        .unwrap();
        ["own", "read", "linked"]
            .into_iter()
            .for_each(|name| disk.remove_rate_limited(name, STEP_BYTES).unwrap());
        assert_eq!(
            Vec::from_iter(
                disk.list()
                    .unwrap()
                    .into_iter()
                    .filter(|name| !name.ends_with("lock"))
            ),
            ["link"]
        );
        assert_eq!(
            [own, reader, disk.open("link").unwrap()].map(|file| file.size().unwrap()),
            [STEP_BYTES, len, len]
        );
    }

    #[test]
    fn a_reader_never_misses_a_file_that_is_being_replaced() {
        let directory = tempfile::tempdir().unwrap();
        let writer = LocalDisk::open(&directory).unwrap();
        let reader = LocalDisk::read_only(&directory).unwrap();
        let replace = || {
            writer
                .create("draft")
                .and_then(|_| writer.rename("draft", "file"))
                .unwrap()
        };
        replace();
        thread::scope(|scope| {
            let replacing = scope.spawn(|| (0..2000).for_each(|_| replace()));
            while !replacing.is_finished() {
                reader.open("file").unwrap();
            }
        });
    }
}
