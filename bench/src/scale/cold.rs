//! Draining a backlog that is on disk only, and much larger than the server's memory.

use anyhow::{Context, Result};

use super::disk;
use super::fixture::{FIXED_HEAP_MIB, Fixture};
use super::metric::ScaleMetric;
use crate::load::Workload;
use crate::server::Cgroup;

/// A small run still needs memory for the fixed heap, and some page cache.
const MIN_LIMIT_BYTES: u64 = (2 * FIXED_HEAP_MIB as u64) << 20;

/// Each read asks for about a megabyte.
pub fn measure_drain(fixture: &mut Fixture, value_bytes: usize) -> Result<Vec<ScaleMetric>> {
    let parent = fixture
        .cgroup_parent
        .as_deref()
        .context("this scenario needs --cgroup")?;
    let cgroup = Cgroup::create(parent)?;
    let mut session = fixture.create_filled_session(Workload {
        clients: 1,
        count: 1_000_000 / value_bytes,
        value_bytes,
        ..Workload::BASE
    })?;
    session.create_groups()?;
    fixture.server.kill()?;
    let data = fixture.server.get_data_directory();
    let data_bytes = fixture.measure_disk_bytes()?;
    let disk_rate = disk::measure_cold_read_rate(&data)?;
    disk::evict_from_page_cache(&data)?;
    let limit = (data_bytes / 10).max(MIN_LIMIT_BYTES);
    cgroup.set_memory_limit(limit)?;
    fixture.server.set_cgroup(cgroup);
    fixture.server.restart_after_kill()?;
    session.target = fixture.server.target();
    let (drained, probe_metrics) = fixture.run_with_latency_probe(|| session.consume())?;
    let drain_rate = data_bytes as f64 / drained.seconds;
    let mut metrics = vec![
        ScaleMetric::from_bytes_as_mib("Data, MiB", data_bytes),
        ScaleMetric::from_bytes_as_mib("Memory limit, MiB", limit),
        ScaleMetric::from_bytes_as_mib(
            "Sequential read of the same files, MiB/s",
            disk_rate as u64,
        ),
        ScaleMetric::new("Drain by one consumer, entries/s", drained.per_second()),
        ScaleMetric::new(
            "Drain, as a multiple of the sequential read",
            drain_rate / disk_rate,
        )
        .at_least(0.5),
    ];
    metrics.extend(probe_metrics);
    Ok(metrics)
}
