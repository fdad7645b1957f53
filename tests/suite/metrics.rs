//! The page that Prometheus scrapes.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use penstock_tests::polling::{TIMEOUT, wait_until};
use penstock_tests::server::reserve_port;
use penstock_tests::{Command, Server};

struct Scraper {
    port: u16,
}

impl Scraper {
    fn start() -> (Server, Self) {
        let port = reserve_port();
        (
            Server::start_with(&[("--metrics-port", &port.to_string())]),
            Self { port },
        )
    }

    fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        socket
    }

    /// The status code and the body.
    fn get(&self, path: &str) -> (u16, String) {
        let mut socket = self.connect();
        let mut response = String::new();
        socket
            .write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
            .unwrap();
        socket.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (
            head.split(' ').nth(1).unwrap().parse().unwrap(),
            body.into(),
        )
    }

    fn get_value(&self, series: &str) -> Option<f64> {
        let (_, page) = self.get("/metrics");
        page.lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    /// Waits, because a command is timed only once its reply has left.
    #[track_caller]
    fn wait_for_value(&self, series: &str, expected: f64) {
        let reached = wait_until(|| self.get_value(series).filter(|&value| value == expected));
        assert_eq!(
            reached.or_else(|| self.get_value(series)),
            Some(expected),
            "{series}"
        );
    }
}

#[test]
fn commands_entries_and_syncs_are_counted_over_all_threads() {
    let (server, metrics) = Scraper::start();
    let mut clients: Vec<_> = (0..8).map(|_| server.connect()).collect();
    for client in &mut clients {
        client.run(format!("XADD s * f {}", "v".repeat(1000)));
    }
    clients[0].run("XRANGE s - + COUNT 5");
    clients[0].check("XPENDING s missing", "-NOGROUP...");

    metrics.wait_for_value(
        r#"penstock_command_duration_seconds_count{command="xadd"}"#,
        8.0,
    );
    metrics.wait_for_value(
        r#"penstock_command_duration_seconds_bucket{command="xadd",le="+Inf"}"#,
        8.0,
    );
    metrics.wait_for_value(
        r#"penstock_command_duration_seconds_count{command="xrange"}"#,
        1.0,
    );
    metrics.wait_for_value(r#"penstock_errors_total{code="NOGROUP"}"#, 1.0);
    metrics.wait_for_value("penstock_entries_added_total", 8.0);
    metrics.wait_for_value("penstock_entries_sent_total", 5.0);
    metrics.wait_for_value("penstock_connected_clients", 8.0);
    // Each add waited for its own sync, since the next was sent only after its reply.
    assert!(metrics.get_value("penstock_sync_duration_seconds_count") >= Some(8.0));
    assert!(metrics.get_value("penstock_commit_size_bytes_sum") >= Some(8000.0));
    assert!(metrics.get_value("penstock_received_bytes_total") >= Some(8000.0));
    assert!(metrics.get_value("penstock_sent_bytes_total") >= Some(5000.0));
}

#[test]
fn a_transaction_that_redirects_its_own_read_is_left_to_a_worker() {
    let (server, metrics) = Scraper::start();
    let mut client = server.connect();
    client.run("XGROUP CREATE s g $ MKSTREAM");
    for command in ["MULTI", "XADD s 1-1 f v", "XACK s g 1-1", "EXEC"] {
        client.run(command);
    }
    metrics.wait_for_value(
        r#"penstock_command_duration_seconds_count{command="exec"}"#,
        1.0,
    );
    assert_eq!(
        metrics.get_value("penstock_offloaded_commands_total"),
        Some(0.0)
    );
    for command in [
        "MULTI",
        "XGROUP SETID s g 0",
        "XREADGROUP GROUP g c STREAMS s >",
        "EXEC",
    ] {
        client.run(command);
    }
    metrics.wait_for_value("penstock_offloaded_commands_total", 1.0);
    metrics.wait_for_value("penstock_entries_sent_total", 1.0);
}

#[test]
fn an_add_that_adds_nothing_is_not_counted_as_an_entry() {
    let (server, metrics) = Scraper::start();
    let mut client = server.connect();
    client.check("XADD s NOMKSTREAM * f v", "(nil)");
    client.run("XADD s IDMP p i * f v");
    client.run("XADD s IDMP p i * f v");
    client.check("XADD s 1 f v", "-ERR...");
    metrics.wait_for_value(r#"penstock_commands_total{command="xadd"}"#, 4.0);
    assert_eq!(metrics.get_value("penstock_entries_added_total"), Some(1.0));
}

#[test]
fn time_spent_blocked_is_shown_apart() {
    let (server, metrics) = Scraper::start();
    server
        .connect()
        .check("XREAD BLOCK 100 STREAMS s $", "(nil-array)");
    metrics.wait_for_value(
        r#"penstock_command_blocked_seconds_count{command="xread"}"#,
        1.0,
    );
    assert!(
        metrics.get_value(r#"penstock_command_blocked_seconds_sum{command="xread"}"#) >= Some(0.09)
    );
}

#[test]
fn unknown_commands_are_named_as_text_in_a_bounded_number_of_series() {
    let (server, metrics) = Scraper::start();
    let mut client = server.connect();
    for command in ["invented", "INVENTED a", "(other)"] {
        client.check(command, "-ERR unknown command...");
    }
    client.call(Command::from("").arg(b"a\"} 1\n\xff")).unwrap();
    client
        .run_pipeline((0..500).map(|index| format!("invented{index}")))
        .unwrap();
    metrics.wait_for_value(r#"penstock_errors_total{code="ERR"}"#, 504.0);
    metrics.wait_for_value(
        r#"penstock_unknown_commands_total{command="invented"}"#,
        2.0,
    );
    metrics.wait_for_value(
        r#"penstock_unknown_commands_total{command="a\\\"}\\x201\\n\\xff"}"#,
        1.0,
    );
    let list_series = || -> Vec<(String, u64)> {
        let (_, page) = metrics.get("/metrics");
        let lines = page.lines().filter_map(|line| {
            line.strip_prefix("penstock_unknown_commands_total")?
                .rsplit_once(' ')
        });
        lines
            .map(|(labels, count)| (labels.into(), count.parse().unwrap()))
            .collect()
    };
    // A repeated series would lose a count here, as it would in Prometheus.
    let series = BTreeMap::from_iter(list_series());
    assert!(series.len() <= 65, "{series:?}");
    assert_eq!(series.values().sum::<u64>(), 504);
    client.run("CONFIG RESETSTAT");
    assert_eq!(list_series(), []);
}

#[test]
fn a_silent_connection_does_not_hold_up_other_requests() {
    let (_server, metrics) = Scraper::start();
    let _silent = metrics.connect();
    assert_eq!(
        ["/metrics", "/healthz", "/readyz", "/other"].map(|path| metrics.get(path).0),
        [200, 200, 200, 404]
    );
}
