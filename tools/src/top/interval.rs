//! What happened between two scrapes.

use prometheus_parse::Sample;

use super::scrape::{ScrapeResult, get_label, get_value, iter_buckets};

#[derive(Clone, Copy)]
pub struct Interval<'a> {
    pub previous: &'a ScrapeResult,
    pub current: &'a ScrapeResult,
}

/// The timed events of an interval. A percentile is the upper bound of its bucket, in seconds.
pub struct LatencyStats {
    pub name: String,
    pub per_second: f64,
    pub median: f64,
    pub p99: f64,
}

pub struct GroupStats {
    pub stream: String,
    pub name: String,
    pub lag: f64,
    pub lag_per_second: Option<f64>,
    pub pending: f64,
    pub oldest_unread_seconds: f64,
    pub oldest_pending_seconds: f64,
    pub redelivered: f64,
    pub dead_letters: f64,
}

impl Interval<'_> {
    /// A counter's growth per second. One that fell was reset, and has counted from zero since.
    pub fn compute_rate(self, counter: &str) -> f64 {
        let previous = self.previous.sum_series(counter);
        let current = self.current.sum_series(counter);
        self.divide_by_duration(if current < previous {
            current
        } else {
            current - previous
        })
    }

    fn divide_by_duration(self, change: f64) -> f64 {
        if change == 0.0 {
            0.0
        } else {
            change / (self.current.time - self.previous.time).as_secs_f64()
        }
    }

    /// The series of a histogram that had events, the busiest first.
    pub fn compute_latencies(self, histogram: &str) -> Vec<LatencyStats> {
        let mut latencies: Vec<_> = self
            .current
            .iter_series(histogram)
            .filter_map(|series| self.compute_latency(series))
            .collect();
        latencies.sort_by(|a, b| {
            b.per_second
                .total_cmp(&a.per_second)
                .then_with(|| a.name.cmp(&b.name))
        });
        latencies
    }

    fn compute_latency(self, series: &Sample) -> Option<LatencyStats> {
        let previous = self
            .previous
            .find_sibling(series, &series.metric)
            .filter(|previous| get_value(previous) <= get_value(series));
        let mut bucket_deltas: Vec<_> = iter_buckets(series).collect();
        for ((_, count), (_, earlier)) in bucket_deltas
            .iter_mut()
            .zip(previous.into_iter().flat_map(iter_buckets))
        {
            *count -= earlier;
        }
        let event_count = bucket_deltas
            .last()
            .map(|bucket| bucket.1)
            .filter(|&event_count| event_count > 0.0)?;
        let bound = |quantile: f64| {
            bucket_deltas
                .iter()
                .find(|bucket| bucket.1 >= quantile * event_count)
                .map(|bucket| bucket.0)
        };
        let name = get_label(series, "command");
        Some(LatencyStats {
            name,
            per_second: self.divide_by_duration(event_count),
            median: bound(0.5)?,
            p99: bound(0.99)?,
        })
    }

    /// The consumer groups, in descending order of lag.
    pub fn list_groups(self) -> Vec<GroupStats> {
        let group = |lag: &Sample| {
            let value = |metric| {
                self.current
                    .find_sibling(lag, metric)
                    .map_or(0.0, get_value)
            };
            let db = get_label(lag, "db");
            let stream = get_label(lag, "stream");
            let is_numbered = db.parse::<u8>().is_ok_and(|db| db != 0);
            GroupStats {
                stream: if is_numbered {
                    format!("[{db}] {stream}")
                } else {
                    stream
                },
                name: get_label(lag, "group"),
                lag: get_value(lag),
                lag_per_second: self
                    .previous
                    .find_sibling(lag, &lag.metric)
                    .map(|sample| self.divide_by_duration(get_value(lag) - get_value(sample))),
                pending: value("penstock_group_pending_entries"),
                oldest_unread_seconds: value("penstock_group_oldest_unread_age_seconds"),
                oldest_pending_seconds: value("penstock_group_oldest_pending_age_seconds"),
                redelivered: value("penstock_group_redeliveries_total"),
                dead_letters: value("penstock_group_dead_letters_total"),
            }
        };
        let mut groups: Vec<_> = self
            .current
            .iter_series("penstock_group_lag_entries")
            .map(group)
            .collect();
        groups.sort_by(|a, b| {
            b.lag
                .total_cmp(&a.lag)
                .then(b.pending.total_cmp(&a.pending))
        });
        groups
    }
}
