//! ClaimPlan pending entries, by ID or by a scan for idle ones.

use hashbrown::HashSet;

use super::redelivery::is_withheld;
use super::request::MAX_REDELIVERED_ENTRIES;
use crate::error::Result;
use crate::id::{EntryId, Key};
use crate::keyspace::waiters::Event;
use crate::log::ordinals::Ordinal;
use crate::log::read::Cursor;
use crate::transaction::reply::{Claim, Entries, ReadPlan, SelectedEntry};
use crate::transaction::{LockedObject, SpaceEstimate, Txn};
use crate::types::stream::records::GroupChange;
use crate::types::stream::state::id_list::IdListBuilder;
use crate::types::stream::state::ids::GroupId;
use crate::types::stream::state::pel::{Deliveries, Pending};

/// A scan examines at most this many pending entries for each that it may claim.
const SCAN_FACTOR: u64 = 10;

/// The options of [`Txn::claim`].
#[derive(Debug, Clone, Copy)]
pub struct ClaimOptions {
    /// Skips entries with a shorter idle time. A released entry has no minimum.
    pub min_idle_ms: u64,
    /// The idle time that the claimed entries get.
    pub idle_ms: u64,
    /// The change to their delivery counts.
    pub deliveries: Deliveries,
    /// Also claims entries that exist but are not pending, which start with one delivery, and those in back-off.
    pub force: bool,
    /// Advances the group's position to this ID, if it is lower.
    pub last_id: Option<EntryId>,
}

impl Default for ClaimOptions {
    fn default() -> Self {
        Self {
            min_idle_ms: 0,
            idle_ms: 0,
            deliveries: Deliveries::Increment,
            force: false,
            last_id: None,
        }
    }
}

/// The options of [`Txn::auto_claim`].
#[derive(Debug, Clone, Copy)]
pub struct AutoClaim {
    /// Skips entries with a shorter idle time.
    pub min_idle_ms: u64,
    /// The first ID to examine.
    pub start: EntryId,
    /// The maximum number of claimed and deleted entries, up to a million. The scan examines at most ten times as many.
    pub count: u64,
    /// The change to the delivery counts.
    pub deliveries: Deliveries,
}

/// The result of a claim.
#[derive(Debug)]
pub struct Claimed {
    /// The IDs of the claimed entries.
    pub ids: Vec<EntryId>,
    /// The claimed entries with their fields.
    pub entries: Entries,
    /// Pending IDs whose entries were deleted. The claim removed them from the PEL.
    pub deleted: Vec<EntryId>,
}

/// The result of one step of a scan.
#[derive(Debug)]
pub struct AutoClaimed {
    /// The claimed entries.
    pub claimed: Claimed,
    /// The `start` of the next step, or `None` at the end of the PEL.
    pub next: Option<EntryId>,
}

/// A claim that is planned and not yet applied.
struct ClaimPlan {
    options: ClaimOptions,
    cursor: Cursor,
    ordinal_hint: Option<Ordinal>,
    ids: Vec<EntryId>,
    selected: Vec<SelectedEntry>,
    deleted: Vec<EntryId>,
    forced: IdListBuilder,
    exhausted: IdListBuilder,
}

pub fn claim(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: &[u8],
    consumer: &[u8],
    ids: &[EntryId],
    options: ClaimOptions,
) -> Result<Claimed> {
    let (mut stream, number) = txn.find_group(key, group, 0)?;
    let mut plan = stream.start_claim(options);
    let mut claimed = HashSet::new();
    stream
        .write_context
        .blocking_policy
        .charge_steps(ids.len() as u64 / 4)?;
    for &id in ids {
        // A duplicate ID is judged by the idle time that its first occurrence gave the entry.
        let is_repeat = claimed.contains(&id);
        let pending = stream.group(number).pel.get(id);
        let is_eligible = if is_repeat {
            options.idle_ms >= options.min_idle_ms
        } else {
            pending.is_some() || options.force
        };
        if is_eligible
            && stream.plan_claim_of(number, id, pending.filter(|_| !is_repeat), &mut plan)?
            && claimed.insert(id)
            && pending.is_none()
        {
            plan.forced.push(id);
        }
    }
    stream.finish_claim(number, group, consumer, plan)
}

pub fn auto_claim(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: &[u8],
    consumer: &[u8],
    AutoClaim {
        min_idle_ms,
        start,
        count,
        deliveries,
    }: AutoClaim,
) -> Result<AutoClaimed> {
    let (mut stream, number) = txn.find_group(key, group, 0)?;
    let mut plan = stream.start_claim(ClaimOptions {
        min_idle_ms,
        deliveries,
        ..ClaimOptions::default()
    });
    let mut next = None;
    for (pending, looked_at) in stream.group(number).pel.iter_from(start, None).zip(0..) {
        if looked_at >= count.saturating_mul(SCAN_FACTOR)
            || (plan.ids.len() + plan.deleted.len()) as u64 >= count.min(MAX_REDELIVERED_ENTRIES)
        {
            next = Some(pending.id);
            break;
        }
        stream.plan_claim_of(number, pending.id, Some(pending), &mut plan)?;
    }
    Ok(AutoClaimed {
        claimed: stream.finish_claim(number, group, consumer, plan)?,
        next,
    })
}

impl LockedObject<'_, '_> {
    fn start_claim(&self, options: ClaimOptions) -> ClaimPlan {
        let (ids, picks, deleted, forced, exhausted) = Default::default();
        ClaimPlan {
            options,
            cursor: self.cursor(),
            ordinal_hint: None,
            ids,
            selected: picks,
            deleted,
            forced,
            exhausted,
        }
    }

    /// Adds `id` to `plan` as claimed, deleted or exhausted, and returns whether it is claimed.
    fn plan_claim_of(
        &self,
        group: GroupId,
        id: EntryId,
        pending: Option<Pending>,
        plan: &mut ClaimPlan,
    ) -> Result<bool> {
        let Some(ordinal) = plan.cursor.find(
            &self.stream().locator,
            id,
            plan.ordinal_hint,
            &self.write_context.blocking_policy,
        )?
        else {
            plan.deleted.extend(pending.map(|pending| pending.id));
            return Ok(false);
        };
        plan.ordinal_hint = Some(ordinal + 1);
        if let Some(pending) = pending {
            if !pending.is_released()
                && pending.compute_idle_ms(self.write_context.now_ms) < plan.options.min_idle_ms
            {
                return Ok(false);
            }
            // A claim that counts no delivery may renew a held entry during its back-off.
            let is_redelivery =
                pending.is_released() || plan.options.deliveries == Deliveries::Increment;
            if is_redelivery
                && !plan.options.force
                && is_withheld(self.group(group), pending, self.write_context.now_ms)
            {
                return Ok(false);
            }
            if plan.options.deliveries == Deliveries::Increment
                && self.group(group).policy.is_exhausted(pending.deliveries)
            {
                plan.exhausted.push(id);
                return Ok(false);
            }
        }
        plan.ids.push(id);
        plan.selected
            .push(SelectedEntry::Live(ordinal, Claim::default()));
        Ok(true)
    }

    fn finish_claim(
        &mut self,
        group: GroupId,
        group_name: &[u8],
        name: &[u8],
        plan: ClaimPlan,
    ) -> Result<Claimed> {
        let ClaimPlan {
            options,
            cursor,
            ids,
            selected: picks,
            deleted,
            mut forced,
            mut exhausted,
            ..
        } = plan;
        let mut assigned = IdListBuilder::from_iter(ids.iter().copied());
        let mut gone = IdListBuilder::from_iter(deleted.iter().copied());
        let state = self.group(group);
        let moved = options.last_id.filter(|&id| id > state.last_delivered);
        let entries_read = state.entries_read;
        let is_new_consumer = state.consumers.get_id(name).is_none();
        if is_new_consumer
            || moved.is_some()
            || !(assigned.is_empty() && gone.is_empty() && exhausted.is_empty())
        {
            let bytes = assigned.bytes() + gone.bytes() + forced.bytes() + exhausted.bytes();
            self.write_context
                .reserve_space(SpaceEstimate::for_records(name.len() as u64 + bytes))?;
        }

        let consumer = self.get_or_create_consumer(group, name);
        let at_ms = self.write_context.now_ms;
        let idle_ms = options.idle_ms;
        if let Some(last_delivered) = moved {
            self.change_group(
                group,
                GroupChange::Move {
                    last_delivered,
                    entries_read,
                },
            );
        }
        if !gone.is_empty() {
            self.change_group(group, GroupChange::Acknowledge { ids: gone.finish() });
        }
        self.release_exhausted(group, &mut exhausted);
        for (ids, deliveries) in [
            (&mut forced, Deliveries::Set(1)),
            (&mut assigned, options.deliveries),
        ] {
            if !ids.is_empty() {
                let ids = ids.finish();
                self.change_group(
                    group,
                    GroupChange::Assign {
                        consumer,
                        at_ms,
                        idle_ms,
                        deliveries,
                        is_active: true,
                        ids,
                    },
                );
            }
        }
        if options.deliveries == Deliveries::Increment {
            self.group_mut(group).redelivered += ids.len() as u64;
        }
        if idle_ms > 0 {
            self.notify(Event::WakeAll(group_name));
        }
        Ok(Claimed {
            ids,
            entries: Entries::new(
                Some(cursor),
                ReadPlan {
                    selected: picks,
                    ..ReadPlan::default()
                },
            ),
            deleted,
        })
    }
}
