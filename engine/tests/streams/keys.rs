//! Scans, flushes and copies.

use std::num::NonZeroU64;
use std::sync::Barrier;
use std::thread;

use penstock_engine::{
    Error, IdempotenceLimits, Key, RequestError, Result, Scope, StreamDefaults, Threshold, Trim,
    Txn,
};

use crate::fixture::{Fixture, KEY};

fn list_keys(txn: &mut Txn<'_>, db: u8, count: usize) -> Result<(u64, Vec<Vec<u8>>)> {
    let mut names = Vec::new();
    let cursor = txn.scan_keys(db, 0, count, |name, _| names.push(name.to_vec()))?;
    Ok((cursor, names))
}

fn add_keys(fixture: &Fixture, db: u8, count: u32) {
    let add_all = |txn: &mut Txn<'_>| {
        (0..count).try_for_each(|index| {
            let key = Key {
                db,
                name: &index.to_le_bytes(),
            };
            txn.add(key, &["f", "v"])?;
            txn.set_expiry(key, Some(txn.now_ms() + 1000))
        })
    };
    fixture.engine.transact(Scope::Everything, add_all).unwrap();
}

#[test]
fn a_scan_waits_for_a_create_or_delete_that_has_no_commit_yet() {
    let fixture = Fixture::new();
    let engine = &fixture.engine;
    let barrier = Barrier::new(2);
    for is_create in [true, false] {
        let change = |txn: &mut Txn<'_>| {
            if is_create {
                txn.add(KEY, &["f", "v"]).map(drop)
            } else {
                txn.delete_key(KEY).map(drop)
            }
            .unwrap();
            barrier.wait();
            barrier.wait();
        };
        thread::scope(|scope| {
            let writer = scope.spawn(|| engine.stage(KEY, change).commit);
            barrier.wait();
            let during = engine.try_stage(Scope::Keys(&[]), |txn| list_keys(txn, 0, 10));
            barrier.wait();
            assert!(during.is_none(), "the scan revealed {during:?}");
            let after = engine.stage(Scope::Keys(&[]), |txn| list_keys(txn, 0, 10));
            assert_eq!(after.value.unwrap().1.len(), usize::from(is_create));
            assert!(after.commit >= writer.join().unwrap());
        });
    }
}

#[test]
fn a_small_database_is_scanned_and_flushed_without_the_large_one() {
    let fixture = Fixture::new();
    let engine = &fixture.engine;
    add_keys(&fixture, 0, 25_000);
    add_keys(&fixture, 1, 3);
    let (cursor, names) = engine
        .try_stage(Scope::Keys(&[]), |txn| list_keys(txn, 1, 10))
        .unwrap()
        .value
        .unwrap();
    assert_eq!((cursor, names.len()), (0, 3));
    assert_eq!(
        engine
            .transact(Scope::Keys(&[]), |txn| list_keys(txn, 0, usize::MAX))
            .unwrap()
            .1
            .len(),
        25_000
    );

    engine
        .transact(Scope::Everything, |txn| txn.flush_keys(Some(1)))
        .unwrap();
    assert_eq!(engine.stats().keys, 25_000);
    engine
        .transact(Scope::Everything, |txn| txn.flush_keys(None))
        .unwrap();
    assert_eq!(engine.stats().keys, 0);
    assert!(
        fixture.run_timers_after(2000) < 10,
        "the timers of flushed keys still fire"
    );
}

#[test]
fn stream_defaults_govern_approximate_trims_and_new_streams() {
    let fixture = Fixture::new();
    fixture.add_entries(25);
    let idempotence = IdempotenceLimits {
        duration_s: 7,
        per_producer: 3,
    };
    fixture.engine.set_stream_defaults(StreamDefaults {
        trim_block_entries: NonZeroU64::new(10).unwrap(),
        idempotence,
    });
    assert_eq!(
        fixture.run(|txn| txn.trim_stream(
            KEY,
            Trim {
                approximate: true,
                ..Threshold::MaxLen(2).into()
            }
        )),
        20
    );
    assert_eq!(
        fixture.run(|txn| txn.get_idempotence_limits(KEY)),
        IdempotenceLimits::default()
    );
    fixture.run(|txn| txn.delete_key(KEY));
    fixture.add_entries(1);
    assert_eq!(
        fixture.run(|txn| txn.get_idempotence_limits(KEY)),
        idempotence
    );
}

#[test]
fn a_copy_above_the_limit_is_refused_and_replaces_nothing() {
    let fixture = Fixture::new();
    let value = vec![0; 33 << 20];
    for _ in 0..2 {
        fixture.run(|txn| txn.add(KEY, &[&b"f"[..], &value]));
    }
    fixture
        .engine
        .transact("copy", |txn| txn.add("copy", &["f", "v"]))
        .unwrap();
    let outcome = fixture
        .engine
        .transact(KEY, |txn| txn.copy_stream(KEY, "copy", true));
    assert!(
        matches!(outcome, Err(Error::Refused(RequestError::CopyTooLarge))),
        "{outcome:?}"
    );
    assert_eq!(fixture.get_len("copy"), 1);
}
