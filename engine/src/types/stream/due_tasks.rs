//! The work that a stream's timer does.

use super::entries::idempotent::expire_tokens;
use super::entries::retain::{AGE_STEP_MS, enforce_retention};
use super::groups::dead_letters::move_due_dead_letters;
use crate::clock::earliest;
use crate::error::{Error, Result};
use crate::id::Key;
use crate::transaction::Txn;

/// Takes one bounded step of retention, token expiry and dead-lettering, and returns when the next is due.
pub fn run_due_tasks(txn: &mut Txn<'_>, key: Key<'_>) -> Result<Option<u64>> {
    let retention_due_ms = enforce_retention(txn, key)?;
    expire_tokens(txn, key)?;
    match move_due_dead_letters(txn, key) {
        // An unusable dead-letter target must not delay the remaining steps of retention.
        Err(Error::Refused(_))
            if retention_due_ms.is_some_and(|due_ms| due_ms < txn.now_ms() + AGE_STEP_MS) =>
        {
            Ok(retention_due_ms)
        }
        dead_letters_due_ms => Ok(earliest(retention_due_ms, dead_letters_due_ms?)),
    }
}
