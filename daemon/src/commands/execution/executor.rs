//! What surrounds a handler: its locks, its order after woken readers, and the limit on its reply.
//!
//! Redis serves blocked readers between any two commands. Here a woken reader runs a moment later, perhaps on another
//! reactor, so a command that could remove its entries, or observe their delivery, yields until it has run.

use penstock_engine::{CommitNumber, Key, Scope, Txn};

use crate::commands::args::Args;
use crate::commands::call::Call;
use crate::commands::definition::{Handler, KeyLocker};
use crate::commands::error::{CommandError, CommandResult, ErrorCode, ErrorReply};
use crate::commands::session::Session;
use crate::commands::spec::{Command, Flags, Keys, ReaderOrder};
use crate::commands::table::get_handler;
use crate::resp::{ReplyBuffer, UNCOUNTED_BYTES};
use crate::server::Server;
use crate::server::clients::tracking::ChangeSourceGuard;

/// How much of a reply the memory budget cannot deny: of a read, and of a write. That of a write is larger, because a
/// write has taken effect by then.
const GUARANTEED_BYTES: [usize; 2] = [UNCOUNTED_BYTES, 64 << 10];
/// The same for each command inside EXEC. It is charged for the smaller amount when it is queued, and gets only that
/// once the budget is overrun.
const GUARANTEED_BYTES_IN_EXEC: [usize; 2] = [128, 4 << 10];

pub struct Executor<'a> {
    pub(super) server: &'a Server,
    pub(super) session: &'a mut Session,
    pub(super) reply: &'a mut ReplyBuffer,
    /// Whether an earlier run of this request yielded to woken readers.
    has_yielded: bool,
    retry: Retry,
}

/// An admitted request.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub command: &'static Command,
    pub arguments: &'a [&'a [u8]],
    pub db: u8,
    pub phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Standalone,
    ExecDryRun,
    Exec,
}

/// Whether the calling thread may wait for the disk or for a key.
#[derive(Clone, Copy)]
pub enum BlockingPolicy {
    NonBlocking,
    /// It waits for the disk, but not for a key.
    WaitForDisk,
    /// It waits for both.
    WaitForLocks,
}

/// How to run a command again after [`CommandError::WouldBlock`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    OnWorker,
    /// In the queue of the lock with this number.
    AfterLock(usize),
    /// When the client's waker is woken, by which time blocked readers have had their entries.
    AfterReaders,
}

pub struct Execution {
    pub result: CommandResult,
    /// The reply, even an error, may leave only when this commit is confirmed.
    pub commit: CommitNumber,
    retry: Retry,
}

impl Execution {
    /// The number of the lock at which the command stalled, if it did.
    pub fn get_busy_lock(&self) -> Option<usize> {
        if let Retry::AfterLock(lock_number) = self.retry {
            Some(lock_number)
        } else {
            None
        }
    }

    pub fn has_yielded(&self) -> bool {
        self.retry == Retry::AfterReaders
    }

    /// An result that reveals nothing of the data.
    pub fn local(result: CommandResult) -> Self {
        let commit = CommitNumber::default();
        Self {
            result,
            commit,
            retry: Retry::OnWorker,
        }
    }
}

impl<'a> Executor<'a> {
    #[inline]
    pub fn new(
        server: &'a Server,
        session: &'a mut Session,
        reply: &'a mut ReplyBuffer,
        has_yielded: bool,
    ) -> Self {
        Self {
            server,
            session,
            reply,
            has_yielded,
            retry: Retry::OnWorker,
        }
    }

    /// Runs `run` in a transaction of the engine. If it is run again, what it wrote of the reply is dropped first.
    #[inline]
    pub(super) fn stage(
        &mut self,
        scope: Scope<'_>,
        blocking_policy: BlockingPolicy,
        mut run: impl FnMut(&mut Self, &mut Txn<'_>) -> CommandResult,
    ) -> Execution {
        let engine = &self.server.engine;
        let mark = self.reply.create_mark();
        let attempt = |txn: &mut Txn<'_>| {
            self.reply.rewind(mark);
            self.retry = Retry::OnWorker;
            run(self, txn)
        };
        let staged = match blocking_policy {
            BlockingPolicy::NonBlocking => engine.try_stage(scope, attempt).ok_or(Retry::OnWorker),
            BlockingPolicy::WaitForDisk => engine
                .stage_unless_locked(scope, attempt)
                .map_err(Retry::AfterLock),
            BlockingPolicy::WaitForLocks => Ok(engine.stage(scope, attempt)),
        };
        match staged {
            Ok(staged) => Execution {
                result: staged.value,
                commit: staged.commit,
                retry: self.retry,
            },
            Err(retry) => Execution {
                retry,
                ..Execution::local(Err(CommandError::WouldBlock))
            },
        }
    }

    /// Calls `handler`, and fails if the memory budget has denied part of its reply.
    #[inline]
    pub(super) fn call_handler(
        &mut self,
        request: Request<'_>,
        handler: impl FnOnce(&mut Call<'_>) -> CommandResult,
    ) -> CommandResult {
        let Request {
            command,
            arguments,
            db,
            phase,
        } = request;
        let is_write = command.flags.contains(Flags::WRITE);
        let in_exec = phase != Phase::Standalone;
        self.reply.begin_limit(if in_exec {
            GUARANTEED_BYTES_IN_EXEC[usize::from(is_write && !self.server.memory.is_overrun())]
        } else {
            GUARANTEED_BYTES[usize::from(is_write)]
        });
        let result = handler(&mut Call {
            command,
            arguments,
            server: self.server,
            session: self.session,
            reply: self.reply,
            db,
            is_in_exec: in_exec,
            is_after_dry_run: phase == Phase::Exec,
        });
        if self.reply.end_limit() {
            result
        } else {
            result.and(Err(self.describe_denied_reply(is_write)))
        }
    }

    /// OOM always means that nothing has changed, so a write gets another code.
    #[cold]
    fn describe_denied_reply(&self, is_write: bool) -> CommandError {
        if is_write {
            CommandError::from_message(
                &self
                    .server
                    .memory
                    .describe_denial("the command has taken effect, but its reply"),
            )
        } else {
            CommandError::with_code(
                ErrorCode::OutOfMemory,
                &self.server.memory.describe_denial("the reply"),
            )
        }
    }

    /// Runs `request` in `txn`, which holds its keys.
    #[inline]
    pub(super) fn run_in_transaction(
        &mut self,
        request: Request<'_>,
        txn: &mut Txn<'_>,
    ) -> CommandResult {
        match get_handler(request.command) {
            Handler::Local(handler) => self.call_handler(request, handler),
            Handler::Keyed(handler) => self.call_handler(request, |call| handler(call, txn)),
            Handler::Locking(handler) => handler(
                Args(&request.arguments[1..]),
                &mut HeldKeys {
                    executor: self,
                    request,
                    txn,
                },
            ),
            Handler::Transaction | Handler::Container => {
                unreachable!("these are neither queued nor batched")
            }
        }
    }

    /// Runs `request` as one of several in `txn`. If it fails, the error is its reply, and the code is returned.
    #[inline]
    pub(super) fn run_nested(
        &mut self,
        request: Request<'_>,
        txn: &mut Txn<'_>,
    ) -> Option<ErrorCode> {
        let mark = self.reply.create_mark();
        let error = match self.run_in_transaction(request, txn).err()? {
            CommandError::Failed(error) => *error,
            CommandError::WouldBlock | CommandError::Blocked => ErrorReply::new(
                ErrorCode::Generic,
                "the command cannot wait inside a transaction",
                &[],
            ),
        };
        self.reply.rewind(mark);
        error.write(self.reply);
        Some(error.code)
    }

    /// Registers the keys of a read for CLIENT TRACKING. The guard must live until `request` has run.
    #[inline]
    pub(super) fn begin_tracking(&self, request: Request<'_>) -> Option<ChangeSourceGuard> {
        self.session.tracking.as_deref()?.begin_command(
            request.command,
            request.arguments,
            &self.server.engine,
        )
    }

    /// Stalls `request`, whose keys `txn` holds, if it has to run after readers that have been woken.
    #[inline]
    pub(super) fn yield_to_readers(
        &mut self,
        request: Request<'_>,
        txn: &mut Txn<'_>,
    ) -> CommandResult {
        if txn.has_woken_readers() && self.wait_for_readers(request, txn) {
            self.retry = Retry::AfterReaders;
            return Err(CommandError::WouldBlock);
        }
        Ok(())
    }

    /// Returns whether the client's waker has been registered, and `request` must wait for it.
    fn wait_for_readers(&self, request: Request<'_>, txn: &mut Txn<'_>) -> bool {
        let Request {
            command,
            arguments,
            db,
            ..
        } = request;
        let is_ordered = match command.reader_order {
            // A blocked command that runs again is itself a reader.
            _ if self.session.wait.is_some() => false,
            ReaderOrder::Independent => false,
            ReaderOrder::Add(may_remove_entries) => {
                txn.has_starving_waiter() || may_remove_entries(arguments, db, txn)
            }
            ReaderOrder::After => true,
        };
        let wait =
            |key| txn.wait_for_woken_readers(key, &self.session.client.waker, self.has_yielded);
        is_ordered
            && match command.keys {
                Keys::Everything => wait(None),
                keys => arguments[keys.find_indexes(arguments)]
                    .iter()
                    .any(|&name| wait(Some(Key { db, name }))),
            }
    }
}

/// Serves a handler whose keys are locked already.
struct HeldKeys<'r, 'a, 'e> {
    executor: &'r mut Executor<'a>,
    request: Request<'r>,
    txn: &'r mut Txn<'e>,
}

impl KeyLocker for HeldKeys<'_, '_, '_> {
    fn get_now_ms(&self) -> u64 {
        self.txn.now_ms()
    }

    fn run_locked(
        &mut self,
        _: &[&[u8]],
        handler: &dyn Fn(&mut Call<'_>, &mut Txn<'_>) -> CommandResult,
    ) -> CommandResult {
        self.executor
            .call_handler(self.request, |call| handler(call, self.txn))
    }
}
