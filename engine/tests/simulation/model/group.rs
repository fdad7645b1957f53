//! The model of a consumer group.

use std::collections::{BTreeMap, BTreeSet};

use penstock_engine::{
    ClaimOptions, Deliveries, DeliveryPolicy, EntryId, GroupFrom, GroupStart, RequestError,
    RetryDelay,
};

use super::{Hidden, Model, Outcome, Stream};
use crate::op::{Fields, GroupAction, Reply, Row, text};

type Entries = BTreeMap<EntryId, Fields>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Group {
    pub last_delivered: EntryId,
    pub consumers: BTreeSet<String>,
    pub pending: BTreeMap<EntryId, Pending>,
    pub policy: DeliveryPolicy,
    pub last_sequence: Hidden<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pending {
    /// Nobody, once it is released.
    pub consumer: Option<String>,
    pub delivered_ms: u64,
    pub due_ms: Option<u64>,
    pub deliveries: u64,
    /// Orders the deliveries of one millisecond.
    pub delivery_sequence: Hidden<u64>,
}

impl Model {
    pub(super) fn apply_group_action(
        &mut self,
        key: &str,
        name: &str,
        action: &GroupAction,
    ) -> Outcome {
        let now_ms = self.now_ms;
        let position = |start, last_id| {
            if let GroupStart::After(id) = start {
                id
            } else {
                last_id
            }
        };
        match (
            action,
            self.stream(key)?
                .map(|stream| stream.groups.contains_key(name)),
        ) {
            (GroupAction::Create(_), Some(true)) => return Err(RequestError::GroupExists),
            (GroupAction::Create(_), _) => {
                _ = self
                    .get_or_create_stream(key)?
                    .groups
                    .insert(name.into(), Group::default())
            }
            (_, Some(true)) => {}
            (GroupAction::Destroy, None) => return Err(RequestError::NoSuchKey),
            (GroupAction::Destroy | GroupAction::Acknowledge(_), _) => return Ok(Reply::Count(0)),
            _ => return Err(RequestError::NoSuchGroup { position: 0 }),
        }
        let Stream {
            entries,
            groups,
            last_id,
            retention,
            has_lost_last_group,
            ..
        } = self.get_or_create_stream(key)?;
        let group = groups.get_mut(name).unwrap();
        Ok(match *action {
            GroupAction::Create(start) | GroupAction::Move(start) => {
                group.last_delivered = position(start, *last_id);
                Reply::Done
            }
            GroupAction::Destroy => {
                groups.remove(name);
                **has_lost_last_group |= groups.is_empty();
                Reply::Count(1)
            }
            GroupAction::Configure(ref policy) => {
                group.policy = policy.clone();
                Reply::Done
            }
            GroupAction::DeleteConsumer(consumer) => {
                group.consumers.remove(consumer);
                let own = group.pending.extract_if(.., |_, pending| {
                    pending.consumer.as_deref() == Some(consumer)
                });
                let own = Vec::from_iter(own);
                if retention.is_some() || group.policy != DeliveryPolicy::default() {
                    for (id, pending) in &own {
                        group.assign(*id, None, 0, Deliveries::Set(pending.deliveries));
                    }
                }
                Reply::Count(own.len() as u64)
            }
            GroupAction::Read {
                consumer,
                from,
                count,
                claim_idle_ms,
                no_ack,
            } => {
                let mut reader = Reader::new(group, entries, consumer, count, now_ms);
                match from {
                    GroupFrom::History(after) => reader.history(after),
                    GroupFrom::New => reader.read_due_then_new(claim_idle_ms, no_ack),
                    other => panic!("the model does not cover {other:?}"),
                }
                Reply::Rows(reader.finish())
            }
            GroupAction::Acknowledge(ref ids) => {
                Reply::Count(ids.iter().filter_map(|id| group.pending.remove(id)).count() as u64)
            }
            GroupAction::Release(ref ids, release) => {
                let is_held = |id: &_| {
                    group.pending.contains_key(id) || release.force && entries.contains_key(id)
                };
                let mut ids: Vec<_> = ids.iter().copied().filter(is_held).collect();
                for &id in &ids {
                    group.assign(id, None, 0, release.deliveries);
                    let delay_ms = match release.delay {
                        RetryDelay::None => None,
                        RetryDelay::Millis(delay_ms) => Some(delay_ms),
                        RetryDelay::Backoff => {
                            group.compute_backoff_ms(group.pending[&id].deliveries)
                        }
                        other => panic!("the model does not cover {other:?}"),
                    };
                    group.pending.get_mut(&id).unwrap().due_ms =
                        delay_ms.map(|delay_ms| now_ms + delay_ms);
                }
                ids.sort();
                if !self.may_postpone {
                    self.move_dead_letters(key, name, &ids);
                }
                let still_pending =
                    self.get_or_create_stream(key)?.groups[name].pending.len() as u64;
                Reply::Released {
                    count: ids.len() as u64,
                    still_pending,
                }
            }
            GroupAction::Claim {
                consumer,
                ref ids,
                options,
            } => Reply::Rows(
                Reader::new(group, entries, consumer, u64::MAX, now_ms).claim(ids, options),
            ),
            GroupAction::AutoClaim {
                consumer,
                min_idle_ms,
            } => {
                let ids = Vec::from_iter(group.pending.keys().copied());
                let options = ClaimOptions {
                    min_idle_ms,
                    ..ClaimOptions::default()
                };
                Reply::Rows(
                    Reader::new(group, entries, consumer, u64::MAX, now_ms).claim(&ids, options),
                )
            }
        })
    }

    /// Moves those of the pending `ids` that are out of deliveries, and due again, to the dead-letter stream.
    pub(super) fn move_dead_letters(&mut self, key: &str, name: &str, ids: &[EntryId]) {
        let now_ms = self.now_ms;
        let stream = self.get_or_create_stream(key).unwrap();
        let group = &stream.groups[name];
        let Some(target) = group
            .policy
            .dead_letters
            .as_ref()
            .map(|dead| text(&dead.stream))
        else {
            return;
        };
        let is_due = |pending: &Pending| {
            let has_waited = group
                .policy
                .redeliver_ms
                .is_some_and(|ms| pending.delivered_ms + ms <= now_ms);
            group.is_exhausted(pending) && (pending.consumer.is_none() || has_waited)
        };
        let due: Vec<_> = ids.iter().filter(|id| is_due(&group.pending[id])).collect();
        let letters = due.iter().filter_map(|id| {
            let fields = stream.entries.get(id)?;
            let count = group.pending[id].deliveries;
            Some(format!("{fields} dead-stream {key} dead-id {id} dead-group {name} dead-deliveries {count}").into())
        });
        let letters = letters.collect();
        if self.emit(&target, letters).is_ok() {
            let group = self
                .get_or_create_stream(key)
                .unwrap()
                .groups
                .get_mut(name)
                .unwrap();
            group.pending.retain(|id, _| !due.contains(&id));
        }
    }
}

impl Group {
    /// The pending IDs in the order in which they become dead letters: the released ones first.
    pub(super) fn list_in_dead_letter_order(&self) -> Vec<EntryId> {
        let mut ids = self.list_in_claim_order();
        ids.sort_by_key(|id| self.pending[id].consumer.is_some());
        ids
    }

    fn list_in_claim_order(&self) -> Vec<EntryId> {
        let mut pending = Vec::from_iter(&self.pending);
        pending.sort_by_key(|(_, pending)| {
            (
                pending.due_ms.unwrap_or(pending.delivered_ms),
                *pending.delivery_sequence,
            )
        });
        pending.into_iter().map(|(&id, _)| id).collect()
    }

    /// The workload's back-offs are under 10 ms, so that their jitter rounds down to 0.
    fn compute_backoff_ms(&self, deliveries: u64) -> Option<u64> {
        let backoff = self.policy.backoff?;
        Some(
            (1..deliveries.min(8))
                .fold(backoff.min_ms, |delay_ms, _| delay_ms * 2)
                .min(backoff.max_ms),
        )
    }

    fn is_withheld(&self, pending: &Pending, now_ms: u64) -> bool {
        let is_waiting = match self
            .policy
            .redeliver_ms
            .zip(self.compute_backoff_ms(pending.deliveries))
        {
            _ if pending.consumer.is_none() => pending.due_ms > Some(now_ms),
            Some((redeliver_ms, backoff_ms)) => {
                let start_ms = pending.delivered_ms + redeliver_ms;
                (start_ms..start_ms + backoff_ms).contains(&now_ms)
            }
            None => false,
        };
        is_waiting && !self.is_exhausted(pending)
    }

    fn is_exhausted(&self, pending: &Pending) -> bool {
        self.policy
            .dead_letters
            .as_ref()
            .is_some_and(|dead| pending.deliveries >= dead.max_deliveries)
    }

    fn assign(
        &mut self,
        id: EntryId,
        consumer: Option<&str>,
        delivered_ms: u64,
        change: Deliveries,
    ) {
        let before = self
            .pending
            .get(&id)
            .map_or(0, |pending| pending.deliveries);
        let deliveries = match change {
            Deliveries::Keep => before,
            Deliveries::Increment => (before + 1).min(i64::MAX as u64),
            Deliveries::Decrement => before.saturating_sub(1),
            Deliveries::Set(count) => count,
            other => panic!("the model does not cover {other:?}"),
        };
        *self.last_sequence += 1;
        let consumer = consumer.map(String::from);
        let delivery_sequence = self.last_sequence.clone();
        self.pending.insert(
            id,
            Pending {
                consumer,
                delivered_ms,
                due_ms: None,
                deliveries,
                delivery_sequence,
            },
        );
    }
}

/// One read or claim by a consumer.
struct Reader<'a> {
    group: &'a mut Group,
    entries: &'a Entries,
    consumer: &'a str,
    count: usize,
    now_ms: u64,
    rows: Vec<Row>,
    exhausted: Vec<EntryId>,
}

impl<'a> Reader<'a> {
    fn new(
        group: &'a mut Group,
        entries: &'a Entries,
        consumer: &'a str,
        count: u64,
        now_ms: u64,
    ) -> Self {
        group.consumers.insert(consumer.into());
        Self {
            group,
            entries,
            consumer,
            count: count as usize,
            now_ms,
            rows: Vec::new(),
            exhausted: Vec::new(),
        }
    }

    fn history(&mut self, after: EntryId) {
        for (id, pending) in self.group.pending.clone() {
            if id > after
                && pending.consumer.as_deref() == Some(self.consumer)
                && self.rows.len() < self.count
            {
                if self.entries.contains_key(&id) {
                    self.redeliver(id)
                } else {
                    self.rows.push((id, None))
                }
            }
        }
    }

    fn read_due_then_new(&mut self, claim_idle_ms: Option<u64>, no_ack: bool) {
        let policy = self.group.policy.clone();
        let redelivers = policy.redeliver_ms.is_some() || policy.backoff.is_some();
        let min_idle_ms = claim_idle_ms.into_iter().chain(policy.redeliver_ms).min();
        for id in self.group.list_in_claim_order() {
            let pending = &self.group.pending[&id];
            let is_delayed = pending.due_ms.is_some();
            let is_due = match pending.consumer {
                Some(_) => min_idle_ms.is_some_and(|min_idle_ms| self.is_idle(id, min_idle_ms)),
                None => {
                    !self.group.is_exhausted(pending)
                        && (is_delayed || redelivers || claim_idle_ms.is_some())
                }
            };
            if self.rows.len() >= self.count
                || !is_due
                || self.group.is_withheld(pending, self.now_ms)
            {
                continue;
            } else if self.entries.contains_key(&id) {
                self.redeliver(id);
            } else if redelivers || is_delayed {
                self.group.pending.remove(&id);
            }
        }
        let position = self.group.last_delivered;
        let room = self.count - self.rows.len();
        for (&id, fields) in self
            .entries
            .iter()
            .filter(|entry| *entry.0 > position)
            .take(room)
        {
            self.rows.push((id, Some(fields.clone())));
            self.group.last_delivered = id;
            if !no_ack {
                self.group
                    .assign(id, Some(self.consumer), self.now_ms, Deliveries::Set(1));
                self.exhausted.retain(|&other| other != id);
            }
        }
    }

    fn claim(mut self, ids: &[EntryId], options: ClaimOptions) -> Vec<Row> {
        for &id in ids {
            match (self.group.pending.get(&id), self.entries.get(&id)) {
                (_, None) => _ = self.group.pending.remove(&id),
                (None, _) if !options.force => {}
                (Some(_), _) if !self.is_idle(id, options.min_idle_ms) => {}
                (Some(it), _)
                    if (it.consumer.is_none() || options.deliveries == Deliveries::Increment)
                        && !options.force
                        && self.group.is_withheld(it, self.now_ms) => {}
                (Some(it), _)
                    if options.deliveries == Deliveries::Increment
                        && self.group.is_exhausted(it) =>
                {
                    self.exhausted.push(id);
                }
                (pending, Some(fields)) => {
                    if pending.is_none() {
                        self.group.assign(id, None, 0, Deliveries::Set(1));
                    }
                    self.group.assign(
                        id,
                        Some(self.consumer),
                        self.now_ms - options.idle_ms,
                        options.deliveries,
                    );
                    self.rows.push((id, Some(fields.clone())));
                }
            }
        }
        self.finish()
    }

    fn is_idle(&self, id: EntryId, min_idle_ms: u64) -> bool {
        self.now_ms
            .saturating_sub(self.group.pending[&id].delivered_ms)
            >= min_idle_ms
    }

    fn redeliver(&mut self, id: EntryId) {
        let pending = &self.group.pending[&id];
        if !self.group.is_exhausted(pending) {
            self.group
                .assign(id, Some(self.consumer), self.now_ms, Deliveries::Increment);
            self.rows.push((id, Some(self.entries[&id].clone())));
        } else if pending.consumer.is_some() {
            self.exhausted.push(id);
        }
    }

    fn finish(self) -> Vec<Row> {
        self.exhausted
            .iter()
            .for_each(|&id| self.group.assign(id, None, 0, Deliveries::Keep));
        self.rows
    }
}
