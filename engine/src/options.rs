//! How an engine is set up.

use std::sync::Arc;

use crate::clock::{Clock, SystemClock};

/// When a commit counts as confirmed. In every mode, a confirmed commit survives the death of the process.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// Once it is synced to disk.
    #[default]
    Always,
    /// Once it is written. A sync follows within about a second.
    EverySecond,
    /// Once it is written. Only checkpoints, compaction and closing sync.
    Never,
}

/// The settings of an [`Engine`](crate::Engine).
#[derive(Debug, Clone)]
pub struct Options {
    /// When a commit counts as confirmed.
    pub durability: Durability,
    /// The size at which the log starts a new file, from 4 KiB to 256 MiB. It may differ from one start to the next.
    pub segment_bytes: u64,
    /// The most sealed segments that stay mapped for later reads, from 64 to 8,192.
    pub max_mapped_segments: usize,
    /// The wall clock.
    pub clock: Arc<dyn Clock>,
    /// Whether the engine runs its own threads. Without them, call [`Engine::maintain`](crate::Engine::maintain).
    pub background: bool,
    /// Suspends all timers: expiry, retention, dead letters and releases at a deadline. Keys past their expiry stay
    /// readable. Use it to inspect old data, such as a backup. What is due runs at the next start without it.
    pub pause_timers: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            durability: Durability::default(),
            segment_bytes: 64 << 20,
            max_mapped_segments: 4096,
            clock: Arc::new(SystemClock),
            background: true,
            pause_timers: false,
        }
    }
}
