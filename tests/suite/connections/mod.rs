//! Pipelines, blocked readers, slow readers and the memory budget.

mod blocked_readers;
mod corruption;
mod memory_budget;
mod pipelines;
mod slow_readers;

use penstock_tests::{Client, Command, Reply};

const MIB: usize = 1 << 20;

/// An XADD to `key` with one value of `value_bytes`.
fn build_add(key: &str, value_bytes: usize) -> Command {
    Command::from(format!("XADD {key} * f")).arg(vec![b'v'; value_bytes])
}

/// Whether the reply is an error that starts with `code` and names `setting`.
fn is_refusal(reply: &Reply, code: &str, setting: &str) -> bool {
    let Reply::Error(message) = reply else {
        return false;
    };
    message.to_string().starts_with(code) && message.to_string().contains(setting)
}

/// Reads `count` replies to XADDs, each an ID or an OOM error that names `setting`. Returns the number of IDs.
fn count_stored_adds(client: &mut Client, count: usize, setting: &str) -> usize {
    let is_stored = |reply: &Reply| {
        assert!(
            matches!(reply, Reply::Bulk(_)) || is_refusal(reply, "OOM", setting),
            "got {reply}"
        );
        matches!(reply, Reply::Bulk(_))
    };
    (0..count)
        .map(|_| client.receive().unwrap())
        .filter(is_stored)
        .count()
}
