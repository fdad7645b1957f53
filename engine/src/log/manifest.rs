//! The manifest: the one file that says which others make up the data. Replacing it is the only way to drop any.

use serde::{Deserialize, Serialize};

use super::directory::{DataDirectory, FileName, HEADER_BYTES, SegmentId, SegmentNumber};
use super::frame::Frame;
use super::immutable_file::{FileWriter, visit_frames};
use crate::error::{OpenError, StorageError};
use crate::id::CommitNumber;

/// A position in the log or the journal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub segment: SegmentNumber,
    pub offset: u64,
}

impl Position {
    pub fn start_of(segment: SegmentNumber) -> Self {
        Self {
            segment,
            offset: HEADER_BYTES,
        }
    }
}

/// A position in each of the two files.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Positions {
    pub log: Position,
    pub journal: Position,
}

/// Where both files stand after a commit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitPosition {
    pub commit: CommitNumber,
    pub at: Positions,
}

/// A log segment that no longer grows. It stands in for the segment numbers from its own up to `last`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SealedSegment {
    pub id: SegmentId,
    pub last: SegmentNumber,
    pub len: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointFile {
    pub generation: u64,
    pub len: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// Counts manifests. New files carry the generation of the manifest that will name them.
    pub generation: u64,
    /// Everything that the checkpoint and the segments reflect is in the commits up to this one, all synced.
    pub synced: CommitNumber,
    pub checkpoint: Option<CheckpointFile>,
    pub replay_from: CommitPosition,
    /// The log before the segment in which replay starts, in order.
    pub segments: Vec<SealedSegment>,
    /// Encoded after the fields above. `None` in a format 1 manifest; every manifest that is written has it.
    #[serde(skip)]
    pub extension: Option<ManifestExtension>,
}

/// The fields that format 2 adds to the manifest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ManifestExtension {
    /// The directory is a backup that no engine has opened. Its source may have issued later versions.
    pub is_backup: bool,
    /// The least value of the engine's version counter.
    pub version_floor: u64,
}

impl Manifest {
    pub fn initial() -> Self {
        let start = Position::start_of(SegmentNumber::FIRST);
        Self {
            generation: 0,
            synced: CommitNumber(0),
            checkpoint: None,
            replay_from: CommitPosition {
                commit: CommitNumber(0),
                at: Positions {
                    log: start,
                    journal: start,
                },
            },
            segments: Vec::new(),
            extension: Some(ManifestExtension::default()),
        }
    }

    /// Decodes the body of a manifest's frame, in either format.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (manifest, rest) = postcard::take_from_bytes::<Self>(bytes).ok()?;
        let extension = if rest.is_empty() {
            None
        } else {
            Some(postcard::from_bytes(rest).ok()?)
        };
        Some(Self {
            extension,
            ..manifest
        })
    }

    /// The format 2 fields, given the `names` of the directory's files.
    ///
    /// Format 1 does not flag a backup, but a backup has no ballast. Neither has a directory on a full disk, where the
    /// consequence, a jump of the versions, is harmless.
    pub fn get_extension(&self, names: &[FileName]) -> ManifestExtension {
        let infer = || ManifestExtension {
            is_backup: !names.contains(&FileName::Ballast),
            version_floor: 0,
        };
        self.extension.unwrap_or_else(infer)
    }

    pub fn read(directory: &DataDirectory) -> Result<Self, OpenError> {
        let file = directory.open_versioned(FileName::Manifest)?;
        let mut manifest = None;
        visit_frames(&file, file.size()?, |frame, _, _| {
            if let Frame::Records(bytes) = frame {
                manifest = Self::decode(bytes);
            }
            Ok(())
        })?;
        Ok(manifest
            .ok_or_else(|| file.describe_corruption(HEADER_BYTES, "it holds no manifest"))?)
    }

    /// Puts this manifest in place of the directory's. Which of the two a crash leaves is open until the directory is
    /// synced.
    pub fn write(&self, directory: &DataDirectory) -> Result<(), StorageError> {
        // The files that it names must have those names durably first.
        directory.sync()?;
        let mut writer = FileWriter::create(directory, FileName::Manifest)?;
        let fields = (self, self.extension.unwrap_or_default());
        writer
            .frames
            .push_records(&postcard::to_stdvec(&fields).expect("plain data serializes"));
        writer.publish().map(drop)
    }

    pub fn checkpoint_bytes(&self) -> u64 {
        self.checkpoint.map_or(0, |checkpoint| checkpoint.len)
    }

    /// Whether only earlier manifests can have named a file. No later file gets its name.
    pub fn supersedes(&self, name: FileName) -> bool {
        let start = self.replay_from.at;
        let is_old = match name {
            FileName::Manifest | FileName::Ballast => false,
            FileName::Checkpoint(generation) => generation <= self.generation,
            FileName::Log(id) | FileName::Index(id) => {
                id.generation <= self.generation && id.number < start.log.segment
            }
            FileName::Journal(number) => number < start.journal.segment,
        };
        is_old && !self.needs(name, start)
    }

    /// About the size of the checkpoint and the manifest together, both of which every checkpoint writes.
    pub fn estimate_metadata_bytes(&self) -> u64 {
        self.checkpoint_bytes() + 12 * self.segments.len() as u64
    }

    /// Whether a file is part of the data, when the log and the journal end at `end`.
    pub fn needs(&self, name: FileName, end: Positions) -> bool {
        let start = self.replay_from.at;
        let listed = |id| {
            self.segments
                .binary_search_by_key(&id, |segment| segment.id)
                .is_ok()
        };
        match name {
            FileName::Manifest | FileName::Ballast => true,
            FileName::Checkpoint(generation) => self
                .checkpoint
                .is_some_and(|file| file.generation == generation),
            FileName::Index(id) => listed(id),
            FileName::Log(id) => {
                listed(id)
                    || id.generation == 0
                        && (start.log.segment..=end.log.segment).contains(&id.number)
            }
            FileName::Journal(number) => {
                (start.journal.segment..=end.journal.segment).contains(&number)
            }
        }
    }
}
