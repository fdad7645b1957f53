//! The connection and the commands, tested without sockets.

mod fixture;
mod fuzz;

use std::time::Instant;

use fixture::Fixture;
use penstock_tests::Command;

#[test]
fn neither_a_writer_nor_a_reader_is_answered_before_the_commit() {
    let mut fixture = Fixture::new(false);
    let mut writer = fixture.connect();
    let mut reader = fixture.connect();
    let cx = &mut fixture.cx;
    writer.receive(b"XADD s 1 f v\r\n", Instant::now(), cx);
    reader.receive(b"XLEN s\r\nPING\r\n", Instant::now(), cx);
    assert_eq!(
        (writer.take_output(cx), reader.take_output(cx)),
        (vec![], vec![])
    );

    cx.server.engine.wait(cx.staged).unwrap();
    writer.receive(b"XADD s 2 f v\r\n", Instant::now(), cx);
    assert_eq!(writer.take_output(cx), b"$3\r\n1-0\r\n");
    assert_eq!(reader.take_output(cx), b":1\r\n+PONG\r\n");
}

#[test]
fn replies_do_not_depend_on_how_the_requests_were_split() {
    let echo = |length| Command::from("ECHO").arg(vec![b'x'; length]).encode();
    let requests = [
        echo(0),
        echo(700),
        b"PING\r\n".to_vec(),
        echo(5000),
        echo(3),
        echo(600),
    ]
    .concat()
    .repeat(60);
    let mut fixture = Fixture::new(false);
    let expected = fixture.exchange_bytes([&requests[..]]);
    assert_eq!(
        expected
            .windows(5)
            .filter(|window| window == b"+PONG")
            .count(),
        60
    );
    for size in [1, 7, 511, 512, 513, 4096, 32 << 10] {
        assert!(
            fixture.exchange_bytes(requests.chunks(size)) == expected,
            "in chunks of {size}"
        );
    }
}

#[test]
fn pipelined_adds_answer_in_order_and_one_that_fails_leaves_the_others() {
    let add = |key: &str, fields: &str| Command::from(format!("XADD {key} * {fields}")).encode();
    let mut fixture = Fixture::new(true);
    fixture.exchange_bytes([&b"XADD a 9000000000000-0 f v\nXADD b 8000000000000-0 f v\n"[..]]);
    let adds = [
        add("a", "f v"),
        add("b", "f v"),
        add("a", "f v g"),
        add("a", "f v"),
    ]
    .concat();
    let replies = fixture
        .exchange_bytes([&[&adds[..], b"MULTI\n", &adds, b"DISCARD\nXLEN a\n"].concat()[..]]);
    let expected = format!(
        "$15\r\n9000000000000-1\r\n$15\r\n8000000000000-1\r\n-ERR wrong number of arguments for 'xadd' command\r\n\
         $15\r\n9000000000000-2\r\n+OK\r\n{}+OK\r\n:3\r\n",
        "+QUEUED\r\n".repeat(4)
    );
    assert_eq!(String::from_utf8(replies).unwrap(), expected);
}

#[test]
fn large_replies_keep_their_order_among_small_ones_also_in_a_transaction() {
    let mut fixture = Fixture::new(true);
    let value = "x".repeat(50_000);
    let adds: String = (1..=10)
        .map(|id| format!("XADD s {id} f {value}\r\n"))
        .collect();
    fixture.exchange_bytes([adds.as_bytes()]);
    let row = |id: String| {
        format!(
            "*2\r\n${}\r\n{id}\r\n*2\r\n$1\r\nf\r\n$50000\r\n{value}\r\n",
            id.len()
        )
    };
    let range = format!(
        "*10\r\n{}",
        (1..=10)
            .map(|ms| row(format!("{ms}-0")))
            .collect::<String>()
    );
    let replies = fixture.exchange_bytes([
        &b"XRANGE s - +\nMULTI\nXRANGE s - +\nXLEN s\nXRANGE s - +\nEXEC\nPING\n"[..],
    ]);
    let queued = "+QUEUED\r\n".repeat(3);
    assert!(
        replies == format!("{range}+OK\r\n{queued}*3\r\n{range}:10\r\n{range}+PONG\r\n").as_bytes()
    );
}

#[test]
fn clients_that_wait_for_a_locked_key_leave_the_workers_to_others() {
    let mut fixture = Fixture::new(true);
    let server = std::sync::Arc::clone(&fixture.cx.server);
    let mut waiters: Vec<_> = (0..40).map(|_| fixture.connect()).collect();
    let lock_holder = server.engine.stage("busy", |txn| {
        // A key of another shard is out of this transaction's scope.
        let is_unrelated = |name: &String| txn.get_kind(name.as_str()).is_err();
        let unrelated = (0..)
            .map(|index| format!("other-{index}"))
            .find(is_unrelated)
            .unwrap();
        for waiter in &mut waiters {
            waiter.receive(b"XLEN busy\r\n", Instant::now(), &mut fixture.cx);
        }
        // A slow command that follows a write makes EXEC run on a worker.
        fixture.exchange_bytes([format!(
            "MULTI\nXADD {unrelated} 1 f v\nXTRIM {unrelated} MAXLEN 0\nEXEC\n"
        )
        .as_bytes()])
    });
    assert!(lock_holder.value.ends_with(b"*2\r\n$3\r\n1-0\r\n:1\r\n"));
    for waiter in &mut waiters {
        let reply = penstock_tests::polling::wait_until(|| {
            waiter.resume(&mut fixture.cx);
            Some(waiter.take_output(&mut fixture.cx)).filter(|bytes| !bytes.is_empty())
        });
        assert_eq!(reply.unwrap(), b":0\r\n");
    }
}

#[test]
fn adds_run_without_waiting_for_a_woken_reader_and_a_deletion_waits_for_it() {
    let mut fixture = Fixture::new(false);
    let mut reader = fixture.connect();
    let mut writer = fixture.connect();
    let cx = &mut fixture.cx;
    reader.receive(b"XREAD BLOCK 0 STREAMS s $\r\n", Instant::now(), cx);
    let requests = b"XADD s 1 f v\nXADD s MAXLEN ~ 1000 2 f v\nXADD s MINID 1 3 f v\nDEL s\n";
    writer.receive(requests, Instant::now(), cx);
    cx.server.engine.wait(cx.staged).unwrap();
    assert_eq!(
        writer.take_output(cx),
        b"$3\r\n1-0\r\n$3\r\n2-0\r\n$3\r\n3-0\r\n"
    );

    reader.resume(cx);
    writer.resume(cx);
    cx.server.engine.wait(cx.staged).unwrap();
    assert!(
        reader
            .take_output(cx)
            .starts_with(b"*1\r\n*2\r\n$1\r\ns\r\n*3\r\n")
    );
    assert_eq!(writer.take_output(cx), b":1\r\n");
}
