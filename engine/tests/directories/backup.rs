//! Backups, of directories at rest and under load.

use std::assert_matches;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use penstock_engine::offline::{self, OfflineError, Step};
use penstock_engine::*;

use crate::contents::{self, END_MS, SetClock};
use crate::files::{Files, create_temp_directory};
use crate::sample;

#[test]
fn a_backup_of_a_directory_at_rest_holds_all_of_it() {
    let directory = sample::files().write();
    let parent = create_temp_directory();
    let to = parent.path().join("to");
    let report = offline::check(&directory, drop).unwrap();
    let backup = offline::backup(&directory, &to, drop).unwrap();
    assert_eq!(
        (backup.commit, backup.keys),
        (report.commit, report.keys.len() as u64)
    );
    assert_eq!(Files::read(&directory), sample::files());
    assert_eq!(contents::list_directory(to).unwrap(), sample::contents());
}

#[test]
fn corruption_in_the_source_fails_the_backup_and_leaves_nothing() {
    for (suffix, text) in [
        (".log", "order-02"),
        (".log", "order-14"),
        (".journal", "bob"),
        (".checkpoint", "orders"),
    ] {
        let frame = sample::find_frame(suffix, text);
        let mut files = sample::files();
        files.bytes(&frame.file)[frame.body + 2] ^= 1;
        let directory = files.write();
        let parent = create_temp_directory();
        let error = offline::backup(&directory, parent.path().join("to"), drop).unwrap_err();
        let OfflineError::DataDirectory(OpenError::Failed(Error::Corrupt(damage))) = error else {
            panic!("{error}")
        };
        assert_eq!(
            (damage.file, damage.offset as usize),
            (directory.path().join(frame.file), frame.at.start)
        );
        assert!(Files::read(&parent).0.is_empty());
    }
}

#[test]
fn a_half_made_backup_has_another_name_and_does_not_open() {
    let directory = sample::files().write();
    let parent = create_temp_directory();
    let to = parent.path().join("to");
    let mut refusals = 0;
    offline::backup(&directory, &to, |progress| {
        assert!(!to.exists());
        if progress.step == Step::Copy && progress.done > 0 {
            let opened =
                contents::list_directory(Files::read(parent.path().join("to.partial")).write());
            assert_matches!(opened.map(drop), Err(OpenError::Failed(Error::Corrupt(_))));
            refusals += 1;
        }
    })
    .unwrap();
    assert!(refusals > 3);
}

#[test]
fn a_backup_holds_no_payload_that_was_deleted_before_it_began() {
    for is_checkpointed in [false, true] {
        let directory = create_temp_directory();
        let parent = create_temp_directory();
        let engine = Engine::open(&directory, contents::options()).unwrap();
        let many_ids = Vec::from_iter((0..5000).map(|index| format!("SECRET-{index}")));
        let add_all = |txn: &mut Txn<'_>| {
            txn.add("SECRET-key", &["field", "SECRET-dropped"])?;
            txn.add("trimmed", &["field", "SECRET-trimmed"])?;
            txn.add("trimmed", &["field", "public"])?;
            let message = |id| NewMessage {
                id: Some(id),
                ..NewMessage::default()
            };
            txn.add_message(
                "store",
                "group",
                &message(b"SECRET-id"),
                &["field", "SECRET-removed"],
            )?;
            txn.add_message("store", "group", &message(b"kept"), &["field", "public"])?;
            for id in &many_ids {
                txn.add_message(
                    "store",
                    "large",
                    &message(id.as_bytes()),
                    &["field", "SECRET-grouped"],
                )?;
            }
            txn.add("sparse", &["field", "public"])?;
            txn.add("sparse", &["field", "SECRET-deleted"])
        };
        let deleted_id = engine.transact(Scope::Everything, add_all).unwrap();
        if is_checkpointed {
            engine.checkpoint().unwrap();
        }
        let delete_all = |txn: &mut Txn<'_>| {
            txn.delete_key("SECRET-key")?;
            txn.trim_stream("trimmed", Threshold::MaxLen(1))?;
            txn.delete_entries("sparse", &[deleted_id], References::Keep)?;
            txn.remove_messages("store", "group", Removal::Ids(&[b"SECRET-id"]), false)?;
            txn.remove_messages("store", "large", Removal::Group, false)
                .map(drop)
        };
        engine.transact(Scope::Everything, delete_all).unwrap();

        let destination = parent.path().join("to");
        offline::backup(&directory, &destination, drop).unwrap();
        let has_secret = |path: &Path| {
            Files::read(path)
                .0
                .values()
                .any(|it| memchr::memmem::find(it, b"SECRET").is_some())
        };
        assert!(has_secret(directory.path()) && !has_secret(&destination));
        assert_eq!(
            contents::list_directory(&destination).unwrap(),
            contents::list_engine(&engine).unwrap()
        );
    }
}

/// Starts an engine on `directory` at `now_ms`, and returns the fencing token of a new lock.
fn issue_token(directory: &Path, now_ms: u64) -> u64 {
    let options = Options {
        clock: Arc::new(SetClock(now_ms.into())),
        ..contents::options()
    };
    let engine = Engine::open(directory, options).unwrap();
    let locking = engine
        .transact("locks", |txn| {
            txn.lock_group("locks", "group", "owner", 1000)
        })
        .unwrap();
    engine
        .transact("locks", |txn| txn.unlock_group("locks", "group", "owner"))
        .unwrap();
    let Locking::Held(header) = locking else {
        panic!("{locking:?}")
    };
    header.version
}

#[test]
fn the_first_start_of_a_backup_jumps_the_versions_once() {
    let source = create_temp_directory();
    let parent = create_temp_directory();
    let [backup, first, second, repaired] =
        ["backup", "first", "second", "repaired"].map(|it| parent.path().join(it));
    assert_eq!(issue_token(source.path(), END_MS), 1);
    offline::backup(&source, &backup, drop).unwrap();
    assert_eq!(issue_token(source.path(), END_MS), 2);

    let backup_files = Files::read(&backup);
    offline::restore(&backup, &first, drop).unwrap();
    offline::restore(&backup, &second, drop).unwrap();
    offline::repair(&backup, &repaired, drop).unwrap();
    assert_eq!(Files::read(&backup), backup_files);
    // The jump outlives a start that issues no version.
    contents::list_directory(&first).unwrap();
    let token = issue_token(&first, END_MS);
    assert!(token > 1 << 32);
    assert_eq!(issue_token(&first, END_MS + 1000), token + 1);
    assert!(issue_token(&second, END_MS + 2000) > token + 1);
    // With a clock that is far behind, too.
    assert!(issue_token(&backup, 0) > 1 << 32 && issue_token(&repaired, 0) > 1 << 32);
}

#[test]
fn a_format_1_backup_jumps_the_versions_and_a_format_1_data_directory_does_not() {
    let mut files = sample::files();
    assert!(issue_token(files.write().path(), END_MS) < 1000);
    files.0.remove("ballast");
    assert!(issue_token(files.write().path(), END_MS) > 1 << 32);
}

#[test]
fn a_restore_fills_an_empty_directory_and_leaves_any_other_alone() {
    let backup = sample::files().write();
    let destination = create_temp_directory();
    let mut corrupt = sample::files();
    let frame = sample::find_frame(".log", "order-08");
    corrupt.bytes(&frame.file)[frame.body + 2] ^= 1;
    offline::restore(corrupt.write(), &destination, drop).unwrap_err();
    assert_eq!(std::fs::read_dir(&destination).unwrap().count(), 0);

    offline::restore(&backup, &destination, drop).unwrap();
    let restored = Files::read(&destination);
    assert_matches!(
        offline::restore(&backup, &destination, drop),
        Err(OfflineError::Exists(_))
    );
    assert_matches!(
        offline::restore(&backup, &backup, drop),
        Err(OfflineError::Exists(_))
    );
    assert_eq!(
        (Files::read(&destination), Files::read(&backup)),
        (restored, sample::files())
    );
    assert_eq!(
        contents::list_directory(&destination).unwrap(),
        sample::contents()
    );
}

/// An engine whose every transaction spans two keys and both files, and leaves most of its bytes to compaction.
struct Busy {
    engine: Engine,
    clock: Arc<SetClock>,
    confirmed: AtomicU64,
}

impl Busy {
    fn open(directory: &Path) -> Self {
        let clock = Arc::new(SetClock(END_MS.into()));
        let options = Options {
            clock: clock.clone(),
            durability: Durability::Never,
            ..contents::options()
        };
        let engine = Engine::open(directory, options).unwrap();
        if engine.recovery().keys == 0 {
            engine
                .transact("kept", |txn| {
                    txn.create_group("kept", "group", NewGroup::default())
                })
                .unwrap();
        }
        Self {
            engine,
            clock,
            confirmed: 0.into(),
        }
    }

    fn write(&self) {
        let written = self.engine.transact(Scope::Everything, |txn| {
            txn.add("kept", &["field", "value"])?;
            txn.add("capped", &["field", &"x".repeat(500)])?;
            txn.trim_stream("capped", Threshold::MaxLen(2))?;
            txn.read_group(
                &GroupRead::new("group", "consumer", 1),
                &[("kept".into(), GroupFrom::New)],
            )
        });
        written.unwrap();
        self.confirmed.fetch_add(1, Ordering::SeqCst);
    }

    fn write_and_delete(&self) {
        (0..10).for_each(|_| self.write());
        self.maintain();
    }

    fn maintain(&self) {
        self.clock.0.fetch_add(6000, Ordering::Relaxed);
        self.engine.maintain().unwrap();
    }
}

/// The transactions in a backup, each of which must be whole.
fn count_transactions(copy: &Path) -> u64 {
    let report = offline::check(copy, drop).unwrap();
    assert!(
        report.is_servable() && report.damage.is_empty() && report.torn.is_empty(),
        "{report:?}"
    );
    let lines = contents::list_directory(copy).unwrap();
    let count = |start| lines.iter().filter(|line| line.starts_with(start)).count();
    let entries = count("0/kept entry");
    let counters = lines.iter().find(|it| it.starts_with("0/capped counters"));
    assert_eq!(count("0/kept pending"), entries);
    assert!(counters.unwrap().ends_with(&format!(" added {entries}")));
    entries as u64
}

#[test]
fn a_backup_outlasts_the_removal_of_the_files_that_it_is_copying() {
    let directory = create_temp_directory();
    let parent = create_temp_directory();
    let busy = Busy::open(directory.path());
    let to = parent.path().join("to");
    (0..4).for_each(|_| busy.write_and_delete());
    let before = busy.confirmed.load(Ordering::SeqCst);
    let files = Files::read(&directory);
    offline::backup(&directory, &to, |_| busy.write_and_delete()).unwrap();
    assert!(count_transactions(&to) >= before);
    busy.write_and_delete();
    assert!(files.0.keys().all(|file| !file.contains('.')
        || file.ends_with(".journal")
        || !directory.path().join(file).exists()));
}

#[test]
fn a_backup_outlasts_a_restart_of_the_engine() {
    let directory = create_temp_directory();
    let parent = create_temp_directory();
    let destination = parent.path().join("to");
    let busy = Busy::open(directory.path());
    (0..4).for_each(|_| busy.write_and_delete());
    let mut busy = Some(busy);
    let mut restart_count = 0;
    offline::backup(&directory, &destination, |_| {
        busy.take().unwrap().write_and_delete();
        busy = Some(Busy::open(directory.path()));
        restart_count += 1;
    })
    .unwrap();
    assert!(restart_count > 3 && count_transactions(&destination) >= 40);
}

/// Such an engine does not know the lock that makes it keep obsolete files.
#[test]
fn a_backup_starts_again_if_a_format_1_engine_removes_files_and_fails_if_that_goes_on() {
    for (churn_limit, is_expected_to_succeed) in [(1, true), (usize::MAX, false)] {
        let directory = create_temp_directory();
        let parent = create_temp_directory();
        let destination = parent.path().join("to");
        let busy = Busy::open(directory.path());
        (0..4).for_each(|_| busy.write_and_delete());
        std::fs::remove_file(directory.path().join("backup.lock")).unwrap();
        let mut churn_count = 0;
        let outcome = offline::backup(&directory, &destination, |progress| {
            if progress.step == Step::Copy && progress.done == 0 && churn_count < churn_limit {
                (0..6).for_each(|_| busy.write_and_delete());
                churn_count += 1;
            }
        });
        if is_expected_to_succeed {
            outcome.unwrap();
            assert_eq!(count_transactions(&destination), 100);
        } else {
            assert_matches!(outcome, Err(OfflineError::Changing(_)));
            assert!(Files::read(&parent).0.is_empty());
        }
    }
}

#[test]
fn backups_under_load_hold_whole_transactions_and_all_that_was_confirmed() {
    let directory = create_temp_directory();
    let parent = create_temp_directory();
    let busy = Busy::open(directory.path());
    let is_done = AtomicBool::new(false);
    busy.write();
    thread::scope(|scope| {
        let writers = [(); 2].map(|()| scope.spawn(|| (0..400).for_each(|_| busy.write())));
        scope.spawn(|| {
            while !is_done.load(Ordering::SeqCst) {
                busy.maintain();
            }
        });
        let backups = scope.spawn(|| {
            let names = (0..30).take_while(|&n| n < 3 || !is_done.load(Ordering::SeqCst));
            Vec::from_iter(names.map(|n| parent.path().join(n.to_string())).map(|to| {
                let before = busy.confirmed.load(Ordering::SeqCst);
                offline::backup(&directory, &to, drop).unwrap();
                (to, before)
            }))
        });
        let written = writers.map(|writer| writer.join());
        is_done.store(true, Ordering::SeqCst);
        written.into_iter().for_each(Result::unwrap);
        for (copy, before) in backups.join().unwrap() {
            assert!(count_transactions(&copy) >= before);
        }
    });
    let stats = busy.engine.stats();
    assert!(stats.checkpoints > 0 && stats.compactions > 0, "{stats:?}");
}
