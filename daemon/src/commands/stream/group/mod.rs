//! Commands on consumer groups and their pending entries.

pub mod acknowledge;
pub mod admin;
pub mod claim;
pub mod pending;
pub mod policy;
pub mod table;

use penstock_engine::{Key, Txn};

use crate::commands::error::{CommandError, CommandResult, ErrorCode, ErrorReply};

fn require_group(txn: &mut Txn<'_>, key: Key<'_>, group: &[u8]) -> CommandResult {
    if txn.has_group(key, group)? {
        return Ok(());
    }
    Err(ErrorReply::new(
        ErrorCode::NoGroup,
        "No such key '{}' or consumer group '{}'",
        &[key.name, group],
    )
    .into())
}

/// The error of the commands that have already found the key.
pub fn create_missing_group_error(key: Key<'_>, group: &[u8]) -> CommandError {
    ErrorReply::new(
        ErrorCode::NoGroup,
        "No such consumer group '{}' for key name '{}'",
        &[group, key.name],
    )
    .into()
}
