//! Flow control of a connection's input: when to stop reading, and when to refuse what has been read.
//!
//! A client that is ahead of the server is throttled. One that writes a whole pipeline before it reads, or writes
//! behind its own blocked command, would then wait for ever, so its input is buffered up to `max-client-buffer` and
//! the memory budget. Past those, its buffered requests are refused.

use std::time::{Duration, Instant};

use super::refusal::RequestError;
use super::runner::READ_AHEAD_BYTES;
use super::{Connection, Context};
use crate::resp::{Parser, UNCOUNTED_BYTES};

/// A throttled client that has made no progress for this long is taken to be waiting for its own write.
const THROTTLE_TIMEOUT: Duration = Duration::from_millis(100);
/// A client at its limit that has made no progress for this long is deadlocked.
const DEADLOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// How often a client that has passed the `stall-timeout` is checked again.
const STALL_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// What an argument takes while its command runs: its slice, and its parsed form.
const ARGUMENT_BYTES: usize = 64;
/// From this many arguments, a partial request is checked against the budget even if more input waits behind it.
const MANY_ARGUMENTS: usize = 4096;

#[derive(PartialEq, Eq)]
enum InputLevel {
    Low,
    /// Reading more helps only a client that cannot proceed otherwise.
    High,
    Full,
}

impl Connection {
    pub fn should_receive(&self, cx: &Context) -> bool {
        !self.has_input_ended
            && match self.get_input_level(cx) {
                InputLevel::Low => true,
                InputLevel::High => self.is_stuck_for(THROTTLE_TIMEOUT, cx),
                InputLevel::Full => false,
            }
    }

    /// Records that the client has taken some of its replies.
    pub fn record_progress(&mut self, cx: &Context) {
        self.progress_at = cx.now;
    }

    /// Whether the client, which has read nothing since `idle_since`, holds memory that another client was denied.
    pub fn holds_needed_memory(&self, idle_since: Instant, cx: &Context) -> bool {
        let held_bytes = self.get_request_bytes() + self.runner.output.get_reserved_bytes();
        self.is_evictable(held_bytes, idle_since, cx)
    }

    fn is_evictable(&self, held_bytes: usize, idle_since: Instant, cx: &Context) -> bool {
        cx.server.memory.is_needed(held_bytes, idle_since)
            && !self.runner.client.activity.lock().no_evict
    }

    /// When to check next on a client that has been idle since `idle_since`.
    pub fn get_stall_deadline(idle_since: Instant, cx: &Context) -> Option<Instant> {
        let deadline = idle_since.checked_add(cx.server.settings.limits.stall_timeout.0)?;
        Some(if deadline > cx.now {
            deadline
        } else {
            cx.now + STALL_CHECK_INTERVAL
        })
    }

    /// When [`Connection::enforce_limits`] or [`Connection::should_receive`] may decide otherwise.
    pub(super) fn get_flow_deadline(&self, cx: &Context) -> Option<Instant> {
        if self.get_input_level(cx) != InputLevel::Low {
            // Memory that other clients free sends no wake-up.
            Some(cx.now + THROTTLE_TIMEOUT)
        } else if self.get_request_bytes() > UNCOUNTED_BYTES {
            Self::get_stall_deadline(self.progress_at, cx)
        } else {
            None
        }
    }

    /// Charges the buffered input to the budget, and starts to refuse it if it cannot be kept.
    #[inline]
    pub(super) fn enforce_limits(&mut self, cx: &mut Context) {
        if self.input.is_empty() && !self.has_backlog && self.get_request_bytes() <= UNCOUNTED_BYTES
        {
            return;
        }
        if let Some(message) = self.find_exceeded_limit(cx) {
            tracing::debug!(client = self.runner.client.id, message, "refusing requests");
            self.refusal = Some(Box::new(RequestError::new(format!(
                "{message}; the request was not run"
            ))));
            self.parser = Parser::default();
            // Freeing the input now spares the other clients that are close to the limit in this round.
            self.run_buffered_input(cx);
            self.memory
                .resize(self.input.get_capacity() + self.backlog.get_size_bytes());
        }
    }

    fn find_exceeded_limit(&mut self, cx: &Context) -> Option<String> {
        let budget = &cx.server.memory;
        let argument_count = self.parser.count_scanned_arguments();
        let size_bytes = self.input.get_capacity()
            + self.backlog.get_size_bytes()
            + argument_count * ARGUMENT_BYTES;
        let has_grown = size_bytes > self.memory.get_size_bytes();
        let is_partial_request = !self.has_backlog || argument_count >= MANY_ARGUMENTS;
        let is_denied = is_partial_request && !self.memory.try_resize(size_bytes);
        self.memory.resize(size_bytes);

        let is_idle = cx.now - self.progress_at >= cx.server.settings.limits.stall_timeout.0;
        let is_evicted = is_idle
            && !self.runner.is_working()
            && self.is_evictable(self.get_request_bytes(), self.progress_at, cx);
        if is_evicted {
            self.runner.abort_transaction();
        }
        if self.refusal.is_some() || (self.input.is_empty() && !self.has_backlog) {
            return None;
        }
        if is_evicted {
            return Some(
                "the request was idle for the stall-timeout, and its client-memory was needed"
                    .to_owned(),
            );
        }
        if is_denied {
            return Some(budget.describe_denial("the request"));
        }
        if self.get_input_level(cx) != InputLevel::Full {
            return None;
        }
        let is_deadlocked = self.is_stuck_for(DEADLOCK_TIMEOUT, cx);
        let limit_bytes = self.runner.get_buffer_limit(cx);
        if is_deadlocked && self.get_input_bytes() > limit_bytes {
            return Some(format!(
                "the waiting requests are over the max-client-buffer of {limit_bytes} bytes"
            ));
        }
        (is_deadlocked || (has_grown && budget.is_overrun())).then(|| {
            budget.record_denial();
            budget.describe_denial("the pipeline")
        })
    }

    #[inline]
    fn get_input_level(&self, cx: &Context) -> InputLevel {
        if !self.has_backlog {
            return InputLevel::Low;
        }
        let budget = &cx.server.memory;
        match self.get_input_bytes() {
            bytes if bytes > self.runner.get_buffer_limit(cx) => InputLevel::Full,
            ..=UNCOUNTED_BYTES => InputLevel::Low,
            _ if budget.is_scarce() => InputLevel::Full,
            bytes if bytes > READ_AHEAD_BYTES || budget.is_under_pressure() => InputLevel::High,
            _ => InputLevel::Low,
        }
    }

    /// Whether nothing has moved for `timeout`, for a reason other than the server's own work.
    fn is_stuck_for(&self, timeout: Duration, cx: &Context) -> bool {
        cx.now - self.progress_at >= timeout && self.runner.is_waiting_for_client(cx)
    }

    fn get_input_bytes(&self) -> usize {
        self.input.len() + self.backlog.get_size_bytes()
    }

    /// The memory of buffered input and of a queued transaction.
    #[inline]
    fn get_request_bytes(&self) -> usize {
        self.memory.get_size_bytes() + self.runner.get_transaction_bytes()
    }
}
