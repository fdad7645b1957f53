//! The receive buffers that all sockets of a ring share. The kernel picks one when bytes arrive,
//! so an idle connection holds none.

#![allow(unsafe_code)]

use std::io;

use io_uring::IoUring;
use io_uring::types::BufRingEntry;
use memmap2::{MmapOptions, MmapRaw};

pub const GROUP: u16 = 0;
/// The kernel requires a power of two.
pub const COUNT: u16 = 128;
const BUFFER_BYTES: usize = 32 << 10;

pub struct BufferRing {
    entries: MmapRaw,
    buffers: MmapRaw,
    tail: u16,
}

impl BufferRing {
    /// # Safety
    ///
    /// The result must outlive every receive submitted to `ring`.
    pub unsafe fn register(ring: &IoUring) -> io::Result<Self> {
        let map = |each: usize| MmapOptions::new().len(usize::from(COUNT) * each).map_anon();
        let mut this = Self {
            entries: map(size_of::<BufRingEntry>())?.into(),
            buffers: map(BUFFER_BYTES)?.into(),
            tail: 0,
        };
        let address = this.entries.as_ptr() as u64;
        // SAFETY: the map is page-aligned, holds COUNT entries, and the caller keeps it alive.
        unsafe {
            ring.submitter()
                .register_buf_ring_with_flags(address, COUNT, GROUP, 0)?
        };
        (0..COUNT).for_each(|id| this.release_buffer(id));
        Ok(this)
    }

    /// # Safety
    ///
    /// A completion must have reported `length` bytes in buffer `id`, not given back since.
    pub unsafe fn get_filled_buffer(&self, id: u16, length: usize) -> &[u8] {
        // SAFETY: the kernel is done with the buffer, and giving it back ends this borrow.
        unsafe { std::slice::from_raw_parts(self.get_address(id), length) }
    }

    pub fn release_buffer(&mut self, id: u16) {
        let entries = self.entries.as_mut_ptr().cast::<BufRingEntry>();
        // SAFETY: the index is within the map. Only COUNT buffers exist and this one is not in
        // the ring, so the kernel has consumed the entry at the tail.
        let entry = unsafe { &mut *entries.add(usize::from(self.tail % COUNT)) };
        entry.set_addr(self.get_address(id) as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: `entries` is the start of the registered ring, filled in up to the new tail.
        unsafe { BufRingEntry::publish_tail(entries, self.tail) };
    }

    fn get_address(&self, id: u16) -> *const u8 {
        self.buffers
            .as_ptr()
            .wrapping_add(usize::from(id) * BUFFER_BYTES)
    }
}
