//! Creating, moving, configuring and destroying groups and consumers.

use crate::error::{RequestError, Result};
use crate::id::{EntryId, Key};
use crate::keyspace::waiters::Event;
use crate::transaction::{LockedObject, SpaceEstimate, Txn};
use crate::types::stream::records::{GroupChange, StreamChange};
use crate::types::stream::state::id_list::IdListBuilder;
use crate::types::stream::state::ids::GroupId;
use crate::types::stream::state::pel::Deliveries;
use crate::types::stream::state::policy::DeliveryPolicy;

/// A group's position. The group is delivered the entries above it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupStart {
    /// This ID.
    After(EntryId),
    /// The stream's last ID.
    End,
}

/// The options of [`Txn::create_group`]. By default the group gets all entries, and the stream is created.
#[derive(Debug, Clone, Copy)]
pub struct NewGroup {
    /// The group's initial position.
    pub start: GroupStart,
    /// The group's `entries_read` counter at that position, if known.
    pub entries_read: Option<u64>,
    /// Creates the stream if it does not exist.
    pub create_stream: bool,
}

impl Default for NewGroup {
    fn default() -> Self {
        Self {
            start: GroupStart::After(EntryId::MIN),
            entries_read: None,
            create_stream: true,
        }
    }
}

pub fn has_group(txn: &mut Txn<'_>, key: Key<'_>, group: &[u8]) -> Result<bool> {
    Ok(txn
        .find_stream(key)?
        .is_some_and(|stream| stream.stream().groups().get_id(group).is_some()))
}

pub fn create_group(txn: &mut Txn<'_>, key: Key<'_>, group: &[u8], new: NewGroup) -> Result<()> {
    let name = group;
    if has_group(txn, key, name)? {
        return Err(RequestError::GroupExists.into());
    }
    let need = SpaceEstimate::for_records(name.len() as u64);
    match txn.find_stream(key)? {
        Some(stream) => stream.write_context.reserve_space(need)?,
        None if new.create_stream => {
            txn.write_context
                .reserve_space(need.and(SpaceEstimate::for_new_data(key.name.len())))?;
            txn.create_stream(key)?;
        }
        None => return Err(RequestError::NoSuchKey.into()),
    }
    let mut stream = txn.get_existing_stream(key)?;
    let group = stream.stream().groups().find_unused_id();
    stream.change_group(group, GroupChange::Create { name });
    stream.move_group(group, new.start, new.entries_read);
    Ok(())
}

pub fn move_group(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: &[u8],
    start: GroupStart,
    entries_read: Option<u64>,
) -> Result<()> {
    let (mut stream, group) = txn.find_group(key, group, 0)?;
    stream
        .write_context
        .reserve_space(SpaceEstimate::SMALL_RECORDS)?;
    stream.move_group(group, start, entries_read);
    Ok(())
}

pub fn destroy_group(txn: &mut Txn<'_>, key: Key<'_>, group: &[u8]) -> Result<bool> {
    let mut stream = txn.get_existing_stream(key)?;
    let name = group;
    let Some(group) = stream.stream().groups().get_id(name) else {
        return Ok(false);
    };
    stream.write_context.blocking_policy.charge_steps(
        stream.group(group).pel.len() / 4 + stream.group(group).consumers.len() as u64,
    )?;
    stream
        .write_context
        .reserve_space(SpaceEstimate::SMALL_RECORDS)?;
    stream.change_group(group, GroupChange::Destroy);
    if stream.stream().groups().is_empty() && stream.stream().retention().is_some() {
        stream.change_stream(StreamChange::SuspendRetention);
    }
    stream.notify(Event::WakeAll(name));
    Ok(true)
}

pub fn create_consumer(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: &[u8],
    consumer: &[u8],
) -> Result<bool> {
    let (mut stream, group) = txn.find_group(key, group, 0)?;
    let name = consumer;
    let is_new = stream.group(group).consumers.get_id(name).is_none();
    if is_new {
        stream
            .write_context
            .reserve_space(SpaceEstimate::for_records(name.len() as u64))?;
        stream.get_or_create_consumer(group, name);
    }
    Ok(is_new)
}

pub fn delete_consumer(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: &[u8],
    consumer: &[u8],
) -> Result<u64> {
    let name = group;
    let (mut stream, group) = txn.find_group(key, name, 0)?;
    let Some(consumer) = stream.group(group).consumers.get_id(consumer) else {
        return Ok(0);
    };
    let state = stream.group(group);
    let pending_count = state.pel.count_owned_by(consumer);
    stream
        .write_context
        .blocking_policy
        .charge_steps(pending_count)?;
    let mut released = IdListBuilder::default();
    if stream.stream().retention().is_some() || state.policy != DeliveryPolicy::default() {
        released = state
            .pel
            .iter_from(EntryId::MIN, Some(consumer))
            .map(|pending| pending.id)
            .collect();
    }
    stream
        .write_context
        .reserve_space(SpaceEstimate::for_records(released.bytes()))?;
    if !released.is_empty() {
        stream.change_group(
            group,
            GroupChange::Release {
                deliveries: Deliveries::Keep,
                ids: released.finish(),
            },
        );
        stream.notify(Event::WakeAll(name));
    }
    stream.change_group(group, GroupChange::RemoveConsumer { consumer });
    Ok(pending_count)
}

pub fn get_delivery_policy(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: &[u8],
) -> Result<DeliveryPolicy> {
    let (stream, group) = txn.find_group(key, group, 0)?;
    Ok(stream.group(group).policy.clone())
}

pub fn set_delivery_policy(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: &[u8],
    policy: DeliveryPolicy,
) -> Result<()> {
    let name = group;
    txn.find_group(key, name, 0)?;
    let target = policy.dead_letters.as_ref().map(|dead| Key {
        db: key.db,
        name: &dead.stream,
    });
    if policy
        .backoff
        .is_some_and(|backoff| !(1..=backoff.max_ms).contains(&backoff.min_ms))
    {
        return Err(RequestError::InvalidBackoff.into());
    }
    if target == Some(key) {
        return Err(RequestError::OwnDeadLetter.into());
    }
    if let Some(target) = target
        && txn.lock_additional_key(target)?
    {
        txn.find_stream(target)
            .map_err(|_| RequestError::TargetNotStream)?;
    }
    let (mut stream, group) = txn.find_group(key, name, 0)?;
    if stream.group(group).policy != policy {
        stream
            .write_context
            .blocking_policy
            .charge_steps(stream.group(group).pel.run_count())?;
    }
    stream
        .write_context
        .reserve_space(SpaceEstimate::for_records(
            64 + target.map_or(0, |target| target.name.len() as u64),
        ))?;
    stream.change_group(group, GroupChange::Configure(policy));
    stream.notify(Event::WakeAll(name));
    Ok(())
}

impl LockedObject<'_, '_> {
    fn move_group(&mut self, group: GroupId, start: GroupStart, entries_read: Option<u64>) {
        let last_delivered = match start {
            GroupStart::After(id) => id,
            GroupStart::End => self.stream().last_id,
        };
        let entries_read = entries_read.map(|read| read.min(self.stream().entries_added));
        self.change_group(
            group,
            GroupChange::Move {
                last_delivered,
                entries_read,
            },
        );
    }
}
