//! Checks that what is read is what was written: the same bytes, in the right stream, none lost
//! and none duplicated.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

use super::measurement::Latencies;
use super::payload::Payload;

/// Entries are numbered from 0 as they are sent, and entry `n` goes to stream `n % streams`.
pub struct DeliveryTracker {
    pub payload: Payload,
    stream_count: u64,
    written_count: u64,
    /// For each group, a bit per entry.
    delivered_bits: Vec<Vec<u64>>,
    delivered_count: u64,
    /// When each entry was scheduled to be sent, if delivery is being timed.
    pub due_times: Option<Vec<Instant>>,
    pub delivery_latencies: Latencies,
}

impl DeliveryTracker {
    pub fn new(payload: Payload, stream_count: usize, group_count: usize) -> Self {
        Self {
            payload,
            stream_count: stream_count as u64,
            written_count: 0,
            delivered_bits: vec![Vec::new(); group_count],
            delivered_count: 0,
            due_times: None,
            delivery_latencies: Latencies::new(),
        }
    }

    pub fn written_count(&self) -> u64 {
        self.written_count
    }

    pub fn count_written_to(&self, stream: usize) -> u64 {
        self.written_count
            .saturating_sub(stream as u64)
            .div_ceil(self.stream_count)
    }

    /// The number of deliveries that are still expected, over all groups.
    pub fn count_outstanding(&self) -> u64 {
        self.written_count * self.delivered_bits.len() as u64 - self.delivered_count
    }

    /// Allocates the serials of `count` entries that were scheduled for `due_time`.
    pub fn allocate_serials(&mut self, count: u64, due_time: Instant) -> Range<u64> {
        let first = self.written_count;
        self.written_count += count;
        if let Some(times) = &mut self.due_times {
            times.resize(self.written_count as usize, due_time);
        }
        first..self.written_count
    }

    /// Checks an entry that may be read any number of times, and returns its serial.
    #[inline]
    pub fn verify_entry(&self, stream: usize, fields: &[u8]) -> Result<u64> {
        let Some(serial) = self
            .payload
            .parse_serial(fields)
            .filter(|&serial| serial < self.written_count)
        else {
            let start = fields[..fields.len().min(60)].escape_ascii();
            bail!("stream {stream} returned an entry that was never written: \"{start}\"");
        };
        let expected_stream = if self.stream_count == 1 {
            0
        } else {
            serial % self.stream_count
        };
        ensure!(
            expected_stream == stream as u64,
            "entry {serial} went to stream {expected_stream} and came from stream {stream}"
        );
        Ok(serial)
    }

    /// Checks an entry that `group` must get exactly once.
    #[inline]
    pub fn deliver(
        &mut self,
        group: usize,
        stream: usize,
        fields: &[u8],
        now: Instant,
    ) -> Result<()> {
        let serial = self.verify_entry(stream, fields)? as usize;
        let delivered_bits = &mut self.delivered_bits[group];
        let word_index = serial / 64;
        let bit = 1 << (serial % 64);
        if word_index >= delivered_bits.len() {
            delivered_bits.resize(self.written_count.div_ceil(64) as usize, 0);
        }
        ensure!(
            delivered_bits[word_index] & bit == 0,
            "entry {serial} was delivered twice"
        );
        delivered_bits[word_index] |= bit;
        self.delivered_count += 1;
        if let Some(due_times) = &self.due_times {
            self.delivery_latencies.record(now - due_times[serial]);
        }
        Ok(())
    }

    pub fn ensure_none_lost(&self) -> Result<()> {
        let lost_count = self.count_outstanding();
        let written_count = self.written_count;
        ensure!(
            lost_count == 0,
            "deliveries are missing: {lost_count}, of {written_count} entries written"
        );
        Ok(())
    }

    /// Resets the deliveries, so that the same entries can be read again.
    pub fn reset_deliveries(&mut self) {
        self.delivered_bits.iter_mut().for_each(Vec::clear);
        self.delivered_count = 0;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn create_tracker(
        stream_count: usize,
        group_count: usize,
        written_count: u64,
    ) -> DeliveryTracker {
        let mut tracker = DeliveryTracker::new(Payload::new(2, 24), stream_count, group_count);
        tracker.allocate_serials(written_count, Instant::now());
        tracker
    }

    fn encode_fields(tracker: &DeliveryTracker, serial: u64) -> Vec<u8> {
        let mut fields = b"*4\r\n".to_vec();
        tracker.payload.write(serial, &mut fields);
        fields
    }

    fn deliver_serial(
        tracker: &mut DeliveryTracker,
        group: usize,
        stream: usize,
        serial: u64,
    ) -> Result<(), String> {
        let fields = encode_fields(tracker, serial);
        tracker
            .deliver(group, stream, &fields, Instant::now())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn an_entry_is_lost_until_every_group_has_it() {
        let mut tracker = create_tracker(3, 2, 130);
        for (group, serial) in
            (0..2).flat_map(|group| (0..130).rev().map(move |serial| (group, serial)))
        {
            assert!(tracker.ensure_none_lost().is_err());
            deliver_serial(&mut tracker, group, serial as usize % 3, serial).unwrap();
        }
        tracker.ensure_none_lost().unwrap();
        assert_eq!(
            [0, 1, 2].map(|stream| tracker.count_written_to(stream)),
            [44, 43, 43]
        );
    }

    #[test]
    fn a_second_delivery_fails() {
        let mut tracker = create_tracker(1, 1, 10);
        deliver_serial(&mut tracker, 0, 0, 7).unwrap();
        assert_eq!(
            deliver_serial(&mut tracker, 0, 0, 7).unwrap_err(),
            "entry 7 was delivered twice"
        );
    }

    #[test]
    fn an_entry_from_another_stream_or_never_sent_fails() {
        let mut tracker = create_tracker(2, 1, 10);
        assert!(
            deliver_serial(&mut tracker, 0, 0, 7)
                .unwrap_err()
                .contains("came from stream 0")
        );
        assert!(
            deliver_serial(&mut tracker, 0, 0, 10)
                .unwrap_err()
                .contains("never written")
        );
    }

    #[test]
    fn any_flipped_bit_or_changed_length_fails() {
        let tracker = create_tracker(1, 1, 100);
        let valid = encode_fields(&tracker, 42);
        assert_eq!(tracker.verify_entry(0, &valid).unwrap(), 42);
        for bit in 0..valid.len() * 8 {
            let mut corrupted = valid.clone();
            corrupted[bit / 8] ^= 1 << (bit % 8);
            assert!(tracker.verify_entry(0, &corrupted).is_err(), "bit {bit}");
            assert!(tracker.verify_entry(0, &valid[..bit / 8]).is_err());
        }
    }

    #[test]
    fn delivery_is_timed_from_when_the_entry_was_due() {
        let mut tracker = create_tracker(1, 1, 0);
        tracker.due_times = Some(Vec::new());
        let due_time = Instant::now();
        tracker.allocate_serials(1, due_time);
        let fields = encode_fields(&tracker, 0);
        tracker
            .deliver(0, 0, &fields, due_time + Duration::from_millis(5))
            .unwrap();
        assert!((tracker.delivery_latencies.get_microseconds_at(50.0) - 5000.0).abs() < 10.0);
    }
}
