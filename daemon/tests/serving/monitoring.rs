//! The values of the metrics, and CONFIG GET.

use penstock_tests::Server;
use penstock_tests::polling::wait_until;

use crate::http::{fetch_response, start_with_metrics};

fn fetch_page(port: u16, path: &str) -> String {
    fetch_response(port, path, None)
}

fn parse_value(page: &str, series: &str) -> Option<f64> {
    page.lines()
        .find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
}

#[test]
fn metrics_count_commands_on_all_threads_and_keep_time_blocked_apart() {
    let (server, port) = start_with_metrics(&[]);
    let mut clients = [server.connect(), server.connect(), server.connect()];
    for (client, token) in clients.iter_mut().zip(1..) {
        client.run(format!("XADD s IDMP p {token} * f v"));
    }
    clients[0].run("XADD s IDMP p 1 * f v");
    clients[0].run("XADD missing NOMKSTREAM * f v");
    clients[0].check("XADD s 1 f v", "-ERR...");
    clients[1].run("XRANGE s - + COUNT 2");
    clients[2].check("XREAD BLOCK 300 STREAMS s $", "(nil-array)");

    let is_complete = |page: &String| {
        parse_value(
            page,
            "penstock_command_duration_seconds_count{command=\"xread\"}",
        )
        .is_some()
    };
    let page = wait_until(|| Some(fetch_page(port, "/metrics")).filter(is_complete)).unwrap();
    let get_value =
        |series| parse_value(&page, series).unwrap_or_else(|| panic!("no {series} in {page}"));
    assert_eq!(
        get_value("penstock_command_duration_seconds_count{command=\"xadd\"}"),
        6.0
    );
    assert_eq!(get_value("penstock_entries_added_total"), 3.0);
    assert_eq!(get_value("penstock_entries_sent_total"), 2.0);
    assert_eq!(get_value("penstock_errors_total{code=\"ERR\"}"), 1.0);
    assert!(get_value("penstock_sync_duration_seconds_count") >= 3.0);
    let blocked_s = get_value("penstock_command_blocked_seconds_sum{command=\"xread\"}");
    assert!(
        blocked_s >= 0.3
            && get_value("penstock_command_duration_seconds_sum{command=\"xread\"}") < blocked_s
    );

    for (path, status) in [("/healthz", " 200 "), ("/readyz", " 200 "), ("/", " 404 ")] {
        assert!(
            fetch_page(port, path)
                .lines()
                .next()
                .unwrap()
                .contains(status),
            "{path}"
        );
    }
}

/// Returns the first page that has each of `series` with its value. A scrape may return the previous scan.
fn wait_for_series(port: u16, series: &[(&str, f64)]) -> String {
    let find_missing = |page: &str| {
        series
            .iter()
            .find(|(name, expected)| parse_value(page, name) != Some(*expected))
    };
    let page = wait_until(|| {
        Some(fetch_page(port, "/metrics")).filter(|page| find_missing(page).is_none())
    });
    let page = page.unwrap_or_else(|| fetch_page(port, "/metrics"));
    assert_eq!(find_missing(&page), None, "in {page}");
    page
}

#[test]
fn a_group_shows_its_exact_backlog_where_xinfo_cannot_tell() {
    let (server, port) = start_with_metrics(&[]);
    let mut client = server.connect();
    client.run("SELECT 3");
    for id in ["1000", "2000", "3000", "60000", "61000", "62000"] {
        client.run(format!("XADD s {id} f v"));
    }
    client.run("XGROUP CREATE s g 0");
    client.run("XGROUP CONFIG s g MAXDELIVERIES 5 DEADLETTER dead");
    client.run("XREADGROUP GROUP g c COUNT 3 STREAMS s >");
    client.run("XCLAIM s g other 0 2000 3000");
    client.run("XNACK s g FATAL IDS 1 1000");
    client.run("XDEL s 61000");
    let series = |name| format!("penstock_group_{name}{{db=\"3\",stream=\"s\",group=\"g\"}}");
    wait_for_series(
        port,
        &[
            (&series("lag_entries"), 2.0),
            (&series("pending_entries"), 2.0),
            (&series("redeliveries_total"), 2.0),
            (&series("dead_letters_total"), 1.0),
        ],
    );

    client.run("XTRIM s MAXLEN 1");
    wait_for_series(
        port,
        &[
            ("penstock_trimmed_unconsumed_total", 3.0),
            (&series("lag_entries"), 1.0),
        ],
    );
    client.run("DEL s");
    assert!(
        !wait_for_series(port, &[("penstock_consumer_groups", 0.0)])
            .contains("penstock_group_lag_entries")
    );
}

#[test]
fn pending_age_counts_from_delivery_and_an_id_that_is_no_time_has_no_age() {
    let (server, port) = start_with_metrics(&[]);
    let mut client = server.connect();
    let day_ago_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() - 86_400_000;
    for (stream, first_id) in [("timed", day_ago_ms), ("counted", 1)] {
        for id in first_id..first_id + 3 {
            client.run(format!("XADD {stream} {id} f v"));
        }
        client.run(format!("XGROUP CREATE {stream} g 0"));
        client.run(format!("XREADGROUP GROUP g c COUNT 2 STREAMS {stream} >"));
    }
    // The longest-held entry is not the first by ID.
    client.run("XCLAIM counted g other 0 2 IDLE 7200000");
    let page = wait_for_series(port, &[("penstock_consumer_groups", 2.0)]);
    let get_age_hours = |kind, stream| {
        let series = format!(
            r#"penstock_group_oldest_{kind}_age_seconds{{db="0",stream="{stream}",group="g"}}"#
        );
        (parse_value(&page, &series).unwrap() / 3600.0).round()
    };
    assert_eq!(
        [
            get_age_hours("unread", "timed"),
            get_age_hours("pending", "timed")
        ],
        [24.0, 0.0]
    );
    assert_eq!(
        [
            get_age_hours("unread", "counted"),
            get_age_hours("pending", "counted")
        ],
        [0.0, 2.0]
    );
}

#[test]
fn a_stream_whose_retention_is_suspended_is_counted() {
    let (server, port) = start_with_metrics(&[]);
    let mut client = server.connect();
    client.run("XGROUP CREATE jobs g 0 MKSTREAM");
    client.run("XRETAIN jobs MAXLEN 0");
    wait_for_series(
        port,
        &[
            ("penstock_streams_retention_suspended", 0.0),
            ("penstock_streams", 1.0),
        ],
    );
    client.run("XGROUP DESTROY jobs g");
    wait_for_series(port, &[("penstock_streams_retention_suspended", 1.0)]);
}

#[test]
fn client_memory_shows_a_queued_transaction_and_its_limit() {
    let (server, port) = start_with_metrics(&[("--client-memory", "64 MiB")]);
    let mut client = server.connect();
    client.run("MULTI");
    client.run(format!("XADD s * f {}", "v".repeat(1 << 20)));
    let page = wait_for_series(
        port,
        &[("penstock_client_memory_limit_bytes", f64::from(64 << 20))],
    );
    assert!(parse_value(&page, "penstock_client_memory_bytes") >= Some(f64::from(1 << 20)));
}

#[test]
fn groups_and_stores_beyond_the_limit_are_summed() {
    let (server, port) = start_with_metrics(&[("--metrics-max-names", "1")]);
    let mut client = server.connect();
    client.run("MULTI");
    for stream in 0..300 {
        client.run(format!("XGROUP CREATE s{stream} g 0 MKSTREAM"));
        client.run(format!("XADD s{stream} * f v"));
    }
    client.run("EXEC");
    client.run("XADD s200 * f v");
    client.run("MG.ADD small a * FIELDS f v");
    client.run("MG.ADD big a * DUE 3600000 DROP FIELDS f v");
    client.run("MG.ADD big a * FIELDS f v");
    client.run("MG.ADD big b * FIELDS f v");
    let page = wait_for_series(
        port,
        &[
            ("penstock_streams", 300.0),
            (
                r#"penstock_group_lag_entries{db="0",stream="s200",group="g"}"#,
                2.0,
            ),
            (
                r#"penstock_group_lag_entries{db="(other)",stream="(other)",group="(other)"}"#,
                299.0,
            ),
            (r#"penstock_store_messages{db="0",store="big"}"#, 3.0),
            (r#"penstock_store_groups{db="0",store="big"}"#, 2.0),
            (r#"penstock_store_timers{db="0",store="big"}"#, 1.0),
            (
                r#"penstock_store_messages{db="(other)",store="(other)"}"#,
                1.0,
            ),
        ],
    );
    assert_eq!(page.matches("penstock_group_lag_entries{").count(), 2);
}

#[test]
fn config_reports_the_settings_in_effect() {
    let server = Server::start_with(&[("--segment-size", "1 MiB"), ("--driver", "epoll")]);
    let mut client = server.connect();
    let expected = format!(
        "[driver epoll port {} segment-size 1048576]",
        server.address().port()
    );
    client.check("CONFIG GET PORT segment-* driver", &expected);
    client.check(
        "CONFIG SET slowlog-max-len 5 appendfsync no",
        "contains immutable",
    );
    client.check("CONFIG GET slowlog-max-len", "[slowlog-max-len 128]");
}
