//! MG.LOCK.

use std::time::Duration;

use penstock_engine::{Locking, Topic, Txn};

use crate::commands::Call;
use crate::commands::error::CommandResult;
use crate::commands::wait::{self, BlockOptions};
use crate::resp::Reply;

pub fn mg_lock(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (store, group, mut args) = call.split_store_and_group()?;
    let owner = args.take_required()?;
    let ttl_ms = args.take_at_least(0, "the lock's ttl must be >= 0")?;
    let timeout = args
        .take_keyword("BLOCK")
        .then(|| wait::parse_timeout(&mut args, txn.now_ms()))
        .transpose()?;
    args.expect_end()?;
    if ttl_ms == 0 {
        call.reply.write_optional(
            txn.unlock_group(store, group, owner)?.as_ref(),
            Reply::write_message_header,
        );
        return Ok(());
    }
    match (txn.lock_group(store, group, owner, ttl_ms)?, timeout) {
        (Locking::Held(header), _) => call.reply.write_message_header(&header),
        (Locking::Busy { until_ms }, Some(timeout)) => {
            let retry_after = Some(Duration::from_millis(until_ms - txn.now_ms()));
            let block = BlockOptions {
                timeout,
                retry_after,
                write_timeout_reply: Reply::write_null,
            };
            return call.block(block, |waker| {
                vec![txn.subscribe(store, Topic::Lock(group), waker)]
            });
        }
        _ => call.reply.write_null(),
    }
    Ok(())
}
