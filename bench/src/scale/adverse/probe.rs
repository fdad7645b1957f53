//! The worst latency that other clients see during a piece of work.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::interrupt;
use crate::resp::Client;
use crate::scale::fixture::{Fixture, run_concurrently};
use crate::scale::metric::ScaleMetric;

const TARGET_MS: f64 = 50.0;
const PROBE_INTERVAL: Duration = Duration::from_millis(1);

/// Runs `work`, and adds its duration and the worst latency of each probe to its metrics.
pub fn run_with_probes(
    fixture: &Fixture,
    work: impl FnOnce() -> Result<Vec<ScaleMetric>>,
) -> Result<Vec<ScaleMetric>> {
    let ping_client = fixture.connect()?;
    let add_client = fixture.connect()?;
    let start_time = Instant::now();
    let run_with_ping = || {
        run_concurrently(work, |is_finished| {
            measure_worst_ms(ping_client, "PING", is_finished)
        })
    };
    let ((mut metrics, worst_ping_ms), worst_add_ms) =
        run_concurrently(run_with_ping, |is_finished| {
            measure_worst_ms(add_client, "XADD probe * field value", is_finished)
        })?;
    metrics.extend([
        ScaleMetric::new(
            "Time under the probes, s",
            start_time.elapsed().as_secs_f64(),
        ),
        ScaleMetric::new("Worst PING meanwhile, ms", worst_ping_ms).at_most(TARGET_MS),
        ScaleMetric::new("Worst XADD to another key meanwhile, ms", worst_add_ms)
            .at_most(TARGET_MS),
    ]);
    Ok(metrics)
}

/// Repeats `command`, at least once, until `is_finished` is set.
fn measure_worst_ms(mut client: Client, command: &str, is_finished: &AtomicBool) -> Result<f64> {
    let mut worst_latency = Duration::ZERO;
    loop {
        let start_time = Instant::now();
        client.call(command)?;
        worst_latency = worst_latency.max(start_time.elapsed());
        if is_finished.load(Ordering::Relaxed) {
            return Ok(worst_latency.as_secs_f64() * 1e3);
        }
        interrupt::sleep(PROBE_INTERVAL)?;
    }
}
