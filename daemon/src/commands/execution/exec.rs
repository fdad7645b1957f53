//! EXEC is one transaction of the engine, so it is isolated, and all or nothing after a crash.

use penstock_engine::{Error, Key, Scope, Txn};

use super::executor::{BlockingPolicy, Execution, Executor, Phase, Request};
use crate::commands::definition::Handler;
use crate::commands::error::{CommandError, CommandResult, ErrorCode};
use crate::commands::session::{Queue, Queued, Watches};
use crate::commands::spec::{Flags, Keys};
use crate::commands::table::get_handler;
use crate::resp::{Mark, ReplyBuffer};

/// A transaction with more bytes queued than this, or more bytes of entries to verify, runs on a worker.
const MAX_REACTOR_BYTES: usize = 1 << 20;

/// The reply of a queued command that holds stream entries.
struct Element {
    command_index: usize,
    start: Mark,
    end: Mark,
}

pub fn run_transaction(executor: &mut Executor<'_>, blocking_policy: BlockingPolicy) -> Execution {
    let Some(queue) = executor.session.multi.take() else {
        return Execution::local(Err(CommandError::from_message("EXEC without MULTI")));
    };
    let watches = std::mem::take(&mut executor.session.watches);
    if queue.is_aborted {
        let message = "Transaction discarded because of previous errors.";
        return Execution::local(Err(CommandError::with_code(ErrorCode::ExecAbort, message)));
    }
    let execution = stage_queue(executor, &queue, &watches, blocking_policy);
    if matches!(execution.result, Err(CommandError::WouldBlock)) {
        executor.session.multi = Some(queue);
        executor.session.watches = watches;
    }
    execution
}

fn stage_queue(
    executor: &mut Executor<'_>,
    queue: &Queue,
    watches: &Watches,
    blocking_policy: BlockingPolicy,
) -> Execution {
    let is_on_reactor = matches!(blocking_policy, BlockingPolicy::NonBlocking);
    if is_on_reactor
        && (queue.size_bytes > MAX_REACTOR_BYTES || may_diverge_from_dry_run(&queue.commands))
    {
        return Execution::local(Err(CommandError::WouldBlock));
    }
    let mut keys: Vec<_> = watches.iter_keys().collect();
    for (queued, arguments) in queue.iter() {
        let names = &arguments[queued.command.keys.find_indexes(&arguments)];
        keys.extend(names.iter().map(|&name| Key {
            db: queued.db,
            name,
        }));
    }
    // A reader of the key index waits for the keys that others are creating, which is impossible after a write.
    let needs_all_keys =
        |queued: &Queued| matches!(queued.command.keys, Keys::Everything | Keys::KeyIndex);
    let scope = if queue.commands.iter().any(needs_all_keys) {
        Scope::Everything
    } else {
        Scope::Keys(&keys)
    };
    let mut elements = Vec::new();
    let execution = executor.stage(scope, blocking_policy, |executor, txn| {
        if txn.has_woken_readers() {
            for (queued, arguments) in queue.iter() {
                executor.yield_to_readers(create_request(queued, &arguments, Phase::Exec), txn)?;
            }
        }
        if watches.has_changed_key(txn)?
            || has_conflict_in_dry_run(executor, txn, queue, is_on_reactor)?
        {
            executor.reply.as_sink().write_null_array();
            return Ok(());
        }
        txn.reserve_dry_run_space()?;
        elements = run_queue(executor, txn, queue);
        // As in Redis, the first blocked consumer may take all of a transaction's entries.
        if txn.has_woken_readers() {
            keys.iter().for_each(|&key| txn.merge_offered_adds(key));
        }
        Ok(())
    });
    replace_unreadable_elements(executor, &elements);
    execution
}

fn create_request<'a>(queued: &Queued, arguments: &'a [&'a [u8]], phase: Phase) -> Request<'a> {
    Request {
        command: queued.command,
        arguments,
        db: queued.db,
        phase,
    }
}

/// Whether a write could send a later command to any amount of data that the dry run does not read, as XGROUP SETID
/// does to a read. Among fast commands alone, that is an entry or two.
fn may_diverge_from_dry_run(commands: &[Queued]) -> bool {
    let keyed = commands
        .iter()
        .map(|queued| queued.command)
        .filter(|command| !matches!(command.keys, Keys::None));
    let mut from_first_write = keyed.skip_while(|command| !command.flags.contains(Flags::WRITE));
    from_first_write.clone().count() > 1
        && from_first_write.any(|command| !command.flags.contains(Flags::FAST))
}

/// Finds out, while nothing has changed, whether the commands need cold data or more disk space, and whether the IF of
/// any of them fails. If `is_on_reactor`, it stalls unless their entries are quick to verify.
fn has_conflict_in_dry_run(
    executor: &mut Executor<'_>,
    txn: &mut Txn<'_>,
    queue: &Queue,
    is_on_reactor: bool,
) -> CommandResult<bool> {
    let start = executor.reply.create_mark();
    let mut remaining_bytes = MAX_REACTOR_BYTES;
    for (queued, arguments) in queue.iter() {
        if matches!(get_handler(queued.command), Handler::Local(_)) {
            continue;
        }
        let result = txn.dry_run(|txn| {
            executor.run_in_transaction(create_request(queued, &arguments, Phase::ExecDryRun), txn)
        });
        let end = executor.reply.create_mark();
        let verified = is_on_reactor.then(|| {
            executor
                .reply
                .verify_entries(start, end, Some(&mut remaining_bytes))
        });
        executor.reply.rewind(start);
        if matches!(result, Err(CommandError::Failed(error)) if error.code == ErrorCode::Conflict) {
            return Ok(true);
        }
        if matches!(verified, Some(Err(Error::WouldBlock))) {
            return Err(CommandError::WouldBlock);
        }
    }
    Ok(false)
}

fn run_queue(executor: &mut Executor<'_>, txn: &mut Txn<'_>, queue: &Queue) -> Vec<Element> {
    let mut elements = Vec::new();
    executor.reply.as_sink().begin_array(queue.len());
    executor.session.exec_results.reserve_exact(queue.len());
    for (queued, arguments) in queue.iter() {
        let start = executor.reply.create_mark();
        let request = create_request(queued, &arguments, Phase::Exec);
        let _change_source = executor.begin_tracking(request);
        let error_code = executor.run_nested(request, txn);
        if executor.reply.has_entries_since(start) {
            let command_index = executor.session.exec_results.len();
            elements.push(Element {
                command_index,
                start,
                end: executor.reply.create_mark(),
            });
        }
        executor
            .session
            .exec_results
            .push((queued.command, error_code));
    }
    elements
}

/// Verifies the entries of `elements`, with no key locked. One that cannot be read makes its own element an error:
/// the other commands have taken effect, and their replies must say so.
fn replace_unreadable_elements(executor: &mut Executor<'_>, elements: &[Element]) {
    let mut replacements = Vec::new();
    for &Element {
        command_index,
        start,
        end,
    } in elements
    {
        if let Err(CommandError::Failed(error)) = executor
            .reply
            .verify_entries(start, end, None)
            .map_err(CommandError::from)
        {
            let mut replacement = ReplyBuffer::new(executor.reply.protocol);
            error.write(&mut replacement);
            replacements.push((start, end, replacement.bytes));
            executor.session.exec_results[command_index].1 = Some(error.code);
        }
    }
    if !replacements.is_empty() {
        executor.reply.replace_elements(replacements);
    }
}
