//! The description of a load, as the command line and the comparison's rows give it.

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum WorkloadKind {
    /// XADD
    Produce,
    /// XREADGROUP and XACK, draining a backlog
    Consume,
    /// Producers and blocked consumers together; latency is from XADD to delivery
    EndToEnd,
    /// XRANGE, paging through a backlog again and again
    Range,
    /// XAUTOCLAIM, paging through a pending backlog again and again
    AutoClaim,
    /// Groups of 10 messages: MG.ADD, or a Lua script where the server has no MG.ADD
    Aggregate,
}

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum AckMode {
    /// One XACK for each stream of a read
    Batch,
    /// Ten XACKs, each of every tenth entry, the last first
    Scattered,
    /// One XACKDEL for each stream of a read
    Delete,
    /// Leave the entries pending
    Never,
}

#[derive(Args, Clone, Copy, Serialize)]
pub struct Workload {
    pub kind: WorkloadKind,
    /// Connections (producers, in end-to-end)
    #[arg(long, default_value_t = Self::BASE.clients)]
    pub clients: usize,
    /// Blocked consumers, in end-to-end
    #[arg(long, default_value_t = Self::BASE.consumers)]
    pub consumers: usize,
    /// Writes that a client sends before it waits for their replies
    #[arg(long, default_value_t = Self::BASE.pipeline)]
    pub pipeline: usize,
    /// Streams, written in turn
    #[arg(long, default_value_t = Self::BASE.streams)]
    pub streams: usize,
    /// Fields per entry
    #[arg(long, default_value_t = Self::BASE.fields)]
    pub fields: usize,
    /// Bytes per value
    #[arg(long, default_value_t = Self::BASE.value_bytes)]
    pub value_bytes: usize,
    /// COUNT of each read; 0 leaves it out
    #[arg(long, default_value_t = Self::BASE.count)]
    pub count: usize,
    /// Consumer groups on each stream, in consume
    #[arg(long, default_value_t = Self::BASE.groups)]
    pub groups: usize,
    /// Streams named in each XREADGROUP, in consume
    #[arg(long, default_value_t = Self::BASE.streams_per_read)]
    pub streams_per_read: usize,
    /// How consumers acknowledge
    #[arg(long, value_enum, default_value_t = Self::BASE.acks)]
    pub acks: AckMode,
    /// Entries written before a load that only reads
    #[arg(long, default_value_t = Self::BASE.backlog)]
    pub backlog: u64,
    /// Add MAXLEN ~ to each XADD, in produce
    #[arg(long)]
    pub max_len: Option<u64>,
    /// Add MAXSIZE to each XREADGROUP
    #[arg(long)]
    pub max_size: Option<u64>,
    /// Add CLAIM to each XREADGROUP
    #[arg(long)]
    pub claim: bool,
    /// Wrap each pipeline in MULTI and EXEC
    #[arg(long)]
    pub multi: bool,
    /// Speak RESP3
    #[arg(long)]
    pub resp3: bool,
    /// Entries per second, with latency counted from the intended send time [default: closed loop]
    #[arg(long)]
    pub rate: Option<u64>,
}

impl Workload {
    pub const BASE: Self = Self {
        kind: WorkloadKind::Produce,
        clients: 16,
        consumers: 16,
        pipeline: 1,
        streams: 1,
        fields: 1,
        value_bytes: 100,
        count: 100,
        groups: 1,
        streams_per_read: 1,
        acks: AckMode::Batch,
        backlog: 200_000,
        max_len: None,
        max_size: None,
        claim: false,
        multi: false,
        resp3: false,
        rate: None,
    };

    pub fn validate(&self) -> Result<()> {
        const MAX_BATCH_BYTES: usize = 1 << 30;
        for (flag, value, allowed) in [
            ("clients", self.clients, 1..=100_000),
            ("consumers", self.consumers, 1..=100_000),
            ("pipeline", self.pipeline, 1..=100_000),
            ("streams", self.streams, 1..=super::keys::MAX_STREAMS),
            ("fields", self.fields, 1..=10_000),
            (
                "value-bytes",
                self.value_bytes,
                super::payload::SERIAL_BYTES..=MAX_BATCH_BYTES,
            ),
            ("groups", self.groups, 1..=10_000),
            ("streams-per-read", self.streams_per_read, 1..=self.streams),
        ] {
            let min = allowed.start();
            let max = allowed.end();
            ensure!(
                allowed.contains(&value),
                "--{flag} must be from {min} to {max}"
            );
        }
        ensure!(
            self.pipeline * self.fields * self.value_bytes <= MAX_BATCH_BYTES,
            "--pipeline times --fields times --value-bytes must not exceed 1 GiB"
        );
        ensure!(self.backlog > 0, "--backlog must be at least 1");
        ensure!(self.rate != Some(0), "--rate must be at least 1");
        ensure!(
            self.max_len.is_none() || self.kind == WorkloadKind::Produce,
            "--max-len applies to produce only"
        );
        ensure!(
            self.groups == 1 || self.kind == WorkloadKind::Consume,
            "--groups applies to consume only"
        );
        ensure!(
            self.groups == 1 || self.acks != AckMode::Delete,
            "--acks delete would take entries from the other --groups"
        );
        Ok(())
    }

    /// Whether the load can be measured again on the data that it has left.
    pub fn is_repeatable(&self) -> bool {
        matches!(self.kind, WorkloadKind::Range | WorkloadKind::AutoClaim)
    }

    pub(super) fn format_count_option(&self) -> String {
        match self.count {
            0 => String::new(),
            count => format!("COUNT {count}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_too_short_for_its_serial_number_is_refused_by_name() {
        let error = Workload {
            value_bytes: 7,
            ..Workload::BASE
        }
        .validate()
        .unwrap_err();
        assert!(
            error
                .to_string()
                .starts_with("--value-bytes must be from 8")
        );
    }
}
