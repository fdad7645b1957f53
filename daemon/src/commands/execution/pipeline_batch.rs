//! A pipeline that repeats one small write, run in one transaction. The requests share its locks and its reading of
//! the clock, and reactors that feed one stream take turns by the batch instead of by the entry.

use penstock_engine::{CommitNumber, Key, Scope, Txn};
use smallvec::SmallVec;

use super::executor::{Executor, Phase, Request};
use crate::commands::error::ErrorCode;
use crate::commands::session::Session;
use crate::commands::spec::Command;
use crate::resp::{Frame, FrameLimits, Parser, ReplyBuffer};
use crate::server::Server;

/// With the bound on bytes, this keeps the locks held for microseconds.
const MAX_REQUESTS: usize = 64;
const MAX_BYTES: usize = 64 << 10;

pub struct PipelineBatch<'a> {
    pub command: &'static Command,
    arguments: SmallVec<&'a [u8], { 5 * MAX_REQUESTS }>,
    /// Where each request ends: among the arguments, and on the wire.
    ends: SmallVec<(usize, usize), MAX_REQUESTS>,
}

/// What running a batch came to.
pub struct BatchResult {
    /// How many of its requests ran, from the first on.
    pub request_count: usize,
    pub commit: CommitNumber,
    /// The code of each error reply.
    pub error_codes: Vec<ErrorCode>,
}

impl<'a> PipelineBatch<'a> {
    pub fn new(command: &'static Command) -> Self {
        Self {
            command,
            arguments: SmallVec::new(),
            ends: SmallVec::new(),
        }
    }

    /// Takes the `first` request of `bytes`, which is `length` long, and those that follow it while they belong and
    /// there is room.
    #[inline]
    pub fn collect_requests(
        &mut self,
        first: &[&'a [u8]],
        length: usize,
        bytes: &'a [u8],
        limits: FrameLimits,
    ) {
        let bytes = &bytes[..bytes.len().min(MAX_BYTES)];
        let mut parser = Parser::default();
        self.arguments.extend(first);
        let mut end = (first.len(), length);
        self.ends.push(end);
        while self.count_requests() < MAX_REQUESTS
            && let Some(rest) = bytes.get(end.1..)
            && let Ok(Frame::Array(length)) = parser.parse(rest, limits, &mut self.arguments)
            && let arguments @ [name, ..] = &self.arguments[end.0..]
            && *name == first[0]
            && self.command.accepts_argument_count(arguments.len())
        {
            end = (self.arguments.len(), end.1 + length);
            self.ends.push(end);
        }
    }

    pub fn count_requests(&self) -> usize {
        self.ends.len()
    }

    /// What the first `count` requests take on the wire.
    #[inline]
    pub fn measure_wire_bytes(&self, count: usize) -> usize {
        self.ends[..count].last().map_or(0, |end| end.1)
    }

    pub fn iter_requests(&self) -> impl Iterator<Item = &[&'a [u8]]> {
        self.ends.iter().scan(0, |start, &(end, _)| {
            Some(&self.arguments[std::mem::replace(start, end)..end])
        })
    }

    /// Runs the requests up to the first that would have to wait, which must then go the ordinary way.
    /// The command must be the session's [repeated one](Session::get_repeated_command).
    pub fn execute(
        &self,
        server: &Server,
        session: &mut Session,
        reply: &mut ReplyBuffer,
    ) -> Option<BatchResult> {
        let db = session.db;
        let keys = self.iter_requests().map(|arguments| Key {
            db,
            name: arguments[1],
        });
        let mut keys: SmallVec<_, MAX_REQUESTS> = keys.collect();
        keys.dedup();
        let mut errors = Vec::new();
        let mut executor = Executor::new(server, session, reply, false);
        let run = |txn: &mut Txn<'_>| {
            let try_request = |&arguments: &&[&[u8]]| {
                let request = Request {
                    command: self.command,
                    arguments,
                    db,
                    phase: Phase::Standalone,
                };
                let mark = executor.reply.create_mark();
                let step = txn.try_step(|txn| {
                    executor.yield_to_readers(request, txn).ok()?;
                    Some(executor.run_nested(request, txn))
                });
                let step = step.flatten();
                match step {
                    Some(error_code) => errors.extend(error_code),
                    None => executor.reply.rewind(mark),
                }
                step.is_some()
            };
            self.iter_requests().take_while(try_request).count()
        };
        let staged = server
            .engine
            .try_stage(Scope::Keys(&keys), run)
            .filter(|staged| staged.value > 0)?;
        Some(BatchResult {
            request_count: staged.value,
            commit: staged.commit,
            error_codes: errors,
        })
    }
}
