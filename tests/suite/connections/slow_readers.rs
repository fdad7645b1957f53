//! A client that reads nothing is disconnected only if it holds what others need.

use std::time::Duration;

use penstock_tests::polling::wait_until;
use penstock_tests::{Command, Server};

use super::{MIB, build_add, count_stored_adds};

#[test]
fn a_consumer_that_pauses_with_a_large_reply_on_its_way_gets_all_of_it() {
    let server = Server::start_with(&[("--stall-timeout", "50ms")]);
    let mut client = server.connect();
    client.run("XGROUP CREATE s g $ MKSTREAM");
    client
        .run_pipeline(vec![build_add("s", 100_000); 200])
        .unwrap();
    client.send("XREADGROUP GROUP g c STREAMS s >").unwrap();
    client.socket().peek(&mut [0]).unwrap();
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(client.receive().unwrap().streams()[0].1.len(), 200);
}

#[test]
fn a_client_that_reads_nothing_is_disconnected_once_its_memory_is_needed() {
    let server = Server::start_with(&[("--stall-timeout", "100ms"), ("--client-memory", "64MiB")]);
    let mut stalled = server.connect();
    stalled
        .send(Command::from("ECHO").arg(vec![b'e'; 24 * MIB]))
        .unwrap();
    stalled.socket().peek(&mut [0]).unwrap();
    let mut other = server.connect();
    let is_stored = wait_until(|| {
        other.send(build_add("s", 40 * MIB)).unwrap();
        (count_stored_adds(&mut other, 1, "client-memory") == 1).then_some(())
    });
    assert!(is_stored.is_some());
    assert_eq!(other.get_info_field("connected_clients"), 1);
    assert!(server.read_log().contains("stall-timeout"));
}
