//! The model of a store of message groups.

use std::collections::BTreeMap;

use penstock_engine::{Added, Deadline, FROZEN_PREFIX, RequestError, Sink, Target};

use super::{Hidden, IssuedNumber, Model, Outcome, Value};
use crate::op::{Fields, Name, Reply, StoreAction, text};

/// The limits of a release step at the simulation's segment sizes.
const STEP_BYTES: usize = 512;
const STEP_MESSAGES: usize = 2;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Store {
    pub groups: BTreeMap<Name, MessageGroup>,
    /// By the fields of their first message, since their names are the engine's choice.
    pub frozen: BTreeMap<Fields, Vec<Message>>,
    /// The groups whose release is under way, by target stream. No two groups share one.
    pub releasing: BTreeMap<String, Release>,
    /// Deleted messages that the timer has yet to remove. They keep the key in existence.
    pub discarded_count: u64,
    pub closed_until_ms: BTreeMap<Name, Hidden<u64>>,
    pub locks: BTreeMap<Name, Lock>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MessageGroup {
    pub messages: Vec<Message>,
    pub is_complete: bool,
    pub last_sequence: u64,
    pub modified_ms: u64,
    pub version: IssuedNumber,
    pub rule: Hidden<Rule>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Release {
    /// Those that have yet to be emitted, in order of arrival.
    messages: Vec<Message>,
    is_ordered: bool,
}

impl Release {
    pub fn count_messages(&self) -> usize {
        self.messages.len()
    }

    fn sort_for_emission(&self) -> Vec<Message> {
        let mut messages = self.messages.clone();
        messages.sort_by_key(|message| message.seq.filter(|_| self.is_ordered));
        messages
    }
}

/// Whether these messages fill a step.
fn reaches_step_limit(messages: &[Message]) -> bool {
    let get_encoded_size = |field: &str| field.len() + if field.len() < 128 { 1 } else { 2 };
    let get_payload_size = |message: &Message| {
        1 + message
            .fields
            .split(' ')
            .map(get_encoded_size)
            .sum::<usize>()
    };
    let sizes = Vec::from_iter(messages.iter().map(get_payload_size));
    sizes.len() >= STEP_MESSAGES || sizes.iter().sum::<usize>() >= STEP_BYTES
}

/// The messages from the front of `messages` that one step moves.
fn take_step(messages: &[Message]) -> &[Message] {
    let count = (1..messages.len()).find(|&count| reaches_step_limit(&messages[..count]));
    &messages[..count.unwrap_or(messages.len())]
}

fn collect_fields(messages: &[Message]) -> Vec<Fields> {
    messages
        .iter()
        .map(|message| message.fields.clone())
        .collect()
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub id: String,
    pub fields: Fields,
    pub seq: Hidden<Option<u64>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lock {
    pub until_ms: u64,
    pub owner: Hidden<Name>,
}

#[derive(Debug, Clone, Default)]
pub struct Rule {
    accepted: u64,
    expected: Option<u64>,
    deadline: Option<Deadline>,
    due_ms: Option<u64>,
    pub target: Option<Target>,
}

impl Rule {
    fn set_deadline(&mut self, deadline: Option<Deadline>, now_ms: u64) {
        let due_ms = deadline.map(|deadline| match deadline {
            Deadline::At(at_ms) => at_ms,
            Deadline::Idle(idle_ms) => now_ms + idle_ms,
            other => panic!("the model lacks {other:?}"),
        });
        (self.deadline, self.due_ms) = (deadline, due_ms);
    }

    fn is_ordered(&self) -> bool {
        matches!(
            self.target,
            Some(Target {
                sink: Sink::Ordered(_),
                ..
            })
        )
    }
}

impl Store {
    /// Reclassifies an observed frozen group, whose first message has `first_fields`, as being released into `sink`.
    pub fn mark_releasing(&mut self, first_fields: &Fields, sink: &Sink) {
        let release = Release {
            messages: self.frozen.remove(first_fields).unwrap(),
            is_ordered: matches!(sink, Sink::Ordered(_)),
        };
        self.releasing.insert(text(sink.stream().unwrap()), release);
    }

    /// Whether the timer has steps to do, whatever the time.
    pub fn has_pending_steps(&self) -> bool {
        let has_run = |group: &MessageGroup| {
            group.rule.is_ordered()
                && group
                    .messages
                    .iter()
                    .any(|message| *message.seq == Some(group.last_sequence + 1))
        };
        self.discarded_count > 0 || !self.releasing.is_empty() || self.groups.values().any(has_run)
    }

    /// Accounts for the deletion of all messages of a group.
    fn discard_messages(&mut self, messages: Vec<Message>) -> Vec<Message> {
        if messages.len() > STEP_MESSAGES {
            self.discarded_count += messages.len() as u64;
        }
        messages
    }

    /// Deletes the frozen or releasing group whose first message is least.
    fn remove_first_frozen(&mut self) -> Option<Vec<Message>> {
        let releasing = self
            .releasing
            .iter()
            .map(|(stream, release)| (release.messages[0].fields.clone(), Some(stream.clone())));
        let messages = match self
            .frozen
            .keys()
            .map(|fields| (fields.clone(), None))
            .chain(releasing)
            .min()?
        {
            (_, Some(stream)) => self.releasing.remove(&stream)?.messages,
            (fields, None) => self.frozen.remove(&fields)?,
        };
        Some(self.discard_messages(messages))
    }

    fn is_closed(&self, name: Name, now_ms: u64) -> bool {
        self.closed_until_ms
            .get(name)
            .is_some_and(|until_ms| **until_ms > now_ms)
    }

    /// The group, for a write. It is created in place of any marker.
    fn touch(&mut self, name: Name, now_ms: u64) -> &mut MessageGroup {
        self.closed_until_ms.remove(name);
        let group = self.groups.entry(name).or_default();
        (group.modified_ms, group.version) = (now_ms, None);
        group
    }
}

impl Model {
    /// The store is put back, or left out, only if the operation is not refused.
    pub(super) fn apply_store_action(
        &mut self,
        key: &str,
        name: Name,
        action: &StoreAction,
    ) -> Outcome {
        let (before, mut store) = match self.object(key).map(|object| &object.value) {
            Some(Value::Store(store)) => (store.clone(), store.clone()),
            Some(Value::Stream(_)) => return Err(RequestError::WrongKind),
            None => Default::default(),
        };
        let reply = self.change_store(&mut store, key, name, action)?;
        if store != before || reply == Reply::Added(Added::Released) || self.object(key).is_some() {
            self.put_store(key, store);
        }
        Ok(reply)
    }

    pub(super) fn put_store(&mut self, key: &str, store: Store) {
        self.create(key, Value::Store(Store::default()));
        if store == Store::default() {
            self.keys.remove(key);
        } else {
            self.object(key).unwrap().value = Value::Store(store);
        }
    }

    fn change_store(
        &mut self,
        store: &mut Store,
        key: &str,
        name: Name,
        action: &StoreAction,
    ) -> Outcome {
        let now_ms = self.now_ms;
        Ok(match *action {
            StoreAction::Add { .. } if store.is_closed(name, now_ms) => Reply::Added(Added::Closed),
            StoreAction::Add {
                ref message,
                expected,
                deadline,
                ref target,
            } => {
                let is_same = |it: &Message| {
                    it.id == message.id || it.seq.is_some() && *it.seq == *message.seq
                };
                let is_past = |group: &MessageGroup| {
                    message.seq.is_some_and(|seq| seq <= group.last_sequence)
                };
                if store
                    .groups
                    .get(name)
                    .is_some_and(|group| is_past(group) || group.messages.iter().any(is_same))
                {
                    return Ok(Reply::Added(Added::Duplicate));
                }
                let MessageGroup { rule, messages, .. } = store.touch(name, now_ms);
                if rule.accepted == 0 {
                    **rule = Rule {
                        expected,
                        deadline,
                        target: target.clone(),
                        ..Rule::default()
                    };
                }
                if rule.is_ordered() && message.seq.is_none() {
                    return Err(RequestError::SequenceNeeded);
                }
                let deadline = rule.deadline;
                rule.set_deadline(deadline, now_ms);
                rule.accepted += 1;
                messages.push(message.clone());
                let is_released = !self.may_postpone && self.advance(store, key, name, false);
                Reply::Added(if is_released {
                    Added::Released
                } else {
                    Added::Stored
                })
            }
            StoreAction::Amend { complete, deadline } => {
                if deadline.is_some()
                    && store
                        .groups
                        .get(name)
                        .is_none_or(|group| group.rule.target.is_none())
                {
                    return Err(RequestError::TargetNeeded);
                }
                if !store.is_closed(name, now_ms) {
                    let group = store.touch(name, now_ms);
                    group.is_complete |= complete;
                    deadline.inspect(|_| group.rule.set_deadline(deadline, now_ms));
                    _ = !self.may_postpone && self.advance(store, key, name, true);
                }
                Reply::Size(
                    store
                        .groups
                        .get(name)
                        .map(|group| group.messages.len() as u64),
                )
            }
            StoreAction::Remove { first: None } => {
                store.closed_until_ms.remove(name);
                let messages = store.groups.remove(name).unwrap_or_default().messages;
                Reply::Messages(store.discard_messages(messages))
            }
            StoreAction::Remove { first: Some(count) } => Reply::Messages(
                match store
                    .groups
                    .get(name)
                    .map_or(0, |it| it.messages.len())
                    .min(count as usize)
                {
                    0 => Vec::new(),
                    count if count == store.groups[name].messages.len() => {
                        let messages = std::mem::take(&mut store.touch(name, now_ms).messages);
                        store.discard_messages(messages)
                    }
                    count => store.touch(name, now_ms).messages.drain(..count).collect(),
                },
            ),
            StoreAction::Release if !store.groups.contains_key(name) => Reply::Count(0),
            StoreAction::Release => Reply::Count(self.end_group(store, key, name, "manual")?),
            StoreAction::Lock { owner, ttl_ms } => {
                match store.locks.get(name).filter(|lock| lock.until_ms > now_ms) {
                    Some(lock) if *lock.owner != owner => return Ok(Reply::Count(0)),
                    Some(_) => {}
                    None => store
                        .groups
                        .get_mut(name)
                        .into_iter()
                        .for_each(|group| group.version = None),
                }
                store.locks.insert(
                    name,
                    Lock {
                        until_ms: now_ms + ttl_ms,
                        owner: Hidden(owner),
                    },
                );
                Reply::Count(1)
            }
            StoreAction::Collect => store
                .remove_first_frozen()
                .map_or(Reply::Done, Reply::Messages),
        })
    }

    /// Releases what is ready in a group, up to one step, and says whether there was anything.
    pub(super) fn advance(
        &mut self,
        store: &mut Store,
        key: &str,
        name: Name,
        heeds_deadline: bool,
    ) -> bool {
        let group = &store.groups[name];
        let rule = &group.rule;
        let Some(target) = &rule.target else {
            return false;
        };
        if group.is_complete
            || rule
                .expected
                .is_some_and(|expected| rule.accepted >= expected)
        {
            return self.end_group(store, key, name, "complete").is_ok();
        }
        if heeds_deadline && rule.due_ms.is_some_and(|due_ms| due_ms <= self.now_ms) {
            return self.end_group(store, key, name, "timeout").is_ok();
        }
        let Sink::Ordered(stream) = &target.sink else {
            return false;
        };
        let numbered = |seq| {
            group
                .messages
                .iter()
                .find(|it| *it.seq == Some(seq))
                .cloned()
        };
        let run: Vec<_> = (group.last_sequence + 1..).map_while(numbered).collect();
        let run = take_step(&run);
        let last = group.last_sequence + run.len() as u64;
        if run.is_empty() || self.emit(&text(stream), collect_fields(run)).is_err() {
            return false;
        }
        let group = store.touch(name, self.now_ms);
        group.messages.retain(|message| *message.seq > Some(last));
        group.last_sequence = last;
        true
    }

    /// Does one step of the release into `stream`, and says whether that was possible.
    pub(super) fn continue_release(&mut self, store: &mut Store, stream: &str) -> bool {
        let Some(release) = store.releasing.get_mut(stream) else {
            return false;
        };
        let sorted = release.sort_for_emission();
        let step = take_step(&sorted);
        if self.emit(stream, collect_fields(step)).is_err() {
            return false;
        }
        release.messages.retain(|message| !step.contains(message));
        store
            .releasing
            .retain(|_, release| !release.messages.is_empty());
        true
    }

    fn end_group(
        &mut self,
        store: &mut Store,
        key: &str,
        name: Name,
        reason: &str,
    ) -> Outcome<u64> {
        let MessageGroup { messages, rule, .. } = store.groups[name].clone();
        let target = rule.target.as_ref().ok_or(RequestError::TargetNeeded)?;
        let size = messages.len();
        match &target.sink {
            Sink::Frozen(stream) if size > 0 => {
                let notice = format!(
                    "store {key} frozen {FROZEN_PREFIX} group {name} size {size} reason {reason}"
                );
                self.emit(&text(stream), vec![notice.into()])?;
                store.frozen.insert(messages[0].fields.clone(), messages);
            }
            Sink::Frozen(stream) | Sink::Each(stream) | Sink::Ordered(stream) => {
                let release = Release {
                    messages,
                    is_ordered: rule.is_ordered(),
                };
                let sorted = release.sort_for_emission();
                if take_step(&sorted).len() == size {
                    self.emit(&text(stream), collect_fields(&sorted))?;
                } else {
                    self.emit(&text(stream), Vec::new())?;
                    store.releasing.insert(text(stream), release);
                }
            }
            Sink::Drop => _ = store.discard_messages(messages),
            other => panic!("the model lacks {other:?}"),
        }
        store.groups.remove(name);
        store.closed_until_ms.extend(
            target
                .keep_ms
                .map(|keep_ms| (name, Hidden(self.now_ms + keep_ms))),
        );
        Ok(size as u64)
    }
}
