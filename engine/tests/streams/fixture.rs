//! An engine without threads, on a clock that the test moves.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use penstock_engine::{
    Clock, Durability, Engine, EntryId, GroupFrom, GroupRead, NewGroup, Options, Result, Txn,
};
use tempfile::TempDir;

pub const KEY: &str = "jobs";
const START_MS: u64 = 1_800_000_000_000;
/// The pause between two steps of retention.
const STEP_INTERVAL_MS: i64 = 2;

#[derive(Debug)]
struct ManualClock(AtomicU64);

impl Clock for ManualClock {
    fn now_ms(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }
}

pub struct Fixture {
    pub engine: Engine,
    clock: Arc<ManualClock>,
    _directory: TempDir,
}

/// The ID of the entry that [`Fixture::add_entries`] adds as number `index`, from 0.
pub fn get_id(index: u64) -> EntryId {
    EntryId::new(START_MS, index)
}

pub fn list_ids(indexes: RangeInclusive<u64>) -> Vec<EntryId> {
    indexes.map(get_id).collect()
}

/// Reads up to `count` new or due entries of [`KEY`], and returns their IDs.
pub fn read_ids(txn: &mut Txn<'_>, group: &str, count: u64) -> Result<Vec<EntryId>> {
    let delivered = txn.read_group(
        &GroupRead::new(group, "worker", count),
        &[(KEY.into(), GroupFrom::New)],
    )?;
    let mut ids = Vec::new();
    for mut served in delivered.streams {
        while let Some(row) = served.entries.next_row()? {
            ids.push(row.id);
        }
    }
    Ok(ids)
}

impl Fixture {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let clock = Arc::new(ManualClock(START_MS.into()));
        let options = Options {
            clock: clock.clone(),
            background: false,
            durability: Durability::Never,
            ..Options::default()
        };
        Self {
            engine: Engine::open(&directory, options).unwrap(),
            clock,
            _directory: directory,
        }
    }

    /// A stream of `count` entries, all pending in the group `workers`.
    pub fn with_pending(count: u64) -> Self {
        let fixture = Self::new();
        fixture.add_entries(count);
        fixture.run(|txn| txn.create_group(KEY, "workers", NewGroup::default()));
        assert_eq!(
            fixture.run(|txn| read_ids(txn, "workers", count)).len() as u64,
            count
        );
        fixture
    }

    pub fn run<T>(&self, operation: impl FnMut(&mut Txn<'_>) -> Result<T>) -> T {
        self.engine.transact(KEY, operation).unwrap()
    }

    /// Fails if the operation has too many steps for a reactor.
    #[track_caller]
    pub fn run_in_few_steps<T>(&self, operation: impl FnMut(&mut Txn<'_>) -> Result<T>) -> T {
        self.engine
            .try_stage(KEY, operation)
            .expect("the operation visits over 20,000 items")
            .value
            .unwrap()
    }

    pub fn add_entries(&self, count: u64) {
        self.run(|txn| (0..count).try_for_each(|_| txn.add(KEY, &["f", "v"]).map(drop)));
    }

    pub fn get_len(&self, key: &str) -> u64 {
        self.engine
            .transact(key, |txn| txn.get_stream_len(key))
            .unwrap()
    }

    pub fn step_clock(&self, step_ms: i64) {
        self.clock.0.store(
            self.clock.now_ms().saturating_add_signed(step_ms),
            Ordering::SeqCst,
        );
    }

    /// Moves the clock, does all that is then due, and returns the number of rounds that had work.
    pub fn run_timers_after(&self, step_ms: i64) -> usize {
        self.step_clock(step_ms);
        let run_round = |_: &usize| {
            let has_worked = self.engine.maintain().unwrap();
            self.step_clock(STEP_INTERVAL_MS);
            has_worked
        };
        (0..).take_while(run_round).count()
    }
}
