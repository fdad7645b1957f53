//! The sample directory, and the history that made it.
//!
//! `format-1/` has a compacted segment, a sealed one, a checkpoint, and a tail in both the log and the journal. Every
//! kind of record is in its tail, and every kind of state in its checkpoint. It never changes: a later format gets a
//! directory of its own, from the copy that the test of `generate` leaves in `target/tmp/sample`.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use penstock_engine::*;

use crate::contents::{END_MS, SetClock, options};
use crate::files::{Files, Frame};

/// What the sample holds.
pub fn contents() -> Vec<String> {
    include_str!("format-1.txt")
        .lines()
        .map(String::from)
        .collect()
}

pub fn files() -> Files {
    Files::read(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/directories/format-1"
    ))
}

/// The first frame that holds `text`, in a file whose name ends in `suffix`.
pub fn find_frame(suffix: &str, text: &str) -> Frame {
    let files = files();
    let holds = |it: &Frame| {
        memchr::memmem::find(&files.0[&it.file][it.at.clone()], text.as_bytes()).is_some()
    };
    files
        .frames()
        .into_iter()
        .find(|frame| frame.file.ends_with(suffix) && holds(frame))
        .unwrap()
}

pub fn generate(directory: &Path) -> Result<(), OpenError> {
    let clock = Arc::new(SetClock((END_MS - 100_000).into()));
    let engine = Engine::open(
        directory,
        Options {
            clock: clock.clone(),
            ..options()
        },
    )?;
    let run =
        |work: &mut dyn FnMut(&mut Txn<'_>) -> Result<()>| engine.transact(Scope::Everything, work);
    let wait = |ms| {
        clock.0.fetch_add(ms, Ordering::Relaxed);
        while engine.maintain()? {}
        Ok::<_, Error>(())
    };

    // Orders 1 to 6 share a segment with a stream that is deleted, so they are compacted.
    run(&mut |txn| {
        (1..=6).try_for_each(|n| {
            order(txn, n).and(txn.add("scratch", &["x", &"x".repeat(700)]).map(drop))
        })
    })?;
    run(&mut |txn| txn.delete_key("scratch").map(drop))?;
    engine.checkpoint()?;
    wait(0)?;
    wait(6000)?;
    // Orders 7 to 12 fill a segment that stays as it is.
    run(&mut |txn| (7..=12).try_for_each(|n| order(txn, n)))?;
    run(&mut |txn| stream_records(txn, "saved"))?;
    run(&mut |txn| store_records(txn, "saved"))?;
    run(&mut |txn| {
        txn.add("large", &["blob", &"0123456789".repeat(300)])
            .map(drop)
    })?;
    wait(0)?;
    run(&mut |txn| group_records(txn, "saved"))?;
    run(&mut |txn| {
        txn.create_group("orders", "billing", NewGroup::default())?;
        txn.read_group(
            &GroupRead::new("billing", "ann", 4),
            &[("orders".into(), GroupFrom::New)],
        )?;
        txn.add("brief", &["n", "0"])?;
        txn.set_idempotence_limits(
            "brief",
            IdempotenceLimits {
                duration_s: 1,
                per_producer: 5,
            },
        )?;
        add_once(txn, "brief")
    })?;
    wait(0)?;
    engine.checkpoint()?;

    // The wait forgets the token of `brief`.
    wait(2000)?;
    (13..=15).try_for_each(|n| run(&mut |txn| order(txn, n)))?;
    run(&mut |txn| stream_records(txn, "tail"))?;
    // This ends a segment in the middle of the tail.
    run(&mut |txn| txn.add("filler", &["blob", &"9".repeat(3600)]).map(drop))?;
    run(&mut |txn| txn.delete_key("filler").map(drop))?;
    run(&mut |txn| group_records(txn, "tail"))?;
    run(&mut |txn| store_records(txn, "tail"))?;
    run(&mut |txn| txn.acknowledge("orders", "billing", &[id(1)]).map(drop))?;
    run(&mut |txn| {
        order(txn, 16)?;
        txn.read_group(
            &GroupRead::new("billing", "bob", 2),
            &[("orders".into(), GroupFrom::New)],
        )
        .map(drop)
    })?;
    Ok(engine.close()?)
}

pub fn id(ms: u64) -> EntryId {
    EntryId::new(ms, 0)
}

fn add(txn: &mut Txn<'_>, key: &str, n: u64, value: &str) -> Result<()> {
    txn.add_with(
        key,
        &AddOptions {
            id: NewId::Exact(id(n)),
            ..AddOptions::default()
        },
        &["value", value],
    )
    .map(drop)
}

fn order(txn: &mut Txn<'_>, n: u64) -> Result<()> {
    add(txn, "orders", n, &format!("order-{n:02}"))
}

fn add_once(txn: &mut Txn<'_>, key: &str) -> Result<()> {
    let idempotent = Some(Idempotent {
        producer: b"producer",
        token: Some(b"token"),
    });
    txn.add_with(
        key,
        &AddOptions {
            idempotent,
            ..AddOptions::default()
        },
        &["value", "once"],
    )
    .map(drop)
}

fn stream_records(txn: &mut Txn<'_>, key: &str) -> Result<()> {
    (1..=7).try_for_each(|n| add(txn, key, n, &format!("{key}-{n}")))?;
    txn.trim_stream(key, Threshold::MaxLen(6))?;
    txn.delete_entries(key, &[id(4)], References::Keep)?;
    txn.set_stream_id(
        key,
        SetId {
            last_id: id(50),
            entries_added: Some(20),
            max_deleted_id: None,
        },
    )?;
    txn.set_idempotence_limits(
        key,
        IdempotenceLimits {
            duration_s: 3600,
            per_producer: 9,
        },
    )?;
    (0..2).try_for_each(|_| add_once(txn, key))?;
    txn.set_retention(
        key,
        Some(Retention {
            max_bytes: Some(1 << 20),
            max_len: Some(99),
            ..Retention::default()
        }),
    )?;

    let name = [key.as_bytes(), b"\x1b[2J\xff"].concat();
    let moved = Key { db: 1, name: &name };
    add(txn, "passing", 1, "renamed")?;
    txn.rename_key("passing", moved)?;
    txn.set_expiry(moved, Some(END_MS * 2))?;
    add(txn, "passing", 1, "dropped")?;
    txn.delete_key("passing").map(drop)
}

fn group_records(txn: &mut Txn<'_>, key: &str) -> Result<()> {
    txn.create_group(key, "gone", NewGroup::default())?;
    txn.destroy_group(key, "gone")?;
    txn.create_group(key, "workers", NewGroup::default())?;
    let dead_letters = Some(DeadLetters {
        max_deliveries: 9,
        stream: b"dead".into(),
    });
    txn.set_delivery_policy(
        key,
        "workers",
        DeliveryPolicy {
            redeliver_ms: Some(1 << 40),
            dead_letters,
            backoff: None,
        },
    )?;
    txn.create_consumer(key, "workers", "left")?;
    txn.delete_consumer(key, "workers", "left")?;
    txn.read_group(
        &GroupRead::new("workers", "first", 5),
        &[(key.into(), GroupFrom::New)],
    )?;
    txn.claim(key, "workers", "second", &[id(3)], ClaimOptions::default())?;
    txn.nack(
        key,
        "workers",
        &[id(5)],
        NackOptions {
            deliveries: Deliveries::Decrement,
            ..NackOptions::default()
        },
    )?;
    txn.acknowledge(key, "workers", &[id(2)]).map(drop)
}

fn store_records(txn: &mut Txn<'_>, prefix: &str) -> Result<()> {
    let store = &format!("{prefix}-store");
    let to = |sink| Target {
        sink,
        keep_ms: Some(1 << 40),
    };
    let frozen = to(Sink::Frozen(b"released".into()));
    let ordered = to(Sink::Ordered(b"released".into()));
    let plain = NewMessage {
        expected: Some(3),
        ..NewMessage::default()
    };
    let in_order = NewMessage {
        target: Some(&ordered),
        deadline: Some(Deadline::Idle(1 << 40)),
        ..plain
    };
    for (group, id, message) in [
        ("cart", "apple", plain),
        ("cart", "pear", plain),
        (
            "batch",
            "only",
            NewMessage {
                expected: Some(1),
                target: Some(&frozen),
                ..plain
            },
        ),
        (
            "steps",
            "one",
            NewMessage {
                seq: Some(1),
                ..in_order
            },
        ),
        (
            "steps",
            "three",
            NewMessage {
                seq: Some(3),
                ..in_order
            },
        ),
        ("void", "none", plain),
    ] {
        let message = NewMessage {
            id: Some(id.as_bytes()),
            ..message
        };
        txn.add_message(
            store,
            group,
            &message,
            &["value", &format!("{prefix}-{}", id.to_uppercase())],
        )?;
    }
    txn.remove_messages(store, "void", Removal::Group, false)?;
    let amendment = HeaderUpdate {
        condition: Some(Some(b"paid")),
        last_sequence: Some(7),
        ..HeaderUpdate::default()
    };
    txn.update_group_header(store, "cart", amendment)?;
    txn.lock_group(store, "cart", "holder", 1 << 40)?;
    txn.lock_group(store, "steps", "holder", 1 << 40)?;
    txn.unlock_group(store, "steps", "holder").map(drop)
}
