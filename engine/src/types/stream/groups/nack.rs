//! Releasing pending entries for another consumer, at once or after a delay.

use std::collections::{BTreeMap, BTreeSet};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::dead_letters::move_to_dead_letter_stream;
use crate::error::Result;
use crate::id::{EntryId, Key};
use crate::keyspace::waiters::Event;
use crate::transaction::{SpaceEstimate, Txn};
use crate::types::stream::records::GroupChange;
use crate::types::stream::state::id_list::IdListBuilder;
use crate::types::stream::state::pel::Deliveries;
use crate::types::stream::state::policy::DeliveryPolicy;

/// The options of [`Txn::release`]. By default the delivery failed: it counts, and the group's back-off applies.
#[derive(Debug, Clone, Copy)]
pub struct NackOptions {
    /// What becomes of each entry's delivery count.
    pub deliveries: Deliveries,
    /// Also releases entries that exist but are not pending, which makes them so.
    pub force: bool,
    /// How long the entries are withheld.
    pub delay: RetryDelay,
}

impl Default for NackOptions {
    fn default() -> Self {
        Self {
            deliveries: Deliveries::Keep,
            force: false,
            delay: RetryDelay::Backoff,
        }
    }
}

/// How long a released entry is withheld from reads and claims. Once a delay is over, a read of new entries gets the
/// entry, whatever the group's policy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RetryDelay {
    /// Not at all.
    None,
    /// For the group's [`Backoff`](crate::Backoff), if it has one, plus up to 10% jitter.
    Backoff,
    /// For this many milliseconds.
    Millis(u64),
}

impl RetryDelay {
    /// `random` chooses the jitter.
    fn compute_delay_ms(
        self,
        policy: &DeliveryPolicy,
        deliveries: u64,
        random: u64,
    ) -> Option<u64> {
        match self {
            Self::None => None,
            Self::Millis(delay_ms) => Some(delay_ms),
            Self::Backoff => {
                let delay_ms = policy.backoff?.compute_delay_ms(deliveries);
                Some(delay_ms.saturating_add(random % (delay_ms / 10 + 1)))
            }
        }
    }
}

pub fn nack(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: &[u8],
    ids: &[EntryId],
    release: NackOptions,
) -> Result<u64> {
    let name = group;
    let (stream, group) = txn.find_group(key, name, 0)?;
    let state = stream.group(group);
    let blocking_policy = &stream.write_context.blocking_policy;
    let now_ms = stream.write_context.now_ms;
    blocking_policy.charge_steps(ids.len() as u64)?;
    // One jitter for the call keeps its entries in one run, and differs between the calls of one millisecond.
    let random = ids.first().map_or(0, |id| {
        xxh3_64_with_seed(&id.ms.to_le_bytes(), id.seq ^ now_ms << 20)
    });
    let mut cursor = stream.cursor();
    let mut by_delay_ms = BTreeMap::<Option<u64>, IdListBuilder>::new();
    let mut exhausted = BTreeSet::new();
    for &id in ids {
        let pending = state.pel.get(id);
        let deliveries = release
            .deliveries
            .apply_to(pending.map_or(0, |pending| pending.deliveries));
        let is_exhausted = state.policy.is_exhausted(deliveries);
        let needs_entry = if pending.is_some() {
            is_exhausted
        } else {
            release.force
        };
        let ordinal = if needs_entry {
            cursor.find(&stream.stream().locator, id, None, blocking_policy)?
        } else {
            None
        };
        if pending.is_none() && ordinal.is_none() {
            continue;
        }
        by_delay_ms
            .entry(
                release
                    .delay
                    .compute_delay_ms(&state.policy, deliveries, random),
            )
            .or_default()
            .push(id);
        if is_exhausted {
            // A dead letter is a copy, so its entry is fetched now, while that can still stall.
            ordinal
                .map(|ordinal| {
                    blocking_policy.charge_entry(cursor.read(ordinal, blocking_policy)?.1.len())
                })
                .transpose()?;
            exhausted.insert(id);
        }
    }
    if by_delay_ms.is_empty() {
        return Ok(0);
    }
    if let Some(dead_letters) = state
        .policy
        .dead_letters
        .clone()
        .filter(|_| !exhausted.is_empty())
    {
        txn.lock_additional_key(Key {
            db: key.db,
            name: &dead_letters.stream,
        })?;
    }

    let (mut stream, group) = txn.find_group(key, name, 0)?;
    stream
        .write_context
        .reserve_space(SpaceEstimate::for_records(
            by_delay_ms.values().map(|ids| ids.bytes() + 64).sum(),
        ))?;
    let mut released_count = 0;
    for (delay_ms, mut ids) in by_delay_ms {
        let deliveries = release.deliveries;
        let ids = ids.finish();
        released_count += ids.len();
        stream.change_group(
            group,
            match delay_ms {
                Some(delay_ms) => GroupChange::Delay {
                    due_ms: now_ms.saturating_add(delay_ms),
                    deliveries,
                    ids,
                },
                None => GroupChange::Release { deliveries, ids },
            },
        );
    }
    stream.notify(Event::WakeAll(name));
    if !exhausted.is_empty() {
        // The release stands either way: if this fails, the timer tries again and reports why.
        let _ = move_to_dead_letter_stream(txn, key, group, exhausted);
    }
    Ok(released_count)
}
