//! Reads the log or the journal, part by part, across its segments.

use crate::error::{Error, Result};
use crate::id::CommitNumber;
use crate::log::directory::{DataDirectory, File, HEADER_BYTES, SegmentNumber};
use crate::log::disk::Map;
use crate::log::frame::{CommitRecord, Frame, RawFrame, find_valid_commit_records};
use crate::log::manifest::Position;
use crate::log::write::LogKind;

pub struct LogReader {
    directory: DataDirectory,
    log_kind: LogKind,
    pub file: File,
    map: Map,
    /// The end of the last part taken.
    pub at: Position,
    /// The next part's commit record and end, or else where the first invalid frame starts.
    next: std::result::Result<(CommitRecord, usize), usize>,
}

/// What lies past the last complete commit.
#[derive(Default)]
pub struct TrailingBytes {
    pub bytes: u64,
    /// The last commit that any commit record there names as synced.
    pub synced: CommitNumber,
}

impl LogReader {
    pub fn open(directory: &DataDirectory, log_kind: LogKind, at: Position) -> Result<Self> {
        let file = directory.open(log_kind.file(at.segment))?;
        let map = file.read(file.size()?.max(at.offset))?;
        let mut reader = Self {
            directory: directory.clone(),
            log_kind,
            file,
            map,
            at,
            next: Err(0),
        };
        reader.scan_next_commit();
        Ok(reader)
    }

    /// The commit record of the next part, if the part is complete.
    pub fn peek_commit_record(&self) -> Option<CommitRecord> {
        self.next.ok().map(|(commit_record, _)| commit_record)
    }

    /// Visits the frames of the next part, each with its start and end, and moves past it.
    pub fn read_commit(
        &mut self,
        mut visit: impl FnMut(Frame<'_>, Position, u64) -> Result<()>,
    ) -> Result<()> {
        let Ok((commit_record, end)) = self.next else {
            return Ok(());
        };
        while let Some(raw) = RawFrame::at(&self.map.bytes()[..end], self.at.offset as usize) {
            visit(
                raw.decode().expect("looking ahead decoded it"),
                self.at,
                raw.end as u64,
            )?;
            self.at.offset = raw.end as u64;
        }
        if commit_record.ends_segment {
            *self = Self::open(
                &self.directory,
                self.log_kind,
                Position::start_of(self.at.segment.next()),
            )?;
        } else {
            self.scan_next_commit();
        }
        Ok(())
    }

    /// Searches all that follows, in this segment and in the `later` ones.
    pub fn scan_tail(&self, later: impl Iterator<Item = SegmentNumber>) -> Result<TrailingBytes> {
        let mut trailing = TrailingBytes::default();
        self.scan_trailing_bytes(&mut trailing);
        for number in later {
            Self::open(&self.directory, self.log_kind, Position::start_of(number))?
                .scan_trailing_bytes(&mut trailing);
        }
        Ok(trailing)
    }

    /// The error for a commit that was synced, and whose part here is not complete.
    pub fn describe_missing_commit(&self) -> Error {
        let offset = self
            .next
            .err()
            .map_or(self.at.offset, |offset| offset as u64);
        self.file.describe_corruption(
            offset.max(HEADER_BYTES),
            "a commit that was synced is no longer whole",
        )
    }

    fn scan_trailing_bytes(&self, trailing: &mut TrailingBytes) {
        let bytes = self.map.bytes();
        let start = self.at.offset as usize;
        let used = written_len(&bytes[start..]);
        trailing.bytes += used as u64;
        if used > 0 {
            let named = find_valid_commit_records(bytes, start, self.file.salt)
                .map(|commit_record| commit_record.synced);
            trailing.synced = named.fold(trailing.synced, CommitNumber::max);
        }
    }

    fn scan_next_commit(&mut self) {
        let mut offset = self.at.offset as usize;
        self.next = loop {
            match Frame::read(self.map.bytes(), offset, self.file.salt) {
                Some((Frame::CommitRecord(commit_record), end)) => break Ok((commit_record, end)),
                Some((_, end)) => offset = end,
                None => break Err(offset),
            }
        };
    }
}

/// The length without the zeros at the end, which are space that was allocated and never written.
fn written_len(bytes: &[u8]) -> usize {
    const ZEROS: [u8; 4096] = [0; 4096];
    let blank: usize = bytes
        .rchunks_exact(ZEROS.len())
        .take_while(|page| *page == ZEROS)
        .map(<[u8]>::len)
        .sum();
    bytes[..bytes.len() - blank]
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |last| last + 1)
}
