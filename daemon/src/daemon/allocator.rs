//! Makes the C allocator return large buffers to the kernel.

/// Sets the size from which glibc gives a buffer its own mapping, which it unmaps when the buffer is freed.
///
/// By default, glibc raises that size to the largest buffer freed so far, and each thread may then keep 64 MiB that
/// one checkpoint or one large request needed. See mallopt(3), which is to be called before any thread starts.
pub fn set_mmap_threshold() {
    #[cfg(target_env = "gnu")]
    {
        /// Above the buffers that busy connections and commits reuse.
        const MMAP_THRESHOLD_BYTES: libc::c_int = 4 << 20;

        for (parameter, bytes) in [
            (libc::M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES),
            (libc::M_TRIM_THRESHOLD, 2 * MMAP_THRESHOLD_BYTES),
        ] {
            // SAFETY: mallopt takes two integers, and changes only when the allocator asks the kernel for memory.
            #[allow(unsafe_code, reason = "no safe wrapper has mallopt")]
            unsafe {
                libc::mallopt(parameter, bytes)
            };
        }
    }
}
