//! A worker that waits with its own `Waker`, as an asynchronous runtime would.
//!
//! Run it with `cargo run --example waker`.

use std::error::Error;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};

use penstock_engine::{Engine, GroupFrom, GroupRead, NewGroup, Options, Topic};

const JOBS: usize = 5;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn run_worker(engine: &Engine) -> penstock_engine::Result<()> {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let waiting = engine.transact("jobs", |txn| {
        Ok(txn.subscribe("jobs".into(), Topic::Group(b"workers"), &waker))
    })?;
    let read = GroupRead::new("workers", "worker-1", 10);
    let mut done = 0;
    while done < JOBS {
        waiting.rearm();
        let delivered = engine.transact("jobs", |txn| {
            txn.read_group(&read, &[("jobs".into(), GroupFrom::New)])
        })?;
        let Some(mut served) = delivered.streams.into_iter().next() else {
            while !waiting.is_woken() {
                thread::park();
            }
            continue;
        };
        let mut ids = Vec::new();
        while let Some(job) = served.entries.next_row()? {
            let file = job
                .fields
                .and_then(|fields| fields.get("resize"))
                .unwrap_or_default();
            println!("{}: resized {}", job.id, file.escape_ascii());
            ids.push(job.id);
        }
        done += engine.transact("jobs", |txn| txn.acknowledge("jobs", "workers", &ids))? as usize;
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    let engine = Engine::open(&directory, Options::default())?;
    engine.transact("jobs", |txn| {
        txn.create_group("jobs", "workers", NewGroup::default())
    })?;
    thread::scope(|scope| {
        let worker = scope.spawn(|| run_worker(&engine));
        for number in 1..=JOBS {
            engine.transact("jobs", |txn| {
                txn.add("jobs", &["resize", &format!("photo-{number}.png")])
            })?;
        }
        worker.join().expect("the worker does not panic")
    })?;
    Ok(())
}
