//! XPENDING.

use penstock_engine::{Key, PendingEntry, PendingQuery, PendingSummary, Txn};

use super::require_group;
use crate::commands::args::{Args, NOT_AN_INTEGER};
use crate::commands::error::{CommandError, CommandResult};
use crate::commands::{Call, ids};
use crate::resp::Reply;

/// The number of pending entries that are listed before they are charged to the client memory budget.
const PAGE_ENTRIES: u64 = 4096;

/// Lists the entries that match `query`. If the budget cannot hold the list, it stops early and `reply` is refused.
pub fn list_within_budget(
    reply: &mut Reply,
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: &[u8],
    mut query: PendingQuery<'_>,
) -> CommandResult<Vec<PendingEntry>> {
    let mut entries = Vec::new();
    loop {
        let page = txn.list_pending(
            key,
            group,
            &PendingQuery {
                count: query.count.min(PAGE_ENTRIES),
                ..query.clone()
            },
        )?;
        let next_id = page
            .last()
            .filter(|_| page.len() as u64 == PAGE_ENTRIES)
            .and_then(|last| last.id.next());
        let page_bytes = size_of_val(&page[..]);
        entries.extend(page);
        let Some(next_id) = next_id.filter(|_| reply.reserve_scratch(page_bytes)) else {
            return Ok(entries);
        };
        query.ids = next_id..=*query.ids.end();
        query.count -= PAGE_ENTRIES;
    }
}

pub fn xpending(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let group = args.take_required()?;
    let now_ms = txn.now_ms();
    let query = (!args.is_empty()).then(|| parse_query(args)).transpose()?;
    require_group(txn, key, group)?;
    let Some(query) = query else {
        write_summary(call.reply, txn.summarize_pending(key, group)?);
        return Ok(());
    };
    let entries = list_within_budget(call.reply, txn, key, group, query.clone())?;
    if query.only_delayed {
        call.reply.write_list(entries, |reply, entry| {
            reply.begin_array(3);
            reply.write_id(entry.id);
            reply.write_integer(
                entry
                    .due_ms
                    .unwrap_or(0)
                    .saturating_sub(now_ms)
                    .min(i64::MAX.unsigned_abs()),
            );
            reply.write_integer(entry.deliveries);
        });
        return Ok(());
    }
    call.reply.write_list(entries, |reply, entry| {
        let idle_ms = entry
            .consumer
            .is_some()
            .then(|| now_ms.saturating_sub(entry.delivered_ms));
        reply.begin_array(4);
        reply.write_id(entry.id);
        reply.write_bulk(entry.consumer.unwrap_or_default());
        reply.write_integer_or_minus_one(idle_ms);
        reply.write_integer(entry.deliveries);
    });
    Ok(())
}

fn parse_query(mut args: Args<'_>) -> CommandResult<PendingQuery<'_>> {
    if !(3..=6).contains(&args.len()) {
        return Err(CommandError::invalid_syntax());
    }
    let only_delayed = args.len() == 4 && args.take_keyword("DELAYED");
    let min_idle_ms = if args.take_keyword("IDLE") {
        args.take_clamped(NOT_AN_INTEGER)?
    } else {
        0
    };
    let start = args.take_required()?;
    let end = args.take_required()?;
    let count = args.take_clamped(NOT_AN_INTEGER)?;
    let ids = ids::parse_range_start(start)?..=ids::parse_range_end(end)?;
    Ok(PendingQuery {
        ids,
        count,
        consumer: args.take_optional(),
        min_idle_ms,
        only_delayed,
    })
}

fn write_summary(reply: &mut Reply, summary: PendingSummary) {
    reply.begin_array(4);
    reply.write_integer(summary.count);
    reply.write_optional(
        summary.ids.as_ref().map(|ids| *ids.start()),
        Reply::write_id,
    );
    reply.write_optional(summary.ids.as_ref().map(|ids| *ids.end()), Reply::write_id);
    if summary.ids.is_none() {
        return reply.write_null_array();
    }
    reply.write_list(summary.consumers, |reply, (name, count)| {
        reply.begin_array(2);
        reply.write_bulk(name);
        reply.write_bulk(count.to_string());
    });
}
