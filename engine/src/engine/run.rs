//! Running a transaction: taking its locks, and dealing with what stalls it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::state::{Engine, Inner};
use crate::id::{CommitNumber, Key};
use crate::keyspace::Keyspace;
use crate::keyspace::guards::ShardGuards;
use crate::keyspace::waiters::{ChangeListener, Waiters};
use crate::limits::{FETCH_ATTEMPTS, SHARDS};
use crate::log::read::StallReason;
use crate::transaction::{RetryPolicy, Txn};

/// The keys that a transaction may touch.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Scope<'a> {
    /// This one.
    Key(Key<'a>),
    /// These, in any order and with any repeats.
    Keys(&'a [Key<'a>]),
    /// All. Everyone else waits.
    Everything,
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Scope<'a> {
    fn from(name: &'a T) -> Self {
        Self::Key(name.into())
    }
}

impl<'a> From<Key<'a>> for Scope<'a> {
    fn from(key: Key<'a>) -> Self {
        Self::Key(key)
    }
}

/// The result of a transaction that may not be durable yet.
#[derive(Debug)]
#[must_use = "the value may be revealed only once the commit is confirmed"]
pub struct Staged<T> {
    /// What the transaction returned.
    pub value: T,
    /// The commit that holds all that the transaction wrote or saw.
    pub commit: CommitNumber,
}

type Shards = SmallVec<usize, 4>;

impl Engine {
    /// Like [`stage`](Self::stage), but does not wait for a key that a slow transaction holds. It then returns the
    /// number of that key's lock, with nothing changed, so that the caller can queue the work behind that lock alone.
    pub fn stage_unless_locked<T>(
        &self,
        scope: Scope<'_>,
        run: impl FnMut(&mut Txn<'_>) -> T,
    ) -> Result<Staged<T>, usize> {
        self.inner.stage_with_retries(scope, false, run)
    }

    /// Calls `listener` for each change that [`Topic::Change`](crate::Topic::Change) reports, on any key, until the
    /// returned guard is dropped. There is at most one listener. It runs on the writer's thread with the key locked,
    /// so it must not call into the engine.
    #[must_use = "dropping the guard removes the listener"]
    pub fn listen_for_changes(&self, listener: ChangeListener) -> Box<dyn Send + Sync> {
        let shards = self.inner.context.keyspace.shards.iter();
        let guard = ChangeListenerGuard(shards.map(|shard| Arc::clone(&shard.waiters)).collect());
        guard
            .0
            .iter()
            .for_each(|waiters| waiters.set_change_listener(Some(Arc::clone(&listener))));
        Box::new(guard)
    }
}

struct ChangeListenerGuard(Vec<Arc<Waiters>>);

impl Drop for ChangeListenerGuard {
    fn drop(&mut self) {
        self.0
            .iter()
            .for_each(|waiters| waiters.set_change_listener(None));
    }
}

impl Inner {
    #[inline]
    pub fn try_stage<T>(
        &self,
        scope: Scope<'_>,
        mut run: impl FnMut(&mut Txn<'_>) -> T,
    ) -> Option<Staged<T>> {
        self.attempt(
            scope,
            &self.shards_of(scope),
            RetryPolicy::default(),
            false,
            &mut run,
        )
        .ok()
    }

    /// Waits with no lock held, as far as it can, and runs the transaction again.
    #[inline]
    pub fn stage<T>(&self, scope: Scope<'_>, run: impl FnMut(&mut Txn<'_>) -> T) -> Staged<T> {
        self.stage_with_retries(scope, true, run)
            .expect("a transaction that waits for locks gets them")
    }

    /// Fails with the number of a busy shard, and only if `waits_for_locks` is false.
    #[inline]
    fn stage_with_retries<T>(
        &self,
        scope: Scope<'_>,
        waits_for_locks: bool,
        mut run: impl FnMut(&mut Txn<'_>) -> T,
    ) -> Result<Staged<T>, usize> {
        let mut shards = self.shards_of(scope);
        let mut retry_policy = RetryPolicy::default();
        let mut attempts = 0;
        loop {
            match self.attempt(
                scope,
                &shards,
                retry_policy,
                waits_for_locks && retry_policy.may_block,
                &mut run,
            ) {
                Ok(staged) => return Ok(staged),
                // If the fetch fails, a blocking attempt meets the same error and can return it.
                Err(StallReason::Cold(fetch)) => retry_policy.may_block = fetch.run().is_err(),
                Err(StallReason::Long) => retry_policy.may_block = true,
                Err(StallReason::WriteStall) => {
                    self.resolve_write_stall();
                    retry_policy.ignores_write_stall = true;
                }
                Err(StallReason::Lock(shard)) => {
                    match shards.binary_search(&shard) {
                        Ok(_) if !waits_for_locks => return Err(shard),
                        Ok(_) => {}
                        Err(index) => shards.insert(index, shard),
                    }
                    if waits_for_locks {
                        drop(self.context.keyspace.shards[shard].lock());
                    }
                }
            }
            attempts += 1;
            retry_policy.may_block |= attempts >= FETCH_ATTEMPTS;
        }
    }

    #[inline]
    fn attempt<T>(
        &self,
        scope: Scope<'_>,
        shards: &[usize],
        retry_policy: RetryPolicy,
        waits_for_locks: bool,
        run: &mut impl FnMut(&mut Txn<'_>) -> T,
    ) -> Result<Staged<T>, StallReason> {
        let held = ShardGuards::lock(&self.context.keyspace, shards, waits_for_locks)
            .map_err(StallReason::Lock)?;
        if let Scope::Keys(keys @ [_, _, ..]) = scope {
            held.prefetch_objects(&self.context.keyspace, keys);
        }
        let mut txn = Txn::new(&self.context, held, retry_policy);
        let value = run(&mut txn);
        match txn.take_stall() {
            Some(stall) => Err(stall),
            None => Ok(Staged {
                value,
                commit: txn.finish(),
            }),
        }
    }

    /// Sorted, since taking locks in one order is what rules out deadlock.
    #[inline]
    fn shards_of(&self, scope: Scope<'_>) -> Shards {
        let shard = |key| Keyspace::get_shard_index(self.context.keyspace.hash(key));
        match scope {
            Scope::Key(key) | Scope::Keys(&[key]) => SmallVec::inline([shard(key)]),
            Scope::Keys(keys) => {
                let mut shards: Shards = keys.iter().copied().map(shard).collect();
                shards.sort_unstable();
                shards.dedup();
                shards
            }
            Scope::Everything => (0..SHARDS).collect(),
        }
    }
}
