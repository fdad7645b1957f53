//! The index file of a segment that no longer grows: one frame of blocks and one of offsets.

use std::ops::Range;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, IntoBytes};

use super::{Block, Extent, OpenIndex, count_leading};
use crate::error::Result;
use crate::id::KeyId;
use crate::log::directory::{DataDirectory, FileName, HEADER_BYTES, SegmentId};
use crate::log::disk::Map;
use crate::log::frame::Frame;
use crate::log::immutable_file::FileWriter;

#[derive(Debug)]
pub struct SealedIndex {
    pub map: Map,
    blocks: Range<usize>,
    offsets: Range<usize>,
}

impl SealedIndex {
    pub fn write(directory: &DataDirectory, id: SegmentId, index: &OpenIndex) -> Result<()> {
        let (blocks, offsets) = index.flatten();
        let mut writer = FileWriter::create(directory, FileName::Index(id))?;
        writer.frames.push_records(blocks.as_bytes());
        writer.frames.push_records(offsets.as_bytes());
        writer.publish()?;
        Ok(())
    }

    /// Opens an index and checks all of it: a search trusts the blocks that it passes.
    pub fn open(directory: &DataDirectory, id: SegmentId) -> Result<Self> {
        let file = directory.open(FileName::Index(id))?;
        let map = file.read(file.size()?)?;
        let table = |offset: usize, width: usize| match Frame::read(map.bytes(), offset, file.salt)
        {
            Some((Frame::Records(table), end)) if table.len() % width == 0 => {
                Ok(end - table.len()..end)
            }
            _ => Err(file.describe_corruption(offset as u64, "a table fails its checksum")),
        };
        let blocks = table(HEADER_BYTES as usize, size_of::<Block>())?;
        let offsets = table(blocks.end, size_of::<U32>())?;
        Ok(Self {
            map,
            blocks,
            offsets,
        })
    }

    /// Every key's extent, in order of keys.
    pub fn extents(&self) -> impl Iterator<Item = Extent<'_>> {
        let all = self.all();
        all.blocks
            .chunk_by(|a, b| a.key() == b.key())
            .map(move |blocks| Extent { blocks, ..all })
    }

    pub fn extent(&self, key: KeyId) -> Extent<'_> {
        let all = self.all();
        let rest = &all.blocks[count_leading(all.blocks, |block| block.key() < key)..];
        Extent {
            blocks: &rest[..count_leading(rest, |block| block.key() == key)],
            ..all
        }
    }

    fn all(&self) -> Extent<'_> {
        let bytes = self.map.bytes();
        Extent {
            blocks: <[Block]>::ref_from_bytes(&bytes[self.blocks.clone()])
                .expect("opening checked the width"),
            offsets: <[U32]>::ref_from_bytes(&bytes[self.offsets.clone()])
                .expect("opening checked the width"),
        }
    }
}
