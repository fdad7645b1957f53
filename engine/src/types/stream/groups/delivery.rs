//! The entries that a group read delivers from one stream. They are planned without changing state, and then applied.

use super::progress::Progress;
use super::redelivery::DueEntries;
use super::request::{GroupFrom, GroupRead, MAX_REDELIVERED_ENTRIES};
use crate::error::Result;
use crate::fields::Fields;
use crate::id::EntryId;
use crate::keyspace::waiters::Event;
use crate::log::ordinals::Ordinal;
use crate::log::read::{Cursor, CursorHint};
use crate::transaction::reply::{Budget, Claim, Entries, ReadPlan, Row, SelectedEntry};
use crate::transaction::{LockedObject, SpaceEstimate};
use crate::types::stream::records::GroupChange;
use crate::types::stream::state::group::Group;
use crate::types::stream::state::id_list::IdListBuilder;
use crate::types::stream::state::ids::{ConsumerId, GroupId};
use crate::types::stream::state::pel::{Deliveries, Pending};

#[derive(Default)]
pub struct Delivery {
    /// Pending entries that are delivered again.
    redelivered: IdListBuilder,
    /// Pending entries that have reached `max_deliveries`. Releasing them makes them due as dead letters.
    exhausted: IdListBuilder,
    /// Pending IDs whose entries were deleted, and which are therefore acknowledged.
    deleted: IdListBuilder,
    new_ids: IdListBuilder,
    /// The group's position after the new entries.
    new_position: Option<(Progress, CursorHint)>,
    is_new_consumer: bool,
    is_drained: bool,
    /// When the next pending entry becomes due for this read.
    pub retry_at_ms: Option<u64>,
}

impl Delivery {
    /// Returns `None` if the delivery writes nothing, as in an empty poll by a known consumer.
    pub fn get_reservation(&self, read: &GroupRead<'_>) -> Option<SpaceEstimate> {
        let lists = [
            &self.redelivered,
            &self.exhausted,
            &self.deleted,
            &self.new_ids,
        ];
        let writes = self.is_new_consumer
            || self.new_position.is_some()
            || lists.iter().any(|list| !list.is_empty());
        writes.then(|| {
            SpaceEstimate::for_records(
                read.consumer.len() as u64 + lists.map(IdListBuilder::bytes).iter().sum::<u64>(),
            )
        })
    }
}

/// Plans one stream's [`Delivery`].
struct Planner<'a, 'b, 'e> {
    handle: &'a LockedObject<'a, 'e>,
    group: &'a Group,
    budget: &'a mut Budget<'b>,
    cursor: Cursor,
    ordinal_hint: Option<Ordinal>,
    plan: ReadPlan,
    delivery: Delivery,
}

impl LockedObject<'_, '_> {
    pub(super) fn plan_delivery(
        &self,
        group: GroupId,
        read: &GroupRead<'_>,
        from: GroupFrom,
        budget: &mut Budget<'_>,
    ) -> Result<(Delivery, Entries)> {
        let group = self.group(group);
        let consumer = group.consumers.get_id(read.consumer);
        let delivery = Delivery {
            is_new_consumer: consumer.is_none(),
            ..Delivery::default()
        };
        let plan = ReadPlan {
            is_verified: true,
            ..ReadPlan::default()
        };
        let mut planner = Planner {
            handle: self,
            group,
            budget,
            cursor: self.cursor(),
            ordinal_hint: None,
            plan,
            delivery,
        };
        match from {
            GroupFrom::History(after) => {
                if let Some(start) = consumer.and(after.next()) {
                    planner.plan_history(group.pel.iter_from(start, consumer))?;
                }
            }
            GroupFrom::New => {
                planner.plan.shows_claims = read.claim_idle_ms.is_some();
                let claims_idle =
                    read.claim_idle_ms.is_some() || group.policy.redeliver_ms.is_some();
                if claims_idle || group.pel.count_owned_by(ConsumerId::UNASSIGNED) > 0 {
                    planner.plan_due_entries(read.claim_idle_ms)?;
                }
                planner.plan_new_entries(read.no_ack)?;
            }
        }
        Ok((
            planner.delivery,
            Entries::new(Some(planner.cursor), planner.plan),
        ))
    }

    /// If `delivery` writes anything, its space must be reserved.
    pub(super) fn apply_delivery(
        &mut self,
        group: GroupId,
        read: &GroupRead<'_>,
        from: GroupFrom,
        mut delivery: Delivery,
    ) {
        let consumer = self.get_or_create_consumer(group, read.consumer);
        let at_ms = self.write_context.now_ms;
        let is_active = from == GroupFrom::New;
        self.group_mut(group).redelivered += delivery.redelivered.finish().len();
        // This comes first: after a move back, one of these may also be delivered as new, which resets its count.
        self.release_exhausted(group, &mut delivery.exhausted);
        for (ids, deliveries) in [
            (&mut delivery.redelivered, Deliveries::Increment),
            (&mut delivery.new_ids, Deliveries::Set(1)),
        ] {
            if !ids.is_empty() {
                let ids = ids.finish();
                self.change_group(
                    group,
                    GroupChange::Assign {
                        consumer,
                        at_ms,
                        idle_ms: 0,
                        deliveries,
                        is_active,
                        ids,
                    },
                );
            }
        }
        if !delivery.deleted.is_empty() {
            self.change_group(
                group,
                GroupChange::Acknowledge {
                    ids: delivery.deleted.finish(),
                },
            );
        }
        if let Some((
            Progress {
                position,
                entries_read: read,
            },
            unread,
        )) = delivery.new_position
        {
            self.change_group(
                group,
                GroupChange::Move {
                    last_delivered: position,
                    entries_read: read,
                },
            );
            self.group(group)
                .first_unread_hint
                .set(Some((unread, self.stream().get_id_generation())));
        }
        if delivery.is_drained {
            self.notify(Event::Drained(read.group));
        }
    }

    pub(super) fn release_exhausted(&mut self, group: GroupId, ids: &mut IdListBuilder) {
        if !ids.is_empty() {
            self.change_group(
                group,
                GroupChange::Release {
                    deliveries: Deliveries::Keep,
                    ids: ids.finish(),
                },
            );
        }
    }
}

impl Planner<'_, '_, '_> {
    fn is_full(&self) -> bool {
        self.budget.count_remaining_rows() == 0
            || self.plan.selected.len() as u64 >= MAX_REDELIVERED_ENTRIES
    }

    fn plan_history(&mut self, own: impl Iterator<Item = Pending>) -> Result<()> {
        for pending in own {
            if self.is_full() {
                break;
            }
            let fits = match self.find_ordinal(pending.id)? {
                Some(ordinal) => self.plan_redelivery(pending, ordinal)?,
                None => {
                    let fits = self
                        .budget
                        .offer(&self.handle.object.name, &Row::of(pending.id, None));
                    self.plan
                        .selected
                        .extend(fits.then_some(SelectedEntry::Deleted(pending.id)));
                    fits
                }
            };
            if !fits {
                break;
            }
        }
        Ok(())
    }

    fn plan_due_entries(&mut self, claim_idle_ms: Option<u64>) -> Result<()> {
        let due = DueEntries::find(self.group, claim_idle_ms, self.handle.write_context.now_ms);
        self.delivery.retry_at_ms = due.retry_at_ms;
        // Without a policy, a deleted entry stays pending, as in Redis. After the first, trimmed IDs are skipped by run.
        let mut first_live_id = EntryId::MIN;
        for run in due.iter_runs() {
            self.handle.write_context.blocking_policy.charge_steps(1)?;
            let drops_deleted =
                self.group.policy.redelivers() || run.first().get_due_ms().is_some();
            for pending in run.iter_from(if drops_deleted {
                EntryId::MIN
            } else {
                first_live_id
            }) {
                if self.is_full() {
                    return Ok(());
                }
                match self.find_ordinal(pending.id)? {
                    Some(ordinal) if !self.plan_redelivery(pending, ordinal)? => return Ok(()),
                    Some(_) => {}
                    None if drops_deleted => self.delivery.deleted.push(pending.id),
                    None => {
                        first_live_id = self
                            .handle
                            .get_first_id(&mut self.cursor)?
                            .unwrap_or(EntryId::MAX)
                    }
                }
            }
        }
        Ok(())
    }

    fn plan_new_entries(&mut self, no_ack: bool) -> Result<()> {
        let handle = self.handle;
        let group = self.group;
        let live = self.handle.stream().locator.live();
        if self.budget.count_remaining_rows() == 0 {
            return Ok(());
        }
        let start = handle.find_first_unread(group, &mut self.cursor)?;
        let mut end = start;
        if live.last() >= Some(start) {
            let counters = handle.read_counters(&mut self.cursor)?;
            let mut progress = Progress {
                position: group.last_delivered,
                entries_read: group.entries_read,
            };
            let claim = self.plan.shows_claims.then(Claim::default);
            let fresh = &mut self.delivery.new_ids;
            end = handle.select_entries(start, claim, &mut self.cursor, self.budget, |id| {
                progress = counters.advance(progress, id);
                if !no_ack {
                    fresh.push(id);
                }
            })?;
            self.delivery.new_position =
                (end > start).then(|| (progress, self.cursor.bookmark(end)));
            self.plan.run = live.slice(start..end);
        }
        self.delivery.is_drained = live.last() < Some(end);
        Ok(())
    }

    fn find_ordinal(&mut self, id: EntryId) -> Result<Option<Ordinal>> {
        let ordinal = self.cursor.find(
            &self.handle.stream().locator,
            id,
            self.ordinal_hint,
            &self.handle.write_context.blocking_policy,
        )?;
        self.ordinal_hint = ordinal.map(|ordinal| ordinal + 1).or(self.ordinal_hint);
        Ok(ordinal)
    }

    /// Adds `pending` to the reply, unless it has reached `max_deliveries`. Returns false if the reply is full.
    fn plan_redelivery(&mut self, pending: Pending, ordinal: Ordinal) -> Result<bool> {
        if self.group.policy.is_exhausted(pending.deliveries) {
            if !pending.is_released() {
                self.delivery.exhausted.push(pending.id);
            }
            return Ok(true);
        }
        let claim = Claim {
            idle_ms: pending.compute_idle_ms(self.handle.write_context.now_ms),
            deliveries: pending.deliveries,
        };
        let (id, payload) = self
            .cursor
            .read(ordinal, &self.handle.write_context.blocking_policy)?;
        self.handle
            .write_context
            .blocking_policy
            .charge_entry(payload.len())?;
        let row = Row {
            claim: self.plan.shows_claims.then_some(claim),
            ..Row::of(id, Some(Fields::decode(payload)))
        };
        let fits = self.budget.offer(&self.handle.object.name, &row);
        if fits {
            self.plan.selected.push(SelectedEntry::Live(ordinal, claim));
            self.delivery.redelivered.push(id);
        }
        Ok(fits)
    }
}
