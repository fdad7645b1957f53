//! A consistent copy of a directory: the state at one commit, and the entries that are live in it.
//!
//! Like compaction, the copy keeps each entry's ordinal and its segment number's range, so no key's state changes.

use std::path::Path;
use std::sync::Arc;

use hashbrown::HashMap;

use super::destination::Destination;
use super::frozen::freeze;
use super::output::{NewLog, write_checkpoint};
use super::progress::{Progress, ProgressMeter, Step};
use super::{OfflineError, Result};
use crate::error::{Error, OpenError};
use crate::id::{CommitNumber, KeyId};
use crate::keyspace::object::Object;
use crate::log::directory::{DataDirectory, FileName, SegmentNumber};
use crate::log::disk::LocalDisk;
use crate::log::frame::Frame;
use crate::log::immutable_file::visit_frames;
use crate::log::manifest::{Manifest, ManifestExtension, Position, SealedSegment};
use crate::log::ordinals::Ordinals;
use crate::recovery::RecoveredState;
use crate::types::record::StoreChange;
use crate::types::value::Value;

/// How often a backup starts on a directory whose engine, of format 1, removes files meanwhile.
const FORMAT_1_ATTEMPTS: usize = 5;

/// What a backup holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Backup {
    /// Its last commit.
    pub commit: CommitNumber,
    /// Its keys.
    pub keys: u64,
    /// The size of its files.
    pub bytes: u64,
}

/// Copies `source`, in use or not, to the new directory `destination`, with every write that was confirmed before the
/// call and no entry or message that was deleted before it.
///
/// The copy is verified and synced. Corruption in the source fails the backup. Until the call returns, an engine on
/// `source` removes no obsolete file.
pub fn backup(
    source: impl AsRef<Path>,
    destination: impl AsRef<Path>,
    mut progress: impl FnMut(Progress),
) -> Result<Backup> {
    let mut disk = LocalDisk::read_only(source)?;
    let are_files_kept = disk.lock_for_backup()?;
    let source = open_source(disk)?;
    for _ in 0..FORMAT_1_ATTEMPTS {
        let manifest = Manifest::read(&source)?;
        let destination = Destination::create(destination.as_ref(), source.disk.path())?;
        match copy(
            &source,
            manifest.clone(),
            destination,
            &mut ProgressMeter::new(&mut progress),
        ) {
            // An engine removes files only after it has replaced the manifest.
            Err(OfflineError::DataDirectory(OpenError::Failed(Error::Corrupt(damage))))
                if !are_files_kept
                    && !damage.file.exists()
                    && Manifest::read(&source)? != manifest => {}
            copied => return copied,
        }
    }
    Err(OfflineError::Changing(source.disk.path().into()))
}

/// Copies `backup`, which must not be in use and is not changed, to `destination`, for an engine to open.
///
/// `destination` must not exist, or be an empty directory such as a mount point.
pub fn restore(
    backup: impl AsRef<Path>,
    destination: impl AsRef<Path>,
    mut progress: impl FnMut(Progress),
) -> Result<Backup> {
    let source = open_source(LocalDisk::open_shared(backup.as_ref())?)?;
    let manifest = Manifest::read(&source)?;
    let destination = Destination::create_or_adopt(destination.as_ref(), backup.as_ref())?;
    copy(
        &source,
        manifest,
        destination,
        &mut ProgressMeter::new(&mut progress),
    )
}

fn open_source(disk: LocalDisk) -> Result<DataDirectory> {
    let source = DataDirectory::new(Arc::new(disk));
    if source.list()?.is_empty() {
        Err(OfflineError::NoData(source.disk.path().into()))
    } else {
        Ok(source)
    }
}

fn copy(
    source: &DataDirectory,
    mut manifest: Manifest,
    destination: Destination,
    meter: &mut ProgressMeter<'_>,
) -> Result<Backup> {
    let source = &freeze(source, &mut manifest, meter)?;
    let (recovered, tail) = RecoveredState::read(source, &manifest)?;
    let end = tail.end;
    drop(tail);
    let next_key = recovered.next_key;
    let last_version = recovered
        .last_version
        .max(manifest.extension.unwrap_or_default().version_floor);
    let mut objects = recovered.into_objects();
    objects.retain_mut(|object| drop_discarded_groups(object));
    let directory = &destination.directory;
    // First, because an engine refuses a directory with a checkpoint and no manifest.
    let checkpoint = write_checkpoint(
        directory,
        objects.iter().map(AsRef::as_ref),
        next_key,
        last_version,
    )?;

    let live = objects
        .iter()
        .map(|object| (object.id, object.locator().live()))
        .collect();
    let mut log = NewLog::new(directory);
    copy_live_entries(
        source,
        &list_segments(source, &manifest, end.at.log)?,
        &live,
        &mut log,
        meter,
    )?;
    drop(live);
    drop(objects);
    let extension = ManifestExtension {
        is_backup: true,
        version_floor: 0,
    };
    let manifest = log.finish(end.at.log.segment, end.commit, checkpoint, extension)?;
    let keys = RecoveredState::read(directory, &manifest)?.0.keys().count() as u64;
    let bytes = directory.used_bytes()?;
    destination.publish(&manifest)?;
    Ok(Backup {
        commit: end.commit,
        keys,
        bytes,
    })
}

/// The log's segments in order, up to `end`.
fn list_segments(
    source: &DataDirectory,
    manifest: &Manifest,
    end: Position,
) -> Result<Vec<SealedSegment>> {
    let mut segments = manifest.segments.clone();
    for number in (manifest.replay_from.at.log.segment.0..=end.segment.0).map(SegmentNumber) {
        let id = number.into();
        let len = if number == end.segment {
            end.offset
        } else {
            source.open(FileName::Log(id))?.size()?
        };
        segments.push(SealedSegment {
            id,
            last: number,
            len,
        });
    }
    Ok(segments)
}

/// Verifies every frame of `segments`, one file at a time, and appends the `live` entries to `log`.
fn copy_live_entries(
    source: &DataDirectory,
    segments: &[SealedSegment],
    live: &HashMap<KeyId, &Ordinals>,
    log: &mut NewLog<'_>,
    meter: &mut ProgressMeter<'_>,
) -> Result<()> {
    meter.begin(
        Step::Copy,
        segments
            .iter()
            .fold(0, |sum, segment| segment.len.saturating_add(sum)),
    );
    let mut entry_count = 0;
    for segment in segments {
        visit_frames(
            &source.open(FileName::Log(segment.id))?,
            segment.len,
            |frame, _, _| match frame {
                Frame::Entry(head, payload)
                    if live
                        .get(&head.key)
                        .is_some_and(|live| live.contains(head.ordinal)) =>
                {
                    entry_count += 1;
                    log.append_entry(head, payload)
                }
                _ => Ok(()),
            },
        )?;
        log.seal_if_full(segment.last)?;
        meter.advance(segment.len);
    }
    if entry_count
        != live
            .values()
            .fold(0, |sum, live| live.len().saturating_add(sum))
    {
        return Err(source
            .describe_corruption(
                FileName::Manifest,
                0,
                "its segments do not hold every live entry once",
            )
            .into());
    }
    Ok(())
}

/// Finishes the deletions that timers have yet to, and returns whether the key still exists.
fn drop_discarded_groups(object: &mut Object) -> bool {
    let Value::Store(store) = &mut object.value else {
        return true;
    };
    let names: Vec<_> = store
        .groups
        .iter_discarded()
        .map(|group| group.name.clone())
        .collect();
    names.iter().for_each(|name| {
        store
            .apply(name, StoreChange::Drop)
            .expect("the group was just listed")
    });
    names.is_empty() || !store.is_empty()
}
