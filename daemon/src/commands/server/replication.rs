//! ROLE, WAIT and WAITAOF, as a primary without replicas answers them.

use std::mem;
use std::time::Duration;

use crate::commands::Call;
use crate::commands::error::{CommandError, CommandResult, require};
use crate::commands::wait::{self, BlockOptions};
use crate::config::AppendFsync;
use crate::resp::Reply;

pub fn get_role(call: &mut Call<'_>) -> CommandResult {
    call.reply.begin_array(3);
    call.reply.write_bulk("master");
    call.reply.write_integer(0);
    call.reply.begin_array(0);
    Ok(())
}

pub fn wait_for_replicas(call: &mut Call<'_>) -> CommandResult {
    let mut args = call.get_args();
    let replica_count = args.take_integer()?;
    let timeout = wait::parse_timeout(&mut args, call.server.engine.now_ms())?;
    reply_after_replicas(call, replica_count, timeout, |reply| reply.write_integer(0))
}

pub fn wait_for_sync(call: &mut Call<'_>) -> CommandResult {
    const NEGATIVE_REPLICA_COUNT: &str = "value is out of range, must be positive";
    let mut args = call.get_args();
    let local_count = args.take_integer()?;
    require(
        matches!(local_count, 0 | 1),
        "value is out of range, value must between 0 and 1",
    )?;
    let replica_count = args.take_integer_or(NEGATIVE_REPLICA_COUNT)?;
    require(replica_count >= 0, NEGATIVE_REPLICA_COUNT)?;
    let timeout = wait::parse_timeout(&mut args, call.server.engine.now_ms())?;
    let is_synced = match call.server.settings.appendfsync {
        // Replies leave in order, and each write's reply waits for its sync.
        AppendFsync::Always => true,
        // No sync is made: none was asked for, or the transaction's own writes are not staged yet.
        _ if local_count == 0 || call.is_in_exec => false,
        _ => sync_on_worker(call).map(|()| true)?,
    };
    let write_reply = if is_synced {
        write_sync_counts::<1>
    } else {
        write_sync_counts::<0>
    };
    reply_after_replicas(call, replica_count, timeout, write_reply)
}

/// Stalls on the first run, so that the second is on a worker, which may wait for the disk.
fn sync_on_worker(call: &mut Call<'_>) -> CommandResult {
    if !mem::take(&mut call.session.is_sync_offloaded) {
        call.session.is_sync_offloaded = true;
        return Err(CommandError::WouldBlock);
    }
    Ok(call
        .server
        .engine
        .sync()
        .map_err(penstock_engine::Error::from)?)
}

fn write_sync_counts<const LOCAL_COUNT: u8>(reply: &mut Reply) {
    reply.write_list([LOCAL_COUNT, 0], Reply::write_integer);
}

/// No replica ever acknowledges, so asking for one blocks until `timeout`.
fn reply_after_replicas(
    call: &mut Call<'_>,
    replica_count: i64,
    timeout: Duration,
    write_reply: fn(&mut Reply),
) -> CommandResult {
    if replica_count <= 0 {
        write_reply(call.reply);
        return Ok(());
    }
    call.block(
        BlockOptions {
            timeout,
            retry_after: None,
            write_timeout_reply: write_reply,
        },
        |_| Vec::new(),
    )
}
