//! The rows of the command table for the section "Server".

use super::{config, control, info, introspect, replication, slowlog};
use crate::commands::definition::{Definition, Family};
use crate::commands::spec::Flags as F;
use crate::commands::spec::Keys::None;

pub static FAMILY: Family = Family {
    title: "Server",
    group: "server",
    definitions: DEFINITIONS,
};

#[rustfmt::skip]
static DEFINITIONS: &[Definition] = &[
    Definition::keyed("info", -1, &[F::REPORT], None, info::handle_info)
        .with_docs("[section ...]", "Returns facts and figures about the server."),
    Definition::local("time", 1, &[F::FAST], control::get_time).with_docs("", "Returns the server's clock."),
    Definition::local("role", 1, &[F::FAST], replication::get_role).with_docs("", "Returns master, with no replicas."),
    Definition::local("wait", 3, &[F::BLOCKING], replication::wait_for_replicas)
        .with_docs("numreplicas timeout-ms", "Returns 0, as there are no replicas: after the timeout, if any were asked for."),
    Definition::local("waitaof", 4, &[F::BLOCKING], replication::wait_for_sync).with_docs(
        "numlocal numreplicas timeout-ms",
        "With numlocal 1, returns once the connection's writes are synced to disk, under any appendfsync."),
    Definition::local("shutdown", -1, &[F::ADMIN, F::NO_MULTI], control::request_shutdown)
        .with_docs("[NOSAVE | SAVE] [NOW] [FORCE]", "Finishes what is in flight, and exits."),
    Definition::container("config", "Shows and changes settings."),
    Definition::local("config|get", -3, &[F::ADMIN], config::get_settings)
        .with_docs("pattern [pattern ...]", "Returns the settings that match, but never the password."),
    Definition::local("config|set", -4, &[F::ADMIN, F::SKIP_SLOWLOG], config::set_settings).with_docs(
        "name value [name value ...]",
        "Changes the slowlog and stream settings. Given its current path, reloads a TLS or password file."),
    Definition::local("config|resetstat", 2, &[F::ADMIN, F::REPORT], config::reset_stats)
        .with_docs("", "Resets the counts of commands, errors and traffic."),
    Definition::help("config|help"),
    Definition::container("slowlog", "Shows commands that ran slowly."),
    Definition::local("slowlog|get", -2, &[F::ADMIN], slowlog::list_entries).with_docs("[count]", "Returns the latest slow commands."),
    Definition::local("slowlog|len", 2, &[F::ADMIN], slowlog::count_entries).with_docs("", "Counts the slow commands that are kept."),
    Definition::local("slowlog|reset", 2, &[F::ADMIN], slowlog::clear_entries).with_docs("", "Forgets the slow commands."),
    Definition::help("slowlog|help"),
    Definition::local("command", -1, &[F::HAS_SUBCOMMANDS], introspect::describe_commands).with_docs("", "Describes all commands."),
    Definition::local("command|count", 2, &[], introspect::count_commands).with_docs("", "Counts the commands."),
    Definition::local("command|list", -2, &[], introspect::list_commands)
        .with_docs("[FILTERBY PATTERN pattern]", "Returns the names of commands."),
    Definition::local("command|info", -2, &[], introspect::describe_commands)
        .with_docs("[name ...]", "Returns the arity, flags and key positions of commands."),
    Definition::local("command|docs", -2, &[], introspect::get_docs).with_docs("[name ...]", "Returns the summaries of commands."),
    Definition::local("command|getkeys", -3, &[], introspect::get_keys)
        .with_docs("name [argument ...]", "Picks out the keys of a request."),
    Definition::help("command|help"),
    Definition::container("script", "Penstock runs no scripts."),
    Definition::local("script|flush", -2, &[], control::flush_scripts)
        .with_docs("[ASYNC | SYNC]", "Returns OK: there are no scripts to flush."),
    Definition::help("script|help"),
    Definition::container("function", "Penstock runs no functions."),
    Definition::local("function|flush", -2, &[], control::flush_functions)
        .with_docs("[ASYNC | SYNC]", "Returns OK: there are no functions to flush."),
    Definition::help("function|help"),
    Definition::local("cluster", -2, &[], control::reject_cluster_command)
        .with_docs("subcommand", "Returns an error that says that this is no cluster."),
];
