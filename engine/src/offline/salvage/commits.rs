//! Parts the log and the journal into data and a torn tail, by recovery's rule but without stopping at corruption.
//!
//! Every commit up to the last that is named as synced is data, whole or not. Later ones are data while they are
//! complete.

use super::source::{Extent, Source};
use crate::id::CommitNumber;
use crate::log::directory::{HEADER_BYTES, SegmentNumber};
use crate::log::frame::{CommitRecord, Frame};
use crate::log::manifest::Position;
use crate::log::write::LogKind;
use crate::offline::Result;
use crate::offline::progress::Step;
use crate::offline::report::PossibleLoss;

/// What one file has from one valid commit record to the next.
struct Part {
    /// None, after the last commit record.
    commit_record: Option<CommitRecord>,
    start: Position,
    end: Position,
    /// It has a gap, or a file is cut or missing in it.
    is_broken: bool,
    /// Where a segment stops short of its last commit record, though the next has frames.
    cut_at: Option<Position>,
    /// It holds, or should hold, something of a commit that was synced.
    is_required: bool,
}

/// One file's parts in order. The last has no commit record.
struct Parts {
    log_kind: LogKind,
    parts: Vec<Part>,
    segments: Vec<SegmentNumber>,
}

/// Gives each file of the tail its extent, notes the commits that are not complete, and returns the last commit.
pub fn find_last_commit(source: &mut Source<'_>) -> Result<CommitNumber> {
    let manifest = source
        .manifest
        .as_ref()
        .map(|manifest| (manifest.replay_from, manifest.synced));
    let starts = [
        manifest.map(|it| it.0.at.log),
        manifest.map(|it| it.0.at.journal),
    ];
    let segments = LogKind::BOTH.map(|log_kind| {
        let numbers = source
            .names
            .iter()
            .filter_map(|&name| log_kind.number_of(name));
        Vec::from_iter(numbers.filter(|&number| {
            starts[log_kind as usize].is_none_or(|start| number >= start.segment)
        }))
    });
    let files = LogKind::BOTH.into_iter().flat_map(|log_kind| {
        segments[log_kind as usize]
            .iter()
            .map(move |&it| log_kind.file(it))
    });
    source.begin(Step::Commits, &files.collect::<Vec<_>>());
    let mut log_kinds = [
        Parts::read(source, LogKind::Log, starts[0], &segments[0])?,
        Parts::read(source, LogKind::Journal, starts[1], &segments[1])?,
    ];

    let commit_records = log_kinds
        .iter()
        .flat_map(|log_kind| &log_kind.parts)
        .filter_map(|part| part.commit_record);
    let newest = commit_records
        .clone()
        .map(|commit_record| commit_record.number)
        .max()
        .unwrap_or_default();
    let named = commit_records
        .map(|commit_record| commit_record.synced)
        .chain(manifest.map(|(from, synced)| synced.max(from.commit)));
    let synced = named.max().unwrap_or_default();
    // Without a manifest, nothing tells which commits the checkpoint has made needless.
    let first = manifest.map_or(synced, |(from, _)| from.commit);
    let mut last = trace_commits(&mut log_kinds, first, synced);
    // A side that has lost its end may have named any commit as synced there, so then none counts as torn.
    if log_kinds
        .iter()
        .any(|log_kind| log_kind.parts.last().is_some_and(|part| part.is_required))
    {
        last = trace_commits(&mut log_kinds, last, newest);
    }
    if manifest.is_none() {
        source.report.possible_losses.push(PossibleLoss::Manifest);
    }
    for log_kind in log_kinds {
        log_kind.set_extents(source, manifest.map_or(CommitNumber(0), |_| first), last);
    }
    Ok(last)
}

/// Goes through the commits after `last`, blames a part for each synced one that is missing, and returns the last.
fn trace_commits(
    log_kinds: &mut [Parts; 2],
    mut last: CommitNumber,
    synced: CommitNumber,
) -> CommitNumber {
    let mut part_indexes = [0, 0];
    while let Some(number) = last.0.checked_add(1).map(CommitNumber) {
        for (log_kind, part_index) in log_kinds.iter().zip(&mut part_indexes) {
            *part_index += log_kind.parts[*part_index..]
                .iter()
                .take_while(|it| it.commit_record.is_some_and(|it| it.number < number))
                .count();
        }
        let [log, journal] = log_kinds.each_mut();
        let next = [
            &mut log.parts[part_indexes[0]],
            &mut journal.parts[part_indexes[1]],
        ];
        let commit_records = next.each_ref().map(|part| {
            part.commit_record
                .filter(|commit_record| commit_record.number == number)
        });
        let is_complete_commit = CommitRecord::find_complete(commit_records).is_some();
        let is_broken = next
            .iter()
            .zip(commit_records)
            .any(|(part, commit_record)| commit_record.is_some() && part.is_broken);
        if number > synced && (is_broken || !is_complete_commit) {
            break;
        }
        last = number;
        if !is_complete_commit {
            // A commit record is most likely missing where bytes are broken, and else where they end.
            let blame_rank = [0, 1].map(|index| {
                (
                    commit_records[index].is_none(),
                    next[index].is_broken,
                    next[index].commit_record.is_none(),
                )
            });
            for index in (0..2).filter(|&index| blame_rank[index] >= blame_rank[1 - index]) {
                next[index].is_required = true;
            }
            let upcoming = next
                .iter()
                .filter_map(|part| Some(CommitNumber(part.commit_record?.number.0 - 1)));
            last = upcoming.fold(synced, CommitNumber::min).max(number);
        }
    }
    last
}

impl Parts {
    fn read(
        source: &mut Source<'_>,
        log_kind: LogKind,
        start: Option<Position>,
        listed: &[SegmentNumber],
    ) -> Result<Self> {
        let origin = start.unwrap_or(Position::start_of(
            listed.first().copied().unwrap_or(SegmentNumber::FIRST),
        ));
        let mut this = Self {
            log_kind,
            parts: Vec::new(),
            segments: Vec::new(),
        };
        let mut part = Part::at(origin);
        let mut listed = listed.iter().copied().peekable();
        // The segment that the manifest or the last commit record points to. Any other may be a preallocated segment
        // that is still empty.
        let mut promised = start.map(|start| start.segment);
        while let Some(number) = promised.or(listed.peek().copied()) {
            listed.next_if_eq(&number);
            this.segments.push(number);
            let is_promised = promised.take().is_some();
            let contents = source.contents(log_kind.file(number))?;
            if is_promised
                && contents
                    .as_ref()
                    .is_none_or(|contents| contents.is_unreadable())
            {
                (part.is_broken, part.is_required) = (true, true);
            }
            let mut is_unlinked = !is_promised && start.is_some();
            for piece in contents
                .iter()
                .flat_map(|contents| contents.pieces(u64::MAX))
            {
                let end = Position {
                    segment: number,
                    offset: piece.at.end,
                };
                if end <= origin {
                    continue;
                }
                if std::mem::take(&mut is_unlinked) && !part.is_broken {
                    (part.is_broken, part.cut_at) = (true, Some(part.end));
                }
                part.is_broken |= piece.frame.is_none();
                part.end = end;
                if let Some(Frame::CommitRecord(commit_record)) = piece.frame {
                    let next = number
                        .0
                        .checked_add(1)
                        .map(SegmentNumber)
                        .filter(|_| commit_record.ends_segment);
                    promised = next.filter(|next| start.is_some() || listed.peek() == Some(next));
                    let following = Part::at(promised.map_or(end, Position::start_of));
                    this.parts.push(Part {
                        commit_record: Some(commit_record),
                        ..std::mem::replace(&mut part, following)
                    });
                }
            }
        }
        this.parts.push(part);
        Ok(this)
    }

    /// Ends the side's data after commit `last`.
    fn set_extents(self, source: &mut Source<'_>, mut previous: CommitNumber, last: CommitNumber) {
        let mut end = self.parts[0].start;
        for part in &self.parts {
            let number = part.commit_record.map(|commit_record| commit_record.number);
            let is_data = number.is_some_and(|number| number <= last);
            if part.is_required || is_data && part.is_broken {
                let first = CommitNumber(previous.0.saturating_add(1));
                source.report.possible_losses.push(match self.log_kind {
                    LogKind::Log => PossibleLoss::Log {
                        first,
                        last: number,
                    },
                    LogKind::Journal => PossibleLoss::Journal {
                        first,
                        last: number,
                    },
                });
                // A later pass finds any gap or missing file by itself.
                if let Some(at) = part.cut_at.or((!part.is_broken).then_some(part.end)) {
                    source.record_harmful_corruption(
                        self.log_kind.file(at.segment),
                        at.offset,
                        "a synced commit is no longer whole",
                    );
                }
            } else if !is_data {
                break;
            }
            (end, previous) = (part.end, number.unwrap_or(previous));
        }
        for &number in &self.segments {
            let extent = match number.cmp(&end.segment) {
                std::cmp::Ordering::Less => Extent::Whole,
                std::cmp::Ordering::Equal => Extent::Tail(end.offset),
                std::cmp::Ordering::Greater => Extent::Tail(HEADER_BYTES),
            };
            source.extents.insert(self.log_kind.file(number), extent);
        }
    }
}

impl Part {
    fn at(start: Position) -> Self {
        Self {
            commit_record: None,
            start,
            end: start,
            is_broken: false,
            cut_at: None,
            is_required: false,
        }
    }
}
