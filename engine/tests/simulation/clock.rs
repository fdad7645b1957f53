//! A clock that moves only when it is told to, in either direction.

use std::sync::atomic::{AtomicU64, Ordering};

use penstock_engine::Clock;

const START_MS: u64 = 1_800_000_000_000;

#[derive(Debug)]
pub struct TestClock {
    now_ms: AtomicU64,
    latest_ms: AtomicU64,
}

impl Default for TestClock {
    fn default() -> Self {
        Self {
            now_ms: START_MS.into(),
            latest_ms: START_MS.into(),
        }
    }
}

impl TestClock {
    pub fn step(&self, ms: i64) {
        self.set(self.now_ms().saturating_add_signed(ms));
    }

    /// Moves to `ms` after the latest time that the clock has ever shown.
    pub fn advance_past_latest(&self, ms: u64) {
        self.set(self.latest_ms.load(Ordering::SeqCst) + ms);
    }

    /// Runs `look` at a time when nothing has expired, so that it sees all that the engine still holds.
    pub fn run_at_epoch<T>(&self, look: impl FnOnce() -> T) -> T {
        let now_ms = self.now_ms.swap(0, Ordering::SeqCst);
        let seen = look();
        self.set(now_ms);
        seen
    }

    fn set(&self, now_ms: u64) {
        self.now_ms.store(now_ms, Ordering::SeqCst);
        self.latest_ms.fetch_max(now_ms, Ordering::SeqCst);
    }
}

impl Clock for TestClock {
    fn now_ms(&self) -> u64 {
        self.now_ms.load(Ordering::SeqCst)
    }
}
