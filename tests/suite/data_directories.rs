//! `penstock check`, `repair`, `backup` and `restore`, on the directories of real daemons.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread;

use penstock_tests::polling::wait_until;
use penstock_tests::server::get_penstock_binary;
use penstock_tests::{Server, Stop};
use tempfile::TempDir;

use crate::lifecycle::assert_mentions;

/// Runs a subcommand that must exit with `code`, and returns all that it printed.
#[track_caller]
fn run_subcommand(subcommand: &str, directories: &[&Path], code: i32) -> String {
    let output = Command::new(get_penstock_binary())
        .arg(subcommand)
        .args(directories)
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

/// Starts a stopped server on another directory, moved to the path of its own.
fn resume_on(server: &mut Server, directory: &Path) {
    fs::remove_dir_all(server.dir()).unwrap();
    fs::rename(directory, server.dir()).unwrap();
    server.resume();
}

/// Flips a bit of `text`, in the file that holds it.
fn corrupt_file(directory: &Path, text: &[u8]) -> PathBuf {
    let mut files = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let corrupted = files.find(|file| {
        let mut bytes = fs::read(file).unwrap();
        let Some(offset) = bytes.windows(text.len()).position(|window| window == text) else {
            return false;
        };
        bytes[offset] ^= 1;
        fs::write(file, bytes).unwrap();
        true
    });
    corrupted.unwrap()
}

fn start_small_server() -> Server {
    let server = Server::start_with(&[("--segment-size", "16kb")]);
    let mut client = server.connect();
    for (id, value) in [(1, "first"), (2, "second"), (3, "third")] {
        client.run(format!("XADD jobs {id} name {value}"));
    }
    client.run("XGROUP CREATE jobs workers 0");
    client.run("XREADGROUP GROUP workers ann STREAMS jobs >");
    server
}

#[test]
fn check_shows_a_valid_directory_with_names_as_text_and_refuses_one_in_use() {
    let mut server = start_small_server();
    let add = penstock_tests::Command::from("XADD")
        .arg(*b"\x1b[2J\n\xff")
        .arg("1")
        .arg("f")
        .arg("v");
    server.connect().run(add);
    assert_mentions(
        &run_subcommand("check", &[server.dir()], 1),
        &["in use", "penstock backup"],
    );
    server.stop(Stop::Kill);
    let text = run_subcommand("check", &[server.dir()], 0);
    assert_mentions(
        &text,
        &[
            "Keys: 2, entries: 4, pending: 3",
            r#""\x1b[2J\n\xff""#,
            "last ID: 3-0",
            "is sound",
        ],
    );
    assert!(
        text.chars().all(|c| c == '\n' || !c.is_control()),
        "{text:?}"
    );

    fs::write(server.dir().join("ballast"), "not a header").unwrap();
    assert_mentions(
        &run_subcommand("check", &[server.dir()], 3),
        &["harmless:", "ballast"],
    );
    assert_mentions(
        &run_subcommand("check", &[TempDir::new().unwrap().path()], 1),
        &["no Penstock data"],
    );
}

#[test]
fn a_directory_that_the_daemon_refuses_is_checked_repaired_and_served() {
    let mut server = start_small_server();
    let parent = TempDir::new().unwrap();
    server.stop(Stop::Terminate);
    let file = corrupt_file(server.dir(), b"second");
    let new = parent.path().join("new");
    let file = file.to_str().unwrap();
    let lost = "lost: \"jobs\": 1 entry between 1-0 and 3-0";
    assert_mentions(
        &Server::expect_startup_failure(server.dir(), &[]),
        &[file, "offset", "penstock check", "penstock repair"],
    );
    assert_mentions(
        &run_subcommand("check", &[server.dir()], 4),
        &[file, "offset", lost, "penstock repair"],
    );
    assert_mentions(
        &run_subcommand("backup", &[server.dir(), &new], 4),
        &[file, "no backup"],
    );
    assert_mentions(
        &run_subcommand("repair", &[server.dir(), &new], 4),
        &[lost, "unknown: commit"],
    );
    assert_mentions(
        &run_subcommand("repair", &[server.dir(), &new], 1),
        &["exists already"],
    );
    assert_mentions(
        &run_subcommand("repair", &[&new, &parent.path().join("again")], 0),
        &["Nothing was lost"],
    );

    resume_on(&mut server, &new);
    let mut client = server.connect();
    client.check("XRANGE jobs - +", "[[1-0 [name first]] [3-0 [name third]]]");
    client.check("XACK jobs workers 1 2 3", ":3");
    client.check("XADD jobs 3-* name fourth", "3-1");
}

#[test]
fn a_backup_of_a_daemon_under_load_has_every_confirmed_transaction_complete() {
    let flags = [("--segment-size", "16kb")];
    let server = Server::start_with(&flags);
    let parent = TempDir::new().unwrap();
    server.connect().run("XGROUP CREATE kept group 0 MKSTREAM");
    let confirmed = AtomicI64::new(0);
    let is_done = AtomicBool::new(false);
    let capped = format!("XADD capped MAXLEN 5 * field {}", "x".repeat(2000));
    let work = [
        "XADD kept * field value",
        &capped,
        "XREADGROUP GROUP group consumer STREAMS kept >",
    ];
    let backups = thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let mut client = server.connect();
                for _ in (0..20_000).take_while(|_| !is_done.load(Ordering::SeqCst)) {
                    assert_eq!(client.run_transaction(work).unwrap().items().len(), 3);
                    confirmed.fetch_add(1, Ordering::SeqCst);
                }
            });
        }
        let backups = [50, 100, 150].map(|min_count| {
            let before = wait_until(|| {
                Some(confirmed.load(Ordering::SeqCst)).filter(|&count| count >= min_count)
            })
            .unwrap();
            let copy = parent.path().join(min_count.to_string());
            run_subcommand("backup", &[server.dir(), &copy], 0);
            (copy, before)
        });
        is_done.store(true, Ordering::SeqCst);
        backups
    });

    let mut restored = Server::start_with(&flags);
    for (copy, before) in backups {
        run_subcommand("check", &[&copy], 0);
        restored.stop(Stop::Kill);
        resume_on(&mut restored, &copy);
        let mut client = restored.connect();
        let count = client.run("XRANGE kept - +").items().len() as i64;
        assert!(count >= before, "{count} of {before}");
        assert_eq!(
            client.run("XPENDING kept group").items()[0].integer(),
            count
        );
        assert_eq!(
            client
                .run("XINFO STREAM capped")
                .field("entries-added")
                .integer(),
            count
        );
    }
}

#[test]
fn a_backup_is_restored_and_served() {
    let mut server = start_small_server();
    let parent = TempDir::new().unwrap();
    let backup = parent.path().join("backup");
    let restored = parent.path().join("restored");
    run_subcommand("backup", &[server.dir(), &backup], 0);
    assert_mentions(
        &run_subcommand("restore", &[&backup, server.dir()], 1),
        &["exists already"],
    );
    assert_mentions(
        &run_subcommand("restore", &[&backup, &restored], 0),
        &["Restored", "Keys: 1"],
    );
    server.stop(Stop::Kill);
    resume_on(&mut server, &restored);
    server.connect().check("XACK jobs workers 1 2 3", ":3");

    let file = corrupt_file(&backup, b"second");
    assert_mentions(
        &run_subcommand("restore", &[&backup, &restored], 4),
        &[file.to_str().unwrap(), "nothing was restored"],
    );
    assert!(!restored.exists());
}

#[test]
fn the_truncation_of_a_torn_tail_is_logged() {
    let mut server = start_small_server();
    server.stop(Stop::Terminate);
    let log = server.dir().join("0000000001-0.log");
    fs::write(&log, [fs::read(&log).unwrap(), b"torn".to_vec()].concat()).unwrap();
    server.resume();
    assert_mentions(
        &server.read_log(),
        &["truncating", "0000000001-0.log", "offset"],
    );
    server.connect().check("XLEN jobs", ":3");
}

#[test]
fn an_idle_daemon_exits_with_an_error_when_its_directory_is_removed() {
    let mut server = start_small_server();
    fs::remove_dir_all(server.dir()).unwrap();
    assert!(!server.wait_for_exit().success());
    assert_mentions(&server.read_log(), &["removed"]);
}
