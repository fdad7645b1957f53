//! The rows of the command table for the section "Streams".

use super::{add, delete, handoff, idempotence, info, range, read, retain, set_id, trim};
use crate::commands::definition::{Definition, Family};
use crate::commands::spec::Keys::{At, Movable};
use crate::commands::spec::{Flags as F, ReaderOrder};

pub static FAMILY: Family = Family {
    title: "Streams",
    group: "stream",
    definitions: DEFINITIONS,
};

#[rustfmt::skip]
static DEFINITIONS: &[Definition] = &[
    Definition::keyed("xadd", -5, &[F::WRITE, F::FAST, F::BATCH], At(1), add::xadd).with_docs(
        "key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [IDMPAUTO producer | IDMP producer iid] [(MAXLEN | MINID) [= | \
         ~] threshold [LIMIT count]] (* | id) field value [field value ...]",
        "Appends an entry, creating the stream if need be.")
        .with_reader_order(ReaderOrder::Add(handoff::may_trim_unserved_entries)),
    Definition::keyed("xlen", 2, &[F::READONLY, F::FAST], At(1), range::xlen).with_docs("key", "Returns the number of entries.")
        .with_reader_order(ReaderOrder::Independent),
    Definition::keyed("xrange", -4, &[F::READONLY], At(1), range::xrange)
        .with_docs("key start end [COUNT count]", "Returns the entries in a range of IDs, oldest first.")
        .with_reader_order(ReaderOrder::Independent),
    Definition::keyed("xrevrange", -4, &[F::READONLY], At(1), range::xrevrange)
        .with_docs("key end start [COUNT count]", "Returns the entries in a range of IDs, newest first.")
        .with_reader_order(ReaderOrder::Independent),
    Definition::locking("xread", -4, &[F::READONLY, F::BLOCKING], Movable(read::find_key_indexes), read::xread).with_docs(
        "[COUNT count] [MAXCOUNT count] [MAXSIZE bytes] [BLOCK ms] STREAMS key [key ...] id [id ...]",
        "Returns the entries above the given IDs. COUNT is per stream; MAXCOUNT and MAXSIZE cap the whole reply.")
        .with_reader_order(ReaderOrder::Independent),
    Definition::keyed("xdel", -3, &[F::WRITE, F::FAST, F::BATCH], At(1), delete::xdel).with_docs("key id [id ...]", "Deletes entries."),
    Definition::keyed("xdelex", -5, &[F::WRITE, F::FAST], At(1), delete::xdelex).with_docs(
        "key [KEEPREF | DELREF | ACKED] IDS count id [id ...]",
        "Deletes entries, with a policy for those that groups still need."),
    Definition::keyed("xtrim", -4, &[F::WRITE], At(1), trim::xtrim).with_docs(
        "key (MAXLEN | MINID) [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | ACKED]",
        "Removes the oldest entries."),
    Definition::keyed("xretain", -2, &[F::WRITE], At(1), retain::xretain).with_docs(
        "key [OFF | [MAXAGE ms] [MAXBYTES bytes] [MAXLEN count] [FORCE]]",
        "Sets or shows the limits that the server trims a stream to. Without FORCE, it keeps what a group needs."),
    Definition::keyed("xsetid", -3, &[F::WRITE, F::FAST], At(1), set_id::xsetid)
        .with_docs("key id [ENTRIESADDED count] [MAXDELETEDID id]", "Sets a stream's last ID and counters."),
    Definition::keyed("xcfgset", -2, &[F::WRITE, F::FAST], At(1), idempotence::xcfgset).with_docs(
        "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]",
        "Sets how much a stream remembers for idempotent adds."),
    Definition::keyed("xidmprecord", 5, &[F::WRITE, F::FAST], At(1), idempotence::xidmprecord)
        .with_docs("key producer iid id", "Remembers an existing entry as an idempotent add."),
    Definition::container("xinfo", "Describes streams, groups and consumers."),
    Definition::keyed("xinfo|stream", -3, &[F::READONLY], At(2), info::describe_stream)
        .with_docs("key [FULL [COUNT count]]", "Describes a stream."),
    Definition::keyed("xinfo|groups", 3, &[F::READONLY], At(2), info::describe_groups).with_docs("key", "Describes a stream's groups."),
    Definition::keyed("xinfo|consumers", 4, &[F::READONLY], At(2), info::describe_consumers)
        .with_docs("key group", "Describes a group's consumers."),
    Definition::help("xinfo|help"),
];
