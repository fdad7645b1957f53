//! `penstock` without a subcommand: sets up logging to standard error, and runs the daemon.

use anyhow::Result;
use tracing::Level;

use crate::config::{LogFormat, LogLevel, Settings, check_variables};
use crate::daemon;

pub fn run_daemon(settings: Settings) -> Result<()> {
    let level = match settings.monitoring.log_level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let subscriber = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(level)
        .with_ansi(false)
        .with_target(false)
        // Reporting a closed standard error on standard error would panic.
        .log_internal_errors(false);
    match settings.monitoring.log_format {
        LogFormat::Text => subscriber.init(),
        LogFormat::Json => subscriber.json().flatten_event(true).init(),
    }
    for warning in check_variables(std::env::vars_os(), &settings)? {
        tracing::warn!("{warning}");
    }
    daemon::serve(settings)
}
