//! Real threads: writers race each other, the engine's own threads, checkpoints and compaction, until the power goes.
//!
//! Each writer has a database and a model of its own. Nothing that they do sets a timer.

use std::thread;

use fastrand::Rng;
use penstock_engine::Engine;

use crate::client::Client;
use crate::disk::{Fault, FaultyDisk};
use crate::host::{Host, MODES};
use crate::read_setting;
use crate::workload::Workload;

const WRITERS: u8 = 3;

fn is_running(disk: &FaultyDisk) -> bool {
    !disk.machine().is_halted
}

fn write(engine: &Engine, client: &mut Client, disk: &FaultyDisk) {
    while is_running(disk) {
        let commit = client
            .transact(engine, true)
            .filter(|_| client.workload.rng.bool());
        if let Some(Err(error)) = commit.map(|commit| engine.wait(commit)) {
            client.assert_has_cause(&error.into());
        }
    }
}

#[test]
fn writers_that_race_checkpoints_and_compaction_lose_nothing() {
    let mut rng = Rng::with_seed(read_setting("SIMULATION_SEED", 0));
    let mut host = Host::new(rng.u64(..));
    host.options.background = true;
    let new_client = |db| {
        Client::new(
            db,
            host.disk.clone(),
            host.clock.clone(),
            Workload::new(rng.fork(), false),
        )
    };
    let mut clients: Vec<_> = (0..WRITERS).map(new_client).collect();
    let mut checkpoints = 0;
    let mut compactions = 0;
    for round in 0..read_setting("SIMULATION_RACES", 12) as usize {
        host.options.durability = MODES[round % MODES.len()];
        let engine = host.start();
        clients.iter_mut().for_each(|client| client.resume(&engine));
        host.disk.schedule(Fault::Halt, rng.u32(..1000));
        thread::scope(|scope| {
            clients
                .iter_mut()
                .for_each(|client| _ = scope.spawn(|| write(&engine, client, &host.disk)));
            while is_running(&host.disk) {
                host.clock.step(3000);
                let outcome = engine.checkpoint().and_then(|()| engine.maintain());
                assert!(outcome.is_ok() || !is_running(&host.disk), "{outcome:?}");
            }
        });
        checkpoints += engine.stats().checkpoints;
        compactions += engine.stats().compactions;
        host.kill(engine);
        host.cut_power(None);
    }
    let engine = host.start();
    clients.iter_mut().for_each(|client| client.resume(&engine));
    assert!(
        checkpoints > 0 && compactions > 0,
        "the writers had nothing to race"
    );
}
