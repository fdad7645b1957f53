//! Parses the command line. Without a subcommand, `penstock` runs the daemon.

mod copy;
mod offline;
mod serve;
mod top;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Command, CommandFactory, FromArgMatches, Subcommand};

use crate::config;

fn build_command() -> Command {
    offline::OfflineCommand::augment_subcommands(config::declare_settings(Command::new("penstock")))
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .subcommand(copy::Arguments::command())
        .subcommand(top::Arguments::command())
        .args_conflicts_with_subcommands(true)
}

pub fn run(arguments: Vec<OsString>) -> ExitCode {
    let arguments = match config::normalize_arguments(arguments) {
        Ok(arguments) => arguments,
        Err(error) => return report_error(&error),
    };
    let matches = build_command().get_matches_from(&arguments);
    let result = match matches.subcommand() {
        Some(("copy", matches)) => copy::Arguments::from_arg_matches(matches)
            .map_err(Into::into)
            .and_then(copy::run_copy),
        Some(("top", matches)) => top::Arguments::from_arg_matches(matches)
            .map_err(Into::into)
            .and_then(top::run_top),
        Some((name, _)) if offline::OfflineCommand::has_subcommand(name) => {
            match offline::OfflineCommand::from_arg_matches(&matches)
                .map_err(Into::into)
                .and_then(offline::run_command)
            {
                Ok(exit_code) => return exit_code,
                Err(error) => Err(error),
            }
        }
        _ => config::resolve_settings(&matches, &arguments).and_then(serve::run_daemon),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => report_error(&error),
    }
}

fn report_error(error: &anyhow::Error) -> ExitCode {
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
