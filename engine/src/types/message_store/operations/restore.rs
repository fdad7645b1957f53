//! Building a store from the items of a dump. Until the restore ends, its timers are paused and other writes refused.

use std::sync::atomic::Ordering;

use super::access::{admit_to_store, check_not_frozen, drop_or_schedule_store, get_store};
use super::dump::{Item, decode_checked};
use crate::error::{RequestError, Result};
use crate::fields::Fields;
use crate::id::Key;
use crate::transaction::{LockedObject, SpaceEstimate, Txn};
use crate::types::message_store::state::RESTORE_LOCK;
use crate::types::message_store::state::group::{FROZEN_PREFIX, GroupState, Phase, Sink};
use crate::types::message_store::state::members::Members;
use crate::types::message_store::state::release_queue::parse_detached_name;
use crate::types::record::StoreChange;

/// The greatest counter that a restore accepts. It leaves room to count on within a signed 64-bit integer.
const MAX_COUNTER: u64 = 1 << 62;

pub(super) fn begin_restore(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    marker: &[u8],
    last_version: u64,
) -> Result<()> {
    get_store(txn, key)?
        .is_none()
        .ok_or(RequestError::RestoreNotBegun)?;
    (last_version <= MAX_COUNTER).ok_or(RequestError::InvalidDump)?;
    let mut store = admit_to_store(
        txn,
        key,
        SpaceEstimate::for_records((RESTORE_LOCK.len() + marker.len()) as u64),
    )?;
    store
        .write_context
        .context
        .last_version
        .fetch_max(last_version, Ordering::Relaxed);
    store.change_store(
        RESTORE_LOCK,
        StoreChange::Lock {
            owner: marker,
            until_ms: u64::MAX,
            token: last_version,
        },
    );
    Ok(())
}

pub(super) fn restore_item(txn: &mut Txn<'_>, key: Key<'_>, item: &[u8]) -> Result<()> {
    let (mut store, last_version) = get_restoring_store(txn, key)?;
    let need = SpaceEstimate::for_new_data(3 * item.len() + 128);
    match decode_checked(item)? {
        Item::Message {
            group,
            index,
            id,
            seq,
            payload,
        } => {
            let no_members = Members::default();
            let members = store
                .get_store()
                .groups
                .get(group)
                .map_or(&no_members, |group| &group.members);
            let is_valid = index == members.len() as u64
                && members.find_by_id(id).is_none()
                && members
                    .find_next_in_sequence(seq)
                    .is_none_or(|member| member.seq != seq)
                && is_valid_payload(payload);
            is_valid.ok_or(RequestError::InvalidDump)?;
            store
                .write_context
                .reserve_space(SpaceEstimate::for_new_data(
                    item.len() + 2 * group.len() + 128,
                ))?;
            let stamp = store.next_stamp();
            store.append_message(payload.len(), |out| out.extend_from_slice(payload));
            store.open_group(group, stamp);
            store.change_store(group, StoreChange::Add { id, seq, stamp });
        }
        Item::Group { name, state } => {
            let message_count = store
                .get_store()
                .groups
                .get(name)
                .map_or(0, |group| group.members.len());
            is_valid_state(name, &state, message_count, last_version)
                .ok_or(RequestError::InvalidDump)?;
            store.write_context.reserve_space(need)?;
            store.open_group(name, store.next_stamp());
            store.change_store(name, StoreChange::Restore(state));
        }
        Item::Lock {
            group,
            owner,
            until_ms,
            token,
        } => {
            (token <= last_version && check_not_frozen(group).is_ok())
                .ok_or(RequestError::InvalidDump)?;
            store.write_context.reserve_space(need)?;
            store.change_store(
                group,
                StoreChange::Lock {
                    owner,
                    until_ms,
                    token,
                },
            );
        }
    }
    Ok(())
}

pub(super) fn end_restore(txn: &mut Txn<'_>, key: Key<'_>) -> Result<()> {
    get_restoring_store(txn, key)?.0.remove_lock(RESTORE_LOCK)?;
    Ok(drop_or_schedule_store(txn, key)?)
}

/// Returns the store and the `last_version` of its dump.
fn get_restoring_store<'t, 'e>(
    txn: &'t mut Txn<'e>,
    key: Key<'_>,
) -> Result<(LockedObject<'t, 'e>, u64), RequestError> {
    let store = get_store(txn, key)?.ok_or(RequestError::RestoreNotBegun)?;
    let last_version = store
        .get_store()
        .get_restore_lock()
        .ok_or(RequestError::RestoreNotBegun)?
        .token;
    Ok((store, last_version))
}

/// Whether `payload` is the canonical encoding of one or more field-value pairs.
fn is_valid_payload(payload: &[u8]) -> bool {
    let fields = Fields::decode(payload);
    let declared_count = fields.len();
    let (field_count, field_bytes) = fields.fold((0, 0), |(count, bytes), field| {
        (
            count + 1,
            bytes + crate::varint::len(field.len() as u64) + field.len(),
        )
    });
    field_count == declared_count
        && field_count > 0
        && field_count.is_multiple_of(2)
        && crate::varint::len(field_count as u64) + field_bytes == payload.len()
}

/// Whether an engine whose greatest version is `last_version` can have held this group.
fn is_valid_state(
    name: &[u8],
    state: &GroupState,
    message_count: usize,
    last_version: u64,
) -> bool {
    let is_issued = |version: u64| (1..=last_version).contains(&version);
    let sink = state
        .policy
        .as_ref()
        .and_then(|policy| policy.target.as_ref())
        .map(|target| &target.sink);
    let frozen_suffix = name.strip_prefix(FROZEN_PREFIX.as_bytes());
    let fits_phase = match state.phase {
        Phase::Open => frozen_suffix.is_none() && (state.due_ms.is_none() || sink.is_some()),
        Phase::Closed => {
            frozen_suffix.is_none()
                && message_count == 0
                && state.due_ms.is_some()
                && sink.is_none()
        }
        Phase::Frozen => {
            let version =
                frozen_suffix.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
            version.is_some_and(is_issued) && sink.is_none() && state.due_ms.is_none()
        }
        Phase::Releasing => {
            parse_detached_name(name).is_some_and(|(version, _)| is_issued(version))
                && matches!(sink, Some(Sink::Each(_) | Sink::Ordered(_)))
                && state.is_complete
        }
    };
    fits_phase
        && state.accepted_count <= MAX_COUNTER
        && [state.created.version, state.modified.version, state.version]
            .into_iter()
            .all(is_issued)
}

#[cfg(test)]
mod tests {
    use super::super::dump::compute_checksum;
    use crate::{Deadline, Engine, ListQuery, NewMessage, Options, PageQuery, Sink, Target};

    /// Items with a valid checksum and mutated contents are refused or applied, and leave a store that works.
    #[test]
    fn mutated_items_leave_a_consistent_store() {
        let directory = tempfile::tempdir().unwrap();
        let options = Options {
            background: false,
            segment_bytes: 32 << 10,
            durability: crate::Durability::Never,
            ..Options::default()
        };
        let engine = Engine::open(&directory, options.clone()).unwrap();
        let sinks = [
            Sink::Frozen(b"out".into()),
            Sink::Each(b"out".into()),
            Sink::Ordered(b"out".into()),
            Sink::Drop,
        ];
        for (index, sink) in sinks.into_iter().enumerate() {
            let target = Target {
                sink,
                keep_ms: Some(1 << 40),
            };
            for (seq, group) in (2..9).map(|seq| (seq, format!("{index}:{}", seq % 2))) {
                let deadline = Some(Deadline::Idle(1 << 40));
                let message = NewMessage {
                    id: None,
                    seq: Some(seq),
                    expected: Some(4),
                    deadline,
                    target: Some(&target),
                };
                engine
                    .transact("s", |txn| {
                        txn.add_message("s", &group, &message, &["f", "v"])
                    })
                    .unwrap();
            }
        }
        engine
            .transact("s", |txn| txn.lock_group("s", "g", "owner", 1 << 40))
            .unwrap();
        let cursor = engine
            .transact("s", |txn| txn.dump_store("s", None))
            .unwrap()
            .cursor;
        let page = engine
            .transact("s", |txn| txn.dump_store("s", cursor.as_deref()))
            .unwrap();

        let mut random = fastrand::Rng::with_seed(1);
        let mut refused_count = 0;
        for _ in 0..200 {
            engine
                .transact("t", |txn| {
                    txn.delete_key("t")
                        .and_then(|_| txn.begin_restore("t", b"", page.last_version))
                })
                .unwrap();
            for item in &page.items {
                let mut body = item[..item.len() - 4].to_vec();
                if random.u8(..4) == 0 {
                    let index = random.usize(..body.len());
                    body[index] = random
                        .choice([0, 1, 2, 3, 0x7f, 0xff, body[index] ^ 1])
                        .unwrap();
                }
                let mutated = [&body[..], &compute_checksum(&body)].concat();
                refused_count += u32::from(
                    engine
                        .transact("t", |txn| txn.restore_item("t", &mutated))
                        .is_err(),
                );
            }
            engine.transact("t", |txn| txn.end_restore("t")).unwrap();
            assert!(
                (0..1000).any(|_| !engine.maintain().unwrap()),
                "the timers never finish"
            );
            let listing = engine
                .transact("t", |txn| txn.list_groups("t", ListQuery::default()))
                .unwrap();
            assert_eq!(
                listing
                    .headers
                    .iter()
                    .map(|header| header.size)
                    .sum::<u64>(),
                listing.store.messages
            );
            for header in &listing.headers {
                let mut page = engine
                    .transact("t", |txn| {
                        txn.read_messages("t", &header.group, &PageQuery::default())
                    })
                    .unwrap();
                while let Some(row) = page.messages.next_row().unwrap() {
                    let fields = row.fields.unwrap();
                    assert_eq!(fields.len(), fields.pairs().count() * 2);
                }
            }
        }
        assert!(refused_count > 0);
        drop(engine);
        Engine::open(&directory, options).unwrap();
    }
}
