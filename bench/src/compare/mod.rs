//! `penstock-bench compare`: a matrix of loads on several servers, judged against targets.

mod embedded;
mod redis_py;
mod results;
mod rounds;
mod row_result;
mod rows;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Args, ValueEnum, value_parser};

use self::results::Results;
use self::rounds::Rounds;
use self::rows::{Load, Row, TARGETS, WIDE};
use crate::report::{self, Machine};
use crate::server::{Launcher, ServerKind};

const SETS: [(&str, &[Row]); 2] = [("targets", TARGETS), ("wide", WIDE)];

#[derive(Args)]
pub struct Compare {
    /// Rows or sets of rows, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "targets,wide", value_parser = create_row_parser())]
    rows: Vec<String>,
    /// Servers, separated by commas [default: all that are installed]
    #[arg(long, value_delimiter = ',', value_enum)]
    servers: Vec<ServerKind>,
    /// Rounds to take the median of
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// Seconds that each server is measured in each round
    #[arg(long, default_value = "0.4", value_parser = crate::parse_seconds)]
    duration: Duration,
    /// Also write results.md, results.json and SVG charts into this directory
    #[arg(long, value_name = "DIRECTORY")]
    out: Option<PathBuf>,
    /// The Python that has redis-py
    #[arg(long, value_name = "PATH", default_value = "python3")]
    python: PathBuf,
    #[command(flatten)]
    launcher: Launcher,
}

impl Compare {
    pub fn execute(&self) -> Result<()> {
        if let Some(directory) = &self.out {
            fs::create_dir_all(directory)
                .with_context(|| format!("cannot create {}", directory.display()))?;
        }
        let mut left_out = Vec::new();
        let servers = self.select_servers(&mut left_out);
        ensure!(
            !servers.is_empty(),
            "no server is installed: {}",
            left_out.join("; ")
        );
        let machine = Machine::describe(&self.launcher, &servers)?;
        let rows = self.select_rows(&servers, &mut left_out);
        let progress = report::create_progress_bar()?;
        let mut outcomes = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            progress.set_prefix(format!("{}/{} {},", index + 1, rows.len(), row.name));
            let rounds = Rounds {
                launcher: &self.launcher,
                python: &self.python,
                round_count: self.rounds,
                duration: self.duration,
                row,
                progress: &progress,
            };
            outcomes.push(rounds.run(&servers)?);
        }
        drop(progress);
        let round_seconds = self.duration.as_secs_f64();
        let results = Results {
            machine,
            servers,
            rounds: self.rounds,
            round_seconds,
            outcomes,
            left_out,
        };
        report::print_results(&results)?;
        self.out
            .iter()
            .try_for_each(|directory| results.write(directory))?;
        let failures = results.list_failures().count();
        ensure!(failures == 0, "{failures} of the runs failed");
        Ok(())
    }

    fn select_servers(&self, left_out: &mut Vec<String>) -> Vec<ServerKind> {
        let mut servers = ServerKind::value_variants().to_vec();
        servers.retain(|&server| match self.servers[..] {
            [] => check_availability(server.title(), self.launcher.read_version(server), left_out),
            _ => self.servers.contains(&server),
        });
        servers
    }

    fn select_rows(&self, servers: &[ServerKind], left_out: &mut Vec<String>) -> Vec<&'static Row> {
        let is_named = |name| self.rows.iter().any(|named| named == name);
        let named = SETS.iter().flat_map(|&(set, rows)| {
            rows.iter()
                .filter(move |row| is_named(set) || is_named(row.name))
        });
        let check_requirements = |row: &Row| {
            ensure!(
                servers.iter().any(|&server| row.supports(server)),
                "none of these servers has its commands"
            );
            match row.load {
                Load::RedisPy => redis_py::ensure_installed(&self.python),
                _ => Ok(()),
            }
        };
        named
            .filter(|row| check_availability(row.name, check_requirements(row), left_out))
            .collect()
    }
}

fn check_availability<T>(name: &str, probe: Result<T>, left_out: &mut Vec<String>) -> bool {
    probe
        .inspect_err(|reason| left_out.push(format!("{name}: {reason:#}")))
        .is_ok()
}

fn create_row_parser() -> PossibleValuesParser {
    PossibleValuesParser::new(SETS.into_iter().flat_map(|(set, rows)| {
        let set = PossibleValue::new(set).help(format!("The next {} rows", rows.len()));
        [set].into_iter().chain(
            rows.iter()
                .map(|row| PossibleValue::new(row.name).help(row.title)),
        )
    }))
}
