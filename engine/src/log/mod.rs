//! The log stores numbered entries and opaque records for numbered keys. It knows no data type.
//!
//! - `disk`: the file system and the memory map
//! - `directory`, `file_name`, `frame`, `immutable_file`, `manifest`: files, headers and frames
//! - `catalog`, `segment`, `index`: the segments, their bounded maps, and where each has a key's entries
//! - `ordinals`, `locator`: what the heap holds of a key's entries
//! - `batch`: what one transaction writes, before it has a position
//! - `write`: space reservation, the write buffer, group commit
//! - `read`: cursors, seeking by ID, data that is not in memory
//! - `recovery`: replay, and truncation of a torn tail
//! - `maintenance`: checkpoints, compaction, removal of obsolete files

pub mod batch;
mod catalog;
pub mod directory;
pub mod disk;
mod file_name;
pub mod frame;
pub mod immutable_file;
pub mod index;
pub mod locator;
pub mod maintenance;
pub mod manifest;
pub mod ordinals;
pub mod read;
pub mod recovery;
pub mod segment;
mod usage;
pub mod write;

use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

pub use self::catalog::Catalog;
use self::directory::{DataDirectory, HEADER_BYTES};
use self::index::OpenIndex;
use self::manifest::Position;
use self::read::{Pins, ReadAhead};
use self::segment::SegmentSource;
use self::write::{LogKind, RecoveredLog, SegmentWriter, Space, Writer};
use crate::error::{Error, Result};
use crate::limits::SizeLimits;
use crate::options::Durability;

pub struct Storage {
    pub directory: DataDirectory,
    pub sizes: SizeLimits,
    pub writer: Writer,
    pub read_ahead: ReadAhead,
    pub segments: Arc<SegmentSource>,
    pins: Pins,
    catalog: ArcSwap<Catalog>,
    preallocating: Mutex<()>,
}

impl Storage {
    pub fn new(
        segments: SegmentSource,
        (recovered_log, catalog): (RecoveredLog, Catalog),
        sizes: SizeLimits,
        durability: Durability,
    ) -> Self {
        let directory = segments.directory.clone();
        Self {
            writer: Writer::new(
                recovered_log,
                Space::new(directory.clone(), sizes),
                sizes,
                durability,
            ),
            read_ahead: ReadAhead::default(),
            segments: Arc::new(segments),
            pins: Pins::default(),
            catalog: ArcSwap::from_pointee(catalog),
            preallocating: Mutex::new(()),
            directory,
            sizes,
        }
    }

    /// Creates the segments that the log and the journal will move on to, so that no commit has to.
    pub fn preallocate_segments(&self) -> Result<()> {
        let _exclusive = self.preallocating.lock();
        for log_kind in LogKind::BOTH {
            let Some(number) = self.writer.get_missing_preallocation(log_kind) else {
                continue;
            };
            if log_kind == LogKind::Log && !self.segments.may_add_growing() {
                continue;
            }
            let temp_file = self.directory.temp_file(log_kind.file(number))?;
            let segment = (log_kind == LogKind::Log)
                .then(|| {
                    self.segments.map_growing(
                        number,
                        &temp_file.file,
                        HEADER_BYTES,
                        OpenIndex::default(),
                    )
                })
                .transpose()?;
            let view = segment.as_ref().and_then(|segment| segment.view_if_open());
            let mut preallocated =
                SegmentWriter::new(Position::start_of(number), temp_file.file.clone(), view);
            let allocation = preallocated
                .plan_allocation(0, self.sizes)
                .expect("a new file has no headroom");
            allocation.run()?;
            preallocated.record_allocation(&allocation);
            temp_file.publish()?;
            self.directory.sync()?;
            if let Some(segment) = segment {
                self.segments.count_growing();
                self.catalog.rcu(|catalog| {
                    let mut catalog = Catalog::clone(catalog);
                    catalog.recent.push(segment.clone());
                    catalog
                });
            }
            self.writer.set_preallocated(log_kind, preallocated);
        }
        Ok(())
    }

    pub fn segment_count(&self) -> usize {
        self.catalog.load().len()
    }

    /// Handles an error in background work: a full disk refuses new data, a failed sync everything.
    pub fn handle_background_error(&self, error: Error) -> Error {
        match error {
            Error::Storage(error) if error.is_fatal() => self.writer.fail(error).into(),
            Error::Storage(error) => self.writer.space.classify_io_error(error),
            other => other,
        }
    }
}
