//! `penstock-bench scale`: memory, disk and restart time with much data, and with a tenth of it.

mod adverse;
mod cold;
mod disk;
mod fixture;
mod footprint;
mod messages;
mod metric;
mod scenarios;
mod space;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser};
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;

use self::fixture::Fixture;
use self::metric::{Bound, ScaleMetric};
use self::scenarios::{ADVERSE_SET, SCENARIOS, Scenario};
use crate::interrupt;
use crate::report::{self, Machine, Table, format_number, format_verdict};
use crate::server::{Fsync, Launcher, ServerKind};

#[derive(Args)]
pub struct Scale {
    /// Scenarios, separated by commas [default: all]
    #[arg(long, value_delimiter = ',', value_parser = create_scenario_parser())]
    scenarios: Vec<String>,
    /// Multiplies the size of each scenario. The targets are meant for 1
    #[arg(long, default_value_t = 1.0)]
    factor: f64,
    /// The server under test
    #[arg(long, value_enum, default_value = "penstock")]
    server: ServerKind,
    /// A cgroup in which `cold` may make a child with a memory limit
    #[arg(long, value_name = "DIRECTORY")]
    cgroup: Option<PathBuf>,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    launcher: Launcher,
}

#[derive(Serialize)]
struct ScenarioResult {
    scenario: &'static str,
    size: u64,
    tenth: Vec<ScaleMetric>,
    full: Vec<ScaleMetric>,
}

impl Scale {
    pub fn execute(&self) -> Result<()> {
        ensure!(
            (0.001..=100.0).contains(&self.factor),
            "--factor must be from 0.001 to 100"
        );
        let machine = Machine::describe(&self.launcher, &[self.server])?;
        let progress = report::create_progress_bar()?;
        let mut outcomes = Vec::new();
        let mut failures = Vec::new();
        let is_chosen = |scenario: &&Scenario| {
            self.scenarios.is_empty()
                || self
                    .scenarios
                    .iter()
                    .any(|name| scenario.is_selected_by(name))
        };
        for scenario in SCENARIOS.iter().filter(is_chosen) {
            let size = (scenario.size as f64 * self.factor).round() as u64;
            let run = |size| self.run(scenario, size, &progress);
            let tenth = if size == 0 {
                Ok(Vec::new())
            } else {
                run(size / 10)
            };
            match tenth.and_then(|tenth| {
                Ok(ScenarioResult {
                    scenario: scenario.name,
                    size,
                    tenth,
                    full: run(size)?,
                })
            }) {
                Ok(result) => {
                    progress.suspend(|| {
                        report::print_results(format!(
                            "{}: {}\n\n{}\n",
                            scenario.name,
                            scenario.title,
                            build_table(&result)
                        ))
                    })?;
                    outcomes.push(result);
                }
                Err(error) => failures.push(format!("{}: {error:#}", scenario.name)),
            }
            interrupt::ensure_not_interrupted()?;
        }
        drop(progress);
        report::print_results(&machine)?;
        let results = json!({ "machine": machine, "outcomes": outcomes, "failures": failures });
        self.json
            .iter()
            .try_for_each(|path| report::write_json(path, &results))?;
        ensure!(
            failures.is_empty(),
            "some scenarios could not be measured:\n{}",
            failures.join("\n")
        );
        Ok(())
    }

    fn run(
        &self,
        scenario: &Scenario,
        size: u64,
        progress: &ProgressBar,
    ) -> Result<Vec<ScaleMetric>> {
        progress.set_message(format!("{} of {size}:", scenario.name));
        let server = self.launcher.start_with_arguments(
            self.server,
            Fsync::Always,
            scenario.server_arguments,
        )?;
        let mut fixture = Fixture {
            server,
            size,
            progress: progress.clone(),
            cgroup_parent: self.cgroup.clone(),
        };
        let metrics = (scenario.run)(&mut fixture);
        fixture.server.add_exit_context(metrics)
    }
}

fn build_table(result: &ScenarioResult) -> Table {
    let heading = |size: u64| {
        if size == 0 {
            "-".into()
        } else {
            format_number(size as f64)
        }
    };
    let sizes = [result.size / 10, result.size].map(heading);
    let mut table = Table::new(["Size", &sizes[0], &sizes[1], "Target", "Verdict"]);
    for (index, metric) in result.full.iter().enumerate() {
        let target = match metric.bound {
            Some(Bound::AtMost(max)) => format!("≤ {max}"),
            Some(Bound::AtLeast(min)) => format!("≥ {min}"),
            None => "-".into(),
        };
        let tenth = format_number(result.tenth.get(index).map(|metric| metric.value));
        table.push([
            metric.name.into(),
            tenth,
            format_number(metric.value),
            target,
            format_verdict(metric.is_met()),
        ]);
    }
    table
}

fn create_scenario_parser() -> PossibleValuesParser {
    let scenarios = SCENARIOS
        .iter()
        .map(|scenario| PossibleValue::new(scenario.name).help(scenario.title));
    let adverse_set = PossibleValue::new(ADVERSE_SET)
        .help("All scenarios that probe another key's worst latency");
    PossibleValuesParser::new(scenarios.chain([adverse_set]))
}
