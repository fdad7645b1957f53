//! The cumulative counters and histograms of commands, connections and commits.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{CommandEvent, Distribution};

#[derive(Clone, Default)]
pub struct Totals {
    pub commands: BTreeMap<&'static str, CommandTotals>,
    /// Error replies, by error code.
    pub errors: BTreeMap<&'static str, u64>,
    pub traffic: Traffic,
}

#[derive(Clone, Default)]
pub struct CommandTotals {
    pub call_count: u64,
    /// Calls that ended in an error.
    pub failure_count: u64,
    /// Requests that were refused without being run.
    pub rejection_count: u64,
    pub execution_time: Duration,
    /// From request read to reply sent, excluding time spent blocked.
    pub latency_us: Distribution,
    pub blocked_us: Distribution,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Traffic {
    pub connections: u64,
    pub connections_refused: u64,
    pub stalled_clients: u64,
    pub received_bytes: u64,
    pub sent_bytes: u64,
    pub entries_sent: u64,
    pub offloaded_commands: u64,
}

#[derive(Clone, Default)]
pub struct Commits {
    pub bytes: Distribution,
    pub sync_us: Distribution,
}

impl Totals {
    pub(super) fn apply_event(&mut self, command: &'static str, event: CommandEvent) {
        let totals = self.commands.entry(command).or_default();
        match event {
            CommandEvent::Executed { calls, busy } => {
                totals.call_count += calls;
                totals.execution_time += busy;
            }
            CommandEvent::Failed => totals.failure_count += 1,
            CommandEvent::Rejected => totals.rejection_count += 1,
            CommandEvent::Blocked(duration) => totals.blocked_us.record_micros(duration, 1),
            CommandEvent::Replied { calls, latency } => {
                totals.latency_us.record_micros(latency, calls)
            }
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (name, other_totals) in &other.commands {
            let totals = self.commands.entry(name).or_default();
            totals.call_count += other_totals.call_count;
            totals.failure_count += other_totals.failure_count;
            totals.rejection_count += other_totals.rejection_count;
            totals.execution_time += other_totals.execution_time;
            totals.latency_us.merge(&other_totals.latency_us);
            totals.blocked_us.merge(&other_totals.blocked_us);
        }
        for (code, count) in &other.errors {
            *self.errors.entry(code).or_default() += count;
        }
        self.traffic.merge(other.traffic);
    }
}

impl Traffic {
    pub(super) fn merge(&mut self, other: Self) {
        self.connections += other.connections;
        self.connections_refused += other.connections_refused;
        self.stalled_clients += other.stalled_clients;
        self.received_bytes += other.received_bytes;
        self.sent_bytes += other.sent_bytes;
        self.entries_sent += other.entries_sent;
        self.offloaded_commands += other.offloaded_commands;
    }
}
