//! A full disk is an ordinary state, from which the engine finds its own way out.

use std::assert_matches;

use penstock_engine::{
    Direction, Engine, EntryId, Error, GroupFrom, GroupRead, NewGroup, Result, Threshold,
};

use crate::host::{Host, SEGMENT_BYTES};
use crate::observe::{self, rows};

fn add(engine: &Engine, key: &str) -> Result<EntryId> {
    engine.transact(key, |txn| txn.add(key, &["n", &".".repeat(100)]))
}

fn maintain(host: &Host, engine: &Engine) {
    host.clock.step(1000);
    let outcome = engine.maintain();
    assert_matches!(outcome, Ok(_) | Err(Error::DiskFull));
}

/// Fills a small disk with two interleaved streams, and returns the IDs of `jobs`.
fn filled() -> (Host, Engine, Vec<EntryId>) {
    let mut host = Host::new(0);
    host.disk.fill(24 * SEGMENT_BYTES);
    let engine = host.start();
    let mut ids = Vec::new();
    engine
        .transact("jobs", |txn| {
            txn.create_group("jobs", "workers", NewGroup::default())
        })
        .unwrap();
    let error = loop {
        if ids.len() % 5 == 0 {
            maintain(&host, &engine);
        }
        match add(&engine, "events").and_then(|_| add(&engine, "jobs")) {
            Ok(id) => ids.push(id),
            Err(error) => break error,
        }
    };
    assert!(
        matches!(error, Error::DiskFull) && engine.stats().is_disk_full && ids.len() > 100,
        "{error}"
    );
    (host, engine, ids)
}

fn assert_writes_resume(host: &Host, engine: &Engine) {
    let resumes = (0..60).any(|_| {
        maintain(host, engine);
        add(engine, "jobs").is_ok()
    });
    assert!(
        resumes,
        "writes are still refused after a minute: {:?}",
        host.disk
    );
}

#[test]
fn reads_and_acknowledgements_go_on() {
    let (_host, engine, ids) = filled();
    let all = engine.transact("jobs", |txn| {
        txn.read_range(
            "jobs",
            EntryId::MIN..=EntryId::MAX,
            Direction::Forward,
            None,
        )
    });
    assert_eq!(
        Vec::from_iter(rows(all.unwrap()).unwrap().iter().map(|row| row.0)),
        ids
    );
    let read = GroupRead::new("workers", "ann", 1);
    for &id in &ids[..40] {
        engine
            .transact("jobs", |txn| {
                txn.read_group(&read, &[("jobs".into(), GroupFrom::New)])
            })
            .unwrap();
        assert_eq!(
            engine
                .transact("jobs", |txn| txn.acknowledge("jobs", "workers", &[id]))
                .unwrap(),
            1
        );
    }
    assert_matches!(add(&engine, "jobs"), Err(Error::DiskFull));
}

#[test]
fn a_whole_backlog_can_be_consumed_and_trimmed() {
    let (host, engine, ids) = filled();
    let read = GroupRead::new("workers", "ann", 1);
    for &id in &ids {
        engine
            .transact("jobs", |txn| {
                txn.read_group(&read, &[("jobs".into(), GroupFrom::New)])
            })
            .unwrap();
        engine
            .transact("jobs", |txn| txn.acknowledge("jobs", "workers", &[id]))
            .unwrap();
        maintain(&host, &engine);
    }
    engine
        .transact("jobs", |txn| txn.trim_stream("jobs", Threshold::MaxLen(0)))
        .unwrap();
    assert_writes_resume(&host, &engine);
}

#[test]
fn deleting_one_of_two_interleaved_streams_lets_writes_resume() {
    let (host, engine, _) = filled();
    assert!(
        engine
            .transact("events", |txn| txn.delete_key("events"))
            .unwrap()
    );
    assert_writes_resume(&host, &engine);
}

#[test]
fn added_space_lets_writes_resume() {
    let (host, engine, _) = filled();
    host.disk.fill(8 * SEGMENT_BYTES);
    assert_writes_resume(&host, &engine);
}

#[test]
fn the_engine_restarts_with_not_a_byte_free() {
    let (mut host, engine, _) = filled();
    let before = observe::keys(&engine, 0).unwrap();
    host.kill(engine);
    for _ in 0..3 {
        host.cut_power(None);
        host.disk.fill(0);
        let engine = host.start();
        assert_eq!(observe::keys(&engine, 0).unwrap(), before);
        assert_matches!(add(&engine, "jobs"), Err(Error::DiskFull));
        engine.close().unwrap();
        host.kill(engine);
    }
}

#[test]
fn a_trim_after_a_restart_lets_writes_resume() {
    let (mut host, engine, _) = filled();
    host.kill(engine);
    host.cut_power(None);
    let engine = host.start();
    engine
        .transact("events", |txn| {
            txn.trim_stream("events", Threshold::MaxLen(10))
        })
        .unwrap();
    assert_writes_resume(&host, &engine);
}

#[test]
fn many_small_records_in_one_transaction_are_refused_before_they_outgrow_the_disk() {
    let (host, engine, _) = filled();
    host.disk.fill(0);
    let create = |txn: &mut penstock_engine::Txn<'_>| {
        (0..2000).try_for_each(|index| {
            txn.create_consumer("jobs", "workers", format!("consumer-{index}"))
                .map(drop)
        })
    };
    assert_matches!(engine.transact("jobs", create), Err(Error::DiskFull));
    engine.sync().unwrap();
}
