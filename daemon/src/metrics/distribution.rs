//! A histogram of integers, such as microseconds or bytes, with their exact sum.

use std::time::Duration;

use hdrhistogram::Histogram;

/// Two significant digits keep each histogram to a few kilobytes.
const SIGNIFICANT_DIGITS: u8 = 2;

#[derive(Clone)]
pub struct Distribution {
    histogram: Histogram<u64>,
    sum: u64,
}

impl Default for Distribution {
    fn default() -> Self {
        Self {
            histogram: Histogram::new(SIGNIFICANT_DIGITS).expect("SIGNIFICANT_DIGITS is at most 5"),
            sum: 0,
        }
    }
}

impl Distribution {
    pub fn record(&mut self, value: u64, count: u64) {
        // The histogram grows to fit; only a value near 2^63 has to be clamped.
        if self.histogram.record_n(value, count).is_err() {
            self.histogram.saturating_record_n(value, count);
        }
        self.sum = self.sum.saturating_add(value.saturating_mul(count));
    }

    pub fn record_micros(&mut self, duration: Duration, count: u64) {
        self.record(duration.as_micros().try_into().unwrap_or(u64::MAX), count);
    }

    pub fn merge(&mut self, other: &Self) {
        self.histogram += &other.histogram;
        self.sum += other.sum;
    }

    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    pub fn sum(&self) -> u64 {
        self.sum
    }

    pub fn count_at_most(&self, bound: u64) -> u64 {
        self.histogram.count_between(0, bound)
    }

    pub fn get_percentile(&self, percentile: f64) -> u64 {
        self.histogram.value_at_percentile(percentile)
    }
}
