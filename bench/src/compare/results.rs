//! The tables, charts and JSON of a comparison.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::row_result::{RowResult, ServerRounds};
use super::rows::{Goal, Load};
use crate::load::{Measurement, PERCENTILES, Workload};
use crate::report::chart::{self, Series};
use crate::report::{self, Machine, Table, format_number, format_ratio, format_verdict};
use crate::server::ServerKind;

type Metric = fn(&Measurement) -> Option<f64>;

#[derive(Serialize)]
pub struct Results {
    pub machine: Machine,
    pub servers: Vec<ServerKind>,
    pub rounds: u32,
    pub round_seconds: f64,
    pub outcomes: Vec<RowResult>,
    /// The rows and servers that could not be run, each with its reason.
    pub left_out: Vec<String>,
}

impl Results {
    pub fn list_failures(&self) -> impl Iterator<Item = String> {
        self.outcomes.iter().flat_map(|row_result| {
            let describe_failure = |cell: &ServerRounds| {
                Some(format!(
                    "{}, {}: {}",
                    row_result.row.name,
                    cell.server.title(),
                    cell.error.as_ref()?
                ))
            };
            row_result.iter_cells().filter_map(describe_failure)
        })
    }

    pub fn write(&self, directory: &Path) -> Result<()> {
        report::write(&directory.join("results.md"), &self.to_string())?;
        report::write_json(&directory.join("results.json"), self)?;
        let throughput = self.render_bars("Entries per second (longer is better)", |round| {
            Some(round.per_second())
        });
        report::write(&directory.join("throughput.svg"), &throughput)?;
        let cpu = self.render_bars(
            "Server CPU per entry, ns (shorter is better)",
            Measurement::server_cpu_ns_per_entry,
        );
        report::write(&directory.join("cpu.svg"), &cpu)?;
        self.outcomes
            .iter()
            .try_for_each(|row_result| match row_result.cells[0].load {
                Load::HalfRate(Workload {
                    rate: Some(rate), ..
                }) => report::write(
                    &directory.join(format!("{}.svg", row_result.row.name)),
                    &render_latency_chart(row_result, rate),
                ),
                _ => Ok(()),
            })
    }

    fn build_goal_table(&self) -> Table {
        let mut table = Table::new(
            self.list_headings()
                .chain(["Baseline", "Ratio", "Target", "Verdict"]),
        );
        for row_result in &self.outcomes {
            for &goal in row_result.row.goals {
                let title = row_result.row.title;
                let (title, target) = match goal {
                    Goal::Throughput { at_least } => (title.to_owned(), format!("≥ {at_least}x")),
                    Goal::Latency {
                        percentile,
                        at_most,
                    } => (
                        format!("{title}: p{percentile}, µs"),
                        format!("≤ {at_most}x"),
                    ),
                };
                let achieved = row_result.compute_ratio(goal);
                let verdict_columns = [
                    format_number(row_result.compute_baseline(goal)),
                    format_ratio(achieved),
                    target,
                    format_verdict(achieved.map(|achieved| goal.is_met_by(achieved))),
                ];
                let values = self.format_cells(row_result, move |cell| {
                    format_number(cell.median(|round| goal.get_metric(round)))
                });
                table.push([title].into_iter().chain(values).chain(verdict_columns));
            }
        }
        table
    }

    fn build_cost_table(&self) -> Table {
        let mut table = Table::new(self.list_headings());
        for row_result in &self.outcomes {
            let costs = self.format_cells(row_result, |cell| {
                let generator = cell
                    .median(|round| Some(round.generator_cpu_percent()))
                    .unwrap_or_default();
                format!(
                    "{} ({generator:.0}%)",
                    format_number(cell.median(Measurement::server_cpu_ns_per_entry))
                )
            });
            table.push([row_result.row.title.to_owned()].into_iter().chain(costs));
        }
        table
    }

    /// What an entry costs with Penstock, split by where the time is spent.
    fn build_breakdown_table(&self) -> Table {
        let parts: [(_, Metric); 4] = [
            ("Elapsed", |round| Some(round.seconds)),
            ("Penstock's code", |round| {
                Some(round.server_cpu_seconds?.user)
            }),
            ("Its system calls", |round| {
                Some(round.server_cpu_seconds?.kernel)
            }),
            ("The generator", |round| Some(round.generator_cpu_seconds)),
        ];
        let mut table = Table::new(["Load"].into_iter().chain(parts.map(|part| part.0)));
        for row_result in &self.outcomes {
            let Some(cell) = row_result.find_cell(ServerKind::Penstock) else {
                continue;
            };
            // Sums, since one round has too few clock ticks to split its time accurately.
            let entries: u64 = cell.rounds.iter().map(|round| round.entries).sum();
            let values =
                parts.map(|(_, seconds)| cell.rounds.iter().map(seconds).sum::<Option<f64>>());
            let values = values.map(|seconds| {
                format_number(
                    seconds
                        .filter(|_| entries > 0)
                        .map(|seconds| seconds * 1e9 / entries as f64),
                )
            });
            table.push([row_result.row.title.to_owned()].into_iter().chain(values));
        }
        table
    }

    fn list_headings(&self) -> impl Iterator<Item = &str> {
        ["Load"]
            .into_iter()
            .chain(self.servers.iter().map(|server| server.title()))
    }

    fn format_cells(
        &self,
        row_result: &RowResult,
        format_cell: impl Fn(&ServerRounds) -> String,
    ) -> impl Iterator<Item = String> {
        self.servers
            .iter()
            .map(move |&server| match row_result.find_cell(server) {
                None => "-".into(),
                Some(ServerRounds { error: Some(_), .. }) => "FAILED".into(),
                Some(cell) => format_cell(cell),
            })
    }

    /// Charts the rows that compare servers in a closed loop.
    fn render_bars(&self, title: &str, metric: Metric) -> String {
        let compared_rows = Vec::from_iter(self.outcomes.iter().filter(|row_result| {
            row_result.own_baseline.is_none() && !matches!(row_result.row.load, Load::HalfRate(_))
        }));
        let series = self.servers.iter().map(|&server| {
            create_series(
                server,
                compared_rows
                    .iter()
                    .map(|row_result| row_result.find_cell(server)?.median(metric))
                    .collect(),
            )
        });
        let labels = Vec::from_iter(compared_rows.iter().map(|row_result| row_result.row.title));
        chart::render_bar_chart(title, &labels, &Vec::from_iter(series))
    }
}

impl fmt::Display for Results {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            output,
            "Entries per second, unless stated; medians of {} rounds of {} s.",
            self.rounds, self.round_seconds
        )?;
        writeln!(
            output,
            "The baseline is the better of Redis and Valkey, or the other load that the row names.\n"
        )?;
        writeln!(output, "{}", self.build_goal_table())?;
        writeln!(
            output,
            "Server CPU per entry in ns, and in brackets the generator's share of one core.\n"
        )?;
        writeln!(output, "{}", self.build_cost_table())?;
        writeln!(
            output,
            "Time per entry with Penstock in ns, over all rounds.\n"
        )?;
        write!(output, "{}\n{}", self.build_breakdown_table(), self.machine)?;
        self.left_out
            .iter()
            .try_for_each(|reason| writeln!(output, "- Left out: {reason}"))?;
        self.list_failures()
            .try_for_each(|describe_failure| writeln!(output, "- Failed: {describe_failure}"))
    }
}

fn render_latency_chart(row_result: &RowResult, rate: u64) -> String {
    let series = row_result.cells.iter().map(|cell| {
        create_series(
            cell.server,
            PERCENTILES
                .map(|percentile| cell.median(|round| round.get_microseconds_at(percentile)))
                .into(),
        )
    });
    let title = format!(
        "XADD to delivery in µs, at {} entries per second (lower is better)",
        format_number(rate as f64)
    );
    let labels = PERCENTILES.map(|percentile| format!("p{percentile}"));
    chart::render_line_chart(
        &title,
        &labels.each_ref().map(String::as_str),
        &Vec::from_iter(series),
    )
}

fn create_series(server: ServerKind, values: Vec<Option<f64>>) -> Series {
    Series {
        name: server.title(),
        colour: server as usize,
        values,
    }
}
