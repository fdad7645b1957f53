//! The state of groups and their consumers.

use super::progress::Progress;
use crate::error::Result;
use crate::id::{EntryId, Key};
use crate::transaction::Txn;
use crate::types::data_type::Name;
use crate::types::stream::state::ids::ConsumerId;

/// The state of a group.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GroupInfo {
    /// The group's name.
    pub name: Name,
    /// The number of its consumers.
    pub consumers: u64,
    /// The number of its pending entries.
    pub pending: u64,
    /// The number of pending entries that are released, and have no consumer.
    pub released: u64,
    /// The group's position.
    pub last_delivered: EntryId,
    /// The number of entries added up to that position, if the stream's counters determine it.
    pub entries_read: Option<u64>,
    /// The number of entries added after that position, if the stream's counters determine it.
    pub lag: Option<u64>,
}

/// A group's exact backlog.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Backlog {
    /// The group's name.
    pub group: Name,
    /// The number of entries that it has not been delivered.
    pub unread: u64,
    /// The lowest unread ID.
    pub oldest_unread: Option<EntryId>,
    /// The number of its pending entries.
    pub pending: u64,
    /// The lowest pending ID.
    pub oldest_pending: Option<EntryId>,
    /// The earliest delivery time among the entries that consumers hold.
    pub oldest_delivery_ms: Option<u64>,
    /// The number of redeliveries since the engine opened.
    pub redelivered: u64,
    /// The number of dead letters since the engine opened.
    pub dead_lettered: u64,
}

/// The state of a consumer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConsumerInfo {
    /// The consumer's name.
    pub name: Name,
    /// The number of its pending entries.
    pub pending: u64,
    /// The time of its last read or claim.
    pub seen_ms: u64,
    /// The time of its last read or claim that delivered an entry.
    pub active_ms: Option<u64>,
}

pub fn list_consumer_groups(txn: &mut Txn<'_>, key: Key<'_>) -> Result<Vec<GroupInfo>> {
    let stream = txn.get_existing_stream(key)?;
    stream
        .write_context
        .blocking_policy
        .charge_steps(stream.stream().groups().len() as u64)?;
    let counters = stream.read_counters(&mut stream.cursor())?;
    let groups = stream
        .stream()
        .groups()
        .iter()
        .map(|(name, _, group)| GroupInfo {
            name: name.clone(),
            consumers: group.consumers.len() as u64,
            pending: group.pel.len(),
            released: group.pel.count_owned_by(ConsumerId::UNASSIGNED),
            last_delivered: group.last_delivered,
            entries_read: group.entries_read,
            lag: counters.compute_lag(Progress {
                position: group.last_delivered,
                entries_read: group.entries_read,
            }),
        });
    Ok(groups.collect())
}

pub fn list_backlogs(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    after: Option<&[u8]>,
    count: usize,
) -> Result<Vec<Backlog>> {
    let stream = txn.get_existing_stream(key)?;
    let live = stream.stream().locator.live();
    let mut cursor = stream.cursor();
    let backlogs = stream
        .stream()
        .groups()
        .iter_after(after)
        .take(count)
        .map(|(name, group)| {
            stream.write_context.blocking_policy.charge_steps(1)?;
            let start = stream.find_first_unread(group, &mut cursor)?;
            let oldest = live
                .iter_from(start)
                .next()
                .map(|ordinal| cursor.read(ordinal, &stream.write_context.blocking_policy));
            Ok(Backlog {
                group: name.clone(),
                unread: live.count(start..live.end()),
                oldest_unread: oldest.transpose()?.map(|entry| entry.0),
                pending: group.pel.len(),
                oldest_pending: group
                    .pel
                    .iter_from(EntryId::MIN, None)
                    .next()
                    .map(|pending| pending.id),
                oldest_delivery_ms: group.pel.find_oldest_delivery_ms(),
                redelivered: group.redelivered,
                dead_lettered: group.dead_lettered,
            })
        });
    backlogs.collect()
}

pub fn list_consumers(txn: &mut Txn<'_>, key: Key<'_>, group: &[u8]) -> Result<Vec<ConsumerInfo>> {
    let (stream, group) = txn.find_group(key, group, 0)?;
    let group = stream.group(group);
    stream
        .write_context
        .blocking_policy
        .charge_steps(group.consumers.len() as u64)?;
    let consumers = group
        .consumers
        .iter()
        .map(|(name, number, consumer)| ConsumerInfo {
            name: name.clone(),
            pending: group.pel.count_owned_by(number),
            seen_ms: consumer.seen_ms,
            active_ms: consumer.active_ms,
        });
    Ok(consumers.collect())
}
