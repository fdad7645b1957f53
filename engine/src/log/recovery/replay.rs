//! Finds the commits after the checkpoint that are complete. It only reads.
//!
//! | The next commit    | Named as synced, by any commit record or the manifest | Result      |
//! |--------------------|-------------------------------------------------------|-------------|
//! | complete           | either                                                | replayed    |
//! | missing or invalid | no                                                    | a torn tail |
//! | missing or invalid | yes                                                   | corruption  |

use std::collections::{BTreeMap, VecDeque};

use super::reader::LogReader;
use crate::error::Result;
use crate::id::CommitNumber;
use crate::log::directory::{DataDirectory, SegmentNumber};
use crate::log::frame::{CommitRecord, EntryHead, Frame};
use crate::log::index::OpenIndex;
use crate::log::manifest::{CommitPosition, Manifest, Position, Positions};
use crate::log::segment;
use crate::log::write::LogKind;

/// Something to apply, and where it stands.
pub enum Replayed<'a> {
    /// An entry, with the size of its frame.
    Entry(EntryHead, u64, Position),
    Records(LogKind, &'a [u8], Position),
}

/// What replay found.
pub struct Tail {
    /// The end of the last complete commit.
    pub end: CommitPosition,
    /// The end of the last commit known to be synced.
    pub(super) synced: CommitPosition,
    /// The last commit that holds anything.
    pub(super) last_filled: CommitNumber,
    /// The length and index of each log segment that the manifest does not list.
    pub(super) segments: BTreeMap<SegmentNumber, (u64, OpenIndex)>,
    pub replayed_bytes: u64,
    /// What lies past the end, in the log and in the journal: the parts of commits that were never confirmed as synced.
    pub cut_bytes: [u64; 2],
}

/// Passes each complete commit after the checkpoint to `apply`: its part in the log, then its part in the journal.
pub fn replay(
    directory: &DataDirectory,
    manifest: &Manifest,
    mut apply: impl FnMut(Replayed<'_>) -> Result<()>,
) -> Result<Tail> {
    let start = manifest.replay_from;
    let mut readers = [
        LogReader::open(directory, LogKind::Log, start.at.log)?,
        LogReader::open(directory, LogKind::Journal, start.at.journal)?,
    ];
    let mut index = segment::scan(&readers[0].file, start.at.log.offset)?;
    let mut tail = Tail {
        end: start,
        synced: start,
        last_filled: start.commit,
        segments: BTreeMap::new(),
        replayed_bytes: 0,
        cut_bytes: [0; 2],
    };
    let mut unsynced = VecDeque::new();
    loop {
        let number = tail.end.commit.next();
        let commit_records = readers.each_ref().map(|reader| {
            reader
                .peek_commit_record()
                .filter(|commit_record| commit_record.number == number)
        });
        let Some(CommitRecord { synced, .. }) = CommitRecord::find_complete(commit_records) else {
            break;
        };
        for log_kind in LogKind::BOTH
            .into_iter()
            .filter(|&log_kind| commit_records[log_kind as usize].is_some())
        {
            readers[log_kind as usize].read_commit(|frame, at, end| {
                tail.replayed_bytes += end - at.offset;
                let replayed = match frame {
                    Frame::Entry(head, _) => {
                        index.push(head, at.offset, end);
                        Replayed::Entry(head, end - at.offset, at)
                    }
                    Frame::Records(records) => Replayed::Records(log_kind, records, at),
                    Frame::CommitRecord(commit_record) => {
                        if commit_record.ends_segment && log_kind == LogKind::Log {
                            tail.segments
                                .insert(at.segment, (end, std::mem::take(&mut index)));
                        }
                        return Ok(());
                    }
                };
                tail.last_filled = number;
                apply(replayed)
            })?;
        }
        tail.end = CommitPosition {
            commit: number,
            at: Positions {
                log: readers[0].at,
                journal: readers[1].at,
            },
        };
        unsynced.push_back(tail.end);
        while let Some(commit_position) = unsynced
            .pop_front_if(|commit_position| commit_position.commit <= synced.max(manifest.synced))
        {
            tail.synced = commit_position;
        }
    }
    tail.segments
        .insert(tail.end.at.log.segment, (tail.end.at.log.offset, index));
    tail.cut_bytes = classify_tail(directory, &readers, tail.end.commit, manifest.synced)?;
    Ok(tail)
}

/// Returns the size of the torn tail after commit `last`, or the corruption if it is no torn tail.
fn classify_tail(
    directory: &DataDirectory,
    readers: &[LogReader; 2],
    last: CommitNumber,
    synced: CommitNumber,
) -> Result<[u64; 2]> {
    let names = directory.list()?;
    let [log, journal] = LogKind::BOTH.map(|log_kind| {
        let reader = &readers[log_kind as usize];
        reader.scan_tail(
            names
                .iter()
                .filter_map(|&name| log_kind.number_of(name))
                .filter(|&number| number > reader.at.segment),
        )
    });
    let trailing = [log?, journal?];
    if trailing
        .iter()
        .all(|trailing| trailing.synced.max(synced) <= last)
    {
        return Ok(trailing.map(|trailing| trailing.bytes));
    }
    // The fault is in a file whose next part is not complete. If that is true of both, it is in one that has bytes
    // left.
    let blame_rank = |log_kind: &LogKind| {
        (
            readers[*log_kind as usize].peek_commit_record().is_none(),
            trailing[*log_kind as usize].bytes > 0,
        )
    };
    let log_kind = [LogKind::Journal, LogKind::Log]
        .into_iter()
        .max_by_key(blame_rank)
        .unwrap_or(LogKind::Log);
    Err(readers[log_kind as usize].describe_missing_commit())
}
