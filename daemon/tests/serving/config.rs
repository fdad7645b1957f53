//! CONFIG GET and SET of the settings for streams, with the errors of Redis 8.8, and their limits.

use penstock_tests::Server;

use crate::get_startup_error;

#[test]
fn stream_settings_are_set_at_the_start_and_by_config_set() {
    let server = Server::start_with(&[
        ("--stream-idmp-duration", "7"),
        ("--stream-node-max-entries", "0"),
    ]);
    let mut client = server.connect();
    client.check(
        "CONFIG GET stream-*",
        "[stream-idmp-duration 7 stream-idmp-maxsize 100 stream-node-max-entries 0]",
    );
    client.check(
        "CONFIG SET stream-idmp-maxsize 10000 STREAM-NODE-MAX-ENTRIES 10",
        "+OK",
    );
    let expected = "[stream-idmp-duration 7 stream-idmp-maxsize 10000 stream-node-max-entries 10]";
    client.check("CONFIG GET stream-*", expected);
}

#[test]
fn stream_settings_govern_approximate_trims_and_the_idempotence_limits() {
    let server = Server::start_with(&[("--stream-idmp-duration", "7")]);
    let mut client = server.connect();
    client.check(
        "CONFIG SET stream-node-max-entries 10 stream-idmp-maxsize 5",
        "+OK",
    );
    client.run_pipeline(["XADD s * f v"; 35]).unwrap();
    client.check("XTRIM s MAXLEN ~ 10", ":20");
    client.check(
        "XINFO STREAM s",
        "[... idmp-duration :7 idmp-maxsize :5 ...]",
    );
}

#[test]
fn a_value_out_of_range_is_refused_and_changes_nothing() {
    let server = Server::start();
    let mut client = server.connect();
    for (name, value, reason) in [
        (
            "stream-node-max-entries",
            "-1",
            "argument must be between 0 and 9223372036854775807 inclusive",
        ),
        (
            "stream-node-max-entries",
            "1kb",
            "argument couldn't be parsed into an integer",
        ),
        (
            "stream-idmp-duration",
            "0",
            "argument must be between 1 and 86400 inclusive",
        ),
        (
            "stream-idmp-duration",
            "86401",
            "argument must be between 1 and 86400 inclusive",
        ),
        (
            "stream-idmp-maxsize",
            "10001",
            "argument must be between 1 and 10000 inclusive",
        ),
    ] {
        let expected =
            format!("-ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}");
        client.check(
            format!("CONFIG SET slowlog-max-len 1 {name} {value}"),
            &expected,
        );
        assert!(get_startup_error(&[(&format!("--{name}"), value)]).contains("error"));
    }
    client.check(
        "CONFIG SET stream-idmp-maxsize 5 stream-idmp-maxsize 6",
        "contains duplicate",
    );
    client.check("CONFIG SET requirepass hunter2", "contains immutable");
    client.check(
        "CONFIG GET slowlog-max-len *-maxsize",
        "[slowlog-max-len 128 stream-idmp-maxsize 100]",
    );
}

#[test]
fn config_get_refuses_an_oversized_list_of_patterns() {
    let server = Server::start();
    server.connect().check(
        format!("CONFIG GET{}", " *a*".repeat(5000)),
        "contains exceed",
    );
}
