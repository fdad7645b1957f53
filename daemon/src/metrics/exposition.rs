//! Builds Prometheus's text exposition format. The encoder escapes labels, so any text is safe in one.

use prometheus::TextEncoder;
use prometheus::proto::{
    Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType,
};

use super::Distribution;

pub const CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;

const MICROSECOND_BOUNDS: [u64; 19] = [
    25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 5_000_000, 10_000_000, 60_000_000,
];
const BYTE_BOUNDS: [u64; 9] = [
    1 << 8,
    1 << 10,
    1 << 12,
    1 << 14,
    1 << 16,
    1 << 18,
    1 << 20,
    1 << 22,
    1 << 24,
];

#[derive(Default)]
pub struct Exposition(Vec<MetricFamily>);

/// The series of one metric.
pub struct Family<'a>(&'a mut MetricFamily);

impl Exposition {
    pub fn add_counter(&mut self, name: &str, help: &str) -> Family<'_> {
        self.add_family(name, help, MetricType::COUNTER)
    }

    pub fn add_gauge(&mut self, name: &str, help: &str) -> Family<'_> {
        self.add_family(name, help, MetricType::GAUGE)
    }

    pub fn add_histogram(&mut self, name: &str, help: &str) -> Family<'_> {
        self.add_family(name, help, MetricType::HISTOGRAM)
    }

    /// Adds counters without labels, each given as its name, help text and value.
    pub fn add_counters<const N: usize>(&mut self, counters: [(&str, &str, u64); N]) {
        counters
            .into_iter()
            .for_each(|(name, help, value)| self.add_counter(name, help).set_value(value as f64));
    }

    pub fn add_gauges<const N: usize>(&mut self, gauges: [(&str, &str, u64); N]) {
        gauges
            .into_iter()
            .for_each(|(name, help, value)| self.add_gauge(name, help).set_value(value as f64));
    }

    fn add_family(&mut self, name: &str, help: &str, kind: MetricType) -> Family<'_> {
        let mut family = MetricFamily::default();
        family.set_name(name.to_owned());
        family.set_help(help.to_owned());
        family.set_field_type(kind);
        Family(self.0.push_mut(family))
    }

    pub fn encode(mut self) -> prometheus::Result<String> {
        self.0.retain(|family| !family.get_metric().is_empty());
        TextEncoder::new().encode_to_string(&self.0)
    }
}

impl Family<'_> {
    /// Adds the only series of a counter or gauge that has no labels.
    pub fn set_value(&mut self, value: f64) {
        self.add_series(&[], value);
    }

    /// Adds a series to a counter or gauge.
    pub fn add_series(&mut self, labels: &[(&str, &str)], value: f64) {
        if self.0.get_field_type() == MetricType::COUNTER {
            let mut counter = Counter::default();
            counter.set_value(value);
            self.push_series(labels).set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            self.push_series(labels).set_gauge(gauge);
        }
    }

    /// Adds a histogram series in seconds, from values in microseconds.
    pub fn add_duration_series(&mut self, labels: &[(&str, &str)], microseconds: &Distribution) {
        self.push_series(labels).set_histogram(build_histogram(
            microseconds,
            &MICROSECOND_BOUNDS,
            1e6,
        ));
    }

    pub fn add_size_series(&mut self, labels: &[(&str, &str)], bytes: &Distribution) {
        self.push_series(labels)
            .set_histogram(build_histogram(bytes, &BYTE_BOUNDS, 1.0));
    }

    fn push_series(&mut self, labels: &[(&str, &str)]) -> &mut Metric {
        let create_label = |&(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.to_owned());
            pair.set_value(value.to_owned());
            pair
        };
        self.0.mut_metric().push_mut(Metric::from_label(
            labels.iter().map(create_label).collect(),
        ))
    }
}

fn build_histogram(values: &Distribution, bounds: &[u64], divisor: f64) -> Histogram {
    let create_bucket = |&bound: &u64| {
        let mut bucket = Bucket::default();
        bucket.set_upper_bound(bound as f64 / divisor);
        bucket.set_cumulative_count(values.count_at_most(bound));
        bucket
    };
    let mut histogram = Histogram::default();
    histogram.set_sample_count(values.count());
    histogram.set_sample_sum(values.sum() as f64 / divisor);
    histogram.set_bucket(bounds.iter().map(create_bucket).collect());
    histogram
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_count_the_values_up_to_their_bound_and_labels_stay_text() {
        let mut latency = Distribution::default();
        latency.record(40, 3);
        latency.record(2_000, 1);
        let mut page = Exposition::default();
        page.add_histogram("t", "Time.")
            .add_duration_series(&[("key", "a\"\n")], &latency);
        let text = page.encode().unwrap();
        for (bound, count) in [("0.000025", 0), ("0.00005", 3), ("0.001", 3), ("60", 4)] {
            let line = format!("t_bucket{{key=\"a\\\"\\n\",le=\"{bound}\"}} {count}\n");
            assert!(text.contains(&line), "{line} in {text}");
        }
    }
}
