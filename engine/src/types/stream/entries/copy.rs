//! Copying a stream to another key, with its groups and settings, in one transaction.

use super::retain::get_retention;
use super::retain::is_retention_suspended;
use super::retain::set_retention;
use super::target::Payloads;
use crate::error::{RequestError, Result};
use crate::id::{EntryId, Key};
use crate::keyspace::waiters::Event;
use crate::log::frame::ENTRY_OVERHEAD_BYTES;
use crate::transaction::{LockedObject, SpaceEstimate, Txn};
use crate::types::record::{Change, KeyChange};
use crate::types::stream::records::{GroupChange, StreamChange};
use crate::types::stream::state::group::Group;
use crate::types::stream::state::id_list::IdListBuilder;
use crate::types::stream::state::ids::GroupId;
use crate::types::stream::state::pel::Deliveries;

/// The largest copy. Other writers wait while it is staged, as they do for the largest request.
const MAX_COPY_BYTES: u64 = 64 << 20;

/// All that a copy writes.
#[derive(Default)]
struct StreamCopy {
    ids: Vec<EntryId>,
    payloads: Payloads,
    /// Encoded changes, to be applied after the entries.
    changes: Vec<u8>,
    change_count: u64,
}

impl StreamCopy {
    fn push_change(&mut self, change: &Change<'_>) -> Result<(), RequestError> {
        postcard::to_io(change, &mut self.changes).expect("plain data serializes");
        self.change_count += 1;
        self.check_size()
    }

    /// At least the size of the records, each of which starts with a key number.
    fn count_record_bytes(&self) -> u64 {
        self.changes.len() as u64 + 10 * self.change_count
    }

    fn check_size(&self) -> Result<(), RequestError> {
        let entry_bytes = self.payloads.bytes() + self.payloads.len() * ENTRY_OVERHEAD_BYTES as u64;
        (entry_bytes + self.count_record_bytes() <= MAX_COPY_BYTES)
            .ok_or(RequestError::CopyTooLarge)
    }

    fn push_group(&mut self, id: GroupId, name: &[u8], group: &Group) -> Result<(), RequestError> {
        let mut push = |change: GroupChange<'_>| self.push_change(&Change::Group(id, change));
        push(GroupChange::Create { name })?;
        push(GroupChange::Move {
            last_delivered: group.last_delivered,
            entries_read: group.entries_read,
        })?;
        push(GroupChange::Configure(group.policy.clone()))?;
        for (name, consumer, state) in group.consumers.iter() {
            push(GroupChange::AddConsumer {
                consumer,
                name,
                at_ms: state.seen_ms,
            })?;
        }
        for run in group.pel.iter_runs_by_time() {
            let first = run.first();
            let deliveries = Deliveries::Set(first.deliveries);
            let mut ids: IdListBuilder = run.iter().map(|pending| pending.id).collect();
            let ids = ids.finish();
            push(if first.is_released() {
                GroupChange::Delay {
                    due_ms: first.time_ms,
                    deliveries,
                    ids,
                }
            } else {
                let consumer = first.owner;
                let at_ms = first.time_ms;
                GroupChange::Assign {
                    consumer,
                    at_ms,
                    idle_ms: 0,
                    deliveries,
                    is_active: false,
                    ids,
                }
            })?;
        }
        // An assignment of no entries sets only the consumer's times.
        let mut no_ids = IdListBuilder::default();
        let ids = no_ids.finish();
        for (consumer, state) in group.consumers.iter_by_id() {
            for (at_ms, is_active) in state
                .active_ms
                .map(|ms| (ms, true))
                .into_iter()
                .chain([(state.seen_ms, false)])
            {
                push(GroupChange::Assign {
                    consumer,
                    at_ms,
                    idle_ms: 0,
                    deliveries: Deliveries::Keep,
                    is_active,
                    ids,
                })?;
            }
        }
        Ok(())
    }
}

pub fn copy_stream(
    txn: &mut Txn<'_>,
    source: Key<'_>,
    destination: Key<'_>,
    replace: bool,
) -> Result<bool> {
    if source == destination {
        return Err(RequestError::SameKey.into());
    }
    if !txn.lock_additional_key(destination)? {
        return Err(RequestError::TargetBusy.into());
    }
    if txn.object(destination)?.is_some() && !replace {
        return Ok(false);
    }
    let Some(stream) = txn
        .find_stream(source)
        .map_err(|_| RequestError::StoreNotCopyable)?
    else {
        return Ok(false);
    };
    let copy = stream.plan_copy()?;
    let record_bytes = copy.count_record_bytes();
    let growth = SpaceEstimate::for_new_data(record_bytes as usize + destination.name.len());
    txn.write_context.reserve_space(
        copy.payloads
            .need(destination)
            .and(growth)
            .and(SpaceEstimate::for_records(record_bytes)),
    )?;

    txn.create_stream(destination)?;
    let mut stream = txn.get_existing_stream(destination)?;
    for (&id, payload) in copy.ids.iter().zip(copy.payloads.iter()) {
        stream.append(id, payload.len(), |out| out.extend_from_slice(payload));
    }
    let mut changes = &copy.changes[..];
    while let Ok((change, rest)) = postcard::take_from_bytes(changes) {
        stream.record(change);
        changes = rest;
    }
    stream
        .write_context
        .keyspace()
        .key_index
        .lock()
        .upsert(stream.object, stream.shard);
    stream.notify(Event::Replaced);
    // The copy's frames differ in size from the source's, so the retention counts them anew.
    let retention = get_retention(txn, source)?;
    let is_suspended = is_retention_suspended(txn, source)?;
    if retention.is_some() {
        set_retention(txn, destination, retention)?;
    }
    if is_suspended {
        txn.get_existing_stream(destination)?
            .change_stream(StreamChange::SuspendRetention);
    }
    Ok(true)
}

impl LockedObject<'_, '_> {
    fn plan_copy(&self) -> Result<StreamCopy> {
        let stream = self.stream();
        let blocking_policy = &self.write_context.blocking_policy;
        let mut cursor = self.cursor();
        let mut copy = StreamCopy::default();
        if stream.len() > MAX_COPY_BYTES / ENTRY_OVERHEAD_BYTES as u64 {
            return Err(RequestError::CopyTooLarge.into());
        }
        blocking_policy.charge_steps(self.object.estimate_allocation_count())?;
        for ordinal in stream.locator.live().iter_from(Default::default()) {
            let (id, payload) = cursor.read(ordinal, blocking_policy)?;
            blocking_policy.charge_entry(4 * payload.len())?;
            copy.ids.push(id);
            copy.payloads.push(|out| out.extend_from_slice(payload));
            copy.check_size()?;
        }
        copy.push_change(&Change::Key(KeyChange::Expire {
            at_ms: self.object.expires_at_ms,
        }))?;
        copy.push_change(&Change::Stream(StreamChange::SetId {
            last_id: stream.last_id,
            entries_added: stream.entries_added,
            max_deleted_id: stream.max_deleted_id,
        }))?;
        let idempotence = stream.idempotence().cloned().unwrap_or_default();
        copy.push_change(&Change::Stream(StreamChange::ReplaceIdempotence(Box::new(
            idempotence,
        ))))?;
        for (name, id, group) in stream.groups().iter() {
            copy.push_group(id, name, group)?;
        }
        Ok(copy)
    }
}
