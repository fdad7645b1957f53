//! Makes a directory ready for writing: a new one, or one that a crash has left.

use super::replay::Tail;
use crate::error::Result;
use crate::log::Catalog;
use crate::log::directory::{DataDirectory, FileName, HEADER_BYTES, SegmentNumber};
use crate::log::manifest::{Manifest, Position};
use crate::log::segment::{Segment, SegmentSource};
use crate::log::write::{LogKind, RecoveredLog};

const REWRITE_BYTES: usize = 1 << 20;

/// Gives a directory without a manifest its first files. One that has lost its manifest is never taken for new.
pub fn initialize(directory: &DataDirectory) -> Result<()> {
    let names = directory.list()?;
    let firsts = LogKind::BOTH.map(|log_kind| log_kind.file(SegmentNumber::FIRST));
    if names.contains(&FileName::Manifest) {
        return Ok(());
    }
    for name in names {
        if !firsts.contains(&name) || directory.open(name)?.size()? > HEADER_BYTES {
            return Err(directory.describe_corruption(
                FileName::Manifest,
                0,
                "the file is missing, but the directory holds data",
            ));
        }
    }
    directory.remove_temp_files()?;
    for name in firsts {
        directory.temp_file(name)?.publish()?;
    }
    Ok(Manifest::initial().write(directory)?)
}

/// Makes the replayed commits durable and erases all that follows them, before anything is served or written.
pub fn truncate_tail(
    source: &SegmentSource,
    manifest: &Manifest,
    mut tail: Tail,
) -> Result<(RecoveredLog, Catalog)> {
    let directory = &source.directory;
    // The manifest that was read must be durable before the files of an older one go.
    directory.sync()?;
    let synced = tail.synced.at;
    let end = tail.end.at;
    for ((log_kind, end), bytes) in LogKind::BOTH
        .into_iter()
        .zip([end.log, end.journal])
        .zip(tail.cut_bytes)
    {
        if bytes > 0 {
            tracing::warn!(
                "truncating {} at offset {}: {bytes} bytes after commit {} are incomplete, and not known to be synced",
                directory.path_of(log_kind.file(end.segment)).display(),
                end.offset,
                tail.end.commit,
            );
        }
    }
    rewrite_and_sync(directory, LogKind::Log, synced.log, end.log)?;
    rewrite_and_sync(directory, LogKind::Journal, synced.journal, end.journal)?;
    directory.remove_temp_files()?;
    let is_backup_running = directory.disk.is_backup_running();
    let is_kept =
        |name| manifest.needs(name, end) || is_backup_running && manifest.supersedes(name);
    for name in directory.list()?.into_iter().filter(|&name| !is_kept(name)) {
        directory.remove(name)?;
    }
    directory.sync()?;

    let log = directory.open(LogKind::Log.file(end.log.segment))?;
    let (number, (len, index)) = tail.segments.pop_last().expect("the tail has a segment");
    let active = source.map_growing(number, &log, len, index)?;
    source.count_growing();
    let replayed = tail
        .segments
        .into_iter()
        .map(|(number, (len, index))| Segment::replayed(number, len, index));
    let catalog = Catalog {
        generation: manifest.generation,
        listed: manifest
            .segments
            .iter()
            .copied()
            .map(Segment::sealed)
            .collect(),
        recent: replayed.chain([active.clone()]).collect(),
    };
    let recovered_log = RecoveredLog {
        commit_position: tail.end,
        log,
        view: active
            .view_if_open()
            .expect("a growing segment keeps its view"),
        journal: directory.open(LogKind::Journal.file(end.journal.segment))?,
        needs_seal: tail.last_filled > tail.synced.commit,
    };
    Ok((recovered_log, catalog))
}

/// Syncs one file from `synced` to `end`, and cuts it there.
///
/// The bytes are written again first. After a failed sync the kernel keeps serving them from memory, marked clean, so a
/// sync alone would succeed and leave them off the disk.
fn rewrite_and_sync(
    directory: &DataDirectory,
    log_kind: LogKind,
    synced: Position,
    end: Position,
) -> Result<()> {
    for number in (synced.segment.0..=end.segment.0).map(SegmentNumber) {
        let file = directory.open(log_kind.file(number))?;
        if number == end.segment {
            file.truncate(end.offset)?;
        }
        let map = file.read(file.size()?)?;
        let mut offset = if number == synced.segment {
            synced.offset
        } else {
            HEADER_BYTES
        };
        for piece in map.bytes()[offset as usize..].chunks(REWRITE_BYTES) {
            let copy = piece.to_vec();
            file.write_at(&copy, offset)?;
            offset += piece.len() as u64;
        }
        file.sync()?;
    }
    Ok(())
}
