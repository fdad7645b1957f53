//! The wall clock, behind a trait so that tests can move it.

use std::fmt::Debug;
use std::time::{SystemTime, UNIX_EPOCH};

/// The source of entry IDs, idle times and deadlines. It may step back.
pub trait Clock: Debug + Send + Sync {
    /// Milliseconds since the Unix epoch.
    fn now_ms(&self) -> u64;
}

/// The system's wall clock.
#[derive(Debug, Clone, Copy, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now_ms(&self) -> u64 {
        let since = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        since.as_secs() * 1000 + u64::from(since.subsec_millis())
    }
}

/// Returns the earlier of two times, where `None` means never.
#[inline]
pub(crate) fn earliest(first_ms: Option<u64>, second_ms: Option<u64>) -> Option<u64> {
    first_ms.into_iter().chain(second_ms).min()
}
