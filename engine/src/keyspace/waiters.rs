//! The wait queues of each key. A wake-up is only a hint to read again.
//!
//! Readers of one group form a FIFO queue. A new entry wakes the first; when that one unsubscribes, it wakes the
//! next, unless a read has meanwhile found the group drained.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::Waker;

use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::id::Key;
use crate::types::kind::Kind;

/// What to wait for. Deleting, renaming or replacing the key wakes every topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Topic<'a> {
    /// A new entry in the stream.
    Entries,
    /// Something for this consumer group to deliver. Its waiters are woken first come, first served.
    Group(&'a [u8]),
    /// The release of this message group's lock, also first come, first served.
    Lock(&'a [u8]),
    /// Any change but those to consumer groups.
    Change,
}

#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    Changed,
    Added,
    Replaced,
    /// Wakes the first waiter of the named queue.
    WakeOne(&'a [u8]),
    /// Wakes every waiter of the named queue.
    WakeAll(&'a [u8]),
    /// A read found nothing more for the named queue.
    Drained(&'a [u8]),
}

impl Event<'_> {
    /// A key was created or deleted. A store comes and goes with its only lock, whose waiters must keep their order.
    pub fn for_create_or_delete(kind: Kind) -> Self {
        if kind == Kind::Store {
            Self::Added
        } else {
            Self::Replaced
        }
    }
}

/// Called for each change that [`Topic::Change`] reports, on any key, while that key is locked.
pub type ChangeListener = Arc<dyn Fn(Key<'_>) + Send + Sync>;

/// The waiters of one shard. Their lock is apart from the shard's, so that leaving never waits for a slow holder.
#[derive(Default)]
pub struct Waiters {
    count: AtomicUsize,
    /// The sum of `woken_reader_count` over all keys. Changed only with `table` locked.
    woken_reader_count: AtomicUsize,
    has_starving_waiter: AtomicBool,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    by_db: BTreeMap<u8, HashMap<Vec<u8>, Queues>>,
    last_sequence: u64,
    /// Woken when the last woken reader of any key has been served.
    served_wakers: Vec<Waker>,
    change_listener: Option<ChangeListener>,
}

#[derive(Default)]
struct Queues {
    entries: Queue,
    changes: Queue,
    named: HashMap<Vec<u8>, Queue>,
    /// Readers that have been woken, and neither rearmed nor dropped since.
    woken_reader_count: usize,
    /// Adds since `woken_reader_count` was last zero.
    unserved_add_count: u64,
}

#[derive(Default)]
struct Queue {
    waiters: BTreeMap<u64, Arc<Waiter>>,
    /// In a named queue: there may be something to get. Elsewhere: everyone has been woken already.
    is_signalled: bool,
    /// In a named queue: an estimate of the adds that have not been delivered.
    offered_count: u64,
}

struct Waiter {
    waker: Waker,
    is_woken: AtomicBool,
    /// Whether it waits for entries, rather than for a lock or a change.
    is_reader: bool,
}

impl Waiter {
    /// Returns 1 if this woke a reader, and otherwise 0.
    fn wake(&self) -> usize {
        if self.is_woken.load(Ordering::SeqCst) || self.is_woken.swap(true, Ordering::SeqCst) {
            return 0;
        }
        self.waker.wake_by_ref();
        usize::from(self.is_reader)
    }
}

/// Each method returns the number of readers that it woke.
impl Queue {
    fn wake_first(&mut self) -> usize {
        self.is_signalled = true;
        self.waiters
            .values()
            .next()
            .map_or(0, |waiter| waiter.wake())
    }

    fn wake_all(&mut self) -> usize {
        self.is_signalled = true;
        self.waiters.values().map(|waiter| waiter.wake()).sum()
    }

    fn broadcast(&mut self) -> usize {
        if self.is_signalled {
            0
        } else {
            self.wake_all()
        }
    }

    fn offer_add(&mut self) -> usize {
        self.offered_count += 1;
        self.wake_first()
    }
}

/// A [`Topic`] that owns its name.
enum QueueId {
    Entries,
    Changes,
    Named(Box<[u8]>),
}

impl Queues {
    fn get_queue(&mut self, queue_id: &QueueId) -> &mut Queue {
        match queue_id {
            QueueId::Entries => &mut self.entries,
            QueueId::Changes => &mut self.changes,
            QueueId::Named(name) => self.named.entry_ref(&**name).or_default(),
        }
    }

    /// Returns the number of readers that it woke.
    fn notify(&mut self, event: Event<'_>) -> usize {
        let woken_count = match event {
            Event::Changed => self.changes.broadcast(),
            Event::Added | Event::Replaced => {
                self.changes.broadcast();
                let wake = if matches!(event, Event::Added) {
                    Queue::offer_add
                } else {
                    Queue::wake_all
                };
                self.entries.broadcast() + self.named.values_mut().map(wake).sum::<usize>()
            }
            Event::WakeOne(name) => self.named.get_mut(name).map_or(0, Queue::wake_first),
            Event::WakeAll(name) => self.named.get_mut(name).map_or(0, Queue::wake_all),
            Event::Drained(name) => {
                if let Some(queue) = self.named.get_mut(name) {
                    queue.is_signalled = false;
                    queue.offered_count = 0;
                }
                0
            }
        };
        self.woken_reader_count += woken_count;
        self.unserved_add_count +=
            u64::from(matches!(event, Event::Added) && self.woken_reader_count > 0);
        woken_count
    }
}

impl Table {
    fn get_queues(&mut self, key: Key<'_>) -> Option<&mut Queues> {
        self.by_db.get_mut(&key.db)?.get_mut(key.name)
    }
}

impl Waiters {
    /// The key must be locked, so that nothing happens between looking at it and starting to wait.
    pub fn subscribe(
        self: &Arc<Self>,
        key: Key<'_>,
        topic: Topic<'_>,
        waker: &Waker,
    ) -> Subscription {
        let queue_id = match topic {
            Topic::Entries => QueueId::Entries,
            Topic::Change => QueueId::Changes,
            Topic::Group(name) | Topic::Lock(name) => QueueId::Named(name.into()),
        };
        let is_reader = matches!(topic, Topic::Entries | Topic::Group(_));
        let waiter = Arc::new(Waiter {
            waker: waker.clone(),
            is_woken: false.into(),
            is_reader,
        });
        let mut table = self.table.lock();
        table.last_sequence += 1;
        let sequence = table.last_sequence;
        let queue = table
            .by_db
            .entry(key.db)
            .or_default()
            .entry_ref(key.name)
            .or_default()
            .get_queue(&queue_id);
        queue.waiters.insert(sequence, waiter.clone());
        queue.is_signalled &= matches!(queue_id, QueueId::Named(_));
        self.count.fetch_add(1, Ordering::Relaxed);
        Subscription {
            waiters: self.clone(),
            db: key.db,
            name: key.name.into(),
            queue_id,
            sequence,
            waiter,
        }
    }

    /// The key must be locked.
    #[inline]
    pub fn notify(&self, key: Key<'_>, event: Event<'_>) {
        if self.count.load(Ordering::Relaxed) == 0 {
            return;
        }
        let mut table = self.table.lock();
        if let (Some(listener), Event::Changed | Event::Added | Event::Replaced) =
            (&table.change_listener, event)
        {
            listener(key);
        }
        if let Some(woken_count @ 1..) = table.get_queues(key).map(|queues| queues.notify(event)) {
            self.woken_reader_count
                .fetch_add(woken_count, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn has_woken_readers(&self) -> bool {
        self.woken_reader_count.load(Ordering::Relaxed) > 0
    }

    #[inline]
    pub fn has_starving_waiter(&self) -> bool {
        self.has_starving_waiter.load(Ordering::Relaxed)
    }

    pub fn count_unserved_adds(&self, key: Key<'_>) -> Option<u64> {
        let mut table = self.table.lock();
        let queues = table.get_queues(key)?;
        (queues.woken_reader_count > 0).then_some(queues.unserved_add_count)
    }

    pub fn merge_offered_adds(&self, key: Key<'_>) {
        if self.has_woken_readers()
            && let Some(queues) = self.table.lock().get_queues(key)
        {
            queues
                .named
                .values_mut()
                .for_each(|queue| queue.offered_count = queue.offered_count.min(1));
        }
    }

    /// Registers `waker` and returns true if `key`, or with `None` any key, has woken readers.
    pub fn wait_for_woken_readers(
        &self,
        key: Option<Key<'_>>,
        waker: &Waker,
        is_starving: bool,
    ) -> bool {
        if !self.has_woken_readers() {
            return false;
        }
        let mut table = self.table.lock();
        let must_wait = match key {
            Some(key) => table
                .get_queues(key)
                .is_some_and(|queues| queues.woken_reader_count > 0),
            None => self.has_woken_readers(),
        };
        if must_wait {
            table.served_wakers.push(waker.clone());
            self.has_starving_waiter
                .fetch_or(is_starving, Ordering::Relaxed);
        }
        must_wait
    }

    /// Records that a woken reader of `key` has read again, or has left.
    fn mark_served(&self, table: &mut Table, key: Key<'_>) {
        let Some(queues) = table.get_queues(key) else {
            return;
        };
        self.woken_reader_count.fetch_sub(1, Ordering::Relaxed);
        queues.woken_reader_count -= 1;
        if queues.woken_reader_count == 0 {
            queues.unserved_add_count = 0;
            self.has_starving_waiter.store(false, Ordering::Relaxed);
            table.served_wakers.drain(..).for_each(Waker::wake);
        }
    }

    /// The keys that have waiters, in database `db` or in all.
    pub fn list_keys(&self, db: Option<u8>) -> Vec<(u8, Vec<u8>)> {
        if self.count.load(Ordering::Relaxed) == 0 {
            return Vec::new();
        }
        let table = self.table.lock();
        let databases = table
            .by_db
            .iter()
            .filter(|&(&number, _)| db.is_none_or(|db| db == number));
        databases
            .flat_map(|(&number, keys)| keys.keys().map(move |name| (number, name.clone())))
            .collect()
    }

    /// The listener counts as one waiter, so `notify` needs no second check while there is none.
    pub fn set_change_listener(&self, listener: Option<ChangeListener>) {
        let mut table = self.table.lock();
        self.count
            .fetch_add(usize::from(listener.is_some()), Ordering::Relaxed);
        let previous = std::mem::replace(&mut table.change_listener, listener);
        self.count
            .fetch_sub(usize::from(previous.is_some()), Ordering::Relaxed);
    }
}

/// A registration among a key's waiters. Dropping it unregisters, and passes on a wake-up that was not consumed.
pub struct Subscription {
    waiters: Arc<Waiters>,
    db: u8,
    name: Box<[u8]>,
    queue_id: QueueId,
    sequence: u64,
    waiter: Arc<Waiter>,
}

impl Subscription {
    /// Whether its waker has been woken since it was made or rearmed.
    pub fn is_woken(&self) -> bool {
        self.waiter.is_woken.load(Ordering::SeqCst)
    }

    /// Asks to be woken once more, keeping the position in the queue. Call it before looking at the key again.
    pub fn rearm(&self) {
        if self.is_woken() {
            let mut table = self.waiters.table.lock();
            self.waiter.is_woken.store(false, Ordering::SeqCst);
            if let (Some(queues), QueueId::Entries | QueueId::Changes) =
                (table.get_queues(self.get_key()), &self.queue_id)
            {
                queues.get_queue(&self.queue_id).is_signalled = false;
            }
            if self.waiter.is_reader {
                self.waiters.mark_served(&mut table, self.get_key());
            }
        }
    }

    /// For a group's reader: about how many adds wait to be delivered, and how many readers wait for them, itself
    /// included.
    pub fn count_adds_and_readers(&self) -> (u64, usize) {
        let mut table = self.waiters.table.lock();
        let queue = table
            .get_queues(self.get_key())
            .map(|queues| queues.get_queue(&self.queue_id));
        queue.map_or((0, 1), |queue| (queue.offered_count, queue.waiters.len()))
    }

    fn get_key(&self) -> Key<'_> {
        Key {
            db: self.db,
            name: &self.name,
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut table = self.waiters.table.lock();
        self.waiters.count.fetch_sub(1, Ordering::Relaxed);
        let Some(queues) = table.get_queues(self.get_key()) else {
            return;
        };
        let queue = queues.get_queue(&self.queue_id);
        queue.offered_count -= queue.offered_count / queue.waiters.len() as u64;
        queue.waiters.remove(&self.sequence);
        match &self.queue_id {
            QueueId::Named(name) if queue.waiters.is_empty() => _ = queues.named.remove(&**name),
            // The next reader is counted first, so that the count does not pass through zero.
            QueueId::Named(_) if queue.is_signalled => {
                let woken_count = queue.wake_first();
                queues.woken_reader_count += woken_count;
                self.waiters
                    .woken_reader_count
                    .fetch_add(woken_count, Ordering::Relaxed);
            }
            _ => {}
        }
        let is_unused = queues.entries.waiters.is_empty()
            && queues.changes.waiters.is_empty()
            && queues.named.is_empty();
        if self.waiter.is_reader && self.is_woken() {
            self.waiters.mark_served(&mut table, self.get_key());
        }
        if is_unused {
            table.by_db.entry(self.db).or_default().remove(&*self.name);
        }
    }
}

impl std::fmt::Debug for Subscription {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subscription")
            .field("is_woken", &self.is_woken())
            .finish_non_exhaustive()
    }
}
