//! The rows of the command table for the section "Keys".

use super::expiry::{FROM_EPOCH, FROM_NOW, MILLIS, SECONDS};
use super::{copy, expiry, keyspace, single};
use crate::commands::client::tracking;
use crate::commands::definition::{Definition, Family};
use crate::commands::spec::Flags as F;
use crate::commands::spec::Keys::{AllArguments, At, Everything, FirstTwo, KeyIndex};

pub static FAMILY: Family = Family {
    title: "Keys",
    group: "generic",
    definitions: DEFINITIONS,
};

#[rustfmt::skip]
static DEFINITIONS: &[Definition] = &[
    Definition::keyed("del", -2, &[F::WRITE], AllArguments, single::del).with_docs("key [key ...]", "Deletes keys."),
    Definition::keyed("unlink", -2, &[F::WRITE, F::FAST], AllArguments, single::del).with_docs("key [key ...]", "The same as DEL."),
    Definition::keyed("exists", -2, &[F::READONLY, F::FAST], AllArguments, single::exists)
        .with_docs("key [key ...]", "Counts the keys that exist."),
    Definition::keyed("touch", -2, &[F::READONLY, F::FAST], AllArguments, single::exists)
        .with_docs("key [key ...]", "The same as EXISTS: keys have no access time."),
    Definition::keyed("type", 2, &[F::READONLY, F::FAST], At(1), single::get_type).with_docs("key", "Returns what a key holds."),
    Definition::keyed("copy", -3, &[F::WRITE], FirstTwo, copy::copy)
        .with_docs("source destination [DB index] [REPLACE]", "Copies a stream of up to 64 MiB, with its groups and settings."),
    Definition::keyed("rename", 3, &[F::WRITE], FirstTwo, single::rename)
        .with_docs("key newkey", "Renames a key, replacing any of the new name."),
    Definition::keyed("renamenx", 3, &[F::WRITE, F::FAST], FirstTwo, single::renamenx)
        .with_docs("key newkey", "Renames a key, unless the new name is taken."),
    Definition::keyed("expire", -3, &[F::WRITE, F::FAST], At(1), expiry::set_expiry::<SECONDS, FROM_NOW>)
        .with_docs("key seconds [NX | XX | GT | LT]", "Deletes a key after some seconds."),
    Definition::keyed("pexpire", -3, &[F::WRITE, F::FAST], At(1), expiry::set_expiry::<MILLIS, FROM_NOW>)
        .with_docs("key ms [NX | XX | GT | LT]", "Deletes a key after some milliseconds."),
    Definition::keyed("expireat", -3, &[F::WRITE, F::FAST], At(1), expiry::set_expiry::<SECONDS, FROM_EPOCH>)
        .with_docs("key unix-seconds [NX | XX | GT | LT]", "Deletes a key at a time in seconds."),
    Definition::keyed("pexpireat", -3, &[F::WRITE, F::FAST], At(1), expiry::set_expiry::<MILLIS, FROM_EPOCH>)
        .with_docs("key unix-ms [NX | XX | GT | LT]", "Deletes a key at a time in milliseconds."),
    Definition::keyed("ttl", 2, &[F::READONLY, F::FAST], At(1), expiry::get_expiry::<SECONDS, FROM_NOW>)
        .with_docs("key", "Returns the seconds until a key expires."),
    Definition::keyed("pttl", 2, &[F::READONLY, F::FAST], At(1), expiry::get_expiry::<MILLIS, FROM_NOW>)
        .with_docs("key", "Returns the milliseconds until a key expires."),
    Definition::keyed("expiretime", 2, &[F::READONLY, F::FAST], At(1), expiry::get_expiry::<SECONDS, FROM_EPOCH>)
        .with_docs("key", "Returns when a key expires, in seconds."),
    Definition::keyed("pexpiretime", 2, &[F::READONLY, F::FAST], At(1), expiry::get_expiry::<MILLIS, FROM_EPOCH>)
        .with_docs("key", "Returns when a key expires, in milliseconds."),
    Definition::keyed("persist", 2, &[F::WRITE, F::FAST], At(1), expiry::persist).with_docs("key", "Removes a key's expiry."),
    Definition::keyed("scan", -2, &[F::READONLY], KeyIndex, keyspace::scan)
        .with_docs("cursor [MATCH pattern] [COUNT count] [TYPE type]", "Returns the next page of keys."),
    Definition::keyed("keys", 2, &[F::READONLY], KeyIndex, keyspace::list_keys).with_docs("pattern", "Returns all keys that match."),
    Definition::keyed("dbsize", 1, &[F::READONLY, F::FAST], Everything, keyspace::dbsize)
        .with_docs("", "Returns the number of keys in the database."),
    Definition::keyed("flushdb", -1, &[F::WRITE], Everything, tracking::flush_database)
        .with_docs("[ASYNC | SYNC]", "Deletes every key of the database."),
    Definition::keyed("flushall", -1, &[F::WRITE], Everything, tracking::flush_all_databases)
        .with_docs("[ASYNC | SYNC]", "Deletes every key of every database."),
    Definition::container("memory", "Reports on memory."),
    Definition::keyed("memory|usage", -3, &[F::READONLY], At(2), single::estimate_memory_usage)
        .with_docs("key [SAMPLES count]", "Estimates the heap that a key takes. Its entries are on disk, and not counted."),
    Definition::help("memory|help"),
];
