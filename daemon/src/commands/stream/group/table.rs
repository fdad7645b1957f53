//! The rows of the command table for the section "Consumer groups".

use super::{acknowledge, admin, claim, pending, policy};
use crate::commands::definition::{Definition, Family};
use crate::commands::spec::Keys::{At, Movable};
use crate::commands::spec::{Flags as F, ReaderOrder};
use crate::commands::stream::delete;
use crate::commands::stream::read;

pub static FAMILY: Family = Family {
    title: "Consumer groups",
    group: "stream",
    definitions: DEFINITIONS,
};

#[rustfmt::skip]
static DEFINITIONS: &[Definition] = &[
    Definition::locking("xreadgroup", -7, &[F::WRITE, F::BLOCKING], Movable(read::find_key_indexes), read::xreadgroup).with_docs(
        "GROUP group consumer [COUNT count] [MAXCOUNT count] [MAXSIZE bytes] [BLOCK ms] [CLAIM min-idle-ms] [NOACK] \
         STREAMS key [key ...] id [id ...]",
        "Delivers new entries for the ID >, else the consumer's own pending ones. CLAIM first takes idle ones."),
    Definition::keyed("xack", -4, &[F::WRITE, F::FAST, F::BATCH], At(1), acknowledge::xack)
        .with_docs("key group id [id ...]", "Acknowledges pending entries.")
        .with_reader_order(ReaderOrder::Independent),
    Definition::keyed("xackdel", -6, &[F::WRITE, F::FAST, F::BATCH], At(1), delete::xackdel)
        .with_docs("key group [KEEPREF | DELREF | ACKED] IDS count id [id ...]", "Acknowledges entries and deletes them."),
    Definition::keyed("xnack", -7, &[F::WRITE, F::FAST], At(1), acknowledge::xnack).with_docs(
        "key group (SILENT | FAIL | FATAL) IDS count id [id ...] [RETRYCOUNT count] [DELAY ms] [FORCE]",
        "Releases pending entries, to be claimed at once, or after DELAY or the group's back-off."),
    Definition::keyed("xpending", -3, &[F::READONLY], At(1), pending::xpending).with_docs(
        "key group [[IDLE min-idle-ms] start end count [consumer] | DELAYED start end count]",
        "Sums up or lists a group's pending entries. DELAYED lists the released ones that still wait."),
    Definition::keyed("xclaim", -6, &[F::WRITE, F::FAST], At(1), claim::xclaim).with_docs(
        "key group consumer min-idle-ms id [id ...] [IDLE ms] [TIME unix-ms] [RETRYCOUNT count] [FORCE] [JUSTID] \
         [LASTID id]",
        "Gives the named pending entries to a consumer."),
    Definition::keyed("xautoclaim", -6, &[F::WRITE, F::FAST], At(1), claim::xautoclaim).with_docs(
        "key group consumer min-idle-ms start [COUNT count] [JUSTID]",
        "Scans pending entries and gives the idle ones to a consumer."),
    Definition::container("xgroup", "Manages groups and consumers."),
    Definition::keyed("xgroup|create", -5, &[F::WRITE], At(2), admin::create_group)
        .with_docs("key group (id | $) [MKSTREAM] [ENTRIESREAD count]", "Creates a group."),
    Definition::keyed("xgroup|setid", -5, &[F::WRITE], At(2), admin::set_group_id)
        .with_docs("key group (id | $) [ENTRIESREAD count]", "Moves a group's position."),
    Definition::keyed("xgroup|destroy", 4, &[F::WRITE], At(2), admin::destroy_group)
        .with_docs("key group", "Removes a group with its pending entries."),
    Definition::keyed("xgroup|createconsumer", 5, &[F::WRITE], At(2), admin::create_consumer)
        .with_docs("key group consumer", "Creates a consumer."),
    Definition::keyed("xgroup|delconsumer", 5, &[F::WRITE], At(2), admin::delete_consumer)
        .with_docs("key group consumer", "Removes a consumer with its pending entries."),
    Definition::keyed("xgroup|config", -4, &[F::WRITE], At(2), policy::configure_group).with_docs(
        "key group [REDELIVER ms] [BACKOFF min-ms max-ms] [MAXDELIVERIES count DEADLETTER stream]",
        "Sets or shows when entries are delivered again, and when they become dead letters; 0 turns each off."),
    Definition::help("xgroup|help"),
];
