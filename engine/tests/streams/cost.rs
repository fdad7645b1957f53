//! An operation visits what it returns or removes, and not the rest of the stream's state.

use penstock_engine::{
    AddOptions, DeadLetters, Deliveries, DeliveryPolicy, GroupFrom, GroupRead, NackOptions,
    PendingQuery, References, RetryDelay, Threshold, Trim,
};

use crate::fixture::{Fixture, KEY, get_id, list_ids, read_ids};

const COUNT: u64 = 30_000;

#[test]
fn a_trim_of_acknowledged_entries_visits_the_pending_ones_once() {
    let fixture = Fixture::with_pending(COUNT);
    let trim = Trim {
        references: References::Acknowledged,
        ..Threshold::MaxLen(0).into()
    };
    assert_eq!(fixture.run(|txn| txn.trim_stream(KEY, trim)), 0);
    fixture.run(|txn| txn.acknowledge(KEY, "workers", &[get_id(7), get_id(COUNT - 2)]));
    let add = AddOptions {
        trim: Some(trim),
        ..AddOptions::default()
    };
    fixture.run_in_few_steps(|txn| txn.add_with(KEY, &add, &["f", "v"]));
    assert_eq!(fixture.get_len(KEY), COUNT - 1);
}

#[test]
fn a_poll_visits_neither_dead_letters_nor_delayed_entries() {
    let fixture = Fixture::with_pending(2 * COUNT);
    let dead_letters = Some(DeadLetters {
        max_deliveries: 5,
        stream: b"dead".into(),
    });
    let policy = DeliveryPolicy {
        redeliver_ms: Some(1000),
        dead_letters,
        backoff: None,
    };
    fixture.run(|txn| txn.set_delivery_policy(KEY, "workers", policy.clone()));
    let fatal = NackOptions {
        deliveries: Deliveries::FATAL,
        ..NackOptions::default()
    };
    let delayed = NackOptions {
        delay: RetryDelay::Millis(60_000),
        ..NackOptions::default()
    };
    fixture.run(|txn| txn.nack(KEY, "workers", &list_ids(0..=COUNT - 1), fatal));
    fixture.run(|txn| txn.nack(KEY, "workers", &list_ids(COUNT..=2 * COUNT - 1), delayed));
    fixture.add_entries(1);
    assert_eq!(
        fixture.run_in_few_steps(|txn| read_ids(txn, "workers", 10)),
        [get_id(2 * COUNT)]
    );
}

#[test]
fn a_claiming_poll_skips_trimmed_entries_by_the_run() {
    let fixture = Fixture::with_pending(COUNT);
    fixture.run(|txn| txn.trim_stream(KEY, Threshold::MaxLen(1)));
    let read = GroupRead {
        claim_idle_ms: Some(0),
        ..GroupRead::new("workers", "other", 10)
    };
    let delivered =
        fixture.run_in_few_steps(|txn| txn.read_group(&read, &[(KEY.into(), GroupFrom::New)]));
    assert_eq!(delivered.streams[0].entries.len(), 1);
}

#[test]
fn a_listing_of_idle_entries_skips_the_others() {
    let fixture = Fixture::with_pending(COUNT);
    fixture.run(|txn| txn.nack(KEY, "workers", &[get_id(COUNT - 1)], NackOptions::default()));
    let query = PendingQuery {
        min_idle_ms: 1000,
        ..PendingQuery::default()
    };
    let idle = fixture.run_in_few_steps(|txn| txn.list_pending(KEY, "workers", &query));
    assert_eq!(
        Vec::from_iter(idle.iter().map(|entry| entry.id)),
        [get_id(COUNT - 1)]
    );
}

#[test]
fn a_summary_visits_only_consumers_that_have_entries() {
    let fixture = Fixture::with_pending(3);
    fixture.run(|txn| {
        (0..COUNT).try_for_each(|index| {
            txn.create_consumer(KEY, "workers", index.to_string())
                .map(drop)
        })
    });
    let summary = fixture.run_in_few_steps(|txn| txn.summarize_pending(KEY, "workers"));
    assert_eq!(summary.consumers, [(b"worker"[..].into(), 3)]);
}
