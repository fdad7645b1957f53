//! The engine's own threads. Each has one job, so that none waits behind another's disk.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::state::Inner;
use crate::error::Error;
use crate::options::Durability;
use crate::signal::Signal;

const SECOND: Duration = Duration::from_secs(1);
const UNTIL_RAISED: Duration = Duration::from_secs(3600);

/// A job runs once per wake-up, and returns how long to sleep unless its signal is raised.
type Job = Box<dyn FnMut(&Inner) -> Duration + Send>;

pub fn signals(inner: &Inner) -> [&Signal; 5] {
    let context = &inner.context;
    [
        &inner.commit_requested,
        &context.storage.writer.rolled,
        &context.keyspace.timers.earlier,
        &inner.maintenance_requested,
        &context.storage.read_ahead.requested,
    ]
}

pub fn spawn(inner: &Arc<Inner>, threads: &mut Vec<JoinHandle<()>>) -> std::io::Result<()> {
    let jobs: [(_, Job); 5] = [
        ("commit", Box::new(commit)),
        ("sync", create_sync_job()),
        ("timers", Box::new(timers)),
        ("maintain", Box::new(maintenance)),
        ("read", Box::new(read_ahead)),
    ];
    let spawn = |(index, (name, mut job)): (usize, (&str, Job))| {
        let inner = inner.clone();
        thread::Builder::new()
            .name(format!("engine-{name}"))
            .spawn(move || {
                let signal = signals(&inner)[index];
                while !inner.is_closing.load(Ordering::SeqCst)
                    && inner.context.storage.writer.check().is_ok()
                {
                    signal.wait(job(&inner));
                }
            })
    };
    jobs.into_iter()
        .enumerate()
        .map(spawn)
        .try_for_each(|thread| thread.map(|thread| threads.push(thread)))
}

/// Commits for those who do not wait themselves. A failure has gone to the observers, and ends the thread.
fn commit(inner: &Inner) -> Duration {
    let writer = &inner.context.storage.writer;
    let _ = writer.wait(writer.staged());
    UNTIL_RAISED
}

/// Keeps preallocated segments and headroom ready, syncs once a second, and seals the last commit when there has been
/// no other since.
fn create_sync_job() -> Job {
    let mut last_round = Instant::now();
    let mut last_staged = None;
    Box::new(move |inner| {
        let storage = &inner.context.storage;
        let writer = &inner.context.storage.writer;
        log_error(
            storage
                .preallocate_segments()
                .map_err(|error| storage.handle_background_error(error)),
        );
        log_error(writer.renew_headroom());
        if last_round.elapsed() >= SECOND {
            last_round = Instant::now();
            let _ = if inner.durability == Durability::Never {
                writer.wait(writer.staged())
            } else {
                writer.sync_all()
            };
            if last_staged.replace(writer.staged()) == Some(writer.staged()) {
                let _ = writer.seal();
            }
        }
        inner.maintenance_requested.raise();
        SECOND.saturating_sub(last_round.elapsed())
    })
}

fn timers(inner: &Inner) -> Duration {
    if inner.context.are_timers_paused {
        return UNTIL_RAISED;
    }
    if inner.fire_timers() {
        inner.commit_requested.raise();
    }
    // At most a second, in case the wall clock jumps.
    let until = |at_ms: u64| {
        Duration::from_millis(at_ms.saturating_sub(inner.context.clock.now_ms())).min(SECOND)
    };
    inner
        .context
        .keyspace
        .timers
        .get_next_due_ms()
        .map_or(UNTIL_RAISED, until)
}

fn maintenance(inner: &Inner) -> Duration {
    let start_time = Instant::now();
    let has_more = log_error(inner.maintain_files()).unwrap_or(false);
    // Compaction takes at most half of the time, so that commits get the disk too.
    if has_more {
        start_time.elapsed()
    } else {
        UNTIL_RAISED
    }
}

fn read_ahead(inner: &Inner) -> Duration {
    inner.context.storage.read_ahead.run();
    UNTIL_RAISED
}

/// A full disk is logged once, where it is noticed.
fn log_error<T>(outcome: Result<T, Error>) -> Option<T> {
    outcome
        .inspect_err(|error| {
            if !matches!(error, Error::DiskFull) {
                tracing::error!("background work failed: {error}");
            }
        })
        .ok()
}
