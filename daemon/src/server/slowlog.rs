//! The most recent commands that exceeded the threshold, for SLOWLOG.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::Client;
use crate::config::Monitoring;

const MAX_ARGUMENT_COUNT: usize = 32;
const MAX_ARGUMENT_BYTES: usize = 128;

#[derive(Clone)]
pub struct SlowCommand {
    pub id: u64,
    pub unix_seconds: u64,
    pub duration: Duration,
    pub arguments: Vec<Vec<u8>>,
    pub peer: String,
    pub client_name: String,
}

pub struct SlowLog {
    threshold_us: AtomicI64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    newest_first: VecDeque<SlowCommand>,
    capacity: usize,
    next_id: u64,
}

impl SlowLog {
    pub fn new(settings: &Monitoring) -> Self {
        Self {
            threshold_us: AtomicI64::new(settings.slowlog_log_slower_than),
            state: Mutex::new(State {
                capacity: settings.slowlog_max_len,
                ..State::default()
            }),
        }
    }

    pub fn threshold_us(&self) -> i64 {
        self.threshold_us.load(Ordering::Relaxed)
    }

    pub fn set_threshold_us(&self, threshold_us: i64) {
        self.threshold_us.store(threshold_us, Ordering::Relaxed);
    }

    pub fn capacity(&self) -> usize {
        self.state.lock().capacity
    }

    pub fn set_capacity(&self, capacity: usize) {
        let mut state = self.state.lock();
        state.capacity = capacity;
        state.newest_first.truncate(capacity);
    }

    #[inline]
    pub fn is_slow(&self, duration: Duration) -> bool {
        u128::try_from(self.threshold_us()).is_ok_and(|threshold| duration.as_micros() >= threshold)
    }

    pub fn record(&self, arguments: &[&[u8]], duration: Duration, client: &Client) {
        let client_name = client.activity.lock().name.clone().unwrap_or_default();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let state = &mut *self.state.lock();
        state.newest_first.push_front(SlowCommand {
            id: state.next_id,
            unix_seconds: now.as_secs(),
            duration,
            arguments: truncate_arguments(arguments),
            peer: client.origin.peer.clone(),
            client_name,
        });
        state.next_id += 1;
        state.newest_first.truncate(state.capacity);
    }

    pub fn list_newest(&self, count: usize) -> Vec<SlowCommand> {
        self.state
            .lock()
            .newest_first
            .iter()
            .take(count)
            .cloned()
            .collect()
    }

    pub fn count_entries(&self) -> usize {
        self.state.lock().newest_first.len()
    }

    pub fn clear(&self) {
        self.state.lock().newest_first.clear();
    }
}

fn truncate_arguments(arguments: &[&[u8]]) -> Vec<Vec<u8>> {
    let truncate = |argument: &&[u8]| match argument.split_at_checked(MAX_ARGUMENT_BYTES) {
        Some((start, rest @ [_, ..])) => {
            [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => argument.to_vec(),
    };
    let mut truncated: Vec<_> = arguments
        .iter()
        .take(MAX_ARGUMENT_COUNT)
        .map(truncate)
        .collect();
    if arguments.len() > MAX_ARGUMENT_COUNT {
        let omitted_count = arguments.len() - (MAX_ARGUMENT_COUNT - 1);
        truncated[MAX_ARGUMENT_COUNT - 1] =
            format!("... ({omitted_count} more arguments)").into_bytes();
    }
    truncated
}
