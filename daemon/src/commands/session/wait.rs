//! The state of a blocked command, which lasts across its retries.

use std::time::Instant;

use penstock_engine::{ReadFrom, Subscription};

use crate::commands::error::{CommandError, CommandResult, ErrorCode};
use crate::resp::Reply;
use crate::server::Unblock;

pub struct Wait {
    pub since: Instant,
    /// Where a read began, so that `$` means the same at each retry.
    pub positions: Vec<ReadFrom>,
    pub deadline: Option<Instant>,
    pub retry_at: Option<Instant>,
    pub subscriptions: Vec<Subscription>,
    pub write_timeout_reply: fn(&mut Reply),
}

impl Wait {
    pub fn get_next_deadline(&self) -> Option<Instant> {
        self.deadline.into_iter().chain(self.retry_at).min()
    }

    pub fn should_retry(&self, now: Instant) -> bool {
        self.retry_at.is_some_and(|at| at <= now)
            || self.subscriptions.iter().any(Subscription::is_woken)
    }

    pub fn has_timed_out(&self, now: Instant) -> bool {
        self.deadline.is_some_and(|at| at <= now)
    }

    pub fn end(&self, how: Unblock, reply: &mut Reply) -> CommandResult {
        match how {
            Unblock::Timeout => (self.write_timeout_reply)(reply),
            Unblock::Error => {
                return Err(CommandError::with_code(
                    ErrorCode::Unblocked,
                    "client unblocked via CLIENT UNBLOCK",
                ));
            }
        }
        Ok(())
    }
}
