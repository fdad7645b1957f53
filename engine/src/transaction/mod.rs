//! Transactions, and every operation that a program can run in one.
//!
//! Each operation first decides, by reading alone, which may stall it. Then it asks for admission, which reserves its
//! space. Only then does it write records and apply them, and that cannot fail.

mod context;
mod effects;
mod keys;
pub mod reply;
mod scan;
pub(crate) mod tick;

use std::task::Waker;

pub use context::Context;
pub(crate) use effects::LockedObject;
pub use effects::RetryPolicy;
pub(crate) use effects::{Mode, SpaceEstimate, WriteContext};

use crate::error::{RequestError, Result};
use crate::id::{CommitNumber, Key, KeyId};
use crate::keyspace::Keyspace;
use crate::keyspace::guards::ShardGuards;
use crate::keyspace::waiters::{Subscription, Topic};
use crate::log::locator::EntryLocation;
use crate::log::read::StallReason;
use crate::types::kind::Kind;

/// Locked keys, and the changes made to them. They are isolated, and all or nothing after a crash.
///
/// There is no rollback: an operation that fails changes nothing, but those before it stand.
pub struct Txn<'e> {
    held: ShardGuards<'e>,
    pub(crate) write_context: WriteContext<'e>,
}

impl<'e> Txn<'e> {
    #[inline]
    pub(crate) fn new(
        context: &'e Context,
        held: ShardGuards<'e>,
        retry_policy: RetryPolicy,
    ) -> Self {
        Self {
            held,
            write_context: WriteContext::new(context, retry_policy),
        }
    }

    /// The time of the transaction, in milliseconds since the Unix epoch.
    pub fn now_ms(&self) -> u64 {
        self.write_context.now_ms
    }

    /// Waits for something to happen to a key in scope. Nothing that happens after this transaction is missed.
    ///
    /// The waker is called with locks held, so it must not call into the engine.
    pub fn subscribe(&mut self, key: Key<'_>, topic: Topic<'_>, waker: &Waker) -> Subscription {
        self.write_context
            .keyspace()
            .get_shard(key)
            .waiters
            .subscribe(key, topic, waker)
    }

    /// Runs operations up to the point where each would change something, and stops them there with an error.
    ///
    /// Once a transaction has made a change it cannot be run again, so from then on it waits for cold data with its
    /// keys locked. A dry run, followed by [`reserve_dry_run_space`](Self::reserve_dry_run_space), detects cold
    /// data and a full disk while there is still nothing to lose.
    pub fn dry_run<T>(&mut self, operations: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.write_context.mode, Mode::DryRun);
        let outcome = operations(self);
        self.write_context.mode = before;
        outcome
    }

    /// Reserves the space for all operations of the dry run. If it succeeds, no later operation stalls or meets a full disk.
    pub fn reserve_dry_run_space(&mut self) -> Result<()> {
        self.write_context.reserve_dry_run_space()
    }

    /// Runs operations that do not depend on the transaction's others, and only share its locks. If they would have
    /// to wait, they change nothing and the answer is `None`, even though the transaction has made changes before.
    #[inline]
    pub fn try_step<T>(&mut self, operations: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.write_context.blocking_policy.is_stalled() {
            return None;
        }
        let could_block = self.write_context.begin_step();
        let outcome = operations(self);
        self.write_context.end_step(could_block);
        self.take_stall().is_none().then_some(outcome)
    }

    /// Why the transaction has to be run again, if it does.
    #[inline]
    pub(crate) fn take_stall(&mut self) -> Option<StallReason> {
        self.write_context.blocking_policy.take_stall()
    }

    /// Stages the changes, and returns the commit that must be confirmed before anything seen here is revealed.
    #[inline]
    pub(crate) fn finish(&mut self) -> CommitNumber {
        let written = (!self.write_context.batch.is_empty()).then(|| self.append_batch());
        let last_writes = self.held.iter_mut().map(|keys| {
            keys.last_write = written.unwrap_or(keys.last_write);
            keys.last_write
        });
        last_writes.fold(self.write_context.read_dependency_commit, CommitNumber::max)
    }

    /// Hands the batch to the log while the keys are still locked, and returns its commit.
    #[inline]
    fn append_batch(&mut self) -> CommitNumber {
        let WriteContext {
            context,
            batch,
            reservation,
            predicted_location,
            ..
        } = &mut self.write_context;
        let predicted = predicted_location.take();
        let appended = context.storage.writer.append(batch, reservation, predicted);
        for id in appended.relocated_keys {
            self.relocate_entries(
                id,
                predicted.expect("the batch had entries"),
                appended.location,
            );
        }
        appended.commit
    }

    /// Corrects a key's state after the log has moved on to another segment during the transaction.
    #[cold]
    fn relocate_entries(&mut self, id: KeyId, predicted: EntryLocation, actual: EntryLocation) {
        // A key that the transaction has deleted is no longer listed.
        let Some(listing) = self
            .write_context
            .keyspace()
            .key_index
            .lock()
            .get(id)
            .cloned()
        else {
            return;
        };
        let handle = self
            .object_even_if_expired(listing.key())
            .ok()
            .flatten()
            .expect("the transaction holds the key");
        handle.object.locator_mut().relocate(predicted, actual);
    }

    /// A key that exists and has not expired.
    #[inline]
    pub(crate) fn object(
        &mut self,
        key: Key<'_>,
    ) -> Result<Option<LockedObject<'_, 'e>>, RequestError> {
        let expiry_ms = self
            .write_context
            .context
            .get_expiry_time_ms(self.write_context.now_ms);
        Ok(self
            .object_even_if_expired(key)?
            .filter(|handle| !handle.object.is_expired(expiry_ms)))
    }

    #[inline]
    pub(crate) fn object_of_kind(
        &mut self,
        key: Key<'_>,
        kind: Kind,
    ) -> Result<Option<LockedObject<'_, 'e>>, RequestError> {
        match self.object(key)? {
            Some(handle) if handle.object.kind() != kind => Err(RequestError::WrongKind),
            handle => Ok(handle),
        }
    }

    #[inline]
    pub(crate) fn object_even_if_expired(
        &mut self,
        key: Key<'_>,
    ) -> Result<Option<LockedObject<'_, 'e>>, RequestError> {
        let hash = self.write_context.keyspace().hash(key);
        let shard = Keyspace::get_shard_index(hash);
        Ok(self
            .held
            .get(shard)?
            .get_mut(hash, key)
            .map(|object| LockedObject {
                object,
                shard,
                write_context: &mut self.write_context,
            }))
    }

    /// Brings a key that is stored in another one's settings into scope.
    ///
    /// If it is busy, the transaction stalls, to be run again with that lock taken in order. If it is too late for
    /// that, the answer is `false`, and the caller leaves its work to the timer.
    pub(crate) fn lock_additional_key(&mut self, key: Key<'_>) -> Result<bool> {
        let keyspace = self.write_context.keyspace();
        let shard = Keyspace::get_shard_index(keyspace.hash(key));
        match self.held.extend(keyspace, shard) {
            false if self.write_context.may_stall() => Err(self
                .write_context
                .blocking_policy
                .stall(StallReason::Lock(shard))),
            reached => Ok(reached),
        }
    }
}

/// If the caller's code panics, what it has applied must still reach the log.
impl Drop for Txn<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.write_context.batch.is_empty() {
            self.finish();
        }
    }
}
