//! The data types. Each is one directory: its state, the records that change it, and its operations.
//!
//! State changes only by applying a record, with the same function live and in recovery. Records hold effects, never
//! commands, so applying one needs no clock and reads no entry.

pub mod data_type;
pub mod kind;
pub mod message_store;
pub mod order;
pub mod record;
pub mod stream;
pub mod value;

pub use data_type::InvalidRecord;
