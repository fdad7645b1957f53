//! The model of a stream.

use std::collections::{BTreeMap, VecDeque};

use penstock_engine::{
    Deletion, Direction, EntryId, IdempotenceLimits, NewId, References, RequestError, Retention,
    Threshold, Trim,
};

use super::{Group, Hidden, Model, Outcome};
use crate::op::{Fields, Reply, StreamAction};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Stream {
    pub entries: BTreeMap<EntryId, Fields>,
    pub last_id: EntryId,
    pub max_deleted_id: EntryId,
    pub entries_added: u64,
    pub groups: BTreeMap<String, Group>,
    pub retention: Option<Retention>,
    pub has_lost_last_group: Hidden<bool>,
    /// The key's number, which is part of each frame. The workload limits bytes only once the model has learned it.
    pub key_number: Hidden<u64>,
    pub ordinals: Hidden<BTreeMap<EntryId, u64>>,
    pub tokens: VecDeque<Hidden<Token>>,
    pub duplicates: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Token {
    name: u8,
    id: EntryId,
    pub expires_at_ms: u64,
}

impl Model {
    pub(super) fn apply_stream_action(&mut self, key: &str, action: &StreamAction) -> Outcome {
        let now_ms = self.now_ms;
        let mut missing = Stream::default();
        let key_number = self.keys.get(key).and_then(|object| object.number);
        let stream = match action {
            StreamAction::Add { .. } => self.get_or_create_stream(key)?,
            StreamAction::Range { .. } | StreamAction::Trim(_) | StreamAction::Remove { .. } => {
                self.stream(key)?.unwrap_or(&mut missing)
            }
            _ => self.stream(key)?.ok_or(RequestError::NoSuchKey)?,
        };
        Ok(match action {
            StreamAction::Add {
                id,
                fields,
                trim,
                token,
            } => {
                if let Some(known) = stream
                    .tokens
                    .iter()
                    .find(|known| Some(known.name) == *token)
                {
                    stream.duplicates += 1;
                    return Ok(Reply::Id(known.id));
                }
                let id = stream.add(*id, fields.clone(), now_ms)?;
                let expires_at_ms = now_ms + IdempotenceLimits::default().duration_s * 1000;
                stream.tokens.extend(token.map(|name| {
                    Hidden(Token {
                        name,
                        id,
                        expires_at_ms,
                    })
                }));
                trim.inspect(|trim| _ = stream.trim(trim));
                Reply::Id(id)
            }
            StreamAction::Range {
                ids,
                direction,
                count,
            } => {
                let within = stream.entries.iter().filter(|entry| ids.contains(entry.0));
                let mut rows =
                    Vec::from_iter(within.map(|(&id, fields)| (id, Some(fields.clone()))));
                if *direction == Direction::Backward {
                    rows.reverse();
                }
                rows.truncate(*count as usize);
                Reply::Rows(rows)
            }
            StreamAction::Inspect => Reply::Stream(stream.clone()),
            StreamAction::Trim(trim) => Reply::Count(stream.trim(trim)),
            StreamAction::Remove {
                ids,
                references,
                acknowledging,
            } => Reply::Deletions(
                ids.iter()
                    .map(|&id| stream.delete(id, *references, *acknowledging))
                    .collect(),
            ),
            StreamAction::SetId(id) if *id < stream.max_deleted_id => {
                return Err(RequestError::LastIdBelowDeleted);
            }
            StreamAction::SetId(id) if Some(id) < stream.entries.keys().next_back() => {
                return Err(RequestError::LastIdBelowNewest);
            }
            StreamAction::SetId(id) => {
                stream.last_id = *id;
                Reply::Done
            }
            StreamAction::Retain(retention) => {
                stream.retention = *retention;
                *stream.has_lost_last_group = false;
                *stream.key_number = key_number.unwrap_or(0);
                Reply::Done
            }
        })
    }
}

impl Stream {
    pub(super) fn add(&mut self, id: NewId, fields: Fields, now_ms: u64) -> Outcome<EntryId> {
        let within = |ms| {
            EntryId::new(
                ms,
                if ms == self.last_id.ms {
                    self.last_id.seq + 1
                } else {
                    0
                },
            )
        };
        let id = match id {
            NewId::Auto => within(now_ms.max(self.last_id.ms)),
            NewId::AutoSeq(ms) => within(ms),
            NewId::Exact(id) => id,
            other => panic!("the model does not cover {other:?}"),
        };
        if id <= self.last_id {
            return Err(RequestError::IdNotAboveLast);
        }
        self.entries.insert(id, fields);
        self.ordinals.retain(|id, _| self.entries.contains_key(id));
        self.ordinals.insert(id, self.entries_added);
        (self.last_id, self.entries_added) = (id, self.entries_added + 1);
        Ok(id)
    }

    pub(super) fn enforce_retention(&mut self, now_ms: u64) {
        let Some(retention) = self.retention else {
            return;
        };
        let has_zero_limit =
            [retention.max_age_ms, retention.max_bytes, retention.max_len].contains(&Some(0));
        if self.groups.is_empty()
            && !retention.force
            && (*self.has_lost_last_group || has_zero_limit)
        {
            return;
        }
        let is_old = |id: EntryId| {
            retention
                .max_age_ms
                .is_some_and(|age_ms| (1_000_000_000_000..now_ms - age_ms).contains(&id.ms))
        };
        let mut kept_bytes = 0;
        for (kept_count, id) in (1..).zip(Vec::from_iter(self.entries.keys().copied().rev())) {
            kept_bytes += self.measure_frame(id);
            let is_surplus = retention
                .max_len
                .is_some_and(|max_len| kept_count > max_len)
                || retention
                    .max_bytes
                    .is_some_and(|max_bytes| kept_bytes > max_bytes);
            if (is_surplus || is_old(id)) && (retention.force || !self.is_referenced(id)) {
                self.entries.remove(&id);
            }
        }
    }

    /// The stored size of an entry, by the layout in docs/format.md.
    fn measure_frame(&self, id: EntryId) -> u64 {
        let measure_varint = |number: u64| u64::from(number.max(1).ilog2() / 7 + 1);
        let lengths = Vec::from_iter(self.entries[&id].split(' ').map(|field| field.len() as u64));
        let numbers = [
            *self.key_number,
            self.ordinals[&id],
            id.ms,
            id.seq,
            lengths.len() as u64,
        ];
        let varint_bytes: u64 = numbers
            .iter()
            .chain(&lengths)
            .map(|&number| measure_varint(number))
            .sum();
        let body_bytes = 1 + varint_bytes + lengths.iter().sum::<u64>();
        4 + measure_varint(body_bytes) + body_bytes
    }

    fn trim(&mut self, trim: &Trim) -> u64 {
        let (below, quota) = match trim.threshold {
            Threshold::MaxLen(most) => (
                EntryId::MAX,
                self.entries.len().saturating_sub(most as usize),
            ),
            Threshold::MinId(id) => (id, usize::MAX),
            other => panic!("the model does not cover {other:?}"),
        };
        let may_go =
            |id: &EntryId| trim.references != References::Acknowledged || !self.is_referenced(*id);
        let ids: Vec<_> = self
            .entries
            .range(..below)
            .map(|entry| *entry.0)
            .filter(may_go)
            .take(quota)
            .collect();
        ids.iter()
            .for_each(|&id| _ = self.remove(id, trim.references));
        ids.len() as u64
    }

    fn delete(
        &mut self,
        id: EntryId,
        references: References,
        acknowledging: Option<&str>,
    ) -> Deletion {
        if acknowledging.is_some_and(|name| {
            self.groups
                .get_mut(name)
                .and_then(|it| it.pending.remove(&id))
                .is_none()
        }) {
            return Deletion::NotFound;
        }
        if references == References::Acknowledged && self.is_referenced(id) {
            return Deletion::StillNeeded;
        }
        let existed = self.remove(id, references);
        if existed {
            self.max_deleted_id = self.max_deleted_id.max(id);
        }
        if existed || acknowledging.is_some() {
            Deletion::Deleted
        } else {
            Deletion::NotFound
        }
    }

    fn remove(&mut self, id: EntryId, references: References) -> bool {
        if references == References::Delete {
            self.groups
                .values_mut()
                .for_each(|group| _ = group.pending.remove(&id));
        }
        self.entries.remove(&id).is_some()
    }

    fn is_referenced(&self, id: EntryId) -> bool {
        self.groups
            .values()
            .any(|group| id > group.last_delivered || group.pending.contains_key(&id))
    }
}
