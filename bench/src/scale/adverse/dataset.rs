//! A stream whose entries are determined by their serial numbers, so that a lost, repeated or reordered one is found.

use std::ops::Range;

use anyhow::{Result, ensure};

use crate::interrupt;
use crate::resp::{Client, Value, parse_count};

pub const SETUP_PIPELINE_DEPTH: usize = 512;
/// The approximate size of the values in one reply.
const PAGE_BYTES: usize = 256 << 10;

pub struct Dataset {
    key: &'static str,
    value_bytes: usize,
}

impl Dataset {
    pub fn new(key: &'static str, value_bytes: usize) -> Self {
        Self { key, value_bytes }
    }

    pub fn get_id(serial: u64) -> String {
        format!("{}-0", serial + 1)
    }

    pub fn format_fields(&self, serial: u64) -> String {
        format!("value {}", self.format_value(serial))
    }

    /// The XADD of entry `serial`, with `options` before its ID.
    pub fn format_add(&self, options: &str, serial: u64) -> String {
        format!(
            "XADD {} {options} {} {}",
            self.key,
            Self::get_id(serial),
            self.format_fields(serial)
        )
    }

    pub fn add_entries(&self, client: &mut Client, serials: Range<u64>) -> Result<()> {
        run_pipelined(
            client,
            serials.map(|serial| self.format_add("", serial)),
            SETUP_PIPELINE_DEPTH,
        )
        .map(drop)
    }

    /// Makes `serials`, which must be next for the group `workers`, pending for its consumer `busy`.
    pub fn deliver_entries(&self, client: &mut Client, mut serials: Range<u64>) -> Result<()> {
        while !serials.is_empty() {
            let count = self.get_page_length().min(serials.end - serials.start);
            let reply = client.call(&format!(
                "XREADGROUP GROUP workers busy COUNT {count} STREAMS {} >",
                self.key
            ))?;
            self.verify_page(reply.get_item(0)?.get_item(1)?.as_items()?, &mut serials)?;
        }
        Ok(())
    }

    /// Fails unless the stream holds exactly `serials`, in order.
    pub fn verify_entries(&self, client: &mut Client, mut serials: Range<u64>) -> Result<()> {
        let length = parse_count(&client.call(&format!("XLEN {}", self.key))?)?;
        ensure_count("entries", length, serials.end - serials.start)?;
        let mut start = "-".to_owned();
        while !serials.is_empty() {
            let page = client.call(&format!(
                "XRANGE {} {start} + COUNT {}",
                self.key,
                self.get_page_length()
            ))?;
            let last_entry = self.verify_page(page.as_items()?, &mut serials)?;
            start = format!("({}", last_entry.get_item(0)?.as_bytes()?.escape_ascii());
        }
        Ok(())
    }

    /// Checks that `entries` are a non-empty prefix of `serials`, advances `serials`, and returns the last entry.
    fn verify_page<'a>(&self, entries: &'a [Value], serials: &mut Range<u64>) -> Result<&'a Value> {
        interrupt::ensure_not_interrupted()?;
        ensure!(
            !entries.is_empty(),
            "entries {serials:?} of {} are missing",
            self.key
        );
        for entry in entries {
            let expected = serials.next().map(|serial| self.format_value(serial));
            let actual = entry.get_item(1)?.get_item(1)?.as_bytes()?;
            ensure!(
                expected
                    .as_ref()
                    .is_some_and(|value| value.as_bytes() == actual),
                "an entry of {} has the value {:.40}, expected {:.40}",
                self.key,
                actual.escape_ascii().to_string(),
                expected.as_deref().unwrap_or("no further entry"),
            );
        }
        Ok(&entries[entries.len() - 1])
    }

    fn format_value(&self, serial: u64) -> String {
        let digits = serial.to_string();
        let padding = "x".repeat(self.value_bytes.saturating_sub(digits.len()));
        digits + &padding
    }

    fn get_page_length(&self) -> u64 {
        (PAGE_BYTES / self.value_bytes) as u64
    }
}

/// Sends `requests` in pipelines of `depth`, and returns how many there were. An error reply is an `Err`.
pub fn run_pipelined(
    client: &mut Client,
    requests: impl IntoIterator<Item = String>,
    depth: usize,
) -> Result<u64> {
    let mut requests = requests.into_iter().fuse();
    let mut request_count = 0;
    loop {
        interrupt::ensure_not_interrupted()?;
        match client.call_all(requests.by_ref().take(depth))?.len() {
            0 => return Ok(request_count),
            reply_count => request_count += reply_count as u64,
        }
    }
}

pub fn ensure_count(subject: &str, actual: u64, expected: u64) -> Result<()> {
    ensure!(
        actual == expected,
        "found {actual} {subject}, expected {expected}"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_repeated_reordered_or_extra_entry_fails_verification() {
        let dataset = Dataset::new("key", 8);
        let is_accepted = |serials: &[u64]| {
            let create_entry = |&serial: &u64| {
                let fields = vec![
                    Value::Bulk(b"value".into()),
                    Value::Bulk(dataset.format_value(serial).into()),
                ];
                Value::Array(vec![
                    Value::Bulk(Dataset::get_id(serial).into()),
                    Value::Array(fields),
                ])
            };
            dataset
                .verify_page(
                    &Vec::from_iter(serials.iter().map(create_entry)),
                    &mut (0..3),
                )
                .is_ok()
        };
        assert!(is_accepted(&[0, 1, 2]));
        for serials in [&[][..], &[0, 2], &[0, 0, 1], &[1, 0, 2], &[0, 1, 2, 3]] {
            assert!(!is_accepted(serials), "{serials:?}");
        }
    }
}
