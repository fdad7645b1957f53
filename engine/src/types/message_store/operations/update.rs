//! Changing a group's header, and removing its messages.

use std::borrow::Cow;

use super::access::{admit_to_store, check_not_frozen, drop_or_schedule_store, get_writable_store};
use super::read::{Header, Selection, select_members};
use super::release::{ORDINAL_BYTES, advance_or_postpone};
use crate::error::{RequestError, Result};
use crate::id::Key;
use crate::transaction::reply::Entries;
use crate::transaction::{LockedObject, SpaceEstimate, Txn};
use crate::types::message_store::state::group::{Deadline, Phase};
use crate::types::record::StoreChange;

/// Changes to a group's header. The default has none.
#[derive(Debug, Clone, Copy, Default)]
pub struct HeaderUpdate<'a> {
    /// Marks the group complete, which releases it if it has a target.
    pub complete: bool,
    /// Sets or clears its condition.
    pub condition: Option<Option<&'a [u8]>>,
    /// Sets its last released sequence number.
    pub last_sequence: Option<u64>,
    /// Moves its deadline. It must have a target.
    pub deadline: Option<Deadline>,
}

/// Which messages to remove.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Removal<'a> {
    /// Those with these ids.
    Ids(&'a [&'a [u8]]),
    /// The first to arrive, at most this many. The group stays, even if it is left empty.
    First(u64),
    /// All, and the group itself, or its marker.
    Group,
}

/// The result of a removal.
#[derive(Debug, Default)]
pub struct Removed {
    /// How many messages were removed.
    pub count: u64,
    /// The group afterwards.
    pub header: Header,
    /// The messages, if they were asked for.
    pub messages: Entries,
}

pub(super) fn update_header(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    update: HeaderUpdate<'_>,
) -> Result<Header> {
    let name = check_not_frozen(name)?;
    let now_ms = txn.write_context.now_ms;
    let store = get_writable_store(txn, key)?;
    let group = store
        .as_ref()
        .and_then(|store| store.get_store().groups.get(name));
    let header = Header::from_group(name, group);
    let policy = group.and_then(|group| group.policy.clone());
    let target = policy.as_ref().and_then(|policy| policy.target.as_ref());
    if update.deadline.is_some() && target.is_none() {
        return Err(RequestError::TargetNeeded.into());
    }
    let modifies = update.complete || update.last_sequence.is_some() || update.deadline.is_some();
    let is_closed =
        group.is_some_and(|group| group.phase == Phase::Closed && group.due_ms > Some(now_ms));
    if is_closed || !modifies && update.condition.is_none() {
        return Ok(header);
    }
    if let Some(stream) = target.and_then(|target| target.sink.stream()) {
        txn.lock_additional_key(Key {
            db: key.db,
            name: stream,
        })?;
    }
    let strings = update
        .condition
        .flatten()
        .into_iter()
        .chain(target.and_then(|target| target.sink.stream()));
    let mut store = admit_to_store(
        txn,
        key,
        SpaceEstimate::for_records(
            (4 * name.len() + strings.map(<[u8]>::len).sum::<usize>()) as u64,
        ),
    )?;

    let stamp = store.next_stamp();
    store.open_group(name, stamp);
    if let Some(condition) = update.condition {
        store.change_store(
            name,
            StoreChange::Condition {
                condition,
                version: stamp.version,
            },
        );
    }
    if let Some(policy) = policy.as_deref().filter(|_| update.deadline.is_some()) {
        let (policy, due_ms) = policy.clone().with_deadline(update.deadline, now_ms);
        store.change_store(
            name,
            StoreChange::SetReleasePolicy {
                policy: Cow::Owned(policy),
                due_ms,
            },
        );
    }
    if modifies {
        let is_complete = header.is_complete || update.complete;
        let last_sequence = update.last_sequence.unwrap_or(header.last_sequence);
        store.change_store(
            name,
            StoreChange::UpdateHeader {
                is_complete,
                last_sequence,
                stamp,
            },
        );
    }
    let header = Header::from_group(name, store.get_message_group(name));
    Ok(advance_or_postpone(txn, key, name, None).unwrap_or(header))
}

pub(super) fn remove_messages(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    removal: Removal<'_>,
    returns_messages: bool,
) -> Result<Removed> {
    let is_present = |store: &LockedObject<'_, '_>| {
        store
            .get_store()
            .groups
            .get(name)
            .is_some_and(|group| !group.is_discarded())
    };
    let Some(mut store) = get_writable_store(txn, key)?.filter(is_present) else {
        return Ok(Removed {
            header: Header::from_group(name, None),
            ..Removed::default()
        });
    };
    let group = store
        .get_store()
        .groups
        .get(name)
        .ok_or(RequestError::NoSuchKey)?;
    let (selection, max_count) = match removal {
        Removal::Ids(ids) => (Selection::Ids(ids), ids.len()),
        Removal::First(count) => (Selection::After(0), group.members.len().min(count as usize)),
        Removal::Group => (Selection::After(0), group.members.len()),
    };
    let removes_all = matches!(selection, Selection::After(_)) && max_count == group.members.len();
    let discards = removes_all && max_count as u64 > store.get_step_limit().message_count;
    // Discarding takes constant time, so only a reply needs a list of the messages.
    let listed_count = if discards && !returns_messages {
        0
    } else {
        max_count
    };
    store
        .write_context
        .blocking_policy
        .charge_steps(listed_count as u64)?;
    let members: Vec<_> = select_members(group, selection)
        .take(listed_count)
        .collect();
    let mut messages = Entries::default();
    if returns_messages {
        // This is the last chance to detect corruption while the messages can still be salvaged.
        let mut cursor = store.cursor();
        for member in &members {
            let (_, payload) = cursor.read(member.ordinal, &store.write_context.blocking_policy)?;
            store
                .write_context
                .blocking_policy
                .charge_entry(payload.len())?;
        }
        messages = store.create_entries(&members);
    }
    let count = if removes_all {
        max_count
    } else {
        members.len()
    } as u64;

    if matches!(removal, Removal::Group) {
        store
            .write_context
            .reserve_space(SpaceEstimate::for_records(2 * name.len() as u64 + 64))?;
        store.delete_group(name);
    } else if discards {
        store
            .write_context
            .reserve_space(SpaceEstimate::for_records(name.len() as u64 + 64))?;
        store.discard_if_large(name);
    } else if count > 0 {
        let ordinals = Vec::from_iter(members.iter().map(|member| member.ordinal));
        let last_sequence = group.last_sequence;
        store
            .write_context
            .reserve_space(SpaceEstimate::for_records(
                (name.len() + ORDINAL_BYTES * ordinals.len()) as u64,
            ))?;
        store.change_store(
            name,
            StoreChange::Remove {
                ordinals: ordinals.into(),
                last_sequence,
                stamp: store.next_stamp(),
            },
        );
    }
    let header = Header::from_group(name, store.get_message_group(name));
    drop_or_schedule_store(txn, key)?;
    Ok(Removed {
        count,
        header,
        messages,
    })
}
