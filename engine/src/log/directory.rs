//! The files of a data directory: their common header, and errors that say which file failed.

use std::fmt;
use std::io;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::disk::{Disk, DiskFile, Map};
pub use super::file_name::{FileName, SegmentId, SegmentNumber};
use super::frame::Salt;
use super::usage::Usage;
use crate::error::{Corruption, Error, FileOperation, OpenError, Result, StorageError};

const MAGIC: &[u8; 8] = b"PENSTOCK";
/// The format version in the header of every new file.
pub const FORMAT_VERSION: u16 = 2;
/// The versions that can be read. One directory may mix them: an upgrade rewrites only the manifest.
pub const READABLE_VERSIONS: RangeInclusive<u16> = 1..=FORMAT_VERSION;
/// Magic, version, salt and checksum.
pub const HEADER_BYTES: u64 = 18;

impl FileName {
    pub fn encode_header(self, version: u16, salt: Salt) -> Vec<u8> {
        let fields = [&MAGIC[..], &version.to_le_bytes(), &salt.0.to_le_bytes()].concat();
        [&fields[..], &self.header_checksum(&fields)].concat()
    }

    /// The checksum covers the name, so a file copied over another is noticed.
    fn header_checksum(self, fields: &[u8]) -> [u8; 4] {
        crc32fast::hash(&[fields, self.to_string().as_bytes()].concat()).to_le_bytes()
    }
}

#[derive(Debug, Clone)]
pub struct DataDirectory {
    pub disk: Arc<dyn Disk>,
    usage: Arc<Mutex<Usage>>,
}

impl DataDirectory {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self {
            disk,
            usage: Arc::default(),
        }
    }

    /// The engine's files, sorted. Any others are left alone.
    pub fn list(&self) -> Result<Vec<FileName>, StorageError> {
        let names = self
            .disk
            .list()
            .map_err(self.failed(FileOperation::List, ""))?;
        let mut names: Vec<_> = names
            .iter()
            .filter_map(|name| FileName::parse(name))
            .collect();
        names.sort_unstable();
        Ok(names)
    }

    /// Starts a file under a temporary file name. It replaces `name`, whole, when it is published.
    pub fn temp_file(&self, name: FileName) -> Result<TempFile, StorageError> {
        let mut salt = [0; 4];
        rustix::rand::getrandom(&mut salt, rustix::rand::GetRandomFlags::empty())
            .map_err(|cause| self.failed(FileOperation::Create, name)(cause.into()))?;
        // An abandoned temporary file that could not be removed then must not block the name. Mostly there is none.
        let _ = self.disk.remove(&name.temp_file());
        let inner = self
            .disk
            .create(&name.temp_file())
            .map_err(self.failed(FileOperation::Create, name))?;
        let file = File {
            inner,
            name,
            salt: Salt(u32::from_le_bytes(salt)),
            directory: self.clone(),
        };
        let temp_file = TempFile {
            file,
            published: false,
        };
        temp_file
            .file
            .write_at(&name.encode_header(FORMAT_VERSION, temp_file.file.salt), 0)?;
        Ok(temp_file)
    }

    /// Removes the temporary files that a crash left behind.
    pub fn remove_temp_files(&self) -> Result<(), StorageError> {
        let names = self
            .disk
            .list()
            .map_err(self.failed(FileOperation::List, ""))?;
        let mut temp_files = names.iter().filter(|name| {
            name.strip_suffix(".new")
                .and_then(FileName::parse)
                .is_some()
        });
        temp_files.try_for_each(|name| {
            self.disk
                .remove(name)
                .map_err(self.failed(FileOperation::Remove, name))
        })
    }

    /// Opens a file that must be there, in one of the `READABLE_VERSIONS`.
    pub fn open(&self, name: FileName) -> Result<File> {
        self.open_versioned(name).map_err(|error| match error {
            OpenError::Failed(error) => error,
            _ => {
                self.describe_corruption(name, MAGIC.len() as u64, "its format version is unknown")
            }
        })
    }

    pub fn open_versioned(&self, name: FileName) -> Result<File, OpenError> {
        let inner = match self.disk.open(&name.to_string()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                Err(self.describe_corruption(name, 0, "the file is missing"))?
            }
            opened => opened.map_err(self.failed(FileOperation::Open, name))?,
        };
        let mut file = File {
            inner,
            name,
            salt: Salt(0),
            directory: self.clone(),
        };
        let map = file.map(file.size()?.min(HEADER_BYTES))?;
        file.fetch(&map, 0..HEADER_BYTES as usize)?;
        let fields = match map.bytes().split_first_chunk::<14>() {
            Some((fields, checksum))
                if fields.starts_with(MAGIC) && checksum == name.header_checksum(fields) =>
            {
                fields
            }
            _ => Err(file.describe_corruption(0, "the header fails its checksum"))?,
        };
        let [.., low, high, a, b, c, d] = *fields;
        file.salt = Salt(u32::from_le_bytes([a, b, c, d]));
        match u16::from_le_bytes([low, high]) {
            version if READABLE_VERSIONS.contains(&version) => Ok(file),
            version => Err(OpenError::UnknownVersion {
                file: self.path_of(name),
                version,
            }),
        }
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, name: FileName) -> Result<(), StorageError> {
        self.removed(name, self.disk.remove(&name.to_string()))
    }

    /// The same, at a pace that leaves the disk to commits. No map of the file may be read any more.
    pub fn remove_rate_limited(&self, name: FileName, step_bytes: u64) -> Result<(), StorageError> {
        self.removed(
            name,
            self.disk.remove_rate_limited(&name.to_string(), step_bytes),
        )
    }

    fn removed(&self, name: FileName, outcome: io::Result<()>) -> Result<(), StorageError> {
        self.update_usage(name);
        match outcome {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(self.failed(FileOperation::Remove, name)),
        }
    }

    pub fn sync(&self) -> Result<(), StorageError> {
        self.disk
            .sync()
            .map_err(self.failed(FileOperation::Sync, ""))
    }

    /// The size of the engine's files together. Only the first call measures each of them.
    pub fn used_bytes(&self) -> Result<u64, StorageError> {
        if !self.usage.lock().is_complete {
            self.usage.lock().is_tracked = true;
            self.list()?
                .into_iter()
                .for_each(|name| self.update_usage(name));
            self.usage.lock().is_complete = true;
        }
        Ok(self.usage.lock().total_bytes)
    }

    /// Measures a file whose size may have changed. If that fails, its last known size stands.
    fn update_usage(&self, name: FileName) {
        let mut usage = self.usage.lock();
        if usage.is_tracked {
            match self
                .disk
                .open(&name.to_string())
                .and_then(|file| file.size())
            {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {}
                size => usage.set_size(name, size.ok()),
            }
        }
    }

    /// Fails if a file that the engine needs has been removed.
    pub fn verify_exists(&self, name: FileName) -> Result<(), StorageError> {
        self.report_removal(name, self.disk.open(&name.to_string()).map(drop))
    }

    /// Turns a failed `lookup` into an error if it shows that the file is gone. A lack of descriptors, say, does not.
    fn report_removal(&self, name: FileName, lookup: io::Result<()>) -> Result<(), StorageError> {
        use io::ErrorKind::{NotADirectory, NotFound, StaleNetworkFileHandle};
        match lookup {
            Err(cause)
                if matches!(
                    cause.kind(),
                    NotFound | NotADirectory | StaleNetworkFileHandle
                ) =>
            {
                let message = "the file was removed, moved or replaced while in use";
                Err(self.failed(FileOperation::Find, name)(io::Error::new(
                    NotFound, message,
                )))
            }
            _ => Ok(()),
        }
    }

    pub fn free_bytes(&self) -> Result<u64, StorageError> {
        self.disk
            .free_bytes()
            .map_err(self.failed(FileOperation::Measure, ""))
    }

    pub fn describe_corruption(&self, name: FileName, offset: u64, problem: &'static str) -> Error {
        Box::new(Corruption {
            file: self.path_of(name),
            offset,
            problem,
        })
        .into()
    }

    pub fn path_of(&self, name: impl fmt::Display) -> PathBuf {
        self.disk.path().join(name.to_string())
    }

    pub fn failed(
        &self,
        operation: FileOperation,
        name: impl fmt::Display,
    ) -> impl FnOnce(io::Error) -> StorageError {
        move |cause| StorageError::new(operation, self.path_of(name), cause)
    }
}

/// A file that is not yet part of the directory. Dropping it removes it.
#[derive(Debug)]
pub struct TempFile {
    pub file: File,
    published: bool,
}

impl TempFile {
    /// Syncs the file and gives it its name. The name is durable once the directory is synced.
    pub fn publish(mut self) -> Result<File, StorageError> {
        let File {
            directory, name, ..
        } = &self.file;
        self.file.sync()?;
        directory
            .disk
            .rename(&name.temp_file(), &name.to_string())
            .map_err(directory.failed(FileOperation::Rename, name))?;
        directory.update_usage(*name);
        self.published = true;
        Ok(self.file.clone())
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        if !self.published {
            // The failure that abandoned the temporary file is the one to report. The next start removes what is left.
            let _ = self.file.directory.disk.remove(&self.file.name.temp_file());
        }
    }
}

/// An open file with a valid header.
#[derive(Debug, Clone)]
pub struct File {
    inner: Arc<dyn DiskFile>,
    directory: DataDirectory,
    pub name: FileName,
    pub salt: Salt,
}

impl File {
    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<(), StorageError> {
        self.inner
            .write_at(bytes, offset)
            .map_err(self.directory.failed(FileOperation::Write, self.name))
    }

    pub fn allocate(&self, len: u64) -> Result<(), StorageError> {
        let allocated = self.inner.allocate(len);
        self.directory.update_usage(self.name);
        allocated.map_err(self.directory.failed(FileOperation::Allocate, self.name))
    }

    pub fn truncate(&self, len: u64) -> Result<(), StorageError> {
        let truncated = self.inner.truncate(len);
        self.directory.update_usage(self.name);
        truncated.map_err(self.directory.failed(FileOperation::Truncate, self.name))
    }

    /// Fails if the file's name no longer leads to it, so that a restart would not find what is written to it.
    pub fn verify_link(&self) -> Result<(), StorageError> {
        self.directory.report_removal(
            self.name,
            self.inner.verify_path(&self.directory.path_of(self.name)),
        )
    }

    pub fn start_sync(&self) {
        self.inner.start_sync();
    }

    pub fn sync(&self) -> Result<(), StorageError> {
        self.inner
            .sync()
            .map_err(self.directory.failed(FileOperation::Sync, self.name))
    }

    pub fn size(&self) -> Result<u64, StorageError> {
        self.inner
            .size()
            .map_err(self.directory.failed(FileOperation::Measure, self.name))
    }

    /// Maps the first `len` bytes, which the file must have.
    pub fn map(&self, len: u64) -> Result<Map> {
        self.map_growing(len, len)
    }

    pub fn map_growing(&self, len: u64, capacity: u64) -> Result<Map> {
        match self.size()? {
            size if size < len => Err(self.describe_corruption(size, "the file ends early")),
            _ => Ok(Map::new(self.inner.fd(), len, capacity)
                .map_err(self.directory.failed(FileOperation::Map, self.name))?),
        }
    }

    /// Maps the first `len` bytes and reads them into memory.
    pub fn read(&self, len: u64) -> Result<Map> {
        let map = self.map(len)?;
        self.fetch(&map, 0..len as usize)?;
        Ok(map)
    }

    fn fetch(&self, map: &Map, range: std::ops::Range<usize>) -> Result<(), StorageError> {
        map.fetch(range)
            .map_err(self.directory.failed(FileOperation::Read, self.name))
    }

    pub fn describe_failure(&self, operation: FileOperation, cause: io::Error) -> StorageError {
        self.directory.failed(operation, self.name)(cause)
    }

    pub fn describe_corruption(&self, offset: u64, problem: &'static str) -> Error {
        self.directory
            .describe_corruption(self.name, offset, problem)
    }
}
