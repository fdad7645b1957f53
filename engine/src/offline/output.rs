//! The files of a new directory: sealed segments of live entries, a checkpoint, and an empty log and journal.

use super::Result;
use crate::checkpoint::Item;
use crate::id::{CommitNumber, KeyId};
use crate::keyspace::object::Object;
use crate::limits::SEGMENT_KEYS;
use crate::log::directory::{DataDirectory, FileName, SegmentId, SegmentNumber};
use crate::log::frame::EntryHead;
use crate::log::immutable_file::FileWriter;
use crate::log::index::{OpenIndex, SealedIndex};
use crate::log::maintenance::CheckpointWriter;
use crate::log::manifest::{
    CheckpointFile, CommitPosition, Manifest, ManifestExtension, Position, Positions, SealedSegment,
};
use crate::log::write::LogKind;
use crate::options::Options;

/// The files are as if the directory's first compaction and checkpoint had made them.
const GENERATION: u64 = 1;

pub fn write_checkpoint<'a>(
    directory: &DataDirectory,
    objects: impl IntoIterator<Item = &'a Object>,
    next_key: KeyId,
    last_version: u64,
) -> Result<CheckpointFile> {
    let mut checkpoint = CheckpointWriter::new(FileWriter::create_offline(
        directory,
        FileName::Checkpoint(GENERATION),
    )?);
    for object in objects {
        checkpoint.push(&Item::Key(object));
        checkpoint.drain()?;
    }
    checkpoint.push(&Item::<&Object>::Counters {
        next_key,
        last_version,
    });
    Ok(CheckpointFile {
        generation: GENERATION,
        len: checkpoint.publish()?,
    })
}

pub struct NewLog<'a> {
    directory: &'a DataDirectory,
    segment_bytes: u64,
    sealed: Vec<SealedSegment>,
    /// The first segment number that the open segment stands in for.
    pub number: SegmentNumber,
    open: Option<(FileWriter, OpenIndex)>,
}

impl<'a> NewLog<'a> {
    pub fn new(directory: &'a DataDirectory) -> Self {
        let segment_bytes = Options::default().segment_bytes;
        Self {
            directory,
            segment_bytes,
            sealed: Vec::new(),
            number: SegmentNumber::FIRST,
            open: None,
        }
    }

    pub fn append_entry(&mut self, head: EntryHead, payload: &[u8]) -> crate::Result<()> {
        let name = FileName::Log(self.get_id());
        let (file, index) = match &mut self.open {
            Some(open) => open,
            none => none.insert((
                FileWriter::create_offline(self.directory, name)?,
                OpenIndex::default(),
            )),
        };
        let start = file.frames.end();
        file.frames
            .push_entry(head, payload.len(), |out| out.extend_from_slice(payload));
        index.push(head, start, file.frames.end());
        Ok(file.drain()?)
    }

    /// Ends the open segment if it is full. It then stands in for the segment numbers up to `last`.
    pub fn seal_if_full(&mut self, last: SegmentNumber) -> Result<()> {
        let is_full = |(file, index): &(FileWriter, OpenIndex)| {
            file.frames.end() >= self.segment_bytes || index.key_count() >= SEGMENT_KEYS
        };
        if self.open.as_ref().is_some_and(is_full) {
            self.seal(last)
        } else {
            Ok(())
        }
    }

    /// Ends the log with segment number `last`, and returns the manifest of a directory that ends at `commit`.
    pub fn finish(
        mut self,
        last: SegmentNumber,
        commit: CommitNumber,
        checkpoint: CheckpointFile,
        extension: ManifestExtension,
    ) -> Result<Manifest> {
        self.seal(last)?;
        let at = Positions {
            log: Position::start_of(self.number),
            journal: Position::start_of(SegmentNumber::FIRST),
        };
        self.directory
            .temp_file(LogKind::Log.file(at.log.segment))?
            .publish()?;
        self.directory
            .temp_file(LogKind::Journal.file(at.journal.segment))?
            .publish()?;
        Ok(Manifest {
            generation: GENERATION,
            synced: commit,
            checkpoint: Some(checkpoint),
            replay_from: CommitPosition { commit, at },
            segments: self.sealed,
            extension: Some(extension),
        })
    }

    fn get_id(&self) -> SegmentId {
        SegmentId {
            number: self.number,
            generation: GENERATION,
        }
    }

    fn seal(&mut self, last: SegmentNumber) -> Result<()> {
        if let Some((file, index)) = self.open.take() {
            let id = self.get_id();
            SealedIndex::write(self.directory, id, &index)?;
            self.sealed.push(SealedSegment {
                id,
                last,
                len: file.publish()?,
            });
        }
        self.number = last.next();
        Ok(())
    }
}
