//! One timer per key, set for the first thing that is due on it. Timers follow from state, so none is stored.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::id::KeyId;
use crate::keyspace::object::Object;
use crate::signal::Signal;

/// A timer that was set relative to the clock is at most this far ahead of it. A smaller step back is not acted on.
pub const MAX_RELATIVE_DELAY_MS: u64 = 1000;

#[derive(Default)]
pub struct Timers {
    queue: Mutex<TimerQueue>,
    /// Raised when a timer becomes the earliest.
    pub earlier: Signal,
}

#[derive(Default)]
pub struct TimerQueue {
    by_time: BTreeSet<(u64, KeyId)>,
    /// The latest time that the clock has shown since it last stepped back.
    latest_ms: u64,
    /// Keys whose timers may have been set relative to a clock that has since stepped back. They fire at once.
    stale: BTreeSet<KeyId>,
}

impl Timers {
    /// Brings a locked key's timer forward. One that fires too early just finds nothing to do.
    #[inline]
    pub fn schedule_if_earlier(&self, object: &mut Object, at_ms: Option<u64>, now_ms: u64) {
        if at_ms.is_some_and(|at_ms| object.timer_ms.is_none_or(|set_ms| at_ms < set_ms)) {
            self.schedule(object, at_ms, now_ms);
        }
    }

    pub fn cancel(&self, object: &mut Object) {
        self.schedule(object, None, 0);
    }

    pub fn schedule(&self, object: &mut Object, at_ms: Option<u64>, now_ms: u64) {
        if object.timer_ms.is_none() && at_ms.is_none() {
            return;
        }
        let mut queue = self.queue.lock();
        queue.latest_ms = queue.latest_ms.max(now_ms);
        if let Some(old_ms) = std::mem::replace(&mut object.timer_ms, at_ms) {
            queue.by_time.remove(&(old_ms, object.id));
            queue.stale.remove(&object.id);
        }
        if let Some(at_ms) = at_ms {
            queue.by_time.insert((at_ms, object.id));
            if queue.by_time.first() == Some(&(at_ms, object.id)) {
                self.earlier.raise();
            }
        }
    }

    /// Cancels every timer. Their keys must all be locked, and about to be dropped.
    pub fn take_all(&self) -> TimerQueue {
        std::mem::take(&mut self.queue.lock())
    }

    pub fn get_next_due_ms(&self) -> Option<u64> {
        let queue = self.queue.lock();
        queue
            .stale
            .first()
            .map(|_| 0)
            .or(queue.by_time.first().map(|timer| timer.0))
    }

    /// Up to `max_count` keys whose timers have fired. Each stays so until its timer is scheduled again.
    pub fn list_due(&self, now_ms: u64, max_count: usize) -> Vec<KeyId> {
        let TimerQueue {
            by_time,
            latest_ms,
            stale,
        } = &mut *self.queue.lock();
        if now_ms.saturating_add(MAX_RELATIVE_DELAY_MS) < *latest_ms {
            let end_ms = std::mem::take(latest_ms).saturating_add(MAX_RELATIVE_DELAY_MS);
            stale.extend(
                by_time
                    .range((now_ms + 1, KeyId(0))..=(end_ms, KeyId(u64::MAX)))
                    .map(|timer| timer.1),
            );
        }
        *latest_ms = now_ms.max(*latest_ms);
        let due = by_time
            .iter()
            .take_while(|timer| timer.0 <= now_ms)
            .map(|timer| timer.1);
        due.filter(|id| !stale.contains(id))
            .chain(stale.iter().copied())
            .take(max_count)
            .collect()
    }
}
