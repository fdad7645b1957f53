//! Whether disk space is reclaimed automatically after entries are removed.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::fixture::Fixture;
use super::metric::ScaleMetric;
use crate::interrupt;
use crate::load::{AckMode, Workload};

const RECLAIM_TIMEOUT: Duration = Duration::from_secs(60);
/// Space counts as reclaimed at this percentage of what the entries took.
const RECLAIMED_PERCENT: f64 = 90.0;

pub fn measure_trimmed(fixture: &mut Fixture) -> Result<Vec<ScaleMetric>> {
    const STREAMS: usize = 1000;
    let empty_bytes = measure_empty_disk_bytes(fixture)?;
    let session = fixture.create_filled_session(Workload {
        streams: STREAMS,
        ..Workload::BASE
    })?;
    let full_bytes = fixture.measure_disk_bytes()?;
    let (mut metrics, probe_metrics) =
        fixture.run_with_latency_probe(|| {
            let trimmed = (0..STREAMS).filter(|index| index % 100 != 0);
            session.connect()?.call_all(trimmed.map(|index| {
                format!("XTRIM {} MAXLEN 0", session.keys.format_stream_key(index))
            }))?;
            wait_for_reclaimed_space(fixture, empty_bytes, full_bytes)
        })?;
    metrics.extend(probe_metrics);
    Ok(metrics)
}

pub fn measure_work_queue(fixture: &mut Fixture) -> Result<Vec<ScaleMetric>> {
    let empty_bytes = measure_empty_disk_bytes(fixture)?;
    let mut session = fixture.create_filled_session(Workload {
        acks: AckMode::Delete,
        ..Workload::BASE
    })?;
    let full_bytes = fixture.measure_disk_bytes()?;
    session.create_groups()?;
    session.consume()?;
    wait_for_reclaimed_space(fixture, empty_bytes, full_bytes)
}

/// Flat use means that the last third of the run peaks no higher than the third before it.
pub fn measure_capped(fixture: &mut Fixture) -> Result<Vec<ScaleMetric>> {
    const STEPS_PER_THIRD: u64 = 100;
    const MAX_GROWTH: f64 = 1.25;
    let step = fixture.size.div_ceil(3 * STEPS_PER_THIRD);
    let mut session = fixture.create_session(Workload {
        max_len: Some(step),
        ..Workload::BASE
    })?;
    session.create_groups()?;
    let mut run_third = || -> Result<(u64, u64)> {
        let mut disk = 0;
        let mut heap = 0;
        for _ in 0..STEPS_PER_THIRD {
            session.fill(step)?;
            session.consume()?;
            disk = fixture.measure_disk_bytes()?.max(disk);
            heap = fixture.server.process().read_heap_bytes()?.max(heap);
            interrupt::ensure_not_interrupted()?;
        }
        Ok((disk, heap))
    };
    let _ = run_third()?;
    let (disk_before, heap_before) = run_third()?;
    let (disk, heap) = run_third()?;
    Ok(vec![
        ScaleMetric::from_bytes_as_mib("Peak disk in the last third, MiB", disk),
        ScaleMetric::new(
            "As a multiple of the third before",
            disk as f64 / disk_before as f64,
        )
        .at_most(MAX_GROWTH),
        ScaleMetric::from_bytes_as_mib("Peak heap in the last third, MiB", heap),
        ScaleMetric::new(
            "As a multiple of the third before",
            heap as f64 / heap_before as f64,
        )
        .at_most(MAX_GROWTH),
    ])
}

/// Waits a moment, so that the space which the server preallocates after its start is included.
fn measure_empty_disk_bytes(fixture: &Fixture) -> Result<u64> {
    interrupt::sleep(Duration::from_secs(1))?;
    fixture.measure_disk_bytes()
}

/// `empty_bytes` and `full_bytes` are the bytes on disk before and after the entries were written.
fn wait_for_reclaimed_space(
    fixture: &Fixture,
    empty_bytes: u64,
    full_bytes: u64,
) -> Result<Vec<ScaleMetric>> {
    let start = Instant::now();
    loop {
        interrupt::sleep(Duration::from_millis(100))?;
        let current_bytes = fixture.measure_disk_bytes()?;
        let reclaimed_percent = 100.0 * full_bytes.saturating_sub(current_bytes) as f64
            / full_bytes.saturating_sub(empty_bytes).max(1) as f64;
        // Entries that fitted into preallocated space leave nothing to wait for.
        if reclaimed_percent >= RECLAIMED_PERCENT
            || current_bytes <= empty_bytes
            || start.elapsed() >= RECLAIM_TIMEOUT
        {
            return Ok(vec![
                ScaleMetric::from_bytes_as_mib("Disk when empty, MiB", empty_bytes),
                ScaleMetric::from_bytes_as_mib("Disk when full, MiB", full_bytes),
                ScaleMetric::from_bytes_as_mib("Disk afterwards, MiB", current_bytes),
                ScaleMetric::new("Space back within a minute, %", reclaimed_percent)
                    .at_least(RECLAIMED_PERCENT),
                ScaleMetric::new("Waited, s", start.elapsed().as_secs_f64()),
            ]);
        }
    }
}
