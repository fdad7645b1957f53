//! A row of the command table: a command's description and its handler.

use penstock_engine::Txn;

use super::args::Args;
use super::call::Call;
use super::error::CommandResult;
use super::help;
use super::spec::{Command, Flags, Keys, ReaderOrder};

/// The commands of one section of the reference.
pub struct Family {
    pub title: &'static str,
    /// What COMMAND DOCS calls it.
    pub group: &'static str,
    pub definitions: &'static [Definition],
}

#[derive(Clone, Copy)]
pub struct Definition {
    pub command: Command,
    pub(super) handler: Handler,
}

type LocalHandler = fn(&mut Call<'_>) -> CommandResult;
type KeyedHandler = fn(&mut Call<'_>, &mut Txn<'_>) -> CommandResult;
type LockingHandler = fn(Args<'_>, &mut dyn KeyLocker) -> CommandResult;

#[derive(Clone, Copy)]
pub(super) enum Handler {
    /// Touches no key.
    Local(LocalHandler),
    /// Runs with its keys locked. Until it changes something it may be run again, so it must not leave the session in
    /// a state that a second run would misread.
    Keyed(KeyedHandler),
    /// Finds its keys by parsing, and then locks them itself, so that it parses once and outside the locks.
    Locking(LockingHandler),
    /// EXEC, which locks the keys of the commands that it runs.
    Transaction,
    /// Has only subcommands.
    Container,
}

/// What a [`Handler::Locking`] may use.
pub(super) trait KeyLocker {
    /// The engine's clock, in milliseconds since the Unix epoch.
    fn get_now_ms(&self) -> u64;

    /// Runs `handler` as a [`Handler::Keyed`], with the keys `names` locked.
    fn run_locked(
        &mut self,
        names: &[&[u8]],
        handler: &dyn Fn(&mut Call<'_>, &mut Txn<'_>) -> CommandResult,
    ) -> CommandResult;
}

impl Definition {
    pub(super) const fn local(
        name: &'static str,
        arity: i8,
        flags: &[Flags],
        handler: LocalHandler,
    ) -> Self {
        Self::new(name, arity, flags, Keys::None, Handler::Local(handler))
    }

    pub(super) const fn keyed(
        name: &'static str,
        arity: i8,
        flags: &[Flags],
        keys: Keys,
        handler: KeyedHandler,
    ) -> Self {
        Self::new(name, arity, flags, keys, Handler::Keyed(handler))
    }

    pub(super) const fn locking(
        name: &'static str,
        arity: i8,
        flags: &[Flags],
        keys: Keys,
        handler: LockingHandler,
    ) -> Self {
        Self::new(name, arity, flags, keys, Handler::Locking(handler))
    }

    pub(super) const fn transaction(name: &'static str, arity: i8, flags: &[Flags]) -> Self {
        Self::new(name, arity, flags, Keys::None, Handler::Transaction)
    }

    pub(super) const fn container(name: &'static str, summary: &'static str) -> Self {
        Self::new(
            name,
            -2,
            &[Flags::HAS_SUBCOMMANDS],
            Keys::None,
            Handler::Container,
        )
        .with_docs("", summary)
    }

    pub(super) const fn help(name: &'static str) -> Self {
        Self::local(name, 2, &[], help::list_subcommands).with_docs("", "Lists the subcommands.")
    }

    const fn new(
        name: &'static str,
        arity: i8,
        mut flag_list: &[Flags],
        keys: Keys,
        handler: Handler,
    ) -> Self {
        let mut flags = Flags::empty();
        while let [flag, rest @ ..] = flag_list {
            flags = flags.union(*flag);
            flag_list = rest;
        }
        let mut name_bytes = name.as_bytes();
        while let [byte, rest @ ..] = name_bytes {
            if *byte == b'|' {
                flags = flags.union(Flags::SUBCOMMAND);
            }
            name_bytes = rest;
        }
        let reader_order = ReaderOrder::After;
        let command = Command {
            name,
            arity,
            flags,
            syntax: "",
            summary: "",
            keys,
            reader_order,
            group: "",
            index: 0,
        };
        Self { command, handler }
    }

    pub(super) const fn with_docs(mut self, syntax: &'static str, summary: &'static str) -> Self {
        self.command.syntax = syntax;
        self.command.summary = summary;
        self
    }

    pub(super) const fn with_reader_order(mut self, reader_order: ReaderOrder) -> Self {
        self.command.reader_order = reader_order;
        self
    }
}
