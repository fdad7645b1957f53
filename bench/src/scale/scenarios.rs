//! The table of scenarios.

use anyhow::Result;

use super::fixture::Fixture;
use super::metric::ScaleMetric;
use super::{adverse, cold, footprint, messages, space};

pub struct Scenario {
    pub name: &'static str,
    pub title: &'static str,
    /// In entries or messages of 100 bytes, unless the title says otherwise; 0 for a scenario that has no size.
    pub size: u64,
    pub run: Run,
    /// Whether it belongs to the set [`ADVERSE_SET`].
    pub is_adverse: bool,
    /// Further arguments for the server.
    pub server_arguments: &'static [&'static str],
}

/// The name that selects all adverse shapes.
pub const ADVERSE_SET: &str = "adverse";

impl Scenario {
    pub fn is_selected_by(&self, name: &str) -> bool {
        name == self.name || (self.is_adverse && name == ADVERSE_SET)
    }
}

type Run = fn(&mut Fixture) -> Result<Vec<ScaleMetric>>;

const fn create_scenario(
    name: &'static str,
    title: &'static str,
    millions: u64,
    run: Run,
) -> Scenario {
    Scenario {
        name,
        title,
        size: millions * 1_000_000,
        run,
        is_adverse: false,
        server_arguments: &[],
    }
}

const fn create_adverse_scenario(
    name: &'static str,
    title: &'static str,
    size: u64,
    run: Run,
) -> Scenario {
    Scenario {
        size,
        is_adverse: true,
        ..create_scenario(name, title, 0, run)
    }
}

#[rustfmt::skip]
pub const SCENARIOS: &[Scenario] = &[
    create_scenario("idle", "A daemon with nothing to do", 0, footprint::measure_idle),
    create_scenario("retained", "Entries in one stream", 100, |fixture| footprint::measure_retained(fixture, 1)),
    create_scenario("interleaved", "Entries in 10,000 interleaved streams", 100, |fixture| footprint::measure_retained(fixture, 10_000)),
    create_scenario("pending", "Pending entries, read with COUNT 100", 10, |fixture| footprint::measure_pending(fixture, 100, 8.0)),
    create_scenario("scattered", "Pending entries, read singly by 50 consumers", 1, |fixture| footprint::measure_pending(fixture, 1, 96.0)),
    create_scenario("streams", "Streams of one entry", 1, footprint::measure_streams),
    create_scenario("trimmed", "1,000 interleaved streams, 99% of them then trimmed away", 20, space::measure_trimmed),
    create_scenario("work-queue", "Entries read and removed with XACKDEL", 20, space::measure_work_queue),
    create_scenario("capped", "Entries passing through a capped stream and its group", 50, space::measure_capped),
    create_scenario("cold", "A cold backlog, drained with a tenth of its size in memory", 50, |fixture| cold::measure_drain(fixture, 100)),
    create_scenario("cold-large", "The same, with values of 1,000 bytes", 5, |fixture| cold::measure_drain(fixture, 1000)),
    create_scenario("huge-reply", "Entries in one reply", 75, footprint::measure_huge_reply),
    create_scenario("delays", "Delayed messages", 1, messages::measure_delays),
    create_scenario("big-group", "Members of one message group", 1, messages::measure_big_group),
    create_adverse_scenario("many-groups", "Consumer groups of one stream", 20_000, adverse::measure_many_groups),
    create_adverse_scenario("many-consumers", "Idle consumers of one group", 100_000, adverse::measure_many_consumers),
    create_adverse_scenario("pending-retention", "Pending entries of 16 bytes under XRETAIN MAXLEN 0", 5_000_000,
        adverse::measure_pending_retention),
    create_adverse_scenario("large-release", "MiB of 4 KiB messages in one EACH release", 1024, adverse::measure_large_release),
    Scenario {
        server_arguments: adverse::SMALL_SEGMENT_ARGUMENTS,
        ..create_adverse_scenario("many-segments", "Log segments of 4 KiB", 40_000, adverse::measure_many_segments)
    },
];
