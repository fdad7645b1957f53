//! The exact times of back-offs.

use std::collections::BTreeSet;

use penstock_engine::{Backoff, DeliveryPolicy, GroupFrom, GroupRead, NackOptions, PendingQuery};

use crate::fixture::{Fixture, KEY, get_id, read_ids};

fn configure(fixture: &Fixture, redeliver_ms: Option<u64>) {
    let backoff = Some(Backoff {
        min_ms: 1000,
        max_ms: 4000,
    });
    let policy = DeliveryPolicy {
        redeliver_ms,
        backoff,
        dead_letters: None,
    };
    fixture.run(|txn| txn.set_delivery_policy(KEY, "workers", policy.clone()));
}

/// Asserts that a read gets nothing now, and returns in how many milliseconds it is told to try again.
fn get_retry_delay_ms(fixture: &Fixture) -> u64 {
    let read = GroupRead::new("workers", "worker", 10);
    let delivered = fixture.run(|txn| txn.read_group(&read, &[(KEY.into(), GroupFrom::New)]));
    assert!(delivered.streams.is_empty());
    delivered.retry_at_ms.unwrap() - fixture.engine.now_ms()
}

#[test]
fn a_failed_entry_is_due_after_a_doubling_delay() {
    let fixture = Fixture::with_pending(1);
    configure(&fixture, None);
    for expected_ms in [1000, 2000, 4000, 4000] {
        fixture.run(|txn| txn.nack(KEY, "workers", &[get_id(0)], NackOptions::default()));
        let delay_ms = get_retry_delay_ms(&fixture);
        assert!(
            (expected_ms..=expected_ms * 11 / 10).contains(&delay_ms),
            "{delay_ms} ms, expected {expected_ms}"
        );
        fixture.step_clock(delay_ms as i64 - 1);
        assert_eq!(get_retry_delay_ms(&fixture), 1);
        fixture.step_clock(1);
        assert_eq!(fixture.run(|txn| read_ids(txn, "workers", 10)), [get_id(0)]);
    }
}

#[test]
fn an_idle_entry_waits_for_redeliver_and_then_for_its_backoff() {
    let fixture = Fixture::with_pending(1);
    configure(&fixture, Some(10_000));
    for backoff_ms in [1000, 2000, 4000, 4000] {
        fixture.step_clock(10_000);
        assert_eq!(get_retry_delay_ms(&fixture), backoff_ms);
        fixture.step_clock(backoff_ms as i64);
        assert_eq!(fixture.run(|txn| read_ids(txn, "workers", 10)), [get_id(0)]);
    }
}

#[test]
fn jitter_spreads_entries_that_fail_in_the_same_millisecond() {
    let fixture = Fixture::with_pending(100);
    configure(&fixture, None);
    for index in 0..100 {
        fixture.run(|txn| txn.nack(KEY, "workers", &[get_id(index)], NackOptions::default()));
    }
    let pending = fixture.run(|txn| txn.list_pending(KEY, "workers", &PendingQuery::default()));
    let delays_ms = BTreeSet::from_iter(
        pending
            .iter()
            .map(|entry| entry.due_ms.unwrap() - fixture.engine.now_ms()),
    );
    assert!(
        delays_ms.len() > 40
            && delays_ms
                .iter()
                .all(|delay_ms| (1000..=1100).contains(delay_ms)),
        "{delays_ms:?}"
    );
}
