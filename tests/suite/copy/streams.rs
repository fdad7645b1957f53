//! What a copy carries.

use penstock_tests::Command;

use super::fixture::{
    CopyProcess, Fixture, add_entries, dump_state, format_url, has_command, run_script,
    start_penstock,
};

#[test]
fn counters_groups_consumers_and_expiry_are_kept_and_the_source_is_unchanged() {
    let mut fixture = Fixture::new();
    add_entries(&mut fixture.source, "s", 1..=9);
    run_script(
        &mut fixture.source,
        "XGROUP CREATE s workers 0
         XGROUP CREATE s late $
         XGROUP CREATE s ahead 99 ENTRIESREAD 4
         XREADGROUP GROUP workers ann COUNT 3 STREAMS s >
         XREADGROUP GROUP workers bob COUNT 2 STREAMS s >
         XGROUP CREATECONSUMER s workers idle
         XCLAIM s workers bob 0 2 TIME 1234567 RETRYCOUNT 7
         XCLAIM s late eve 0 8 FORCE JUSTID RETRYCOUNT 0
         XACK s workers 4
         XDEL s 7
         XSETID s 50-3 ENTRIESADDED 40
         PEXPIREAT s 99999999999999
         XADD last 18446744073709551615-18446744073709551615 same 1 same 2",
    );
    let before = dump_state(&mut fixture.source);
    assert!(fixture.copy().contains("2 streams, 9 entries"));
    assert_eq!(dump_state(&mut fixture.source), before);
    assert_eq!(
        fixture.target.run("XINFO STREAM s FULL").field("groups")[2].field("pending")[1][2]
            .integer(),
        1234567
    );
}

#[test]
fn empty_streams_keep_their_history() {
    let mut fixture = Fixture::new();
    run_script(
        &mut fixture.source,
        "XGROUP CREATE unused g $ MKSTREAM
         XGROUP CREATE bare g $ MKSTREAM
         XGROUP DESTROY bare g
         XADD trimmed MAXLEN 0 5 f v
         XADD deleted 5 f v
         XDEL deleted 5",
    );
    assert!(fixture.copy().contains("4 streams, 0 entries"));
}

#[test]
fn pending_entries_outlive_their_entries() {
    let mut fixture = Fixture::new();
    for (key, removal) in [
        ("trimmed", "XTRIM trimmed MAXLEN 2"),
        ("emptied", "XTRIM emptied MAXLEN 0"),
        ("deleted", "XDEL deleted 1 3 5"),
        ("rewound", "XTRIM rewound MAXLEN 0\nXSETID rewound 2"),
    ] {
        add_entries(&mut fixture.source, key, 1..=5);
        fixture.source.run(format!("XGROUP CREATE {key} g 0"));
        fixture
            .source
            .run(format!("XREADGROUP GROUP g ann STREAMS {key} >"));
        run_script(&mut fixture.source, removal);
    }
    fixture.copy();
    fixture.target.check(
        "XREADGROUP GROUP g ann COUNT 1 STREAMS deleted 0",
        "[[deleted [[1-0 (nil-array)]]]]",
    );
}

#[test]
fn streams_and_pending_lists_longer_than_a_page_are_complete() {
    let mut fixture = Fixture::new();
    add_entries(&mut fixture.source, "s", 1..=5000);
    run_script(
        &mut fixture.source,
        "XGROUP CREATE s all 0\nXGROUP CREATE s some 2000",
    );
    for index in 0..12 {
        fixture.source.run(format!(
            "XREADGROUP GROUP all c{} COUNT 400 STREAMS s >",
            index % 5
        ));
        fixture
            .source
            .run("XREADGROUP GROUP some c COUNT 99 STREAMS s >");
    }
    fixture
        .source
        .run_pipeline((1..5000).step_by(7).map(|id| format!("XDEL s {id}")))
        .unwrap();
    fixture
        .source
        .run_pipeline((1..5000).step_by(5).map(|id| format!("XACK s all {id}")))
        .unwrap();
    fixture.source.run("XTRIM s MINID 2500");
    fixture.copy();
}

#[test]
fn many_small_streams_and_large_entries_are_copied() {
    let mut fixture = Fixture::new();
    fixture
        .source
        .run_pipeline((0..1100).map(|n| format!("XADD small:{n} * n {n}")))
        .unwrap();
    for _ in 0..3 {
        fixture
            .source
            .run(Command::from("XADD large * blob").arg(vec![b'x'; 1_200_000]));
    }
    assert!(fixture.copy().contains("1,101 streams, 1,103 entries"));
}

#[test]
fn names_and_values_may_be_any_bytes() {
    let mut fixture = Fixture::new();
    run_script(
        &mut fixture.source,
        r#"XADD "\xff\x00 \r\n*" 1 "" "\x00\xfe" "\r\n" ""
           XGROUP CREATE "\xff\x00 \r\n*" "\x80" 0
           XREADGROUP GROUP "\x80" "\xc3\x28" STREAMS "\xff\x00 \r\n*" >
           XADD "" 1 f v
           XGROUP CREATE "" "" 0
           XREADGROUP GROUP "" "" STREAMS "" >"#,
    );
    fixture.copy();
}

#[test]
fn released_entries_stay_claimable_at_once() {
    let mut fixture = Fixture::new();
    let releases = has_command(&mut fixture.source, "xnack");
    for (key, length) in [("short", 3), ("long", 40)] {
        add_entries(&mut fixture.source, key, 1..=length);
        fixture.source.run(format!("XGROUP CREATE {key} g 0"));
        fixture
            .source
            .run(format!("XREADGROUP GROUP g ann STREAMS {key} >"));
        fixture.source.run(match releases {
            true => format!("XNACK {key} g FATAL IDS 2 1 3"),
            false => format!("XCLAIM {key} g \"\" 0 1 3 TIME 0"),
        });
        fixture.source.run(format!("XDEL {key} 1"));
    }
    let output = fixture.copy();
    let target_releases = has_command(&mut fixture.target, "xnack");
    assert_eq!(output.contains("no XNACK"), !target_releases, "{output}");
    assert_eq!(
        fixture.target.run("XPENDING long g 3 3 1")[0][2].integer() == -1,
        target_releases
    );
    fixture
        .target
        .check("XCLAIM long g bob 3600000 2 3 JUSTID", "[3-0]");
}

#[test]
fn a_pattern_and_a_database_select_what_is_copied() {
    let mut fixture = Fixture::new();
    run_script(
        &mut fixture.source,
        "XADD a:0 1 f v\nSELECT 2\nXADD a:2 1 f v\nXADD b:2 1 f v",
    );
    let [from, to] = fixture.servers.each_ref().map(format_url);
    let output = CopyProcess::start(&[&format!("{from}/2"), &format!("{to}/5"), "--match", "a:*"])
        .expect_success();
    assert!(output.contains("also has keys in: db0\n"), "{output}");
    fixture.target.check("KEYS *", "[]");
    fixture.target.run("SELECT 5");
    fixture.target.check("KEYS *", "[a:2]");
}

#[test]
fn policies_are_copied_where_the_target_has_them_and_reported_elsewhere() {
    let [_, target] = Fixture::new().servers;
    let mut fixture = Fixture::from_servers([start_penstock(), target]);
    run_script(
        &mut fixture.source,
        "XADD s IDMP producer once * f v
         XCFGSET s IDMP-DURATION 500 IDMP-MAXSIZE 7
         XADD s IDMP producer twice * f v
         XGROUP CREATE s g 0
         XGROUP CREATE s plain 0
         XRETAIN s MAXLEN 100 MAXBYTES 999999 FORCE
         XGROUP CONFIG s g REDELIVER 5000 MAXDELIVERIES 3 DEADLETTER dead",
    );
    let output = fixture.start(&[]).expect_failure("--allow-partial");
    fixture.assert_equal();
    assert!(output.contains("idempotent adds remember"), "{output}");
    if has_command(&mut fixture.target, "xcfgset") {
        assert_eq!(
            fixture
                .target
                .run("XINFO STREAM s")
                .field("idmp-maxsize")
                .integer(),
            7
        );
    }
    if has_command(&mut fixture.target, "xretain") {
        for query in ["XRETAIN s", "XGROUP CONFIG s g", "XGROUP CONFIG s plain"] {
            assert_eq!(fixture.target.run(query), fixture.source.run(query));
        }
    } else {
        assert!(
            output.contains("no retention or delivery policies"),
            "{output}"
        );
    }
}

#[test]
fn keys_that_cannot_be_carried_fail_the_run_unless_that_is_accepted() {
    let mut fixture = Fixture::new();
    let (creation, omission) = match (
        has_command(&mut fixture.source, "set"),
        has_command(&mut fixture.target, "set"),
    ) {
        (true, _) => (
            "SET other v",
            "left out: keys of type \"string\" are not copied: \"other\"",
        ),
        (_, true) => (
            "MG.ADD other group id FIELDS f v",
            "left out: message stores are copied only between",
        ),
        _ => (
            "XADD s IDMP producer once * f v",
            "left out: the IDs that idempotent adds remember",
        ),
    };
    run_script(&mut fixture.source, &format!("XADD s 1 f v\n{creation}"));
    assert!(
        fixture
            .start(&[])
            .expect_failure("--allow-partial")
            .contains(omission)
    );
    assert!(
        fixture
            .start(&["--allow-partial"])
            .expect_success()
            .contains(omission)
    );
    fixture.target.check("KEYS *", "[s]");
}

#[test]
fn backoff_delays_and_suspended_retention_are_carried_or_reported() {
    let [_, target] = Fixture::new().servers;
    let mut fixture = Fixture::from_servers([start_penstock(), target]);
    for key in ["jobs", "suspended", "active"] {
        add_entries(&mut fixture.source, key, 1..=3);
    }
    run_script(
        &mut fixture.source,
        "XGROUP CREATE jobs g 0
         XGROUP CONFIG jobs g BACKOFF 600000 900000
         XREADGROUP GROUP g ann STREAMS jobs >
         XNACK jobs g FAIL IDS 1 1 DELAY 5000000
         XNACK jobs g SILENT IDS 1 2
         XGROUP CREATE suspended g 0
         XRETAIN suspended MAXLEN 1
         XGROUP DESTROY suspended g
         XRETAIN active MAXLEN 9",
    );
    if !has_command(&mut fixture.target, "xretain") {
        assert!(
            fixture
                .start(&[])
                .expect_failure("--allow-partial")
                .contains("no back-off or delayed redelivery")
        );
        return;
    }
    // The second run finds the policies on the target.
    for _ in 0..2 {
        fixture.copy();
        for query in [
            "XGROUP CONFIG jobs g",
            "XRETAIN suspended",
            "XRETAIN active",
        ] {
            assert_eq!(fixture.target.run(query), fixture.source.run(query));
        }
        fixture
            .target
            .check("XRETAIN suspended", "[... suspended :1]");
        fixture.target.check(
            "XPENDING jobs g DELAYED - + 9",
            "[[1-0 :4000000..5000000 :1]]",
        );
    }
}
