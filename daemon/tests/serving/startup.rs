//! Addresses, variables and directories as operators and their platforms give them.

use std::collections::BTreeSet;
use std::fs;
use std::net::{IpAddr, Ipv6Addr, TcpListener};
use std::os::unix::net::UnixStream;

use penstock_tests::server::{Process, create_penstock_command};
use penstock_tests::{Client, Server};
use tempfile::TempDir;

use crate::transports::call_echo;

fn spawn_daemon(directory: &TempDir, flags: &[&str], variables: &[(&str, &str)]) -> Process {
    let mut command = create_penstock_command();
    command
        .current_dir(directory)
        .args(["--threads", "1"])
        .args(flags)
        .envs(variables.iter().copied());
    Process::spawn(command)
}

/// Counts the TCP sockets of the process, by matching its descriptors with the kernel's tables.
fn count_tcp_sockets(pid: u32) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    let targets: BTreeSet<_> = descriptors
        .filter_map(|entry| fs::read_link(entry.unwrap().path()).ok())
        .collect();
    let tables = ["tcp", "tcp6"]
        .map(|name| fs::read_to_string(format!("/proc/{pid}/net/{name}")).unwrap_or_default());
    let inodes = tables
        .iter()
        .flat_map(|table| table.lines())
        .filter_map(|line| line.split_whitespace().nth(9));
    inodes
        .filter(|inode| targets.contains(std::path::Path::new(&format!("socket:[{inode}]"))))
        .count()
}

#[test]
fn port_0_with_a_unix_socket_opens_no_tcp_port() {
    let directory = TempDir::new().unwrap();
    let mut process = spawn_daemon(&directory, &["--port", "0", "--unixsocket", "socket"], &[]);
    process.wait_for_log(0, "ready");
    assert_eq!(
        call_echo(
            UnixStream::connect(directory.path().join("socket")).unwrap(),
            "hi"
        )
        .unwrap(),
        "hi"
    );
    assert_eq!(count_tcp_sockets(process.id()), 0);
    let server = Server::start();
    assert!(count_tcp_sockets(server.pid()) > 0);
}

#[test]
fn the_default_serves_each_loopback_address_that_the_host_has() {
    let has_ipv6 = TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
    let server = Server::start();
    server.connect().check("PING", "+PONG");
    let ipv6_client = Client::connect((Ipv6Addr::LOCALHOST, server.address().port()).into());
    assert_eq!(
        ipv6_client
            .and_then(|mut client| client.call("PING"))
            .is_ok(),
        has_ipv6
    );
}

#[test]
fn every_address_of_a_list_is_served_on_one_port() {
    let server = Server::start_with(&[
        ("--bind", "127.0.0.1 127.0.0.2 -[::1]"),
        ("--appendonly", "yes"),
    ]);
    server.connect().run("XADD s 1 f v");
    let second_address = (IpAddr::from([127, 0, 0, 2]), server.address().port());
    Client::connect(second_address.into())
        .unwrap()
        .check("XLEN s", ":1");
}

#[test]
fn the_variables_that_kubernetes_injects_are_ignored_and_others_are_named() {
    let directory = TempDir::new().unwrap();
    fs::write(
        directory.path().join("settings.toml"),
        "port = 0\nmetrics-port = 0",
    )
    .unwrap();
    let variables = [
        ("PENSTOCK_PORT", "tcp://10.0.0.11:6379"),
        ("PENSTOCK_METRICS_PORT", "tcp://10.0.0.12:9379"),
        ("PENSTOCK_SERVICE_HOST", "10.0.0.11"),
        ("PENSTOCK_PORT_6379_TCP_PROTO", "tcp"),
        ("PENSTOCK_THREAD", "2"),
    ];
    let log = spawn_daemon(&directory, &["--config", "settings.toml"], &variables)
        .wait_for_log(0, "ready");
    let warnings: Vec<_> = log
        .lines()
        .filter(|line| line.contains("PENSTOCK_"))
        .collect();
    assert!(
        matches!(warnings[..], [warning] if warning.contains("PENSTOCK_THREAD is not a setting")),
        "{log}"
    );
}

#[test]
fn a_misnamed_password_variable_stops_the_start() {
    let directory = TempDir::new().unwrap();
    let flags = ["--port", "0", "--metrics-port", "0"];
    let mut process = spawn_daemon(&directory, &flags, &[("PENSTOCK_PASSWORD", "hunter2")]);
    assert_eq!(process.wait_for_exit().code(), Some(1));
    let log = process.read_log();
    assert!(
        log.contains("PENSTOCK_PASSWORD")
            && log.contains("PENSTOCK_REQUIREPASS")
            && !log.contains("hunter2")
    );
}

#[test]
fn a_directory_with_only_redis_files_is_refused_and_left_unchanged() {
    for name in ["dump.rdb", "appendonlydir", "appendonly.aof"] {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join(name), "REDIS0012").unwrap();
        let message = Server::expect_startup_failure(directory.path(), &[]);
        assert!(
            message.contains(name) && message.contains("penstock copy"),
            "{message}"
        );
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    }
}

#[test]
fn a_redis_file_beside_existing_data_is_ignored() {
    let mut server = Server::start();
    server.connect().run("XADD s 1 f v");
    fs::write(server.dir().join("dump.rdb"), "REDIS0012").unwrap();
    server.restart(penstock_tests::Stop::Terminate);
    server.connect().check("XLEN s", ":1");
}

#[test]
fn pause_timers_is_logged_and_holds_back_a_due_release() {
    let server = Server::start_with(&[("--pause-timers", "yes")]);
    assert!(server.read_log().contains("--pause-timers is set"));
    let mut client = server.connect();
    client.check("CONFIG GET pause-timers", "[pause-timers yes]");
    client.run("MG.ADD store group * DUE 1 DROP FIELDS f payload");
    client.check("XREAD BLOCK 300 STREAMS other $", "(nil-array)");
    assert!(
        client
            .run("MG.GET store group")
            .to_string()
            .contains("payload")
    );
}
