//! What the connections of one thread have in common.

use std::sync::Arc;
use std::time::{Duration, Instant};

use penstock_engine::CommitNumber;

use crate::metrics::Meter;
use crate::server::Server;

/// The most memory that spare reply buffers may hold.
const SPARE_BYTES: usize = 4 << 20;
const NEW_BUFFER_BYTES: usize = 1 << 10;

pub struct Context {
    pub server: Arc<Server>,
    /// The clock, as last read.
    pub now: Instant,
    /// The latest commit that a command of this thread depends on.
    pub staged: CommitNumber,
    pub(crate) meter: Meter,
    spare_buffers: Vec<Vec<u8>>,
    spare_bytes: usize,
}

impl Context {
    pub fn new(server: Arc<Server>) -> Self {
        Self {
            now: Instant::now(),
            staged: CommitNumber::default(),
            meter: server.meters.create_meter(),
            spare_buffers: Vec::new(),
            spare_bytes: 0,
            server,
        }
    }

    /// Reads the clock, and returns the time since it was last read.
    #[inline]
    pub fn update_clock(&mut self) -> Duration {
        let before = std::mem::replace(&mut self.now, Instant::now());
        self.now - before
    }

    /// Connections borrow reply buffers, so that an idle one holds none.
    pub fn take_buffer(&mut self) -> Vec<u8> {
        let Some(buffer) = self.spare_buffers.pop() else {
            return Vec::with_capacity(NEW_BUFFER_BYTES);
        };
        self.spare_bytes -= buffer.capacity();
        buffer
    }

    pub fn recycle_buffer(&mut self, mut buffer: Vec<u8>) {
        if (NEW_BUFFER_BYTES..=SPARE_BYTES - self.spare_bytes).contains(&buffer.capacity()) {
            buffer.clear();
            self.spare_bytes += buffer.capacity();
            self.spare_buffers.push(buffer);
        }
    }
}
