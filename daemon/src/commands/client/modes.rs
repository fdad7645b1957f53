//! CLIENT REPLY, NO-EVICT and NO-TOUCH: switches of one connection.

use crate::commands::Call;
use crate::commands::args::Keyword;
use crate::commands::error::{CommandError, CommandResult};
use crate::commands::session::ReplyMode;

pub fn set_reply_mode(call: &mut Call<'_>) -> CommandResult {
    call.session.reply_mode =
        match Keyword::from_argument(call.get_args().take_required()?).as_bytes() {
            b"ON" => ReplyMode::On,
            b"OFF" => ReplyMode::Off,
            b"SKIP" if call.session.reply_mode == ReplyMode::Off => ReplyMode::Off,
            b"SKIP" => ReplyMode::SkipNext,
            _ => return Err(CommandError::invalid_syntax()),
        };
    call.reply.write_ok();
    Ok(())
}

pub fn set_no_evict(call: &mut Call<'_>) -> CommandResult {
    call.session.client.activity.lock().no_evict = parse_switch(call)?;
    call.reply.write_ok();
    Ok(())
}

/// Penstock keeps no access times, so the flag shows in CLIENT LIST and every read already honours it.
pub fn set_no_touch(call: &mut Call<'_>) -> CommandResult {
    call.session.client.activity.lock().no_touch = parse_switch(call)?;
    call.reply.write_ok();
    Ok(())
}

fn parse_switch(call: &Call<'_>) -> CommandResult<bool> {
    match Keyword::from_argument(call.get_args().take_required()?).as_bytes() {
        b"ON" => Ok(true),
        b"OFF" => Ok(false),
        _ => Err(CommandError::invalid_syntax()),
    }
}
