//! What entries, pending entries, streams and replies cost in heap, disk and restart time.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::fixture::{FIXED_HEAP_MIB, Fixture};
use super::metric::ScaleMetric;
use crate::interrupt;
use crate::load::{AckMode, Workload};
use crate::resp::parse_count;

pub fn measure_idle(fixture: &mut Fixture) -> Result<Vec<ScaleMetric>> {
    const OBSERVATION_PERIOD: Duration = Duration::from_secs(5);
    // One write first, so that whatever follows a commit has had its chance to keep running.
    fixture.create_session(Workload::BASE)?.fill(1)?;
    interrupt::sleep(Duration::from_secs(2))?;
    let process = fixture.server.process();
    let cpu = process.read_cpu_time()?;
    let written = process.read_disk_written_bytes()?;
    interrupt::sleep(OBSERVATION_PERIOD)?;
    let cpu_percent =
        100.0 * (process.read_cpu_time()? - cpu).total() / OBSERVATION_PERIOD.as_secs_f64();
    Ok(vec![
        ScaleMetric::from_bytes_as_mib("Resident memory, MiB", process.read_resident_bytes()?)
            .at_most(20.0),
        ScaleMetric::new("CPU, % of a core", cpu_percent).at_most(1.0),
        ScaleMetric::new(
            "Written to disk, B",
            (process.read_disk_written_bytes()? - written) as f64,
        )
        .at_most(0.0),
    ])
}

pub fn measure_retained(fixture: &mut Fixture, streams: usize) -> Result<Vec<ScaleMetric>> {
    let session = fixture.create_filled_session(Workload {
        streams,
        ..Workload::BASE
    })?;
    // No pause before the kill: the server gets no time to shorten its recovery.
    let heap = fixture.server.process().read_heap_bytes()?;
    let disk = fixture.measure_disk_bytes()?;
    let restart = fixture.restart()?;
    let lengths = session.connect()?.call_all(
        (0..streams).map(|index| format!("XLEN {}", session.keys.format_stream_key(index))),
    )?;
    let recovered = lengths.iter().map(parse_count).sum::<Result<u64>>()?;
    ensure!(
        recovered == fixture.size,
        "{recovered} of {} entries survived the restart",
        fixture.size
    );
    let beyond_fixed = heap.saturating_sub(u64::from(FIXED_HEAP_MIB) << 20);
    Ok(vec![
        ScaleMetric::from_bytes_as_mib("Heap, MiB", heap),
        fixture
            .create_per_item_metric("Heap per entry beyond 128 MiB, B", beyond_fixed)
            .at_most(1.0),
        fixture
            .create_per_item_metric("Disk per entry, B", disk)
            .at_most(145.0),
        restart.at_most(1.0),
    ])
}

pub fn measure_pending(
    fixture: &mut Fixture,
    count: usize,
    max_bytes: f64,
) -> Result<Vec<ScaleMetric>> {
    let mut session = fixture.create_filled_session(Workload {
        clients: 50,
        count,
        acks: AckMode::Never,
        ..Workload::BASE
    })?;
    session.create_groups()?;
    // Memory that the writes have freed would otherwise hide what the reads take.
    fixture.restart()?;
    session.target = fixture.server.target();
    let before = fixture.measure_idle_heap()?;
    session.consume()?;
    let growth_bytes = fixture.measure_idle_heap()?.saturating_sub(before);
    Ok(vec![
        fixture
            .create_per_item_metric("Heap per pending entry, B", growth_bytes)
            .at_most(max_bytes),
        fixture.restart()?,
    ])
}

pub fn measure_streams(fixture: &mut Fixture) -> Result<Vec<ScaleMetric>> {
    let before = fixture.measure_idle_heap()?;
    fixture.create_filled_session(Workload {
        streams: fixture.size as usize,
        ..Workload::BASE
    })?;
    let growth_bytes = fixture.measure_idle_heap()?.saturating_sub(before);
    Ok(vec![
        fixture
            .create_per_item_metric("Heap per stream, B", growth_bytes)
            .at_most(500.0),
        fixture.create_per_item_metric("Disk per stream, B", fixture.measure_disk_bytes()?),
        fixture.restart()?,
    ])
}

pub fn measure_huge_reply(fixture: &mut Fixture) -> Result<Vec<ScaleMetric>> {
    let mut session = fixture.create_filled_session(Workload {
        clients: 1,
        count: 0,
        acks: AckMode::Never,
        ..Workload::BASE
    })?;
    let (range, range_rise) = fixture.measure_heap_rise(|| session.read_back())?;
    session.tracker.reset_deliveries();
    session.create_groups()?;
    let (group, group_rise) = fixture.measure_heap_rise(|| session.consume())?;
    Ok(vec![
        ScaleMetric::from_bytes_as_mib("Data, MiB", fixture.measure_disk_bytes()?),
        ScaleMetric::new("XRANGE - +, entries/s", range.per_second()),
        ScaleMetric::from_bytes_as_mib("Its rise of the heap, MiB", range_rise)
            .at_most(FIXED_HEAP_MIB.into()),
        ScaleMetric::new("XREADGROUP without COUNT, entries/s", group.per_second()),
        ScaleMetric::from_bytes_as_mib(
            "Its rise of the heap, with all now pending, MiB",
            group_rise,
        ),
    ])
}
