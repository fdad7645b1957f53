//! Stores of message groups.

mod data_type;
pub mod operations;
pub mod records;
pub mod state;
