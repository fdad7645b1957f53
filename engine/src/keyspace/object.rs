//! A key with its value.

use serde::{Deserialize, Serialize};

use crate::clock::earliest;
use crate::id::{EntryId, Key, KeyId};
use crate::log::locator::{EntryLocation, EntryLocator};
use crate::types::InvalidRecord;
use crate::types::data_type::Name;
use crate::types::kind::Kind;
use crate::types::record::{Change, KeyChange};
use crate::types::value::Value;

/// The delay from a change to the background work that follows from it.
const BACKGROUND_DELAY_MS: u64 = 100;

#[derive(Debug, Serialize, Deserialize)]
pub struct Object {
    pub id: KeyId,
    pub db: u8,
    pub name: Name,
    pub expires_at_ms: Option<u64>,
    pub value: Value,
    /// The time for which the key's timer is scheduled.
    #[serde(skip)]
    pub timer_ms: Option<u64>,
}

impl Object {
    pub fn new(id: KeyId, key: Key<'_>, kind: Kind) -> Self {
        Self {
            id,
            db: key.db,
            name: key.name.into(),
            expires_at_ms: None,
            value: Value::new(kind),
            timer_ms: None,
        }
    }

    #[inline]
    pub fn key(&self) -> Key<'_> {
        Key {
            db: self.db,
            name: &self.name,
        }
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.value.kind()
    }

    #[inline]
    pub fn locator(&self) -> &EntryLocator {
        self.value.with_state(|state| state.get_track())
    }

    pub fn locator_mut(&mut self) -> &mut EntryLocator {
        self.value.with_state_mut(|state| state.get_track_mut())
    }

    #[inline]
    pub fn is_expired(&self, now_ms: u64) -> bool {
        self.expires_at_ms.is_some_and(|at_ms| at_ms <= now_ms)
    }

    /// The earlier of the key's expiry and its value's first deadline.
    #[inline]
    pub fn get_deadline_ms(&self) -> Option<u64> {
        earliest(
            self.value.with_state(|state| state.get_deadline_ms()),
            self.expires_at_ms,
        )
    }

    /// The time for the key's timer after a change at `now_ms`.
    #[inline]
    pub fn compute_due_ms(&self, now_ms: u64) -> Option<u64> {
        let background_ms = self
            .value
            .with_state(|state| state.get_background_work_due_ms());
        earliest(
            self.get_deadline_ms(),
            background_ms.map(|due_ms| due_ms.max(now_ms + BACKGROUND_DELAY_MS)),
        )
    }

    /// An estimate of the number of allocations that the key holds, which is the cost of freeing it.
    pub fn estimate_allocation_count(&self) -> u64 {
        self.value
            .with_state(|state| state.estimate_allocation_count())
    }

    /// Applies a new entry, whose frame takes `bytes` at `location`.
    #[inline]
    pub fn append(&mut self, id: EntryId, location: EntryLocation, bytes: u64) {
        self.value
            .with_state_mut(|state| state.append(id, location, bytes));
    }

    /// Applies any record but those that create and drop the object.
    pub fn apply(&mut self, change: Change<'_>) -> Result<(), InvalidRecord> {
        match change {
            Change::Key(KeyChange::Rename { db, name }) => (self.db, self.name) = (db, name.into()),
            Change::Key(KeyChange::Expire { at_ms }) => self.expires_at_ms = at_ms,
            change => self.value.apply(change)?,
        }
        Ok(())
    }
}
