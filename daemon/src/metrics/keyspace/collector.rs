//! Schedules scans of the keyspace: one for each scrape, and none while there are no scrapes.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use penstock_engine::Engine;

use super::KeyspaceStats;

/// A scan runs unthrottled for this long, and a scrape waits this long for it.
const UNTHROTTLED_DURATION: Duration = Duration::from_millis(40);
/// After that, it sleeps each time that it has run for this long.
const TIME_SLICE: Duration = Duration::from_millis(1);
/// The ratio of sleep time to run time. It limits a scan to a tenth of a core, or of the disk.
const SLEEP_FACTOR: u32 = 9;

#[derive(Default)]
pub struct KeyspaceCollector {
    state: Mutex<State>,
    state_changed: Condvar,
}

#[derive(Default)]
struct State {
    is_collecting: bool,
    latest_stats: Option<Arc<KeyspaceStats>>,
}

impl KeyspaceCollector {
    /// Starts a scan unless one is running. Returns its result if it ends within `UNTHROTTLED_DURATION`, and otherwise
    /// that of the previous scan.
    pub fn refresh_stats(&self) -> Option<Arc<KeyspaceStats>> {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.is_collecting, true) {
            self.state_changed.notify_all();
            self.state_changed.wait_while_for(
                &mut state,
                |state| state.is_collecting,
                UNTHROTTLED_DURATION,
            );
        }
        state.latest_stats.clone()
    }

    /// Runs the requested scans on the calling thread.
    pub fn collect_forever(&self, engine: &Engine, max_named_count: usize) -> ! {
        loop {
            self.state_changed
                .wait_while(&mut self.state.lock(), |state| !state.is_collecting);
            let mut slice_start_time = Instant::now() + UNTHROTTLED_DURATION;
            let mut stats = KeyspaceStats::collect(engine, max_named_count, || {
                let run_time = slice_start_time.elapsed();
                if run_time >= TIME_SLICE {
                    thread::sleep(run_time * SLEEP_FACTOR);
                    slice_start_time = Instant::now();
                }
            });
            let mut state = self.state.lock();
            if let Some(previous) = &state.latest_stats {
                stats
                    .groups
                    .continue_counter(&previous.groups, |group| &mut group.redelivered);
                stats
                    .groups
                    .continue_counter(&previous.groups, |group| &mut group.dead_lettered);
            }
            *state = State {
                is_collecting: false,
                latest_stats: Some(Arc::new(stats)),
            };
            self.state_changed.notify_all();
        }
    }
}
