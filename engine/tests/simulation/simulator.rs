//! One seed's story: an engine works until something goes wrong, crashes, recovers, and goes on.

use std::ops::AddAssign;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use penstock_engine::{Direction, Engine, Entries, EntryId, Error, Result};

use crate::client::{Client, get_last_staged_commit};
use crate::disk::Fault;
use crate::host::{Host, MODES, SEGMENT_BYTES};
use crate::model::Value;
use crate::observe::rows;
use crate::op::{Action, Op, Row};
use crate::trace;
use crate::workload::Workload;

const MAX_MAINTENANCE_ROUNDS: usize = 1000;

/// What a run has been through.
#[derive(Debug, Default, Clone, Copy)]
pub struct EventCounts {
    pub crashes: u64,
    pub power_cuts: u64,
    pub crashes_in_recovery: u64,
    pub torn_tails: u64,
    pub full_disks: u64,
    pub checkpoints: u64,
    pub compactions: u64,
    pub dead_letters: u64,
    pub releases: u64,
    pub failed_reads: u64,
}

impl EventCounts {
    pub fn counts(&mut self) -> [&mut u64; 10] {
        [
            &mut self.crashes,
            &mut self.power_cuts,
            &mut self.crashes_in_recovery,
            &mut self.torn_tails,
            &mut self.full_disks,
            &mut self.checkpoints,
            &mut self.compactions,
            &mut self.dead_letters,
            &mut self.releases,
            &mut self.failed_reads,
        ]
    }
}

impl AddAssign for EventCounts {
    fn add_assign(&mut self, mut other: Self) {
        self.counts()
            .into_iter()
            .zip(other.counts())
            .for_each(|(sum, count)| *sum += *count);
    }
}

pub struct Simulator {
    seed: u64,
    rng: Rng,
    pub host: Host,
    client: Arc<Mutex<Client>>,
    /// A reply that is read out only after the stream has changed, and its files have been compacted.
    slow_reader: Option<(Entries, Vec<Row>)>,
    are_reads_faulty: bool,
    event_counts: EventCounts,
}

impl Simulator {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let host = Host::new(rng.u64(..));
        let client = Client::new(
            0,
            host.disk.clone(),
            host.clock.clone(),
            Workload::new(rng.fork(), true),
        );
        Self {
            seed,
            rng,
            host,
            client: Arc::new(Mutex::new(client)),
            slow_reader: None,
            are_reads_faulty: true,
            event_counts: EventCounts::default(),
        }
    }

    pub fn run(&mut self, crashes: u64) -> EventCounts {
        while self.event_counts.crashes < crashes {
            let engine = self.recover();
            let engine = self.run_until_crash(Arc::new(engine));
            let stats = engine.stats();
            self.event_counts += EventCounts {
                full_disks: stats.is_disk_full.into(),
                checkpoints: stats.checkpoints,
                compactions: stats.compactions,
                dead_letters: stats.dead_letters,
                releases: stats.groups_released,
                ..EventCounts::default()
            };
            self.host.kill(engine);
            self.crash();
        }
        self.check_that_space_comes_back();
        self.event_counts.failed_reads = self.host.disk.machine().failed_segment_reads;
        self.event_counts
    }

    fn crash(&mut self) {
        let is_power_cut = self.rng.u8(..3) > 0;
        trace(format_args!(
            "crash, power cut: {is_power_cut}, {:?}",
            self.host.disk
        ));
        self.event_counts += EventCounts {
            crashes: 1,
            power_cuts: is_power_cut.into(),
            ..EventCounts::default()
        };
        if is_power_cut {
            self.host.cut_power(None);
        }
        self.host.clock.step(self.rng.i64(-3000..6000));
    }

    /// Starts the engine with new settings, as often as it takes.
    fn recover(&mut self) -> Engine {
        self.host.options.durability = MODES[self.rng.usize(..5).saturating_sub(2)];
        self.host.options.segment_bytes = SEGMENT_BYTES * self.rng.choice([1, 1, 1, 3]).unwrap();
        let engine = loop {
            if self.rng.u8(..4) > 0 {
                break self.host.start();
            }
            let fault = self
                .rng
                .choice([Fault::Halt, Fault::Halt, Fault::Error, Fault::SyncError])
                .unwrap();
            self.host.disk.schedule(fault, self.rng.u32(..25));
            let read_count = self.rng.bool().then(|| self.rng.u32(..40));
            match self
                .host
                .disk
                .clone()
                .run_with_read_errors(read_count, || self.host.try_start())
            {
                Ok(engine) => break engine,
                Err(error) => assert!(
                    self.host.disk.machine().errors > 0,
                    "recovery failed: {error}"
                ),
            }
            self.event_counts.crashes_in_recovery += 1;
            self.host.disk.machine().restart();
            self.crash();
        };
        trace(format_args!(
            "{:?}, {:?}, {:?}",
            engine.recovery(),
            self.host.options,
            self.host.disk
        ));
        self.event_counts.torn_tails += u64::from(engine.recovery().cut_bytes > 0);
        self.client.lock().resume(&engine);
        engine
    }

    /// Now and then, a number below `limit` of reads that succeed before the disk fails to read.
    fn choose_read_count(&mut self, limit: u32) -> Option<u32> {
        (self.are_reads_faulty && self.rng.u8(..8) == 0).then(|| self.rng.u32(..limit))
    }

    /// Takes random steps until the process is halted, or the engine has failed.
    fn run_until_crash(&mut self, engine: Arc<Engine>) -> Engine {
        let calls = self.rng.choice([20, 100, 300]).unwrap();
        self.host.disk.schedule(Fault::Halt, self.rng.u32(..calls));
        if let Some(fault) = [Fault::Error, Fault::SyncError].get(self.rng.usize(..6)) {
            self.host.disk.schedule(*fault, self.rng.u32(..calls / 2));
        }
        self.interleave_with_maintenance(&engine);
        while !self.host.disk.machine().is_halted {
            match self.step(&engine) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => {
                    trace(format_args!("{error}"));
                    self.client.lock().assert_has_cause(&error);
                    if matches!(error, Error::Storage(_)) && self.rng.bool() {
                        break;
                    }
                }
            }
        }
        self.host.disk.set_interruption(None);
        self.slow_reader = None;
        Arc::into_inner(engine).expect("nothing else holds the engine")
    }

    /// Runs transactions in the middle of checkpoints and compaction, at calls where the engine holds no key.
    fn interleave_with_maintenance(&self, engine: &Arc<Engine>) {
        let engine = engine.clone();
        let client = self.client.clone();
        let disk = self.host.disk.clone();
        self.host.disk.set_interruption(Some(Arc::new(move |name| {
            let is_merged = name.ends_with(".log.new") && !name.ends_with("-0.log.new");
            // A client that is in a transaction is making this checkpoint itself.
            if (is_merged || name.ends_with(".checkpoint.new") || name == "manifest.new")
                && let Some(mut client) = client.try_lock()
            {
                trace(format_args!("during {name}"));
                // The model must be able to read the state that it compares.
                disk.run_with_read_errors(None, || client.interrupt(&engine));
            }
        })));
    }

    /// Returns whether the process goes on.
    fn step(&mut self, engine: &Engine) -> Result<bool> {
        match self.rng.u32(..200) {
            0..14 => _ = self.maintain(engine, false)?,
            14..18 => {
                // Any timer that was set, for now or for a second later, has fired by then.
                self.host
                    .clock
                    .advance_past_latest(self.rng.choice([1000, 6000, 11_000]).unwrap());
                self.run_all_due_tasks(engine)?;
            }
            18..20 => self.make_durable(engine, Engine::checkpoint)?,
            20..23 => self.make_durable(engine, |engine| Ok(engine.sync()?))?,
            23 => {
                return self
                    .make_durable(engine, |engine| Ok(engine.close()?))
                    .map(|()| false);
            }
            24..27 => self.read_slowly(engine)?,
            27 => {
                self.host
                    .disk
                    .fill(self.rng.choice([0, 100, 5000]).unwrap());
                trace(format_args!("the disk fills up"));
            }
            28..31 => self.host.disk.machine().capacity = u64::MAX,
            31..33 => self.host.clock.step(-self.rng.i64(..).rem_euclid(5000)),
            33..60 => self
                .host
                .clock
                .step(self.rng.choice([1, 1, 30, 400]).unwrap()),
            _ => {
                let read_count = self.choose_read_count(2);
                let commit = self
                    .host
                    .disk
                    .run_with_read_errors(read_count, || self.client.lock().transact(engine, true));
                commit
                    .filter(|_| self.rng.u8(..3) > 0)
                    .map_or(Ok(()), |commit| engine.wait(commit))?;
            }
        }
        Ok(true)
    }

    /// Runs maintenance until the engine reports no more work, after which nothing may be due.
    fn run_all_due_tasks(&mut self, engine: &Engine) -> Result<()> {
        let transactions = self.client.lock().transactions;
        let mut is_overdue = !engine.stats().is_disk_full;
        for _ in 0..MAX_MAINTENANCE_ROUNDS {
            // A transaction or a fault during a round can schedule work for later.
            if !self.maintain(engine, false)? {
                is_overdue &= self.client.lock().transactions == transactions;
                return self.maintain(engine, is_overdue).map(drop);
            }
            is_overdue &= !engine.stats().is_disk_full;
        }
        panic!("maintenance has not ended after {MAX_MAINTENANCE_ROUNDS} rounds");
    }

    fn maintain(&mut self, engine: &Engine, is_overdue: bool) -> Result<bool> {
        trace(format_args!("maintain at {}", engine.now_ms()));
        let was_full = engine.stats().is_disk_full;
        self.client.lock().expect_due_tasks();
        let transactions = self.client.lock().transactions;
        let read_count = self.choose_read_count(4);
        let outcome = self
            .host
            .disk
            .run_with_read_errors(read_count, || engine.maintain());
        let machine = self.host.disk.machine();
        let is_healthy = !was_full && machine.capacity == u64::MAX && machine.errors == 0;
        drop(machine);
        let client = &mut *self.client.lock();
        client.follow_due_tasks(
            engine,
            is_overdue && is_healthy && client.transactions == transactions,
        );
        outcome
    }

    /// Makes a call that, if it succeeds, has made all that was staged durable.
    fn make_durable(
        &mut self,
        engine: &Engine,
        call: impl FnOnce(&Engine) -> Result<()>,
    ) -> Result<()> {
        let staged = get_last_staged_commit(engine);
        trace(format_args!("making {staged} durable"));
        call(engine).map(|()| self.host.durable = self.host.durable.max(staged))
    }

    fn read_slowly(&mut self, engine: &Engine) -> Result<()> {
        if let Some((entries, expected)) = self.slow_reader.take() {
            assert_eq!(
                rows(entries)?,
                expected,
                "a reply changed while it was being read"
            );
        }
        let all = EntryId::MIN..=EntryId::MAX;
        let key = "busy0";
        let read = || {
            engine
                .stage(key, |txn| {
                    txn.read_range(key, all.clone(), Direction::Forward, None)
                })
                .value
        };
        if let (Ok(now), Ok(later)) = (read(), read()) {
            self.slow_reader = Some((later, rows(now)?));
        }
        Ok(())
    }

    /// With all but the quiet streams deleted, the directory must shrink to about their size.
    fn check_that_space_comes_back(&mut self) {
        self.are_reads_faulty = false;
        self.host.disk.machine().capacity = u64::MAX;
        self.host.options.segment_bytes = SEGMENT_BYTES;
        let engine = self.host.start();
        self.client.lock().resume(&engine);
        let keys = self.client.lock().model().keys.clone();
        let mut kept_bytes = 0;
        let mut deletions = Vec::new();
        for (key, object) in keys {
            match &object.value {
                Value::Stream(stream) if key.starts_with("quiet") => {
                    // An entry among those of other keys has an index block of its own.
                    kept_bytes += 200
                        + stream
                            .entries
                            .values()
                            .map(|fields| fields.len() as u64 + 70)
                            .sum::<u64>();
                }
                _ => deletions.push(Op {
                    key,
                    action: Action::Delete,
                }),
            }
        }
        self.client.lock().run(&engine, &deletions, true);
        for _ in 0..6 {
            self.host.clock.advance_past_latest(10_000);
            while self.maintain(&engine, false).unwrap() {}
        }
        let used = self.host.disk.machine().used_bytes();
        let allowed = 2 * kept_bytes + 14 * SEGMENT_BYTES;
        assert!(
            used <= allowed,
            "{used} bytes are used for {kept_bytes}: {:?}",
            self.host.disk
        );
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "failed after {} crashes: run again with SIMULATION_SEED={}",
                self.event_counts.crashes, self.seed
            );
        }
    }
}
