//! `--follow`, and runs that were interrupted.

use penstock_tests::polling::wait_until;
use rustix::process::Signal;

use super::fixture::{Fixture, add_entries, dump_state, run_script};

#[test]
fn following_keeps_up_and_ends_with_a_last_pass() {
    let mut fixture = Fixture::new();
    add_entries(&mut fixture.source, "s", 1..=50);
    run_script(
        &mut fixture.source,
        "XADD doomed 1 f v\nXADD reborn 7 f old\nXGROUP CREATE s g 0\nXGROUP CREATE s old 0",
    );
    let run = fixture.follow_with(&["--delete"]);
    add_entries(&mut fixture.source, "s", 51..=60);
    fixture.wait_for_target_reply("XLEN s", ":60");
    run_script(
        &mut fixture.source,
        "XREADGROUP GROUP g ann COUNT 30 STREAMS s >\nXTRIM s MINID 11\nXDEL s 20 40",
    );
    fixture.wait_for_target_reply("XLEN s", ":48");
    run_script(
        &mut fixture.source,
        "XACK s g 1 2 20\nXCLAIM s g bob 0 25\nXGROUP DESTROY s old",
    );
    fixture.wait_for_target_reply("XPENDING s g", "[:27 3-0 30-0 [[ann 26] [bob 1]]]");
    run_script(
        &mut fixture.source,
        "DEL doomed reborn\nXADD reborn 7 f new\nXADD fresh 1 f v",
    );
    fixture.wait_for_target_reply("EXISTS doomed", ":0");
    fixture.wait_for_target_reply("XRANGE reborn - +", "[[7-0 [f new]]]");
    run_script(
        &mut fixture.source,
        "XGROUP DELCONSUMER s g bob\nXADD latest 1 f v\nEXPIRE s 9999",
    );
    run.signal(Signal::INT).expect_success();
    fixture.assert_equal();
}

#[test]
fn a_change_that_no_counter_shows_is_found_and_repaired_only_with_delete() {
    let mut fixture = Fixture::new();
    add_entries(&mut fixture.source, "s", 1..=40);
    let run = fixture.follow();
    let adds = (1..40).map(|id| format!("XADD next {id} field value-{id}"));
    fixture
        .source
        .run_transaction(adds.chain(["XADD next 40 field other".into(), "RENAME next s".into()]))
        .unwrap();
    run.signal(Signal::INT)
        .expect_failure("\"s\" is not copied: the source has replaced it");
    fixture
        .target
        .check("XRANGE s 40 40", "[[40-0 [field value-40]]]");
    fixture.start(&["--delete"]).expect_success();
    fixture.assert_equal();
}

#[test]
fn random_traffic_and_kills_end_in_equal_servers() {
    let mut fixture = Fixture::new();
    let mut random = fastrand::Rng::with_seed(7);
    let mut run = fixture.follow();
    let mut commands = Vec::new();
    for id in 1..=6000_u64 {
        let key = random.u8(..3);
        let group = random.u8(..2);
        let consumer = random.u8(..3);
        let near = id.saturating_sub(random.u64(..200));
        let command = match random.u8(..100) {
            0..50 => format!("XADD s{key} {id} f {id}"),
            50..60 => format!("XREADGROUP GROUP g{group} c{consumer} COUNT 9 STREAMS s{key} >"),
            60..75 => format!("XACK s{key} g{group} {near} {} {}", near + 1, near + 2),
            75..88 => format!("XDEL s{key} {near}"),
            88..95 => format!("XCLAIM s{key} g{group} c{consumer} 0 {near}"),
            95..97 => format!("XGROUP CREATE s{key} g{group} 0"),
            97..99 => format!("XTRIM s{key} MAXLEN {}", random.u8(..)),
            _ => format!("XGROUP DELCONSUMER s{key} g{group} c{consumer}"),
        };
        commands.push(command);
        if id % 50 == 0 {
            // Some are refused, for a group that does not exist yet.
            fixture.source.run_pipeline(commands.drain(..)).unwrap();
        }
        if id % 1000 == 500 {
            run.kill();
            run = fixture.start(&["--follow"]);
        }
    }
    run.wait_for_output("following");
    run.signal(Signal::TERM).expect_success();
    fixture.assert_equal();
}

#[test]
fn a_killed_run_is_continued_after_the_source_has_moved_on() {
    let mut fixture = Fixture::new();
    add_entries(&mut fixture.source, "s", 1..=50);
    run_script(
        &mut fixture.source,
        "XGROUP CREATE s g 0\nXREADGROUP GROUP g ann COUNT 9 STREAMS s >",
    );
    fixture.follow().kill();
    add_entries(&mut fixture.source, "s", 51..=90);
    run_script(&mut fixture.source, "XTRIM s MINID 60\nXACK s g 2");
    fixture.copy();
}

#[test]
fn an_unfinished_copy_outlives_a_source_that_lost_its_data() {
    let mut fixture = Fixture::new();
    add_entries(&mut fixture.source, "gone", 1..=5);
    add_entries(&mut fixture.source, "restarted", 1..=5);
    fixture.follow().kill();
    let before = dump_state(&mut fixture.target);
    run_script(&mut fixture.source, "FLUSHALL\nXADD restarted 9 f v");
    fixture
        .start(&[])
        .expect_failure("\"gone\" is not copied: the source no longer has it");
    assert_eq!(dump_state(&mut fixture.target), before);
    fixture.start(&["--delete"]).expect_success();
    fixture.assert_equal();
}

#[test]
fn following_keeps_the_copies_of_streams_that_vanish_or_start_anew() {
    let mut fixture = Fixture::new();
    run_script(
        &mut fixture.source,
        "XADD flushed 1 f v\nXADD shorter 1 f v\nXADD shorter 2 f v\nXADD longer 1 f v",
    );
    run_script(
        &mut fixture.source,
        "XGROUP CREATE flushed g 0\nXREADGROUP GROUP g ann STREAMS flushed >",
    );
    let run = fixture.follow();
    let before = dump_state(&mut fixture.target);
    // By its IDs and its length alone, `longer` looks like a stream that was trimmed.
    fixture
        .source
        .run_transaction([
            "FLUSHDB",
            "XADD shorter 3 f v",
            "XADD longer 2 f v",
            "XADD longer 3 f v",
        ])
        .unwrap();
    run.wait_for_output("\"flushed\" is not copied: the source no longer has it");
    run.signal(Signal::INT)
        .expect_failure("not copied: 3 of 3 streams");
    assert_eq!(dump_state(&mut fixture.target), before);

    fixture.source.run("FLUSHDB");
    fixture
        .start(&["--delete"])
        .expect_failure("nothing was copied");
    assert_eq!(dump_state(&mut fixture.target), before);
}

#[test]
fn a_flush_in_the_middle_of_a_pass_removes_no_entry_and_no_pending_entry() {
    let mut fixture = Fixture::new();
    add_entries(&mut fixture.source, "s", 1..=20_000);
    run_script(
        &mut fixture.source,
        "XGROUP CREATE s g 0\nXREADGROUP GROUP g ann STREAMS s >",
    );
    let run = fixture.follow();
    fixture.source.run("XACK s g 1");
    let is_acknowledged = || {
        fixture
            .target
            .run("XPENDING s g 1 1 1")
            .items()
            .is_empty()
            .then_some(())
    };
    assert!(wait_until(is_acknowledged).is_some());
    // The pass has just begun its walk over the pending entries.
    fixture.source.run("FLUSHDB");
    run.signal(Signal::INT)
        .expect_failure("the source no longer has it");
    fixture.target.check("XLEN s", ":20000");
    fixture.target.check("XPENDING s g", "[:19999 ...]");
}

#[test]
fn following_carries_expiry_trims_and_destroyed_groups() {
    let mut fixture = Fixture::new();
    add_entries(&mut fixture.source, "s", 1..=9);
    run_script(
        &mut fixture.source,
        "XGROUP CREATE s g 0\nXADD expiring 1 f v",
    );
    let run = fixture.follow();
    fixture.source.run("PEXPIRE expiring 3000");
    run_script(
        &mut fixture.source,
        "XTRIM s MAXLEN 0\nXGROUP DESTROY s g\nXADD s 10 f v",
    );
    fixture.wait_for_target_reply("EXISTS expiring", ":0");
    run.signal(Signal::INT).expect_success();
    fixture.assert_equal();
}

#[test]
fn a_group_that_the_source_lost_between_runs_is_destroyed_only_with_delete() {
    let mut fixture = Fixture::new();
    run_script(
        &mut fixture.source,
        "XADD s 1 f v\nXGROUP CREATE s g 0\nXREADGROUP GROUP g ann STREAMS s >",
    );
    fixture.follow().kill();
    fixture.source.run("XGROUP DESTROY s g");
    fixture
        .start(&[])
        .expect_failure("only the target has the group \"g\"");
    fixture.target.check("XPENDING s g", "[:1 ...]");
    fixture.start(&["--delete"]).expect_success();
    fixture.assert_equal();
}

#[test]
fn following_stops_updating_a_copy_that_a_client_has_begun_to_use() {
    let mut fixture = Fixture::new();
    run_script(
        &mut fixture.source,
        "XADD written 1 f v\nXADD read 1 f v\nXGROUP CREATE read g 0",
    );
    let run = fixture.follow();
    run_script(
        &mut fixture.target,
        "XADD written 2 f mine\nXREADGROUP GROUP g ann STREAMS read >",
    );
    run.wait_for_output("\"written\" is not copied: a client has added entries");
    run.wait_for_output("\"read\" is not copied: a client reads from it");
    run.signal(Signal::INT)
        .expect_failure("not copied: 2 of 2 streams");
    fixture.target.check("XLEN written", ":2");
    fixture
        .target
        .check("XPENDING read g", "[:1 1-0 1-0 [[ann 1]]]");
}
