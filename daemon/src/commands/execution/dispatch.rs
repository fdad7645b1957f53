//! Runs one request in a transaction of its own.

use penstock_engine::{Key, Scope, Txn};
use smallvec::SmallVec;

use super::exec::run_transaction;
use super::executor::{BlockingPolicy, Execution, Executor, Phase, Request};
use crate::commands::args::Args;
use crate::commands::call::Call;
use crate::commands::definition::{Handler, KeyLocker};
use crate::commands::error::{CommandResult, ErrorReply};
use crate::commands::spec::{Command, Keys};
use crate::commands::table::get_handler;

impl Executor<'_> {
    #[inline]
    pub fn execute(
        &mut self,
        command: &'static Command,
        arguments: &[&[u8]],
        blocking_policy: BlockingPolicy,
    ) -> Execution {
        let request = Request {
            command,
            arguments,
            db: self.session.db,
            phase: Phase::Standalone,
        };
        let _change_source = self.begin_tracking(request);
        match get_handler(command) {
            Handler::Local(handler) => Execution::local(self.call_handler(request, handler)),
            Handler::Keyed(handler) => self.stage_request(
                request,
                &arguments[command.keys.find_indexes(arguments)],
                blocking_policy,
                handler,
            ),
            Handler::Locking(handler) => {
                let mut locker = NewTransaction {
                    executor: self,
                    request,
                    blocking_policy,
                    execution: Execution::local(Ok(())),
                };
                let result = handler(Args(&arguments[1..]), &mut locker);
                locker.execution.result = result;
                locker.execution
            }
            Handler::Transaction => run_transaction(self, blocking_policy),
            Handler::Container => {
                Execution::local(Err(ErrorReply::wrong_arity(command.name).into()))
            }
        }
    }

    #[inline]
    fn stage_request(
        &mut self,
        request: Request<'_>,
        names: &[&[u8]],
        blocking_policy: BlockingPolicy,
        handler: impl Fn(&mut Call<'_>, &mut Txn<'_>) -> CommandResult,
    ) -> Execution {
        let keys: SmallVec<_, 4> = names
            .iter()
            .map(|name| Key {
                db: request.db,
                name,
            })
            .collect();
        let scope = if matches!(request.command.keys, Keys::Everything) {
            Scope::Everything
        } else {
            Scope::Keys(&keys)
        };
        self.stage(scope, blocking_policy, |executor, txn| {
            executor.yield_to_readers(request, txn)?;
            executor.call_handler(request, |call| handler(call, txn))
        })
    }
}

/// Serves a handler that runs in a transaction of its own.
struct NewTransaction<'r, 'a> {
    executor: &'r mut Executor<'a>,
    request: Request<'r>,
    blocking_policy: BlockingPolicy,
    /// Keeps the transaction's commit while its result passes through the handler.
    execution: Execution,
}

impl KeyLocker for NewTransaction<'_, '_> {
    fn get_now_ms(&self) -> u64 {
        self.executor.server.engine.now_ms()
    }

    fn run_locked(
        &mut self,
        names: &[&[u8]],
        handler: &dyn Fn(&mut Call<'_>, &mut Txn<'_>) -> CommandResult,
    ) -> CommandResult {
        self.execution =
            self.executor
                .stage_request(self.request, names, self.blocking_policy, handler);
        std::mem::replace(&mut self.execution.result, Ok(()))
    }
}
