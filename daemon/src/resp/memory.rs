//! One budget for the memory of all clients: their input, queued transactions and replies.
//!
//! Each buffer has a [`Reservation`]. As usage rises, clients are first throttled, then large buffers are denied, and
//! only at the limit small ones. Nothing waits for memory while it holds a partial request, so there is no deadlock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Instant;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

/// A buffer up to this size is not counted, so small requests and replies touch no shared counter and never fail.
pub const UNCOUNTED_BYTES: usize = 4 << 10;
/// A buffer up to this size may use the last eighth of the budget.
const SMALL_BYTES: usize = 128 << 10;

pub struct MemoryBudget {
    limit_bytes: usize,
    used_bytes: CachePadded<AtomicUsize>,
    last_denial: Mutex<Option<Instant>>,
    is_overdrawn: AtomicBool,
}

/// The part of the budget that one buffer holds. The default is attached to no budget, and is never denied.
#[derive(Default)]
pub struct Reservation {
    budget: Option<Arc<MemoryBudget>>,
    size_bytes: usize,
}

/// The right to exceed the budget by one entry. One client has it at a time, so any stored entry can be read.
pub struct Overdraft(Arc<MemoryBudget>);

impl MemoryBudget {
    pub fn new(limit_bytes: usize) -> Arc<Self> {
        let used_bytes = CachePadded::default();
        Arc::new(Self {
            limit_bytes,
            used_bytes,
            last_denial: Mutex::default(),
            is_overdrawn: AtomicBool::new(false),
        })
    }

    pub fn get_used_bytes(&self) -> usize {
        self.used_bytes.load(Ordering::Relaxed)
    }

    pub fn create_reservation(self: &Arc<Self>) -> Reservation {
        Reservation {
            budget: Some(Arc::clone(self)),
            size_bytes: 0,
        }
    }

    pub fn try_overdraw(self: &Arc<Self>) -> Option<Overdraft> {
        (!self.is_overdrawn.swap(true, Ordering::Relaxed)).then(|| Overdraft(Arc::clone(self)))
    }

    /// Whether clients should buffer no more than they need to make progress.
    pub fn is_under_pressure(&self) -> bool {
        self.get_used_bytes() > self.limit_bytes / 2
    }

    /// Whether only small buffers can still grow.
    pub fn is_scarce(&self) -> bool {
        self.get_used_bytes() >= self.get_large_limit_bytes()
    }

    /// Whether bytes that could not be denied, because they had already been received, are far over the limit.
    pub fn is_overrun(&self) -> bool {
        self.get_used_bytes().saturating_sub(self.limit_bytes) > self.limit_bytes / 4
    }

    /// Whether `held_bytes`, idle since `idle_since`, are a significant part of memory that a client was denied.
    pub fn is_needed(&self, held_bytes: usize, idle_since: Instant) -> bool {
        let threshold_bytes = if self.is_under_pressure() {
            UNCOUNTED_BYTES
        } else {
            self.limit_bytes / 16
        };
        held_bytes > threshold_bytes
            && self
                .last_denial
                .lock()
                .is_some_and(|denied_at| denied_at >= idle_since)
    }

    #[cold]
    pub fn record_denial(&self) {
        *self.last_denial.lock() = Some(Instant::now());
    }

    /// The message of an OOM error about `subject`.
    #[cold]
    pub fn describe_denial(&self, subject: &str) -> String {
        format!(
            "{subject} does not fit in what is free of the client-memory of {} bytes",
            self.limit_bytes
        )
    }

    fn get_large_limit_bytes(&self) -> usize {
        self.limit_bytes - self.limit_bytes / 8
    }
}

impl Reservation {
    pub fn get_size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Sets the size, even past the limit: for memory that is already allocated, or that is being freed.
    #[inline]
    pub fn resize(&mut self, size_bytes: usize) {
        let old_bytes = get_counted_bytes(std::mem::replace(&mut self.size_bytes, size_bytes));
        let new_bytes = get_counted_bytes(size_bytes);
        if let Some(budget) = self.budget.as_ref().filter(|_| old_bytes != new_bytes) {
            // The addition wraps, so it also subtracts.
            budget
                .used_bytes
                .fetch_add(new_bytes.wrapping_sub(old_bytes), Ordering::Relaxed);
        }
    }

    /// Sets the size, unless that would exceed the budget.
    #[inline]
    #[must_use]
    pub fn try_resize(&mut self, size_bytes: usize) -> bool {
        let added_bytes =
            get_counted_bytes(size_bytes).saturating_sub(get_counted_bytes(self.size_bytes));
        let Some(budget) = self.budget.as_ref().filter(|_| added_bytes > 0) else {
            self.resize(size_bytes);
            return true;
        };
        let limit_bytes = if size_bytes <= SMALL_BYTES {
            budget.limit_bytes
        } else {
            budget.get_large_limit_bytes()
        };
        let add = |used_bytes: usize| {
            used_bytes
                .checked_add(added_bytes)
                .filter(|&total| total <= limit_bytes)
        };
        if budget
            .used_bytes
            .try_update(Ordering::Relaxed, Ordering::Relaxed, add)
            .is_err()
        {
            budget.record_denial();
            return false;
        }
        self.size_bytes = size_bytes;
        true
    }

    #[must_use]
    pub fn try_grow(&mut self, added_bytes: usize) -> bool {
        self.try_resize(self.size_bytes + added_bytes)
    }

    /// The message of an OOM error about `subject`.
    pub fn describe_denial(&self, subject: &str) -> String {
        self.budget
            .as_ref()
            .map(|budget| budget.describe_denial(subject))
            .unwrap_or_default()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

impl Drop for Overdraft {
    fn drop(&mut self) {
        self.0.is_overdrawn.store(false, Ordering::Relaxed);
    }
}

#[inline]
fn get_counted_bytes(size_bytes: usize) -> usize {
    if size_bytes > UNCOUNTED_BYTES {
        size_bytes
    } else {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_buffers_fit_after_large_ones_are_denied_and_dropping_frees_all() {
        let budget = MemoryBudget::new(8 << 20);
        let [mut large, mut small, mut tiny] = std::array::from_fn(|_| budget.create_reservation());
        assert!(large.try_resize(7 << 20));
        assert!(!large.try_grow(1));
        assert!(small.try_resize(SMALL_BYTES));
        large.resize(8 << 20);
        assert!(!tiny.try_resize(UNCOUNTED_BYTES + 1));
        assert!(tiny.try_resize(UNCOUNTED_BYTES));
        drop((large, small, tiny));
        assert_eq!(budget.get_used_bytes(), 0);
    }
}
