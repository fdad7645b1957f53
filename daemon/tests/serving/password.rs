//! Authentication, and the guards on open ports.

use penstock_tests::Server;

use crate::get_startup_error;

#[test]
fn nothing_runs_until_the_password_is_given_and_it_is_never_shown() {
    let flags = [("--requirepass", "hunter2"), ("--log-level", "debug")];
    let server = Server::start_with(&flags);
    let mut client = server.connect();
    client.check("XADD s 1 f v", "-NOAUTH Authentication required.");
    let pipelined = client.run_pipeline(["XADD s * f v"; 3]).unwrap();
    assert!(
        pipelined
            .iter()
            .all(|reply| reply.to_string().contains("NOAUTH"))
    );
    client.check("HELLO 3", "-NOAUTH...");
    client.check("AUTH hunter", "-WRONGPASS...");
    client.check("AUTH someone hunter2", "-WRONGPASS...");
    client.check("AUTH hunter2", "+OK");
    client.run("CONFIG SET slowlog-log-slower-than 0");
    client.check("EXISTS s", ":0");
    client.check("RESET", "+RESET");
    client.check("PING", "-NOAUTH...");
    client.check("HELLO 3 AUTH default hunter2", "{... proto :3 ...}");
    let output = format!(
        "{}{}{}",
        client.run("CONFIG GET *"),
        client.run("SLOWLOG GET -1"),
        server.read_log()
    );
    assert!(
        output.contains("EXISTS") && !output.contains("hunter"),
        "{output}"
    );
}

#[test]
fn a_password_file_may_have_a_byte_order_mark_and_crlf() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let flags = [("--requirepass-file", file.path().to_str().unwrap())];
    assert!(get_startup_error(&flags).contains("the password is empty"));
    std::fs::write(&file, "\u{feff}two words\r\n").unwrap();
    Server::start_with(&flags)
        .connect()
        .check("AUTH \"two words\"", "+OK");
}

#[test]
fn an_unauthenticated_client_may_send_only_small_requests() {
    let server = Server::start_with(&[("--requirepass", "hunter2")]);
    let mut client = server.connect();
    client
        .send_bytes(b"*2\r\n$4\r\nAUTH\r\n$20000\r\n")
        .unwrap();
    client.check_next_reply("-ERR Protocol error: unauthenticated bulk length");
    assert!(client.is_closed());
}

#[test]
fn an_open_address_without_a_password_is_refused() {
    assert!(get_startup_error(&[("--bind", "0.0.0.0")]).contains("--requirepass"));
}

#[test]
fn an_http_request_is_dropped_before_its_body_runs() {
    let server = Server::start();
    for method in ["POST", "PUT", "GET"] {
        let mut browser = server.connect();
        browser
            .send_bytes(
                format!("{method} / HTTP/1.1\r\nHost: localhost\r\n\r\nXADD s * f v\r\n")
                    .as_bytes(),
            )
            .unwrap();
        assert!(browser.is_closed());
    }
    server.connect().check("EXISTS s", ":0");
}
