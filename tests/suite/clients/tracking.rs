//! Client-side caching.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread;

use penstock_tests::{Client, Reply, Server, transcript};

use super::connect_tracking;

#[test]
fn the_tracking_transcript_passes() {
    let failures = transcript::play(include_str!("tracking.txt"));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn noloop_also_hides_pipelined_writes() {
    let server = Server::start();
    let mut client = connect_tracking(&server, "BCAST NOLOOP");
    let replies = client
        .run_pipeline((0..200).map(|index| format!("XADD s{index} 1 f v")))
        .unwrap();
    assert!(replies.iter().all(|reply| reply.text() == "1-0"));
    client.check("PING", "+PONG");
}

/// Runs `command`, and clears `cached_length` at each push that precedes its reply.
fn run_with_cache(client: &mut Client, command: &str, cached_length: &mut Option<i64>) -> Reply {
    client.send(command).unwrap();
    loop {
        match client.receive().unwrap() {
            Reply::Push(_) => *cached_length = None,
            reply => return reply,
        }
    }
}

#[test]
fn a_cache_never_misses_a_write_that_was_confirmed_before_its_last_round_trip() {
    let server = Server::start_with(&[("--appendfsync", "no")]);
    let confirmed_length = AtomicI64::new(0);
    let is_finished = AtomicBool::new(false);
    let check_cache = |mut client: Client| {
        let mut cached_length = None;
        loop {
            let is_last_round = is_finished.load(Ordering::SeqCst);
            if cached_length.is_none() {
                cached_length =
                    Some(run_with_cache(&mut client, "XLEN s", &mut cached_length).integer());
            }
            let min_length = confirmed_length.load(Ordering::SeqCst);
            run_with_cache(&mut client, "PING", &mut cached_length);
            assert!(
                cached_length.is_none_or(|length| length >= min_length),
                "{cached_length:?} < {min_length}"
            );
            if is_last_round {
                return;
            }
        }
    };
    let readers: Vec<_> = (0..3).map(|_| connect_tracking(&server, "")).collect();
    let mut writer = server.connect();
    thread::scope(|scope| {
        for reader in readers {
            scope.spawn(|| check_cache(reader));
        }
        let written = (1..=1000).try_for_each(|length| {
            writer
                .call("XADD s * f v")
                .map(|_| confirmed_length.store(length, Ordering::SeqCst))
        });
        is_finished.store(true, Ordering::SeqCst);
        written.unwrap();
    });
}
