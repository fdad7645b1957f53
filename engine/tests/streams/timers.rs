//! Background work goes in bounded steps, and survives a step of the clock.

use penstock_engine::{AddOptions, DeadLetters, DeliveryPolicy, Idempotent, NewGroup, Retention};

use crate::fixture::{Fixture, KEY, get_id, list_ids, read_ids};

const DAY_MS: i64 = 86_400_000;

#[test]
fn retention_scans_pending_entries_in_steps_and_only_once() {
    for retention in [
        Retention {
            max_len: Some(0),
            ..Retention::default()
        },
        Retention {
            max_bytes: Some(0),
            ..Retention::default()
        },
    ] {
        let fixture = Fixture::with_pending(100_000);
        fixture.run(|txn| txn.set_retention(KEY, Some(retention)));
        assert!(fixture.run_timers_after(1000) >= 20);
        fixture.run(|txn| txn.acknowledge(KEY, "workers", &[get_id(50_000), get_id(99_999)]));
        assert_eq!(fixture.run_timers_after(1000), 1);
        assert_eq!(fixture.get_len(KEY), 99_998);

        // More acknowledgements than a scan remembers.
        fixture.run(|txn| txn.acknowledge(KEY, "workers", &list_ids(1..=99_997)));
        fixture.run_timers_after(1000);
        assert_eq!(fixture.get_len(KEY), 2);
    }
}

#[test]
fn dead_letters_move_in_steps_bounded_in_bytes() {
    let fixture = Fixture::new();
    let value = vec![b'v'; 600 << 10];
    let dead_letters = Some(DeadLetters {
        max_deliveries: 1,
        stream: b"dead".into(),
    });
    let policy = DeliveryPolicy {
        redeliver_ms: Some(1000),
        dead_letters,
        backoff: None,
    };
    fixture.run(|txn| (0..4).try_for_each(|_| txn.add(KEY, &[&b"f"[..], &value]).map(drop)));
    for group in ["a", "b", "c"] {
        fixture.run(|txn| txn.create_group(KEY, group, NewGroup::default()));
        fixture.run(|txn| txn.set_delivery_policy(KEY, group, policy.clone()));
        fixture.run(|txn| read_ids(txn, group, 4));
    }
    fixture.step_clock(1000);
    fixture.engine.maintain().unwrap();
    assert_eq!(fixture.get_len("dead"), 2);
    fixture.run_timers_after(0);
    assert_eq!(fixture.get_len("dead"), 12);
}

#[test]
fn tokens_expire_in_steps() {
    let fixture = Fixture::new();
    for batch in 0..4u32 {
        fixture.run(|txn| {
            (0..10_000u32).try_for_each(|index| {
                let producer = (batch * 10_000 + index).to_le_bytes();
                let add = AddOptions {
                    idempotent: Some(Idempotent {
                        producer: &producer,
                        token: None,
                    }),
                    ..AddOptions::default()
                };
                txn.add_with(KEY, &add, &["f", "v"]).map(drop)
            })
        });
        fixture.step_clock(1);
    }
    let count_tokens = || fixture.run(|txn| txn.get_stream_info(KEY)).tokens_tracked;
    fixture.step_clock(DAY_MS);
    fixture.engine.maintain().unwrap();
    assert_eq!(count_tokens(), 20_000);
    fixture.run_timers_after(0);
    assert_eq!(count_tokens(), 0);
}

#[test]
fn a_trim_that_was_scheduled_while_the_clock_was_ahead_still_runs() {
    let fixture = Fixture::new();
    fixture.add_entries(10);
    fixture.step_clock(DAY_MS);
    fixture.run(|txn| {
        txn.set_retention(
            KEY,
            Some(Retention {
                max_len: Some(3),
                ..Retention::default()
            }),
        )
    });
    fixture.run_timers_after(-DAY_MS);
    assert_eq!(fixture.get_len(KEY), 3);
}

#[test]
fn a_retry_that_was_scheduled_while_the_clock_was_ahead_still_runs() {
    let fixture = Fixture::with_pending(1);
    let dead_letters = Some(DeadLetters {
        max_deliveries: 1,
        stream: b"dead".into(),
    });
    let policy = DeliveryPolicy {
        redeliver_ms: Some(1000),
        dead_letters,
        backoff: None,
    };
    fixture.run(|txn| txn.set_delivery_policy(KEY, "workers", policy.clone()));
    // A lock makes the target a store, so moving the dead letter fails.
    fixture
        .engine
        .transact("dead", |txn| {
            txn.lock_group("dead", "group", "owner", 1 << 40)
        })
        .unwrap();
    fixture.run_timers_after(DAY_MS);
    fixture
        .engine
        .transact("dead", |txn| txn.delete_key("dead"))
        .unwrap();
    fixture.run_timers_after(2000 - DAY_MS);
    assert_eq!(fixture.get_len("dead"), 1);
}

#[test]
fn a_backlog_tells_when_its_oldest_pending_entry_was_delivered() {
    let fixture = Fixture::new();
    fixture.add_entries(2);
    fixture.run(|txn| txn.create_group(KEY, "workers", NewGroup::default()));
    fixture.step_clock(3_600_000);
    let delivered_ms = fixture.engine.now_ms();
    for _ in 0..2 {
        fixture.run(|txn| read_ids(txn, "workers", 1));
        fixture.step_clock(5);
    }
    assert_eq!(
        fixture.run(|txn| txn.list_backlogs(KEY, None, usize::MAX))[0].oldest_delivery_ms,
        Some(delivered_ms)
    );
}
