//! A client that writes a pipeline of entries and waits for all of its replies.

use std::time::Instant;

use super::connection::Role;
use super::template::Template;
use super::tracker::DeliveryTracker;
use crate::resp::{ReadResult, Scanner};

const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";

#[derive(Clone)]
pub struct Producer {
    template: Template,
    pipeline: u64,
    multi: bool,
    /// The producer stops once this many entries have been written in total.
    max_written_count: u64,
    entries: u64,
    pending_reply_count: u64,
}

impl Producer {
    pub fn new(template: Template, pipeline: usize, multi: bool, max_written_count: u64) -> Self {
        Self {
            template,
            pipeline: pipeline as u64,
            multi,
            max_written_count,
            entries: 0,
            pending_reply_count: 0,
        }
    }
}

impl Role for Producer {
    fn start_batch(
        &mut self,
        tracker: &mut DeliveryTracker,
        due_time: Instant,
        output: &mut Vec<u8>,
    ) -> bool {
        self.entries = self
            .pipeline
            .min(self.max_written_count - tracker.written_count());
        if self.entries == 0 {
            return false;
        }
        self.pending_reply_count = self.entries;
        if self.multi {
            output.extend_from_slice(MULTI);
        }
        for serial in tracker.allocate_serials(self.entries, due_time) {
            self.template.write(serial, output);
            tracker.payload.write(serial, output);
        }
        if self.multi {
            output.extend_from_slice(EXEC);
            self.pending_reply_count += 2;
        }
        true
    }

    fn handle_replies(
        &mut self,
        _: &mut DeliveryTracker,
        _: Instant,
        input: &mut Scanner,
        _: &mut Vec<u8>,
    ) -> ReadResult<u64> {
        while self.pending_reply_count > 0 {
            input.scan_atomically(Scanner::skip_value)?;
            self.pending_reply_count -= 1;
        }
        Ok(self.entries)
    }
}
