//! Runs a client's commands one after another. A command finishes at once, or pauses the
//! connection: blocked until a key changes, yielded to readers that were blocked, or handed to a worker because it
//! would have to wait.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use penstock_resp::request::MAX_UNAUTHENTICATED_BYTES;

use super::Context;
use super::output::{Output, SMALL_PIECE_BYTES};
use crate::commands::{
    self, Admission, BlockingPolicy, Command, CommandError, ErrorCode, Execution, Executor, Flags,
    PipelineBatch, Session,
};
use crate::metrics::CommandEvent;
use crate::resp::{
    FrameLimits, Mark, OwnedRequest, ReplyBuffer, ReplySink, Reservation, UNCOUNTED_BYTES,
};
use crate::server::{Client, Job, Server, Unblock};

/// How far input may run ahead of execution, and execution ahead of the client's reading, before it is throttled.
pub const READ_AHEAD_BYTES: usize = 16 << 20;
/// About what a blocked command's subscriptions take, for each of its arguments.
const SUBSCRIPTION_BYTES: usize = 128;

pub struct Runner {
    pub client: Arc<Client>,
    pub output: Output,
    /// When the requests now running were read.
    pub read_at: Instant,
    state: State,
    /// Whether the current request has yielded before.
    has_yielded: bool,
}

enum State {
    Ready(Box<Session>),
    Blocked(Paused),
    Yielded(Paused),
    Working(Job<(Offloaded, Execution)>),
    Ended,
}

/// A command to be run again, with the session that it takes along.
struct Paused {
    session: Box<Session>,
    command: &'static Command,
    request: OwnedRequest,
    _memory: Reservation,
}

/// A command on a worker.
struct Offloaded {
    paused: Paused,
    server: Arc<Server>,
    reply: ReplyBuffer,
    has_yielded: bool,
    duration: Duration,
}

impl Offloaded {
    fn execute(&mut self, blocking_policy: BlockingPolicy) -> Execution {
        let started = Instant::now();
        let Paused {
            session,
            command,
            request,
            ..
        } = &mut self.paused;
        let arguments = request.list_arguments();
        let execution = Executor::new(&self.server, session, &mut self.reply, self.has_yielded)
            .execute(command, &arguments, blocking_policy);
        // The connection may be gone, and with it anyone to ask for this commit.
        self.server.engine.request_commit();
        self.duration += started.elapsed();
        execution
    }

    /// Fails with the number of a lock that is busy.
    fn execute_unless_locked(&mut self) -> Result<Execution, usize> {
        let execution = self.execute(BlockingPolicy::WaitForDisk);
        let Some(lock_number) = execution.get_busy_lock() else {
            return Ok(execution);
        };
        self.reply.rewind(Mark::default());
        Err(lock_number)
    }
}

impl Runner {
    pub fn new(client: Arc<Client>, cx: &Context) -> Self {
        let runner = Self {
            state: State::Ready(Box::new(Session::new(
                Arc::clone(&client),
                &cx.server,
                commands::get_registry(),
            ))),
            output: Output::new(cx),
            has_yielded: false,
            read_at: cx.now,
            client,
        };
        runner.publish_activity();
        runner
    }

    /// The limits on the next request, if one may run now.
    #[inline]
    pub fn get_frame_limits(&self, cx: &Context) -> Option<FrameLimits> {
        match &self.state {
            _ if self.is_output_full(cx) => None,
            State::Ready(session) if !session.is_authenticated => {
                Some(FrameLimits::Unauthenticated)
            }
            State::Ready(_) => Some(FrameLimits::Bytes(
                cx.server.settings.limits.max_request_size.0,
            )),
            _ => None,
        }
    }

    #[inline]
    fn is_output_full(&self, cx: &Context) -> bool {
        let queued_bytes = self.output.get_queued_bytes();
        queued_bytes > self.get_buffer_limit(cx).min(READ_AHEAD_BYTES)
            || (queued_bytes > SMALL_PIECE_BYTES && cx.server.memory.is_under_pressure())
    }

    /// Whether no request can run until the client reads, or its blocked command ends.
    pub fn is_waiting_for_client(&self, cx: &Context) -> bool {
        let can_send = || {
            self.output
                .get_next_commit()
                .is_some_and(|commit| commit <= cx.server.engine.confirmed())
        };
        self.is_blocked() || (!self.is_paused() && self.is_output_full(cx) && can_send())
    }

    #[inline]
    pub fn get_transaction_bytes(&self) -> usize {
        if let State::Ready(session) = &self.state {
            session.get_transaction_bytes()
        } else {
            0
        }
    }

    pub fn abort_transaction(&mut self) {
        if let State::Ready(session) = &mut self.state {
            session.abort_transaction();
        }
    }

    /// Answers a request that was discarded unread. `is_in_transaction` is set if such requests began or ended one.
    pub fn refuse_request(
        &mut self,
        message: &str,
        is_in_transaction: Option<bool>,
        cx: &mut Context,
    ) {
        let State::Ready(session) = &mut self.state else {
            return;
        };
        if let Some(is_open) = is_in_transaction {
            session.follow_refused_transaction(is_open, &cx.server);
        }
        session.abort_transaction();
        if !session.is_reply_suppressed() {
            self.output.begin_reply(cx);
            self.output
                .reply
                .put_error(ErrorCode::OutOfMemory.as_str(), message.as_bytes());
        }
        cx.meter.record_error(ErrorCode::OutOfMemory.as_str());
    }

    /// How much may wait for or from this client, in each direction.
    #[inline]
    pub fn get_buffer_limit(&self, cx: &Context) -> usize {
        match &self.state {
            State::Ready(session) if !session.is_authenticated => MAX_UNAUTHENTICATED_BYTES,
            _ => cx.server.settings.limits.max_client_buffer.0,
        }
    }

    pub fn is_ready(&self, cx: &Context) -> bool {
        self.get_frame_limits(cx).is_some()
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self.state, State::Blocked(_))
    }

    pub fn is_paused(&self) -> bool {
        matches!(
            self.state,
            State::Blocked(_) | State::Yielded(_) | State::Working(_)
        )
    }

    pub fn is_working(&self) -> bool {
        matches!(self.state, State::Working(_))
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Ended)
    }

    pub fn get_deadline(&self) -> Option<Instant> {
        match &self.state {
            State::Blocked(paused) => paused.session.wait.as_ref()?.get_next_deadline(),
            _ => None,
        }
    }

    pub fn end(&mut self) {
        self.state = State::Ended;
    }

    pub fn end_with_error(&mut self, message: &str, cx: &mut Context) {
        tracing::debug!(
            client = self.client.id,
            "closing a connection after an error"
        );
        self.output
            .reply
            .put_error(ErrorCode::Generic.as_str(), message.as_bytes());
        cx.meter.record_error(ErrorCode::Generic.as_str());
        self.end();
    }

    /// Shows other clients what this one is doing.
    pub fn publish_activity(&self) {
        let protocol = self.output.reply.protocol;
        match &self.state {
            State::Ready(session) => session.publish_activity(protocol, self.read_at),
            State::Blocked(paused) => paused.session.publish_activity(protocol, self.read_at),
            State::Yielded(_) | State::Working(_) | State::Ended => {}
        }
    }

    #[inline]
    pub fn run(&mut self, arguments: &[&[u8]], cx: &mut Context) {
        let (State::Ready(session), [_, ..]) = (&mut self.state, arguments) else {
            return;
        };
        self.output.begin_reply(cx);
        match commands::admit_request(arguments, session, &cx.server) {
            Admission::Run(command) => self.try_command(command, arguments, cx),
            Admission::Queued if session.is_reply_suppressed() => {}
            Admission::Queued => self.output.reply.put_status("QUEUED"),
            Admission::Rejected(command, error) => {
                if !session.is_reply_suppressed() {
                    error.write(&mut self.output.reply);
                }
                cx.meter.record_error(error.code.as_str());
                if let Some(command) = command {
                    cx.meter.record_event(command.name, CommandEvent::Rejected);
                }
            }
            Admission::Http => {
                let peer = &self.client.origin.peer;
                tracing::warn!(peer, "dropped an HTTP request sent to the RESP port");
                self.end();
            }
        }
    }

    /// The command of a batch that could start with `arguments`.
    /// A batch is timed as a whole, which is too coarse for a slow log with a low threshold.
    #[inline]
    pub fn get_batch_command(&self, arguments: &[&[u8]], cx: &Context) -> Option<&'static Command> {
        let State::Ready(session) = &self.state else {
            return None;
        };
        session
            .get_repeated_command(arguments)
            .filter(|_| !cx.server.slowlog.is_slow(Duration::from_millis(1)))
    }

    /// Returns how many of its requests ran, if any did.
    pub fn run_batch(&mut self, batch: &PipelineBatch<'_>, cx: &mut Context) -> Option<usize> {
        let State::Ready(session) = &mut self.state else {
            return None;
        };
        self.output.begin_reply(cx);
        let batch_result = batch.execute(&cx.server, session, &mut self.output.reply)?;
        let name = batch.command.name;
        let calls = batch_result.request_count as u64;
        let duration = cx.update_clock();
        self.output.depend_on(batch_result.commit, cx);
        self.output.record_calls(name, self.read_at, calls);
        cx.meter.record_event(
            name,
            CommandEvent::Executed {
                calls,
                busy: duration,
            },
        );
        batch_result
            .error_codes
            .into_iter()
            .for_each(|code| cx.meter.record_failure(name, code.as_str()));
        if let Some(first) = batch
            .iter_requests()
            .next()
            .filter(|_| cx.server.slowlog.is_slow(duration))
        {
            cx.server.slowlog.record(first, duration, &self.client);
        }
        Some(batch_result.request_count)
    }

    /// Writes the pending pushes, unless a command is running elsewhere: a client would cache a reply that followed
    /// its own invalidation.
    #[inline]
    pub fn write_pushes(&mut self, cx: &mut Context) {
        if self.client.pushes.is_pending()
            && matches!(self.state, State::Ready(_) | State::Blocked(_))
        {
            self.output.begin_reply(cx);
            self.client.pushes.write(&mut self.output.reply);
        }
    }

    #[inline]
    fn try_command(&mut self, command: &'static Command, arguments: &[&[u8]], cx: &mut Context) {
        self.write_pushes(cx);
        let State::Ready(session) = &mut self.state else {
            return;
        };
        if command.flags.contains(Flags::REPORT) {
            cx.meter.publish_totals();
            session.publish_activity(self.output.reply.protocol, self.read_at);
        }
        let mark = self.output.begin_reply(cx);
        let mut executor = Executor::new(
            &cx.server,
            session,
            &mut self.output.reply,
            self.has_yielded,
        );
        let execution = executor.execute(command, arguments, BlockingPolicy::NonBlocking);
        self.finish_command(command, arguments, mark, execution, Duration::ZERO, cx);
    }

    #[inline]
    fn finish_command(
        &mut self,
        command: &'static Command,
        arguments: &[&[u8]],
        mark: Mark,
        execution: Execution,
        worker_duration: Duration,
        cx: &mut Context,
    ) {
        self.output.depend_on(execution.commit, cx);
        let is_suppressed =
            matches!(&self.state, State::Ready(session) if session.is_reply_suppressed());
        if is_suppressed {
            self.output.reply.rewind(mark);
        }
        let has_yielded = execution.has_yielded();
        let result = execution
            .result
            .and_then(|()| Ok(self.output.encode_entries(cx)?));
        if let Err(interruption) = result {
            self.output.reply.rewind(mark);
            let error = match interruption {
                CommandError::Failed(error) => error,
                _ if let Some(memory) = reserve_for_pause(&interruption, arguments, cx) => {
                    return self.pause_command(
                        interruption,
                        has_yielded,
                        memory,
                        command,
                        arguments,
                        cx,
                    );
                }
                _ => {
                    let denial = CommandError::with_code(
                        ErrorCode::OutOfMemory,
                        &cx.server.memory.describe_denial("the waiting request"),
                    );
                    return self.finish_command(
                        command,
                        arguments,
                        mark,
                        Execution::local(Err(denial)),
                        worker_duration,
                        cx,
                    );
                }
            };
            if !is_suppressed {
                error.write(&mut self.output.reply);
            }
            cx.meter.record_failure(command.name, error.code.as_str());
        }
        let duration = cx.update_clock() + worker_duration;
        cx.meter.record_call(command.name, duration);
        if cx.server.slowlog.is_slow(duration) && !command.flags.contains(Flags::SKIP_SLOWLOG) {
            cx.server.slowlog.record(arguments, duration, &self.client);
        }
        self.update_after_command(command, cx);
    }

    /// Moves a finished command's wait time and EXEC results from the session to the metrics.
    #[inline]
    fn update_after_command(&mut self, command: &'static Command, cx: &mut Context) {
        let State::Ready(session) = &mut self.state else {
            return;
        };
        self.has_yielded = false;
        if let Some(wait) = session.wait.take() {
            cx.meter
                .record_event(command.name, CommandEvent::Blocked(cx.now - wait.since));
            self.read_at = cx.now;
        }
        self.output.record_calls(command.name, self.read_at, 1);
        for (inner, error) in mem::take(&mut session.exec_results) {
            cx.meter.record_call(inner.name, Duration::ZERO);
            if let Some(code) = error {
                cx.meter.record_failure(inner.name, code.as_str());
            }
        }
        if session.is_quitting {
            self.end();
        }
    }

    fn pause_command(
        &mut self,
        interruption: CommandError,
        has_yielded: bool,
        memory: Reservation,
        command: &'static Command,
        arguments: &[&[u8]],
        cx: &mut Context,
    ) {
        self.publish_activity();
        let State::Ready(session) = mem::replace(&mut self.state, State::Ended) else {
            return;
        };
        let request = OwnedRequest::new(arguments);
        let paused = Paused {
            session,
            command,
            request,
            _memory: memory,
        };
        self.state = match interruption {
            CommandError::Blocked => State::Blocked(paused),
            _ if has_yielded => State::Yielded(paused),
            _ => State::Working(self.offload_command(paused, cx)),
        };
    }

    fn offload_command(&self, paused: Paused, cx: &mut Context) -> Job<(Offloaded, Execution)> {
        cx.meter.traffic.offloaded_commands += 1;
        let offloaded = Offloaded {
            paused,
            server: Arc::clone(&cx.server),
            reply: ReplyBuffer::with_memory(
                self.output.reply.protocol,
                cx.server.memory.create_reservation(),
            ),
            has_yielded: self.has_yielded,
            duration: Duration::ZERO,
        };
        let wait = |offloaded: &mut Offloaded| offloaded.execute(BlockingPolicy::WaitForLocks);
        cx.server.workers.run_or_queue(
            &self.client.waker,
            offloaded,
            Offloaded::execute_unless_locked,
            wait,
        )
    }

    /// Resumes a paused command if its job has finished, it was woken, or its deadline has passed.
    pub fn resume(&mut self, cx: &mut Context) {
        if let State::Working(job) = &self.state
            && let Some((
                Offloaded {
                    paused,
                    reply,
                    duration,
                    ..
                },
                execution,
            )) = job.take_result()
        {
            self.state = State::Ready(paused.session);
            let mark = self.output.replace_reply(reply, cx);
            self.finish_command(
                paused.command,
                &paused.request.list_arguments(),
                mark,
                execution,
                duration,
                cx,
            );
        }
        // A command that yielded on a worker is retried at once, since its wake-up may have come before its result.
        if matches!(self.state, State::Yielded(_))
            && let State::Yielded(paused) = mem::replace(&mut self.state, State::Ended)
        {
            self.state = State::Ready(paused.session);
            self.has_yielded = true;
            self.try_command(paused.command, &paused.request.list_arguments(), cx);
        }
        let State::Blocked(Paused { session, .. }) = &self.state else {
            return;
        };
        let Some(wait) = &session.wait else {
            return;
        };
        let unblock = self.client.activity.lock().unblock.take();
        // A wake-up goes before the deadline: the entries may have come in time.
        let retry = unblock.is_none() && wait.should_retry(cx.now);
        let unblock = unblock.or(wait.has_timed_out(cx.now).then_some(Unblock::Timeout));
        if retry || unblock.is_some() {
            self.unblock(unblock.filter(|_| !retry), cx);
        }
    }

    /// Runs the blocked command again, or ends its wait in the given way.
    fn unblock(&mut self, ending: Option<Unblock>, cx: &mut Context) {
        let State::Blocked(paused) = mem::replace(&mut self.state, State::Ended) else {
            return;
        };
        let Paused {
            session,
            command,
            request,
            ..
        } = paused;
        let Some((ending, wait)) = ending.zip(session.wait.as_ref()) else {
            self.state = State::Ready(session);
            return self.try_command(command, &request.list_arguments(), cx);
        };
        let mark = self.output.begin_reply(cx);
        let execution = Execution::local(wait.end(ending, &mut self.output.reply));
        self.state = State::Ready(session);
        self.finish_command(
            command,
            &request.list_arguments(),
            mark,
            execution,
            Duration::ZERO,
            cx,
        );
    }
}

/// Reserves for the copy that a paused command keeps. Its input has been charged and is about to be freed, so this is
/// denied only once the budget is overrun.
fn reserve_for_pause(
    interruption: &CommandError,
    arguments: &[&[u8]],
    cx: &Context,
) -> Option<Reservation> {
    let subscription_bytes = if matches!(interruption, CommandError::Blocked) {
        arguments.len() * SUBSCRIPTION_BYTES
    } else {
        0
    };
    let size_bytes = OwnedRequest::compute_size_bytes(arguments) + subscription_bytes;
    let mut memory = cx.server.memory.create_reservation();
    if size_bytes > UNCOUNTED_BYTES && cx.server.memory.is_overrun() {
        cx.server.memory.record_denial();
        return None;
    }
    memory.resize(size_bytes);
    Some(memory)
}
