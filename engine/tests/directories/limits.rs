//! The bounds on one transaction, and on one batch of timers.

use std::assert_matches;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use penstock_engine::{Clock, Engine, Error, NewGroup, Options, RequestError, Scope, Txn};

use crate::contents::{self, END_MS};
use crate::files::create_temp_directory;

#[test]
fn a_transaction_whose_records_pass_the_limit_is_refused_with_nothing_changed() {
    let directory = create_temp_directory();
    let engine = Engine::open(&directory, contents::options()).unwrap();
    engine
        .transact("jobs", |txn| {
            txn.create_group("jobs", "workers", NewGroup::default())
        })
        .unwrap();
    let expected = (contents::list_engine(&engine).unwrap(), engine.confirmed());
    let name = vec![b'n'; 1 << 20];
    // The first writes to the log, and the second to the journal. Neither adds an entry.
    let operations: [&dyn Fn(&mut Txn<'_>); 2] = [
        &|txn| _ = txn.lock_group("store", "group", &name, 1000),
        &|txn| _ = txn.create_group("jobs", &name, NewGroup::default()),
    ];
    for operation in operations {
        let outcome = engine.transact(Scope::Everything, |txn| {
            (0..1025).for_each(|_| txn.dry_run(operation));
            txn.reserve_dry_run_space()
        });
        assert_matches!(outcome, Err(Error::Refused(RequestError::TooLarge)));
        assert_eq!(
            (contents::list_engine(&engine).unwrap(), engine.confirmed()),
            expected
        );
    }
    engine
        .transact("store", |txn| txn.lock_group("store", "group", &name, 1000))
        .unwrap();
}

/// Advances by a millisecond whenever it is read, as if every step took that long.
#[derive(Debug)]
struct TickingClock(AtomicU64);

impl Clock for TickingClock {
    fn now_ms(&self) -> u64 {
        self.0.fetch_add(1, Ordering::Relaxed)
    }
}

#[test]
fn a_batch_of_timers_is_bounded_in_time_and_a_key_with_a_backlog_does_not_starve_the_others() {
    let directory = create_temp_directory();
    let clock = Arc::new(TickingClock(END_MS.into()));
    let engine = Engine::open(
        &directory,
        Options {
            clock: clock.clone(),
            ..contents::options()
        },
    )
    .unwrap();
    let prepare = |txn: &mut Txn<'_>| {
        // Each of these stores needs several turns, and is due before any of the streams.
        for store_index in 0..30 {
            (0..600).try_for_each(|index| {
                txn.lock_group(
                    &format!("store{store_index}"),
                    format!("{index}"),
                    "a",
                    1000,
                )
                .map(drop)
            })?;
        }
        for name in (0..30).map(|index| format!("stream{index}")) {
            txn.add(&name, &["field", "value"])?;
            txn.set_expiry(&name, Some(END_MS + 5000))?;
        }
        Ok(())
    };
    engine.transact(Scope::Everything, prepare).unwrap();
    clock.0.fetch_add(10_000, Ordering::Relaxed);
    engine.maintain().unwrap();
    assert_eq!(engine.stats().expired_keys, 0);
    while engine.stats().expired_keys < 30 {
        assert!(engine.maintain().unwrap());
    }
    assert_eq!(
        engine.stats().keys,
        30,
        "a store was emptied before the streams had their turn"
    );
    while engine.maintain().unwrap() {}
    assert_eq!(engine.stats().keys, 0);
}
