//! Opening and closing a directory, and what others do to it meanwhile.

use std::assert_matches;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use penstock_engine::offline::{self, OfflineError};
use penstock_engine::{Durability, Engine, EntryId, Error, OpenError, Options, Result, Retention};

use crate::contents::{self, END_MS, SetClock};
use crate::files::{Files, HEADER, create_temp_directory};

const ACTIVE_LOG: &str = "0000000001-0.log";

fn add_entry(engine: &Engine) -> Result<EntryId> {
    engine.transact("jobs", |txn| txn.add("jobs", &["field", "value"]))
}

#[test]
fn a_log_that_is_truncated_after_a_clean_stop_is_corrupt_at_any_length() {
    let directory = create_temp_directory();
    let engine = Engine::open(&directory, contents::options()).unwrap();
    (0..5).for_each(|_| _ = add_entry(&engine).unwrap());
    drop(engine);
    let complete = Files::read(&directory);
    let frames = complete
        .frames()
        .into_iter()
        .filter(|frame| frame.file == ACTIVE_LOG);
    for len in frames.flat_map(|frame| [frame.at.start, frame.at.start + 3]) {
        let mut files = complete.clone();
        files.bytes(ACTIVE_LOG).truncate(len);
        let truncated = files.write();
        assert!(
            !offline::check(&truncated, drop).unwrap().is_servable(),
            "length {len}"
        );
        let copied = offline::restore(&truncated, create_temp_directory(), drop);
        assert_matches!(
            copied,
            Err(OfflineError::DataDirectory(OpenError::Failed(
                Error::Corrupt(_)
            )))
        );
        assert_matches!(
            contents::list_directory(&truncated),
            Err(OpenError::Failed(Error::Corrupt(_)))
        );
        assert_eq!(Files::read(&truncated), files);
    }
}

#[test]
fn no_write_to_a_removed_file_is_confirmed() {
    let removals: [fn(&Path); 5] = [
        |data| fs::remove_dir_all(data).unwrap(),
        |data| fs::rename(data, data.with_extension("moved")).unwrap(),
        |data| fs::remove_file(data.join(ACTIVE_LOG)).unwrap(),
        // The file keeps a link, as under a snapshot made with `cp -l`.
        |data| fs::rename(data.join(ACTIVE_LOG), data.join("other")).unwrap(),
        |data| {
            fs::write(data.join("other"), [0; HEADER]).unwrap();
            fs::rename(data.join("other"), data.join(ACTIVE_LOG)).unwrap();
        },
    ];
    for durability in [
        Durability::Always,
        Durability::EverySecond,
        Durability::Never,
    ] {
        for remove in removals {
            let parent = create_temp_directory();
            let data = parent.path().join("data");
            let engine = Engine::open(
                &data,
                Options {
                    durability,
                    ..contents::options()
                },
            )
            .unwrap();
            add_entry(&engine).unwrap();
            let confirmed = engine.confirmed();
            remove(&data);
            let error = add_entry(&engine).unwrap_err().to_string();
            assert!(
                error.contains(ACTIVE_LOG) && error.contains("removed"),
                "{error}"
            );
            assert_eq!(engine.confirmed(), confirmed);
            engine.close().unwrap_err();
        }
    }
}

#[test]
fn an_idle_engine_stops_when_a_file_that_it_needs_is_removed() {
    for name in [
        "manifest",
        ACTIVE_LOG,
        "0000000002-0.log",
        "0000000001.journal",
        "0000000002.journal",
    ] {
        let directory = create_temp_directory();
        let engine = Engine::open(&directory, contents::options()).unwrap();
        engine.maintain().unwrap();
        fs::remove_file(directory.path().join(name)).unwrap();
        engine.maintain().unwrap_err();
        assert!(add_entry(&engine).unwrap_err().to_string().contains(name));
    }
}

#[test]
fn a_checkpoint_that_is_removed_under_the_engine_is_written_again() {
    let directory = crate::sample::files().write();
    let engine = Engine::open(&directory, contents::options()).unwrap();
    engine.checkpoint().unwrap();
    let name = Files::read(&directory)
        .0
        .into_keys()
        .find(|name| name.ends_with(".checkpoint"))
        .unwrap();
    fs::remove_file(directory.path().join(name)).unwrap();
    engine.maintain().unwrap();
    let expected = contents::list_engine(&engine).unwrap();
    drop(engine);
    assert_eq!(contents::list_directory(&directory).unwrap(), expected);
}

/// Another host on NFS sees only the lock on the regular file. A format 1 engine takes only that on the directory.
#[test]
fn a_lock_on_either_the_lock_file_or_the_directory_excludes_engines_and_tools() {
    let directory = create_temp_directory();
    drop(Engine::open(&directory, contents::options()).unwrap());
    for path in [directory.path().join("lock"), directory.path().into()] {
        let other = File::open(path).unwrap();
        other.lock().unwrap();
        assert_matches!(
            Engine::open(&directory, contents::options()),
            Err(OpenError::InUse(_))
        );
        assert_matches!(
            offline::check(&directory, drop),
            Err(OfflineError::DataDirectory(OpenError::InUse(_)))
        );
        assert_matches!(
            offline::restore(&directory, create_temp_directory(), drop),
            Err(OfflineError::DataDirectory(OpenError::InUse(_)))
        );
        other.unlock().unwrap();
        let _engine = Engine::open(&directory, contents::options()).unwrap();
        assert_matches!(other.try_lock(), Err(fs::TryLockError::WouldBlock));
    }
}

#[test]
fn paused_timers_delete_nothing_until_a_start_without_the_option() {
    let directory = create_temp_directory();
    let engine = Engine::open(&directory, contents::options()).unwrap();
    add_entry(&engine).unwrap();
    let retention = Retention {
        max_age_ms: Some(1000),
        force: true,
        ..Retention::default()
    };
    engine
        .transact("jobs", |txn| txn.set_retention("jobs", Some(retention)))
        .unwrap();
    engine
        .transact("brief", |txn| txn.add("brief", &["field", "value"]))
        .unwrap();
    engine
        .transact("brief", |txn| txn.set_expiry("brief", Some(END_MS + 1000)))
        .unwrap();
    drop(engine);
    for (pause_timers, expected) in [(true, (2, 1)), (false, (1, 0))] {
        let clock = Arc::new(SetClock((END_MS + 60_000).into()));
        let engine = Engine::open(
            &directory,
            Options {
                pause_timers,
                clock: clock.clone(),
                ..contents::options()
            },
        )
        .unwrap();
        clock.advance(1000);
        while engine.maintain().unwrap() {}
        assert_eq!(
            (
                engine.stats().keys,
                engine
                    .transact("jobs", |txn| txn.get_stream_len("jobs"))
                    .unwrap()
            ),
            expected
        );
        assert_eq!(
            engine
                .transact("brief", |txn| txn.get_stream_len("brief"))
                .unwrap(),
            u64::from(pause_timers)
        );
    }
}

/// Opens a new directory on a thread on which the system call `number` fails with `errno`, and returns the error.
#[allow(unsafe_code, reason = "no safe wrapper installs a seccomp filter")]
fn open_with_failing_call(number: libc::c_long, errno: i32) -> OpenError {
    let instruction = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut filter = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(
            libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K,
            1,
            number as u32,
        ),
        instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | errno as u32),
        instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let open = move || {
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        };
        // SAFETY: `program` and `filter` outlive the calls, which affect only this thread.
        unsafe {
            assert_eq!(
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64),
                0
            );
            assert_eq!(
                libc::prctl(
                    libc::PR_SET_SECCOMP,
                    u64::from(libc::SECCOMP_MODE_FILTER),
                    &raw const program
                ),
                0
            );
        }
        Engine::open(create_temp_directory().path(), contents::options()).unwrap_err()
    };
    std::thread::spawn(open).join().unwrap()
}

#[test]
fn a_missing_system_feature_is_named() {
    for (number, errno, expected) in [
        (
            libc::SYS_fallocate,
            libc::EOPNOTSUPP,
            "does not support fallocate",
        ),
        (libc::SYS_madvise, libc::EINVAL, "Linux 5.14 or later"),
    ] {
        let error = open_with_failing_call(number, errno);
        assert!(error.to_string().contains(expected), "{error}");
        assert_matches!(error, OpenError::Failed(Error::Storage(it)) if it.kind() == std::io::ErrorKind::Unsupported);
    }
}
