//! XCLAIM and XAUTOCLAIM.

use penstock_engine::{AutoClaim, ClaimOptions, Deliveries, Txn};

use super::require_group;
use crate::commands::args::Keyword;
use crate::commands::error::{CommandError, CommandResult, require};
use crate::commands::{Call, ids};
use crate::resp::Reply;

const DEFAULT_COUNT: u64 = 100;
/// The greatest COUNT that Redis takes.
const MAX_COUNT: u64 = i64::MAX as u64 / 16;

/// Only a claim that hands over the entry counts as a delivery.
fn choose_delivery_count(just_id: bool) -> Deliveries {
    if just_id {
        Deliveries::Keep
    } else {
        Deliveries::Increment
    }
}

pub fn xclaim(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let group = args.take_required()?;
    let consumer = args.take_required()?;
    require_group(txn, key, group)?;
    let min_idle_ms = args.take_clamped("Invalid min-idle-time argument for XCLAIM")?;
    let ids: ids::Ids = args
        .0
        .iter()
        .map_while(|argument| ids::parse_id(argument, 0))
        .collect();
    args.0 = &args.0[ids.len()..];

    let mut options = ClaimOptions {
        min_idle_ms,
        ..ClaimOptions::default()
    };
    let mut just_id = false;
    let mut retry_count = None;
    // A time before the epoch or in the future means now.
    let now_ms = txn.now_ms();
    let so_far = |ms: i64| u64::try_from(ms).ok().filter(|&ms| ms <= now_ms);
    while let Some(argument) = args.take_optional() {
        match (Keyword::from_argument(argument).as_bytes(), args.len()) {
            (b"FORCE", _) => options.force = true,
            (b"JUSTID", _) => just_id = true,
            (b"IDLE", 1..) => {
                options.idle_ms =
                    so_far(args.take_integer_or("Invalid IDLE option argument for XCLAIM")?)
                        .unwrap_or(0);
            }
            (b"TIME", 1..) => {
                let at_ms =
                    so_far(args.take_integer_or("Invalid TIME option argument for XCLAIM")?);
                options.idle_ms = now_ms - at_ms.unwrap_or(now_ms);
            }
            (b"RETRYCOUNT", 1..) => {
                retry_count = args
                    .take_integer_or("Invalid RETRYCOUNT option argument for XCLAIM")?
                    .try_into()
                    .ok();
            }
            (b"LASTID", 1..) => options.last_id = Some(ids::parse_exact_id(args.take_required()?)?),
            _ => {
                return Err(CommandError::from_template(
                    "Unrecognized XCLAIM option '{}'",
                    &[argument],
                ));
            }
        }
    }
    options.deliveries = retry_count.map_or(choose_delivery_count(just_id), Deliveries::Set);
    let claimed = txn.claim(key, group, consumer, &ids, options)?;
    if just_id {
        call.reply.write_list(claimed.ids, Reply::write_id)
    } else {
        call.reply.write_entries(claimed.entries)
    }
    Ok(())
}

pub fn xautoclaim(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    const BAD_COUNT: &str = "COUNT must be > 0";
    let (key, mut args) = call.split_key()?;
    let group = args.take_required()?;
    let consumer = args.take_required()?;
    let min_idle_ms = args.take_clamped("Invalid min-idle-time argument for XAUTOCLAIM")?;
    let start = ids::parse_range_start(args.take_required()?)?;
    let mut count = DEFAULT_COUNT;
    let mut just_id = false;
    while let Some(argument) = args.take_optional() {
        match Keyword::from_argument(argument).as_bytes() {
            b"COUNT" => count = args.take_positive(BAD_COUNT)?,
            b"JUSTID" => just_id = true,
            _ => return Err(CommandError::invalid_syntax()),
        }
        require(count <= MAX_COUNT, BAD_COUNT)?;
    }
    require_group(txn, key, group)?;
    let scan = AutoClaim {
        min_idle_ms,
        start,
        count,
        deliveries: choose_delivery_count(just_id),
    };
    let step = txn.auto_claim(key, group, consumer, scan)?;
    let reply = &mut *call.reply;
    let claimed = step.claimed;
    reply.begin_array(3);
    reply.write_id(step.next.unwrap_or_default());
    if just_id {
        reply.write_list(claimed.ids, Reply::write_id)
    } else {
        reply.write_entries(claimed.entries)
    }
    reply.write_list(claimed.deleted, Reply::write_id);
    Ok(())
}
