//! Listing a group's pending entries.

use std::ops::RangeInclusive;

use itertools::Either;

use crate::error::Result;
use crate::id::{EntryId, Key};
use crate::transaction::Txn;
use crate::types::data_type::Name;
use crate::types::stream::state::group::Group;
use crate::types::stream::state::ids::ConsumerId;
use crate::types::stream::state::pel::{Category, PendingRun};

/// Up to this many idle runs are taken from the time order and sorted. Above it, the PEL is scanned in ID order.
const MAX_SORTED_IDLE_RUNS: usize = 1024;

/// The summary of a group's PEL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PendingSummary {
    /// The number of pending entries.
    pub count: u64,
    /// The lowest and the highest pending ID.
    pub ids: Option<RangeInclusive<EntryId>>,
    /// Each consumer that holds entries, with their number, sorted by name.
    pub consumers: Vec<(Name, u64)>,
}

/// A filter on pending entries. The default matches all.
#[derive(Debug, Clone)]
pub struct PendingQuery<'a> {
    /// The range of IDs.
    pub ids: RangeInclusive<EntryId>,
    /// The maximum number of results.
    pub count: u64,
    /// Matches only this consumer's entries.
    pub consumer: Option<&'a [u8]>,
    /// Matches entries that are released, or have at least this idle time.
    pub min_idle_ms: u64,
    /// Matches only entries that were released with a delay, whether or not it has elapsed.
    pub only_delayed: bool,
}

impl Default for PendingQuery<'_> {
    fn default() -> Self {
        Self {
            ids: EntryId::MIN..=EntryId::MAX,
            count: u64::MAX,
            consumer: None,
            min_idle_ms: 0,
            only_delayed: false,
        }
    }
}

/// One pending entry.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PendingEntry {
    /// The entry's ID.
    pub id: EntryId,
    /// The consumer that holds it, or `None` if it is released.
    pub consumer: Option<Name>,
    /// The time of its last delivery, or 0 if it is released.
    pub delivered_ms: u64,
    /// The time at which it is due, if it was released with a delay.
    pub due_ms: Option<u64>,
    /// Its delivery count.
    pub deliveries: u64,
}

pub fn summarize_pending(txn: &mut Txn<'_>, key: Key<'_>, group: &[u8]) -> Result<PendingSummary> {
    let (stream, group) = txn.find_group(key, group, 0)?;
    let Group { pel, consumers, .. } = stream.group(group);
    let mut holdings = Vec::new();
    for (owner, count) in pel.iter_owners() {
        stream.write_context.blocking_policy.charge_steps(1)?;
        holdings.extend(consumers.get_name(owner).map(|name| (name.clone(), count)));
    }
    holdings.sort_unstable();
    Ok(PendingSummary {
        count: pel.len(),
        ids: pel
            .iter_from(EntryId::MIN, None)
            .next()
            .zip(pel.last())
            .map(|(first, last)| first.id..=last.id),
        consumers: holdings,
    })
}

pub fn list_pending(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: &[u8],
    query: &PendingQuery<'_>,
) -> Result<Vec<PendingEntry>> {
    let (stream, group) = txn.find_group(key, group, 0)?;
    let group = stream.group(group);
    let now_ms = stream.write_context.now_ms;
    let start = *query.ids.start();
    let mut entries = Vec::new();
    let owner = match query.consumer.map(|name| group.consumers.get_id(name)) {
        Some(None) => return Ok(entries),
        Some(consumer) => consumer,
        None => query.only_delayed.then_some(ConsumerId::UNASSIGNED),
    };
    let idle_runs = (query.min_idle_ms > 0)
        .then(|| list_idle_runs(group, now_ms.checked_sub(query.min_idle_ms)));
    let candidates = match idle_runs.flatten() {
        Some(runs) => {
            let owned = runs
                .into_iter()
                .filter(|run| owner.is_none_or(|owner| run.first().owner == owner));
            Either::Left(owned.flat_map(|run| run.iter_from(start)))
        }
        None => Either::Right(group.pel.iter_from(start, owner)),
    };
    for pending in candidates {
        if entries.len() as u64 >= query.count || pending.id > *query.ids.end() {
            break;
        }
        stream.write_context.blocking_policy.charge_steps(1)?;
        let is_idle = pending.is_released() || pending.compute_idle_ms(now_ms) >= query.min_idle_ms;
        if is_idle && (!query.only_delayed || pending.get_due_ms().is_some()) {
            entries.push(PendingEntry {
                id: pending.id,
                consumer: group.consumers.get_name(pending.owner).cloned(),
                delivered_ms: pending.get_delivered_ms(),
                due_ms: pending.get_due_ms(),
                deliveries: pending.deliveries,
            });
        }
    }
    Ok(entries)
}

/// The runs that are released or were delivered up to `last_delivered_ms`, in ID order, unless there are too many.
fn list_idle_runs(group: &Group, last_delivered_ms: Option<u64>) -> Option<Vec<PendingRun<'_>>> {
    let runs = group.pel.iter_categories().filter_map(|category| {
        let is_held = matches!(category, Category::Held(_) | Category::ExhaustedHeld);
        Some(group.pel.iter_runs(
            category,
            0..=if is_held {
                last_delivered_ms?
            } else {
                u64::MAX
            },
        ))
    });
    let mut runs: Vec<_> = runs.flatten().take(MAX_SORTED_IDLE_RUNS + 1).collect();
    (runs.len() <= MAX_SORTED_IDLE_RUNS).then(|| {
        runs.sort_unstable_by_key(|run| run.first().id);
        runs
    })
}
