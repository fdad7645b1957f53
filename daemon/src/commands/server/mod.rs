//! Commands about the daemon itself.

pub mod config;
pub mod control;
pub mod info;
pub mod introspect;
pub mod replication;
pub mod slowlog;
pub mod table;
