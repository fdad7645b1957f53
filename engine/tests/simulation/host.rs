//! A machine that runs one engine after another on the same disk, and knows what each has promised.

use std::sync::Arc;

use fastrand::Rng;
use penstock_engine::{CommitNumber, Durability, Engine, OpenError, Options};

use crate::clock::TestClock;
use crate::disk::{CrashOutcome, FaultyDisk};

pub const SEGMENT_BYTES: u64 = 4096;
pub const MODES: [Durability; 3] = [
    Durability::Always,
    Durability::EverySecond,
    Durability::Never,
];

pub struct Host {
    pub disk: FaultyDisk,
    pub clock: Arc<TestClock>,
    pub options: Options,
    /// The last commit that must survive a power cut.
    pub durable: CommitNumber,
    /// The last commit that must survive for as long as there is none.
    confirmed: CommitNumber,
}

impl Host {
    pub fn new(seed: u64) -> Self {
        let clock = Arc::new(TestClock::default());
        let options = Options {
            segment_bytes: SEGMENT_BYTES,
            clock: clock.clone(),
            background: false,
            ..Options::default()
        };
        let (durable, confirmed) = Default::default();
        Self {
            disk: FaultyDisk::new(Rng::with_seed(seed)),
            clock,
            options,
            durable,
            confirmed,
        }
    }

    pub fn try_start(&mut self) -> Result<Engine, OpenError> {
        let engine = Engine::open_on(Arc::new(self.disk.clone()), self.options.clone())?;
        let commit = engine.recovery().commit;
        let promised = self.confirmed.max(self.durable);
        assert!(
            commit >= promised,
            "recovery ended at commit {commit}, but {promised} was promised"
        );
        // What has been served once must not go later.
        (self.durable, self.confirmed) = (commit, commit);
        Ok(engine)
    }

    pub fn start(&mut self) -> Engine {
        self.try_start()
            .unwrap_or_else(|error| panic!("recovery failed: {error}\n{:?}", self.disk))
    }

    /// Ends the process at once. The page cache stays.
    pub fn kill(&mut self, engine: Engine) {
        self.disk.machine().is_halted = true;
        let stats = engine.stats();
        let is_synced = self.options.durability == Durability::Always;
        self.confirmed = stats.confirmed;
        self.durable = self.durable.max(if is_synced {
            stats.confirmed
        } else {
            stats.synced
        });
        drop(engine);
        self.disk.machine().restart();
    }

    pub fn cut_power(&mut self, crash_outcome: Option<CrashOutcome>) {
        self.confirmed = self.durable;
        self.disk.machine().cut_power(crash_outcome);
    }
}
