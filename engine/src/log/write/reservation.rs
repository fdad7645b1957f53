//! Making sure, before a transaction changes anything, that the files have room for its batch.
//!
//! Each file has allocated headroom past its end, which a background thread renews. A small batch fits in there and
//! takes no lock. A larger one reserves its bytes under the log's mutex. Files grow with that mutex released.

use std::sync::atomic::Ordering;

use super::Writer;
use super::buffer::WriteBuffer;
use super::segment_writer::LogKind;
use crate::error::{Error, RequestError, Result};
use crate::limits::{
    SEGMENT_MAP_BYTES, SEGMENT_MAP_MARGIN_BYTES, SEGMENT_OVERRUN_BYTES, TRANSACTION_BYTES,
};

/// The room that one transaction has reserved. Dropping it gives the room back.
pub struct Reservation<'a> {
    writer: &'a Writer,
    /// In the log and in the journal.
    reserved_bytes: [u64; 2],
}

/// What a batch needs room for.
#[derive(Debug, Clone, Copy)]
pub struct SpaceRequest {
    /// The size that the batch will reach.
    pub total_bytes: u64,
    /// How much of that may go to the journal, and otherwise goes to the log too.
    pub journal_bytes: u64,
    /// It adds new data, which a full disk refuses.
    pub adds_data: bool,
    /// Whether this thread may wait for a file to grow.
    pub may_allocate: bool,
}

impl<'a> Reservation<'a> {
    pub fn new(writer: &'a Writer) -> Self {
        Self {
            writer,
            reserved_bytes: [0; 2],
        }
    }

    /// Fails with [`Error::WouldBlock`] if a file must grow and `request.may_allocate` is false.
    #[inline]
    pub fn extend(&mut self, request: SpaceRequest) -> Result<()> {
        let space = &self.writer.space;
        if space.is_full() {
            if request.adds_data {
                return Err(Error::DiskFull);
            }
        } else if request.total_bytes < space.sizes.unreserved_batch()
            && !self.writer.is_short_of_room.load(Ordering::Relaxed)
        {
            return Ok(());
        }
        self.reserve(request)
    }

    /// Gives the room back, in the same step that stages the batch.
    #[inline]
    pub(super) fn release(&mut self, buffer: &mut WriteBuffer) {
        self.set_bytes(buffer, [0; 2]);
    }

    #[cold]
    fn reserve(&mut self, request: SpaceRequest) -> Result<()> {
        let writer = self.writer;
        if request.total_bytes > TRANSACTION_BYTES {
            return Err(RequestError::TooLarge.into());
        }
        let previous_bytes = self.reserved_bytes;
        // Rounded up, so that a batch which grows in small steps takes the mutex for few of them.
        let round_up = |bytes: u64| bytes.next_multiple_of(writer.space.sizes.unreserved_batch());
        let new_bytes = [
            round_up(request.total_bytes).max(previous_bytes[0]),
            round_up(request.journal_bytes).max(previous_bytes[1]),
        ];
        if new_bytes == previous_bytes {
            return Ok(());
        }
        let log_kinds = if request.journal_bytes == 0 {
            &[LogKind::Log][..]
        } else {
            &LogKind::BOTH
        };
        let map_margin = if request.adds_data {
            SEGMENT_OVERRUN_BYTES
        } else {
            SEGMENT_MAP_MARGIN_BYTES
        };
        let (log_end, has_room) = writer.with_buffer(|buffer| {
            self.set_bytes(buffer, new_bytes);
            let log_end = buffer.log.frames.end() + buffer.count_unplaced_bytes(LogKind::Log);
            (
                log_end,
                log_kinds
                    .iter()
                    .all(|&log_kind| buffer.plan_allocation(log_kind, 0).is_none()),
            )
        });
        let outcome = match (has_room, request.may_allocate) {
            _ if log_end > SEGMENT_MAP_BYTES - map_margin => Err(RequestError::TooLarge.into()),
            (true, _) => Ok(()),
            (false, false) => Err(Error::WouldBlock),
            (false, true) => log_kinds
                .iter()
                .try_for_each(|&log_kind| writer.allocate(log_kind, 0, !request.adds_data)),
        };
        outcome.inspect_err(|_| writer.with_buffer(|buffer| self.set_bytes(buffer, previous_bytes)))
    }

    #[inline]
    fn set_bytes(&mut self, buffer: &mut WriteBuffer, new_bytes: [u64; 2]) {
        for (index, bytes) in new_bytes.into_iter().enumerate() {
            buffer.reserved_bytes[index] =
                buffer.reserved_bytes[index] - self.reserved_bytes[index] + bytes;
        }
        self.reserved_bytes = new_bytes;
    }
}

impl Drop for Reservation<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.reserved_bytes != [0; 2] {
            let writer = self.writer;
            writer.with_buffer(|buffer| self.release(buffer));
        }
    }
}

impl Writer {
    /// Gives both files their headroom, which recovery has truncated or a full disk has denied, and then restores the
    /// ballast. In that order, because small records count on the headroom whenever the disk is not full.
    pub fn restore_space(&self, checkpoint_bytes: u64) -> Result<()> {
        LogKind::BOTH
            .into_iter()
            .try_for_each(|log_kind| self.allocate(log_kind, 0, true))?;
        Ok(self.space.restore(checkpoint_bytes)?)
    }

    /// Allocates ahead in both files, so that transactions need not. On a full disk it leaves the space to them.
    pub fn renew_headroom(&self) -> Result<()> {
        if !self.space.is_full() {
            let lead_bytes = self.space.sizes.allocation_lead();
            LogKind::BOTH
                .into_iter()
                .try_for_each(|log_kind| self.allocate(log_kind, lead_bytes, false))?;
        }
        // After a failure the flag stays set, so that the next attempt waits for the thread's regular round.
        self.is_renewal_requested.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Grows one file until it has its headroom and `lead_bytes` past all that is staged or reserved.
    ///
    /// A lack of space frees the ballast. If `may_use_ballast`, the allocation is then tried once more.
    pub(super) fn allocate(
        &self,
        log_kind: LogKind,
        lead_bytes: u64,
        may_use_ballast: bool,
    ) -> Result<()> {
        // The second pass is for the preallocated segment.
        for _ in 0..2 {
            let Some(allocation) =
                self.with_buffer(|buffer| buffer.plan_allocation(log_kind, lead_bytes))
            else {
                break;
            };
            let run = || {
                allocation
                    .run()
                    .map_err(|error| self.space.classify_io_error(error))
            };
            run().or_else(|error| if may_use_ballast { run() } else { Err(error) })?;
            self.with_buffer(|buffer| {
                buffer
                    .segment_writer(log_kind)
                    .record_allocation(&allocation)
            });
        }
        Ok(())
    }
}
