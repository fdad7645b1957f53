//! Verifying a directory.

use std::path::Path;

use super::Result;
use super::progress::Progress;
use super::report::{Damage, Report};
use super::salvage::{Source, salvage};
use crate::error::Error;
use crate::recovery::RecoveredState;

/// Reads every byte of a directory that is not in use, and tells what it holds and what a repair would lose.
///
/// It verifies each checksum, each index against its segment, and that each live entry is there.
pub fn check(directory: impl AsRef<Path>, mut progress: impl FnMut(Progress)) -> Result<Report> {
    let mut source = Source::open(directory.as_ref(), &mut progress)?;
    let mut report = salvage(&mut source, None)?.report;
    // Salvage forgives records that do not fit. Whether an engine would is for recovery itself to say.
    if let Some(manifest) = source.manifest.as_ref().filter(|_| report.is_servable()) {
        match RecoveredState::read(&source.directory, manifest) {
            Err(Error::Corrupt(index)) => report.damage.push(Damage {
                place: *index,
                is_harmless: false,
            }),
            read => drop(read?),
        }
    }
    Ok(report)
}
