//! `penstock top`: its arguments, and the signals that end it.

use std::io::{IsTerminal, stdout};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, ensure};
use penstock_tools::top::Dashboard;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::config::{Password, Period};

/// Watch a daemon's rates, latency and lagging groups
#[derive(clap::Parser)]
#[command(name = "top")]
pub struct Arguments {
    /// The daemon's metrics port
    #[arg(default_value = "127.0.0.1:9379", value_name = "HOST:PORT")]
    address: String,

    /// Time between updates
    #[arg(long, default_value = "1s", value_name = "DURATION")]
    interval: Period,

    /// File that holds the daemon's password or its metrics password; the default is PENSTOCK_REQUIREPASS
    #[arg(long, env = "PENSTOCK_REQUIREPASS_FILE", value_name = "FILE")]
    password_file: Option<PathBuf>,
}

fn read_password(arguments: &Arguments) -> Result<Option<Password>> {
    let Some(path) = &arguments.password_file else {
        return Ok(std::env::var("PENSTOCK_REQUIREPASS")
            .ok()
            .and_then(|text| text.parse().ok()));
    };
    Password::read_file(path)
        .map(Some)
        .with_context(|| format!("cannot use --password-file {}", path.display()))
}

pub fn run_top(arguments: Arguments) -> Result<()> {
    ensure!(
        stdout().is_terminal(),
        "top needs a terminal; a script can read /metrics instead"
    );
    let password = read_password(&arguments)?.map(|password| password.expose_secret().to_owned());
    let dashboard = Dashboard::connect(&arguments.address, password)?;
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    dashboard.run(arguments.interval.0, &stop)
}
