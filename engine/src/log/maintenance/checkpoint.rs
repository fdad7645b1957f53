//! A checkpoint saves the state of every key, so that replay can start later and older journal segments can go.

use std::sync::Arc;

use serde::Serialize;

use super::LogMaintenance;
use crate::error::Result;
use crate::log::Catalog;
use crate::log::directory::{DataDirectory, FileName, SegmentNumber};
use crate::log::frame::Frame;
use crate::log::immutable_file::{FileWriter, visit_frames};
use crate::log::manifest::{CheckpointFile, Manifest};

/// Small, since corruption to a frame costs a repair every key in it.
const FRAME_BYTES: usize = 2 << 10;

/// Takes the items of a checkpoint, which only the layers above can read.
pub struct CheckpointWriter {
    file: FileWriter,
    items: Vec<u8>,
}

impl CheckpointWriter {
    pub fn new(file: FileWriter) -> Self {
        Self {
            file,
            items: Vec::new(),
        }
    }

    /// Whether the next item will be the first of its frame.
    pub fn starts_frame(&self) -> bool {
        self.items.is_empty()
    }

    pub fn push(&mut self, item: &impl Serialize) {
        postcard::to_io(item, &mut self.items).expect("plain data serializes");
    }

    pub fn push_encoded(&mut self, item: Vec<u8>) {
        self.items.extend(item);
    }

    /// Moves the items to disk, if there are enough of them.
    pub fn drain(&mut self) -> Result<()> {
        if self.items.len() >= FRAME_BYTES {
            self.file.frames.push_records(&self.items);
            self.items.clear();
            // One copy of a large key is enough while it is written.
            self.items.shrink_to(4 * FRAME_BYTES);
            self.file.drain()?;
        }
        Ok(())
    }

    /// Makes the file complete and durable, and returns its length.
    pub fn publish(mut self) -> Result<u64> {
        self.file.frames.push_records(&self.items);
        Ok(self.file.publish()?)
    }
}

/// Passes each run of items to `load`, which returns `None` if it cannot read them.
pub fn read_checkpoint(
    directory: &DataDirectory,
    manifest: &Manifest,
    mut load: impl FnMut(&[u8]) -> Option<()>,
) -> Result<()> {
    let Some(CheckpointFile { generation, len }) = manifest.checkpoint else {
        return Ok(());
    };
    let file = directory.open(FileName::Checkpoint(generation))?;
    visit_frames(&file, len, |frame, offset, _| match frame {
        Frame::Records(items) if load(items).is_some() => Ok(()),
        _ => Err(file.describe_corruption(offset, "a saved key cannot be read")),
    })
}

impl LogMaintenance {
    /// Whether a restart would have enough to replay to make a checkpoint worth its cost, or would find none.
    pub fn is_checkpoint_due(&self) -> bool {
        self.storage.writer.work() - self.checkpointed_replay_cost
            >= self.storage.sizes.checkpoint_due(self.checkpoint_bytes())
            || self.is_checkpoint_missing()
    }

    /// Whether a checkpoint would let segments be compacted or deleted.
    pub fn would_checkpoint_free_segments(&self) -> bool {
        let start = self.manifest.replay_from.at;
        let now = self.storage.writer.written().at;
        start.log.segment < now.log.segment || start.journal.segment < now.journal.segment
    }

    /// Makes a checkpoint of what `save` writes, while writers go on.
    ///
    /// Replay will start at a commit that closed before `save` began, so each key that it saves must say up to where
    /// its records are already in its state.
    pub fn checkpoint(
        &mut self,
        save: impl FnOnce(&mut CheckpointWriter) -> Result<()>,
    ) -> Result<()> {
        let storage = self.storage.clone();
        let generation = self.next_generation()?;
        let directory = &storage.directory;
        let writer = &storage.writer;
        writer.wait(writer.staged())?;
        let (replay_from, work) = writer.commit_position();
        writer.wait(replay_from.commit)?;

        let mut manifest = Manifest {
            replay_from,
            ..self.manifest.clone()
        };
        let catalog = storage.catalog.load_full();
        let sealed = &catalog.recent[..catalog
            .recent
            .partition_point(|it| it.last < replay_from.at.log.segment)];
        for segment in sealed {
            manifest.segments.push(storage.segments.seal(segment)?);
        }

        let name = FileName::Checkpoint(generation);
        let mut out = CheckpointWriter::new(FileWriter::create(directory, name)?);
        save(&mut out)?;
        manifest.checkpoint = Some(CheckpointFile {
            generation,
            len: out.publish()?,
        });

        let old_checkpoint = self.manifest.checkpoint;
        let old_journal = self.manifest.replay_from.at.journal.segment;
        self.publish(manifest, &[name])?;
        let listed: Arc<[_]> = catalog.listed.iter().chain(sealed).cloned().collect();
        let drop_sealed = |catalog: &Catalog| catalog.recent[sealed.len()..].to_vec();
        storage.catalog.rcu(|catalog| Catalog {
            generation,
            listed: listed.clone(),
            recent: drop_sealed(catalog),
        });
        sealed
            .iter()
            .for_each(|segment| self.surveys.request(segment.id));
        self.checkpointed_replay_cost = work;
        self.limit_replay_cost();
        let journals = (old_journal.0..replay_from.at.journal.segment.0)
            .map(|n| FileName::Journal(SegmentNumber(n)));
        self.removals.files.extend(
            journals.chain(old_checkpoint.map(|file| FileName::Checkpoint(file.generation))),
        );
        self.remove_obsolete().map(drop)
    }
}
