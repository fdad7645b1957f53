//! `penstock-bench commands`: each stream command, timed on a small stream and on a large one.

mod cases;
mod prepared_stream;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use serde::Serialize;
use serde_json::json;

use self::cases::{CASES, Case};
use self::prepared_stream::{PreparedStream, StreamSize};
use crate::interrupt;
use crate::load::median;
use crate::report::{self, Machine, Table, format_number, format_ratio, format_verdict};
use crate::server::{Fsync, Launcher, ServerKind};

/// A ratio of two growths rests on four medians. Between two copies of one server it nears this.
const GROWTH_NOISE: f64 = 1.3;

#[derive(Args)]
pub struct Commands {
    /// The server under test
    #[arg(long, value_enum, default_value = "penstock")]
    server: ServerKind,
    /// The server to compare it with
    #[arg(long, value_enum, default_value = "redis")]
    beside: ServerKind,
    /// Entries in the large stream
    #[arg(long, default_value_t = 10_000_000)]
    entries: u64,
    /// How many of them are pending
    #[arg(long, default_value_t = 1_000_000)]
    pending: u64,
    /// Entries in the small stream
    #[arg(long, default_value_t = 1000)]
    small_entries: u64,
    /// How many of them are pending
    #[arg(long, default_value_t = 500)]
    small_pending: u64,
    /// Samples to take the median of
    #[arg(long, default_value_t = 31, value_parser = value_parser!(u64).range(1..=100_000))]
    samples: u64,
    /// Requests in each sample, so that the round trip does not hide their cost
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u64).range(1..=512))]
    pipeline: u64,
    /// Time only commands whose title holds this text
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    only: String,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    launcher: Launcher,
}

/// Microseconds per command.
#[derive(Clone, Copy, Serialize)]
struct Times {
    small: f64,
    large: f64,
}

impl Times {
    fn growth(self) -> f64 {
        self.large / self.small
    }
}

#[derive(Serialize)]
struct Timing {
    command: &'static str,
    server: Times,
    beside: Times,
}

impl Commands {
    pub fn execute(&self) -> Result<()> {
        let small = StreamSize {
            entries: self.small_entries,
            pending: self.small_pending,
        };
        let large = StreamSize {
            entries: self.entries,
            pending: self.pending,
        };
        let requests = self.samples * self.pipeline;
        for size in [small, large] {
            ensure!(
                size.pending.min(size.entries.saturating_sub(size.pending)) >= requests,
                "each stream needs {requests} pending and {requests} unread entries (--samples times --pipeline)"
            );
        }
        let only = self.only.to_uppercase();
        let cases = Vec::from_iter(
            CASES
                .iter()
                .enumerate()
                .filter(|(_, case)| case.title.to_uppercase().contains(&only)),
        );
        ensure!(
            !cases.is_empty(),
            "no command's title holds {:?}",
            self.only
        );
        let machine = Machine::describe(&self.launcher, &[self.server, self.beside])?;
        let prepare_stream = |server, size| {
            PreparedStream::new(self.launcher.start(server, Fsync::Always)?, size, requests)
        };
        let mut streams = [
            prepare_stream(self.server, small)?,
            prepare_stream(self.server, large)?,
            prepare_stream(self.beside, small)?,
            prepare_stream(self.beside, large)?,
        ];
        let progress = report::create_progress_bar()?;
        streams
            .iter_mut()
            .try_for_each(|stream| stream.prepare_case(0, &progress))?;
        // The server under test comes last, since a kernel may drop file pages that lie unread for a minute.
        streams
            .iter_mut()
            .rev()
            .try_for_each(PreparedStream::warm_up)?;
        let mut timings = Vec::new();
        for (index, case) in cases {
            progress.set_message(format!("{}:", case.title));
            streams
                .iter_mut()
                .try_for_each(|stream| stream.prepare_case(index, &progress))?;
            timings.push(self.time_case(case, &mut streams).context(case.title)?);
        }
        drop(progress);
        report::print_results(format!(
            "Microseconds per command, in pipelines of {}; medians of {}.\n",
            self.pipeline, self.samples
        ))?;
        for (name, size) in [("Small", small), ("Large", large)] {
            report::print_results(format!(
                "{name} is {} entries, {} of them pending.\n",
                size.entries, size.pending
            ))?;
        }
        report::print_results(format!(
            "Growth may be {GROWTH_NOISE} times the other server's, for noise.\n"
        ))?;
        report::print_results(format!("\n{}\n{machine}", self.build_table(&timings)))?;
        let results = json!({
            "machine": machine, "server": self.server, "beside": self.beside,
            "small": small, "large": large, "microseconds": timings,
        });
        self.json
            .iter()
            .try_for_each(|path| report::write_json(path, &results))
    }

    /// Samples the streams alternately.
    fn time_case(&self, case: &Case, streams: &mut [PreparedStream; 4]) -> Result<Timing> {
        let mut samples = [const { Vec::new() }; 4];
        for first in (0..self.samples).map(|sample| sample * self.pipeline) {
            for (stream, samples) in streams.iter_mut().zip(&mut samples) {
                samples.push(stream.measure_sample(case, first..first + self.pipeline)?);
            }
            interrupt::ensure_not_interrupted()?;
        }
        let [small, large, beside_small, beside_large] =
            samples.map(|times| median(times).unwrap_or(f64::NAN));
        let beside = Times {
            small: beside_small,
            large: beside_large,
        };
        Ok(Timing {
            command: case.title,
            server: Times { small, large },
            beside,
        })
    }

    fn build_table(&self, timings: &[Timing]) -> Table {
        let sizes = |name| [name, "large", "growth"];
        let verdicts = ["Speed", "large", "No slower", "Grows no more"];
        let headings = [self.server.title(), self.beside.title()]
            .map(sizes)
            .concat();
        let mut table = Table::new(["Command"].into_iter().chain(headings).chain(verdicts));
        for Timing {
            command,
            server,
            beside,
        } in timings
        {
            let times = [server, beside].map(|times| {
                [
                    format_number(times.small),
                    format_number(times.large),
                    format_ratio(times.growth()),
                ]
            });
            let speeds = [beside.small / server.small, beside.large / server.large];
            let verdict_columns = [
                format_ratio(speeds[0]),
                format_ratio(speeds[1]),
                format_verdict(speeds.iter().all(|&speed| speed >= 1.0)),
                format_verdict(server.growth() <= beside.growth() * GROWTH_NOISE),
            ];
            table.push(
                [command.to_string()]
                    .into_iter()
                    .chain(times.concat())
                    .chain(verdict_columns),
            );
        }
        table
    }
}
