//! Starting and stopping the daemon.

use std::net::{TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;
use std::time::Duration;

use penstock_tests::server::get_penstock_binary;
use penstock_tests::{Server, Stop};
use tempfile::{NamedTempFile, TempDir};

#[track_caller]
pub fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "no {part:?} in:\n{message}");
    }
}

#[test]
fn sigterm_and_sigint_close_connections_and_keep_the_data() {
    let mut server = Server::start_with(&[("--appendfsync", "no")]);
    for (stop_signal, length) in [Stop::Terminate, Stop::Interrupt].into_iter().zip(1..) {
        let mut client = server.connect();
        client.run("XADD s * f v");
        server.stop(stop_signal);
        assert!(client.is_closed());
        server.resume();
        server.connect().check("XLEN s", &format!(":{length}"));
    }
}

#[test]
fn sigterm_does_not_wait_for_a_client_that_never_reads() {
    let mut server = Server::start();
    let mut client = server.connect();
    client.run(format!("XADD s 1 f {}", "x".repeat(1 << 20)));
    client.send_bytes(&b"XRANGE s - +\r\n".repeat(100)).unwrap();
    client.socket().peek(&mut [0]).unwrap();
    server.restart(Stop::Terminate);
    server.connect().check("XLEN s", ":1");
}

#[test]
fn shutdown_exits_cleanly_without_a_reply() {
    let mut server = Server::start();
    let mut client = server.connect();
    client.run("XADD s 1 f v");
    client.send("SHUTDOWN").unwrap();
    assert!(client.is_closed());
    assert!(server.wait_for_exit().success());
    server.resume();
    server.connect().check("XLEN s", ":1");
}

#[test]
fn a_second_daemon_on_the_same_directory_is_refused() {
    let server = Server::start();
    let mut client = server.connect();
    client.run("XADD s 1 f v");
    let message = Server::expect_startup_failure(server.dir(), &[]);
    assert_mentions(&message, &[server.dir().to_str().unwrap(), "--dir"]);
    client.check("XADD s 2 f v", "2-0");
}

#[test]
fn a_port_in_use_is_refused_with_the_flag_that_changes_it() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    for flag in ["--port", "--metrics-port"] {
        let message =
            Server::expect_startup_failure(TempDir::new().unwrap().path(), &[(flag, &port)]);
        assert_mentions(&message, &[&port, flag]);
    }
}

#[test]
fn the_port_is_closed_by_the_time_that_the_daemon_has_exited() {
    let mut server = Server::start();
    for _ in 0..10 {
        server.connect().run("PING");
        server.stop(Stop::Terminate);
        assert!(TcpStream::connect(server.address()).is_err());
        server.resume();
    }
}

#[test]
fn a_daemon_waits_for_addresses_that_a_killed_one_still_holds() {
    // Builds the daemon, which would outlast the hold.
    get_penstock_binary();
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("socket");
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let unix = UnixListener::bind(&path).unwrap();
    let address = tcp.local_addr().unwrap();
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(200));
        drop(tcp);
        thread::sleep(Duration::from_millis(200));
        drop(unix);
    });
    let port = address.port().to_string();
    let server = Server::start_with(&[("--port", &port), ("--unixsocket", path.to_str().unwrap())]);
    assert_eq!(server.address(), address);
    UnixStream::connect(path).unwrap();
}

#[test]
fn two_daemons_cannot_share_a_port() {
    let server = Server::start();
    let port = server.address().port().to_string();
    let message =
        Server::expect_startup_failure(TempDir::new().unwrap().path(), &[("--port", &port)]);
    assert_mentions(&message, &[&port]);
}

#[test]
fn a_file_is_refused_as_the_data_directory() {
    let file = NamedTempFile::new().unwrap();
    assert_mentions(
        &Server::expect_startup_failure(file.path(), &[]),
        &[file.path().to_str().unwrap()],
    );
}

#[test]
fn a_bad_value_is_refused_with_its_flag() {
    let directory = TempDir::new().unwrap();
    for flag in [
        ("--appendfsync", "sometimes"),
        ("--threads", "0"),
        ("--port", "65536"),
    ] {
        assert_mentions(
            &Server::expect_startup_failure(directory.path(), &[flag]),
            &[flag.0],
        );
    }
}
