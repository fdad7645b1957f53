//! A read-only view of a directory that an engine may be writing to, in which the log and the journal end at one
//! commit.
//!
//! The two cannot be read at the same instant. So a first reading picks the last commit, and a second finds where it
//! ends in both: commits are written in order, and written bytes never change.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use hashbrown::HashMap;

use super::contents::{FileContents, hold};
use super::progress::{ProgressMeter, Step};
use crate::error::Result;
use crate::id::CommitNumber;
use crate::log::directory::{DataDirectory, FileName, HEADER_BYTES};
use crate::log::disk::{Disk, DiskFile};
use crate::log::frame::{CommitRecord, Frame};
use crate::log::manifest::Manifest;
use crate::log::write::LogKind;

/// Returns the view of `source`, and raises `manifest.synced` to the last commit that is known to be synced.
pub fn freeze(
    source: &DataDirectory,
    manifest: &mut Manifest,
    meter: &mut ProgressMeter<'_>,
) -> Result<DataDirectory> {
    // The last valid commit record of the log and of the journal.
    let mut newest = [None; 2];
    visit_tail(source, manifest, meter, |name, contents, start| {
        let log_kind = if matches!(name, FileName::Log(_)) {
            LogKind::Log
        } else {
            LogKind::Journal
        };
        newest[log_kind as usize] = list_commit_records(contents, start)
            .last()
            .map(|(commit_record, _)| commit_record)
            .or(newest[log_kind as usize]);
    })?;
    let mut last = manifest.synced;
    if let Some(commit_record) = newest
        .into_iter()
        .flatten()
        .max_by_key(|commit_record| commit_record.number)
    {
        let commit_records =
            newest.map(|other| other.filter(|other| other.number == commit_record.number));
        let is_incomplete = CommitRecord::find_complete(commit_records).is_none();
        manifest.synced = manifest.synced.max(commit_record.synced);
        last = manifest.synced.max(CommitNumber(
            commit_record.number.0.saturating_sub(is_incomplete.into()),
        ));
    }
    let mut tail_sizes = HashMap::new();
    visit_tail(source, manifest, meter, |name, contents, start| {
        let ends = list_commit_records(contents, start)
            .take_while(|(commit_record, _)| commit_record.number <= last)
            .map(|(_, end)| end);
        tail_sizes.insert(name.to_string(), ends.fold(start, u64::max));
    })?;
    Ok(DataDirectory::new(Arc::new(FrozenDisk {
        source: source.disk.clone(),
        tail_sizes,
    })))
}

/// Reads each segment of the log and the journal that replay would, one at a time, with the offset at which it starts.
fn visit_tail(
    source: &DataDirectory,
    manifest: &Manifest,
    meter: &mut ProgressMeter<'_>,
    mut visit: impl FnMut(FileName, &FileContents, u64),
) -> Result<()> {
    let names = source.list()?;
    let starts = manifest.replay_from.at;
    let mut tail = Vec::new();
    for (log_kind, start) in [
        (LogKind::Log, starts.log),
        (LogKind::Journal, starts.journal),
    ] {
        let later = names
            .iter()
            .filter_map(|&name| log_kind.number_of(name))
            .filter(|&number| number > start.segment);
        tail.push((log_kind.file(start.segment), start.offset));
        tail.extend(later.map(|number| (log_kind.file(number), HEADER_BYTES)));
    }
    let sizes = tail
        .iter()
        .filter_map(|&(name, _)| source.path_of(name).metadata().ok())
        .map(|file| file.len());
    meter.begin(Step::Commits, sizes.sum());
    for (name, start) in tail {
        let file = hold(source, name)?
            .ok_or_else(|| source.describe_corruption(name, 0, "the file is missing"))?;
        let contents = FileContents::read(source, name, &file)?;
        visit(name, &contents, start);
        meter.advance(contents.bytes.len() as u64);
    }
    Ok(())
}

/// The valid commit records of a segment past `start`, each with the offset after it.
fn list_commit_records(
    contents: &FileContents,
    start: u64,
) -> impl Iterator<Item = (CommitRecord, u64)> {
    contents
        .pieces(u64::MAX)
        .filter(move |piece| piece.at.start >= start)
        .filter_map(|piece| match piece.frame? {
            Frame::CommitRecord(commit_record) => Some((commit_record, piece.at.end)),
            _ => None,
        })
}

#[derive(Debug)]
struct FrozenDisk {
    source: Arc<dyn Disk>,
    /// Where each file of the tail ends. An engine never truncates a file below that, so those bytes can be mapped.
    tail_sizes: HashMap<String, u64>,
}

#[derive(Debug)]
struct FrozenFile {
    source: Arc<dyn DiskFile>,
    size_limit: u64,
}

fn refuse_write<T>() -> io::Result<T> {
    Err(io::ErrorKind::ReadOnlyFilesystem.into())
}

impl Disk for FrozenDisk {
    fn path(&self) -> &Path {
        self.source.path()
    }

    /// Only the tail is listed: the manifest names the other files.
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.tail_sizes.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let size_limit = self.tail_sizes.get(name).copied().unwrap_or(u64::MAX);
        Ok(Arc::new(FrozenFile {
            source: self.source.open(name)?,
            size_limit,
        }))
    }

    fn free_bytes(&self) -> io::Result<u64> {
        self.source.free_bytes()
    }

    fn create(&self, _name: &str) -> io::Result<Arc<dyn DiskFile>> {
        refuse_write()
    }

    fn rename(&self, _from: &str, _to: &str) -> io::Result<()> {
        refuse_write()
    }

    fn remove(&self, _name: &str) -> io::Result<()> {
        refuse_write()
    }

    fn sync(&self) -> io::Result<()> {
        refuse_write()
    }
}

impl DiskFile for FrozenFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.source.size()?.min(self.size_limit))
    }

    fn fd(&self) -> BorrowedFd<'_> {
        self.source.fd()
    }

    fn write_at(&self, _bytes: &[u8], _offset: u64) -> io::Result<()> {
        refuse_write()
    }

    fn allocate(&self, _len: u64) -> io::Result<()> {
        refuse_write()
    }

    fn truncate(&self, _len: u64) -> io::Result<()> {
        refuse_write()
    }

    fn sync(&self) -> io::Result<()> {
        refuse_write()
    }
}
