//! Whether an operation may wait and, if it may not, what it would have waited for.

use std::cell::Cell;

use super::fetch::Fetch;
use crate::error::{Error, Result};
use crate::limits::NON_BLOCKING_STEPS;

/// Why an operation gave up, having changed nothing.
pub enum StallReason {
    /// It needs bytes that are not in memory.
    Cold(Box<Fetch>),
    /// It has too much to do for a thread that serves others too.
    Long,
    /// The disk is behind the writers.
    WriteStall,
    /// It needs a further lock, which must be taken in order with the others.
    Lock(usize),
}

#[derive(Default)]
pub struct BlockingPolicy {
    may_block: Cell<bool>,
    steps: Cell<u64>,
    stall: Cell<Option<StallReason>>,
    stalled: Cell<bool>,
}

impl BlockingPolicy {
    /// From now on, the operation waits for whatever it needs.
    pub fn allow_blocking(&self) {
        self.may_block.set(true);
    }

    /// Returns whether it was.
    pub fn set_may_block(&self, may_block: bool) -> bool {
        self.may_block.replace(may_block)
    }

    pub fn may_block(&self) -> bool {
        self.may_block.get()
    }

    pub fn is_stalled(&self) -> bool {
        self.stalled.get()
    }

    /// Gives up, remembering the first reason.
    pub fn stall(&self, stall: StallReason) -> Error {
        if !self.stalled.replace(true) {
            self.stall.set(Some(stall));
        }
        Error::WouldBlock
    }

    pub fn take_stall(&self) -> Option<StallReason> {
        self.stalled.set(false);
        self.stall.take()
    }

    /// Accounts for visiting `steps` entries.
    #[inline]
    pub fn charge_steps(&self, steps: u64) -> Result<()> {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() > NON_BLOCKING_STEPS && !self.may_block() {
            Err(self.stall(StallReason::Long))
        } else {
            Ok(())
        }
    }

    /// Accounts for checking an entry of this size.
    #[inline]
    pub fn charge_entry(&self, bytes: usize) -> Result<()> {
        self.charge_steps(1 + bytes as u64 / 1024)
    }

    pub(super) fn fetch(&self, fetch: Fetch) -> Result<()> {
        if self.may_block() {
            fetch.run()
        } else {
            Err(self.stall(StallReason::Cold(Box::new(fetch))))
        }
    }
}
