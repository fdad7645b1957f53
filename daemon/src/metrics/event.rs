//! The events that a meter records for a command.

use std::time::Duration;

#[derive(Clone, Copy)]
pub enum CommandEvent {
    Executed { calls: u64, busy: Duration },
    Failed,
    Rejected,
    Blocked(Duration),
    Replied { calls: u64, latency: Duration },
}
