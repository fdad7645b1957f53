//! Waiting for a condition that sends no notification.

use std::thread::sleep;
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Calls `probe` until it returns a value. Returns `None` once `timeout` has elapsed.
pub fn poll_until<T>(timeout: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start_time = Instant::now();
    while start_time.elapsed() < timeout {
        if let Some(value) = probe() {
            return Some(value);
        }
        sleep(POLL_INTERVAL);
    }
    None
}
