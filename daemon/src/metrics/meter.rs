//! Counting without contention: a reactor buffers events in its own memory, and applies them to its
//! shared totals once per loop iteration.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{CommandEvent, Commits, Totals, Traffic};

pub struct Meter {
    pub traffic: Traffic,
    events: Vec<(&'static str, CommandEvent)>,
    error_codes: Vec<&'static str>,
    totals: Arc<Mutex<Totals>>,
}

impl Meter {
    pub fn record_event(&mut self, command: &'static str, event: CommandEvent) {
        self.events.push((command, event));
    }

    /// Records one call. Consecutive calls of one command share an event.
    #[inline]
    pub fn record_call(&mut self, command: &'static str, duration: Duration) {
        match self.events.last_mut() {
            Some((last_command, CommandEvent::Executed { calls, busy }))
                if std::ptr::eq(*last_command, command) =>
            {
                *calls += 1;
                *busy += duration;
            }
            _ => self.record_event(
                command,
                CommandEvent::Executed {
                    calls: 1,
                    busy: duration,
                },
            ),
        }
    }

    pub fn record_error(&mut self, code: &'static str) {
        self.error_codes.push(code);
    }

    pub fn record_failure(&mut self, command: &'static str, code: &'static str) {
        self.record_event(command, CommandEvent::Failed);
        self.record_error(code);
    }

    pub fn publish_totals(&mut self) {
        if self.events.is_empty()
            && self.error_codes.is_empty()
            && self.traffic == Traffic::default()
        {
            return;
        }
        let mut totals = self.totals.lock();
        for (command, event) in self.events.drain(..) {
            totals.apply_event(command, event);
        }
        for code in self.error_codes.drain(..) {
            *totals.errors.entry(code).or_default() += 1;
        }
        totals.traffic.merge(std::mem::take(&mut self.traffic));
    }
}

/// The meters of all threads.
#[derive(Default)]
pub struct Meters {
    thread_totals: Mutex<Vec<Arc<Mutex<Totals>>>>,
    pub commits: Arc<Mutex<Commits>>,
}

impl Meters {
    pub fn create_meter(&self) -> Meter {
        let totals = Arc::default();
        self.thread_totals.lock().push(Arc::clone(&totals));
        Meter {
            traffic: Traffic::default(),
            events: Vec::new(),
            error_codes: Vec::new(),
            totals,
        }
    }

    pub fn sum_totals(&self) -> Totals {
        let mut sum = Totals::default();
        for totals in self.thread_totals.lock().iter() {
            // Cloning is much faster than merging, and the reactor may be waiting for the lock.
            let copy = totals.lock().clone();
            sum.merge(&copy);
        }
        sum
    }

    pub fn reset(&self) {
        for totals in self.thread_totals.lock().iter() {
            *totals.lock() = Totals::default();
        }
    }
}
