//! What a transaction hands to the log, and which file its commit goes to.

use penstock_engine::{
    AddOptions, Direction, Engine, Entries, EntryId, GroupFrom, GroupRead, NewGroup, NewId,
    References, Result, Scope, SetId, Txn,
};

use crate::contents;
use crate::corruption::repair_and_list;
use crate::files::{Files, create_temp_directory};
use crate::sample::id;

fn add_entry(txn: &mut Txn<'_>, key: &str, number: u64) -> Result<()> {
    let add = AddOptions {
        id: NewId::Exact(id(number)),
        ..AddOptions::default()
    };
    txn.add_with(key, &add, &["number", &number.to_string()])
        .map(drop)
}

fn read_from(txn: &mut Txn<'_>, key: &str, first: u64) -> Result<Entries> {
    txn.read_range(key, id(first)..=EntryId::MAX, Direction::Forward, None)
}

fn collect_numbers(mut entries: Entries) -> Vec<u64> {
    let mut numbers = Vec::new();
    while let Some(row) = entries.next_row().unwrap() {
        assert_eq!(
            row.fields.unwrap().get("number"),
            Some(row.id.ms.to_string().as_bytes())
        );
        numbers.push(row.id.ms);
    }
    numbers
}

fn deliver_entry(txn: &mut Txn<'_>) -> Result<()> {
    txn.read_group(
        &GroupRead::new("workers", "ann", 1),
        &[("jobs".into(), GroupFrom::New)],
    )
    .map(drop)
}

/// The names of the files that differ after `write`.
fn list_changed_files(directory: &std::path::Path, write: impl FnOnce()) -> Vec<String> {
    let list_frames = || {
        let files = Files::read(directory);
        Vec::from_iter(
            files
                .frames()
                .into_iter()
                .map(|frame| (frame.file, frame.at)),
        )
    };
    let before = list_frames();
    write();
    let mut names = Vec::from_iter(
        list_frames()
            .into_iter()
            .filter(|frame| !before.contains(frame))
            .map(|it| it.0),
    );
    names.dedup();
    names
}

#[test]
fn a_commit_goes_to_one_file_and_repair_replays_both_files_in_commit_order() {
    let directory = create_temp_directory();
    let engine = Engine::open(&directory, contents::options()).unwrap();
    let run = |work: &dyn Fn(&mut Txn<'_>) -> Result<()>| {
        list_changed_files(directory.path(), || engine.transact("jobs", work).unwrap())
    };
    let log = ["0000000001-0.log"];
    let journal = ["0000000001.journal"];
    assert_eq!(run(&|txn| add_entry(txn, "jobs", 1)), log);
    assert_eq!(
        run(&|txn| txn.create_group("jobs", "workers", NewGroup::default())),
        journal
    );
    assert_eq!(
        run(&|txn| add_entry(txn, "jobs", 2).and(deliver_entry(txn))),
        log
    );
    assert_eq!(
        run(&|txn| txn
            .acknowledge("jobs", "workers", &[id(1)])
            .and(deliver_entry(txn))),
        journal
    );
    assert_eq!(
        run(&|txn| txn
            .acknowledge("jobs", "workers", &[id(2)])
            .and(add_entry(txn, "jobs", 3))),
        log
    );
    assert_eq!(run(&deliver_entry), journal);
    let expected = contents::list_engine(&engine).unwrap();
    assert_eq!(
        expected
            .iter()
            .filter(|line| line.contains(" pending "))
            .count(),
        1
    );
    drop(engine);
    let (report, salvaged) = repair_and_list(&Files::read(&directory));
    assert!(report.is_lossless(), "{report:?}");
    assert_eq!(salvaged, expected);
    assert_eq!(contents::list_directory(&directory).unwrap(), expected);
}

#[test]
fn a_transaction_reads_its_own_entries_with_no_write() {
    let directory = create_temp_directory();
    let engine = Engine::open(&directory, contents::options()).unwrap();
    engine
        .transact("jobs", |txn| {
            [10, 20]
                .into_iter()
                .try_for_each(|number| add_entry(txn, "jobs", number))
        })
        .unwrap();
    let write_and_read = |txn: &mut Txn<'_>| -> Result<_> {
        for number in [30, 40, 50] {
            add_entry(txn, "other", number + 1)?;
            add_entry(txn, "jobs", number)?;
        }
        let early_reply = read_from(txn, "jobs", 20)?;
        assert_eq!(collect_numbers(read_from(txn, "jobs", 25)?), [30, 40, 50]);
        assert_eq!(collect_numbers(read_from(txn, "jobs", 35)?), [40, 50]);
        // The IDs step back, within the batch.
        txn.delete_entries("jobs", &[id(40), id(50)], References::Keep)?;
        txn.set_stream_id(
            "jobs",
            SetId {
                last_id: id(50),
                entries_added: None,
                max_deleted_id: Some(id(1)),
            },
        )?;
        txn.set_stream_id(
            "jobs",
            SetId {
                last_id: id(30),
                entries_added: None,
                max_deleted_id: None,
            },
        )?;
        [33, 36]
            .into_iter()
            .try_for_each(|number| add_entry(txn, "jobs", number))?;
        assert_eq!(collect_numbers(read_from(txn, "jobs", 31)?), [33, 36]);
        Ok((early_reply, read_from(txn, "jobs", 0)?))
    };
    let mut staged = None;
    let changed = list_changed_files(directory.path(), || {
        staged = Some(engine.stage(Scope::Everything, write_and_read))
    });
    assert_eq!(changed, [""; 0]);
    let (early_reply, late_reply) = staged.unwrap().value.unwrap();
    engine.sync().unwrap();
    assert_eq!(collect_numbers(early_reply), [20, 30, 40, 50]);
    assert_eq!(collect_numbers(late_reply), [10, 20, 30, 33, 36]);
}

#[test]
fn the_log_moves_on_to_another_segment_while_a_transaction_is_open() {
    let directory = create_temp_directory();
    let engine = Engine::open(&directory, contents::options()).unwrap();
    engine
        .stage("filler", |txn| {
            txn.add("filler", &["field", &"v".repeat(5000)])
        })
        .value
        .unwrap();
    let add_across_commit = |txn: &mut Txn<'_>| {
        for key in ["jobs", "renamed", "deleted"] {
            add_entry(txn, key, 1)?;
        }
        engine.sync()?;
        add_entry(txn, "jobs", 2)?;
        txn.rename_key("renamed", "target")?;
        txn.delete_key("deleted")
    };
    engine
        .transact(Scope::Everything, add_across_commit)
        .unwrap();
    assert!(
        Files::read(&directory)
            .frames()
            .iter()
            .any(|frame| frame.file == "0000000002-0.log")
    );
    for (key, expected) in [("jobs", &[1, 2][..]), ("target", &[1])] {
        assert_eq!(
            collect_numbers(engine.transact(key, |txn| read_from(txn, key, 0)).unwrap()),
            expected
        );
    }
}

#[test]
fn a_thread_that_must_not_wait_never_grows_a_file() {
    let directory = create_temp_directory();
    let engine = Engine::open(&directory, contents::options()).unwrap();
    let get_log_size = || {
        std::fs::metadata(directory.path().join("0000000001-0.log"))
            .unwrap()
            .len()
    };
    let initial_size = get_log_size();
    let add_large = |txn: &mut Txn<'_>| txn.add("jobs", &["field", &"v".repeat(3000)]);
    assert!(engine.try_stage("jobs", add_large).is_none());
    let add_small = |_: &_| {
        engine
            .try_stage("jobs", |txn| txn.add("jobs", &["field", "value"]))
            .is_some()
    };
    assert!((1..1000).contains(&(0..1000).take_while(add_small).count()));
    assert_eq!(get_log_size(), initial_size);

    engine.maintain().unwrap();
    assert!(add_small(&0));
    engine.transact("jobs", add_large).unwrap();
}
