//! TIME and SHUTDOWN, and the commands that tools send to probe for scripts and cluster mode.

use std::time::SystemTime;

use crate::commands::Call;
use crate::commands::args::Keyword;
use crate::commands::error::{CommandError, CommandResult, require};

pub fn get_time(call: &mut Call<'_>) -> CommandResult {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    call.reply.begin_array(2);
    call.reply.write_bulk(now.as_secs().to_string());
    call.reply.write_bulk(now.subsec_micros().to_string());
    Ok(())
}

/// Every write is already in the log, so the options change nothing. Success has no reply.
pub fn request_shutdown(call: &mut Call<'_>) -> CommandResult {
    for option in call.get_args().0 {
        match Keyword::from_argument(option).as_bytes() {
            b"NOSAVE" | b"SAVE" | b"NOW" | b"FORCE" => {}
            b"ABORT" => return Err(CommandError::from_message("No shutdown in progress.")),
            _ => return Err(CommandError::invalid_syntax()),
        }
    }
    call.session.is_quitting = true;
    call.server.request_stop();
    Ok(())
}

pub fn flush_scripts(call: &mut Call<'_>) -> CommandResult {
    acknowledge_flush(call, "SCRIPT FLUSH only support SYNC|ASYNC option")
}

pub fn flush_functions(call: &mut Call<'_>) -> CommandResult {
    acknowledge_flush(call, "FUNCTION FLUSH only supports SYNC|ASYNC option")
}

fn acknowledge_flush(call: &mut Call<'_>, option_error: &str) -> CommandResult {
    require(call.get_args().is_flush_mode(), option_error)?;
    call.reply.write_ok();
    Ok(())
}

pub fn reject_cluster_command(_: &mut Call<'_>) -> CommandResult {
    Err(CommandError::from_message(
        "This instance has cluster support disabled",
    ))
}
