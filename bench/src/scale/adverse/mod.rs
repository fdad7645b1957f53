//! Adverse shapes: one key holds a great many groups, consumers, pending entries, messages or segments, while probes
//! on another key measure how long other clients wait. Each scenario ends by reading its entries back.

mod dataset;
mod probe;

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use self::dataset::{Dataset, SETUP_PIPELINE_DEPTH, ensure_count, run_pipelined};
use self::probe::run_with_probes;
use super::fixture::Fixture;
use super::metric::ScaleMetric;
use crate::interrupt;
use crate::resp::{Client, parse_count};

/// The smallest segment size that the daemon accepts.
pub const SMALL_SEGMENT_ARGUMENTS: &[&str] = &["--segment-size", "4kb"];
/// The pipeline depth of timed requests. It is small, so that a probe measures commands and not a queue of them.
const TIMED_PIPELINE_DEPTH: usize = 8;
/// How often a step repeats its command.
const REPEAT_COUNT: u64 = 500;
/// The limit on waiting for the server's background work.
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(120);

pub fn measure_many_groups(fixture: &mut Fixture) -> Result<Vec<ScaleMetric>> {
    let group_count = fixture.size.max(1);
    let pending_count = group_count.div_ceil(2);
    let dataset = Dataset::new("events", 100);
    let mut client = fixture.connect()?;
    let trimmed = 0..pending_count;
    let deleted = trimmed.end..trimmed.end + REPEAT_COUNT;
    let displaced = deleted.end..deleted.end + REPEAT_COUNT;
    let kept = displaced.end..displaced.end + REPEAT_COUNT;
    let appended = kept.end..kept.end + REPEAT_COUNT;
    dataset.add_entries(&mut client, 0..kept.end)?;
    let create_groups = (0..group_count).map(|index| format!("XGROUP CREATE events idle{index} $"));
    run_pipelined(&mut client, create_groups, SETUP_PIPELINE_DEPTH)?;
    client.call("XGROUP CREATE events workers 0")?;
    dataset.deliver_entries(&mut client, 0..deleted.end)?;

    let mut metrics = run_with_probes(fixture, || {
        let trim = |policy| {
            [format!(
                "XTRIM events MINID {} {policy}",
                Dataset::get_id(trimmed.end)
            )]
        };
        let acknowledge = |serial| {
            format!(
                "XACKDEL events workers ACKED IDS 1 {}",
                Dataset::get_id(serial)
            )
        };
        let exact_limit = format!("MAXLEN {}", kept.end - displaced.start);
        let add = |serial| dataset.format_add(&exact_limit, serial);
        let destroy = |index| format!("XGROUP DESTROY events idle{index}");
        Ok(vec![
            time_requests(
                &mut client,
                "XTRIM ACKED that keeps the pending entries, µs",
                trim("ACKED"),
            )?,
            time_requests(
                &mut client,
                "XTRIM of the pending entries, µs",
                trim("KEEPREF"),
            )?,
            time_requests(
                &mut client,
                "XACKDEL ACKED, µs each",
                deleted.map(acknowledge),
            )?,
            time_requests(
                &mut client,
                "XADD with an exact MAXLEN, µs each",
                appended.clone().map(add),
            )?,
            time_requests(
                &mut client,
                "XGROUP DESTROY, µs each",
                (0..group_count).map(destroy),
            )?,
        ])
    })?;
    metrics.push(fixture.restart()?);
    let mut client = fixture.connect()?;
    ensure_count(
        "groups",
        client.call("XINFO GROUPS events")?.as_items()?.len() as u64,
        1,
    )?;
    dataset.verify_entries(&mut client, kept.start..appended.end)?;
    Ok(metrics)
}

pub fn measure_many_consumers(fixture: &mut Fixture) -> Result<Vec<ScaleMetric>> {
    const PENDING_COUNT: u64 = 10;
    let consumer_count = fixture.size.max(1);
    let dataset = Dataset::new("jobs", 100);
    let mut client = fixture.connect()?;
    let serials = 0..PENDING_COUNT + REPEAT_COUNT;
    dataset.add_entries(&mut client, serials.clone())?;
    client.call("XGROUP CREATE jobs workers 0")?;
    let create_consumers =
        (0..consumer_count).map(|index| format!("XGROUP CREATECONSUMER jobs workers idle{index}"));
    run_pipelined(&mut client, create_consumers, SETUP_PIPELINE_DEPTH)?;
    dataset.deliver_entries(&mut client, 0..PENDING_COUNT)?;

    let mut metrics = run_with_probes(fixture, || {
        let summaries = (0..REPEAT_COUNT).map(|_| "XPENDING jobs workers".to_owned());
        let create_reads = |id: &'static str| {
            let consumers = (0..REPEAT_COUNT).map(|index| index * consumer_count / REPEAT_COUNT);
            consumers.map(move |index| {
                format!("XREADGROUP GROUP workers idle{index} COUNT 1 STREAMS jobs {id}")
            })
        };
        Ok(vec![
            time_requests(&mut client, "XPENDING's summary, µs each", summaries)?,
            time_requests(
                &mut client,
                "XREADGROUP of a new entry, µs each",
                create_reads(">"),
            )?,
            time_requests(
                &mut client,
                "XREADGROUP of history, µs each",
                create_reads("0"),
            )?,
            time_requests(
                &mut client,
                "XREADGROUP that finds nothing, µs each",
                create_reads(">"),
            )?,
        ])
    })?;
    metrics.push(fixture.restart()?);
    let mut client = fixture.connect()?;
    ensure_pending_count(&mut client, serials.end)?;
    dataset.verify_entries(&mut client, serials)?;
    Ok(metrics)
}

pub fn measure_pending_retention(fixture: &mut Fixture) -> Result<Vec<ScaleMetric>> {
    let pending_count = fixture.size.max(REPEAT_COUNT);
    let dataset = Dataset::new("jobs", 16);
    let mut client = fixture.connect()?;
    client.call("XGROUP CREATE jobs workers 0 MKSTREAM")?;
    dataset.add_entries(&mut client, 0..pending_count)?;
    dataset.deliver_entries(&mut client, 0..pending_count)?;
    let mut serials = 0..pending_count;
    let baseline_rate = measure_add_rate(&mut client, &dataset, &mut serials)?;

    let metrics = run_with_probes(fixture, || {
        client.call("XRETAIN jobs MAXLEN 0")?;
        // The first period overlaps retention's initial scan of the pending entries.
        let initial_rate = measure_add_rate(&mut client, &dataset, &mut serials)?;
        let later_rate = measure_add_rate(&mut client, &dataset, &mut serials)?;
        let start_time = Instant::now();
        let ids: Vec<_> = (0..REPEAT_COUNT).map(Dataset::get_id).collect();
        client.call(&format!("XACK jobs workers {}", ids.join(" ")))?;
        serials.start = REPEAT_COUNT;
        wait_for_length(&mut client, "jobs", |length| {
            length <= serials.end - serials.start
        })?;
        Ok(vec![
            ScaleMetric::new("XADD without retention, per second", baseline_rate),
            ScaleMetric::new(
                "In the first 3 s of XRETAIN MAXLEN 0, as a multiple",
                initial_rate / baseline_rate,
            ),
            ScaleMetric::new("In the next 3 s, as a multiple", later_rate / baseline_rate),
            ScaleMetric::new(
                "From XACK until the entries are trimmed, s",
                start_time.elapsed().as_secs_f64(),
            ),
        ])
    })?;
    ensure_pending_count(&mut client, pending_count - REPEAT_COUNT)?;
    dataset.verify_entries(&mut client, serials)?;
    Ok(metrics)
}

pub fn measure_large_release(fixture: &mut Fixture) -> Result<Vec<ScaleMetric>> {
    const VALUE_BYTES: usize = 4 << 10;
    let message_count = fixture.size.max(1) * (1 << 20) / VALUE_BYTES as u64;
    let dataset = Dataset::new("released", VALUE_BYTES);
    let mut client = fixture.connect()?;
    let add = |serial| {
        format!(
            "MG.ADD store group {serial} FIELDS {}",
            dataset.format_fields(serial)
        )
    };
    run_pipelined(
        &mut client,
        (0..message_count).map(add),
        SETUP_PIPELINE_DEPTH,
    )?;

    let metrics = run_with_probes(fixture, || {
        let start_time = Instant::now();
        client.call("MG.RELEASE store group INTO released EACH")?;
        wait_for_length(&mut client, "released", |length| length >= message_count)?;
        Ok(vec![ScaleMetric::new(
            "From MG.RELEASE until the last entry, s",
            start_time.elapsed().as_secs_f64(),
        )])
    })?;
    dataset.verify_entries(&mut client, 0..message_count)?;
    Ok(metrics)
}

pub fn measure_many_segments(fixture: &mut Fixture) -> Result<Vec<ScaleMetric>> {
    const MAX_ENTRIES_PER_SEGMENT: u64 = 100;
    let dataset = Dataset::new("log", 4 << 10);
    let mut client = fixture.connect()?;
    let mut entry_count = 0;
    let start_time = Instant::now();
    // Each entry fills a segment and has its own commit, but the log rolls only once the next file is ready.
    while let missing_count @ 1.. = fixture
        .size
        .max(2)
        .saturating_sub(get_info_field(&mut client, "log_segments")?)
    {
        ensure!(
            entry_count < fixture.size.max(2) * MAX_ENTRIES_PER_SEGMENT,
            "{missing_count} segments are still missing"
        );
        let serials = entry_count..entry_count + missing_count;
        entry_count += run_pipelined(
            &mut client,
            serials.map(|serial| dataset.format_add("", serial)),
            1,
        )?;
    }
    let fill = ScaleMetric::new(
        "Writing the segments, s",
        start_time.elapsed().as_secs_f64(),
    );
    let restart = fixture.restart()?;
    let mut client = fixture.connect()?;
    let segment_count = get_info_field(&mut client, "log_segments")?;

    let reads = run_with_probes(fixture, || {
        // A prime stride visits segments out of order.
        let ids = (0..REPEAT_COUNT).map(|index| Dataset::get_id(index * 7919 % entry_count.max(1)));
        let seeks = ids.map(|id| format!("XRANGE log {id} + COUNT 1"));
        let seek = time_requests(&mut client, "XRANGE of one entry anywhere, µs each", seeks)?;
        let start_time = Instant::now();
        dataset.verify_entries(&mut client, 0..entry_count)?;
        Ok(vec![
            seek,
            ScaleMetric::new("Reading every entry, s", start_time.elapsed().as_secs_f64()),
        ])
    })?;
    Ok([
        ScaleMetric::new("Segments", segment_count as f64),
        fill,
        restart,
    ]
    .into_iter()
    .chain(reads)
    .collect())
}

/// Returns the mean time of `requests`, in microseconds, as a metric called `name`.
fn time_requests(
    client: &mut Client,
    name: &'static str,
    requests: impl IntoIterator<Item = String>,
) -> Result<ScaleMetric> {
    let start_time = Instant::now();
    let request_count = run_pipelined(client, requests, TIMED_PIPELINE_DEPTH)?;
    Ok(ScaleMetric::new(
        name,
        start_time.elapsed().as_secs_f64() * 1e6 / request_count as f64,
    ))
}

/// Appends to `serials` for long enough to span several retention timers. Returns the entries added per second.
fn measure_add_rate(
    client: &mut Client,
    dataset: &Dataset,
    serials: &mut Range<u64>,
) -> Result<f64> {
    const DURATION: Duration = Duration::from_secs(3);
    let start_time = Instant::now();
    let new_serials = (serials.end..).take_while(|_| start_time.elapsed() < DURATION);
    let added_count = run_pipelined(
        client,
        new_serials.map(|serial| dataset.format_add("", serial)),
        TIMED_PIPELINE_DEPTH,
    )?;
    serials.end += added_count;
    Ok(added_count as f64 / start_time.elapsed().as_secs_f64())
}

fn wait_for_length(
    client: &mut Client,
    key: &str,
    is_expected: impl Fn(u64) -> bool,
) -> Result<()> {
    let start_time = Instant::now();
    loop {
        let length = parse_count(&client.call(&format!("XLEN {key}"))?)?;
        if is_expected(length) {
            return Ok(());
        }
        ensure!(
            start_time.elapsed() < BACKGROUND_TIMEOUT,
            "{key} still has {length} entries after {BACKGROUND_TIMEOUT:?}"
        );
        interrupt::sleep(Duration::from_millis(5))?;
    }
}

fn get_info_field(client: &mut Client, name: &str) -> Result<u64> {
    let info = client.call("INFO")?;
    let value = str::from_utf8(info.as_bytes()?)?
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    Ok(value
        .with_context(|| format!("INFO has no field {name}"))?
        .parse()?)
}

fn ensure_pending_count(client: &mut Client, expected: u64) -> Result<()> {
    ensure_count(
        "pending entries",
        parse_count(client.call("XPENDING jobs workers")?.get_item(0)?)?,
        expected,
    )
}
