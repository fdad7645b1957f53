//! A file read into memory, whatever state it is in, as valid frames and the gaps between them.
//!
//! It is read rather than mapped: a bad sector, or an engine that cuts the file's end, would turn a map into a signal.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::error::{FileOperation, StorageError};
use crate::log::directory::{DataDirectory, FileName, HEADER_BYTES, READABLE_VERSIONS};
use crate::log::disk::open_held;
use crate::log::frame::{Frame, RawFrame, Salt};

const HEADER: usize = HEADER_BYTES as usize;
const SALT: Range<usize> = 10..14;
const PAGE_BYTES: usize = 4 << 10;
const READ_BYTES: usize = 1 << 20;
/// Stands for a byte that the disk will not give. Zeros would pass for space that was never written.
const UNREADABLE: u8 = 0xff;
/// In a search, a frame above this size is worth its checksum only if something like a frame follows it.
const COSTLY_BYTES: usize = 64 << 10;

pub struct FileContents {
    pub bytes: Vec<u8>,
    pub has_valid_header: bool,
    salt: Option<Salt>,
    /// The length without the zeros at the end.
    written: usize,
}

/// A valid frame, or else the bytes up to the next one.
pub struct Region<'a> {
    pub at: Range<u64>,
    pub frame: Option<Frame<'a>>,
}

/// Opens a file, if it is there. It stays whole after the engine has removed it.
pub fn hold(directory: &DataDirectory, name: FileName) -> Result<Option<File>, StorageError> {
    match open_held(&directory.path_of(name)) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened
            .map(Some)
            .map_err(directory.failed(FileOperation::Open, name)),
    }
}

impl FileContents {
    pub fn read(
        directory: &DataDirectory,
        name: FileName,
        file: &File,
    ) -> Result<Self, StorageError> {
        let read = file.metadata().and_then(|it| {
            read_skipping_bad_pages(it.len() as usize, |to, at| file.read_at(to, at))
        });
        let bytes = read.map_err(directory.failed(FileOperation::Read, name))?;
        let used = bytes
            .rchunks(PAGE_BYTES)
            .take_while(|page| **page == [0; PAGE_BYTES][..page.len()]);
        let used = bytes.len() - used.map(<[u8]>::len).sum::<usize>();
        let written = bytes[..used]
            .iter()
            .rposition(|&byte| byte != 0)
            .map_or(0, |last| last + 1);
        let mut contents = Self {
            bytes,
            has_valid_header: false,
            salt: None,
            written,
        };
        if let Some(stored) = contents
            .bytes
            .get(..HEADER)
            .and_then(|header| header[SALT].try_into().ok())
        {
            let stored = Salt(u32::from_le_bytes(stored));
            contents.has_valid_header =
                encode_headers(name, stored).any(|header| contents.bytes.starts_with(&header));
            contents.salt = if contents.has_valid_header {
                Some(stored)
            } else {
                contents.recover_salt(name, stored)
            };
        }
        Ok(contents)
    }

    /// Whether the file is cut within its header, or holds something that cannot be read for lack of one.
    pub fn is_unreadable(&self) -> bool {
        self.salt.is_none() && (self.bytes.len() < HEADER || self.written > HEADER)
    }

    /// How much is written from `offset` on.
    pub fn written_after(&self, offset: u64) -> u64 {
        (self.written as u64).saturating_sub(offset)
    }

    /// The pieces below `limit`, up to the zeros at the end.
    pub fn pieces(&self, limit: u64) -> impl Iterator<Item = Region<'_>> {
        let bytes = &self.bytes[..self.bytes.len().min(limit as usize)];
        let mut start = HEADER;
        let end = self.written.min(bytes.len());
        let read = move |offset| Frame::read(bytes, offset, self.salt?);
        std::iter::from_fn(move || {
            let (frame, next) = match (start < end).then(|| read(start))? {
                Some((frame, next)) => (Some(frame), next),
                None => {
                    let is_valid = |&offset: &usize| {
                        self.candidate(offset).and_then(|_| read(offset)).is_some()
                    };
                    (None, (start + 1..end).find(is_valid).unwrap_or(end))
                }
            };
            Some(Region {
                at: std::mem::replace(&mut start, next) as u64..next as u64,
                frame,
            })
        })
    }

    /// What looks like a frame at `offset`, going by all but its checksum.
    fn candidate(&self, offset: usize) -> Option<RawFrame<'_>> {
        let shaped =
            |offset| RawFrame::at(&self.bytes, offset).filter(|raw| raw.decode().is_some());
        shaped(offset).filter(|raw| {
            raw.end - offset < COSTLY_BYTES || raw.end >= self.written || shaped(raw.end).is_some()
        })
    }

    /// Each frame's checksum implies a salt. One is believed when the header or the next frame bears it out.
    fn recover_salt(&self, name: FileName, stored: Salt) -> Option<Salt> {
        if let Some(salt) = self.candidate(HEADER).map(RawFrame::implied_salt) {
            let found = &self.bytes[..HEADER];
            let count_agreeing = |expected: Vec<u8>| {
                (SALT.end..HEADER)
                    .filter(|&at| found[at] == expected[at])
                    .count()
            };
            let agreeing = encode_headers(name, salt)
                .map(count_agreeing)
                .max()
                .unwrap_or(0);
            if agreeing < 2
                && encode_headers(name, salt)
                    .any(|expected| found[..SALT.end] == expected[..SALT.end])
            {
                // A valid header for another name: this is some other file, copied over the right one.
                return None;
            }
            if salt == stored || agreeing == HEADER - SALT.end {
                return Some(salt);
            }
        }
        (HEADER..self.written).find_map(|offset| {
            let first = self.candidate(offset)?;
            let second = self.candidate(first.end)?;
            let salt = first.implied_salt();
            second.is_intact(salt).then_some(salt)
        })
    }
}

/// The header that a file with this `name` and `salt` has in each readable format version.
fn encode_headers(name: FileName, salt: Salt) -> impl Iterator<Item = Vec<u8>> {
    READABLE_VERSIONS.map(move |version| name.encode_header(version, salt))
}

/// Reads up to `len` bytes. Where the device fails, it goes page by page, and fills in those that it cannot get.
fn read_skipping_bad_pages(
    len: usize,
    read_at: impl Fn(&mut [u8], u64) -> io::Result<usize>,
) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    let mut at = 0;
    let mut page_reads_end = 0;
    while at < len {
        let step = if at < page_reads_end {
            PAGE_BYTES - at % PAGE_BYTES
        } else {
            READ_BYTES
        };
        let end = len.min(at + step);
        match read_at(&mut bytes[at..end], at as u64) {
            Ok(0) => break,
            Ok(count) => at += count,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) if cause.raw_os_error() != Some(libc::EIO) => return Err(cause),
            Err(_) if at >= page_reads_end => page_reads_end = end,
            Err(_) => {
                bytes[at..end].fill(UNREADABLE);
                at = end;
            }
        }
    }
    bytes.truncate(at);
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_sector_costs_one_page() {
        let bytes = read_skipping_bad_pages(3 * PAGE_BYTES + 5, |to, at| {
            if (at..at + to.len() as u64).contains(&5000) {
                return Err(io::Error::from_raw_os_error(libc::EIO));
            }
            to.fill(7);
            Ok(to.len())
        });
        assert_eq!(
            bytes.unwrap(),
            [
                &[7; PAGE_BYTES][..],
                &[UNREADABLE; PAGE_BYTES],
                &[7; PAGE_BYTES + 5]
            ]
            .concat()
        );
    }
}
