//! Brings a key to a state that a record fits, by making up for the records before it that are lost.
//!
//! No guess here deletes an entry. In a valid history every record fits, and nothing here changes anything.

use crate::id::KeyId;
use crate::keyspace::object::Object;
use crate::log::ordinals::Ordinal;
use crate::offline::report::Reconstruction;
use crate::types::InvalidRecord;
use crate::types::message_store::state::MessageStore;
use crate::types::message_store::state::group::Phase;
use crate::types::record::{Change, GroupChange, StoreChange, StreamChange};
use crate::types::stream::state::ids::GroupId;
use crate::types::stream::state::stream::Stream;
use crate::types::value::Value;

/// How the names that salvage makes up start.
pub const LOST_AND_FOUND: &str = "lost+found";

/// Returns whether the change is still to be applied. `newest` is the key of the entry just before it, if any.
pub fn prepare(
    object: &mut Object,
    change: &Change<'_>,
    newest: &mut Option<KeyId>,
    reconstruction: &mut dyn FnMut(Reconstruction),
) -> Result<bool, InvalidRecord> {
    let end = object.locator().live().end();
    match change {
        Change::Stream(StreamChange::Remove { ranges, .. }) => {
            assume_entries(
                object,
                ranges.iter().map(|range| range.end).max().unwrap_or(end),
            );
        }
        Change::Store(_, StoreChange::Remove { ordinals, .. }) => {
            assume_entries(
                object,
                ordinals
                    .iter()
                    .map(|&ordinal| ordinal + 1)
                    .max()
                    .unwrap_or(end),
            );
        }
        // The record claims the newest entry. If its own is lost, it must not take that of another message.
        Change::Store(_, StoreChange::Add { .. }) if newest.take() != Some(object.id) => {
            assume_entries(object, end + 1)
        }
        _ => {}
    }
    if let (Change::Store(..), Value::Stream(stream)) = (change, &mut object.value)
        && object.name.starts_with(LOST_AND_FOUND.as_bytes())
    {
        object.value = Value::Store(Box::new(MessageStore {
            locator: std::mem::take(&mut stream.locator),
            ..MessageStore::default()
        }));
    }
    match (change, &mut object.value) {
        (Change::Group(group, change), Value::Stream(stream)) => {
            prepare_group(stream, *group, change, reconstruction)?
        }
        (Change::Store(group, change), Value::Store(store)) => {
            return prepare_message_group(store, group, change, reconstruction);
        }
        _ => {}
    }
    Ok(true)
}

/// Counts the entries up to `end` as added. The last pass finds them missing, unless they are deleted before.
pub fn assume_entries(object: &mut Object, end: Ordinal) {
    if let Value::Stream(stream) = &mut object.value {
        stream.entries_added = stream
            .entries_added
            .saturating_add(end - stream.locator.live().end());
    }
    object.locator_mut().assume_live(end);
}

/// Whether later records have left what was made up in place.
pub fn is_still_applicable(object: &Object, reconstruction: &Reconstruction) -> bool {
    let is_generated = |name: &[u8]| name.starts_with(LOST_AND_FOUND.as_bytes());
    match (reconstruction, &object.value) {
        (Reconstruction::Name, _) => is_generated(&object.name),
        (Reconstruction::Group(group) | Reconstruction::Consumer(group), Value::Stream(stream)) => {
            stream.groups().get_id(group).is_some()
        }
        (Reconstruction::MessageGroup(group), Value::Store(store)) => {
            store.groups.get(group).is_some()
        }
        _ => true,
    }
}

fn prepare_group(
    stream: &mut Stream,
    id: GroupId,
    change: &GroupChange<'_>,
    reconstruction: &mut dyn FnMut(Reconstruction),
) -> Result<(), InvalidRecord> {
    match *change {
        GroupChange::Create { name } => {
            let mut ended = [Some(id), stream.groups().get_id(name)]
                .into_iter()
                .flatten();
            return ended.try_for_each(|id| stream.apply_to_group(id, GroupChange::Destroy));
        }
        GroupChange::Destroy => return Ok(()),
        _ if stream.groups().get(id).is_some() => {}
        _ => {
            let name = find_unused_name(id.into(), |name| stream.groups().get_id(name).is_some());
            stream.apply_to_group(id, GroupChange::Create { name: &name })?;
            reconstruction(Reconstruction::Group(name.into()));
        }
    }
    let group_name = stream.groups().get_name(id).ok_or(InvalidRecord)?.clone();
    let group = stream.group_mut(id).ok_or(InvalidRecord)?;
    match *change {
        GroupChange::AddConsumer { consumer, name, .. } => {
            let mut ended = [Some(consumer), group.consumers.get_id(name)]
                .into_iter()
                .flatten();
            ended.try_for_each(|consumer| group.apply(GroupChange::RemoveConsumer { consumer }))
        }
        GroupChange::Assign {
            consumer, at_ms, ..
        } if group.consumers.get(consumer).is_none() => {
            reconstruction(Reconstruction::Consumer(group_name));
            let name = find_unused_name(consumer.into(), |name| {
                group.consumers.get_id(name).is_some()
            });
            group.apply(GroupChange::AddConsumer {
                consumer,
                name: &name,
                at_ms,
            })
        }
        _ => Ok(()),
    }
}

/// A group that has lost its end is taken out without its messages, which the last pass collects as orphans.
fn prepare_message_group(
    store: &mut MessageStore,
    name: &[u8],
    change: &StoreChange<'_>,
    reconstruction: &mut dyn FnMut(Reconstruction),
) -> Result<bool, InvalidRecord> {
    let phase = store.groups.get(name).map(|group| group.phase);
    match change {
        StoreChange::Create(_) => _ = store.groups.remove(name),
        StoreChange::Add { stamp, .. } | StoreChange::UpdateHeader { stamp, .. }
            if phase.is_none_or(|it| it == Phase::Closed) =>
        {
            store.groups.remove(name);
            store.apply(name, StoreChange::Create(*stamp))?;
            reconstruction(Reconstruction::MessageGroup(name.into()));
        }
        StoreChange::Lock { .. } | StoreChange::Unlock => {}
        StoreChange::Remove { ordinals, .. } if phase.is_none() => {
            ordinals
                .iter()
                .for_each(|&ordinal| store.locator.remove(ordinal..ordinal + 1));
            return Ok(false);
        }
        _ => return Ok(phase.is_some()),
    }
    Ok(true)
}

/// An earlier repair may have made up the same name.
fn find_unused_name(number: u32, is_taken: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let mut name = format!("{LOST_AND_FOUND}:{number}").into_bytes();
    while is_taken(&name) {
        name.push(b'+');
    }
    name
}
