//! A client may write a whole pipeline before it reads any reply.

use penstock_tests::{Command, Server};

use super::{MIB, build_add, count_stored_adds, is_refusal};

/// More than the sockets and the server's read-ahead take, in both directions.
const ECHO_COUNT: usize = 1200;
const ECHO_BYTES: usize = 60_000;

#[test]
fn a_pipeline_written_before_any_read_gets_every_reply_and_runs_once() {
    let server = Server::start();
    let mut client = server.connect();
    let pair = [
        Command::from("ECHO").arg(vec![b'e'; ECHO_BYTES]).encode(),
        build_add("s", 1).encode(),
    ]
    .concat();
    client.send_bytes(&pair.repeat(ECHO_COUNT)).unwrap();
    for _ in 0..ECHO_COUNT {
        assert_eq!(client.receive().unwrap().text().len(), ECHO_BYTES);
        assert_eq!(count_stored_adds(&mut client, 1, ""), 1);
    }
    assert_eq!(client.run("XLEN s").integer(), ECHO_COUNT as i64);
}

#[test]
fn requests_behind_a_blocked_read_run_when_it_ends() {
    const ADD_COUNT: usize = 400;
    let server = Server::start();
    let mut client = server.connect();
    client.send("XREAD BLOCK 0 STREAMS signal 0").unwrap();
    client
        .send_bytes(&build_add("s", 100_000).encode().repeat(ADD_COUNT))
        .unwrap();
    server.connect().run("XADD signal 1 f v");
    assert_eq!(client.receive().unwrap().streams().len(), 1);
    assert_eq!(count_stored_adds(&mut client, ADD_COUNT, ""), ADD_COUNT);
    assert_eq!(client.run("XLEN s").integer(), ADD_COUNT as i64);
}

#[test]
fn past_a_limit_each_request_of_a_pipeline_runs_or_is_refused_and_the_connection_stays_usable() {
    for setting in ["max-client-buffer", "client-memory"] {
        let server = Server::start_with(&[(&format!("--{setting}"), "4MiB")]);
        let mut client = server.connect();
        let pair = [
            Command::from("ECHO").arg(vec![b'e'; ECHO_BYTES]).encode(),
            build_add("s", 1).encode(),
        ]
        .concat();
        client.send_bytes(&pair.repeat(ECHO_COUNT)).unwrap();
        let mut stored_count = 0;
        for _ in 0..ECHO_COUNT {
            let echo = client.receive().unwrap();
            assert!(is_refusal(&echo, "OOM", setting) || echo.text().len() == ECHO_BYTES);
            stored_count += count_stored_adds(&mut client, 1, setting);
        }
        assert!(
            (1..ECHO_COUNT).contains(&stored_count),
            "{stored_count} adds were stored"
        );
        assert_eq!(client.run("XLEN s").integer(), stored_count as i64);
    }
}

#[test]
fn commands_that_follow_a_refused_multi_do_not_run_by_themselves() {
    let server = Server::start_with(&[("--max-client-buffer", "1MiB")]);
    let mut client = server.connect();
    client.send("XREAD BLOCK 0 STREAMS signal 0").unwrap();
    client.send("MULTI").unwrap();
    // The write returns only once the server has started to discard.
    client.send(build_add("s", 48 * MIB)).unwrap();
    server.connect().run("XADD signal 1 f v");
    assert_eq!(client.receive().unwrap().streams().len(), 1);
    assert_eq!(count_stored_adds(&mut client, 2, "max-client-buffer"), 0);
    client.check("XADD s * f v", "+QUEUED");
    client.check("EXEC", "-EXECABORT...");
    client.check("EXISTS s", ":0");
}
