//! The rounds of one row, and whether they meet its goals.

use serde::Serialize;

use super::rows::{Goal, Load, Row};
use crate::load::{Measurement, median};
use crate::server::ServerKind;

/// One server's rounds.
#[derive(Serialize)]
pub struct ServerRounds {
    pub server: ServerKind,
    /// As it was last run, with its backlog and its rate.
    pub load: Load,
    pub rounds: Vec<Measurement>,
    pub error: Option<String>,
}

impl ServerRounds {
    pub fn new(server: ServerKind, load: Load) -> Self {
        Self {
            server,
            load,
            rounds: Vec::new(),
            error: None,
        }
    }

    /// The median over the rounds, unless one of them failed.
    pub fn median(&self, metric: impl Fn(&Measurement) -> Option<f64>) -> Option<f64> {
        median(self.rounds.iter().filter_map(metric)).filter(|_| self.error.is_none())
    }
}

#[derive(Serialize)]
pub struct RowResult {
    pub row: &'static Row,
    pub cells: Vec<ServerRounds>,
    pub own_baseline: Option<ServerRounds>,
}

impl Goal {
    pub fn get_metric(self, measurement: &Measurement) -> Option<f64> {
        match self {
            Self::Throughput { .. } => Some(measurement.per_second()),
            Self::Latency { percentile, .. } => measurement.get_microseconds_at(percentile),
        }
    }

    pub fn is_met_by(self, ratio: f64) -> bool {
        match self {
            Self::Throughput { at_least } => ratio >= at_least,
            Self::Latency { at_most, .. } => ratio <= at_most,
        }
    }
}

impl RowResult {
    pub fn find_cell(&self, server: ServerKind) -> Option<&ServerRounds> {
        self.cells.iter().find(|cell| cell.server == server)
    }

    pub fn iter_cells(&self) -> impl Iterator<Item = &ServerRounds> {
        self.cells.iter().chain(&self.own_baseline)
    }

    /// The value that the goal is a multiple of.
    pub fn compute_baseline(&self, goal: Goal) -> Option<f64> {
        let baseline_cells = self
            .cells
            .iter()
            .filter(|cell| cell.server.is_baseline())
            .chain(&self.own_baseline);
        let values = baseline_cells.filter_map(|cell| cell.median(|round| goal.get_metric(round)));
        match goal {
            Goal::Throughput { .. } => values.reduce(f64::max),
            Goal::Latency { .. } => values.reduce(f64::min),
        }
    }

    pub fn compute_ratio(&self, goal: Goal) -> Option<f64> {
        Some(
            self.find_cell(ServerKind::Penstock)?
                .median(|round| goal.get_metric(round))?
                / self.compute_baseline(goal)?,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::super::rows::TARGETS;
    use super::*;

    const TWICE: Goal = Goal::Throughput { at_least: 2.0 };

    fn create_cell(server: ServerKind, rates: &[u64]) -> ServerRounds {
        let round = |&entries| Measurement {
            entries,
            seconds: 1.0,
            latency: Vec::new(),
            generator_cpu_seconds: 0.0,
            server_cpu_seconds: None,
        };
        ServerRounds {
            rounds: rates.iter().map(round).collect(),
            ..ServerRounds::new(server, Load::RedisPy)
        }
    }

    fn create_row_result() -> RowResult {
        let cells = vec![
            create_cell(ServerKind::Penstock, &[900, 60, 10]),
            create_cell(ServerKind::Redis, &[10]),
            create_cell(ServerKind::Valkey, &[20]),
            create_cell(ServerKind::RedisVolatile, &[500]),
        ];
        RowResult {
            row: &TARGETS[0],
            cells,
            own_baseline: None,
        }
    }

    #[test]
    fn the_ratio_is_of_medians_and_to_the_faster_durable_baseline() {
        assert_eq!(create_row_result().compute_ratio(TWICE), Some(3.0));
    }

    #[test]
    fn a_server_that_failed_a_round_gets_no_ratio() {
        let mut row_result = create_row_result();
        row_result.cells[0].error = Some("entry 7 was delivered twice".into());
        assert_eq!(row_result.compute_ratio(TWICE), None);
    }
}
