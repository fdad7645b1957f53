//! Rebuilds the keys from what survives of the checkpoint, the log and the journal.
//!
//! The two files replay in the order of the commit numbers in their commit records, and no commit needs its other
//! fragment. Keys that the checkpoint has lost are rebuilt from the oldest files on; the others skip those records by
//! their stamps.

use std::collections::{BTreeSet, VecDeque};

use hashbrown::HashSet;

use super::fit::{self, LOST_AND_FOUND};
use super::source::Source;
use crate::id::{CommitNumber, KeyId};
use crate::keyspace::object::Object;
use crate::log::directory::{FileName, SegmentNumber};
use crate::log::frame::{EntryHead, Frame};
use crate::log::manifest::{Position, Positions};
use crate::log::recovery::Replayed;
use crate::log::write::LogKind;
use crate::offline::Result;
use crate::offline::progress::Step;
use crate::offline::report::{KeyName, PossibleLoss, Reconstruction};
use crate::recovery::RecoveredState;
use crate::types::InvalidRecord;
use crate::types::kind::Kind;
use crate::types::record::{Change, KeyChange, Record};

pub struct Keys {
    /// In order of their numbers, and with distinct names. Their locators count lost entries as live.
    pub objects: Vec<Object>,
    pub next_key: KeyId,
    pub last_version: u64,
}

struct Replay {
    recovered: RecoveredState,
    /// The keys that were saved or created. One that `recovered` no longer has was dropped.
    known: HashSet<KeyId>,
    /// A key below this number that is not known was dropped before the checkpoint.
    first_new: KeyId,
    /// Where the records start that tell all about the keys that they create, if that is known.
    complete_from: Option<Position>,
    is_checkpoint_complete: bool,
    /// The keys whose state was in the lost part of the checkpoint.
    unsaved: HashSet<KeyId>,
    /// The key of the entry in the frame before, which is the only place for a message's fields.
    newest: Option<KeyId>,
    reconstructions: Vec<(KeyId, Reconstruction)>,
    /// The frames whose records could not be applied, by file and offset.
    invalid_records: BTreeSet<(FileName, u64)>,
}

/// A frame of the journal that waits for its turn.
struct JournalFrame {
    /// The commit of the next valid commit record, if there is one.
    commit: Option<CommitNumber>,
    at: Position,
    records: Vec<u8>,
}

pub fn rebuild(source: &mut Source<'_>) -> Result<Keys> {
    let checkpoint = source.data_files(|name| matches!(name, FileName::Checkpoint(_)));
    source.begin(Step::Keys, &checkpoint);
    let mut replay = Replay::load(source, checkpoint.first().copied())?;
    let from = source
        .manifest
        .as_ref()
        .map(|manifest| manifest.replay_from.at);
    let Positions { log, journal } = from
        .filter(|_| replay.is_checkpoint_complete)
        .unwrap_or_default();
    let log_files =
        source.data_files(|name| matches!(name, FileName::Log(id) if id.number >= log.segment));
    let journal_files = source.data_files(|name| matches!(name, FileName::Journal(_)));
    // The log is read twice: for its commit records, and then for its frames.
    source.begin(
        Step::Keys,
        &[&journal_files[..], &log_files, &log_files].concat(),
    );
    let mut journal_frames = VecDeque::new();
    let mut unnumbered_start = 0;
    for name in journal_files {
        let FileName::Journal(segment) = name else {
            continue;
        };
        source.walk(name, |frame, bytes| {
            let at = Position {
                segment,
                offset: bytes.start,
            };
            match frame.filter(|_| at >= journal) {
                Some(Frame::Records(records)) => {
                    journal_frames.push_back(JournalFrame {
                        commit: None,
                        at,
                        records: records.to_vec(),
                    });
                }
                Some(Frame::CommitRecord(commit_record)) => {
                    journal_frames
                        .range_mut(unnumbered_start..)
                        .for_each(|frame| frame.commit = Some(commit_record.number));
                    unnumbered_start = journal_frames.len();
                }
                Some(Frame::Entry(..)) => _ = replay.invalid_records.insert((name, at.offset)),
                None => {}
            }
            Ok(())
        })?;
    }
    for name in log_files {
        let FileName::Log(id) = name else { continue };
        let mut commit_records = VecDeque::new();
        source.walk(name, |frame, bytes| {
            if let Some(Frame::CommitRecord(commit_record)) = frame {
                commit_records.push_back((bytes.start, commit_record.number));
            }
            Ok(())
        })?;
        source.walk(name, |frame, bytes| {
            let at = Position {
                segment: id.number,
                offset: bytes.start,
            };
            commit_records.pop_front_if(|(offset, _)| *offset < at.offset);
            if at >= log {
                if let Some(&(_, commit)) = commit_records.front() {
                    replay.replay_journal(&mut journal_frames, Some(commit));
                }
                if replay
                    .frame(frame, LogKind::Log, at, bytes.end - bytes.start)
                    .is_err()
                {
                    replay.invalid_records.insert((name, at.offset));
                }
            }
            Ok(())
        })?;
    }
    replay.replay_journal(&mut journal_frames, None);

    let first = source
        .manifest
        .as_ref()
        .map(|it| it.replay_from.commit)
        .unwrap_or_default();
    let last = Some(source.report.commit);
    for (name, offset) in std::mem::take(&mut replay.invalid_records) {
        source.note(name, offset, "a record cannot be read");
        let possible_loss = if let FileName::Log(_) = name {
            PossibleLoss::Log { first, last }
        } else {
            PossibleLoss::Journal { first, last }
        };
        if !source.report.possible_losses.contains(&possible_loss) {
            source.report.possible_losses.push(possible_loss);
        }
    }
    Ok(replay.finish(&mut source.report.possible_losses))
}

impl Replay {
    fn load(source: &mut Source<'_>, checkpoint: Option<FileName>) -> Result<Self> {
        let mut recovered = RecoveredState::new();
        let is_checkpoint_complete = if let Some(name) = checkpoint {
            // Only the last item sets it.
            recovered.next_key = KeyId(0);
            let mut unreadable = Vec::new();
            let has_no_gap = source.walk(name, |frame, at| {
                match frame {
                    Some(Frame::Records(items)) if recovered.load(items).is_some() => {}
                    Some(_) => unreadable.push(at.start),
                    None => {}
                }
                Ok(())
            })?;
            unreadable
                .iter()
                .for_each(|&offset| source.note(name, offset, "a saved key cannot be read"));
            has_no_gap && unreadable.is_empty() && recovered.next_key > KeyId(0)
        } else {
            // Only a checkpoint lets the first segments go.
            let has_first =
                |log_kind: &LogKind| source.names.contains(&log_kind.file(SegmentNumber::FIRST));
            source.manifest.is_some() || LogKind::BOTH.iter().all(has_first)
        };
        if !is_checkpoint_complete {
            source.report.possible_losses.push(PossibleLoss::Checkpoint);
        }
        Ok(Self {
            known: recovered.keys().collect(),
            first_new: if is_checkpoint_complete {
                recovered.next_key
            } else {
                KeyId(0)
            },
            complete_from: source
                .manifest
                .as_ref()
                .map(|manifest| manifest.replay_from.at.log),
            is_checkpoint_complete,
            unsaved: HashSet::new(),
            newest: None,
            reconstructions: Vec::new(),
            invalid_records: BTreeSet::new(),
            recovered,
        })
    }

    /// Replays the leading `frames` that are from commits before `end`, or all of them.
    fn replay_journal(&mut self, frames: &mut VecDeque<JournalFrame>, end: Option<CommitNumber>) {
        let is_due = |frame: &mut JournalFrame| {
            end.is_none_or(|end| frame.commit.is_some_and(|commit| commit < end))
        };
        while let Some(frame) = frames.pop_front_if(is_due) {
            if self
                .frame(
                    Some(Frame::Records(&frame.records)),
                    LogKind::Journal,
                    frame.at,
                    0,
                )
                .is_err()
            {
                self.invalid_records
                    .insert((FileName::Journal(frame.at.segment), frame.at.offset));
            }
        }
    }

    fn frame(
        &mut self,
        frame: Option<Frame<'_>>,
        log_kind: LogKind,
        at: Position,
        bytes: u64,
    ) -> Result<(), InvalidRecord> {
        let mut newest = self.newest.take();
        match frame {
            Some(Frame::Entry(head, _)) => self.entry(head, bytes, at)?,
            Some(Frame::Records(mut records)) => {
                while !records.is_empty() {
                    let record;
                    (record, records) =
                        postcard::take_from_bytes(records).map_err(|_| InvalidRecord)?;
                    self.record(record, &mut newest, log_kind, at)?;
                }
            }
            Some(Frame::CommitRecord(_)) | None => {}
        }
        Ok(())
    }

    fn entry(&mut self, head: EntryHead, bytes: u64, at: Position) -> Result<(), InvalidRecord> {
        self.assume_key(head.key, at)?;
        let Some(object) = self.recovered.behind(head.key, LogKind::Log, at) else {
            return Ok(());
        };
        let end = object.locator().live().end();
        // Without a manifest, an entry may be both in a compacted segment and in its source.
        if head.ordinal < end {
            return Ok(());
        }
        fit::assume_entries(object, head.ordinal);
        if self.unsaved.contains(&head.key) {
            // Most likely they were deleted, and compacted away.
            object.locator_mut().remove(end..head.ordinal);
        }
        self.newest = Some(head.key);
        self.recovered.replay(Replayed::Entry(head, bytes, at))
    }

    fn record(
        &mut self,
        record: Record<'_>,
        newest: &mut Option<KeyId>,
        log_kind: LogKind,
        at: Position,
    ) -> Result<(), InvalidRecord> {
        let key = record.key;
        match record.change {
            Change::Key(KeyChange::Create { .. })
                if !self.register_key(key, self.complete_from.is_some_and(|it| at >= it)) =>
            {
                return Ok(());
            }
            Change::Key(KeyChange::Create { .. }) => {}
            Change::Key(KeyChange::Drop) => _ = self.known.insert(key),
            _ => self.assume_key(key, at)?,
        }
        if let Some(object) = self.recovered.behind(key, log_kind, at) {
            let mut reconstruction =
                |reconstruction| self.reconstructions.push((key, reconstruction));
            if !fit::prepare(object, &record.change, newest, &mut reconstruction)? {
                return Ok(());
            }
        }
        self.recovered.apply(record, log_kind, at)
    }

    /// Whether a key is new, and is to be created.
    fn register_key(&mut self, key: KeyId, has_history: bool) -> bool {
        let is_new = key >= self.first_new && self.known.insert(key);
        if is_new && !self.is_checkpoint_complete && !has_history {
            self.unsaved.insert(key);
            self.reconstructions.push((key, Reconstruction::State));
        }
        is_new
    }

    /// Creates a key whose own creation is lost. It is a stream until a record shows otherwise.
    fn assume_key(&mut self, key: KeyId, at: Position) -> Result<(), InvalidRecord> {
        if !self.register_key(key, false) {
            return Ok(());
        }
        self.reconstructions.push((key, Reconstruction::Name));
        let name = generate_name(key);
        let change = Change::Key(KeyChange::Create {
            db: 0,
            name: name.as_bytes(),
            kind: Kind::Stream,
        });
        self.recovered
            .apply(Record { key, change }, LogKind::Log, at)
    }

    fn finish(mut self, possible_losses: &mut Vec<PossibleLoss>) -> Keys {
        let next_key = self.recovered.next_key;
        let last_version = self.recovered.last_version;
        let mut objects: Vec<_> = self
            .recovered
            .into_objects()
            .into_iter()
            .map(|object| *object)
            .collect();
        // Two keys share a name if the record that dropped or renamed the older one is lost.
        let mut taken = HashSet::new();
        for object in objects.iter_mut().rev() {
            if !taken.insert(KeyName::of(object)) {
                while !taken.insert(KeyName::of(object)) {
                    object.name = [generate_name(object.id).as_bytes(), b":", &object.name]
                        .concat()
                        .into();
                }
                self.reconstructions.push((object.id, Reconstruction::Name));
            }
        }
        for (key, reconstruction) in self.reconstructions {
            let object = objects
                .binary_search_by_key(&key, |object| object.id)
                .map(|index| &objects[index]);
            let standing = object
                .ok()
                .filter(|object| fit::is_still_applicable(object, &reconstruction));
            possible_losses.extend(
                standing.map(|object| PossibleLoss::Key(KeyName::of(object), reconstruction)),
            );
        }
        let after_last = objects
            .last()
            .map_or(1, |object| object.id.0.saturating_add(1));
        Keys {
            objects,
            next_key: next_key.max(KeyId(after_last)),
            last_version,
        }
    }
}

fn generate_name(key: KeyId) -> String {
    format!("{LOST_AND_FOUND}:{}", key.0)
}
