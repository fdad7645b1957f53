//! Idempotent adds: a producer gives each message a token, and a second add with that token returns the first ID.

use std::borrow::Cow;

use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

use crate::error::{RequestError, Result};
use crate::id::{EntryId, Key};
use crate::transaction::{LockedObject, SpaceEstimate, Txn};
use crate::types::stream::records::StreamChange;
use crate::types::stream::state::idempotence::IdempotenceLimits;

/// The idempotency key of an add.
#[derive(Debug, Clone, Copy)]
pub struct Idempotent<'a> {
    /// The producer's ID. Tokens are scoped to their producer.
    pub producer: &'a [u8],
    /// The token. `None` derives it from a hash of the field-value pairs, independent of their order.
    pub token: Option<&'a [u8]>,
}

impl<'a> Idempotent<'a> {
    pub(super) fn get_record_len(self) -> usize {
        self.producer.len() + self.token.map_or(16, <[u8]>::len) + 64
    }

    pub(super) fn compute_token(self, fields: &[impl AsRef<[u8]>]) -> Cow<'a, [u8]> {
        self.token.map(Cow::Borrowed).unwrap_or_else(|| {
            let hash = |[name, value]: &[_; 2]| {
                xxh3_128_with_seed(AsRef::as_ref(value), xxh3_64(AsRef::as_ref(name)))
            };
            let mut pairs: Vec<_> = fields
                .as_chunks()
                .0
                .iter()
                .map(|pair| hash(pair).to_le_bytes())
                .collect();
            pairs.sort_unstable();
            xxh3_128(pairs.as_flattened()).to_le_bytes().to_vec().into()
        })
    }
}

pub fn get_idempotence_limits(txn: &mut Txn<'_>, key: Key<'_>) -> Result<IdempotenceLimits> {
    Ok(txn
        .get_existing_stream(key)?
        .stream()
        .idempotence()
        .map(|idempotence| idempotence.limits)
        .unwrap_or_default())
}

pub fn set_idempotence_limits(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    limits: IdempotenceLimits,
) -> Result<()> {
    if get_idempotence_limits(txn, key)? != limits {
        txn.write_context
            .reserve_space(SpaceEstimate::SMALL_RECORDS)?;
        txn.get_existing_stream(key)?
            .change_stream(StreamChange::LimitIdempotence(limits));
    }
    Ok(())
}

pub fn record_idempotent(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    producer: &[u8],
    token: &[u8],
    id: EntryId,
) -> Result<()> {
    let mut stream = txn.get_existing_stream(key)?;
    stream
        .cursor()
        .find(
            &stream.stream().locator,
            id,
            None,
            &stream.write_context.blocking_policy,
        )?
        .ok_or(RequestError::NoSuchEntry)?;
    match stream.find_token(producer, token) {
        Some(existing_id) if existing_id == id => {}
        Some(_) => return Err(RequestError::IdempotentIdTaken.into()),
        None => {
            stream
                .write_context
                .reserve_space(SpaceEstimate::for_new_data(producer.len() + token.len()))?;
            stream.record_token(producer, token, id);
        }
    }
    Ok(())
}

pub fn expire_tokens(txn: &mut Txn<'_>, key: Key<'_>) -> Result<()> {
    let now_ms = txn.write_context.now_ms;
    let mut stream = txn.get_existing_stream(key)?;
    let due = stream.stream().idempotence().filter(|idempotence| {
        idempotence
            .next_expiry_step_ms
            .is_some_and(|at_ms| at_ms <= now_ms)
    });
    if let Some(cutoff_ms) = due.map(|idempotence| idempotence.choose_expiry_cutoff_ms(now_ms)) {
        stream
            .write_context
            .reserve_space(SpaceEstimate::SMALL_RECORDS)?;
        stream.change_stream(StreamChange::ExpireIdempotencyKeys { cutoff_ms });
    }
    Ok(())
}

impl LockedObject<'_, '_> {
    /// Returns the ID of the earlier add with this `producer` and `token`, if any, and counts the duplicate.
    pub(super) fn find_and_count_duplicate(
        &mut self,
        producer: &[u8],
        token: &[u8],
    ) -> Result<Option<EntryId>> {
        let existing_id = self.find_token(producer, token);
        if existing_id.is_some() {
            self.write_context
                .reserve_space(SpaceEstimate::SMALL_RECORDS)?;
            self.change_stream(StreamChange::CountDuplicate);
        }
        Ok(existing_id)
    }

    pub(super) fn record_token(&mut self, producer: &[u8], token: &[u8], id: EntryId) {
        self.change_stream(StreamChange::RecordIdempotencyKey {
            producer,
            token,
            id,
            at_ms: self.write_context.now_ms,
        });
    }

    fn find_token(&self, producer: &[u8], token: &[u8]) -> Option<EntryId> {
        self.stream().idempotence()?.find_duplicate(producer, token)
    }
}
