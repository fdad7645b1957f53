//! A fresh server for one scenario, and the measurements that scenarios share.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use indicatif::ProgressBar;

use super::disk;
use super::metric::ScaleMetric;
use crate::interrupt;
use crate::load::{Session, StopCondition, Workload, WorkloadKind};
use crate::resp::Client;
use crate::server::Server;

/// The heap that a server may use whatever it holds.
pub const FIXED_HEAP_MIB: u32 = 128;

pub struct Fixture {
    pub server: Server,
    pub size: u64,
    pub progress: ProgressBar,
    pub cgroup_parent: Option<PathBuf>,
}

impl Fixture {
    pub fn connect(&self) -> Result<Client> {
        Client::connect(self.server.target().address)
    }

    pub fn create_session(&self, workload: Workload) -> Result<Session> {
        Session::new(self.server.target(), workload, &self.progress)
    }

    /// A session that has written as many entries as the scenario's size.
    pub fn create_filled_session(&self, workload: Workload) -> Result<Session> {
        let mut session = self.create_session(workload)?;
        session.fill(self.size)?;
        Ok(session)
    }

    /// Bytes of heap, once the server has written nothing for a second: a checkpoint holds buffers until it ends.
    pub fn measure_idle_heap(&self) -> Result<u64> {
        const MAX_WAIT_SECONDS: usize = 60;
        let process = self.server.process();
        for _ in 0..MAX_WAIT_SECONDS {
            let written = process.read_disk_written_bytes()?;
            interrupt::sleep(Duration::from_secs(1))?;
            if process.read_disk_written_bytes()? == written {
                break;
            }
        }
        process.read_heap_bytes()
    }

    pub fn measure_disk_bytes(&self) -> Result<u64> {
        disk::count_allocated_bytes(&self.server.get_data_directory())
    }

    pub fn create_per_item_metric(&self, name: &'static str, bytes: u64) -> ScaleMetric {
        ScaleMetric::new(name, bytes as f64 / self.size as f64)
    }

    /// Times the server from its start after SIGKILL to its first reply.
    pub fn restart(&mut self) -> Result<ScaleMetric> {
        self.server.kill()?;
        let start = Instant::now();
        self.server.restart_after_kill()?;
        Ok(ScaleMetric::new(
            "Restart after kill -9, s",
            start.elapsed().as_secs_f64(),
        ))
    }

    /// Runs `work`, and finds by how many bytes the heap rose at most meanwhile.
    pub fn measure_heap_rise<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, u64)> {
        let process = self.server.process();
        let before = self.measure_idle_heap()?;
        run_concurrently(work, |is_finished| {
            let mut peak = before;
            while !is_finished.load(Ordering::Relaxed) {
                interrupt::sleep(Duration::from_millis(5))?;
                peak = peak.max(process.read_heap_bytes()?);
            }
            Ok(peak - before)
        })
    }

    /// Runs `work`, and finds what it does to the latency of a light load on another key.
    pub fn run_with_latency_probe<T>(
        &self,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<(T, [ScaleMetric; 4])> {
        let target = self.server.target();
        let measure_tail_latency = |stop_condition: StopCondition| {
            let light = Workload {
                kind: WorkloadKind::EndToEnd,
                clients: 4,
                consumers: 4,
                rate: Some(500),
                ..Workload::BASE
            };
            let mut session = Session::new(target, light, &ProgressBar::hidden())?;
            session.prepare()?;
            let measurement = session.measure_end_to_end(stop_condition)?;
            session.clean_up()?;
            measurement
                .get_microseconds_at(90.0)
                .zip(measurement.get_microseconds_at(99.0))
                .context("no latency was recorded")
        };
        disk::wait_for_stable_sync_latency(&self.server.get_data_directory())?;
        let baseline = measure_tail_latency(StopCondition::Elapsed(Duration::from_secs(3)))?;
        let (result, under_load) = run_concurrently(work, |is_finished| {
            measure_tail_latency(StopCondition::FlagSet(is_finished))
        })?;
        Ok((
            result,
            [
                ScaleMetric::new("Another key's p90 beforehand, µs", baseline.0),
                ScaleMetric::new(
                    "Its p90 meanwhile, as a multiple",
                    under_load.0 / baseline.0,
                ),
                ScaleMetric::new("Its p99 beforehand, µs", baseline.1),
                ScaleMetric::new(
                    "Its p99 meanwhile, as a multiple",
                    under_load.1 / baseline.1,
                )
                .at_most(2.0),
            ],
        ))
    }
}

/// Runs `monitor` on another thread, with a flag that is set when `work` has finished.
pub fn run_concurrently<T, U: Send>(
    work: impl FnOnce() -> Result<T>,
    monitor: impl FnOnce(&AtomicBool) -> Result<U> + Send,
) -> Result<(T, U)> {
    let is_finished = AtomicBool::new(false);
    thread::scope(|scope| {
        let monitor_thread = scope.spawn(|| monitor(&is_finished));
        let result = work();
        is_finished.store(true, Ordering::Relaxed);
        let monitor_result = monitor_thread
            .join()
            .map_err(|_| anyhow!("the monitor thread panicked"))?;
        Ok((result?, monitor_result?))
    })
}
