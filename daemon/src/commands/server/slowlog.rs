//! SLOWLOG GET, LEN and RESET.

use crate::commands::Call;
use crate::commands::error::{CommandResult, require};
use crate::resp::Reply;

pub fn list_entries(call: &mut Call<'_>) -> CommandResult {
    const INVALID_COUNT: &str = "count should be greater than or equal to -1";
    let mut args = call.get_args();
    let count = match args.len() {
        0 => 10,
        1 => args.take_integer_or(INVALID_COUNT)?,
        _ => return Err(call.create_subcommand_error()),
    };
    require(count >= -1, INVALID_COUNT)?;
    let entries = call
        .server
        .slowlog
        .list_newest(count.try_into().unwrap_or(usize::MAX));
    call.reply.write_list(entries, |reply, entry| {
        reply.begin_array(6);
        reply.write_integer(entry.id);
        reply.write_integer(entry.unix_seconds);
        reply.write_integer(entry.duration.as_micros());
        reply.write_list(entry.arguments, Reply::write_bulk);
        reply.write_bulk(entry.peer);
        reply.write_bulk(entry.client_name);
    });
    Ok(())
}

pub fn count_entries(call: &mut Call<'_>) -> CommandResult {
    call.reply
        .write_integer(call.server.slowlog.count_entries());
    Ok(())
}

pub fn clear_entries(call: &mut Call<'_>) -> CommandResult {
    call.server.slowlog.clear();
    call.reply.write_ok();
    Ok(())
}
