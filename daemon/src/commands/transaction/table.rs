//! The rows of the command table for the section "Transactions".

use super::handlers;
use crate::commands::definition::{Definition, Family};
use crate::commands::spec::Flags as F;
use crate::commands::spec::Keys::AllArguments;

pub static FAMILY: Family = Family {
    title: "Transactions",
    group: "transactions",
    definitions: DEFINITIONS,
};

#[rustfmt::skip]
static DEFINITIONS: &[Definition] = &[
    Definition::local("multi", 1, &[F::FAST, F::IMMEDIATE], handlers::multi).with_docs("", "Starts to queue commands."),
    Definition::transaction("exec", 1, &[F::RUNS_TRANSACTION, F::SKIP_SLOWLOG, F::IMMEDIATE])
        .with_docs("", "Runs the queued commands in isolation. After a crash, all of them have happened or none."),
    Definition::local("discard", 1, &[F::FAST, F::IMMEDIATE], handlers::discard).with_docs("", "Drops the queued commands."),
    Definition::keyed("watch", -2, &[F::FAST, F::IMMEDIATE], AllArguments, handlers::watch)
        .with_docs("key [key ...]", "Cancels the next EXEC if one of the keys changes first."),
    Definition::local("unwatch", 1, &[F::FAST], handlers::unwatch).with_docs("", "Forgets the watched keys."),
];
