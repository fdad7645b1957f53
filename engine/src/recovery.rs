//! Rebuilds the state of every key from the checkpoint and the commits after it.

use hashbrown::HashMap;

use crate::checkpoint::Item;
use crate::error::Result;
use crate::id::{Key, KeyId};
use crate::keyspace::object::Object;
use crate::log::directory::DataDirectory;
use crate::log::maintenance::read_checkpoint;
use crate::log::manifest::{Manifest, Position, Positions};
use crate::log::recovery::{Replayed, Tail, replay};
use crate::log::write::LogKind;
use crate::types::InvalidRecord;
use crate::types::record::{Change, KeyChange, Record};

/// The keys of a directory. They go by number: two may share a name until replay has caught up with both.
#[derive(Default)]
pub struct RecoveredState {
    objects: HashMap<KeyId, (Box<Object>, u32)>,
    /// The stamps that `objects` refer to. The first is before every record.
    stamps: Vec<Positions>,
    pub next_key: KeyId,
    pub last_version: u64,
    /// What replay cost beyond the bytes that it read.
    pub extra_work: u64,
}

impl RecoveredState {
    /// No keys.
    pub fn new() -> Self {
        Self {
            stamps: vec![Positions::default()],
            next_key: KeyId(1),
            ..Self::default()
        }
    }

    /// Loads the checkpoint and replays what follows it. It writes nothing.
    pub fn read(directory: &DataDirectory, manifest: &Manifest) -> Result<(Self, Tail)> {
        let mut recovered = Self::new();
        read_checkpoint(directory, manifest, |items| recovered.load(items))?;
        let tail = replay(directory, manifest, |replayed| {
            let (Replayed::Entry(.., at) | Replayed::Records(.., at)) = replayed;
            let log_kind = if let Replayed::Records(log_kind, ..) = replayed {
                log_kind
            } else {
                LogKind::Log
            };
            let to_corruption = |_| {
                directory.describe_corruption(
                    log_kind.file(at.segment),
                    at.offset,
                    "a record does not fit the state of its key",
                )
            };
            recovered.replay(replayed).map_err(to_corruption)
        })?;
        Ok((recovered, tail))
    }

    /// The keys in order of their numbers.
    #[expect(clippy::vec_box, reason = "the boxes go on into the shards")]
    pub fn into_objects(self) -> Vec<Box<Object>> {
        let mut objects: Vec<_> = self
            .objects
            .into_iter()
            .map(|(id, (object, _))| (id, object))
            .collect();
        objects.sort_unstable_by_key(|object| object.0);
        objects.into_iter().map(|object| object.1).collect()
    }

    pub fn keys(&self) -> impl Iterator<Item = KeyId> {
        self.objects.keys().copied()
    }

    pub fn load(&mut self, mut items: &[u8]) -> Option<()> {
        while !items.is_empty() {
            let item;
            (item, items) = postcard::take_from_bytes::<Item<Box<Object>>>(items).ok()?;
            match item {
                Item::Stamp(stamp) => self.stamps.push(stamp),
                Item::Key(object) if !object.locator().live().is_coherent() => return None,
                Item::Key(object) => {
                    _ = self
                        .objects
                        .insert(object.id, (object, self.stamps.len() as u32 - 1))
                }
                Item::Counters {
                    next_key,
                    last_version,
                } => (self.next_key, self.last_version) = (next_key, last_version),
            }
        }
        Some(())
    }

    pub fn replay(&mut self, replayed: Replayed<'_>) -> Result<(), InvalidRecord> {
        match replayed {
            Replayed::Entry(head, bytes, at) => match self.behind(head.key, LogKind::Log, at) {
                Some(object) if object.locator().live().end() != head.ordinal => {
                    return Err(InvalidRecord);
                }
                Some(object) => object.append(head.id, at.segment.into(), bytes),
                None => {}
            },
            Replayed::Records(log_kind, mut records, at) => {
                while !records.is_empty() {
                    let record;
                    (record, records) =
                        postcard::take_from_bytes(records).map_err(|_| InvalidRecord)?;
                    self.apply(record, log_kind, at)?;
                }
            }
        }
        Ok(())
    }

    pub fn apply(
        &mut self,
        Record { key, change }: Record<'_>,
        log_kind: LogKind,
        at: Position,
    ) -> Result<(), InvalidRecord> {
        self.extra_work += change.extra_work();
        self.last_version = self.last_version.max(change.version());
        match change {
            Change::Key(KeyChange::Create { db, name, kind }) => {
                self.next_key = self.next_key.max(KeyId(key.0.saturating_add(1)));
                self.objects
                    .entry(key)
                    .or_insert_with(|| (Box::new(Object::new(key, Key { db, name }, kind)), 0));
            }
            Change::Key(KeyChange::Drop) => _ = self.objects.remove(&key),
            change => self
                .behind(key, log_kind, at)
                .map_or(Ok(()), |object| object.apply(change))?,
        }
        Ok(())
    }

    /// The key, if it has yet to see what stands at `at`. A key that is not here is dropped further on.
    #[inline]
    pub fn behind(&mut self, key: KeyId, log_kind: LogKind, at: Position) -> Option<&mut Object> {
        let (object, stamp) = self.objects.get_mut(&key)?;
        let stamp = self.stamps[*stamp as usize];
        (at >= if log_kind == LogKind::Log {
            stamp.log
        } else {
            stamp.journal
        })
        .then_some(object)
    }
}
