//! Refusing requests for which there is no memory. Each is discarded as it arrives and answered with an error, in
//! order. Closing the connection instead would make a client library send the whole pipeline again.

use super::Context;
use super::runner::Runner;
use crate::resp::Skipper;

/// The most errors that one turn writes.
const ERRORS_PER_TURN: usize = 2048;

/// Lasts until every discarded request has been answered. No request runs meanwhile.
pub struct RequestError {
    message: String,
    skipper: Skipper,
    unanswered_count: usize,
    /// Whether the client takes itself to be inside MULTI, if the discarded requests changed that.
    is_in_transaction: Option<bool>,
}

impl RequestError {
    pub fn new(message: String) -> Self {
        Self {
            message,
            skipper: Skipper::default(),
            unanswered_count: 0,
            is_in_transaction: None,
        }
    }

    pub fn has_unanswered_requests(&self) -> bool {
        self.unanswered_count > 0
    }

    /// Discards requests from the start of `input`, and advances it. Returns whether the refusal has ended, in which
    /// case the rest of `input` can run.
    pub fn discard(&mut self, input: &mut &[u8], runner: &mut Runner, cx: &mut Context) -> bool {
        let mut error_count = 0;
        loop {
            while self.has_unanswered_requests()
                && error_count < ERRORS_PER_TURN
                && runner.is_ready(cx)
            {
                runner.refuse_request(&self.message, self.is_in_transaction.take(), cx);
                self.unanswered_count -= 1;
                error_count += 1;
            }
            let is_answered = !self.has_unanswered_requests() && self.skipper.is_between_requests();
            // The first request is always discarded: it is the one that did not fit.
            if is_answered && error_count > 0 {
                return true;
            }
            match self.skipper.skip_request(input) {
                Ok(Some(name)) => {
                    let is_named = |expected: &[u8]| name.eq_ignore_ascii_case(expected);
                    if is_named(b"multi") || is_named(b"exec") || is_named(b"discard") {
                        self.is_in_transaction = Some(is_named(b"multi"));
                    }
                    self.unanswered_count += 1;
                }
                Ok(None) => return false,
                Err(error) => {
                    runner.end_with_error(&format!("Protocol error: {error}"), cx);
                    return true;
                }
            }
        }
    }
}
