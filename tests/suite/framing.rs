//! Requests as bytes: pipelines, fragments, inline commands and malformed frames.

use std::assert_matches;
use std::net::Shutdown;
use std::thread;

use penstock_tests::{Command, Reply, Server};

#[test]
fn a_long_pipeline_is_answered_in_order() {
    let server = Server::start();
    let requests = (1..=2000).flat_map(|number| {
        [
            format!("XADD s {number} f v"),
            format!("XADD s {number} f v"),
            "XLEN s".into(),
            format!("ECHO {number}"),
        ]
    });
    let replies = server.connect().run_pipeline(requests).unwrap();
    for (replies, number) in replies.chunks(4).zip(1..) {
        assert_eq!(replies[0].text(), format!("{number}-0"));
        assert_matches!(replies[1], Reply::Error(_));
        assert_eq!(replies[2].integer(), number);
        assert_eq!(replies[3].text(), number.to_string());
    }
}

#[test]
fn a_request_may_be_split_at_any_byte() {
    let server = Server::start();
    let mut client = server.connect();
    for request in [
        Command::from(r#"ECHO "a\r\nb""#).encode(),
        b"ECHO \"a\\r\\nb\"\r\n".into(),
    ] {
        for split in 1..request.len() {
            // The reply to PING shows that the server has seen the first part by itself.
            client
                .send_bytes(&[b"PING\r\n", &request[..split]].concat())
                .unwrap();
            client.check_next_reply("+PONG");
            client.send_bytes(&request[split..]).unwrap();
            client.check_next_reply(r#""a\r\nb""#);
        }
    }
}

#[test]
fn a_value_of_many_megabytes_is_returned_intact() {
    let server = Server::start();
    let mut client = server.connect();
    let mut value = vec![0; 5 << 20];
    fastrand::Rng::with_seed(1).fill(&mut value);
    client.run(Command::from("XADD s 1 f").arg(value.clone()));
    assert!(client.run("XRANGE s - +")[0][1][1] == Reply::Bulk(value));
}

#[test]
fn inline_commands_take_quotes_and_escapes() {
    let server = Server::start();
    let mut client = server.connect();
    for (line, expected) in [
        ("ping\r\n", "+PONG"),
        ("PING\n", "+PONG"),
        ("  ECHO \t spaced  \r\n", "spaced"),
        ("ECHO \"two words\"\r\n", r#""two words""#),
        ("ECHO \"\\x00\\xfF\\n\\\"\"\r\n", r#""\x00\xff\n\"""#),
        ("ECHO 'it\\'s \\n'\r\n", r#""it's \\n""#),
        ("ECHO \"\"\r\n", r#""""#),
        ("xadd s 1 f 'v'\r\n", "1-0"),
    ] {
        client.send_bytes(line.as_bytes()).unwrap();
        client.check_next_reply(expected);
    }
}

#[test]
fn empty_requests_get_no_reply() {
    let server = Server::start();
    let mut client = server.connect();
    client.send_bytes(b"\r\n\n   \r\n*0\r\n*-1\r\n").unwrap();
    client.check("ECHO next", "next");
}

#[test]
fn a_malformed_frame_closes_that_connection_only() {
    let server = Server::start();
    let mut other_client = server.connect();
    let endless_line = "x".repeat(70_000);
    let frames = [
        ("*x\r\n", "invalid multibulk length"),
        ("*99999999999999999999\r\n", "invalid multibulk length"),
        ("*1\r\n:1\r\n", "expected '$', got ':'"),
        ("*1\r\n$x\r\n", "invalid bulk length"),
        ("*1\r\n$-1\r\n", "invalid bulk length"),
        ("*1\r\n$99999999999\r\n", "invalid bulk length"),
        ("ECHO \"open\r\n", "unbalanced quotes in request"),
        ("ECHO \"a\"b\r\n", "unbalanced quotes in request"),
        (&endless_line, "too big inline request"),
    ];
    for ((frame, cause), number) in frames.into_iter().zip(1..) {
        let mut client = server.connect();
        client.check(format!("XADD s {number} f v"), "?");
        client
            .send_bytes(format!("PING\r\n{frame}").as_bytes())
            .unwrap();
        client.check_next_reply("+PONG");
        client.check_next_reply(&format!("-ERR Protocol error: {cause}..."));
        assert!(client.is_closed(), "still open after {cause}");
        other_client.check("XLEN s", &format!(":{number}"));
    }
}

#[test]
fn a_request_truncated_by_a_disconnect_is_not_run() {
    let server = Server::start();
    let mut client = server.connect();
    let request = Command::from("XADD s 1 f value").encode();
    client.send_bytes(&request[..request.len() - 4]).unwrap();
    client.socket().shutdown(Shutdown::Write).unwrap();
    assert!(client.is_closed());
    server.connect().check("EXISTS s", ":0");
}

#[test]
fn nothing_after_quit_is_run() {
    let server = Server::start();
    let mut client = server.connect();
    client
        .send_bytes(b"XADD s 1 f v\r\nQUIT\r\nXADD s 2 f v\r\n")
        .unwrap();
    client.check_next_reply("1-0");
    client.check_next_reply("+OK");
    assert!(client.is_closed());
    server.connect().check("XLEN s", ":1");
}

#[test]
fn a_client_that_does_not_read_stalls_no_one_and_misses_nothing() {
    const READS: usize = 200;
    // With one thread, the other client shares a reactor with the client that does not read.
    let server = Server::start_with(&[("--threads", "1")]);
    let mut other_client = server.connect();
    other_client.run(Command::from("XADD big 1 f").arg(vec![b'x'; 256 << 10]));

    let mut slow = server.connect();
    slow.send_bytes(&Command::from("XRANGE big - +").encode().repeat(READS))
        .unwrap();
    slow.socket().peek(&mut [0]).unwrap();
    for number in 1..=20 {
        other_client.check(format!("XADD s {number} f v"), &format!("{number}-0"));
        other_client.check("XLEN big", ":1");
    }
    for _ in 0..READS {
        slow.check_next_reply("[[1-0 [f ?]]]");
    }
}

#[test]
fn a_client_may_read_while_it_still_writes() {
    const ECHOES: usize = 2000;
    let server = Server::start();
    let mut client = server.connect();
    let argument = vec![b'x'; 10_000];
    let requests = Command::from("ECHO")
        .arg(argument.clone())
        .encode()
        .repeat(ECHOES);
    let mut socket = client.socket().try_clone().unwrap();
    let writer = thread::spawn(move || std::io::Write::write_all(&mut socket, &requests));
    let expected = Reply::Bulk(argument);
    assert!((0..ECHOES).all(|_| client.receive().unwrap() == expected));
    writer.join().unwrap().unwrap();
}
