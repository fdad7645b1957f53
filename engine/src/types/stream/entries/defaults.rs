//! The engine-wide settings for streams, which can change while the engine runs. They are not stored.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::limits::TRIM_BLOCK_ENTRIES;
use crate::types::stream::state::idempotence::IdempotenceLimits;

/// The engine-wide settings for streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StreamDefaults {
    /// An approximate trim removes whole blocks of this many entries.
    pub trim_block_entries: NonZeroU64,
    /// The limits of a stream that has none of its own.
    pub idempotence: IdempotenceLimits,
}

impl Default for StreamDefaults {
    fn default() -> Self {
        let trim_block_entries =
            const { NonZeroU64::new(TRIM_BLOCK_ENTRIES).expect("the constant is positive") };
        Self {
            trim_block_entries,
            idempotence: IdempotenceLimits::default(),
        }
    }
}

/// [`StreamDefaults`] that transactions read without a lock. The settings are independent of each other.
pub(crate) struct SharedStreamDefaults {
    trim_block_entries: AtomicU64,
    idempotence_duration_s: AtomicU64,
    idempotence_per_producer: AtomicU64,
}

impl Default for SharedStreamDefaults {
    fn default() -> Self {
        let defaults = StreamDefaults::default();
        Self {
            trim_block_entries: defaults.trim_block_entries.get().into(),
            idempotence_duration_s: defaults.idempotence.duration_s.into(),
            idempotence_per_producer: defaults.idempotence.per_producer.into(),
        }
    }
}

impl SharedStreamDefaults {
    #[inline]
    pub fn load(&self) -> StreamDefaults {
        let trim_block_entries = self.trim_block_entries.load(Ordering::Relaxed);
        StreamDefaults {
            trim_block_entries: NonZeroU64::new(trim_block_entries).unwrap_or(NonZeroU64::MIN),
            idempotence: IdempotenceLimits {
                duration_s: self.idempotence_duration_s.load(Ordering::Relaxed),
                per_producer: self.idempotence_per_producer.load(Ordering::Relaxed),
            },
        }
    }

    pub fn store(&self, defaults: StreamDefaults) {
        self.trim_block_entries
            .store(defaults.trim_block_entries.get(), Ordering::Relaxed);
        self.idempotence_duration_s
            .store(defaults.idempotence.duration_s, Ordering::Relaxed);
        self.idempotence_per_producer
            .store(defaults.idempotence.per_producer, Ordering::Relaxed);
    }
}
