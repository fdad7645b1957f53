//! `kill -9` under load, again and again on one directory. After each restart, nothing that was
//! confirmed is lost, nothing is duplicated, and no transaction is half applied.

mod audit;
mod load;

use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use penstock_tests::polling::wait_until;
use penstock_tests::{Server, Stop};

use load::Load;

const ROUNDS: usize = 4;

fn run_crash_rounds(stop_signal: Stop, appendfsync: &str, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    // Small segments, so that kills also land in rollovers and checkpoints.
    let mut server =
        Server::start_with(&[("--appendfsync", appendfsync), ("--segment-size", "128kb")]);
    server
        .connect()
        .run("XGROUP CREATE jobs workers 0 MKSTREAM");
    let load = Load::default();
    for round in 0..ROUNDS {
        let iteration_count = rng.usize(5..40);
        let has_progressed = thread::scope(|scope| {
            let progress = load.start(scope, &server, round);
            let all_ran = || {
                progress
                    .iter()
                    .all(|done| done.load(Relaxed) >= iteration_count)
            };
            let has_progressed = wait_until(|| all_ran().then_some(()));
            server.stop(stop_signal);
            has_progressed
        });
        assert!(
            has_progressed.is_some(),
            "a client made no progress in round {round}"
        );
        server.resume();
        let mut client = server.connect();
        load.retry_unconfirmed(&mut client);
        audit::audit(&mut client, &load.confirmed());
    }
}

#[test]
fn kill_loses_nothing_with_appendfsync_always() {
    run_crash_rounds(Stop::Kill, "always", 1);
}

#[test]
fn kill_loses_nothing_with_appendfsync_everysec() {
    run_crash_rounds(Stop::Kill, "everysec", 2);
}

#[test]
fn kill_loses_nothing_with_appendfsync_no() {
    run_crash_rounds(Stop::Kill, "no", 3);
}

#[test]
fn sigterm_under_load_loses_nothing() {
    run_crash_rounds(Stop::Terminate, "always", 4);
}
