//! What all transactions share.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::clock::Clock;
use crate::keyspace::Keyspace;
use crate::log::Storage;
use crate::types::stream::entries::SharedStreamDefaults;

pub struct Context {
    pub storage: Arc<Storage>,
    pub keyspace: Keyspace,
    pub clock: Arc<dyn Clock>,
    /// The counter from which message groups get their versions.
    pub last_version: AtomicU64,
    pub counters: Counters,
    pub stream_defaults: SharedStreamDefaults,
    pub are_timers_paused: bool,
}

impl Context {
    /// The time against which expiry is judged. While timers are paused, no key expires.
    #[inline]
    pub fn get_expiry_time_ms(&self, now_ms: u64) -> u64 {
        if self.are_timers_paused { 0 } else { now_ms }
    }
}

/// Rare events since the engine opened.
#[derive(Default)]
pub struct Counters {
    pub expired_keys: AtomicU64,
    pub trimmed_unconsumed: AtomicU64,
    pub dead_letters: AtomicU64,
    pub groups_released: AtomicU64,
    pub checkpoints: AtomicU64,
    pub compactions: AtomicU64,
}
