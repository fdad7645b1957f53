//! The public operations on streams and their consumer groups.

use std::ops::RangeInclusive;

use super::entries::{
    self, AddOptions, Deletion, Direction, ReadFrom, References, SetId, StreamInfo, Trim,
};
use super::groups::{
    self, AutoClaim, AutoClaimed, Backlog, ClaimOptions, Claimed, ConsumerInfo, Delivered,
    GroupFrom, GroupInfo, GroupRead, GroupStart, NackOptions, NewGroup, PendingEntry, PendingQuery,
    PendingSummary,
};
use super::state::idempotence::IdempotenceLimits;
use super::state::policy::DeliveryPolicy;
use super::state::retention::Retention;
use crate::error::Result;
use crate::id::{EntryId, Key};
use crate::transaction::Txn;
use crate::transaction::reply::{Entries, ReadLimits, StreamEntries};

impl Txn<'_> {
    /// Appends an entry to the stream `key`, which is created if it is missing. `fields` alternates names and values.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// let first_id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// let second_id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "dog.png"]))?;
    /// assert!(first_id < second_id);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn add<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        fields: &[impl AsRef<[u8]>],
    ) -> Result<EntryId> {
        entries::add::add(self, key.into(), fields)
    }

    /// Like [`add`](Self::add), with `options`. Returns `None` if `only_if_exists` is set and the stream is missing.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// let idempotent = Some(Idempotent { producer: b"shop", token: Some(b"order-7") });
    /// let options = AddOptions { idempotent, ..AddOptions::default() };
    /// let add = || engine.transact("orders", |txn| txn.add_with("orders", &options, &["total", "20"]));
    /// assert_eq!(add()?, add()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn add_with<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        options: &AddOptions<'_>,
        fields: &[impl AsRef<[u8]>],
    ) -> Result<Option<EntryId>> {
        entries::add::add_with(self, key.into(), options, fields)
    }

    /// Copies a stream of up to 64 MiB, with its groups, settings and expiry, and returns whether it did.
    /// It does not if `source` is missing, or if `destination` exists and `replace` is false.
    pub fn copy_stream<'k>(
        &mut self,
        source: impl Into<Key<'k>>,
        destination: impl Into<Key<'k>>,
        replace: bool,
    ) -> Result<bool> {
        entries::copy::copy_stream(self, source.into(), destination.into(), replace)
    }

    /// Deletes the entries `ids`, and returns the result for each.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// let results = engine.transact("jobs", |txn| txn.delete_entries("jobs", &[id], References::Keep))?;
    /// assert_eq!(results, [Deletion::Deleted]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn delete_entries<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        ids: &[EntryId],
        references: References,
    ) -> Result<Vec<Deletion>> {
        entries::delete::delete_entries(self, key.into(), ids, references)
    }

    /// Acknowledges `ids` in `group` and deletes their entries, and returns the result for each.
    pub fn acknowledge_and_delete<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        ids: &[EntryId],
        references: References,
    ) -> Result<Vec<Deletion>> {
        entries::delete::acknowledge_and_delete(self, key.into(), group.as_ref(), ids, references)
    }

    /// Returns the limits on the stream's idempotency tokens.
    pub fn get_idempotence_limits<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
    ) -> Result<IdempotenceLimits> {
        entries::idempotent::get_idempotence_limits(self, key.into())
    }

    /// Sets the limits on the stream's idempotency tokens. A change discards all stored tokens.
    pub fn set_idempotence_limits<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        limits: IdempotenceLimits,
    ) -> Result<()> {
        entries::idempotent::set_idempotence_limits(self, key.into(), limits)
    }

    /// Stores `token` of `producer` for the existing entry `id`, as if the entry had been added with it.
    pub fn record_idempotent<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        producer: &[u8],
        token: &[u8],
        id: EntryId,
    ) -> Result<()> {
        entries::idempotent::record_idempotent(self, key.into(), producer, token, id)
    }

    /// Returns the number of entries in the stream, or 0 if it is missing.
    pub fn get_stream_len<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<u64> {
        entries::info::get_stream_len(self, key.into())
    }

    /// Returns the ID that the stream's next entry must exceed, or `0-0` if the stream is missing.
    pub fn get_last_id<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<EntryId> {
        entries::info::get_last_id(self, key.into())
    }

    /// Returns the stream's counters.
    pub fn get_stream_info<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<StreamInfo> {
        entries::info::get_stream_info(self, key.into())
    }

    /// Sets the stream's last ID, which may decrease, and its other counters. They must be consistent with its entries.
    pub fn set_stream_id<'k>(&mut self, key: impl Into<Key<'k>>, set: SetId) -> Result<()> {
        entries::info::set_stream_id(self, key.into(), set)
    }

    /// Returns the entries with IDs in `ids`: all, or the first `count` in `direction`.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// let ids = EntryId::MIN..=EntryId::MAX;
    /// let mut entries = engine.transact("jobs", |txn| txn.read_range("jobs", ids.clone(), Direction::Forward, None))?;
    /// assert_eq!(entries.next_row()?.map(|row| row.id), Some(id));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn read_range<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        ids: RangeInclusive<EntryId>,
        direction: Direction,
        count: Option<u64>,
    ) -> Result<Entries> {
        entries::read::read_range(self, key.into(), ids, direction, count)
    }

    /// Reads from each of `streams` in order, within `limits`. A stream with no entry to return is omitted.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// let streams = [("jobs".into(), ReadFrom::After(EntryId::MIN))];
    /// let results = engine.transact("jobs", |txn| txn.read_streams(&streams, ReadLimits::count(10)))?;
    /// assert_eq!(results[0].entries.len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn read_streams(
        &mut self,
        streams: &[(Key<'_>, ReadFrom)],
        limits: ReadLimits<'_>,
    ) -> Result<Vec<StreamEntries>> {
        entries::read::read_streams(self, streams, limits)
    }

    /// Returns the stream's retention, if it has one.
    pub fn get_retention<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<Option<Retention>> {
        entries::retain::get_retention(self, key.into())
    }

    /// Returns whether retention trims nothing until the stream has a group. That is so without `force`, if a limit is
    /// 0 or the last group was destroyed after the retention was set.
    pub fn is_retention_suspended<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<bool> {
        entries::retain::is_retention_suspended(self, key.into())
    }

    /// Sets the stream's retention, or removes it with `None`. The engine enforces it within a second.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// # engine.transact("jobs", |txn| txn.create_group("jobs", "workers", NewGroup::default()))?;
    /// // A work queue: each entry is deleted once every group has acknowledged it.
    /// let retention = Retention { max_len: Some(0), ..Retention::default() };
    /// engine.transact("jobs", |txn| txn.set_retention("jobs", Some(retention)))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_retention<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        retention: Option<Retention>,
    ) -> Result<()> {
        entries::retain::set_retention(self, key.into(), retention)
    }

    /// Removes the stream's oldest entries, and returns their number.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// assert_eq!(engine.transact("jobs", |txn| txn.trim_stream("jobs", Threshold::MaxLen(0)))?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn trim_stream<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        trim: impl Into<Trim>,
    ) -> Result<u64> {
        entries::trim::trim_stream(self, key.into(), trim.into())
    }

    /// Removes `ids` from the PEL of `group`, and returns how many were pending. It never reads the log.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// # engine.transact("jobs", |txn| txn.create_group("jobs", "workers", NewGroup::default()))?;
    /// # let read = GroupRead::new("workers", "ann", 10);
    /// # engine.transact("jobs", |txn| txn.read_group(&read, &[("jobs".into(), GroupFrom::New)]))?;
    /// assert_eq!(engine.transact("jobs", |txn| txn.acknowledge("jobs", "workers", &[id]))?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn acknowledge<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        ids: &[EntryId],
    ) -> Result<u64> {
        groups::acknowledge::acknowledge(self, key.into(), group.as_ref(), ids)
    }

    /// Returns whether `key` is a stream that has `group`.
    pub fn has_group<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
    ) -> Result<bool> {
        groups::admin::has_group(self, key.into(), group.as_ref())
    }

    /// Creates the consumer group `group`.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// let new = NewGroup { start: GroupStart::End, ..NewGroup::default() };
    /// engine.transact("jobs", |txn| txn.create_group("jobs", "workers", new))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn create_group<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        new: NewGroup,
    ) -> Result<()> {
        groups::admin::create_group(self, key.into(), group.as_ref(), new)
    }

    /// Sets the position of `group`, forward or back. Its PEL does not change.
    pub fn move_group<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        start: GroupStart,
        entries_read: Option<u64>,
    ) -> Result<()> {
        groups::admin::move_group(self, key.into(), group.as_ref(), start, entries_read)
    }

    /// Destroys `group` with its consumers and its PEL, and returns whether it existed.
    ///
    /// Destroying the last group [suspends](Self::is_retention_suspended) the stream's retention.
    pub fn destroy_group<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
    ) -> Result<bool> {
        groups::admin::destroy_group(self, key.into(), group.as_ref())
    }

    /// Creates `consumer` in `group`, and returns false if it already exists.
    pub fn create_consumer<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        consumer: impl AsRef<[u8]>,
    ) -> Result<bool> {
        groups::admin::create_consumer(self, key.into(), group.as_ref(), consumer.as_ref())
    }

    /// Deletes `consumer`, and returns the number of its pending entries. Under retention or a delivery policy they
    /// are released to the group. Otherwise they are removed from the PEL, as in Redis.
    pub fn delete_consumer<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        consumer: impl AsRef<[u8]>,
    ) -> Result<u64> {
        groups::admin::delete_consumer(self, key.into(), group.as_ref(), consumer.as_ref())
    }

    /// Returns the delivery policy of `group`.
    pub fn get_delivery_policy<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
    ) -> Result<DeliveryPolicy> {
        groups::admin::get_delivery_policy(self, key.into(), group.as_ref())
    }

    /// Replaces the delivery policy of `group`.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// # engine.transact("jobs", |txn| txn.create_group("jobs", "workers", NewGroup::default()))?;
    /// let policy = DeliveryPolicy {
    ///     redeliver_ms: Some(30_000),
    ///     backoff: Some(Backoff { min_ms: 100, max_ms: 60_000 }),
    ///     dead_letters: Some(DeadLetters { max_deliveries: 10, stream: b"jobs:dead".into() }),
    /// };
    /// engine.transact("jobs", |txn| txn.set_delivery_policy("jobs", "workers", policy.clone()))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_delivery_policy<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        policy: DeliveryPolicy,
    ) -> Result<()> {
        groups::admin::set_delivery_policy(self, key.into(), group.as_ref(), policy)
    }

    /// Assigns the pending entries `ids` to `consumer`.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// # engine.transact("jobs", |txn| txn.create_group("jobs", "workers", NewGroup::default()))?;
    /// # let read = GroupRead::new("workers", "ann", 10);
    /// # engine.transact("jobs", |txn| txn.read_group(&read, &[("jobs".into(), GroupFrom::New)]))?;
    /// let options = ClaimOptions::default();
    /// let claimed = engine.transact("jobs", |txn| txn.claim("jobs", "workers", "bob", &[id], options))?;
    /// assert_eq!(claimed.ids, [id]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn claim<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        consumer: impl AsRef<[u8]>,
        ids: &[EntryId],
        options: ClaimOptions,
    ) -> Result<Claimed> {
        groups::claim::claim(
            self,
            key.into(),
            group.as_ref(),
            consumer.as_ref(),
            ids,
            options,
        )
    }

    /// Scans the PEL of `group` in ID order, and assigns the idle entries to `consumer`.
    pub fn auto_claim<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        consumer: impl AsRef<[u8]>,
        options: AutoClaim,
    ) -> Result<AutoClaimed> {
        groups::claim::auto_claim(self, key.into(), group.as_ref(), consumer.as_ref(), options)
    }

    /// Returns the stream's groups, sorted by name.
    pub fn list_consumer_groups<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<Vec<GroupInfo>> {
        groups::info::list_consumer_groups(self, key.into())
    }

    /// Returns the backlogs of up to `count` groups whose names follow `after`, sorted by name.
    pub fn list_backlogs<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        after: Option<&[u8]>,
        count: usize,
    ) -> Result<Vec<Backlog>> {
        groups::info::list_backlogs(self, key.into(), after, count)
    }

    /// Returns the consumers of `group`, sorted by name.
    pub fn list_consumers<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
    ) -> Result<Vec<ConsumerInfo>> {
        groups::info::list_consumers(self, key.into(), group.as_ref())
    }

    /// Releases the pending entries `ids` for redelivery, and returns their number.
    ///
    /// Those that have reached `max_deliveries` become dead letters: up to 1,024 or 1 MiB in the same commit.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// # engine.transact("jobs", |txn| txn.create_group("jobs", "workers", NewGroup::default()))?;
    /// # let read = GroupRead::new("workers", "ann", 10);
    /// # engine.transact("jobs", |txn| txn.read_group(&read, &[("jobs".into(), GroupFrom::New)]))?;
    /// let options = NackOptions { delay: RetryDelay::Millis(5000), ..NackOptions::default() };
    /// assert_eq!(engine.transact("jobs", |txn| txn.nack("jobs", "workers", &[id], options))?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn nack<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        ids: &[EntryId],
        options: NackOptions,
    ) -> Result<u64> {
        groups::nack::nack(self, key.into(), group.as_ref(), ids, options)
    }

    /// Returns the summary of the PEL of `group`.
    pub fn summarize_pending<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
    ) -> Result<PendingSummary> {
        groups::pending::summarize_pending(self, key.into(), group.as_ref())
    }

    /// Returns the pending entries of `group` that match `query`, in ID order.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// # engine.transact("jobs", |txn| txn.create_group("jobs", "workers", NewGroup::default()))?;
    /// # let read = GroupRead::new("workers", "ann", 10);
    /// # engine.transact("jobs", |txn| txn.read_group(&read, &[("jobs".into(), GroupFrom::New)]))?;
    /// let pending = engine.transact("jobs", |txn| txn.list_pending("jobs", "workers", &PendingQuery::default()))?;
    /// assert_eq!((pending[0].id, pending[0].deliveries), (id, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn list_pending<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        query: &PendingQuery<'_>,
    ) -> Result<Vec<PendingEntry>> {
        groups::pending::list_pending(self, key.into(), group.as_ref(), query)
    }

    /// Delivers entries from each of `streams` in order, within the read's limits. A repeated key is read again.
    /// To wait for entries, use [`Engine::read_group_timeout`](crate::Engine::read_group_timeout).
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
    /// # engine.transact("jobs", |txn| txn.create_group("jobs", "workers", NewGroup::default()))?;
    /// let read = GroupRead::new("workers", "ann", 10);
    /// let mut delivered = engine.transact("jobs", |txn| txn.read_group(&read, &[("jobs".into(), GroupFrom::New)]))?;
    /// assert_eq!(delivered.streams[0].entries.next_row()?.map(|row| row.id), Some(id));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn read_group(
        &mut self,
        read: &GroupRead<'_>,
        streams: &[(Key<'_>, GroupFrom)],
    ) -> Result<Delivered> {
        groups::read::read_group(self, read, streams)
    }
}
