//! Reading and setting a stream's counters.

use crate::error::{RequestError, Result};
use crate::id::{EntryId, Key};
use crate::transaction::{SpaceEstimate, Txn};
use crate::types::stream::records::StreamChange;
use crate::types::stream::state::idempotence::{Idempotence, IdempotenceLimits};

/// The state of a stream.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StreamInfo {
    /// The number of entries.
    pub len: u64,
    /// The number of approximate-trim blocks from the first entry to the last.
    pub blocks: u64,
    /// The ID of the first entry.
    pub first_id: Option<EntryId>,
    /// The ID that new entries must be above.
    pub last_id: EntryId,
    /// The greatest ID that was deleted explicitly, not by a trim.
    pub max_deleted_id: EntryId,
    /// The number of entries ever added.
    pub entries_added: u64,
    /// The number of consumer groups.
    pub groups: u64,
    /// The limits on stored idempotency tokens.
    pub idempotence_limits: IdempotenceLimits,
    /// The number of producers with stored tokens.
    pub producers_tracked: u64,
    /// The number of stored tokens.
    pub tokens_tracked: u64,
    /// The number of tokens ever stored.
    pub tokens_added: u64,
    /// The number of adds that were detected as duplicates.
    pub duplicates: u64,
}

/// New values for a stream's counters.
#[derive(Debug, Clone, Copy, Default)]
pub struct SetId {
    /// The ID that new entries must be above.
    pub last_id: EntryId,
    /// The number of entries ever added.
    pub entries_added: Option<u64>,
    /// The greatest deleted ID.
    pub max_deleted_id: Option<EntryId>,
}

pub fn get_stream_len(txn: &mut Txn<'_>, key: Key<'_>) -> Result<u64> {
    Ok(txn
        .find_stream(key)?
        .map_or(0, |stream| stream.stream().len()))
}

pub fn get_last_id(txn: &mut Txn<'_>, key: Key<'_>) -> Result<EntryId> {
    Ok(txn
        .find_stream(key)?
        .map_or(EntryId::MIN, |stream| stream.stream().last_id))
}

pub fn get_stream_info(txn: &mut Txn<'_>, key: Key<'_>) -> Result<StreamInfo> {
    let handle = txn.get_existing_stream(key)?;
    let stream = handle.stream();
    let unused = Idempotence::default();
    let live = stream.locator.live();
    let idempotence = stream.idempotence().unwrap_or(&unused);
    let (producers_tracked, tokens_tracked) = idempotence.count_producers_and_tokens();
    let ends = live.first().zip(live.last());
    let block_entries = handle
        .write_context
        .context
        .stream_defaults
        .load()
        .trim_block_entries;
    Ok(StreamInfo {
        len: stream.len(),
        blocks: ends.map_or(0, |(first, last)| {
            last.0 / block_entries - first.0 / block_entries + 1
        }),
        first_id: handle.get_first_id(&mut handle.cursor())?,
        last_id: stream.last_id,
        max_deleted_id: stream.max_deleted_id,
        entries_added: stream.entries_added,
        groups: stream.groups().len() as u64,
        idempotence_limits: idempotence.limits,
        producers_tracked,
        tokens_tracked,
        tokens_added: idempotence.added,
        duplicates: idempotence.duplicates,
    })
}

pub fn set_stream_id(txn: &mut Txn<'_>, key: Key<'_>, set: SetId) -> Result<()> {
    let mut handle = txn.get_existing_stream(key)?;
    let stream = handle.stream();
    if set.last_id
        < stream
            .max_deleted_id
            .max(set.max_deleted_id.unwrap_or_default())
    {
        return Err(RequestError::LastIdBelowDeleted.into());
    }
    if let Some(newest) = stream.locator.live().last()
        && set.last_id
            < handle
                .cursor()
                .read(newest, &handle.write_context.blocking_policy)?
                .0
    {
        return Err(RequestError::LastIdBelowNewest.into());
    }
    if set.entries_added.is_some_and(|added| added < stream.len()) {
        return Err(RequestError::AddedBelowLength.into());
    }
    let change = StreamChange::SetId {
        last_id: set.last_id,
        entries_added: set.entries_added.unwrap_or(stream.entries_added),
        max_deleted_id: set
            .max_deleted_id
            .filter(|&id| id != EntryId::MIN)
            .unwrap_or(stream.max_deleted_id),
    };
    handle
        .write_context
        .reserve_space(SpaceEstimate::SMALL_RECORDS)?;
    handle.change_stream(change);
    Ok(())
}
