//! The rows of the command table for the section "Connections".

use super::{admin, connection, hello, identity, modes, tracking};
use crate::commands::definition::{Definition, Family};
use crate::commands::spec::Flags as F;

pub static FAMILY: Family = Family {
    title: "Connections",
    group: "connection",
    definitions: DEFINITIONS,
};

#[rustfmt::skip]
static DEFINITIONS: &[Definition] = &[
    Definition::local("hello", -1, &[F::FAST, F::NO_AUTH, F::SKIP_SLOWLOG], hello::handle_hello)
        .with_docs("[(2 | 3) [AUTH user password] [SETNAME name]]", "Chooses RESP2 or RESP3, and describes the server."),
    Definition::local("auth", -2, &[F::FAST, F::NO_AUTH, F::SKIP_SLOWLOG], hello::handle_auth)
        .with_docs("[user] password", "Gives the password. The one user is default."),
    Definition::local("ping", -1, &[F::FAST], connection::handle_ping).with_docs("[message]", "Returns PONG, or the message."),
    Definition::local("echo", 2, &[F::FAST], connection::handle_echo).with_docs("message", "Returns the message."),
    Definition::local("select", 2, &[F::SELECTS_DATABASE, F::FAST], connection::select_database).with_docs("index", "Chooses one of the 16 databases."),
    Definition::local("reset", 1, &[F::FAST, F::NO_AUTH, F::IMMEDIATE], connection::reset_session).with_docs("", "Makes the connection as new."),
    Definition::local("quit", -1, &[F::FAST, F::NO_AUTH, F::IMMEDIATE], connection::handle_quit).with_docs("", "Closes the connection."),
    Definition::container("client", "Names, lists and interrupts clients."),
    Definition::local("client|id", 2, &[], identity::get_id).with_docs("", "Returns the connection's ID."),
    Definition::local("client|setname", 3, &[], identity::set_name).with_docs("name", "Names the connection."),
    Definition::local("client|getname", 2, &[], identity::get_name).with_docs("", "Returns the connection's name."),
    Definition::local("client|setinfo", 4, &[], identity::set_library_info).with_docs("(LIB-NAME | LIB-VER) value", "Notes the client library."),
    Definition::local("client|info", 2, &[F::REPORT], admin::describe_own_client).with_docs("", "Describes the connection."),
    Definition::local("client|list", -2, &[F::ADMIN, F::REPORT], admin::list_clients)
        .with_docs("[TYPE type | ID id [id ...]]", "Describes all connections."),
    Definition::local("client|kill", -3, &[F::ADMIN], admin::kill_clients).with_docs(
        "(address | (ID | ADDR | LADDR | USER | TYPE | MAXAGE | SKIPME) value ...)",
        "Closes the connections that match."),
    Definition::local("client|unblock", -3, &[F::ADMIN], admin::unblock_client)
        .with_docs("id [TIMEOUT | ERROR]", "Ends another client's blocking command."),
    Definition::local("client|reply", 3, &[F::NO_MULTI], modes::set_reply_mode)
        .with_docs("(ON | OFF | SKIP)", "Turns replies on or off, or drops the next one."),
    Definition::local("client|no-evict", 3, &[F::ADMIN], modes::set_no_evict)
        .with_docs("(ON | OFF)", "Exempts the connection from being closed to free client memory."),
    Definition::local("client|no-touch", 3, &[], modes::set_no_touch)
        .with_docs("(ON | OFF)", "Sets the connection's no-touch flag. Keys have no access time either way."),
    Definition::local("client|tracking", -3, &[], tracking::set_tracking).with_docs(
        "(ON | OFF) [REDIRECT id] [BCAST [PREFIX prefix ...] | OPTIN | OPTOUT] [NOLOOP]",
        "Turns on or off the RESP3 pushes that invalidate a client-side cache."),
    Definition::local("client|caching", 3, &[], tracking::set_caching)
        .with_docs("(YES | NO)", "Tracks the keys of the next command or transaction under OPTIN, or skips them under OPTOUT."),
    Definition::local("client|trackinginfo", 2, &[], tracking::describe_tracking)
        .with_docs("", "Returns the connection's tracking flags, redirect and prefixes."),
    Definition::local("client|getredir", 2, &[], tracking::get_redirect)
        .with_docs("", "Returns the ID that invalidations are redirected to: 0 for none, -1 with tracking off."),
    Definition::help("client|help"),
];
