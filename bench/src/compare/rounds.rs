//! Runs one row: every server once, then every server again, so that a temporary slowdown of the machine
//! affects all of them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::ProgressBar;

use super::row_result::{RowResult, ServerRounds};
use super::rows::{Load, Row};
use super::{embedded, redis_py};
use crate::interrupt;
use crate::load::{Measurement, Session, Workload, WorkloadKind};
use crate::server::{Launcher, Server, ServerKind};

/// How many times the usual duration a round at a fixed rate takes.
const FIXED_RATE_DURATION_FACTOR: u32 = 3;

/// A server that already holds the workload's data.
type PreparedServer = (Server, Session);

pub struct Rounds<'a> {
    pub launcher: &'a Launcher,
    pub python: &'a Path,
    pub round_count: u32,
    pub duration: Duration,
    pub row: &'static Row,
    pub progress: &'a ProgressBar,
}

impl Rounds<'_> {
    pub fn run(&self, server_kinds: &[ServerKind]) -> Result<RowResult> {
        let server_kinds = Vec::from_iter(
            server_kinds
                .iter()
                .copied()
                .filter(|&server| self.row.supports(server)),
        );
        let load = match self.row.load {
            Load::HalfRate(workload) => {
                Load::HalfRate(self.apply_half_rate(workload, &server_kinds)?)
            }
            load => load,
        };
        let mut cells = Vec::from_iter(
            server_kinds
                .iter()
                .map(|&server| ServerRounds::new(server, load)),
        );
        let own_baseline = self.row.own_baseline.filter(|_| !cells.is_empty());
        let mut own_baseline = own_baseline
            .map(|workload| ServerRounds::new(ServerKind::Penstock, Load::Closed(workload)));
        let mut schedule = Vec::from_iter(
            cells
                .iter_mut()
                .chain(&mut own_baseline)
                .map(|cell| (cell, None)),
        );
        for round in 1..=self.round_count {
            for (cell, prepared_server) in
                schedule.iter_mut().filter(|(cell, _)| cell.error.is_none())
            {
                self.progress
                    .set_message(format!("round {round}, {}:", cell.server.title()));
                match self.run_round(cell, prepared_server) {
                    Ok(measurement) => cell.rounds.push(measurement),
                    Err(error) => cell.error = Some(format!("{error:#}")),
                }
                interrupt::ensure_not_interrupted()?;
            }
            // A server inherits the memory that the one before it freed, so none may always follow the same one.
            schedule.reverse();
            if round % 2 == 0 && !schedule.is_empty() {
                schedule.rotate_left(1);
            }
        }
        drop(schedule);
        Ok(RowResult {
            row: self.row,
            cells,
            own_baseline,
        })
    }

    fn run_round(
        &self,
        cell: &mut ServerRounds,
        prepared_server: &mut Option<PreparedServer>,
    ) -> Result<Measurement> {
        let Self {
            launcher,
            python,
            duration,
            ..
        } = self;
        let workload = match &mut cell.load {
            Load::RedisPy => {
                let mut server = launcher.start(cell.server, self.row.fsync)?;
                let result = redis_py::measure(python, &server, *duration);
                return server.add_exit_context(result);
            }
            Load::Embedded(workload) if cell.server == ServerKind::Penstock => {
                return embedded::measure(
                    launcher.create_data_directory()?.path(),
                    workload,
                    *duration,
                );
            }
            Load::Closed(workload) | Load::HalfRate(workload) | Load::Embedded(workload) => {
                workload
            }
        };
        if workload.kind == WorkloadKind::Consume {
            // A backlog is drained completely, so it is sized to last about as long as other rounds.
            let rate = match cell.rounds.last() {
                Some(round) => round.per_second(),
                None => {
                    let pilot =
                        size_backlog(*workload, (20 * workload.clients * workload.count) as f64);
                    self.run_trial(cell.server, pilot, &mut None)?.per_second()
                }
            };
            *workload = size_backlog(*workload, rate * duration.as_secs_f64());
        }
        self.run_trial(cell.server, *workload, prepared_server)
    }

    /// Measures on a fresh server, or on `prepared_server` if the workload leaves it as it was.
    fn run_trial(
        &self,
        server_kind: ServerKind,
        workload: Workload,
        prepared_server: &mut Option<PreparedServer>,
    ) -> Result<Measurement> {
        let (mut server, mut session) = match prepared_server.take() {
            Some(prepared_server) => prepared_server,
            None => {
                let mut server = self.launcher.start(server_kind, self.row.fsync)?;
                let mut session = Session::new(server.target(), workload, self.progress)?;
                server.add_exit_context(session.prepare())?;
                (server, session)
            }
        };
        let duration_factor = if workload.rate.is_some() {
            FIXED_RATE_DURATION_FACTOR
        } else {
            1
        };
        let measurement =
            server.add_exit_context(session.measure(self.duration * duration_factor))?;
        *prepared_server = workload.is_repeatable().then_some((server, session));
        Ok(measurement)
    }

    /// Without a baseline server in the comparison, the first server sets the rate.
    fn apply_half_rate(&self, workload: Workload, server_kinds: &[ServerKind]) -> Result<Workload> {
        let baseline_servers = Vec::from_iter(
            server_kinds
                .iter()
                .copied()
                .filter(|server| server.is_baseline()),
        );
        let mut top_rate = 0_f64;
        for &server in if baseline_servers.is_empty() {
            &server_kinds[..1]
        } else {
            &baseline_servers
        } {
            self.progress
                .set_message(format!("top rate of {}:", server.title()));
            let pilot = self.run_trial(server, workload, &mut None);
            top_rate = top_rate.max(
                pilot
                    .with_context(|| format!("finding the top rate of {}", server.title()))?
                    .per_second(),
            );
        }
        Ok(Workload {
            rate: Some((top_rate / 2.0).ceil() as u64),
            ..workload
        })
    }
}

/// Sets a backlog that gives about `deliveries`, in reads that are all full.
fn size_backlog(workload: Workload, deliveries: f64) -> Workload {
    let entries_per_pass = workload.streams * workload.count;
    let pass_count = (deliveries / (entries_per_pass * workload.groups) as f64)
        .round()
        .max(1.0);
    Workload {
        backlog: pass_count as u64 * entries_per_pass as u64,
        ..workload
    }
}
