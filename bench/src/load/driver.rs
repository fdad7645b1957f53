//! The event loop: starts batches when they are due, and times them.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, Event, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::time::{ClockId, clock_gettime};

use super::connection::{Connection, Role};
use super::measurement::{Latencies, Measurement};
use super::schedule::Schedule;
use super::target::Target;
use super::tracker::DeliveryTracker;
use crate::interrupt;
use crate::resp::REPLY_TIMEOUT;
use crate::server::Process;

/// How often progress is shown and the reply timeout is checked.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// When to start no more batches. Those in flight are always finished.
#[derive(Clone, Copy)]
pub enum StopCondition<'a> {
    Elapsed(Duration),
    FlagSet(&'a AtomicBool),
    /// The roles have no work left.
    Done,
}

/// The clients of one run.
#[derive(Default)]
pub struct ClientRoles {
    /// These clients determine the rate, and are counted and timed.
    pub timed_clients: Vec<Box<dyn Role>>,
    /// These clients run without a rate limit until they have read every written entry.
    pub background_clients: Vec<Box<dyn Role>>,
    /// The fixed rate of `timed_clients`. `None` means a closed loop.
    pub batches_per_second: Option<f64>,
}

pub struct Driver<'a> {
    target: Target,
    tracker: &'a mut DeliveryTracker,
    poller: OwnedFd,
    /// The timed clients come first.
    connections: Vec<Connection>,
    timed_client_count: usize,
    batches_per_second: Option<f64>,
    /// The indexes of the timed clients that are between batches.
    idle_clients: VecDeque<usize>,
    /// The number of timed clients with a batch in flight.
    busy_count: usize,
    timed_entry_count: u64,
    background_entry_count: u64,
    latencies: Latencies,
}

impl<'a> Driver<'a> {
    pub fn connect(
        target: Target,
        resp3: bool,
        roles: ClientRoles,
        tracker: &'a mut DeliveryTracker,
    ) -> Result<Self> {
        let poller = epoll::create(CreateFlags::CLOEXEC)?;
        let timed_client_count = roles.timed_clients.len();
        let indexed_roles = roles
            .timed_clients
            .into_iter()
            .chain(roles.background_clients)
            .enumerate();
        let connections = indexed_roles
            .map(|(index, role)| Connection::open(target.address, resp3, role, &poller, index))
            .collect::<Result<_>>()?;
        Ok(Self {
            target,
            tracker,
            poller,
            connections,
            timed_client_count,
            batches_per_second: roles.batches_per_second,
            idle_clients: (0..timed_client_count).collect(),
            busy_count: 0,
            timed_entry_count: 0,
            background_entry_count: 0,
            latencies: Latencies::new(),
        })
    }

    pub fn run(
        mut self,
        stop_condition: StopCondition,
        progress: &ProgressBar,
    ) -> Result<Measurement> {
        let process = self.target.process;
        let read_server_cpu = || process.map(Process::read_cpu_time).transpose();
        let server_before = read_server_cpu()?;
        let generator_before = read_thread_cpu_seconds();
        let start_time = Instant::now();
        self.run_event_loop(start_time, stop_condition, progress)?;
        Ok(Measurement {
            entries: self.timed_entry_count,
            seconds: start_time.elapsed().as_secs_f64(),
            generator_cpu_seconds: read_thread_cpu_seconds() - generator_before,
            server_cpu_seconds: read_server_cpu()?
                .zip(server_before)
                .map(|(after, before)| after - before),
            latency: self.latencies.summarize(),
        })
    }

    fn run_event_loop(
        &mut self,
        start_time: Instant,
        stop_condition: StopCondition,
        progress: &ProgressBar,
    ) -> Result<()> {
        let mut schedule = self
            .batches_per_second
            .map(|rate| Schedule::new(start_time, rate));
        let mut events = Vec::with_capacity(1024);
        let mut last_reply_time = start_time;
        let mut last_check_time = start_time;
        for background_client in &mut self.connections[self.timed_client_count..] {
            background_client.start_batch(self.tracker, start_time, &self.poller)?;
        }
        let should_stop = |due_time: Instant| match stop_condition {
            StopCondition::Elapsed(duration) => due_time - start_time >= duration,
            StopCondition::FlagSet(flag) => flag.load(Ordering::Relaxed),
            StopCondition::Done => false,
        };
        self.start_due_batches(&mut schedule, start_time, should_stop)?;
        while self.has_work() {
            let next_due_time = schedule.as_ref().filter(|_| !self.idle_clients.is_empty());
            self.wait_for_events(next_due_time.map(Schedule::get_next_due_time), &mut events)?;
            let mut now = Instant::now();
            if !events.is_empty() || !self.idle_clients.is_empty() {
                last_reply_time = now;
            }
            for event in events.drain(..) {
                if let Some(end_time) = self.handle_event(event)? {
                    now = end_time;
                    self.start_due_batches(&mut schedule, now, should_stop)?;
                }
            }
            self.start_due_batches(&mut schedule, now, should_stop)?;
            if now - last_check_time >= CHECK_INTERVAL {
                last_check_time = now;
                progress.set_position(self.timed_entry_count);
                interrupt::ensure_not_interrupted()?;
                let written = self.tracker.written_count();
                let outstanding_count = self.tracker.count_outstanding();
                ensure!(
                    now - last_reply_time < REPLY_TIMEOUT,
                    "the server sent no reply for {REPLY_TIMEOUT:?}, with {written} entries sent and {outstanding_count} not read"
                );
            }
        }
        Ok(())
    }

    fn has_work(&self) -> bool {
        let has_background_clients = self.connections.len() > self.timed_client_count;
        self.busy_count > 0
            || !self.idle_clients.is_empty()
            || (has_background_clients
                && self.background_entry_count < self.tracker.written_count())
    }

    fn start_due_batches(
        &mut self,
        schedule: &mut Option<Schedule>,
        now: Instant,
        should_stop: impl Fn(Instant) -> bool,
    ) -> Result<()> {
        while let Some(&index) = self.idle_clients.front() {
            if should_stop(schedule.as_ref().map_or(now, Schedule::get_next_due_time)) {
                self.idle_clients.clear();
                break;
            }
            let Some(due_time) = schedule
                .as_mut()
                .map_or(Some(now), |schedule| schedule.take_due_batch(now))
            else {
                break;
            };
            self.idle_clients.pop_front();
            if self.connections[index].start_batch(self.tracker, due_time, &self.poller)? {
                self.busy_count += 1;
            } else if let Some(schedule) = schedule {
                // Otherwise the run would last one more batch for each timed client that has not yet stopped.
                schedule.undo_take();
            }
        }
        Ok(())
    }

    fn wait_for_events(
        &self,
        next_due_time: Option<Instant>,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        let mut timeout = Timespec::try_from(CHECK_INTERVAL)?;
        if let Some(due_time) = next_due_time {
            // epoll_wait counts in milliseconds, too coarse for a schedule; ppoll does not.
            let pause = Timespec::try_from(
                due_time
                    .saturating_duration_since(Instant::now())
                    .min(CHECK_INTERVAL),
            )?;
            retry_on_intr(|| {
                poll(
                    &mut [PollFd::new(&self.poller, PollFlags::IN)],
                    Some(&pause),
                )
            })?;
            timeout = Timespec::default();
        }
        retry_on_intr(|| epoll::wait(&self.poller, spare_capacity(events), Some(&timeout)))?;
        Ok(())
    }

    /// Returns the time, if the event ended a batch.
    fn handle_event(&mut self, event: Event) -> Result<Option<Instant>> {
        let index = event.data.u64() as usize;
        let flags = event.flags;
        let connection = &mut self.connections[index];
        let finished_batch = if flags == EventFlags::OUT {
            None
        } else {
            connection.receive(self.tracker)?
        };
        connection.flush(&self.poller)?;
        let Some((entries, now)) = finished_batch else {
            return Ok(None);
        };
        if index < self.timed_client_count {
            self.latencies.record(now - connection.due_time);
            self.timed_entry_count += entries;
            self.busy_count -= 1;
            self.idle_clients.push_back(index);
        } else {
            self.background_entry_count += entries;
            connection.start_batch(self.tracker, now, &self.poller)?;
        }
        Ok(Some(now))
    }
}

fn read_thread_cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
