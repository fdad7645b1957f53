//! A load generator for stream servers that speak RESP, and the benchmarks built on it.
//!
//! [`run`], [`compare`], [`commands`] and [`scale`] are the subcommands. They start a [`server`],
//! put a [`load`] on it over [`resp`], and [`report`] what they find.

mod commands;
mod compare;
mod interrupt;
mod load;
mod report;
mod resp;
mod run;
mod scale;
mod server;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Measures stream servers that speak RESP, and checks that what it reads is what it wrote
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Put one load on one server
    Run(run::Run),
    /// Run a matrix of loads on Penstock, Redis and Valkey, alternately
    Compare(compare::Compare),
    /// Time each stream command beside Redis, on a small stream and on a large one
    Commands(commands::Commands),
    /// Measure memory, disk use and restart time with much data
    Scale(scale::Scale),
}

fn main() -> ExitCode {
    match execute(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<()> {
    interrupt::install_handlers()?;
    // For thousands of connections. The servers that are started here inherit it.
    let files = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: files.maximum,
            ..files
        },
    )?;
    match command {
        Command::Run(run) => run.execute(),
        Command::Compare(compare) => compare.execute(),
        Command::Commands(commands) => commands.execute(),
        Command::Scale(scale) => scale.execute(),
    }
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse()?;
    ensure!(
        (0.01..=86_400.0).contains(&seconds),
        "must be from 0.01 to 86400"
    );
    Ok(Duration::from_secs_f64(seconds))
}
