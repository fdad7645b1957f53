//! The matrix: every load of the comparison, with its target.

use serde::Serialize;

use crate::load::{AckMode, Workload, WorkloadKind};
use crate::server::{Fsync, ServerKind};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Load {
    Closed(Workload),
    /// At a fixed rate: half of what the faster baseline server achieves in a closed loop. It runs
    /// longer than other loads, to have enough samples for its tail.
    HalfRate(Workload),
    /// Penstock's engine runs in this process, with no server; the others get the workload.
    Embedded(Workload),
    RedisPy,
}

/// A multiple of the baseline.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    Throughput { at_least: f64 },
    Latency { percentile: f64, at_most: f64 },
}

#[derive(Serialize)]
pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    pub load: Load,
    pub fsync: Fsync,
    pub goals: &'static [Goal],
    /// If set, the baseline is Penstock under this other load, rather than the better baseline server.
    pub own_baseline: Option<Workload>,
}

impl Row {
    pub fn supports(&self, server_kind: ServerKind) -> bool {
        match self.load {
            _ if self.own_baseline.is_some() => server_kind == ServerKind::Penstock,
            Load::Closed(Workload { claim: true, .. }) => server_kind != ServerKind::Valkey,
            Load::Embedded(_) => !matches!(
                server_kind,
                ServerKind::PenstockSingle | ServerKind::PenstockOther
            ),
            _ => true,
        }
    }
}

/// A closed loop, with a sync before every reply, that should be `times` as fast as the baseline.
macro_rules! row {
    ($name:literal, $title:literal, $times:literal, $base:ident $(, $field:ident: $value:expr)*) => {
        Row {
            name: $name,
            title: $title,
            load: Load::Closed(Workload { $($field: $value,)* ..$base }),
            fsync: Fsync::Always,
            goals: &[Goal::Throughput { at_least: $times }],
            own_baseline: None,
        }
    };
}

const XADD: Workload = Workload {
    kind: WorkloadKind::Produce,
    clients: 50,
    pipeline: 16,
    ..Workload::BASE
};
const GROUP: Workload = Workload {
    kind: WorkloadKind::Consume,
    clients: 16,
    count: 100,
    ..Workload::BASE
};
const BOTH: Workload = Workload {
    kind: WorkloadKind::EndToEnd,
    clients: 16,
    consumers: 16,
    ..XADD
};
const PAGES: Workload = Workload {
    kind: WorkloadKind::Range,
    clients: 16,
    ..Workload::BASE
};

#[rustfmt::skip]
pub const TARGETS: &[Row] = &[
    row!("xadd-1", "XADD, 1 client", 1.25, XADD, clients: 1, pipeline: 1),
    row!("xadd-50", "XADD, 50 clients", 2.0, XADD, pipeline: 1),
    row!("xadd-p16", "XADD, 50 clients, pipeline 16", 4.0, XADD),
    row!("xadd-streams", "XADD, pipeline 16, 10,000 streams", 4.0, XADD, streams: 10_000),
    row!("xadd-maxlen", "XADD, pipeline 16, MAXLEN ~ 10000", 4.0, XADD, max_len: Some(10_000)),
    row!("xadd-p128", "XADD, 16 clients, pipeline 128", 5.0, XADD, clients: 16, pipeline: 128),
    row!("xadd-4k", "XADD, 16 clients, pipeline 16, 4 KiB", 4.0, XADD, clients: 16, value_bytes: 4096),
    row!("group", "XREADGROUP COUNT 100 + XACK, 16 clients", 10.0, GROUP),
    row!("group-claim", "XREADGROUP COUNT 100 CLAIM + XACK", 10.0, GROUP, claim: true),
    row!("group-streams", "XREADGROUP COUNT 100 + XACK, 1,000 streams", 8.0, GROUP, streams: 1000),
    row!("group-1", "XREADGROUP COUNT 1 + XACK, 50 clients", 2.5, GROUP, clients: 50, count: 1),
    row!("xrange", "XRANGE COUNT 1000, 16 clients", 2.0, PAGES, count: 1000),
    row!("end-to-end", "16 producers, pipeline 16, 16 blocked consumers", 4.0, BOTH),
    Row {
        load: Load::HalfRate(Workload { clients: 50, pipeline: 1, ..BOTH }),
        goals: &[
            Goal::Latency { percentile: 99.0, at_most: 0.5 },
            Goal::Latency { percentile: 99.9, at_most: 0.5 },
        ],
        ..row!("latency", "XADD to delivery, at half the rival's top rate", 1.0, BOTH)
    },
    Row { fsync: Fsync::Everysec, ..row!("everysec", "XADD, pipeline 16, everysec", 3.0, XADD) },
    Row {
        own_baseline: Some(GROUP),
        ..row!("maxsize", "XREADGROUP with MAXSIZE, beside without", 0.95, GROUP, max_size: Some(1 << 20))
    },
    Row {
        own_baseline: Some(XADD),
        ..row!("mg-add", "MG.ADD, pipeline 16, beside XADD", 0.5, XADD, kind: WorkloadKind::Aggregate)
    },
    row!("mg-lua", "MG.ADD, pipeline 16, beside a Lua script", 3.0, XADD, kind: WorkloadKind::Aggregate),
];

#[rustfmt::skip]
pub const WIDE: &[Row] = &[
    row!("xadd-fields", "XADD, pipeline 16, 10 fields of 16 B", 1.0, XADD, fields: 10, value_bytes: 16),
    row!("group-fields", "XREADGROUP + XACK, 10 fields of 16 B", 1.0, GROUP, fields: 10, value_bytes: 16),
    row!("xadd-16b", "XADD, pipeline 16, 16 B", 1.0, XADD, value_bytes: 16),
    row!("xadd-1m", "XADD, 8 clients, 1 MiB", 1.0, XADD, clients: 8, pipeline: 1, value_bytes: 1 << 20),
    row!("group-resp3", "XREADGROUP + XACK, RESP3", 1.0, GROUP, resp3: true),
    row!("groups-100", "XREADGROUP + XACK, 100 groups on a stream", 1.0, GROUP, groups: 100),
    row!("acks-scattered", "XREADGROUP + 10 XACKs out of order", 1.0, GROUP, acks: AckMode::Scattered),
    row!("xautoclaim", "XAUTOCLAIM COUNT 100, a million pending", 1.0, PAGES, kind: WorkloadKind::AutoClaim, clients: 1, backlog: 1_000_000),
    row!("read-100", "XREADGROUP COUNT 10 + XACK, 100 streams a read", 1.0, GROUP, streams: 100, streams_per_read: 100, count: 10),
    row!("multi", "MULTI of 16 XADDs over 16 streams", 1.0, XADD, multi: true, streams: 16),
    row!("xadd-5000", "XADD, 5,000 clients", 1.0, XADD, clients: 5000, pipeline: 1),
    Row { load: Load::RedisPy, ..row!("redis-py", "redis-py: 100 XADDs, XREADGROUP, XACK", 1.0, XADD) },
    Row {
        load: Load::Embedded(Workload { clients: 1, consumers: 1, pipeline: 100, ..BOTH }),
        ..row!("embedded", "The embedded engine: add, read and ack 100", 1.0, BOTH)
    },
];

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_row_has_its_own_name_and_a_valid_workload() {
        let mut names = HashSet::new();
        for row in TARGETS.iter().chain(WIDE) {
            assert!(names.insert(row.name), "{}", row.name);
            if let Load::Closed(workload) | Load::HalfRate(workload) | Load::Embedded(workload) =
                row.load
            {
                workload.validate().unwrap();
            }
        }
    }
}
