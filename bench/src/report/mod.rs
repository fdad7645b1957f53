//! Shows results: progress, Markdown tables, JSON and SVG charts.

pub mod chart;
mod machine;
mod table;

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

pub use machine::Machine;
pub use table::{Table, format_number, format_ratio, format_verdict};

/// A line on standard error, if that is a terminal. The driver counts the entries.
pub fn create_progress_bar() -> Result<ProgressBar> {
    let style =
        ProgressStyle::with_template("{spinner} {elapsed} {prefix} {msg} {human_pos} entries")?;
    let progress = ProgressBar::no_length()
        .with_style(style)
        .with_finish(indicatif::ProgressFinish::AndClear);
    progress.enable_steady_tick(Duration::from_millis(250));
    Ok(progress)
}

/// A reader that has gone, such as `head`, is an error rather than a panic.
pub fn print_results(results: impl Display) -> Result<()> {
    write!(io::stdout(), "{results}").context("cannot print the results")
}

pub fn write(path: &Path, contents: &str) -> Result<()> {
    fs::write(path, contents).with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_json(path: &Path, results: &impl Serialize) -> Result<()> {
    write(path, &(serde_json::to_string_pretty(results)? + "\n"))
}
