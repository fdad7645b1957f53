//! Adding an entry.

use super::idempotent::Idempotent;
use super::trim::Trim;
use crate::error::{RequestError, Result};
use crate::fields;
use crate::id::{EntryId, Key};
use crate::keyspace::waiters::Event;
use crate::transaction::{LockedObject, SpaceEstimate, Txn};

/// How a new entry gets its ID.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum NewId {
    /// The current time, or the successor of the last ID if the clock is behind it.
    #[default]
    Auto,
    /// The next sequence number within this millisecond.
    AutoSeq(u64),
    /// This ID, which must be above the stream's last ID.
    Exact(EntryId),
}

impl NewId {
    pub(super) fn resolve(self, last: EntryId, now_ms: u64) -> Result<EntryId, RequestError> {
        let least = last.next().ok_or(RequestError::IdsExhausted)?;
        match self {
            Self::Auto => Ok(least.max(EntryId::new(now_ms, 0))),
            Self::AutoSeq(ms) if ms >= least.ms => Ok(least.max(EntryId::new(ms, 0))),
            Self::Exact(id) if id >= least => Ok(id),
            _ => Err(RequestError::IdNotAboveLast),
        }
    }
}

/// The options of [`Txn::add_with`].
#[derive(Debug, Clone, Copy, Default)]
pub struct AddOptions<'a> {
    /// How the entry gets its ID.
    pub id: NewId,
    /// Adds nothing if the stream does not exist.
    pub only_if_exists: bool,
    /// Trims the stream after the add, which may remove the new entry too.
    pub trim: Option<Trim>,
    /// Deduplicates retries of this add.
    pub idempotent: Option<Idempotent<'a>>,
}

pub fn add(txn: &mut Txn<'_>, key: Key<'_>, fields: &[impl AsRef<[u8]>]) -> Result<EntryId> {
    Ok(add_with(txn, key, &AddOptions::default(), fields)?.ok_or(RequestError::NoSuchKey)?)
}

#[inline]
pub fn add_with(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    add: &AddOptions<'_>,
    fields: &[impl AsRef<[u8]>],
) -> Result<Option<EntryId>> {
    let len = fields::compute_encoded_len(fields)?;
    if add.id == NewId::Exact(EntryId::MIN) {
        return Err(RequestError::IdZero.into());
    }
    match txn.find_stream(key)? {
        Some(mut stream) => stream.add(add, fields, len, false).map(Some),
        None if add.only_if_exists => Ok(None),
        None => {
            txn.write_context
                .reserve_space(add.get_reservation(len + key.name.len()))?;
            txn.create_stream(key)?;
            txn.get_existing_stream(key)?
                .add(add, fields, len, true)
                .map(Some)
        }
    }
}

impl AddOptions<'_> {
    fn get_reservation(&self, bytes: usize) -> SpaceEstimate {
        SpaceEstimate::for_new_data(
            bytes
                + self
                    .idempotent
                    .map_or(0, |idempotent| idempotent.get_record_len()),
        )
    }
}

impl LockedObject<'_, '_> {
    #[inline]
    fn add(
        &mut self,
        add: &AddOptions<'_>,
        fields: &[impl AsRef<[u8]>],
        len: usize,
        is_reserved: bool,
    ) -> Result<EntryId> {
        let token = add
            .idempotent
            .map(|idempotent| (idempotent.producer, idempotent.compute_token(fields)));
        if let Some((producer, token)) = &token
            && let Some(id) = self.find_and_count_duplicate(producer, token)?
        {
            return Ok(id);
        }
        let id = add
            .id
            .resolve(self.stream().last_id, self.write_context.now_ms)?;
        let plan = add.trim.map(|trim| self.plan_trim(&trim, 1)).transpose()?;
        if !is_reserved {
            self.write_context.reserve_space(
                plan.as_ref().map_or(add.get_reservation(len), |plan| {
                    add.get_reservation(len).and(plan.get_reservation())
                }),
            )?;
        }

        self.append(id, len, |out| fields::encode(fields, out));
        if let Some((producer, token)) = &token {
            self.record_token(producer, token, id);
        }
        self.set_timer();
        self.notify(Event::Added);
        if let Some((trim, plan)) = add.trim.zip(plan) {
            // A trim that reaches the end must consider the new entry too. It reads only what the first plan has read.
            let plan = if plan.reaches_end {
                self.plan_trim(&trim, 0)?
            } else {
                plan
            };
            self.apply_trim(plan);
        }
        Ok(id)
    }
}
