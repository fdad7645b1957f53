//! Acknowledging pending entries.

use crate::error::{RequestError, Result};
use crate::id::{EntryId, Key};
use crate::transaction::{SpaceEstimate, Txn};
use crate::types::stream::records::GroupChange;
use crate::types::stream::state::id_list::IdListBuilder;

pub fn acknowledge(txn: &mut Txn<'_>, key: Key<'_>, group: &[u8], ids: &[EntryId]) -> Result<u64> {
    let (mut stream, group) = match txn.find_group(key, group, 0) {
        Err(RequestError::NoSuchGroup { .. }) => return Ok(0),
        found => found?,
    };
    stream
        .write_context
        .blocking_policy
        .charge_steps(ids.len() as u64 / 4)?;
    let pel = &stream.group(group).pel;
    let mut list: IdListBuilder = ids
        .iter()
        .copied()
        .skip_while(|&id| pel.get(id).is_none())
        .collect();
    if list.is_empty() {
        return Ok(0);
    }
    let before = pel.len();
    stream
        .write_context
        .reserve_space(SpaceEstimate::for_records(list.bytes()))?;
    stream.change_group(group, GroupChange::Acknowledge { ids: list.finish() });
    Ok(before - stream.group(group).pel.len())
}
