//! A group read that blocks its thread until there is an entry.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use super::Engine;
use super::run::Scope;
use crate::error::Result;
use crate::id::Key;
use crate::keyspace::waiters::{Subscription, Topic};
use crate::signal::Signal;
use crate::types::stream::groups::{Delivered, GroupFrom, GroupRead};

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }
}

impl Engine {
    /// Reads new, released or due entries of `streams` for a consumer, waiting up to `timeout` for the first.
    /// The result has no streams if the timeout elapses. Waiting consumers of a group are served in order of arrival.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use penstock_engine::{Engine, GroupRead, NewGroup, Options};
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// engine.transact("jobs", |txn| txn.create_group("jobs", "workers", NewGroup::default()))?;
    /// let read = GroupRead::new("workers", "worker-1", 10);
    /// assert!(engine.read_group_timeout(&read, &["jobs".into()], Duration::from_millis(1))?.streams.is_empty());
    ///
    /// let delivered = std::thread::scope(|scope| {
    ///     scope.spawn(|| engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"])));
    ///     engine.read_group_timeout(&read, &["jobs".into()], Duration::MAX)
    /// })?;
    /// assert_eq!(delivered.streams[0].entries.len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn read_group_timeout(
        &self,
        read: &GroupRead<'_>,
        streams: &[Key<'_>],
        timeout: Duration,
    ) -> Result<Delivered> {
        let start_time = Instant::now();
        let requests: Vec<_> = streams.iter().map(|&key| (key, GroupFrom::New)).collect();
        let signal = Arc::new(Signal::default());
        let mut subscriptions: Vec<Subscription> = Vec::new();
        loop {
            subscriptions.iter().for_each(Subscription::rearm);
            let delivered = self.transact(Scope::Keys(streams), |txn| {
                let delivered = txn.read_group(read, &requests)?;
                // Subscribing under the keys' locks ensures that no add falls between the read and the wait.
                if delivered.streams.is_empty() && subscriptions.is_empty() {
                    let waker = Waker::from(signal.clone());
                    subscriptions.extend(
                        streams
                            .iter()
                            .map(|&key| txn.subscribe(key, Topic::Group(read.group), &waker)),
                    );
                }
                Ok(delivered)
            })?;
            let remaining = timeout.saturating_sub(start_time.elapsed());
            if !delivered.streams.is_empty() || remaining.is_zero() {
                return Ok(delivered);
            }
            let until_due = delivered
                .retry_at_ms
                .map(|due_ms| Duration::from_millis(due_ms.saturating_sub(self.now_ms())));
            signal.wait(until_due.map_or(remaining, |until_due| until_due.min(remaining)));
        }
    }
}
