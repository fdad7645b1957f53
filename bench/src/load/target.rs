//! The server that a load runs against.

use std::net::SocketAddr;

use crate::server::Process;

#[derive(Clone, Copy)]
pub struct Target {
    pub address: SocketAddr,
    /// Known for a server that was started here.
    pub process: Option<Process>,
}
