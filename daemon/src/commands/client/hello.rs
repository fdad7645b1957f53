//! HELLO and AUTH.

use super::identity;
use crate::commands::Call;
use crate::commands::args::Keyword;
use crate::commands::error::{CommandError, CommandResult, ErrorCode};
use crate::commands::server::info::REDIS_VERSION;
use crate::resp::Protocol;

/// The only user.
pub const DEFAULT_USER: &[u8] = b"default";

pub fn handle_auth(call: &mut Call<'_>) -> CommandResult {
    match *call.get_args().0 {
        [_] if !call.server.settings.security.has_password() => {
            return Err(CommandError::from_message(
                "AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ));
        }
        [password] => authenticate(call, DEFAULT_USER, password)?,
        [user, password] => authenticate(call, user, password)?,
        _ => return Err(CommandError::invalid_syntax()),
    }
    call.reply.write_ok();
    Ok(())
}

fn authenticate(call: &mut Call<'_>, user: &[u8], candidate: &[u8]) -> CommandResult {
    let password = call.server.credentials.get_password();
    if user != DEFAULT_USER || password.is_some_and(|password| !password.matches(candidate)) {
        return Err(CommandError::with_code(
            ErrorCode::WrongPassword,
            "invalid username-password pair or user is disabled.",
        ));
    }
    call.session.is_authenticated = true;
    Ok(())
}

pub fn handle_hello(call: &mut Call<'_>) -> CommandResult {
    let mut args = call.get_args();
    let mut protocol = call.reply.get_protocol();
    if !args.is_empty() {
        protocol =
            match args.take_integer_or("Protocol version is not an integer or out of range")? {
                2 => Protocol::Resp2,
                3 => Protocol::Resp3,
                _ => {
                    return Err(CommandError::with_code(
                        ErrorCode::NoProtocol,
                        "unsupported protocol version",
                    ));
                }
            };
    }
    let mut credentials = None;
    let mut name = None;
    while let Some(option) = args.take_optional() {
        match (Keyword::from_argument(option).as_bytes(), args.len()) {
            (b"AUTH", 2..) => credentials = Some((args.take_required()?, args.take_required()?)),
            (b"SETNAME", 1..) => name = Some(identity::parse_client_name(args.take_required()?)?),
            _ => {
                return Err(CommandError::from_template(
                    "Syntax error in HELLO option '{}'",
                    &[option],
                ));
            }
        }
    }
    if let Some((user, password)) = credentials {
        authenticate(call, user, password)?;
    }
    if !call.session.is_authenticated {
        return Err(CommandError::with_code(
            ErrorCode::NoAuth,
            "HELLO must be called with the client already authenticated, otherwise the HELLO \
             <proto> AUTH <user> <pass> option can be used to authenticate the client and select \
             the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        call.session.client.activity.lock().name = name;
    }
    let reply = &mut *call.reply;
    reply.set_protocol(protocol);
    reply.begin_map(7);
    // Clients choose features by these two, so they name what Penstock speaks.
    reply.write_field("server").write_bulk("redis");
    reply.write_field("version").write_bulk(REDIS_VERSION);
    reply.write_field("proto").write_integer(protocol as u8);
    reply
        .write_field("id")
        .write_integer(call.session.client.id);
    reply.write_field("mode").write_bulk("standalone");
    reply.write_field("role").write_bulk("master");
    reply.write_field("modules").begin_array(0);
    Ok(())
}
