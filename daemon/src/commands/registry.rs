//! Finds commands by name. It holds their descriptions and not their handlers, so handlers can use it too.

use foldhash::HashMap;

use super::spec::{Command, Flags};

/// Longer than any name in the table, a subcommand's included.
const NAME_BYTES: usize = 32;

pub struct Registry {
    commands: Vec<Command>,
    indexes_by_name: HashMap<&'static [u8], usize>,
}

impl Registry {
    pub(super) fn new(commands: Vec<Command>) -> Self {
        let indexes_by_name = commands
            .iter()
            .map(|command| (command.name.as_bytes(), command.index))
            .collect();
        Self {
            commands,
            indexes_by_name,
        }
    }

    /// Every command and subcommand.
    pub fn iter(&self) -> impl Iterator<Item = &Command> {
        self.commands.iter()
    }

    /// The command called `name`, in any letter case.
    pub fn find_command(&self, name: &[u8]) -> Option<&Command> {
        self.find_joined(&[name])
    }

    /// The command that a request means, given the one that its first argument names.
    #[inline]
    pub(super) fn resolve_command<'r>(
        &'r self,
        named: &'r Command,
        arguments: &[&[u8]],
    ) -> Option<&'r Command> {
        match arguments {
            [_, name, ..] if named.has_subcommands() => {
                self.find_joined(&[named.name.as_bytes(), b"|", name])
            }
            _ => (!named.flags.contains(Flags::SUBCOMMAND)).then_some(named),
        }
    }

    pub(super) fn list_subcommands(&self, parent: &Command) -> Vec<&Command> {
        let candidates = if parent.has_subcommands() {
            &self.commands[..]
        } else {
            &[]
        };
        candidates
            .iter()
            .filter(|command| command.get_parent_name() == Some(parent.name))
            .collect()
    }

    fn find_joined(&self, parts: &[&[u8]]) -> Option<&Command> {
        let mut name = [0; NAME_BYTES];
        let mut length = 0;
        for byte in parts.iter().copied().flatten() {
            *name.get_mut(length)? = byte.to_ascii_lowercase();
            length += 1;
        }
        self.indexes_by_name
            .get(&name[..length])
            .map(|&index| &self.commands[index])
    }
}
