//! The command table: the one list of command families.

use std::sync::LazyLock;

use super::definition::{Definition, Family, Handler};
use super::registry::Registry;
use super::spec::Command;
use super::{client, key, message_store, server, stream, transaction};

pub static FAMILIES: &[&Family] = &[
    &stream::table::FAMILY,
    &stream::group::table::FAMILY,
    &message_store::table::FAMILY,
    &key::table::FAMILY,
    &transaction::table::FAMILY,
    &client::table::FAMILY,
    &server::table::FAMILY,
];

struct Table {
    registry: Registry,
    /// By [`Command::index`].
    handlers: Vec<Handler>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut commands = Vec::new();
    let mut handlers = Vec::new();
    for family in FAMILIES {
        for &Definition { command, handler } in family.definitions {
            commands.push(Command {
                group: family.group,
                index: handlers.len(),
                ..command
            });
            handlers.push(handler);
        }
    }
    Table {
        registry: Registry::new(commands),
        handlers,
    }
});

pub fn get_registry() -> &'static Registry {
    &TABLE.registry
}

#[inline]
pub(super) fn get_handler(command: &Command) -> Handler {
    TABLE.handlers[command.index]
}
