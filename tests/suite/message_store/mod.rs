//! Message stores, where a transcript is not enough: large releases, reply sizes and binary dumps.

use penstock_tests::polling::wait_until;
use penstock_tests::server::Stop;
use penstock_tests::{Command, Reply, Server};

#[test]
fn a_large_release_is_exactly_once_and_in_order_across_kills() {
    const MESSAGE_COUNT: usize = 1500;
    let mut server = Server::start();
    let create_add = |number| {
        Command::from(format!(
            "MG.ADD s g * INTO out EACH FIELDS n {number} padding"
        ))
        .arg(vec![b'x'; 16 << 10])
    };
    server
        .connect()
        .run_pipeline((0..MESSAGE_COUNT).map(create_add))
        .unwrap();
    server
        .connect()
        .check("MG.RELEASE s g", &format!("[:{MESSAGE_COUNT} ?]"));
    for _ in 0..3 {
        server.restart(Stop::Kill);
        let totals = server
            .connect()
            .run_transaction(["MG.LIST s", "XLEN out"])
            .unwrap();
        assert_eq!(
            totals[0][1].integer() + totals[1].integer(),
            MESSAGE_COUNT as i64
        );
    }
    let mut client = server.connect();
    assert!(wait_until(|| (client.run("EXISTS s").integer() == 0).then_some(())).is_some());
    let entries = client.run("XRANGE out - +");
    let numbers = entries.items().iter().map(|entry| entry[1][1].text());
    assert!(numbers.eq((0..MESSAGE_COUNT).map(|number| number.to_string())));
}

#[test]
fn maxsize_counts_the_fields_of_full() {
    let server = Server::start();
    let mut client = server.connect();
    client
        .run_pipeline(
            (0..3).map(|id| format!("MG.ADD s g {id} DUE 999999 INTO out KEEP 5 FIELDS f v")),
        )
        .unwrap();
    let size = client.run("MG.GET s g FULL").wire_size();
    assert_eq!(
        client.run(format!("MG.GET s g FULL MAXSIZE {size}"))[2]
            .items()
            .len(),
        3
    );
    assert_eq!(
        client.run(format!("MG.GET s g FULL MAXSIZE {}", size - 1))[2]
            .items()
            .len(),
        2
    );
}

#[test]
fn a_restore_checks_its_items_and_refuses_other_writes_until_its_end() {
    const INVALID: &str =
        "-ERR the dump item or cursor is corrupt, out of order, or from another format version";
    const NOT_BEGUN: &str = "-ERR no restore of this store has begun, or the store exists already";
    const IN_PROGRESS: &str =
        "-ERR the store is an unfinished copy: finish the copy, or run MG.RESTORE store END";
    let append_reply = |command: &str, reply: &Reply| {
        let Reply::Bulk(bytes) = reply else {
            panic!("{reply} is not a bulk string")
        };
        Command::from(command).arg(bytes.clone())
    };
    let mut server = Server::start();
    let mut client = server.connect();
    client.run("MG.ADD s g a DUE 99999999 INTO out EACH FIELDS f v");
    let summary = client.run("MG.DUMP s");
    let page = client.run(append_reply("MG.DUMP s", summary.field("cursor")));
    let [message, group] = page.field("items").items() else {
        panic!("{page} does not have two items")
    };
    client.check("MG.DUMP s junk", INVALID);
    client.check("MG.RESTORE s BEGIN mine 5000000", NOT_BEGUN);
    client.check(append_reply("MG.RESTORE s ITEM", message), NOT_BEGUN);
    client.check("MG.RESTORE t BEGIN mine 9223372036854775807", INVALID);
    client.run("MG.RESTORE t BEGIN mine 5000000");
    client.check("MG.RESTORE t ITEM junk", INVALID);
    client.run(append_reply("MG.RESTORE t ITEM", message));
    client.check(append_reply("MG.RESTORE t ITEM", message), INVALID);
    client.run(append_reply("MG.RESTORE t ITEM", group));

    server.restart(Stop::Kill);
    let mut client = server.connect();
    client.check("MG.DUMP t", "[last-version :5000000.. ... marker mine ...]");
    for write in [
        "MG.ADD t g b FIELDS f v",
        "MG.SET t g COMPLETE",
        "MG.DEL t g GROUP",
        "MG.RELEASE t g",
        "MG.LOCK t g ann 5",
    ] {
        client.check(write, IN_PROGRESS);
    }
    client.check("MG.RESTORE t END now", "-ERR syntax error");
    client.run("MG.RESTORE t END");
    client.check("MG.RELEASE t g", "[:1 ?]");
    client.check("XRANGE out - +", "[[? [f v]]]");
}
