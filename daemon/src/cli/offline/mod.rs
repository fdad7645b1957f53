//! `penstock check`, `repair`, `backup` and `restore`: the commands that work on a data directory rather than serve it.

mod print;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Subcommand;
use indicatif::{BinaryBytes, ProgressBar, ProgressFinish, ProgressStyle};
use penstock_engine::offline::{self, Backup, OfflineError, Progress, Step};
use penstock_engine::{Error, OpenError};

/// Exit codes for findings. 1 means that the command failed, and 2 that its arguments were invalid.
const EXIT_RECOVERABLE_CORRUPTION: u8 = 3;
const EXIT_CORRUPTION_OR_LOSS: u8 = 4;

#[derive(Subcommand)]
pub enum OfflineCommand {
    /// Verify every byte of a data directory that is not in use, and show what it holds
    #[command(
        after_help = "Exits with 0 if the directory is sound, 3 if its damage is harmless, 4 if it needs repair."
    )]
    Check {
        /// The data directory; it is only read
        directory: PathBuf,
        /// How many keys to list, largest first
        #[arg(long, default_value_t = 20)]
        keys: usize,
    },
    /// Salvage a damaged data directory into a new one, and report what was lost
    #[command(
        after_help = "Exits with 0 if nothing was lost, 4 if the new directory lacks something or may."
    )]
    Repair {
        /// The damaged directory; it is only read
        directory: PathBuf,
        /// The new directory; it must not exist
        destination: PathBuf,
    },
    /// Copy a data directory, even while a daemon serves it, with every write confirmed so far
    #[command(
        after_help = "Exits with 0 once the copy is verified and synced, 4 if the source is damaged."
    )]
    Backup {
        /// The data directory; it is only read
        directory: PathBuf,
        /// The new directory; it must not exist
        destination: PathBuf,
    },
    /// Copy a backup to a new data directory for the daemon to serve, leaving the backup as it is
    #[command(
        after_help = "Exits with 0 once the copy is verified and synced, 4 if the backup is damaged."
    )]
    Restore {
        /// The backup; it is only read
        backup: PathBuf,
        /// The new data directory; it must not exist, or be empty
        destination: PathBuf,
    },
}

pub fn run_command(command: OfflineCommand) -> Result<ExitCode> {
    let mut output = Vec::new();
    let exit_code;
    match command {
        OfflineCommand::Check { directory, keys } => {
            let report = offline::check(directory, create_progress_bar()).map_err(add_remedy)?;
            print::write_keys(&mut output, &report, keys)?;
            print::write_findings(&mut output, &report)?;
            let summary;
            (exit_code, summary) = match (report.is_servable(), report.damage.is_empty()) {
                (true, true) => (0, "The directory is sound."),
                (true, false) => (
                    EXIT_RECOVERABLE_CORRUPTION,
                    "The damage is harmless: the daemon rebuilds or ignores those bytes.",
                ),
                (false, _) => (
                    EXIT_CORRUPTION_OR_LOSS,
                    "The directory is damaged: restore a backup, or run `penstock repair`.",
                ),
            };
            writeln!(output, "{summary}")?;
        }
        OfflineCommand::Repair {
            directory,
            destination,
        } => {
            let report = offline::repair(directory, &destination, create_progress_bar())
                .map_err(add_remedy)?;
            print::write_keys(&mut output, &report, 0)?;
            print::write_findings(&mut output, &report)?;
            let summary;
            (exit_code, summary) = match (report.is_lossless(), report.possible_losses.is_empty()) {
                (true, _) => (0, "Nothing was lost."),
                (false, true) => (EXIT_CORRUPTION_OR_LOSS, "Nothing else was lost."),
                (false, false) => (
                    EXIT_CORRUPTION_OR_LOSS,
                    "More may be lost, as the `unknown` lines say.",
                ),
            };
            writeln!(output, "Repaired into {}. {summary}", destination.display())?;
        }
        OfflineCommand::Backup {
            directory,
            destination,
        } => {
            let result = offline::backup(directory, &destination, create_progress_bar());
            let advice = "no backup was made: stop the daemon, and run `penstock check`";
            exit_code = report_copy(&mut output, result, &destination, "Copied", advice)?;
        }
        OfflineCommand::Restore {
            backup,
            destination,
        } => {
            let result = offline::restore(backup, &destination, create_progress_bar());
            let advice =
                "nothing was restored: use another backup, or run `penstock repair` on this one";
            exit_code = report_copy(&mut output, result, &destination, "Restored", advice)?;
        }
    }
    // A reader that closes the pipe early, as `head` does, must not change the exit code.
    match io::stdout().write_all(&output) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(exit_code.into()),
    }
}

/// Describes the outcome of a backup or a restore, and returns the exit code. `advice` is for a corrupt source.
fn report_copy(
    output: &mut Vec<u8>,
    result: Result<Backup, OfflineError>,
    destination: &Path,
    verb: &str,
    advice: &str,
) -> Result<u8> {
    if let Err(OfflineError::DataDirectory(OpenError::Failed(Error::Corrupt(corruption)))) = &result
    {
        eprintln!("error: {corruption}; {advice}");
        return Ok(EXIT_CORRUPTION_OR_LOSS);
    }
    let Backup {
        commit,
        keys,
        bytes,
    } = result.map_err(add_remedy)?;
    let size = BinaryBytes(bytes);
    writeln!(
        output,
        "{verb} to {}. Keys: {keys}, size: {size}, last commit: {commit}",
        destination.display()
    )?;
    Ok(0)
}

/// Returns a callback that draws on standard error, if that is a terminal, and clears its line when it is dropped.
fn create_progress_bar() -> impl FnMut(Progress) {
    let style = ProgressStyle::with_template(
        "{msg:16} {wide_bar} {binary_bytes}/{binary_total_bytes}, {eta} left",
    );
    let bar = ProgressBar::new(0)
        .with_style(style.expect("a valid template"))
        .with_finish(ProgressFinish::AndClear);
    move |Progress { step, done, total }| {
        if done == 0 {
            bar.reset();
        }
        bar.set_length(total);
        bar.set_position(done);
        bar.set_message(match step {
            Step::Commits => "finding commits",
            Step::Keys => "reading keys",
            Step::Entries => "reading entries",
            Step::Copy => "copying",
            _ => "working",
        });
    }
}

fn add_remedy(error: OfflineError) -> anyhow::Error {
    let remedy = match &error {
        OfflineError::NoData(_) => "name the directory that the daemon has as --dir",
        OfflineError::Exists(_) | OfflineError::Inside(_) => "name another destination",
        OfflineError::Changing(_) => {
            "upgrade the daemon, or use the `penstock backup` of its own release"
        }
        OfflineError::DataDirectory(OpenError::InUse(_)) => {
            "stop the daemon, or work on a copy made by `penstock backup`"
        }
        OfflineError::DataDirectory(OpenError::UnknownVersion { .. }) => {
            "run the version that wrote it, or a later one"
        }
        _ => return error.into(),
    };
    anyhow!("{error}; {remedy}")
}
