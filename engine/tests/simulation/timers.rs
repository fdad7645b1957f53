//! Meetings of dead letters with a stream's other rules, which random runs come upon too rarely.

use penstock_engine::{
    AddOptions, DeadLetters, DeliveryPolicy, Engine, EntryId, GroupFrom, GroupRead, GroupStart,
    Idempotent, NewGroup, Retention, Txn,
};

use crate::host::Host;

fn read_new_entries(txn: &mut Txn<'_>) -> penstock_engine::Result<usize> {
    let delivered = txn.read_group(
        &GroupRead::new("g", "ann", 10),
        &[("jobs".into(), GroupFrom::New)],
    )?;
    Ok(delivered
        .streams
        .iter()
        .map(|served| served.entries.len())
        .sum())
}

/// One entry, added under a token, has had its only delivery. It becomes a dead letter in five seconds.
fn start_with_failing_job(host: &mut Host) -> Engine {
    let engine = host.start();
    let dead_letters = Some(DeadLetters {
        max_deliveries: 1,
        stream: b"dead".into(),
    });
    let add = AddOptions {
        idempotent: Some(Idempotent {
            producer: b"p",
            token: None,
        }),
        ..AddOptions::default()
    };
    let prepare = |txn: &mut Txn<'_>| {
        txn.create_group("jobs", "g", NewGroup::default())?;
        txn.set_delivery_policy(
            "jobs",
            "g",
            DeliveryPolicy {
                redeliver_ms: Some(5000),
                dead_letters: dead_letters.clone(),
                backoff: None,
            },
        )?;
        txn.add_with("jobs", &add, &["n", "1"])?;
        read_new_entries(txn)
    };
    assert_eq!(engine.transact("jobs", prepare).unwrap(), 1);
    engine
}

fn run_timers_after(host: &Host, engine: &Engine, ms: i64) {
    host.clock.step(ms);
    while engine.maintain().unwrap() {}
}

#[test]
fn retention_takes_an_entry_that_became_a_dead_letter() {
    let mut host = Host::new(0);
    let engine = start_with_failing_job(&mut host);
    let work_queue = Retention {
        max_len: Some(0),
        ..Retention::default()
    };
    engine
        .transact("jobs", |txn| txn.set_retention("jobs", Some(work_queue)))
        .unwrap();
    run_timers_after(&host, &engine, 5000);
    assert_eq!(
        ["jobs", "dead"].map(|key| engine.transact(key, |txn| txn.get_stream_len(key)).unwrap()),
        [0, 1]
    );
}

#[test]
fn tokens_are_forgotten_while_the_dead_letter_target_is_unusable() {
    let mut host = Host::new(0);
    let engine = start_with_failing_job(&mut host);
    engine
        .transact("dead", |txn| txn.lock_group("dead", "a", "ann", 1 << 30))
        .unwrap();
    run_timers_after(&host, &engine, 101_000);
    assert_eq!(engine.stats().dead_letters, 0);
    assert_eq!(
        engine
            .transact("jobs", |txn| txn.get_stream_info("jobs"))
            .unwrap()
            .tokens_tracked,
        0
    );
}

#[test]
fn an_entry_that_is_delivered_afresh_stays_with_its_consumer() {
    let mut host = Host::new(0);
    let engine = start_with_failing_job(&mut host);
    host.clock.step(5000);
    engine
        .transact("jobs", |txn| {
            txn.move_group("jobs", "g", GroupStart::After(EntryId::MIN), None)
        })
        .unwrap();
    assert_eq!(engine.transact("jobs", read_new_entries).unwrap(), 1);
    run_timers_after(&host, &engine, 1000);
    assert_eq!(engine.stats().dead_letters, 0);
}
