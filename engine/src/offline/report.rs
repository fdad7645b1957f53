//! What a check or a repair found. Each finding prints as one line, with names escaped.

use std::fmt;
use std::path::PathBuf;

use crate::error::Corruption;
use crate::id::{CommitNumber, EntryId};
use crate::keyspace::object::Object;
use crate::types::data_type::Name;
use crate::types::value::Value;

/// The state of a directory, and what is left of it after a repair.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Report {
    /// The last commit.
    pub commit: CommitNumber,
    /// The size of the directory's files.
    pub bytes: u64,
    /// The keys that can be salvaged, oldest first.
    pub keys: Vec<KeySummary>,
    /// Each corrupt place, by file and offset.
    pub damage: Vec<Damage>,
    /// What a crash left after the last commit. It is not corruption.
    pub torn: Vec<TornTail>,
    /// What is known to be lost.
    pub losses: Vec<Loss>,
    /// What cannot be known. Without any, the losses are all that differs from the directory before its corruption.
    pub possible_losses: Vec<PossibleLoss>,
}

impl Report {
    /// Whether an engine can open the directory and serve all of it.
    pub fn is_servable(&self) -> bool {
        self.damage.iter().all(|damage| damage.is_harmless) && self.is_lossless()
    }

    /// Whether a repair is sure to keep everything.
    pub fn is_lossless(&self) -> bool {
        self.losses.is_empty() && self.possible_losses.is_empty()
    }
}

/// A key's database and name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyName {
    /// The database.
    pub db: u8,
    /// The name within it.
    pub name: Name,
}

/// A key and what it holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeySummary {
    /// The key.
    pub key: KeyName,
    /// What it holds.
    pub contents: Contents,
    /// The size of its live entries or messages, as they are stored.
    pub bytes: u64,
}

/// What a key holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are counts of what they name")]
#[non_exhaustive]
pub enum Contents {
    Stream {
        entries: u64,
        last_id: EntryId,
        groups: u64,
        pending: u64,
    },
    Store {
        groups: u64,
        messages: u64,
    },
}

/// A corrupt place.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Damage {
    /// Where it is.
    pub place: Corruption,
    /// An engine rebuilds these bytes by itself, or never reads them.
    pub is_harmless: bool,
}

/// Bytes after the last complete commit, of commits that nothing names as synced. An engine cuts them off.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TornTail {
    /// Their file.
    pub file: PathBuf,
    /// Where they start.
    pub offset: u64,
    /// How many they are.
    pub bytes: u64,
}

/// Something that was live, and cannot be read.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
#[non_exhaustive]
pub enum Loss {
    /// All the entries that a stream had between two that survive. `None` is its start or its end.
    Entries {
        key: KeyName,
        count: u64,
        after: Option<EntryId>,
        before: Option<EntryId>,
    },
    /// A message of a message group. It no longer counts as accepted, so it can be added again.
    Message { key: KeyName, group: Name, id: Name },
    /// Messages whose groups and ids are lost with them.
    Messages { key: KeyName, count: u64 },
}

/// Something that the directory no longer tells.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
#[non_exhaustive]
pub enum PossibleLoss {
    /// The manifest is lost, so the files that are there were taken for all.
    Manifest,
    /// Some of the checkpoint is lost.
    Checkpoint,
    /// Some of what these commits wrote to the log is lost. Without `last`, it is not known how many there were.
    Log {
        first: CommitNumber,
        last: Option<CommitNumber>,
    },
    /// The same, of the journal.
    Journal {
        first: CommitNumber,
        last: Option<CommitNumber>,
    },
    /// A key was made whole by a guess.
    Key(KeyName, Reconstruction),
}

/// What stands in for something that is lost. Made-up names start with `lost+found`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reconstruction {
    /// The key's saved state is lost. It has what the remaining files say.
    State,
    /// The key's name is made up: its own is lost, or a newer key has it.
    Name,
    /// A consumer group has this made-up name.
    Group(Name),
    /// A consumer of this group has a made-up name.
    Consumer(Name),
    /// This message group has lost its start, and perhaps its rule.
    MessageGroup(Name),
    /// This many messages have lost their groups, and are in the group `lost+found`.
    OrphanedMessages(u64),
}

impl KeyName {
    pub(super) fn of(object: &Object) -> Self {
        Self {
            db: object.db,
            name: object.name.clone(),
        }
    }
}

impl Contents {
    pub(super) fn of(object: &Object) -> Self {
        match &object.value {
            Value::Stream(stream) => Self::Stream {
                entries: stream.len(),
                last_id: stream.last_id,
                groups: stream.groups().len() as u64,
                pending: stream.groups().values().map(|group| group.pel.len()).sum(),
            },
            Value::Store(store) => Self::Store {
                groups: store.groups.count_listed(),
                messages: store.locator.live().len(),
            },
        }
    }
}

impl fmt::Display for KeyName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.name.escape_ascii())?;
        if self.db == 0 {
            Ok(())
        } else {
            write!(f, " (database {})", self.db)
        }
    }
}

impl fmt::Display for TornTail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            file,
            offset,
            bytes,
        } = self;
        write!(
            f,
            "{} has {bytes} bytes at offset {offset} that no commit names as synced",
            file.display()
        )
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Entries {
                key,
                count,
                after,
                before,
            } => {
                write!(
                    f,
                    "{key}: {count} {}",
                    if *count == 1 { "entry" } else { "entries" }
                )?;
                match (after, before) {
                    (Some(after), Some(before)) => write!(f, " between {after} and {before}"),
                    (Some(after), None) => write!(f, " after {after}"),
                    (None, Some(before)) => write!(f, " before {before}"),
                    (None, None) => f.write_str(", which is all"),
                }
            }
            Self::Message { key, group, id } => {
                write!(
                    f,
                    "{key}: message \"{}\" of group \"{}\"",
                    id.escape_ascii(),
                    group.escape_ascii()
                )
            }
            Self::Messages { key, count } => {
                write!(f, "{key}: {count} of its messages, of unknown groups")
            }
        }
    }
}

impl fmt::Display for PossibleLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, last, file, contents) = match self {
            Self::Manifest => {
                return f
                    .write_str("without the manifest, a missing file or commit may go unnoticed");
            }
            Self::Checkpoint => {
                return f.write_str("the checkpoint is not whole: keys may be missing, and deleted ones may be back");
            }
            Self::Key(key, reconstruction) => return write!(f, "{key}: {reconstruction}"),
            Self::Log { first, last } => (
                first,
                last,
                "log",
                "new keys, the newest entries of a key, deletions, or changes to groups",
            ),
            Self::Journal { first, last } => (
                first,
                last,
                "journal",
                "groups, deliveries or acknowledgements",
            ),
        };
        match last {
            Some(last) if last == first => write!(f, "commit {first}"),
            Some(last) => write!(f, "commits {first} to {last}"),
            None => write!(f, "commits from {first} on"),
        }?;
        write!(
            f,
            ": unreadable bytes of the {file} may have held {contents}"
        )
    }
}

impl fmt::Display for Reconstruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::State => f.write_str(
                "rebuilt without its saved state: entries and groups may be missing, or back",
            ),
            Self::Name => f.write_str("its name is made up, since its own is lost or taken"),
            Self::Group(group) => write!(
                f,
                "group \"{}\" has lost its real name",
                group.escape_ascii()
            ),
            Self::Consumer(group) => write!(
                f,
                "a consumer of group \"{}\" has lost its name",
                group.escape_ascii()
            ),
            Self::MessageGroup(group) => write!(
                f,
                "group \"{}\" may have lost its rule",
                group.escape_ascii()
            ),
            Self::OrphanedMessages(count) => {
                write!(
                    f,
                    "{count} of its messages lost their group, and are in \"lost+found\""
                )
            }
        }
    }
}
