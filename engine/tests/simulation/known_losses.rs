//! Ways in which similar systems have lost data, and one that the simulation found here.
//! Restarting on a full disk is in `full_disk`.

use penstock_engine::{Disk, Engine, EntryId, Error, OpenError, References, Threshold};

use crate::disk::{CrashOutcome, Fault};
use crate::host::{Host, MODES};
use crate::model::Keys;
use crate::observe;

const VALUE: [u8; 100] = [b'.'; 100];

fn add(engine: &Engine, key: &str) -> EntryId {
    engine
        .transact(key, |txn| txn.add(key, &[&b"n"[..], &VALUE]))
        .unwrap()
}

fn contents(engine: &Engine) -> Keys {
    observe::keys(engine, 0).unwrap()
}

/// Leaves a few entries of `kept` in each of several segments whose other entries are gone.
fn with_sparse_segments(host: &mut Host) -> Engine {
    let engine = host.start();
    for index in 0..120 {
        add(&engine, if index % 10 == 0 { "kept" } else { "trimmed" });
        if index % 20 == 0 {
            engine.maintain().unwrap();
        }
    }
    engine
        .transact("trimmed", |txn| {
            txn.trim_stream("trimmed", Threshold::MaxLen(0))
        })
        .unwrap();
    engine.checkpoint().unwrap();
    engine.maintain().unwrap();
    engine
}

#[test]
fn a_compaction_that_is_interrupted_at_any_call_loses_nothing() {
    for calls in 0.. {
        let mut host = Host::new(calls.into());
        let engine = with_sparse_segments(&mut host);
        let before = contents(&engine);
        let compactions = engine.stats().compactions;
        host.clock.step(6000);
        host.disk.schedule(Fault::Halt, calls);
        let is_complete = engine.maintain().is_ok();
        assert!(
            !is_complete || engine.stats().compactions > compactions && calls > 10,
            "it was no compaction"
        );
        host.kill(engine);
        host.cut_power(None);
        assert_eq!(
            contents(&host.start()),
            before,
            "halted after {calls} calls"
        );
        if is_complete {
            break;
        }
    }
}

#[test]
fn a_header_without_its_body_and_a_body_without_its_header_are_cut_off() {
    for crash_outcome in [CrashOutcome::Heads, CrashOutcome::Tails] {
        let mut host = Host::new(0);
        let engine = host.start();
        add(&engine, "s");
        let before = contents(&engine);
        // The write goes through, and its sync does not.
        host.disk.schedule(Fault::HaltAtSync, 0);
        engine
            .transact("s", |txn| txn.add("s", &["n", &".".repeat(1500)]))
            .unwrap_err();
        host.kill(engine);
        host.cut_power(Some(crash_outcome));

        let engine = host.start();
        assert!(
            engine.recovery().cut_bytes > 0,
            "{crash_outcome:?} tore nothing"
        );
        assert_eq!(contents(&engine), before);
    }
}

#[test]
fn no_stream_is_deleted_on_the_word_of_corrupt_metadata() {
    let mut host = Host::new(0);
    let engine = with_sparse_segments(&mut host);
    let before = contents(&engine);
    let disk = host.disk.clone();
    drop(engine);
    let names = disk.list().unwrap();
    let mut assert_refused = |name: &str| {
        match host.try_start() {
            Err(OpenError::Failed(Error::Corrupt(damage))) => {
                assert!(damage.file.ends_with(name), "{damage}")
            }
            other => panic!("damage to {name} gave {other:?}"),
        }
        assert_eq!(disk.list().unwrap().len(), names.len(), "files have gone");
    };
    for name in names
        .iter()
        .filter(|name| *name == "manifest" || name.ends_with(".checkpoint"))
    {
        for offset in 0..disk.open(name).unwrap().size().unwrap() {
            disk.flip_bit(name, offset);
            assert_refused(name);
            disk.flip_bit(name, offset);
        }
        disk.rename(name, "mislaid").unwrap();
        assert_refused(name);
        disk.rename("mislaid", name).unwrap();
    }
    assert_eq!(contents(&host.start()), before);
}

#[test]
fn ids_are_not_issued_again_after_a_kill_though_the_entries_are_gone_and_the_clock_is_behind() {
    for (durability, is_checkpointed) in MODES
        .into_iter()
        .flat_map(|mode| [(mode, false), (mode, true)])
    {
        let mut host = Host::new(0);
        host.options.durability = durability;
        let engine = host.start();
        let ids = Vec::from_iter((0..50).map(|_| add(&engine, "s")));
        engine
            .transact("s", |txn| txn.delete_entries("s", &ids, References::Keep))
            .unwrap();
        if is_checkpointed {
            engine.checkpoint().unwrap();
            engine.maintain().unwrap();
            assert!(
                engine.stats().compactions > 0,
                "the entries are still in the log"
            );
        }
        host.kill(engine);
        host.clock.step(-60_000);
        assert!(add(&host.start(), "s") > ids[49]);
    }
}

#[test]
fn a_checkpoint_that_is_tried_again_after_a_failed_sync_spoils_nothing() {
    for calls in 0.. {
        let mut host = Host::new(0);
        let engine = host.start();
        add(&engine, "s");
        host.disk.schedule(Fault::SyncError, calls);
        if engine.checkpoint().is_ok() {
            assert!(calls > 5, "the checkpoint made few calls");
            break;
        }
        let before = contents(&engine);
        let file = || host.disk.machine().find("0000000001.checkpoint").ok();
        let written = file();
        engine.checkpoint().unwrap_err();
        assert_eq!(
            file(),
            written,
            "a file that the manifest may name was replaced"
        );
        host.kill(engine);
        assert_eq!(contents(&host.start()), before);
    }
}

#[test]
fn an_unreadable_segment_is_set_aside_while_the_later_ones_are_compacted_and_then_tried_again() {
    let mut host = Host::new(0);
    let engine = with_sparse_segments(&mut host);
    let mut expected = contents(&engine);
    expected.remove("trimmed");
    drop(engine);
    let list_segments = |host: &Host| {
        Vec::from_iter(
            host.disk
                .list()
                .unwrap()
                .into_iter()
                .filter(|it| it.ends_with(".log")),
        )
    };
    let segments = list_segments(&host);
    let engine = host.start();
    host.disk.machine().unreadable_file = Some(segments[0].clone());
    for _ in 0..2 {
        while engine.maintain().unwrap() {}
        host.clock.step(6000);
    }
    assert!(
        list_segments(&host).contains(&segments[0]) && !list_segments(&host).contains(&segments[1])
    );
    assert_eq!(host.disk.machine().failed_segment_reads, 1);
    std::assert_matches!(observe::keys(&engine, 0), Err(Error::Storage(_)));
    add(&engine, "trimmed");
    engine
        .transact("trimmed", |txn| txn.delete_key("trimmed"))
        .unwrap();

    host.disk.machine().unreadable_file = None;
    for _ in 0..2 {
        while engine.maintain().unwrap() {}
        host.clock.step(6000);
    }
    assert!(!list_segments(&host).contains(&segments[0]));
    assert_eq!(contents(&engine), expected);
}
