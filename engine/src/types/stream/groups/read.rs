//! Reading as a member of a consumer group, from any number of streams.

use hashbrown::HashSet;

use super::delivery::Delivery;
use super::request::{Delivered, GroupFrom, GroupRead};
use crate::clock::earliest;
use crate::error::Result;
use crate::id::Key;
use crate::transaction::reply::{Budget, StreamEntries};
use crate::transaction::{SpaceEstimate, Txn};
use crate::types::stream::state::ids::GroupId;

/// A delivery that is planned and not yet applied, with its key's index in the request.
type PlannedDelivery = (usize, GroupId, Delivery);

pub fn read_group(
    txn: &mut Txn<'_>,
    read: &GroupRead<'_>,
    streams: &[(Key<'_>, GroupFrom)],
) -> Result<Delivered> {
    let mut budget = Budget::new(read.limits);
    let mut delivered = Delivered::default();
    // All streams are planned before any is changed, so that a missing group or cold data can still fail the whole read.
    let mut planned = Vec::new();
    let mut planned_keys = HashSet::new();
    let mut checked_count = 0;
    for (position, &(key, from)) in streams.iter().enumerate() {
        if streams.len() > 1 && !planned_keys.insert(key) {
            // The second read of a key must see the first one's effects, after which the read may no longer fail.
            for (position, &(key, _)) in
                streams.iter().enumerate().skip(checked_count.max(position))
            {
                txn.find_group(key, read.group, position)?;
            }
            checked_count = streams.len();
            apply_deliveries(txn, read, streams, std::mem::take(&mut planned))?;
            planned_keys = HashSet::from([key]);
        }
        let (mut stream, group) = txn.find_group(key, read.group, position)?;
        let (delivery, entries) = stream.plan_delivery(group, read, from, &mut budget)?;
        delivered.retry_at_ms = earliest(delivered.retry_at_ms, delivery.retry_at_ms);
        if budget.end_stream(key.name, position, from != GroupFrom::New) {
            delivered.streams.push(StreamEntries { position, entries });
        }
        if streams.len() == 1 {
            delivery
                .get_reservation(read)
                .map_or(Ok(()), |need| stream.write_context.reserve_space(need))?;
            stream.apply_delivery(group, read, from, delivery);
        } else {
            planned.push((position, group, delivery));
        }
    }
    apply_deliveries(txn, read, streams, planned)?;
    budget.remove_displaced_streams(&mut delivered.streams);
    Ok(delivered)
}

fn apply_deliveries(
    txn: &mut Txn<'_>,
    read: &GroupRead<'_>,
    streams: &[(Key<'_>, GroupFrom)],
    planned: Vec<PlannedDelivery>,
) -> Result<()> {
    if let Some(need) = planned
        .iter()
        .filter_map(|(.., delivery)| delivery.get_reservation(read))
        .reduce(SpaceEstimate::and)
    {
        txn.write_context.reserve_space(need)?;
    }
    for (position, group, delivery) in planned {
        let (key, from) = streams[position];
        txn.get_existing_stream(key)?
            .apply_delivery(group, read, from, delivery);
    }
    Ok(())
}
