//! Blocking is a retry. A handler that finds nothing subscribes to its keys and halts; a wake-up
//! is a hint to run it again, with its deadline kept.

use std::task::Waker;
use std::time::{Duration, Instant};

use penstock_engine::Subscription;

use super::Call;
use super::args::Args;
use super::error::{CommandError, CommandResult, require};
use super::session::Wait;
use crate::resp::Reply;

/// How a command is to block.
pub struct BlockOptions {
    /// Zero waits for ever.
    pub timeout: Duration,
    /// When time alone will give the command something to do.
    pub retry_after: Option<Duration>,
    pub write_timeout_reply: fn(&mut Reply),
}

/// The argument of BLOCK.
pub fn parse_timeout(args: &mut Args<'_>, now_ms: u64) -> CommandResult<Duration> {
    let ms = args.take_integer_or("timeout is not an integer or out of range")?;
    require(ms >= 0, "timeout is negative")?;
    require(
        ms.checked_add_unsigned(now_ms).is_some(),
        "timeout is out of range",
    )?;
    Ok(Duration::from_millis(ms.unsigned_abs()))
}

impl Call<'_> {
    /// Ends a handler that found nothing. It must still hold its keys, so that no change falls
    /// between its look and its subscription. `subscribe` is called the first time only, which
    /// keeps the client's place in the queue.
    pub(super) fn block(
        &mut self,
        block: BlockOptions,
        subscribe: impl FnOnce(&Waker) -> Vec<Subscription>,
    ) -> CommandResult {
        let now = Instant::now();
        let session = &mut *self.session;
        if self.is_in_exec
            || session
                .wait
                .as_ref()
                .is_some_and(|wait| wait.has_timed_out(now))
        {
            (block.write_timeout_reply)(self.reply);
            return Ok(());
        }
        let wait = session.wait.get_or_insert_with(|| {
            Box::new(Wait {
                since: now,
                positions: Vec::new(),
                deadline: now
                    .checked_add(block.timeout)
                    .filter(|_| !block.timeout.is_zero()),
                retry_at: None,
                subscriptions: subscribe(&session.client.waker),
                write_timeout_reply: block.write_timeout_reply,
            })
        });
        wait.retry_at = block.retry_after.and_then(|delay| now.checked_add(delay));
        wait.subscriptions.iter().for_each(Subscription::rearm);
        Err(CommandError::Blocked)
    }
}
