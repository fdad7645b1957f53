//! Files that are written once, from start to end: manifests, checkpoints, indexes and compacted segments.

use super::directory::{DataDirectory, File, FileName, HEADER_BYTES, TempFile};
use super::frame::{Frame, FrameBuffer};
use crate::error::{Result, StorageError};

/// Syncing in pieces of this size keeps a commit's own sync from queueing behind a whole file.
const PIECE_BYTES: usize = 128 << 10;

#[derive(Debug)]
pub struct FileWriter {
    temp_file: TempFile,
    syncs_pieces: bool,
    pub frames: FrameBuffer,
}

impl FileWriter {
    pub fn create(directory: &DataDirectory, name: FileName) -> Result<Self, StorageError> {
        let temp_file = directory.temp_file(name)?;
        Ok(Self {
            frames: FrameBuffer::new(HEADER_BYTES, temp_file.file.salt),
            temp_file,
            syncs_pieces: true,
        })
    }

    /// For a directory that no engine has open: the file is synced once, when it is published.
    pub fn create_offline(directory: &DataDirectory, name: FileName) -> Result<Self, StorageError> {
        Ok(Self {
            syncs_pieces: false,
            ..Self::create(directory, name)?
        })
    }

    /// Moves the frames to disk, if there are enough of them.
    pub fn drain(&mut self) -> Result<(), StorageError> {
        if self.frames.bytes.len() >= PIECE_BYTES {
            self.write()
        } else {
            Ok(())
        }
    }

    /// Makes the file complete and durable under its name, and returns its length. The directory is still to be synced.
    pub fn publish(mut self) -> Result<u64, StorageError> {
        self.write()?;
        self.temp_file.publish()?;
        Ok(self.frames.offset)
    }

    fn write(&mut self) -> Result<(), StorageError> {
        for piece in self.frames.bytes.chunks(PIECE_BYTES) {
            self.temp_file.file.write_at(piece, self.frames.offset)?;
            self.frames.offset += piece.len() as u64;
            if self.syncs_pieces && piece.len() == PIECE_BYTES {
                self.temp_file.file.sync()?;
            }
        }
        self.frames.bytes.clear();
        Ok(())
    }
}

/// Visits each frame in the first `len` bytes of a file, with the offsets of its start and end. All must be valid.
pub fn visit_frames(
    file: &File,
    len: u64,
    mut visit: impl FnMut(Frame<'_>, u64, u64) -> Result<()>,
) -> Result<()> {
    let map = file.read(len)?;
    let mut offset = HEADER_BYTES;
    while offset < len {
        let (frame, end) = Frame::read(map.bytes(), offset as usize, file.salt)
            .ok_or_else(|| file.describe_corruption(offset, "a frame fails its checksum"))?;
        visit(frame, offset, end as u64)?;
        offset = end as u64;
    }
    Ok(())
}
