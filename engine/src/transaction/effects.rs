//! The one way to change a key: reserve space, then write a record and apply it.

use super::context::Context;
use crate::error::{Error, Result};
use crate::id::{CommitNumber, EntryId, KeyId};
use crate::keyspace::Keyspace;
use crate::keyspace::object::Object;
use crate::keyspace::waiters::Event;
use crate::log::batch::WriteBatch;
use crate::log::frame::{ENTRY_OVERHEAD_BYTES, EntryHead};
use crate::log::locator::EntryLocation;
use crate::log::read::{BlockingPolicy, Cursor, StallReason};
use crate::log::write::{Reservation, SpaceRequest};
use crate::types::record::{Change, Record};

/// What a transaction waits for, where it would otherwise stall.
#[derive(Debug, Clone, Copy, Default)]
pub struct RetryPolicy {
    /// It waits for cold data, and takes as long as it needs.
    pub may_block: bool,
    /// It has waited for the disk to catch up once, and now goes ahead anyway.
    pub ignores_write_stall: bool,
}

/// The space that an operation is about to use.
#[derive(Debug, Clone, Copy, Default)]
pub struct SpaceEstimate {
    /// For new data, which a full disk refuses.
    new_data_bytes: u64,
    /// For consuming and deleting data.
    record_bytes: u64,
}

impl SpaceEstimate {
    /// A few small records.
    pub const SMALL_RECORDS: Self = Self::for_records(0);

    pub const fn for_records(bytes: u64) -> Self {
        Self {
            new_data_bytes: 0,
            record_bytes: bytes + 64,
        }
    }

    pub const fn for_new_data(bytes: usize) -> Self {
        Self {
            new_data_bytes: (bytes + ENTRY_OVERHEAD_BYTES + 64) as u64,
            record_bytes: 0,
        }
    }

    pub const fn and(self, other: Self) -> Self {
        Self {
            new_data_bytes: self.new_data_bytes + other.new_data_bytes,
            record_bytes: self.record_bytes + other.record_bytes,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Live,
    DryRun,
    Reserved,
}

pub struct WriteContext<'e> {
    pub context: &'e Context,
    pub batch: WriteBatch,
    pub reservation: Reservation<'e>,
    /// The location that the keys' state has for the batch's entries, once there are any.
    pub predicted_location: Option<EntryLocation>,
    pub blocking_policy: BlockingPolicy,
    pub now_ms: u64,
    pub mode: Mode,
    /// A commit whose effects were seen other than through a locked shard.
    pub read_dependency_commit: CommitNumber,
    dry_run_estimate: SpaceEstimate,
    /// What the batch held when the current step began.
    step_start: u64,
    ignores_write_stall: bool,
}

impl<'e> WriteContext<'e> {
    #[inline]
    pub fn new(context: &'e Context, retry_policy: RetryPolicy) -> Self {
        let blocking_policy = BlockingPolicy::default();
        if retry_policy.may_block {
            blocking_policy.allow_blocking();
        }
        Self {
            context,
            batch: WriteBatch::default(),
            reservation: Reservation::new(&context.storage.writer),
            predicted_location: None,
            blocking_policy,
            now_ms: context.clock.now_ms(),
            mode: Mode::Live,
            read_dependency_commit: CommitNumber::default(),
            dry_run_estimate: SpaceEstimate::default(),
            step_start: 0,
            ignores_write_stall: retry_policy.ignores_write_stall,
        }
    }

    #[inline]
    pub fn keyspace(&self) -> &'e Keyspace {
        &self.context.keyspace
    }

    /// Returns whether the transaction was blocking.
    #[inline]
    pub fn begin_step(&mut self) -> bool {
        self.step_start = self.batch.work();
        self.blocking_policy
            .set_may_block(self.mode == Mode::Reserved)
    }

    #[inline]
    pub fn end_step(&mut self, could_block: bool) {
        self.step_start = 0;
        self.blocking_policy
            .set_may_block(could_block || !self.batch.is_empty());
    }

    /// Whether the transaction, or its current step, could still be run again from its start.
    pub fn may_stall(&self) -> bool {
        self.batch.work() == self.step_start && self.mode != Mode::Reserved
    }

    /// The last point at which an operation can fail.
    #[inline]
    pub fn reserve_space(&mut self, need: SpaceEstimate) -> Result<()> {
        let writer = &self.context.storage.writer;
        writer.check()?;
        if self.mode == Mode::DryRun || self.blocking_policy.is_stalled() {
            self.dry_run_estimate = self.dry_run_estimate.and(need);
            return Err(Error::WouldBlock);
        }
        if writer.is_write_stalled() && self.may_stall() && !self.ignores_write_stall {
            return Err(self.blocking_policy.stall(StallReason::WriteStall));
        }
        match self.reserve(need) {
            // The space was reserved before the disk filled up.
            Err(Error::DiskFull)
                if self.mode == Mode::Reserved && self.consume_dry_run_estimate(need) => {}
            reserved => reserved?,
        }
        self.blocking_policy.allow_blocking();
        Ok(())
    }

    pub fn reserve_dry_run_space(&mut self) -> Result<()> {
        if self.blocking_policy.is_stalled() {
            return Err(Error::WouldBlock);
        }
        if self.dry_run_estimate.new_data_bytes + self.dry_run_estimate.record_bytes > 0 {
            self.reserve_space(self.dry_run_estimate)?;
        }
        self.mode = Mode::Reserved;
        self.blocking_policy.allow_blocking();
        Ok(())
    }

    pub fn write(&mut self, record: &Record<'_>) {
        let encode =
            |out: &mut Vec<u8>| _ = postcard::to_io(record, out).expect("plain data serializes");
        self.batch.push_record(
            record.change.get_class(),
            record.change.extra_work(),
            encode,
        );
    }

    #[inline]
    fn reserve(&mut self, need: SpaceEstimate) -> Result<()> {
        let request = SpaceRequest {
            total_bytes: self.batch.size_bytes() + need.new_data_bytes + need.record_bytes,
            journal_bytes: self.batch.predict_journal_bytes(need.record_bytes),
            adds_data: need.new_data_bytes > 0,
            may_allocate: self.blocking_policy.may_block() || !self.may_stall(),
        };
        match self.reservation.extend(request) {
            Err(Error::WouldBlock) => Err(self.blocking_policy.stall(StallReason::Long)),
            reserved => reserved,
        }
    }

    fn consume_dry_run_estimate(&mut self, need: SpaceEstimate) -> bool {
        self.dry_run_estimate
            .new_data_bytes
            .checked_sub(need.new_data_bytes)
            .map(|left| self.dry_run_estimate.new_data_bytes = left)
            .is_some()
    }
}

/// A locked key, with the means to change it.
pub(crate) struct LockedObject<'t, 'e> {
    pub(crate) object: &'t mut Object,
    pub(crate) shard: usize,
    pub(crate) write_context: &'t mut WriteContext<'e>,
}

impl LockedObject<'_, '_> {
    pub(crate) fn id(&self) -> KeyId {
        self.object.id
    }

    pub(crate) fn cursor(&self) -> Cursor {
        Cursor::new(
            &self.write_context.context.storage,
            self.object.id,
            self.object.locator(),
            self.write_context.batch.share_entries(),
        )
    }

    /// Writes a record and applies it.
    pub(crate) fn record(&mut self, change: Change<'_>) {
        self.record_untimed(change);
        self.set_timer();
    }

    /// The caller sets the key's timer.
    pub(crate) fn record_untimed(&mut self, change: Change<'_>) {
        let record = Record {
            key: self.object.id,
            change,
        };
        self.write_context.write(&record);
        if record.change.is_watched() {
            self.notify(Event::Changed);
        }
        self.object
            .apply(record.change)
            .expect("the record was made for this state");
    }

    /// Writes an entry and applies it. `encode` appends its fields, in `len` bytes. The caller sets the key's timer.
    #[inline]
    pub(crate) fn append(&mut self, id: EntryId, len: usize, encode: impl FnOnce(&mut Vec<u8>)) {
        let head = EntryHead {
            key: self.object.id,
            ordinal: self.object.locator().live().end(),
            id,
        };
        let writer = &self.write_context.context.storage.writer;
        let location = *self
            .write_context
            .predicted_location
            .get_or_insert_with(|| writer.predict_location());
        let frame_bytes = self.write_context.batch.push_entry(head, len, encode);
        self.object.append(id, location, frame_bytes);
    }

    #[inline]
    pub(crate) fn notify(&self, event: Event<'_>) {
        self.write_context.keyspace().shards[self.shard]
            .waiters
            .notify(self.object.key(), event);
    }

    #[inline]
    pub(crate) fn set_timer(&mut self) {
        let due_ms = self.object.compute_due_ms(self.write_context.now_ms);
        self.write_context.keyspace().timers.schedule_if_earlier(
            self.object,
            due_ms,
            self.write_context.now_ms,
        );
    }
}
