//! The limits on a request that no setting changes.

/// The maximum size of an inline command, as in Redis.
pub const MAX_INLINE_BYTES: usize = 64 << 10;
/// Until a client has authenticated, this bounds each of its requests and buffers.
pub const MAX_UNAUTHENTICATED_BYTES: usize = 16 << 10;
/// Enough for HELLO with all its options.
pub const MAX_UNAUTHENTICATED_ARGUMENTS: usize = 10;
