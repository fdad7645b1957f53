//! What the engine does for threads that must not wait, and when it is left alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use penstock_engine::*;
use rustix::fs::{Advice, fadvise};

#[derive(Debug, Default)]
struct ManualClock(AtomicU64);

impl Clock for ManualClock {
    fn now_ms(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

fn open_engine(directory: &tempfile::TempDir, clock: Arc<ManualClock>, entries: usize) -> Engine {
    let options = Options {
        background: false,
        segment_bytes: 4 << 20,
        clock,
        ..Options::default()
    };
    let engine = Engine::open(directory, options).unwrap();
    let fill = |txn: &mut Txn<'_>| {
        txn.create_group("s", "g", NewGroup::default())?;
        (0..entries).try_for_each(|_| txn.add("s", &["f", &"v".repeat(100)]).map(drop))
    };
    engine.transact("s", fill).unwrap();
    engine
}

fn read_all(txn: &mut Txn<'_>) -> usize {
    let delivered = txn.read_group(
        &GroupRead::new("g", "c", u64::MAX),
        &[("s".into(), GroupFrom::New)],
    );
    delivered.map_or(0, |delivered| delivered.streams[0].entries.len())
}

#[test]
fn a_very_long_read_is_left_to_a_thread_that_may_wait() {
    let directory = tempfile::tempdir().unwrap();
    let engine = open_engine(&directory, Arc::default(), 25_000);
    assert!(engine.try_stage("s", read_all).is_none());
    assert_eq!(engine.stage("s", read_all).value, 25_000);
}

#[test]
fn a_step_can_stall_after_another_has_written() {
    let directory = tempfile::tempdir().unwrap();
    let engine = open_engine(&directory, Arc::default(), 25_000);
    let staged = engine.try_stage("s", |txn| {
        (
            txn.try_step(|txn| txn.add("s", &["f", "v"]).is_ok()),
            txn.try_step(read_all),
        )
    });
    assert_eq!(staged.unwrap().value, (Some(true), None));
    assert_eq!(engine.stage("s", read_all).value, 25_001);
}

#[test]
fn an_idle_engine_frees_a_segment_that_had_not_filled_up_but_not_under_a_reader() {
    let directory = tempfile::tempdir().unwrap();
    let clock = Arc::<ManualClock>::default();
    let engine = open_engine(&directory, clock.clone(), 20_000);
    let used = || engine.disk_usage().unwrap().used_bytes;
    let all = EntryId::MIN..=EntryId::MAX;
    let idle_for_a_minute = || {
        for _ in 0..60 {
            clock.0.fetch_add(1000, Ordering::Relaxed);
            engine.maintain().unwrap();
        }
    };
    let mut reader = engine
        .transact("s", |txn| {
            txn.read_range("s", all.clone(), Direction::Forward, None)
        })
        .unwrap();
    engine
        .transact("s", |txn| txn.trim_stream("s", Threshold::MaxLen(0)))
        .unwrap();
    idle_for_a_minute();
    let pinned = used();
    assert_eq!(
        std::iter::from_fn(|| reader.next_row().unwrap().map(|row| row.id)).count(),
        20_000
    );
    drop(reader);
    idle_for_a_minute();
    assert!(
        used() + 20_000 * 100 < pinned,
        "{} of {pinned} bytes are left",
        used()
    );
}

#[test]
fn a_transaction_reads_the_entries_that_it_has_just_added() {
    let directory = tempfile::tempdir().unwrap();
    let engine = open_engine(&directory, Arc::default(), 0);
    let add_and_read = |txn: &mut Txn<'_>| {
        (0..70).try_for_each(|_| txn.add("s", &["f", "v"]).map(drop))?;
        Ok(read_all(txn))
    };
    assert_eq!(engine.transact("s", add_and_read).unwrap(), 70);
}

#[test]
fn a_cold_backlog_is_read_ahead_of_its_reader() {
    const ENTRIES: usize = 40_000;
    // The temporary directory may be in memory, where nothing is ever cold.
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let open = || {
        Engine::open(
            &directory,
            Options {
                background: false,
                segment_bytes: 4 << 20,
                ..Options::default()
            },
        )
    };
    let engine = open().unwrap();
    let value = "v".repeat(1000);
    for _ in 0..ENTRIES / 1000 {
        engine
            .transact("s", |txn| {
                (0..1000).try_for_each(|_| txn.add("s", &["f", &value]).map(drop))
            })
            .unwrap();
        engine.maintain().unwrap();
    }
    engine.checkpoint().unwrap();
    drop(engine);

    let stalls = |reads_ahead: bool| {
        for file in std::fs::read_dir(&directory).unwrap() {
            fadvise(
                std::fs::File::open(file.unwrap().path()).unwrap(),
                0,
                None,
                Advice::DontNeed,
            )
            .unwrap();
        }
        let engine = open().unwrap();
        let all = EntryId::MIN..=EntryId::MAX;
        let mut stalls = 0;
        let mut reader = engine
            .transact("s", |txn| {
                txn.read_range("s", all.clone(), Direction::Forward, None)
            })
            .unwrap();
        assert_eq!(reader.len(), ENTRIES);
        while reader.try_next().is_err() {
            reader.fetch().unwrap();
        }
        while !reader.is_empty() {
            if reader.try_next().is_err() {
                stalls += 1;
                reader.fetch().unwrap();
            } else if reads_ahead && reader.len() % 500 == 0 {
                engine.maintain().unwrap();
            }
        }
        stalls
    };
    assert!(stalls(false) > 0);
    assert_eq!(stalls(true), 0);
}

#[test]
fn a_large_store_that_changes_during_its_checkpoint_opens_as_it_was_left() {
    let directory = tempfile::tempdir().unwrap();
    let open = || {
        Engine::open(
            &directory,
            Options {
                background: false,
                ..Options::default()
            },
        )
        .unwrap()
    };
    let listing = |engine: &Engine| {
        let all = ListQuery {
            count: u64::MAX,
            ..ListQuery::default()
        };
        let listing = engine
            .transact("store", |txn| txn.list_groups("store", all))
            .unwrap();
        (listing.store.messages, listing.headers)
    };
    let engine = open();
    let mut random = fastrand::Rng::with_seed(1);
    let dropped = Target {
        sink: Sink::Drop,
        keep_ms: None,
    };
    let message = NewMessage {
        expected: Some(4),
        target: Some(&dropped),
        ..NewMessage::default()
    };
    let mut add = || {
        let group = random.u32(..5000).to_string();
        engine
            .stage("store", |txn| {
                txn.add_message("store", &group, &message, &["f", "v"])
            })
            .value
            .unwrap();
    };
    (0..10_000).for_each(|_| add());
    std::thread::scope(|scope| {
        let checkpoint = scope.spawn(|| engine.checkpoint().unwrap());
        while !checkpoint.is_finished() {
            add();
        }
    });
    let left = listing(&engine);
    drop(engine);
    assert!(left.1.len() > 3000);
    assert_eq!(listing(&open()), left);
}
