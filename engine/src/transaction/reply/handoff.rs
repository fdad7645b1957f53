//! Lets a caller serve blocked readers before it runs an operation that could take their entries away.
//!
//! A reader of [`Topic::Entries`](crate::Topic::Entries) or [`Topic::Group`](crate::Topic::Group) counts as woken from
//! its wake-up until its subscription is rearmed or dropped.

use std::task::Waker;

use crate::id::Key;
use crate::keyspace::waiters::Waiters;
use crate::transaction::Txn;

impl Txn<'_> {
    /// Whether any key that shares a lock with the keys in scope has a woken reader. Takes no further lock.
    #[inline]
    pub fn has_woken_readers(&self) -> bool {
        self.iter_waiters().any(Waiters::has_woken_readers)
    }

    /// If `key` has woken readers, the number of adds that they may not have seen.
    pub fn count_unserved_adds(&self, key: Key<'_>) -> Option<u64> {
        self.write_context
            .keyspace()
            .get_shard(key)
            .waiters
            .count_unserved_adds(key)
    }

    /// Makes the adds to `key` so far count as one in
    /// [`Subscription::count_adds_and_readers`](crate::Subscription::count_adds_and_readers).
    pub fn merge_offered_adds(&self, key: Key<'_>) {
        self.write_context
            .keyspace()
            .get_shard(key)
            .waiters
            .merge_offered_adds(key);
    }

    /// Whether a caller of [`wait_for_woken_readers`](Self::wait_for_woken_readers) is starving. Adds should then wait
    /// too, since each wakes more readers.
    #[inline]
    pub fn has_starving_waiter(&self) -> bool {
        self.iter_waiters().any(Waiters::has_starving_waiter)
    }

    /// Returns whether `key`, or with `None` any key in scope, has woken readers. If so, `waker` is woken no later
    /// than when they have all been served.
    pub fn wait_for_woken_readers(
        &self,
        key: Option<Key<'_>>,
        waker: &Waker,
        is_starving: bool,
    ) -> bool {
        let wait = |waiters: &Waiters| waiters.wait_for_woken_readers(key, waker, is_starving);
        match key {
            Some(key) => wait(&self.write_context.keyspace().get_shard(key).waiters),
            None => self.iter_waiters().any(wait),
        }
    }

    #[inline]
    fn iter_waiters(&self) -> impl Iterator<Item = &Waiters> {
        let shards = &self.write_context.keyspace().shards;
        self.held
            .iter_shard_numbers()
            .map(|number| &*shards[number].waiters)
    }
}
