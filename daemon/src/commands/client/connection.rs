//! PING, ECHO, SELECT, RESET and QUIT.

use std::sync::Arc;

use crate::commands::args::parse_database;
use crate::commands::error::CommandResult;
use crate::commands::session::ReplyMode;
use crate::commands::{Call, Session};
use crate::resp::Protocol;

pub fn handle_ping(call: &mut Call<'_>) -> CommandResult {
    match call.get_args().0 {
        [] => call.reply.write_status("PONG"),
        [message] => call.reply.write_bulk(message),
        _ => return Err(call.create_arity_error()),
    }
    Ok(())
}

pub fn handle_echo(call: &mut Call<'_>) -> CommandResult {
    call.reply.write_bulk(call.get_args().take_required()?);
    Ok(())
}

pub fn select_database(call: &mut Call<'_>) -> CommandResult {
    call.session.db = parse_database(call.get_args().take_required()?)?;
    call.reply.write_ok();
    Ok(())
}

pub fn reset_session(call: &mut Call<'_>) -> CommandResult {
    let is_reply_skipped = call.session.reply_mode == ReplyMode::SkipCurrent;
    *call.session = Session::new(
        Arc::clone(&call.session.client),
        call.server,
        call.session.registry,
    );
    if is_reply_skipped {
        call.session.reply_mode = ReplyMode::SkipCurrent;
    }
    let mut activity = call.session.client.activity.lock();
    activity.name = None;
    activity.no_evict = false;
    activity.no_touch = false;
    call.reply.set_protocol(Protocol::Resp2);
    call.reply.write_status("RESET");
    Ok(())
}

pub fn handle_quit(call: &mut Call<'_>) -> CommandResult {
    call.session.is_quitting = true;
    call.reply.write_ok();
    Ok(())
}
