//! Runs the engine inside this process, as a program that embeds it would.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use penstock_engine::{Engine, GroupFrom, GroupRead, NewGroup, Options};

use crate::load::{Measurement, Workload};
use crate::server::Process;

const STREAM: &str = "stream";
const GROUP: &str = "group";

/// Adds, reads and acknowledges batches of `workload.pipeline` entries, each step in one commit.
/// The CPU time of the whole process counts as the server's.
pub fn measure(directory: &Path, workload: &Workload, duration: Duration) -> Result<Measurement> {
    let engine = Engine::open(directory, Options::default())?;
    engine.transact(STREAM, |txn| {
        txn.create_group(STREAM, GROUP, NewGroup::default())
    })?;
    let mut values = vec![vec![b'v'; workload.value_bytes]; workload.pipeline];
    let process = Process(std::process::id());
    let mut entries = 0;
    let cpu_before = process.read_cpu_time()?;
    let start = Instant::now();
    while start.elapsed() < duration {
        for value in &mut values {
            let serial = u64::to_le_bytes(entries);
            value[..serial.len()].copy_from_slice(&serial);
            entries += 1;
        }
        add_read_and_acknowledge(&engine, &values)?;
    }
    Ok(Measurement {
        entries,
        seconds: start.elapsed().as_secs_f64(),
        latency: Vec::new(),
        generator_cpu_seconds: 0.0,
        server_cpu_seconds: Some(process.read_cpu_time()? - cpu_before),
    })
}

fn add_read_and_acknowledge(engine: &Engine, values: &[Vec<u8>]) -> Result<()> {
    let ids: Vec<_> = engine.transact(STREAM, |txn| {
        values
            .iter()
            .map(|value| txn.add(STREAM, &[b"f0".as_slice(), value]))
            .collect()
    })?;
    let read = GroupRead::new(GROUP, "worker", values.len() as _);
    let delivered = engine.transact(STREAM, |txn| {
        txn.read_group(&read, &[(STREAM.into(), GroupFrom::New)])
    })?;
    let mut written = ids
        .iter()
        .zip(values)
        .map(|(&id, value)| (id, Some(value.as_slice())));
    for mut served in delivered.streams {
        while let Some(row) = served.entries.next_row()? {
            let value = row.fields.and_then(|fields| fields.get("f0"));
            ensure!(
                written.next() == Some((row.id, value)),
                "entry {} is not as it was written",
                row.id
            );
        }
    }
    ensure!(
        written.len() == 0,
        "{} entries were not delivered",
        written.len()
    );
    let acked = engine.transact(STREAM, |txn| txn.acknowledge(STREAM, GROUP, &ids))?;
    ensure!(
        acked as usize == ids.len(),
        "{acked} of {} entries were acknowledged",
        ids.len()
    );
    Ok(())
}
