//! Message stores, between two Penstocks.

use penstock_tests::server::Stop;
use penstock_tests::{Client, Command, Reply};

use super::fixture::{Fixture, format_url, run_script, start_penstock};

fn start_penstocks() -> Fixture {
    Fixture::from_servers([start_penstock(), start_penstock()])
}

/// All that clients can read of the listed groups of the store `s`.
fn read_store(client: &mut Client) -> Vec<Reply> {
    let listings =
        ["CREATED", "MODIFIED"].map(|by| client.run(format!("MG.LIST s BY {by} COUNT 99999 FULL")));
    let reads = listings[0][3]
        .items()
        .iter()
        .map(|header| Command::from("MG.GET s").arg(header.field("group").text()));
    let pages = client.run_pipeline(reads).unwrap();
    pages.into_iter().chain(listings).collect()
}

/// Leaves on the target an unfinished copy of `s`, as a killed run does.
fn begin_restore(fixture: &mut Fixture) {
    let id = fixture.source.run("MG.DUMP s").field("id").integer();
    let marker = format!(
        "penstock-copy:{}/0#{id}",
        format_url(&fixture.servers[0]).trim_start_matches("redis://")
    );
    fixture.target.run(format!("MG.RESTORE s BEGIN {marker} 1"));
}

#[test]
fn a_store_keeps_its_deadlines_targets_markers_sequences_and_locks() {
    let mut fixture = start_penstocks();
    run_script(
        &mut fixture.source,
        "MG.ADD s delayed a DUEAT 99999999999999 INTO out EACH KEEP 5 FIELDS f 1
         MG.ADD s sized a SIZE 3 IDLE 99999999 INTO sized EACH FIELDS f 1
         MG.ADD s sized b FIELDS f 2
         MG.DEL s sized FIRST 1
         MG.ADD s closed a SIZE 1 INTO done KEEP 99999999 FIELDS f 1
         MG.ADD s ordered a SEQ 1 INTO ordered ORDERED FIELDS f 1
         MG.ADD s ordered c SEQ 3 FIELDS f 3
         MG.SET s empty CONDITION text
         MG.SET s delayed LASTSEQ 4
         MG.LOCK s locked ann 99999999
         PEXPIREAT s 99999999999999",
    );
    let output = fixture.start(&[]).expect_success();
    assert!(
        output.contains("2 streams, 2 entries, 1 message stores"),
        "{output}"
    );
    assert!(
        output.contains("each will release those messages"),
        "{output}"
    );
    fixture.start(&[]).expect_success();
    fixture.servers[1].restart(Stop::Kill);
    fixture.target = fixture.servers[1].connect();
    assert_eq!(
        read_store(&mut fixture.target),
        read_store(&mut fixture.source)
    );

    fixture.target.check("PEXPIRETIME s", ":99999999999999");
    let frozen = fixture.target.run("XRANGE done - +")[0][1]
        .field("frozen")
        .text();
    fixture
        .target
        .check(format!("MG.GET s {frozen}"), "[? (nil) [[a [f 1]]]]");
    fixture
        .target
        .check("MG.ADD s closed b FIELDS f 2", "[+closed ?]");
    fixture
        .target
        .check("MG.ADD s ordered x SEQ 1 FIELDS f 1", "[+duplicate ?]");
    fixture
        .target
        .check("MG.ADD s ordered b SEQ 2 FIELDS f 2", "[+released ?]");
    fixture
        .target
        .check("XRANGE ordered - +", "[[? [f 1]] [? [f 2]] [? [f 3]]]");
    fixture
        .target
        .check("MG.ADD s sized c FIELDS f 3", "[+released ?]");
    fixture.target.check("MG.LOCK s locked bob 5", "(nil)");
    assert_eq!(
        fixture.target.run("MG.LOCK s locked ann 5"),
        fixture.source.run("MG.LOCK s locked ann 5")
    );
}

#[test]
fn a_store_of_many_pages_is_complete() {
    let mut fixture = start_penstocks();
    fixture
        .source
        .run_pipeline((0..3000).map(|number| format!("MG.ADD s g{number} * FIELDS f {number}")))
        .unwrap();
    fixture
        .source
        .run_pipeline(
            (0..3000)
                .step_by(3)
                .map(|number| format!("MG.DEL s g{number} GROUP")),
        )
        .unwrap();
    fixture
        .source
        .run_pipeline((0..5000).map(|number| format!("MG.LOCK s lock{number} ann 99999999")))
        .unwrap();
    fixture
        .source
        .run_pipeline(
            (0..40).map(|_| Command::from("MG.ADD s large * FIELDS f").arg(vec![b'x'; 100_000])),
        )
        .unwrap();
    fixture.start(&[]).expect_success();
    let get_contents = |client: &mut Client| {
        read_store(client)
            .into_iter()
            .map(|reply| reply.to_string())
    };
    assert!(get_contents(&mut fixture.target).eq(get_contents(&mut fixture.source)));
    let takeovers = fixture
        .target
        .run_pipeline((0..5000).map(|number| format!("MG.LOCK s lock{number} bob 5")))
        .unwrap();
    assert!(takeovers.iter().all(|reply| reply.to_string() == "(nil)"));
}

#[test]
fn the_target_issues_versions_above_those_of_a_store_that_is_gone() {
    let mut fixture = start_penstocks();
    run_script(
        &mut fixture.source,
        "XADD stream 1 f v\nMG.LOCK s g ann 99999\nMG.LOCK s g ann 0",
    );
    let token = fixture
        .source
        .run("MG.LOCK s g bob 99999")
        .field("version")
        .integer();
    fixture.source.run("MG.LOCK s g bob 0");
    fixture.copy();
    fixture.servers[1].restart(Stop::Kill);
    assert!(
        fixture.servers[1]
            .connect()
            .run("MG.LOCK s g eve 99999")
            .field("version")
            .integer()
            > token
    );
}

#[test]
fn a_due_message_is_released_on_the_target_once_and_only_after_the_copy() {
    let mut fixture = Fixture::from_servers([
        penstock_tests::Server::start_with(&[("--pause-timers", "yes")]),
        start_penstock(),
    ]);
    run_script(
        &mut fixture.source,
        "XADD out 1 f old\nMG.ADD s g a DUE 0 INTO out EACH FIELDS f due",
    );
    fixture.start(&[]).expect_success();
    fixture.wait_for_target_reply("EXISTS s", ":0");
    fixture.start(&[]).expect_failure(
        "\"s\" is not copied: it may release its messages into a stream that is not copied",
    );
    fixture
        .target
        .check("XRANGE out - +", "[[1-0 [f old]] [? [f due]]]");
    fixture.target.check("EXISTS s", ":0");
}

#[test]
fn a_different_store_on_the_target_is_kept() {
    let mut fixture = start_penstocks();
    fixture.source.run("MG.ADD s g a FIELDS f source");
    fixture.target.run("MG.ADD s g a FIELDS f target");
    fixture
        .start(&["--delete"])
        .expect_failure("not copied: 1 of 1 message stores");
    fixture
        .target
        .check("MG.GET s g", "[? (nil) [[a [f target]]]]");
}

#[test]
fn an_unfinished_copy_is_redone_unless_the_source_has_lost_the_store() {
    let mut fixture = start_penstocks();
    run_script(
        &mut fixture.source,
        "MG.ADD s g a FIELDS f 1\nXADD stream 1 f v",
    );
    begin_restore(&mut fixture);
    fixture.start(&[]).expect_success();
    assert_eq!(
        read_store(&mut fixture.target),
        read_store(&mut fixture.source)
    );

    fixture.target.run("DEL s");
    begin_restore(&mut fixture);
    fixture.source.run("DEL s");
    fixture
        .start(&[])
        .expect_failure("\"s\" is not copied: the source no longer has it");
    fixture.source.run("MG.ADD s g b FIELDS f 2");
    fixture
        .start(&[])
        .expect_failure("\"s\" is not copied: the source has replaced it");
    fixture.start(&["--delete"]).expect_success();
    assert_eq!(
        read_store(&mut fixture.target),
        read_store(&mut fixture.source)
    );
}
