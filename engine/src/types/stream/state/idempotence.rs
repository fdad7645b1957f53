//! A stream's idempotency tokens: for each producer, the IDs of its recent adds.

use std::collections::{BTreeSet, VecDeque};

use hashbrown::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::id::EntryId;
use crate::types::data_type::Name;

/// One expiry step ends with the producer that takes its token count past this.
const EXPIRY_STEP_TOKENS: usize = 16_384;
/// The minimum interval between two expiry steps, unless expiry lags behind the clock.
const EXPIRY_INTERVAL_MS: u64 = 1000;

/// The limits on a stream's idempotency tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdempotenceLimits {
    /// The lifetime of a token, in seconds.
    pub duration_s: u64,
    /// The maximum number of tokens per producer. The oldest is evicted first.
    pub per_producer: u64,
}

impl Default for IdempotenceLimits {
    fn default() -> Self {
        Self {
            duration_s: 100,
            per_producer: 100,
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Idempotence {
    pub limits: IdempotenceLimits,
    producers: HashMap<Name, Producer>,
    pub added: u64,
    pub duplicates: u64,
    /// When the next expiry step is due.
    pub next_expiry_step_ms: Option<u64>,
    /// Each producer, by its `queued_ms`.
    #[serde(skip)]
    expiry_queue: BTreeSet<(u64, Name)>,
    #[serde(skip)]
    token_count: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Producer {
    ids: HashMap<Name, EntryId>,
    /// Each token with the time at which it expires, oldest first.
    expiries: VecDeque<(Name, u64)>,
    /// At or before the expiry of the oldest token. Evicting that token leaves it, which saves a queue update.
    #[serde(skip)]
    queued_ms: u64,
}

impl Producer {
    /// Removes the oldest tokens while `should_remove(expiry, token count)` holds, and returns how many.
    fn remove_while(&mut self, should_remove: impl Fn(u64, usize) -> bool) -> u64 {
        let old_count = self.ids.len();
        while let Some((token, _)) = self
            .expiries
            .pop_front_if(|oldest| should_remove(oldest.1, self.ids.len()))
        {
            self.ids.remove(&token);
        }
        (old_count - self.ids.len()) as u64
    }

    fn get_first_expiry_ms(&self) -> u64 {
        self.expiries.front().map_or(0, |oldest| oldest.1)
    }
}

impl Idempotence {
    pub fn find_duplicate(&self, producer: &[u8], token: &[u8]) -> Option<EntryId> {
        self.producers.get(producer)?.ids.get(token).copied()
    }

    /// Returns the number of producers and the number of tokens.
    pub fn count_producers_and_tokens(&self) -> (u64, u64) {
        (self.producers.len() as u64, self.token_count)
    }

    pub fn set_limits(&mut self, limits: IdempotenceLimits) {
        *self = Self {
            limits,
            added: self.added,
            duplicates: self.duplicates,
            ..Self::default()
        };
    }

    pub fn record_token(&mut self, name: &[u8], token: &[u8], id: EntryId, at_ms: u64) {
        let token = Name::from(token);
        let expires_ms = at_ms.saturating_add(self.limits.duration_s.saturating_mul(1000));
        let producer = match self.producers.get_mut(name) {
            Some(producer) => producer,
            None => {
                let name = Name::from(name);
                self.expiry_queue.insert((expires_ms, name.clone()));
                self.producers.entry(name).or_insert(Producer {
                    queued_ms: expires_ms,
                    ..Producer::default()
                })
            }
        };
        self.token_count += u64::from(producer.ids.insert(token.clone(), id).is_none());
        producer.expiries.push_back((token, expires_ms));
        self.token_count -=
            producer.remove_while(|_, token_count| token_count as u64 > self.limits.per_producer);
        // After the clock has stepped back, an eviction can expose an earlier expiry.
        let first_expiry_ms = producer.get_first_expiry_ms();
        if first_expiry_ms < producer.queued_ms {
            let name = Name::from(name);
            self.expiry_queue.remove(&(
                std::mem::replace(&mut producer.queued_ms, first_expiry_ms),
                name.clone(),
            ));
            self.expiry_queue.insert((first_expiry_ms, name));
        }
        self.added += 1;
        self.next_expiry_step_ms = Some(
            self.next_expiry_step_ms
                .map_or(expires_ms, |sweep_at_ms| sweep_at_ms.min(expires_ms)),
        );
    }

    /// The time, at most `now_ms`, up to which one step of bounded cost removes tokens.
    pub fn choose_expiry_cutoff_ms(&self, now_ms: u64) -> u64 {
        let mut token_count = 0;
        let mut due = self
            .expiry_queue
            .iter()
            .take_while(|queued| queued.0 <= now_ms);
        let last = due.find(|(_, name)| {
            token_count += self
                .producers
                .get(name)
                .map_or(0, |producer| producer.ids.len());
            token_count > EXPIRY_STEP_TOKENS
        });
        last.map_or(now_ms, |queued| queued.0)
    }

    /// Removes the tokens that expire up to `cutoff_ms`.
    pub fn expire_tokens(&mut self, cutoff_ms: u64) {
        while self
            .expiry_queue
            .first()
            .is_some_and(|queued| queued.0 <= cutoff_ms)
            && let Some((_, name)) = self.expiry_queue.pop_first()
            && let Some(producer) = self.producers.get_mut(&name)
        {
            self.token_count -= producer.remove_while(|expires_ms, _| expires_ms <= cutoff_ms);
            producer.queued_ms = producer.get_first_expiry_ms();
            if producer.expiries.is_empty() {
                self.producers.remove(&name);
            } else {
                self.expiry_queue.insert((producer.queued_ms, name));
            }
        }
        let earliest_ms = cutoff_ms.saturating_add(EXPIRY_INTERVAL_MS);
        self.next_expiry_step_ms = self
            .expiry_queue
            .first()
            .map(|queued| queued.0.max(earliest_ms));
    }
}

impl Serialize for Idempotence {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Idempotence {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut idempotence = Self::deserialize(deserializer)?;
        for (name, producer) in &mut idempotence.producers {
            producer.queued_ms = producer.get_first_expiry_ms();
            idempotence
                .expiry_queue
                .insert((producer.queued_ms, name.clone()));
            idempotence.token_count += producer.ids.len() as u64;
        }
        Ok(idempotence)
    }
}
