//! The rows of the command table for the section "Message groups".

use super::{add, dump, lock, read, update};
use crate::commands::definition::{Definition, Family};
use crate::commands::spec::Flags as F;
use crate::commands::spec::Keys::At;

pub static FAMILY: Family = Family {
    title: "Message groups",
    group: "msgstore",
    definitions: DEFINITIONS,
};

#[rustfmt::skip]
static DEFINITIONS: &[Definition] = &[
    Definition::keyed("mg.add", -7, &[F::WRITE, F::FAST, F::BATCH], At(1), add::mg_add).with_docs(
        "store group (* | id) [SEQ n] [SIZE n] [DUE ms | DUEAT unix-ms | IDLE ms] [(INTO stream [EACH | ORDERED] | \
         DROP) [KEEP ms]] [IF version] FIELDS field value [field value ...]",
        "Adds a message to a group. With a target, the server releases the group at its SIZE or deadline."),
    Definition::keyed("mg.get", -3, &[F::READONLY], At(1), read::mg_get).with_docs(
        "store group [IDS count id [id ...] | AFTER cursor] [COUNT count] [MAXSIZE bytes] [FULL]",
        "Returns a group's header, a cursor and its messages in order of arrival. FULL adds its deadline and target."),
    Definition::keyed("mg.set", -3, &[F::WRITE, F::FAST], At(1), update::mg_set).with_docs(
        "store group [COMPLETE] [CONDITION text | NOCONDITION] [LASTSEQ n] [DUE ms | DUEAT unix-ms | IDLE ms] [IF \
         version]",
        "Changes a group's header or moves its deadline."),
    Definition::keyed("mg.del", -4, &[F::WRITE], At(1), update::mg_del).with_docs(
        "store group (IDS count id [id ...] | FIRST count | ALL | GROUP) [RETURN] [IF version]",
        "Removes messages, or the whole group."),
    Definition::keyed("mg.list", -2, &[F::READONLY], At(1), read::mg_list).with_docs(
        "store [BY (CREATED | MODIFIED)] [OLDER ms] [AFTER cursor] [COUNT count] [FULL]",
        "Returns a store's totals, a cursor and its groups' headers, oldest first. FULL adds deadlines and targets."),
    Definition::keyed("mg.release", -3, &[F::WRITE], At(1), add::mg_release).with_docs(
        "store group [(INTO stream [EACH | ORDERED] | DROP) [KEEP ms]] [IF version]",
        "Releases a group now."),
    Definition::keyed("mg.lock", -5, &[F::WRITE, F::BLOCKING], At(1), lock::mg_lock)
        .with_docs("store group owner ttl-ms [BLOCK ms]", "Takes or renews a group's advisory lock. A ttl of 0 gives it up."),
    Definition::keyed("mg.dump", -2, &[F::READONLY], At(1), dump::mg_dump)
        .with_docs("store [cursor]", "Returns a page of a store as opaque items for MG.RESTORE."),
    Definition::keyed("mg.restore", -3, &[F::WRITE], At(1), dump::mg_restore).with_docs(
        "store (BEGIN marker last-version | ITEM item | END)",
        "Builds a store from the items of MG.DUMP. Its timers start at END."),
];
