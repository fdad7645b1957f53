//! A consumer group's delivery policy: when an unacknowledged entry is delivered again, and when it is dead-lettered.

use serde::{Deserialize, Serialize};

/// A delivery count above this cannot lengthen a back-off: the delay has doubled past any 64-bit maximum.
pub const MAX_BACKOFF_DELIVERIES: u64 = 64;

/// What a group does about entries that stay unacknowledged. By default it does nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredPolicy", into = "StoredPolicy")]
pub struct DeliveryPolicy {
    /// A read of new entries also gets those that were released, or have been idle for this long.
    pub redeliver_ms: Option<u64>,
    /// Where entries go that have reached their maximum number of deliveries.
    pub dead_letters: Option<DeadLetters>,
    /// How long an entry waits after a failed delivery. A read of new entries then gets it.
    pub backoff: Option<Backoff>,
}

/// The limit on an entry's deliveries, and the stream that receives it after the last one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadLetters {
    /// The maximum number of deliveries.
    pub max_deliveries: u64,
    /// The dead-letter stream, in the same database.
    pub stream: Vec<u8>,
}

/// A delay that starts at `min_ms` and doubles with each failed delivery, up to `max_ms`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backoff {
    /// The delay after the first delivery.
    pub min_ms: u64,
    /// The longest delay, before jitter.
    pub max_ms: u64,
}

impl Backoff {
    /// The delay of an entry that has been delivered `deliveries` times, without jitter.
    pub fn compute_delay_ms(self, deliveries: u64) -> u64 {
        let doublings = deliveries.clamp(1, MAX_BACKOFF_DELIVERIES) - 1;
        self.min_ms.saturating_mul(1 << doublings).min(self.max_ms)
    }
}

impl DeliveryPolicy {
    pub(crate) fn is_exhausted(&self, deliveries: u64) -> bool {
        self.dead_letters
            .as_ref()
            .is_some_and(|dead| deliveries >= dead.max_deliveries)
    }

    /// Whether a read of new entries also gets released ones.
    pub(crate) fn redelivers(&self) -> bool {
        self.redeliver_ms.is_some() || self.backoff.is_some()
    }

    /// The idle times at which an entry that a consumer still holds is in back-off. The range may be empty.
    pub(crate) fn get_backoff_idle_range(&self, deliveries: u64) -> std::ops::Range<u64> {
        match self.redeliver_ms.zip(self.backoff) {
            Some((start_ms, backoff)) => {
                start_ms..start_ms.saturating_add(backoff.compute_delay_ms(deliveries))
            }
            None => 0..0,
        }
    }
}

/// The stored form. The first two variants are format 1, which stored `redeliver_ms` as an `Option`.
#[derive(Serialize, Deserialize)]
enum StoredPolicy {
    WithoutRedelivery(Option<DeadLetters>),
    WithRedelivery(u64, Option<DeadLetters>),
    WithBackoff(Option<u64>, Option<DeadLetters>, Backoff),
}

impl From<StoredPolicy> for DeliveryPolicy {
    fn from(stored: StoredPolicy) -> Self {
        match stored {
            StoredPolicy::WithoutRedelivery(dead_letters) => Self {
                dead_letters,
                ..Self::default()
            },
            StoredPolicy::WithRedelivery(redeliver_ms, dead_letters) => Self {
                redeliver_ms: Some(redeliver_ms),
                dead_letters,
                backoff: None,
            },
            StoredPolicy::WithBackoff(redeliver_ms, dead_letters, backoff) => Self {
                redeliver_ms,
                dead_letters,
                backoff: Some(backoff),
            },
        }
    }
}

impl From<DeliveryPolicy> for StoredPolicy {
    fn from(
        DeliveryPolicy {
            redeliver_ms,
            dead_letters,
            backoff,
        }: DeliveryPolicy,
    ) -> Self {
        match (redeliver_ms, backoff) {
            (None, None) => Self::WithoutRedelivery(dead_letters),
            (Some(redeliver_ms), None) => Self::WithRedelivery(redeliver_ms, dead_letters),
            (_, Some(backoff)) => Self::WithBackoff(redeliver_ms, dead_letters, backoff),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_maximum() {
        let backoff = Backoff {
            min_ms: 100,
            max_ms: 1000,
        };
        let delays =
            [0, 1, 2, 3, 4, 5, 64, u64::MAX].map(|deliveries| backoff.compute_delay_ms(deliveries));
        assert_eq!(delays, [100, 100, 200, 400, 800, 1000, 1000, 1000]);
    }
}
