//! Commands about connections.

pub mod admin;
pub mod connection;
pub mod hello;
pub mod identity;
pub mod modes;
pub mod table;
pub mod tracking;
