//! What a copy leaves alone, and what it says about it.

use penstock_tests::Server;
use penstock_tests::server::Program;
use rustix::process::Signal;

use super::fixture::{
    CopyProcess, Fixture, add_entries, dump_state, format_url, run_script, start_penstock,
};

#[test]
fn a_second_run_changes_nothing_or_adds_what_is_new() {
    let mut fixture = Fixture::new();
    add_entries(&mut fixture.source, "s", 1..=40);
    run_script(
        &mut fixture.source,
        "XGROUP CREATE s g 0\nXREADGROUP GROUP g ann COUNT 30 STREAMS s >\nXDEL s 3",
    );
    fixture.copy();
    fixture.copy();
    add_entries(&mut fixture.source, "s", 41..=50);
    run_script(
        &mut fixture.source,
        "XACK s g 1 3\nXREADGROUP GROUP g bob COUNT 15 STREAMS s >\nXGROUP CREATE s h 0",
    );
    fixture.copy();
}

#[test]
fn a_copy_that_has_been_used_since_is_not_overwritten() {
    let uses = [
        "XADD KEY 99 f v",
        "XDEL KEY 25",
        "XTRIM KEY MAXLEN 5",
        "XREADGROUP GROUP g ann STREAMS KEY >",
        "XACK KEY g 1",
        "XCLAIM KEY g ann 0 2",
        "XGROUP CREATE KEY own 0",
        "XGROUP CREATECONSUMER KEY g own",
        "EXPIRE KEY 9999",
    ];
    let mut fixture = Fixture::new();
    for n in 0..uses.len() {
        add_entries(&mut fixture.source, &format!("s{n}"), 1..=30);
        fixture.source.run(format!("XGROUP CREATE s{n} g 2"));
        fixture
            .source
            .run(format!("XCLAIM s{n} g ann 0 1 2 FORCE IDLE 60000"));
    }
    fixture.copy();
    for (n, command) in uses.iter().enumerate() {
        fixture.target.run(command.replace("KEY", &format!("s{n}")));
    }
    let before = dump_state(&mut fixture.target);
    fixture
        .start(&[])
        .expect_failure("not copied: 9 of 9 streams");
    assert_eq!(dump_state(&mut fixture.target), before);
}

#[test]
fn a_different_stream_of_the_same_name_is_kept_and_the_others_are_copied() {
    let mut fixture = Fixture::new();
    for key in ["older", r#""deep\x1b[2J""#, "free"] {
        add_entries(&mut fixture.source, key, 100..=140);
    }
    add_entries(&mut fixture.target, "older", 1..=5);
    add_entries(&mut fixture.target, r#""deep\x1b[2J""#, 100..=130);
    fixture.target.run(r#"XADD "deep\x1b[2J" 131 field other"#);
    let before = dump_state(&mut fixture.target);
    let output = fixture
        .start(&[])
        .expect_failure("not copied: 2 of 3 streams");
    assert!(output.contains(
        r#""deep\x1b[2J" is not copied: the target has a different stream: see entry 131-0"#
    ));
    fixture.target.check("XLEN free", ":41");
    fixture.target.run("DEL free");
    assert_eq!(dump_state(&mut fixture.target), before);
}

#[test]
fn one_server_under_two_names_is_refused() {
    let fixture = Fixture::new();
    let port = fixture.servers[0].address().port();
    CopyProcess::start(&[
        &format_url(&fixture.servers[0]),
        &format!("redis://localhost:{port}/1"),
    ])
    .expect_failure("are the same server");
}

#[test]
fn passwords_work_and_never_show() {
    let guarded = Server::start_program(Program::Penstock, &[("--requirepass", "hunter/2")]);
    let open = start_penstock();
    open.connect().run("XADD s 1 f v");
    let address = guarded.address();
    let from = format_url(&open);
    let mut outputs = vec![
        CopyProcess::start(&[&from, &format!("redis://:hunter%2F2@{address}")]).expect_success(),
    ];
    for (to, cause) in [
        (
            format!("redis://:hunter3@{address}"),
            "cannot connect to the target",
        ),
        (format!("redis://{address}"), "NOAUTH"),
        (format!("redis://:hunter/2@{address}"), "%2F"),
        (
            format!("redis://:hunter2@{address}/first"),
            "cannot use TO_URL",
        ),
        (format!("radish://:hunter2@{address}"), "cannot use TO_URL"),
    ] {
        outputs.push(CopyProcess::start(&[&from, &to]).expect_failure(cause));
    }
    outputs.push(
        CopyProcess::start(&[&from, "stray", &format!("redis://:hunter2@{address}")])
            .expect_failure("two URLs"),
    );
    assert!(
        outputs.iter().all(|output| !output.contains("hunter")),
        "{outputs:?}"
    );
}

#[test]
fn a_run_that_matches_nothing_fails_and_names_the_databases_with_keys() {
    let mut fixture = Fixture::new();
    run_script(
        &mut fixture.source,
        "SELECT 3\nXADD s 1 f v\nSELECT 11\nXADD s 1 f v\nSELECT 0",
    );
    assert!(
        fixture
            .start(&[])
            .expect_failure("nothing was copied")
            .contains("db3, db11")
    );
    fixture.source.run("XADD s 1 f v");
    fixture
        .start(&["--match", "other:*"])
        .expect_failure("no key that can be copied matches \"other:*\"");
    fixture
        .follow_with(&["--match", "other:*"])
        .signal(Signal::INT)
        .expect_failure("nothing was copied");
}
