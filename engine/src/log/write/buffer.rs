//! The open commit: what transactions have staged since the last one was closed.
//!
//! A commit is written to one file, so it takes one sync: to the journal if it has only journal records, else to the
//! log.

use std::sync::Arc;

use roaring::RoaringTreemap;

use super::segment_writer::{Allocation, LogKind, PendingWrite, SegmentWriter};
use crate::id::CommitNumber;
use crate::limits::{SEGMENT_KEYS, SEGMENT_OVERRUN_BYTES, STAGED_BYTES, SizeLimits};
use crate::log::batch::BatchBuffers;
use crate::log::directory::{File, HEADER_BYTES};
use crate::log::frame::{CommitRecord, FrameBuffer};
use crate::log::manifest::{CommitPosition, Positions};
use crate::log::segment::{Index, View};

/// How recovery left the two files: synced, and ending at `commit_position`.
pub struct RecoveredLog {
    pub commit_position: CommitPosition,
    pub log: File,
    pub view: Arc<View>,
    pub journal: File,
    /// Whether the last commit with records is still to be named as synced by a later one.
    pub needs_seal: bool,
}

pub struct WriteBuffer {
    pub log: SegmentWriter,
    pub journal: SegmentWriter,
    /// The journal records of the open commit, which get their file when it closes.
    journal_frames: FrameBuffer,
    /// Whether the open commit goes to the log.
    pub writes_to_log: bool,
    pub sizes: SizeLimits,
    /// The end of the last closed commit.
    pub commit_position: CommitPosition,
    /// The last commit with records, until a later commit names it as synced.
    pub unsealed: Option<CommitNumber>,
    pub work: u64,
    pub replay_cost_at_commit: u64,
    pub replay_cost_limit: u64,
    pub keys_with_deletes: RoaringTreemap,
    /// Entries staged since the start.
    pub entries: u64,
    /// What open transactions have reserved in the log and in the journal.
    pub reserved_bytes: [u64; 2],
}

impl WriteBuffer {
    pub fn new(
        RecoveredLog {
            commit_position,
            log,
            view,
            journal,
            needs_seal,
        }: RecoveredLog,
        sizes: SizeLimits,
    ) -> Self {
        Self {
            log: SegmentWriter::new(commit_position.at.log, log, Some(view)),
            journal: SegmentWriter::new(commit_position.at.journal, journal, None),
            journal_frames: FrameBuffer::default(),
            writes_to_log: false,
            sizes,
            commit_position,
            unsealed: needs_seal.then_some(commit_position.commit),
            work: 0,
            replay_cost_at_commit: 0,
            replay_cost_limit: u64::MAX,
            keys_with_deletes: RoaringTreemap::new(),
            entries: 0,
            reserved_bytes: [0; 2],
        }
    }

    /// The open commit's number.
    pub fn open(&self) -> CommitNumber {
        self.commit_position.commit.next()
    }

    pub fn segment_writer(&mut self, log_kind: LogKind) -> &mut SegmentWriter {
        match log_kind {
            LogKind::Log => &mut self.log,
            LogKind::Journal => &mut self.journal,
        }
    }

    fn get_segment_writer(&self, log_kind: LogKind) -> &SegmentWriter {
        match log_kind {
            LogKind::Log => &self.log,
            LogKind::Journal => &self.journal,
        }
    }

    /// Adds the frames of a batch. It takes them out of `buffers` only if those are private.
    #[inline]
    pub fn append(&mut self, buffers: &mut BatchBuffers, is_private: bool) {
        if !buffers.log_frames.bytes.is_empty() {
            self.log
                .index_entries(&buffers.entries, self.log.frames.end());
            if is_private {
                self.log.frames.append(&mut buffers.log_frames);
            } else {
                self.log.frames.extend_from(&buffers.log_frames);
            }
            self.writes_to_log = true;
            self.entries += buffers.entries.len() as u64;
        }
        if !buffers.journal_frames.bytes.is_empty() {
            self.journal_frames.append(&mut buffers.journal_frames);
        }
        self.keys_with_deletes
            .extend(buffers.keys_with_deletes.iter().map(|key| key.0));
    }

    /// Gives every staged record a position, and returns the positions after them.
    pub fn fix_positions(&mut self) -> Positions {
        if !self.journal_frames.bytes.is_empty() {
            self.log.frames.append(&mut self.journal_frames);
            self.writes_to_log = true;
        }
        Positions {
            log: self.log.position(),
            journal: self.journal.position(),
        }
    }

    pub fn staged_bytes(&self) -> usize {
        self.log.frames.bytes.len() + self.journal_frames.bytes.len()
    }

    /// The staged and reserved bytes that may go to one file, and have no position there yet.
    #[inline]
    pub fn count_unplaced_bytes(&self, log_kind: LogKind) -> u64 {
        self.journal_frames.bytes.len() as u64 + self.reserved_bytes[log_kind as usize]
    }

    /// Whether both files have their headroom and `lead_bytes` past all that is staged or reserved.
    #[inline]
    pub fn has_room(&self, lead_bytes: u64) -> bool {
        let has_room = |log_kind| {
            self.get_segment_writer(log_kind)
                .has_room(self.count_unplaced_bytes(log_kind) + lead_bytes, self.sizes)
        };
        has_room(LogKind::Log) && has_room(LogKind::Journal)
    }

    /// The next allocation that one file needs for that. A segment ends only once its preallocated segment has room for
    /// the reservations, so for a full segment the preallocated segment is grown too.
    pub fn plan_allocation(&self, log_kind: LogKind, lead_bytes: u64) -> Option<Allocation> {
        let segment_writer = self.get_segment_writer(log_kind);
        segment_writer
            .plan_allocation(self.count_unplaced_bytes(log_kind) + lead_bytes, self.sizes)
            .or_else(|| {
                let preallocated = segment_writer
                    .preallocated
                    .as_ref()
                    .filter(|_| self.is_full(log_kind))?;
                preallocated.plan_allocation(self.reserved_bytes[log_kind as usize], self.sizes)
            })
    }

    pub fn is_write_stalled(&self) -> bool {
        self.staged_bytes() > STAGED_BYTES
            || self.is_log_overrun()
            || self.work > self.replay_cost_limit
    }

    pub fn is_log_overrun(&self) -> bool {
        self.log.frames.end() > self.sizes.segment + SEGMENT_OVERRUN_BYTES
    }

    /// Ends one segment with its next commit, if it is large enough to be worth that. Returns whether it is.
    pub fn roll_early(&mut self, log_kind: LogKind) -> bool {
        let least_bytes = HEADER_BYTES + self.sizes.allocation_step();
        let segment_writer = self.segment_writer(log_kind);
        segment_writer.rolls_early = segment_writer.frames.end() > least_bytes;
        let rolls_early = segment_writer.rolls_early;
        self.writes_to_log |= rolls_early && log_kind == LogKind::Log;
        rolls_early
    }

    /// Closes the open commit with a commit record, and moves on from its segment if that is full. `empty` becomes the
    /// buffer of the next commit. Returns the bytes to write, and whether a preallocated segment was used.
    pub fn close(
        &mut self,
        synced: CommitNumber,
        will_sync: bool,
        empty: Vec<u8>,
    ) -> (PendingWrite, bool) {
        let number = self.open();
        debug_assert!(
            synced < number,
            "commit {synced} cannot be synced before commit {number} is closed"
        );
        let log_kind = if std::mem::take(&mut self.writes_to_log) {
            LogKind::Log
        } else {
            LogKind::Journal
        };
        let frames = if log_kind == LogKind::Log {
            &mut self.log.frames
        } else {
            &mut self.journal.frames
        };
        frames.append(&mut self.journal_frames);

        let sizes = self.sizes;
        let reserved_bytes = self.reserved_bytes[log_kind as usize];
        let is_full = self.is_full(log_kind);
        let segment_writer = self.segment_writer(log_kind);
        let next = segment_writer.preallocated.take_if(|preallocated| {
            (is_full || segment_writer.rolls_early) && preallocated.has_room(reserved_bytes, sizes)
        });
        let rolled = next.is_some();
        segment_writer.frames.push_commit_record(CommitRecord {
            number,
            synced,
            has_other_fragment: false,
            ends_segment: rolled,
        });
        let mut pending_write = segment_writer.take(empty);
        match next {
            Some(next) => *segment_writer = *next,
            None if will_sync => {
                pending_write.zero_fill_bytes =
                    segment_writer.plan_zero_fill(pending_write.bytes.len())
            }
            None => {}
        }
        self.commit_position = CommitPosition {
            commit: number,
            at: self.fix_positions(),
        };
        self.replay_cost_at_commit = self.work;
        self.unsealed.take_if(|unsealed| *unsealed <= synced);
        (pending_write, rolled)
    }

    fn is_full(&self, log_kind: LogKind) -> bool {
        match (log_kind, self.log.view.as_ref().map(|view| &view.index)) {
            (LogKind::Journal, _) => self.journal.frames.end() >= self.sizes.journal_segment(),
            (LogKind::Log, Some(Index::Open(index)))
                if index.read().key_count() >= SEGMENT_KEYS =>
            {
                true
            }
            (LogKind::Log, _) => self.log.frames.end() >= self.sizes.segment,
        }
    }
}
