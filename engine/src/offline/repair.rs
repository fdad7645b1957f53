//! Writing what can be salvaged as a new directory: sealed segments of the live entries, and a checkpoint.

use std::path::Path;

use super::Result;
use super::destination::Destination;
use super::output::{NewLog, write_checkpoint};
use super::progress::Progress;
use super::report::Report;
use super::salvage::{EntrySink, Salvaged, Source, salvage};
use crate::log::directory::SegmentNumber;
use crate::log::frame::EntryHead;
use crate::recovery::RecoveredState;

/// Salvages all that can be read of `source`, which must not be in use, into the new directory `destination`.
///
/// The report tells what the new directory holds, what was lost, and what cannot be known.
pub fn repair(
    source: impl AsRef<Path>,
    destination: impl AsRef<Path>,
    mut progress: impl FnMut(Progress),
) -> Result<Report> {
    let mut source_directory = Source::open(source.as_ref(), &mut progress)?;
    let destination = Destination::create(destination.as_ref(), source.as_ref())?;
    let directory = &destination.directory;
    let mut log = NewLog::new(directory);
    let Salvaged {
        report,
        objects,
        next_key,
        last_version,
        extension,
    } = salvage(&mut source_directory, Some(&mut log))?;
    let checkpoint = write_checkpoint(directory, &objects, next_key, last_version)?;
    drop(objects);
    let last = log.number;
    let manifest = log.finish(last, report.commit, checkpoint, extension)?;
    RecoveredState::read(directory, &manifest)?;
    destination.publish(&manifest)?;
    Ok(report)
}

impl EntrySink for NewLog<'_> {
    fn push(&mut self, head: EntryHead, payload: &[u8]) -> Result<SegmentNumber> {
        let number = self.number;
        self.append_entry(head, payload)?;
        self.seal_if_full(number)?;
        Ok(number)
    }
}
