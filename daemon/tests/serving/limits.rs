//! Each limit gives a clear error or throttles the client, and affects no other client.

use std::io::Write;

use penstock_tests::Server;
use penstock_tests::polling::wait_until;

use crate::run_on_both_drivers;

#[test]
fn a_request_over_the_limit_is_refused_before_it_has_arrived() {
    let server = Server::start_with(&[("--max-request-size", "1kb")]);
    let mut client = server.connect();
    client.run(format!("ECHO {}", "x".repeat(900)));
    client.send_bytes(b"*2\r\n$4\r\nECHO\r\n$1024\r\n").unwrap();
    client.check_next_reply("contains max-request-size 1024");
    assert!(client.is_closed());
}

#[test]
fn a_transaction_over_the_limit_is_aborted_entirely() {
    let server = Server::start_with(&[("--max-multi-size", "1kb")]);
    let mut client = server.connect();
    let add = format!("XADD s * f {}", "x".repeat(600));
    client.check("WATCH a b c d e", "contains max-multi-size");
    client.run("MULTI");
    client.check(add.as_str(), "+QUEUED");
    client.check(add.as_str(), "contains max-multi-size");
    client.check("EXEC", "-EXECABORT...");
    client.check("EXISTS s", ":0");
}

#[test]
fn a_client_over_the_limit_gets_an_error_and_is_accepted_once_another_disconnects() {
    run_on_both_drivers(&[("--maxclients", "1")], |server| {
        let mut first = server.connect();
        first.run("PING");
        server
            .connect()
            .check_next_reply("-ERR max number of clients reached");
        drop(first);
        let is_served = || {
            server
                .connect()
                .call("PING")
                .is_ok_and(|reply| reply.to_string() == "+PONG")
        };
        assert!(wait_until(|| is_served().then_some(())).is_some());
    });
}

#[test]
fn a_writer_far_ahead_of_its_reading_is_paused_and_loses_nothing() {
    const REQUESTS: usize = 3000;
    run_on_both_drivers(&[("--max-client-buffer", "64kb")], |server| {
        let mut client = server.connect();
        let padding = "x".repeat(8000);
        let mut socket = client.socket().try_clone().unwrap();
        std::thread::scope(|scope| {
            let request = |n| format!("*2\r\n$4\r\nECHO\r\n$8004\r\n{n:04}{padding}\r\n");
            scope.spawn(move || {
                (0..REQUESTS).for_each(|n| socket.write_all(request(n).as_bytes()).unwrap())
            });
            std::thread::sleep(std::time::Duration::from_millis(200));
            for n in 0..REQUESTS {
                assert!(
                    client
                        .receive()
                        .unwrap()
                        .text()
                        .starts_with(&format!("{n:04}x"))
                );
            }
        });
    });
}
