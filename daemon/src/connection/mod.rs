//! One client's connection, as a state machine that does no I/O: bytes go in by
//! [`Connection::receive`] and come out by [`Connection::take_output`].

mod backlog;
mod context;
mod flow;
mod input_buffer;
mod output;
mod refusal;
mod runner;

use std::mem;
use std::task::Waker;
use std::time::Instant;

use penstock_engine::CommitNumber;

pub use context::Context;

use crate::commands::{Command, PipelineBatch};
use crate::resp::{ArgumentList, Frame, FrameLimits, Parser, Reservation};
use crate::server::Origin;
use backlog::Backlog;
use input_buffer::InputBuffer;
use refusal::RequestError;
use runner::Runner;

/// After running this much of a backlog, a connection lets the others have a turn.
const TURN_BYTES: usize = 256 << 10;
/// The least that is copied in an attempt to complete a partial request.
const MIN_COPY_BYTES: usize = 512;

pub struct Connection {
    parser: Parser,
    input: InputBuffer,
    /// What follows `input`. It is empty unless `has_backlog` is set.
    backlog: Backlog,
    /// Covers `input` and `backlog`.
    memory: Reservation,
    refusal: Option<Box<RequestError>>,
    /// When a request last ran or grew, or the client last took part of a reply.
    progress_at: Instant,
    /// Whether what is held waits for its turn, rather than for more bytes.
    has_backlog: bool,
    has_input_ended: bool,
    runner: Runner,
}

impl Connection {
    /// The waker asks for a call of [`Connection::resume`].
    pub fn open(origin: Origin, waker: Waker, cx: &mut Context) -> Self {
        let (client, admitted) = cx.server.clients.register(origin, waker);
        let mut runner = Runner::new(client, cx);
        if admitted {
            cx.meter.traffic.connections += 1;
        } else {
            cx.meter.traffic.connections_refused += 1;
            runner.end_with_error("max number of clients reached", cx);
        }
        Self {
            parser: Parser::default(),
            input: InputBuffer::default(),
            backlog: Backlog::default(),
            memory: cx.server.memory.create_reservation(),
            refusal: None,
            progress_at: cx.now,
            has_backlog: false,
            has_input_ended: false,
            runner,
        }
    }

    pub fn close(self, cx: &mut Context) {
        cx.meter.publish_totals();
        cx.server.clients.remove(self.runner.client.id);
    }

    /// Runs the requests in `bytes`, which were read at `read_at`, without copying them.
    pub fn receive(&mut self, mut bytes: &[u8], read_at: Instant, cx: &mut Context) {
        if self.has_input_ended {
            return;
        }
        if self.has_backlog {
            self.backlog.push(bytes);
            return self.update_state(cx);
        }
        cx.update_clock();
        self.progress_at = cx.now;
        if self.runner.is_ready(cx) {
            self.runner.read_at = read_at;
        }
        // Copy just enough to complete what is held, in doubling steps.
        while !self.input.is_empty() && !bytes.is_empty() {
            let step = self.input.len().max(MIN_COPY_BYTES).min(bytes.len());
            self.input.push(&bytes[..step]);
            self.run_buffered_input(cx);
            match step.checked_sub(self.input.len()) {
                Some(used) => (self.input, bytes) = (InputBuffer::default(), &bytes[used..]),
                None => bytes = &bytes[step..],
            }
        }
        if self.input.is_empty() {
            let used = self.run(bytes, cx);
            self.input.push(&bytes[used..]);
        }
        self.update_state(cx);
    }

    /// Continues after a wake-up or a deadline.
    pub fn resume(&mut self, cx: &mut Context) {
        if self.has_backlog || self.runner.is_paused() || self.refusal.is_some() {
            cx.update_clock();
            self.runner.resume(cx);
            self.run_buffered_input(cx);
        }
        self.update_state(cx);
    }

    /// No more requests will come. Those received still run, but none waits for entries.
    pub fn end_input(&mut self, cx: &mut Context) {
        self.has_input_ended = true;
        self.update_state(cx);
    }

    fn run_buffered_input(&mut self, cx: &mut Context) {
        let mut input = mem::take(&mut self.input);
        let used = self.run(input.as_bytes(), cx);
        input.consume(used);
        if used > 0 {
            self.progress_at = cx.now;
        }
        if !self.has_backlog
            && let Some(chunk) = self.backlog.pop_chunk()
        {
            input.push(&chunk);
            self.has_backlog = true;
        }
        self.input = input;
    }

    /// Returns the number of bytes consumed.
    fn run(&mut self, bytes: &[u8], cx: &mut Context) -> usize {
        let mut arguments = ArgumentList::new();
        let mut used = 0;
        self.has_backlog = false;
        if let Some(refusal) = &mut self.refusal {
            let mut rest = bytes;
            if !refusal.discard(&mut rest, &mut self.runner, cx) {
                return bytes.len();
            }
            self.refusal = None;
            used = bytes.len() - rest.len();
        }
        while used < bytes.len() {
            let Some(limits) = self
                .runner
                .get_frame_limits(cx)
                .filter(|_| used < TURN_BYTES)
            else {
                self.has_backlog = true;
                break;
            };
            arguments.clear();
            match self.parser.parse(&bytes[used..], limits, &mut arguments) {
                Ok(Frame::Array(length))
                    if used + length < bytes.len()
                        && let Some(command) = self.runner.get_batch_command(&arguments, cx)
                        && let Some(length) = self.run_batch(
                            command,
                            &arguments,
                            length,
                            &bytes[used..],
                            limits,
                            cx,
                        ) =>
                {
                    used += length;
                }
                Ok(Frame::Array(length)) => {
                    used += length;
                    self.runner.run(&arguments, cx);
                }
                Ok(Frame::Inline(length, request)) => {
                    used += length;
                    self.runner.run(&request.list_arguments(), cx);
                }
                Ok(Frame::Incomplete) => break,
                Err(error) => self
                    .runner
                    .end_with_error(&format!("Protocol error: {error}"), cx),
            }
        }
        used
    }

    /// Runs the request at the start of `bytes` together with those like it that follow, and
    /// returns how many bytes they take.
    fn run_batch<'a>(
        &mut self,
        command: &'static Command,
        first: &[&'a [u8]],
        length: usize,
        bytes: &'a [u8],
        limits: FrameLimits,
        cx: &mut Context,
    ) -> Option<usize> {
        let mut batch = PipelineBatch::new(command);
        batch.collect_requests(first, length, bytes, limits);
        let ran = if batch.count_requests() > 1 {
            self.runner.run_batch(&batch, cx)
        } else {
            None
        };
        ran.map(|count| batch.measure_wire_bytes(count))
    }

    fn update_state(&mut self, cx: &mut Context) {
        self.enforce_limits(cx);
        let is_drained =
            !self.has_backlog && !self.runner.is_paused() && !self.has_unanswered_requests();
        if self.has_input_ended && (is_drained || self.runner.is_blocked()) {
            self.runner.end();
        }
        if self.runner.has_ended() {
            self.input = InputBuffer::default();
            self.backlog = Backlog::default();
            self.refusal = None;
            self.has_backlog = false;
            self.memory.resize(0);
        }
        self.runner.publish_activity();
    }

    fn has_unanswered_requests(&self) -> bool {
        self.refusal
            .as_ref()
            .is_some_and(|refusal| refusal.has_unanswered_requests())
    }

    /// The next bytes to send, which may be none.
    pub fn take_output(&mut self, cx: &mut Context) -> Vec<u8> {
        let runner = &mut self.runner;
        runner.write_pushes(cx);
        runner.output.take(&runner.client.waker, cx).unwrap_or_else(|error| {
            // Part of the reply has left, so only closing can tell the client.
            tracing::error!(client = runner.client.id, %error, "closing a connection in mid-reply");
            runner.client.kill();
            Vec::new()
        })
    }

    /// The commit that the next bytes depend on.
    pub fn get_next_commit(&self) -> Option<CommitNumber> {
        self.runner.output.get_next_commit()
    }

    /// When [`Connection::resume`] is due, even without a wake-up.
    pub fn get_deadline(&self, cx: &Context) -> Option<Instant> {
        let can_discard = self.has_backlog && self.refusal.is_some();
        if can_discard
            || ((self.has_backlog || self.has_unanswered_requests()) && self.runner.is_ready(cx))
        {
            return Some(cx.now);
        }
        [
            self.runner.get_deadline(),
            self.runner.output.get_retry_time(),
            self.get_flow_deadline(cx),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Whether unsent entries keep a deleted segment from being freed.
    pub fn pins_removed_segments(&self) -> bool {
        self.runner.output.pins_removed_segments()
    }

    /// Whether the last reply has been taken.
    pub fn is_finished(&self) -> bool {
        self.runner.has_ended() && self.runner.output.is_empty()
    }

    /// Whether to close at once, whatever is unsent.
    pub fn is_killed(&self) -> bool {
        self.runner.client.is_killed()
    }

    pub fn get_peer(&self) -> &str {
        &self.runner.client.origin.peer
    }
}
