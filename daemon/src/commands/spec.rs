//! What the table says about a command.

use std::ops::Range;

use penstock_engine::Txn;

#[derive(Clone, Copy)]
pub struct Command {
    /// In lower case; a subcommand is `parent|name`.
    pub name: &'static str,
    /// The number of arguments, the name included; negative for "at least".
    pub arity: i8,
    pub flags: Flags,
    /// What follows the name.
    pub syntax: &'static str,
    pub summary: &'static str,
    pub(super) keys: Keys,
    pub(super) reader_order: ReaderOrder,
    /// What COMMAND DOCS calls its family. The table sets this.
    pub(super) group: &'static str,
    /// Its index in the table. The table sets this.
    pub(super) index: usize,
}

bitflags::bitflags! {
    /// The first eight are those that COMMAND reports, under these names.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Flags: u32 {
        const WRITE = 1;
        const READONLY = 1 << 1;
        const ADMIN = 1 << 2;
        const BLOCKING = 1 << 3;
        /// Its arguments may hold a password.
        const SKIP_SLOWLOG = 1 << 4;
        const FAST = 1 << 5;
        const NO_AUTH = 1 << 6;
        const NO_MULTI = 1 << 7;
        /// Runs at once inside MULTI, instead of being queued.
        const IMMEDIATE = 1 << 8;
        /// Reads or resets the daemon's statistics, which are first brought up to date.
        const REPORT = 1 << 9;
        /// Its name takes two arguments. The table sets this from the name.
        const SUBCOMMAND = 1 << 10;
        /// A small write to the key in its second argument, whose reply holds no entries. A pipeline runs in batches.
        const BATCH = 1 << 11;
        /// Its second argument names a subcommand.
        const HAS_SUBCOMMANDS = 1 << 12;
        /// Runs the queued commands. If it is rejected, they are discarded.
        const RUNS_TRANSACTION = 1 << 13;
        /// Its argument is the database of the commands that follow.
        const SELECTS_DATABASE = 1 << 14;
    }
}

impl Flags {
    pub(super) fn get_public(self) -> Self {
        self & Self::from_bits_retain(Self::IMMEDIATE.bits() - 1)
    }
}

/// Which arguments of a request are keys. They are locked while its handler runs.
#[derive(Clone, Copy)]
pub(super) enum Keys {
    None,
    At(u8),
    FirstTwo,
    AllArguments,
    /// The function finds them.
    Movable(fn(&[&[u8]]) -> Range<usize>),
    /// No argument is a key, but the handler reads the key index, and may have to wait for any key.
    KeyIndex,
    /// No argument is a key, but the handler needs all keys locked.
    Everything,
}

/// Whether a command runs only after the blocked readers of its keys that have been woken.
#[derive(Clone, Copy)]
pub(super) enum ReaderOrder {
    After,
    /// It can neither remove their entries nor observe their delivery.
    Independent,
    /// It adds entries. Given the request and its database, the function tells whether it may also remove theirs.
    Add(fn(&[&[u8]], u8, &mut Txn<'_>) -> bool),
}

impl Command {
    /// Whether `arguments` are a request of this command that can join a batch.
    #[inline]
    pub fn can_batch(&self, arguments: &[&[u8]]) -> bool {
        self.flags.contains(Flags::BATCH)
            && self.accepts_argument_count(arguments.len())
            && arguments[0].eq_ignore_ascii_case(self.name.as_bytes())
    }

    pub(super) fn has_subcommands(&self) -> bool {
        self.flags.contains(Flags::HAS_SUBCOMMANDS)
    }

    pub fn get_parent_name(&self) -> Option<&'static str> {
        self.name.split_once('|').map(|(parent, _)| parent)
    }

    pub(super) fn accepts_argument_count(&self, argument_count: usize) -> bool {
        let needed = usize::from(self.arity.unsigned_abs());
        argument_count == needed || (self.arity < 0 && argument_count > needed)
    }

    /// The name as it is typed, and its arguments.
    pub fn format_usage(&self) -> String {
        let name = self.name.replace('|', " ").to_uppercase();
        format!("{name} {}", self.syntax).trim_end().to_owned()
    }
}

impl Keys {
    /// Where the keys are in `arguments`, whose number the command accepts.
    #[inline]
    pub fn find_indexes(self, arguments: &[&[u8]]) -> Range<usize> {
        match self {
            Self::None | Self::KeyIndex | Self::Everything => 0..0,
            Self::At(index) => index.into()..usize::from(index) + 1,
            Self::FirstTwo => 1..3,
            Self::AllArguments => 1..arguments.len(),
            Self::Movable(find_keys) => find_keys(arguments),
        }
    }
}
