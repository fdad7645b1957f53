//! The checks that come before any handler, in Redis's order: the name, the number of arguments,
//! the password, and whether MULTI is queueing.

use super::error::{ErrorCode, ErrorReply, QUOTED_BYTES};
use super::session::Watches;
use super::{Command, Flags, Session};
use crate::server::Server;

/// Redis's commands for what Penstock does not store, which get an error that says so.
const OTHER_TYPES: &str = "append blmove blmpop blpop brpop brpoplpush bzpopmax bzpopmin decr decrby \
    eval evalsha fcall get getdel getex getset hdel hexists hget hgetall hincrby hkeys hlen hmget \
    hmset hscan hset hsetnx hvals incr incrby lindex llen lmove lpop lpush lrange lrem lset ltrim \
    mget mset pfadd psetex psubscribe publish rpop rpoplpush rpush sadd scard set setex setnx \
    sismember smembers spop spublish srem sscan ssubscribe strlen subscribe zadd zcard zcount \
    zincrby zpopmax zpopmin zrange zrangebyscore zrem zremrangebyscore zrevrange zscan zscore";

pub enum Admission {
    Run(&'static Command),
    Queued,
    Rejected(Option<&'static Command>, ErrorReply),
    /// A web page can make a browser post to a local port, with commands in the body.
    Http,
}

#[inline]
pub fn admit_request(arguments: &[&[u8]], session: &mut Session, server: &Server) -> Admission {
    // Pipelines repeat one command, and comparing is quicker than hashing.
    let is_repeated = |last: &&Command| arguments[0].eq_ignore_ascii_case(last.name.as_bytes());
    let named = session
        .last_command
        .filter(is_repeated)
        .or_else(|| session.registry.find_command(arguments[0]));
    session.begin_request(named);
    let Some(command) = named.and_then(|named| session.registry.resolve_command(named, arguments))
    else {
        if is_http(arguments) {
            return Admission::Http;
        }
        record_unknown(named, arguments, session, server);
        return reject_request(None, describe_unknown(named, arguments), session);
    };
    session.last_command = Some(command);
    let error = match &mut session.multi {
        _ if !command.accepts_argument_count(arguments.len()) => {
            ErrorReply::wrong_arity(command.name)
        }
        _ if !session.is_authenticated && !command.flags.contains(Flags::NO_AUTH) => {
            ErrorReply::new(ErrorCode::NoAuth, "Authentication required.", &[])
        }
        Some(queue) if !command.flags.contains(Flags::IMMEDIATE) => {
            match queue.push(command, arguments, server.settings.limits.max_multi_size.0) {
                Ok(()) => return Admission::Queued,
                Err(error) => error,
            }
        }
        _ => return Admission::Run(command),
    };
    reject_request(Some(command), error, session)
}

/// `named` is the command that the first argument names, if any.
#[cold]
fn describe_unknown(named: Option<&Command>, arguments: &[&[u8]]) -> ErrorReply {
    match (named, arguments) {
        (Some(parent), [_, name, ..]) if parent.has_subcommands() => {
            let template = "unknown subcommand '{}'. Try {} HELP.";
            ErrorReply::new(
                ErrorCode::Generic,
                template,
                &[
                    truncate_for_quoting(name),
                    parent.name.to_uppercase().as_bytes(),
                ],
            )
        }
        _ => describe_unknown_command(arguments),
    }
}

#[cold]
fn reject_request(
    command: Option<&'static Command>,
    mut error: ErrorReply,
    session: &mut Session,
) -> Admission {
    if command.is_some_and(|command| command.flags.contains(Flags::RUNS_TRANSACTION)) {
        (session.multi, session.watches) = (None, Watches::default());
        let reason = match error.code {
            ErrorCode::Generic => error.message,
            code => [code.as_str().as_bytes(), b" ", &error.message].concat(),
        };
        error = ErrorReply::new(
            ErrorCode::ExecAbort,
            "Transaction discarded because of: {}",
            &[&reason],
        );
    } else if let Some(queue) = &mut session.multi {
        queue.abort();
    }
    Admission::Rejected(command, error)
}

/// Only authenticated clients are recorded, so that a stranger cannot write to the log or use up the metric's names.
#[cold]
fn record_unknown(
    named: Option<&Command>,
    arguments: &[&[u8]],
    session: &Session,
    server: &Server,
) {
    if session.is_authenticated {
        let part_count = if named.is_some_and(Command::has_subcommands) {
            2
        } else {
            1
        };
        server
            .clients
            .unknown_commands
            .record(&arguments[..part_count], &session.client.origin.peer);
    }
}

#[cold]
fn describe_unknown_command(arguments: &[&[u8]]) -> ErrorReply {
    let mut error = ErrorReply::new(
        ErrorCode::Generic,
        "unknown command '{}'",
        &[truncate_for_quoting(arguments[0])],
    );
    if OTHER_TYPES
        .split(' ')
        .any(|name| arguments[0].eq_ignore_ascii_case(name.as_bytes()))
    {
        let note = ": Penstock stores streams, and has no other data types, pub/sub or scripts";
        error.message.extend_from_slice(note.as_bytes());
    } else if arguments.len() > 1 {
        error
            .message
            .extend_from_slice(b", with args beginning with: ");
        let end = error.message.len() + QUOTED_BYTES;
        for argument in &arguments[1..] {
            let Some(remaining_bytes @ 1..) = end.checked_sub(error.message.len()) else {
                break;
            };
            let start = &argument[..argument.len().min(remaining_bytes)];
            error
                .message
                .extend(ErrorReply::new(ErrorCode::Generic, "'{}' ", &[start]).message);
        }
    }
    error
}

fn truncate_for_quoting(argument: &[u8]) -> &[u8] {
    &argument[..argument.len().min(QUOTED_BYTES)]
}

fn is_http(arguments: &[&[u8]]) -> bool {
    let is_request_line = matches!(arguments, [_, _, version] if version.starts_with(b"HTTP/"));
    is_request_line
        || [&b"POST"[..], b"Host:"]
            .iter()
            .any(|name| arguments[0].eq_ignore_ascii_case(name))
}
