//! `penstock-bench run`: one load on one server.

use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{ArgGroup, Args};
use serde_json::json;

use crate::load::{Measurement, PERCENTILES, Session, Target, Workload};
use crate::report::{self, Table, format_number};
use crate::server::{Fsync, Launcher, ServerKind};

#[derive(Args)]
#[command(group = ArgGroup::new("server").required(true))]
pub struct Run {
    /// A running server. The load uses keys of its own, and deletes them afterwards
    #[arg(long, value_name = "HOST:PORT", group = "server")]
    connect: Option<String>,
    /// Start this server on loopback instead, and report its CPU time too
    #[arg(long, value_enum, group = "server")]
    start: Option<ServerKind>,
    /// When the started server syncs
    #[arg(long, value_enum, default_value = "always", conflicts_with = "connect")]
    appendfsync: Fsync,
    /// Seconds to run; consume runs until its backlog is gone
    #[arg(long, default_value = "5", value_parser = crate::parse_seconds)]
    duration: Duration,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    workload: Workload,
    #[command(flatten)]
    launcher: Launcher,
}

impl Run {
    pub fn execute(&self) -> Result<()> {
        let measurement = match self.start {
            Some(server_kind) => {
                let mut server = self.launcher.start(server_kind, self.appendfsync)?;
                let result = self.measure(&mut self.create_session(server.target())?);
                server.add_exit_context(result)?
            }
            None => self.measure_remote(self.connect.as_deref().unwrap_or_default())?,
        };
        report::print_results(build_table(&measurement))?;
        let results = json!({
            "workload": self.workload,
            "entries_per_second": measurement.per_second(),
            "measurement": measurement,
        });
        self.json
            .iter()
            .try_for_each(|path| report::write_json(path, &results))
    }

    fn measure_remote(&self, name: &str) -> Result<Measurement> {
        let address = name
            .to_socket_addrs()
            .ok()
            .and_then(|mut addresses| addresses.next());
        let address = address.with_context(|| format!("{name:?} is not a known HOST:PORT"))?;
        let mut session = self.create_session(Target {
            address,
            process: None,
        })?;
        let result = self.measure(&mut session);
        let cleanup_result = session
            .clean_up()
            .with_context(|| format!("cannot delete {}", session.keys.format_key("*")));
        result.and_then(|measurement| cleanup_result.map(|()| measurement))
    }

    fn create_session(&self, target: Target) -> Result<Session> {
        Session::new(target, self.workload, &report::create_progress_bar()?)
    }

    fn measure(&self, session: &mut Session) -> Result<Measurement> {
        session.prepare()?;
        session.measure(self.duration)
    }
}

fn build_table(measurement: &Measurement) -> Table {
    let mut table = Table::new(["Measure", "Result"]);
    let mut add_row = |name: &str, value| table.push([name.to_owned(), format_number(value)]);
    add_row("Entries, all checked", Some(measurement.entries as f64));
    add_row("Seconds", Some(measurement.seconds));
    add_row("Entries per second", Some(measurement.per_second()));
    for percentile in PERCENTILES {
        add_row(
            &format!("Latency p{percentile}, µs"),
            measurement.get_microseconds_at(percentile),
        );
    }
    add_row(
        "Generator CPU, % of a core",
        Some(measurement.generator_cpu_percent()),
    );
    add_row(
        "Server CPU per entry, ns",
        measurement.server_cpu_ns_per_entry(),
    );
    add_row(
        "Of that outside the kernel, ns",
        measurement
            .server_cpu_seconds
            .map(|cpu| measurement.ns_per_entry(cpu.user)),
    );
    table
}
