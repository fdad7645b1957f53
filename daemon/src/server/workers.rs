//! Threads for work that would block a reactor: reads of uncached data, long commands, stalled writes.
//!
//! A worker never waits for a key. A job that finds its key locked joins that lock's queue, and only the job at the
//! head of a queue occupies a thread.

use std::sync::{Arc, OnceLock};
use std::task::Waker;

use crossbeam_channel::{Receiver, Sender};

/// Workers mostly wait for the disk, so their number does not follow the cores.
const WORKER_COUNT: usize = 16;
/// Locks share this many queues, which bounds the threads when one transaction holds many locks.
const LOCK_QUEUE_COUNT: usize = 32;

type Task = Box<dyn FnOnce() + Send>;

/// Each pool's threads start with its first job.
#[derive(Default)]
pub struct Workers {
    pool: OnceLock<Sender<Task>>,
    lock_queues: Arc<[OnceLock<Sender<Task>>; LOCK_QUEUE_COUNT]>,
}

/// A handle to submitted work. Dropping it discards the result, but does not cancel the work.
pub struct Job<T>(Receiver<T>);

impl Workers {
    /// Runs `work`, then calls the waker.
    pub fn run<T: Send + 'static>(
        &self,
        waker: &Waker,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Job<T> {
        let (job, complete) = create_job(waker);
        submit_task(
            &self.pool,
            "worker",
            WORKER_COUNT,
            Box::new(move || complete(work())),
        );
        job
    }

    /// Runs `attempt` on `state`, then calls the waker. If `attempt` returns the number of a busy lock, `wait` runs
    /// instead, in that lock's queue.
    pub fn run_or_queue<S: Send + 'static, T: Send + 'static>(
        &self,
        waker: &Waker,
        mut state: S,
        attempt: fn(&mut S) -> Result<T, usize>,
        wait: fn(&mut S) -> T,
    ) -> Job<(S, T)> {
        let (job, complete) = create_job(waker);
        let lock_queues = Arc::clone(&self.lock_queues);
        let task = move || match attempt(&mut state) {
            Ok(result) => complete((state, result)),
            Err(lock_number) => {
                let task = move || {
                    let result = wait(&mut state);
                    complete((state, result));
                };
                submit_task(
                    &lock_queues[lock_number % LOCK_QUEUE_COUNT],
                    "lock-queue",
                    1,
                    Box::new(task),
                );
            }
        };
        submit_task(&self.pool, "worker", WORKER_COUNT, Box::new(task));
        job
    }
}

impl<T> Job<T> {
    pub fn take_result(&self) -> Option<T> {
        self.0.try_recv().ok()
    }
}

/// Returns a job, and the function that delivers its result.
fn create_job<T: Send + 'static>(waker: &Waker) -> (Job<T>, impl FnOnce(T) + Send + use<T>) {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    let waker = waker.clone();
    let complete = move |result| {
        if sender.send(result).is_ok() {
            waker.wake();
        }
    };
    (Job(receiver), complete)
}

fn submit_task(pool: &OnceLock<Sender<Task>>, name: &str, thread_count: usize, task: Task) {
    let sender = pool.get_or_init(|| start_threads(name, thread_count));
    sender
        .send(task)
        .expect("workers run until the pool is dropped");
}

fn start_threads(name: &str, thread_count: usize) -> Sender<Task> {
    let (sender, tasks) = crossbeam_channel::unbounded::<Task>();
    for index in 0..thread_count {
        let tasks = tasks.clone();
        std::thread::Builder::new()
            .name(format!("{name}-{index}"))
            .spawn(move || tasks.iter().for_each(|task| task()))
            .expect("cannot start a worker thread; raise the limit on processes");
    }
    sender
}
