//! The RESP3 pushes that wait for one connection. Any thread adds to the queue, and the connection's reactor writes it.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::Waker;

use parking_lot::Mutex;

use crate::resp::{Aggregate, Protocol, Reply};

/// The limit on one queue. Past a limit, its keys are replaced by one push that invalidates everything.
const MAX_QUEUE_BYTES: usize = 1 << 20;
/// The limit on all queues together.
const MAX_TOTAL_BYTES: usize = 16 << 20;
/// A queue may always hold this much, so that stalled clients cannot make the others drop their caches.
const RESERVED_QUEUE_BYTES: usize = 1 << 10;
/// The estimated heap overhead of a queued key.
const KEY_OVERHEAD_BYTES: usize = 48;

pub struct PushQueue {
    is_pending: AtomicBool,
    state: Mutex<QueueState>,
    waker: Waker,
    /// The bytes in all of the server's queues.
    total_bytes: Arc<AtomicUsize>,
}

#[derive(Default)]
struct QueueState {
    pushes: Pushes,
    is_closed: bool,
}

#[derive(Default)]
struct Pushes {
    keys: BTreeSet<Box<[u8]>>,
    key_bytes: usize,
    invalidates_all: bool,
    /// The ID of a REDIRECT target that has disconnected.
    broken_redirect: Option<u64>,
}

impl PushQueue {
    pub(super) fn new(waker: Waker, total_bytes: Arc<AtomicUsize>) -> Self {
        Self {
            is_pending: AtomicBool::new(false),
            state: Mutex::default(),
            waker,
            total_bytes,
        }
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.is_pending.load(Ordering::Acquire)
    }

    /// Queues the invalidation of `key`, or of every key for `None`. Returns false if the connection is closed.
    pub(super) fn invalidate(&self, key: Option<&[u8]>) -> bool {
        self.update(|pushes| match key {
            Some(key) if pushes.invalidates_all || pushes.keys.contains(key) => {}
            Some(key) if self.has_capacity(pushes, key) => {
                let size_bytes = key.len() + KEY_OVERHEAD_BYTES;
                pushes.keys.insert(key.into());
                pushes.key_bytes += size_bytes;
                self.total_bytes.fetch_add(size_bytes, Ordering::Relaxed);
            }
            _ => {
                self.take_keys(pushes);
                pushes.invalidates_all = true;
            }
        })
    }

    pub(super) fn report_broken_redirect(&self, target_id: u64) {
        self.update(|pushes| pushes.broken_redirect = Some(target_id));
    }

    /// Frees the queue, and refuses later pushes.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        self.take_keys(&mut state.pushes);
    }

    /// Moves the pending pushes to `reply`. RESP2 has no push type, so there they are dropped, as in Redis.
    #[cold]
    pub fn write(&self, reply: &mut Reply) {
        let mut state = self.state.lock();
        self.is_pending.store(false, Ordering::Release);
        let keys = self.take_keys(&mut state.pushes);
        let pushes = mem::take(&mut state.pushes);
        drop(state);
        if reply.get_protocol() == Protocol::Resp2 {
            return;
        }
        if pushes.invalidates_all {
            begin_push(reply, "invalidate").write_null();
        }
        for key in keys {
            begin_push(reply, "invalidate").write_list([key], Reply::write_bulk);
        }
        if let Some(target_id) = pushes.broken_redirect {
            begin_push(reply, "tracking-redir-broken").write_integer(target_id);
        }
    }

    fn has_capacity(&self, pushes: &Pushes, key: &[u8]) -> bool {
        let is_total_exceeded = self.total_bytes.load(Ordering::Relaxed) >= MAX_TOTAL_BYTES;
        let limit_bytes = if is_total_exceeded {
            RESERVED_QUEUE_BYTES
        } else {
            MAX_QUEUE_BYTES
        };
        pushes.key_bytes + key.len() + KEY_OVERHEAD_BYTES <= limit_bytes
    }

    fn take_keys(&self, pushes: &mut Pushes) -> BTreeSet<Box<[u8]>> {
        self.total_bytes
            .fetch_sub(mem::take(&mut pushes.key_bytes), Ordering::Relaxed);
        mem::take(&mut pushes.keys)
    }

    /// Applies `change` and wakes the connection. Returns false, with nothing applied, if the connection is closed.
    fn update(&self, change: impl FnOnce(&mut Pushes)) -> bool {
        let mut state = self.state.lock();
        if state.is_closed {
            return false;
        }
        change(&mut state.pushes);
        if !self.is_pending.swap(true, Ordering::AcqRel) {
            self.waker.wake_by_ref();
        }
        true
    }
}

/// Writes the header of a two-element push and its `kind`. The caller writes the payload.
fn begin_push<'r>(reply: &'r mut Reply, kind: &str) -> &'r mut Reply {
    reply.begin_aggregate(Aggregate::Push, 2);
    reply.write_field(kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    const INVALIDATE_ALL: &[u8] = b">2\r\n$10\r\ninvalidate\r\n_\r\n";

    fn create_queue(total_bytes: &Arc<AtomicUsize>) -> PushQueue {
        PushQueue::new(Waker::noop().clone(), Arc::clone(total_bytes))
    }

    fn drain_queue(queue: &PushQueue) -> Vec<u8> {
        let mut reply = crate::resp::ReplyBuffer::new(Protocol::Resp3);
        queue.write(&mut reply);
        reply.bytes
    }

    #[test]
    fn a_queue_past_its_limit_becomes_one_invalidation_of_everything() {
        let total_bytes = Arc::default();
        let queue = create_queue(&total_bytes);
        for index in 0..MAX_QUEUE_BYTES / KEY_OVERHEAD_BYTES {
            queue.invalidate(Some(&index.to_be_bytes()));
            assert!(total_bytes.load(Ordering::Relaxed) <= MAX_QUEUE_BYTES);
        }
        assert_eq!(total_bytes.load(Ordering::Relaxed), 0);
        assert_eq!(drain_queue(&queue), INVALIDATE_ALL);
        assert!(!queue.is_pending());
    }

    #[test]
    fn stalled_queues_share_one_limit_and_leave_a_reserve_for_the_others() {
        let total_bytes = Arc::default();
        let large_key = vec![b'k'; MAX_QUEUE_BYTES - KEY_OVERHEAD_BYTES];
        let stalled_queues: Vec<_> = (0..20).map(|_| create_queue(&total_bytes)).collect();
        for queue in &stalled_queues {
            queue.invalidate(Some(&large_key));
        }
        assert_eq!(total_bytes.load(Ordering::Relaxed), MAX_TOTAL_BYTES);
        assert_eq!(drain_queue(&stalled_queues[19]), INVALIDATE_ALL);

        let healthy_queue = create_queue(&total_bytes);
        healthy_queue.invalidate(Some(b"k"));
        assert_eq!(
            drain_queue(&healthy_queue),
            b">2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\nk\r\n"
        );

        stalled_queues.iter().for_each(PushQueue::close);
        assert_eq!(total_bytes.load(Ordering::Relaxed), 0);
        assert!(!stalled_queues[0].invalidate(None));
    }
}
