//! A consumer group: its position in the stream, its consumers and its pending entries.

use std::cell::Cell;

use serde::{Deserialize, Serialize};

use super::ids::ConsumerId;
use super::name_id_map::NameIdMap;
use super::pel::{Category, Classifier, Pel};
use super::policy::DeliveryPolicy;
use crate::id::EntryId;
use crate::log::read::CursorHint;
use crate::types::InvalidRecord;
use crate::types::stream::records::GroupChange;

#[derive(Debug, Serialize, Deserialize)]
pub struct Consumer {
    /// An empty read updates this without a record, so a restart may revert it.
    pub seen_ms: u64,
    pub active_ms: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Group {
    pub last_delivered: EntryId,
    pub entries_read: Option<u64>,
    pub consumers: NameIdMap<ConsumerId, Consumer>,
    pub pel: Pel,
    pub policy: DeliveryPolicy,
    /// A hint to the first entry above `last_delivered`, valid for the stream's ID generation stored with it.
    #[serde(skip)]
    pub first_unread_hint: Cell<Option<(CursorHint, u64)>>,
    /// When the first entry that has reached `max_deliveries` is due as a dead letter.
    #[serde(skip)]
    pub dead_letter_due_ms: Option<u64>,
    #[serde(skip)]
    pub redelivered: u64,
    #[serde(skip)]
    pub dead_lettered: u64,
}

impl Group {
    pub fn apply(&mut self, change: GroupChange<'_>) -> Result<(), InvalidRecord> {
        match change {
            GroupChange::Create { .. } | GroupChange::Destroy => return Err(InvalidRecord),
            GroupChange::Move {
                last_delivered,
                entries_read,
            } => {
                (self.last_delivered, self.entries_read) = (last_delivered, entries_read);
                self.first_unread_hint.set(None);
            }
            GroupChange::AddConsumer {
                consumer,
                name,
                at_ms,
            } => {
                self.consumers.insert(
                    consumer,
                    name,
                    Consumer {
                        seen_ms: at_ms,
                        active_ms: None,
                    },
                );
            }
            GroupChange::RemoveConsumer { consumer } => {
                self.pel.remove_owner(consumer);
                self.consumers.remove(consumer);
            }
            GroupChange::Assign {
                consumer,
                at_ms,
                idle_ms,
                deliveries,
                is_active,
                ids,
            } => {
                let owner = self.consumers.get_mut(consumer).ok_or(InvalidRecord)?;
                owner.seen_ms = at_ms;
                owner.active_ms = is_active.then_some(at_ms).or(owner.active_ms);
                self.pel.assign(
                    ids.iter(),
                    consumer,
                    at_ms.saturating_sub(idle_ms),
                    deliveries,
                );
            }
            GroupChange::Release { deliveries, ids } => {
                self.pel
                    .assign(ids.iter(), ConsumerId::UNASSIGNED, 0, deliveries)
            }
            GroupChange::Delay {
                due_ms,
                deliveries,
                ids,
            } => {
                self.pel
                    .assign(ids.iter(), ConsumerId::UNASSIGNED, due_ms, deliveries);
            }
            GroupChange::Acknowledge { ids } => self.pel.remove_all(ids.iter()),
            GroupChange::Configure(policy) => {
                self.policy = policy;
                self.apply_policy();
            }
        }
        if self.policy.dead_letters.is_some() {
            self.dead_letter_due_ms = self.find_dead_letter_due_ms();
        }
        Ok(())
    }

    /// Derives the state that depends on the policy, and is not stored.
    pub fn apply_policy(&mut self) {
        self.pel
            .set_classifier(Classifier::for_policy(&self.policy));
        self.dead_letter_due_ms = self.find_dead_letter_due_ms();
    }

    #[inline]
    fn find_dead_letter_due_ms(&self) -> Option<u64> {
        match self.pel.get_first_in_time_order()? {
            (Category::ExhaustedReleased, _) => Some(0),
            (Category::ExhaustedHeld, delivered_ms) => {
                Some(delivered_ms.saturating_add(self.policy.redeliver_ms?))
            }
            _ => None,
        }
    }
}
