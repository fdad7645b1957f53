//! Very many message groups, and one very large one.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use super::fixture::{FIXED_HEAP_MIB, Fixture};
use super::metric::ScaleMetric;
use crate::load::{AckMode, Counter, Session, StopCondition, Workload};
use crate::resp::{Value, encode, parse_count};

const WRITERS: Workload = Workload {
    clients: 16,
    pipeline: 64,
    ..Workload::BASE
};

pub fn measure_delays(fixture: &mut Fixture) -> Result<Vec<ScaleMetric>> {
    let before = fixture.measure_idle_heap()?;
    let mut session = fixture.create_session(WRITERS)?;
    let request = "MG.ADD held job######### job DUE 86400000 INTO tomorrow EACH FIELDS";
    session.write(
        request,
        &[Counter::SERIAL],
        fixture.size,
        StopCondition::Done,
    )?;
    let growth_bytes = fixture.measure_idle_heap()?.saturating_sub(before);
    let restart = fixture.restart()?;
    let recovered = parse_count(
        session
            .connect()?
            .call("MG.LIST held COUNT 1")?
            .get_item(1)?,
    )?;
    ensure!(
        recovered == fixture.size,
        "{recovered} of {} delays survived the restart",
        fixture.size
    );
    Ok(vec![
        fixture
            .create_per_item_metric("Heap per delay, B", growth_bytes)
            .at_most(250.0),
        restart.at_most(2.0),
        ScaleMetric::new(
            "Lateness at 10,000 a second, p99, ms",
            measure_lateness_p99_ms(fixture)?,
        )
        .at_most(10.0),
    ])
}

/// Adds a tenth as many delays again, due soon, and times each from then to a blocked consumer.
fn measure_lateness_p99_ms(fixture: &Fixture) -> Result<f64> {
    const PER_MS: u64 = 10;
    let count = fixture.size.div_ceil(10);
    let mut session = fixture.create_session(Workload {
        consumers: 4,
        count: 1000,
        acks: AckMode::Never,
        ..WRITERS
    })?;
    session.create_groups()?;
    let now = Instant::now();
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH)?;
    let first_ms = since_epoch.as_millis() as u64 + 1000 + count / 50;
    let first = now + (Duration::from_millis(first_ms) - since_epoch);
    let request = format!(
        "MG.ADD held soon######### job DUEAT ############# INTO {} EACH FIELDS",
        session.keys.format_stream_key(0)
    );
    let due = Counter {
        start: first_ms,
        every: PER_MS,
        ..Counter::SERIAL
    };
    session.write(
        &request,
        &[Counter::SERIAL, due],
        count,
        StopCondition::Done,
    )?;
    ensure!(
        Instant::now() < first,
        "the first delays were due before the last were added"
    );
    session.tracker.due_times = Some(
        (0..count)
            .map(|serial| first + Duration::from_millis(serial / PER_MS))
            .collect(),
    );
    Ok(session
        .wait_for_deliveries()?
        .get_microseconds_at(99.0)
        .context("no latency was recorded")?
        / 1e3)
}

pub fn measure_big_group(fixture: &mut Fixture) -> Result<Vec<ScaleMetric>> {
    let before = fixture.measure_idle_heap()?;
    let mut session = fixture.create_session(WRITERS)?;
    let tenth = fixture.size / 10;
    let mut add = |count| {
        session.write(
            "MG.ADD store group ######### FIELDS",
            &[Counter::SERIAL],
            count,
            StopCondition::Done,
        )
    };
    let first = add(tenth)?;
    let _ = add(fixture.size - 2 * tenth)?;
    let last = add(tenth)?;
    let growth_bytes = fixture.measure_idle_heap()?.saturating_sub(before);
    let (paging, rise) = fixture.measure_heap_rise(|| read_all_members(&mut session))?;
    Ok(vec![
        ScaleMetric::new("MG.ADD in the first tenth, per second", first.per_second()),
        ScaleMetric::new(
            "In the last tenth, as a multiple",
            last.per_second() / first.per_second(),
        )
        .at_least(0.8),
        fixture.create_per_item_metric("Heap per member, B", growth_bytes),
        ScaleMetric::new(
            "MG.GET COUNT 1000, members/s",
            fixture.size as f64 / paging.as_secs_f64(),
        ),
        ScaleMetric::from_bytes_as_mib("Its rise of the heap, MiB", rise)
            .at_most(FIXED_HEAP_MIB.into()),
    ])
}

fn read_all_members(session: &mut Session) -> Result<Duration> {
    let mut client = session.connect()?;
    let mut after = String::new();
    let start = Instant::now();
    loop {
        let page = client.call(&format!("MG.GET store group {after} COUNT 1000"))?;
        for member in page.get_item(2)?.as_items()? {
            let fields = member.get_item(1)?.as_items()?;
            let mut wire = Vec::new();
            encode::write_array_header(&mut wire, fields.len());
            for field in fields {
                encode::write_bulk(&mut wire, field.as_bytes()?);
            }
            session.tracker.deliver(0, 0, &wire, start)?;
        }
        after = match page.get_item(1)? {
            cursor if cursor.is_null() => {
                return session.tracker.ensure_none_lost().map(|()| start.elapsed());
            }
            Value::Integer(cursor) => format!("AFTER {cursor}"),
            cursor => format!("AFTER {}", cursor.as_bytes()?.escape_ascii()),
        };
    }
}
