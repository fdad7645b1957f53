//! What one timed run found.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::server::CpuTime;

pub const PERCENTILES: [f64; 6] = [50.0, 75.0, 90.0, 99.0, 99.9, 99.99];

pub struct Latencies(Histogram<u64>);

impl Latencies {
    pub fn new() -> Self {
        const HOUR_NS: u64 = 3_600_000_000_000;
        Self(Histogram::new_with_max(HOUR_NS, 3).expect("the bounds are constant and valid"))
    }

    #[inline]
    pub fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_nanos() as u64);
    }

    pub fn get_microseconds_at(&self, percentile: f64) -> f64 {
        self.0.value_at_percentile(percentile) as f64 / 1e3
    }

    pub fn summarize(&self) -> Vec<Percentile> {
        let create_percentile = |percentile| Percentile {
            percentile,
            microseconds: self.get_microseconds_at(percentile),
        };
        PERCENTILES.map(create_percentile).into()
    }
}

#[derive(Clone, Serialize)]
pub struct Percentile {
    percentile: f64,
    microseconds: f64,
}

#[derive(Clone, Serialize)]
pub struct Measurement {
    pub entries: u64,
    pub seconds: f64,
    /// Of a whole pipeline, or of a read with its acks; from XADD to delivery in end-to-end.
    pub latency: Vec<Percentile>,
    pub generator_cpu_seconds: f64,
    /// Known only for a server that was started here.
    pub server_cpu_seconds: Option<CpuTime>,
}

impl Measurement {
    pub fn per_second(&self) -> f64 {
        self.entries as f64 / self.seconds
    }

    pub fn get_microseconds_at(&self, percentile: f64) -> Option<f64> {
        let point = self
            .latency
            .iter()
            .find(|point| point.percentile == percentile)?;
        Some(point.microseconds)
    }

    /// Of one core, which is all that the generator can use.
    pub fn generator_cpu_percent(&self) -> f64 {
        100.0 * self.generator_cpu_seconds / self.seconds
    }

    pub fn server_cpu_ns_per_entry(&self) -> Option<f64> {
        Some(self.ns_per_entry(self.server_cpu_seconds?.total()))
    }

    pub fn ns_per_entry(&self, seconds: f64) -> f64 {
        seconds * 1e9 / self.entries as f64
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some(values[(values.len() - 1) / 2].midpoint(*upper))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle_or_halfway_between_two() {
        assert_eq!(median([9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median([9.0, 1.0, 2.0, 3.0]), Some(2.5));
        assert_eq!(median([]), None);
    }
}
