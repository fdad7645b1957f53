//! The schedule of a fixed-rate load.
//!
//! A batch that finds every connection busy keeps its scheduled time. This avoids coordinated omission: a server
//! stall counts against every request that it delayed, and not only those that were in flight.

use std::time::{Duration, Instant};

pub struct Schedule {
    start_time: Instant,
    batches_per_second: f64,
    taken_count: u64,
}

impl Schedule {
    pub fn new(start_time: Instant, batches_per_second: f64) -> Self {
        Self {
            start_time,
            batches_per_second,
            taken_count: 0,
        }
    }

    pub fn get_next_due_time(&self) -> Instant {
        self.start_time + Duration::from_secs_f64(self.taken_count as f64 / self.batches_per_second)
    }

    /// Takes the next batch if it is due, and returns that time.
    pub fn take_due_batch(&mut self, now: Instant) -> Option<Instant> {
        let due_time = Some(self.get_next_due_time()).filter(|&due_time| due_time <= now)?;
        self.taken_count += 1;
        Some(due_time)
    }

    /// Undoes the last take, whose batch found no work.
    pub fn undo_take(&mut self) {
        self.taken_count -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::iter::from_fn;

    use super::*;

    #[test]
    fn a_batch_is_not_taken_before_it_is_due() {
        let start_time = Instant::now();
        let mut schedule = Schedule::new(start_time, 100.0);
        assert_eq!(schedule.take_due_batch(start_time), Some(start_time));
        assert_eq!(
            schedule.take_due_batch(start_time + Duration::from_millis(9)),
            None
        );
    }

    #[test]
    fn batches_delayed_by_a_stall_keep_their_scheduled_times() {
        let start_time = Instant::now();
        let mut schedule = Schedule::new(start_time, 100.0);
        let now = start_time + Duration::from_millis(35);
        let waits =
            from_fn(|| schedule.take_due_batch(now)).map(|due_time| (now - due_time).as_millis());
        assert_eq!(Vec::from_iter(waits), [35, 25, 15, 5]);
    }

    #[test]
    fn rounding_errors_do_not_accumulate() {
        let start_time = Instant::now();
        let mut schedule = Schedule::new(start_time, 300_000.0);
        let batch_count =
            from_fn(|| schedule.take_due_batch(start_time + Duration::from_secs(1))).count();
        assert_eq!(batch_count, 300_001);
    }
}
