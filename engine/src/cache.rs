//! Hints to the processor's cache.
//!
//! Following pointers for one key after another waits for each miss in turn. Asking for one step of every key's chain
//! before taking the next lets those waits overlap.

const LINE_BYTES: usize = 64;

/// Asks for `bytes` from `start` on, without waiting. Any address will do, and it never touches the disk.
#[inline]
pub fn prefetch_bytes(start: *const u8, bytes: usize) {
    let lead = start.addr() % LINE_BYTES;
    for offset in (0..lead + bytes).step_by(LINE_BYTES) {
        prefetch_line(start.wrapping_sub(lead).wrapping_add(offset));
    }
}

/// Asks for all of `value`, without waiting.
#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    prefetch_bytes(std::ptr::from_ref(value).cast(), size_of_val(value));
}

#[inline]
#[allow(unsafe_code)]
fn prefetch_line(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it faults on no address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast())
    };
    let _ = address;
}
