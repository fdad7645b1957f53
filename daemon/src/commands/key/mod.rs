//! Commands on keys, whatever they hold.

pub mod copy;
pub mod expiry;
pub mod keyspace;
pub mod single;
pub mod table;
