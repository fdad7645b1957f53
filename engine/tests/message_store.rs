//! Message stores under a manual clock and manual timers: releases in steps, and steps of the clock.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use penstock_engine::{
    Added, Clock, Deadline, Direction, Durability, Engine, EntryId, HeaderUpdate, ListBy,
    ListQuery, NewMessage, Options, ReleaseState, Removal, Sink, Target, Txn,
};
use tempfile::TempDir;

const START_MS: u64 = 1_800_000_000_000;
const DAY_MS: u64 = 86_400_000;
/// With these segments, a step is 16 KiB or 64 messages.
const SEGMENT_BYTES: u64 = 1 << 20;
const STEP_BYTES: usize = 16 << 10;
const STEP_MESSAGES: u64 = 64;

#[derive(Debug)]
struct ManualClock(AtomicU64);

impl Clock for ManualClock {
    fn now_ms(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }
}

/// An engine whose store is `store`, and whose target stream is `out`.
struct Fixture {
    engine: Engine,
    clock: Arc<ManualClock>,
    directory: TempDir,
}

impl Fixture {
    fn new() -> Self {
        Self::open(
            tempfile::tempdir().unwrap(),
            Arc::new(ManualClock(START_MS.into())),
        )
    }

    fn open(directory: TempDir, clock: Arc<ManualClock>) -> Self {
        let options = Options {
            durability: Durability::Never,
            segment_bytes: SEGMENT_BYTES,
            clock: clock.clone(),
            background: false,
            ..Options::default()
        };
        Self {
            engine: Engine::open(&directory, options).unwrap(),
            clock,
            directory,
        }
    }

    fn restart(self) -> Self {
        drop(self.engine);
        Self::open(self.directory, self.clock)
    }

    fn set_time(&self, now_ms: u64) {
        self.clock.0.store(now_ms, Ordering::SeqCst);
    }

    fn transact<T>(&self, run: impl FnMut(&mut Txn<'_>) -> penstock_engine::Result<T>) -> T {
        self.engine.transact("store", run).unwrap()
    }

    /// Adds a message for each of `numbers`, which is its field `n` and its sequence number. Returns the last result.
    fn add_messages(
        &self,
        group: &str,
        numbers: Range<u64>,
        padding_bytes: usize,
        rule: NewMessage<'_>,
    ) -> Added {
        let padding = "x".repeat(padding_bytes);
        let add = |number: u64| {
            let message = NewMessage {
                seq: Some(number),
                ..rule
            };
            self.transact(|txn| {
                txn.add_message(
                    "store",
                    group,
                    &message,
                    &["n", &number.to_string(), "padding", &padding],
                )
            })
            .0
        };
        numbers.map(add).fold(Added::Duplicate, |_, added| added)
    }

    fn read_output(&self) -> Vec<u64> {
        let read = |txn: &mut Txn<'_>| {
            txn.read_range("out", EntryId::MIN..=EntryId::MAX, Direction::Forward, None)
        };
        let mut entries = self.engine.transact("out", read).unwrap();
        let mut numbers = Vec::new();
        while let Some(row) = entries.next_row().unwrap() {
            numbers.push(
                str::from_utf8(row.fields.unwrap().get("n").unwrap())
                    .unwrap()
                    .parse()
                    .unwrap(),
            );
        }
        numbers
    }

    /// Fires the timers until nothing is due, and returns the most entries that one round emitted.
    fn drain_timers(&self) -> u64 {
        let get_length = || {
            self.engine
                .transact("out", |txn| txn.get_stream_len("out"))
                .unwrap()
        };
        let mut max_count = 0;
        for _ in 0..10_000 {
            let previous_length = get_length();
            let has_more = self.engine.maintain().unwrap();
            max_count = max_count.max(get_length() - previous_length);
            if !has_more {
                return max_count;
            }
        }
        panic!("the timers are still due after 10,000 rounds");
    }

    fn list_names(&self, query: ListQuery) -> Vec<String> {
        let headers = self.transact(|txn| txn.list_groups("store", query)).headers;
        headers
            .iter()
            .map(|header| String::from_utf8_lossy(&header.group).into())
            .collect()
    }

    fn has_store(&self) -> bool {
        self.transact(|txn| txn.get_kind("store")).is_some()
    }
}

fn create_target(sink: fn(Vec<u8>) -> Sink) -> Target {
    Target {
        sink: sink(b"out".into()),
        keep_ms: None,
    }
}

fn create_rule(target: &Target, deadline_ms: Option<u64>) -> NewMessage<'_> {
    NewMessage {
        target: Some(target),
        deadline: deadline_ms.map(Deadline::At),
        ..NewMessage::default()
    }
}

#[test]
fn large_messages_that_are_due_together_are_released_one_per_round() {
    let fixture = Fixture::new();
    let target = create_target(Sink::Each);
    for number in 1..129 {
        fixture.add_messages(
            &number.to_string(),
            number..number + 1,
            STEP_BYTES,
            create_rule(&target, Some(START_MS + 1)),
        );
    }
    fixture.set_time(START_MS + 1);
    assert_eq!(fixture.drain_timers(), 1);
    assert_eq!(fixture.read_output(), Vec::from_iter(1..129));
}

#[test]
fn every_trigger_releases_a_large_group_in_steps_across_restarts() {
    for sink in [Sink::Each, Sink::Ordered] {
        for (padding_bytes, message_count, step_count) in
            [(0, 300, STEP_MESSAGES), (STEP_BYTES / 4, 30, 4)]
        {
            for trigger in ["size", "complete", "release", "deadline"] {
                let mut fixture = Fixture::new();
                let target = create_target(sink);
                let expected = (trigger == "size").then_some(message_count);
                let rule = NewMessage {
                    expected,
                    ..create_rule(&target, Some(START_MS + 1))
                };
                // Sequence number 1 never arrives, so an ordered group holds all until it ends.
                fixture.add_messages("g", 12..message_count + 2, padding_bytes, rule);
                fixture.add_messages("g", 2..12, padding_bytes, rule);
                match trigger {
                    "complete" => {
                        _ = fixture.transact(|txn| {
                            txn.update_group_header(
                                "store",
                                "g",
                                HeaderUpdate {
                                    complete: true,
                                    ..HeaderUpdate::default()
                                },
                            )
                        })
                    }
                    "release" => {
                        assert_eq!(
                            fixture
                                .transact(|txn| txn.release_group("store", "g", None))
                                .0,
                            message_count
                        )
                    }
                    "deadline" => fixture.set_time(START_MS + 1),
                    _ => {}
                }
                fixture.engine.maintain().unwrap();
                assert_eq!(
                    fixture
                        .transact(|txn| txn.get_group_header("store", "g"))
                        .version,
                    0,
                    "{trigger}"
                );
                fixture = fixture.restart();
                fixture.engine.maintain().unwrap();
                fixture.engine.checkpoint().unwrap();
                fixture = fixture.restart();

                let listing =
                    fixture.transact(|txn| txn.list_groups("store", ListQuery::default()));
                let release = fixture
                    .transact(|txn| txn.get_release_info("store", &listing.headers[0].group));
                assert_eq!(
                    (release.state, release.target),
                    (ReleaseState::Releasing, Some(target.clone()))
                );
                assert_eq!(
                    listing.store.messages + fixture.read_output().len() as u64,
                    message_count
                );
                assert_eq!(fixture.drain_timers(), step_count);
                let mut expected = Vec::from_iter((12..message_count + 2).chain(2..12));
                if matches!(target.sink, Sink::Ordered(_)) {
                    expected.sort_unstable();
                }
                assert_eq!(fixture.read_output(), expected, "{trigger}");
                assert!(!fixture.has_store());
            }
        }
    }
}

#[test]
fn a_long_run_is_emitted_in_steps_while_its_group_accepts_adds() {
    let fixture = Fixture::new();
    let target = create_target(Sink::Ordered);
    let rule = create_rule(&target, None);
    fixture.add_messages("g", 2..500, 0, rule);
    assert_eq!(fixture.add_messages("g", 1..2, 0, rule), Added::Released);
    assert_eq!(fixture.read_output().len() as u64, STEP_MESSAGES);
    fixture.add_messages("g", 500..501, 0, rule);
    assert_eq!(
        fixture.add_messages("g", 400..401, 0, rule),
        Added::Duplicate
    );
    assert_eq!(fixture.drain_timers(), STEP_MESSAGES);
    assert_eq!(fixture.read_output(), Vec::from_iter(1..501));
    assert_eq!(
        fixture
            .transact(|txn| txn.get_group_header("store", "g"))
            .last_sequence,
        500
    );
}

#[test]
fn later_groups_of_a_name_do_not_overtake_a_release() {
    let fixture = Fixture::new();
    let each = create_target(Sink::Each);
    fixture.add_messages(
        "g",
        100..400,
        0,
        NewMessage {
            expected: Some(300),
            ..create_rule(&each, None)
        },
    );
    for number in 400..403 {
        let rule = NewMessage {
            expected: Some(1),
            ..create_rule(&each, None)
        };
        assert_eq!(
            fixture.add_messages("g", number..number + 1, 0, rule),
            Added::Released
        );
    }
    fixture.add_messages(
        "g",
        1..3,
        0,
        create_rule(&create_target(Sink::Ordered), None),
    );
    let fixture = fixture.restart();
    fixture.drain_timers();
    assert_eq!(
        fixture.read_output(),
        Vec::from_iter((100..403).chain(1..3))
    );
}

#[test]
fn a_deadline_does_not_wait_for_a_large_release_in_its_store() {
    let fixture = Fixture::new();
    let target = create_target(Sink::Each);
    fixture.add_messages("small", 1..2, 0, create_rule(&target, Some(START_MS + 1)));
    fixture.add_messages(
        "large",
        2..1002,
        0,
        NewMessage {
            expected: Some(1000),
            ..create_rule(&target, None)
        },
    );
    fixture.set_time(START_MS + 2);
    (0..2).for_each(|_| _ = fixture.engine.maintain().unwrap());
    assert!(fixture.read_output().contains(&1));
}

#[test]
fn one_transaction_copies_a_bounded_amount_however_many_groups_it_releases() {
    let fixture = Fixture::new();
    let target = create_target(Sink::Each);
    for number in 1..13 {
        fixture.add_messages(
            &number.to_string(),
            number..number + 1,
            1 << 20,
            create_rule(&target, None),
        );
    }
    fixture.transact(|txn| {
        (1..13).try_for_each(|number| {
            txn.release_group("store", number.to_string(), None)
                .map(drop)
        })
    });
    assert_eq!(fixture.read_output().len(), 8);
    fixture.drain_timers();
    assert_eq!(fixture.read_output(), Vec::from_iter(1..13));
}

#[test]
fn a_deleted_large_group_is_hidden_at_once_and_removed_in_steps() {
    for removal in [Some(Removal::Group), Some(Removal::First(u64::MAX)), None] {
        let fixture = Fixture::new();
        let target = Target {
            sink: Sink::Drop,
            keep_ms: None,
        };
        fixture.add_messages("g", 1..301, 0, create_rule(&target, None));
        let count = match removal {
            Some(removal) => {
                fixture
                    .transact(|txn| txn.remove_messages("store", "g", removal, false))
                    .count
            }
            None => {
                fixture
                    .transact(|txn| txn.release_group("store", "g", None))
                    .0
            }
        };
        assert_eq!(count, 300);
        fixture.engine.maintain().unwrap();
        let fixture = fixture.restart();
        let keeps_group = matches!(removal, Some(Removal::First(_)));
        let info = fixture.transact(|txn| txn.get_store_info("store"));
        assert_eq!(
            (info.groups, info.messages, info.discarded_messages),
            (keeps_group.into(), 0, 300 - STEP_MESSAGES)
        );
        assert_eq!(
            fixture.list_names(ListQuery::default()).len(),
            usize::from(keeps_group)
        );
        fixture.drain_timers();
        assert_eq!(
            fixture
                .transact(|txn| txn.get_store_info("store"))
                .discarded_messages,
            0
        );
        assert_eq!(fixture.has_store(), keeps_group);
    }
}

#[test]
fn a_group_from_a_clock_that_was_ahead_hides_no_older_group() {
    let mut fixture = Fixture::new();
    for (group, now_ms) in [
        ("first", START_MS),
        ("ahead", START_MS + DAY_MS),
        ("last", START_MS + 10),
    ] {
        fixture.set_time(now_ms);
        fixture.add_messages(group, 1..2, 0, NewMessage::default());
    }
    // The clock is first before the time of `ahead`, and then just after it.
    for now_ms in [START_MS + 5000, START_MS + DAY_MS + 1] {
        fixture.set_time(now_ms);
        for by in [ListBy::Created, ListBy::Modified] {
            assert_eq!(
                fixture.list_names(ListQuery {
                    by,
                    older_ms: 1000,
                    ..ListQuery::default()
                }),
                ["first", "last"]
            );
            assert_eq!(
                fixture.list_names(ListQuery {
                    by,
                    ..ListQuery::default()
                }),
                ["first", "ahead", "last"]
            );
        }
        fixture.engine.checkpoint().unwrap();
        fixture = fixture.restart();
    }
}

#[test]
fn failed_releases_are_retried_after_the_clock_steps_back() {
    let fixture = Fixture::new();
    let target = create_target(Sink::Each);
    fixture
        .engine
        .transact("out", |txn| txn.lock_group("out", "g", "owner", DAY_MS))
        .unwrap();
    fixture.set_time(START_MS + DAY_MS / 2);
    for number in 1..301 {
        let rule = NewMessage {
            expected: Some(1),
            ..create_rule(&target, None)
        };
        assert_eq!(
            fixture.add_messages(&number.to_string(), number..number + 1, 0, rule),
            Added::Stored
        );
    }
    fixture.engine.maintain().unwrap();
    fixture.set_time(START_MS);
    fixture
        .engine
        .transact("out", |txn| txn.delete_key("out"))
        .unwrap();
    fixture.drain_timers();
    fixture.set_time(START_MS + 2000);
    fixture.drain_timers();
    assert_eq!(fixture.read_output().len(), 300);
}

#[test]
fn a_listing_of_huge_conditions_comes_in_pages() {
    let fixture = Fixture::new();
    let condition = vec![b'x'; 8 << 20];
    for group in ["a", "b", "c"] {
        fixture.transact(|txn| {
            txn.update_group_header(
                "store",
                group,
                HeaderUpdate {
                    condition: Some(Some(&condition)),
                    ..HeaderUpdate::default()
                },
            )
        });
    }
    let page = fixture.transact(|txn| txn.list_groups("store", ListQuery::default()));
    assert_eq!(page.headers.len(), 2);
    assert_eq!(
        fixture.list_names(ListQuery {
            after: page.cursor.unwrap(),
            ..ListQuery::default()
        }),
        ["c"]
    );
}
