//! A stream at one instant: its counters and groups, and its first entries. That is all of a small stream, so one
//! round trip reads hundreds of them.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use anyhow::Result;
use foldhash::quality::FixedState;
use penstock_engine::EntryId;
use penstock_resp::{Command, Value};

use super::{Entry, Name, PageItem, Pending, ReplyMap, Server, reply};

/// How many entries, and pending entries of each group, a snapshot holds.
const SAMPLE_COUNT: usize = 16;

/// The value that a server has under a key.
pub enum KeyState {
    Missing,
    OtherType,
    Stream(Snapshot),
}

#[derive(Default, Hash)]
pub struct Snapshot {
    pub length: i64,
    pub last_id: EntryId,
    pub max_deleted_id: EntryId,
    pub entries_added: i64,
    pub first_entries: Vec<Entry>,
    pub groups: BTreeMap<Name, Group>,
    pub expires_ms: Option<i64>,
    /// IDMP-DURATION and IDMP-MAXSIZE, if the server has them.
    pub idempotence: Option<(i64, i64)>,
    pub remembers_idempotent_ids: bool,
}

#[derive(Default, Hash)]
pub struct Group {
    pub position: EntryId,
    pub entries_read: Option<i64>,
    pub consumers: BTreeSet<Name>,
    pub pending_count: i64,
    pub first_pending: Vec<Pending>,
}

impl Snapshot {
    fn parse(info: Value, expiry: Value, clock_shift_ms: i64) -> Result<Self> {
        let mut info = ReplyMap::new(info)?;
        let entries_added = reply::parse_integer(info.take("entries-added")?)?;
        let groups = reply::parse_array_of(info.take("groups")?, |group| {
            Group::parse(group, entries_added, clock_shift_ms)
        })?;
        Ok(Self {
            length: reply::parse_integer(info.take("length")?)?,
            last_id: reply::parse_id(info.take("last-generated-id")?)?,
            max_deleted_id: reply::parse_id(info.take("max-deleted-entry-id")?)?,
            entries_added,
            first_entries: reply::parse_array_of(info.take("entries")?, Entry::parse)?,
            groups: groups.into_iter().collect(),
            expires_ms: Some(reply::parse_integer(expiry)?).filter(|&ms| ms >= 0),
            idempotence: info
                .take_optional_integer("idmp-duration")?
                .zip(info.take_optional_integer("idmp-maxsize")?),
            remembers_idempotent_ids: info.take_optional_integer("iids-tracked")? > Some(0),
        })
    }

    pub fn first_id(&self) -> Option<EntryId> {
        self.first_entries.first().map(|entry| entry.id)
    }

    /// The greatest ID that a copy needs. XSETID can move the last ID of an emptied stream below pending entries.
    pub fn get_max_id(&self) -> EntryId {
        let pending = self
            .groups
            .values()
            .filter_map(|group| group.first_pending.last());
        pending
            .filter(|_| self.length == 0)
            .map(|pending| pending.id)
            .fold(self.last_id, EntryId::max)
    }

    /// Whether it holds every entry and every pending entry.
    pub fn is_complete(&self) -> bool {
        self.first_entries.len() as i64 == self.length
            && self
                .groups
                .values()
                .all(|group| group.first_pending.len() as i64 == group.pending_count)
    }

    /// Differs between two snapshots of a stream that was added to, trimmed, read or acknowledged in between.
    pub fn compute_fingerprint(&self) -> u64 {
        FixedState::default().hash_one(self)
    }

    fn estimate_bytes(&self) -> usize {
        let group = |group: &Group| {
            (1 + group.consumers.len() + group.first_pending.len()) * size_of::<Group>()
        };
        self.first_entries
            .iter()
            .map(Entry::estimate_bytes)
            .chain(self.groups.values().map(group))
            .sum()
    }
}

/// Whether `copy` cannot be an earlier state of `original`, which was then deleted and made again.
pub fn is_replaced(original: &Snapshot, copy: &Snapshot) -> bool {
    let has_other_first_entry =
        original
            .first_entries
            .first()
            .is_some_and(|first| match copy.first_entries.first() {
                Some(copied) if copied.id == first.id => copied != first,
                Some(copied) => copied.id > first.id,
                None => copy.last_id >= first.id,
            });
    // A trim leaves `entries_added` alone, so it has grown by at least the entries that follow the copy's.
    let min_added_count = if original.first_id() > Some(copy.last_id) {
        original.length
    } else {
        0
    };
    let has_lost_deletions =
        original.max_deleted_id == EntryId::MIN && copy.max_deleted_id > EntryId::MIN;
    has_other_first_entry
        || has_lost_deletions
        || copy.last_id > original.get_max_id()
        || copy.entries_added > original.entries_added - min_added_count
}

impl Group {
    fn parse(info: Value, entries_added: i64, clock_shift_ms: i64) -> Result<(Name, Self)> {
        let mut info = ReplyMap::new(info)?;
        let consumer = |consumer| reply::parse_name(ReplyMap::new(consumer)?.take("name")?);
        let group = Self {
            position: reply::parse_id(info.take("last-delivered-id")?)?,
            // Newer servers clamp it when it is set, so no more than this can be copied.
            entries_read: info
                .take_optional_integer("entries-read")?
                .map(|read| read.min(entries_added)),
            consumers: reply::parse_array_of(info.take("consumers")?, consumer)?
                .into_iter()
                .collect(),
            pending_count: reply::parse_integer(info.take("pel-count")?)?,
            first_pending: reply::parse_array_of(info.take("pending")?, |row| {
                Pending::parse(row, clock_shift_ms, |ms| ms)
            })?,
        };
        Ok((reply::parse_name(info.take("name")?)?, group))
    }

    /// The consumers that `source` lacks, apart from the one that stands in for XNACK.
    pub fn iter_extra_consumers<'a>(&'a self, source: &'a Self) -> impl Iterator<Item = &'a Name> {
        self.consumers
            .difference(&source.consumers)
            .filter(|name| !name.0.is_empty())
    }
}

impl KeyState {
    pub fn estimate_bytes(&self) -> usize {
        size_of::<Self>()
            + if let Self::Stream(snapshot) = self {
                snapshot.estimate_bytes()
            } else {
                0
            }
    }
}

impl<Access> Server<Access> {
    pub fn read_snapshots(&mut self, keys: &[Name]) -> Result<Vec<KeyState>> {
        let create_commands = |key| {
            let info = Command::new("XINFO")
                .arg("STREAM")
                .arg(key)
                .arg("FULL")
                .arg("COUNT")
                .arg(SAMPLE_COUNT);
            [info, Command::new("PEXPIRETIME").arg(key)]
        };
        let commands: Vec<Command> = keys.iter().flat_map(create_commands).collect();
        let clock_shift_ms = self.clock_shift_ms;
        self.read(&commands, |replies| {
            let mut replies = replies.into_iter();
            let pairs = std::iter::from_fn(|| replies.next().zip(replies.next()));
            let parse_state = |(info, expiry)| match info {
                info if reply::get_error_code(&info) == Some("WRONGTYPE") => {
                    Ok(KeyState::OtherType)
                }
                info if reply::is_missing_error(&info) => Ok(KeyState::Missing),
                info => Snapshot::parse(info, expiry, clock_shift_ms).map(KeyState::Stream),
            };
            pairs.map(parse_state).collect()
        })
    }
}
