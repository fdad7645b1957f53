//! The HTTP server on the metrics port: its limits, and who sees names.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use penstock_tests::Server;
use penstock_tests::polling::{TIMEOUT, wait_until};
use penstock_tests::server::reserve_port;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use socket2::{Domain, Socket, Type};

use crate::transports::Identity;

/// Starts a daemon, and returns it with its metrics port.
pub fn start_with_metrics(flags: &[(&str, &str)]) -> (Server, u16) {
    let port = reserve_port();
    (
        Server::start_with(&[flags, &[("--metrics-port", &port.to_string())]].concat()),
        port,
    )
}

fn connect(port: u16) -> TcpStream {
    let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    socket
}

/// Returns the status line, the headers and the body.
pub fn fetch_response(port: u16, path: &str, password: Option<&str>) -> String {
    let credentials =
        password.map(|password| BASE64_STANDARD.encode(format!("default:{password}")));
    let header = credentials
        .map(|it| format!("Authorization: Basic {it}\r\n"))
        .unwrap_or_default();
    let mut socket = connect(port);
    socket
        .write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n").as_bytes())
        .unwrap();
    io::read_to_string(socket).unwrap()
}

#[track_caller]
fn assert_healthy(port: u16) {
    let response = fetch_response(port, "/healthz", None);
    assert!(response.starts_with("HTTP/1.1 200"), "{response}");
}

#[track_caller]
fn wait_for_page(port: u16, password: Option<&str>, expected: &str) -> String {
    let page = wait_until(|| {
        Some(fetch_response(port, "/metrics", password)).filter(|page| page.contains(expected))
    });
    page.unwrap_or_else(|| {
        panic!(
            "no {expected} in {}",
            fetch_response(port, "/metrics", password)
        )
    })
}

fn set_open_file_limit(server: &Server, limit: u64) {
    let limits = Rlimit {
        current: Some(limit),
        maximum: getrlimit(Resource::Nofile).maximum,
    };
    prlimit(Pid::from_raw(server.pid() as i32), Resource::Nofile, limits).unwrap();
}

fn count_open_files(server: &Server) -> u64 {
    std::fs::read_dir(format!("/proc/{}/fd", server.pid()))
        .unwrap()
        .count() as u64
}

#[test]
fn idle_connections_neither_use_up_descriptors_nor_block_health_checks() {
    let (server, port) = start_with_metrics(&[]);
    set_open_file_limit(&server, 256);
    let _idle_sockets: Vec<_> = (0..515).map(|_| connect(port)).collect();
    assert_healthy(port);
    assert!(count_open_files(&server) < 150);
    server.connect().check("XADD s 1 f v", "1-0");
}

#[test]
fn a_connection_that_sends_no_complete_request_is_closed() {
    let (_server, port) = start_with_metrics(&[]);
    let mut socket = connect(port);
    socket.write_all(b"GET /healthz HTTP/1.1\r\n").unwrap();
    socket.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn a_scraper_that_stops_reading_blocks_no_other_request() {
    let (server, port) = start_with_metrics(&[("--metrics-max-names", "2000")]);
    // Escaping makes each label six times as long, so the page exceeds the socket buffers.
    let name = "\x01".repeat(100);
    let commands = (0..1000).map(|index| format!("XGROUP CREATE {name} {name}{index} 0 MKSTREAM"));
    server.connect().run_pipeline(commands).unwrap();
    assert!(wait_for_page(port, None, "penstock_consumer_groups 1000").len() > 5 << 20);
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    socket
        .connect(&std::net::SocketAddr::from(([127, 0, 0, 1], port)).into())
        .unwrap();
    let mut stalled = TcpStream::from(socket);
    stalled.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
    stalled.peek(&mut [0]).unwrap();
    assert_healthy(port);
    wait_for_page(port, None, "penstock_build_info");
}

#[test]
fn an_oversized_header_is_refused_before_it_ends() {
    let (_server, port) = start_with_metrics(&[]);
    let mut socket = connect(port);
    socket
        .write_all(b"GET /healthz HTTP/1.1\r\nCookie: ")
        .unwrap();
    assert!(socket.write_all(&vec![b'x'; 64 << 20]).is_err());
    assert_healthy(port);
}

#[test]
fn running_out_of_descriptors_on_either_port_stops_nothing() {
    for driver in ["auto", "epoll"] {
        let (server, port) = start_with_metrics(&[
            ("--driver", driver),
            ("--threads", "1"),
            ("--segment-size", "4096"),
        ]);
        let mut client = server.connect();
        client.run("PING");
        set_open_file_limit(&server, 3);
        let sockets: Vec<_> = (0..50)
            .flat_map(|_| [connect(port), connect(server.address().port())])
            .collect();
        // An add may fail for lack of a new segment, but each gets a reply.
        let add = format!("XADD s * f {}", "v".repeat(1000));
        let added_count = (0..40)
            .filter(|_| !client.call(&*add).unwrap().to_string().starts_with('-'))
            .count();
        drop(sockets);
        set_open_file_limit(&server, 1024);
        assert_healthy(port);
        server.connect().check("XLEN s", &format!(":{added_count}"));
        client.run(add);
    }
}

#[test]
fn with_a_password_only_a_scrape_that_sends_it_sees_names() {
    let (server, port) = start_with_metrics(&[("--requirepass", "hunter2")]);
    let mut client = server.connect();
    client.run("AUTH hunter2");
    for stream in ["private-a", "private-b"] {
        client.run(format!("XGROUP CREATE {stream} private-group 0 MKSTREAM"));
        client.run(format!("XADD {stream} * f v"));
    }
    client.run("MG.ADD private-store a * FIELDS f v");
    client.check("private-command", "-ERR unknown command...");
    let page = wait_for_page(
        port,
        Some("hunter2"),
        r#"penstock_store_messages{db="0",store="private-store"} 1"#,
    );
    assert!(
        page.contains(r#"stream="private-a",group="private-group""#)
            && page.contains("penstock_names_hidden 0")
    );
    for password in [None, Some("")] {
        let sum = r#"penstock_group_lag_entries{db="(other)",stream="(other)",group="(other)"} 2"#;
        let page = wait_for_page(port, password, sum);
        assert!(
            !page.contains("private") && page.contains("penstock_names_hidden 1"),
            "{page}"
        );
    }
    assert!(fetch_response(port, "/metrics", Some("hunter")).starts_with("HTTP/1.1 401"));
    assert_healthy(port);
}

#[test]
fn the_metrics_password_shows_names_and_admits_no_client() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "scraper\n").unwrap();
    let flags = [
        ("--requirepass", "hunter2"),
        ("--metrics-password-file", file.path().to_str().unwrap()),
    ];
    let (server, port) = start_with_metrics(&flags);
    wait_for_page(port, Some("scraper"), "penstock_names_hidden 0");
    server.connect().check("AUTH scraper", "-WRONGPASS...");
}

#[test]
fn client_certificates_hide_names_too() {
    let identity = Identity::new();
    let flags = [
        identity.get_flags(),
        vec![("--tls-ca-cert-file", &identity.certificate_file)],
    ]
    .concat();
    let (_server, port) = start_with_metrics(&flags);
    wait_for_page(port, None, "penstock_names_hidden 1");
    assert!(fetch_response(port, "/metrics", Some("anything")).starts_with("HTTP/1.1 401"));
}

#[test]
fn without_a_password_credentials_are_ignored() {
    let (_server, port) = start_with_metrics(&[]);
    wait_for_page(port, Some("anything"), "penstock_names_hidden 0");
}
