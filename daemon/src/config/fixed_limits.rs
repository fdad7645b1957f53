//! The limits that no setting changes.

/// The number of databases, as in Redis.
pub const DATABASE_COUNT: u8 = 16;
