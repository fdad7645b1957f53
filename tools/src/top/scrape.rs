//! One scrape of a daemon's metrics.

use std::time::Instant;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use prometheus_parse::{Sample, Scrape, Value};

const TIMEOUT_SECONDS: u64 = 2;

pub struct ScrapeResult {
    pub time: Instant,
    samples: Vec<Sample>,
}

impl ScrapeResult {
    pub fn fetch(url: &str, password: Option<&str>) -> Result<Self> {
        let mut request = minreq::get(url)
            .with_timeout(TIMEOUT_SECONDS)
            .with_follow_redirects(false);
        if let Some(password) = password {
            let credentials = BASE64_STANDARD.encode(format!("default:{password}"));
            request = request.with_header("Authorization", format!("Basic {credentials}"));
        }
        let response = request.send()?;
        ensure!(
            response.status_code != 401,
            "the password in --password-file or PENSTOCK_REQUIREPASS is wrong"
        );
        ensure!(
            response.status_code == 200,
            "the response has status {}",
            response.status_code
        );
        Self::parse(response.as_str()?, Instant::now())
    }

    pub fn parse(page: &str, time: Instant) -> Result<Self> {
        let scrape = Self {
            time,
            samples: Scrape::parse(page.lines().map(|line| Ok(line.to_owned())))?.samples,
        };
        ensure!(
            scrape.iter_series("penstock_build_info").next().is_some(),
            "these are not Penstock's metrics"
        );
        Ok(scrape)
    }

    pub fn iter_series(&self, metric: &str) -> impl Iterator<Item = &Sample> {
        self.samples
            .iter()
            .filter(move |sample| sample.metric == metric)
    }

    /// The series of `metric` that has the labels of `sibling`.
    pub fn find_sibling(&self, sibling: &Sample, metric: &str) -> Option<&Sample> {
        self.iter_series(metric)
            .find(|sample| sample.labels == sibling.labels)
    }

    /// The sum of a metric's series.
    pub fn sum_series(&self, metric: &str) -> f64 {
        self.iter_series(metric)
            .map(get_value)
            .fold(0.0, |sum, value| sum + value)
    }
}

/// A counter's or gauge's value, or a histogram's count.
pub fn get_value(sample: &Sample) -> f64 {
    match &sample.value {
        Value::Counter(value) | Value::Gauge(value) | Value::Untyped(value) => *value,
        _ => iter_buckets(sample).last().map_or(0.0, |(_, count)| count),
    }
}

/// Each upper bound of a histogram, with the count up to it.
pub fn iter_buckets(sample: &Sample) -> impl Iterator<Item = (f64, f64)> {
    let buckets = if let Value::Histogram(buckets) = &sample.value {
        &buckets[..]
    } else {
        &[]
    };
    buckets
        .iter()
        .map(|bucket| (bucket.less_than, bucket.count))
}

/// A label's value, with control characters replaced.
pub fn get_label(sample: &Sample, name: &str) -> String {
    sample
        .labels
        .get(name)
        .unwrap_or_default()
        .replace(char::is_control, "\u{fffd}")
}
