//! Commands that client libraries send with their default settings.
//!
//! `replies` and `tracking` also pass on Redis 8.8.

mod limits;
mod replies;
mod tracking;
mod unknown_commands;
mod wait_for_sync;

use penstock_tests::{Client, Server};

/// A RESP3 connection that has run `CLIENT TRACKING ON` with `options`.
fn connect_tracking(server: &Server, options: &str) -> Client {
    let mut client = server.connect();
    client.run("HELLO 3");
    client.run(format!("CLIENT TRACKING ON {options}"));
    client
}
