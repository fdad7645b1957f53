//! XINFO. Tools read these replies by position, so their keys and order are exactly Redis's.

use penstock_engine::{Direction, EntryId, GroupInfo, Key, PendingQuery, StreamInfo, Txn};

use crate::commands::Call;
use crate::commands::error::{CommandError, CommandResult};
use crate::commands::stream::group::create_missing_group_error;
use crate::commands::stream::group::pending::list_within_budget;
use crate::resp::Reply;

const ALL_IDS: std::ops::RangeInclusive<EntryId> = EntryId::MIN..=EntryId::MAX;
/// How much of each list FULL shows unless COUNT says otherwise.
const DEFAULT_COUNT: u64 = 10;

pub fn describe_stream(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let info = txn.get_stream_info(key)?;
    if args.is_empty() {
        return write_brief(call.reply, txn, key, &info);
    }
    let count = match (args.take_keyword("FULL"), args.len()) {
        (true, 0) => DEFAULT_COUNT,
        (true, 2) if args.take_keyword("COUNT") => {
            args.take_integer()?.try_into().unwrap_or(DEFAULT_COUNT)
        }
        _ => return Err(call.create_subcommand_error()),
    };
    write_full(
        call.reply,
        txn,
        key,
        &info,
        if count == 0 { u64::MAX } else { count },
    )
}

/// Opens the map, with room for `more` pairs after those that both forms have.
fn write_counters(reply: &mut Reply, info: &StreamInfo, more: usize) {
    reply.begin_map(13 + more);
    reply.write_field("length").write_integer(info.len);
    reply
        .write_field("radix-tree-keys")
        .write_integer(info.blocks);
    reply
        .write_field("radix-tree-nodes")
        .write_integer(info.blocks + 1);
    reply
        .write_field("last-generated-id")
        .write_id(info.last_id);
    reply
        .write_field("max-deleted-entry-id")
        .write_id(info.max_deleted_id);
    reply
        .write_field("entries-added")
        .write_integer(info.entries_added);
    reply
        .write_field("recorded-first-entry-id")
        .write_id(info.first_id.unwrap_or_default());
    reply
        .write_field("idmp-duration")
        .write_integer(info.idempotence_limits.duration_s);
    reply
        .write_field("idmp-maxsize")
        .write_integer(info.idempotence_limits.per_producer);
    reply
        .write_field("pids-tracked")
        .write_integer(info.producers_tracked);
    reply
        .write_field("iids-tracked")
        .write_integer(info.tokens_tracked);
    reply
        .write_field("iids-added")
        .write_integer(info.tokens_added);
    reply
        .write_field("iids-duplicates")
        .write_integer(info.duplicates);
}

fn write_brief(
    reply: &mut Reply,
    txn: &mut Txn<'_>,
    key: Key<'_>,
    info: &StreamInfo,
) -> CommandResult {
    write_counters(reply, info, 3);
    reply.write_field("groups").write_integer(info.groups);
    for (name, direction) in [
        ("first-entry", Direction::Forward),
        ("last-entry", Direction::Backward),
    ] {
        let entry = Some(txn.read_range(key, ALL_IDS, direction, Some(1))?)
            .filter(|entry| !entry.is_empty());
        reply
            .write_field(name)
            .write_optional(entry, Reply::put_entries);
    }
    Ok(())
}

fn write_full(
    reply: &mut Reply,
    txn: &mut Txn<'_>,
    key: Key<'_>,
    info: &StreamInfo,
    count: u64,
) -> CommandResult {
    write_counters(reply, info, 2);
    reply.write_field("entries").write_entries(txn.read_range(
        key,
        ALL_IDS,
        Direction::Forward,
        Some(count),
    )?);
    let groups = txn.list_consumer_groups(key)?;
    reply.write_field("groups").begin_array(groups.len());
    groups
        .iter()
        .try_for_each(|group| write_full_group(reply, txn, key, group, count))
}

fn write_progress(reply: &mut Reply, group: &GroupInfo) {
    reply
        .write_field("last-delivered-id")
        .write_id(group.last_delivered);
    reply
        .write_field("entries-read")
        .write_optional(group.entries_read, Reply::write_integer);
    reply
        .write_field("lag")
        .write_optional(group.lag, Reply::write_integer);
}

fn write_full_group(
    reply: &mut Reply,
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: &GroupInfo,
    count: u64,
) -> CommandResult {
    reply.begin_map(8);
    reply.write_field("name").write_bulk(&group.name);
    write_progress(reply, group);
    reply.write_field("pel-count").write_integer(group.pending);
    reply
        .write_field("nacked-count")
        .write_integer(group.released);
    let pending = list_within_budget(
        reply,
        txn,
        key,
        &group.name,
        PendingQuery {
            count,
            ..PendingQuery::default()
        },
    )?;
    reply
        .write_field("pending")
        .write_list(pending, |reply, entry| {
            reply.begin_array(4);
            reply.write_id(entry.id);
            reply.write_bulk(entry.consumer.unwrap_or_default());
            reply.write_integer(entry.delivered_ms);
            reply.write_integer(entry.deliveries);
        });
    let consumers = txn.list_consumers(key, &group.name)?;
    reply.write_field("consumers").begin_array(consumers.len());
    for consumer in consumers {
        reply.begin_map(5);
        reply.write_field("name").write_bulk(&consumer.name);
        reply
            .write_field("seen-time")
            .write_integer(consumer.seen_ms);
        reply
            .write_field("active-time")
            .write_integer_or_minus_one(consumer.active_ms);
        reply
            .write_field("pel-count")
            .write_integer(consumer.pending);
        let own = PendingQuery {
            count,
            consumer: Some(&consumer.name),
            ..PendingQuery::default()
        };
        let pending = list_within_budget(reply, txn, key, &group.name, own)?;
        reply
            .write_field("pending")
            .write_list(pending, |reply, entry| {
                reply.begin_array(3);
                reply.write_id(entry.id);
                reply.write_integer(entry.delivered_ms);
                reply.write_integer(entry.deliveries);
            });
    }
    Ok(())
}

pub fn describe_groups(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    call.reply.write_list(
        txn.list_consumer_groups(call.split_key()?.0)?,
        |reply, group| {
            reply.begin_map(6);
            reply.write_field("name").write_bulk(&group.name);
            reply
                .write_field("consumers")
                .write_integer(group.consumers);
            reply.write_field("pending").write_integer(group.pending);
            write_progress(reply, &group);
        },
    );
    Ok(())
}

pub fn describe_consumers(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let group = args.take_required()?;
    let now_ms = txn.now_ms();
    txn.get_kind(key)?.ok_or_else(CommandError::no_such_key)?;
    if !txn.has_group(key, group)? {
        return Err(create_missing_group_error(key, group));
    }
    call.reply
        .write_list(txn.list_consumers(key, group)?, |reply, consumer| {
            reply.begin_map(4);
            reply.write_field("name").write_bulk(&consumer.name);
            reply.write_field("pending").write_integer(consumer.pending);
            reply
                .write_field("idle")
                .write_integer(now_ms.saturating_sub(consumer.seen_ms));
            reply.write_field("inactive").write_integer_or_minus_one(
                consumer.active_ms.map(|at_ms| now_ms.saturating_sub(at_ms)),
            );
        });
    Ok(())
}
