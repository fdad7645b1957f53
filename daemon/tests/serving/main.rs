//! Tests of the real binary: its settings, access control, limits and metrics port.

mod config;
mod http;
mod limits;
mod monitoring;
mod password;
mod reload;
mod startup;
mod transports;

use penstock_tests::Server;

/// Runs a test on a daemon with each driver. `auto` is io_uring wherever the kernel allows it.
fn run_on_both_drivers(flags: &[(&str, &str)], test: impl Fn(&Server)) {
    for driver in ["auto", "epoll"] {
        test(&Server::start_with(
            &[flags, &[("--driver", driver)]].concat(),
        ));
    }
}

fn get_startup_error(flags: &[(&str, &str)]) -> String {
    Server::expect_startup_failure(tempfile::tempdir().unwrap().path(), flags)
}
