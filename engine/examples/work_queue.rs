//! A durable work queue inside one program: a producer, and a worker that blocks until there is a job.
//!
//! Run it with `cargo run --example work_queue`.

use std::error::Error;
use std::thread;
use std::time::Duration;

use penstock_engine::{Engine, GroupRead, NewGroup, Options};

const JOB_COUNT: u64 = 5;

fn run_worker(engine: &Engine) -> penstock_engine::Result<()> {
    let read = GroupRead::new("workers", "worker-1", 10);
    let mut done_count = 0;
    while done_count < JOB_COUNT {
        let delivered =
            engine.read_group_timeout(&read, &["jobs".into()], Duration::from_secs(5))?;
        for mut stream in delivered.streams {
            while let Some(job) = stream.entries.next_row()? {
                let file_name = job
                    .fields
                    .and_then(|fields| fields.get("resize"))
                    .unwrap_or_default();
                println!("{}: resized {}", job.id, file_name.escape_ascii());
                done_count +=
                    engine.transact("jobs", |txn| txn.acknowledge("jobs", "workers", &[job.id]))?;
            }
        }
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
        for number in 1..=JOB_COUNT {
            engine.transact("jobs", |txn| {
                txn.add("jobs", &["resize", &format!("photo-{number}.png")])
            })?;
        }
        worker.join().expect("the worker does not panic")
    })?;
    Ok(())
}
