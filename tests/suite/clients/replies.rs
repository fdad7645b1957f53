//! CLIENT REPLY.

use penstock_tests::{Client, Server};

use super::connect_tracking;

/// Sends `commands` in one write, and checks that `expected` are the only replies.
#[track_caller]
fn check_replies(client: &mut Client, commands: &[&str], expected: &[&str]) {
    client
        .send_bytes(format!("{}\r\n", commands.join("\r\n")).as_bytes())
        .unwrap();
    expected
        .iter()
        .for_each(|pattern| client.check_next_reply(pattern));
    client.check("ECHO end", "end");
}

#[test]
fn off_drops_every_reply_and_the_commands_still_run() {
    let server = Server::start();
    let mut client = server.connect();
    client.send("CLIENT REPLY OFF").unwrap();
    let add = penstock_tests::Command::from("XADD s * f v").encode();
    client.send_bytes(&add.repeat(500)).unwrap();
    let commands = [
        "XRANGE s - +",
        "NOSUCH",
        "XLEN",
        "XPENDING s missing",
        "XREAD BLOCK 10 STREAMS s $",
        "MULTI",
        "XADD s * f v",
        "XRANGE s - +",
        "EXEC",
        "CLIENT REPLY SKIP",
        "PING",
        "PING",
        "CLIENT REPLY ON",
        "XLEN s",
    ];
    check_replies(&mut client, &commands, &["+OK", ":501"]);
}

#[test]
fn skip_drops_one_reply() {
    let server = Server::start();
    let mut client = server.connect();
    check_replies(
        &mut client,
        &["CLIENT REPLY SKIP", "ECHO 1", "ECHO 2"],
        &["2"],
    );
    check_replies(
        &mut client,
        &["CLIENT REPLY SKIP", "NOSUCH", "ECHO 2"],
        &["2"],
    );
    check_replies(
        &mut client,
        &["CLIENT REPLY SKIP", "CLIENT REPLY SKIP", "ECHO 1", "ECHO 2"],
        &["2"],
    );
    check_replies(
        &mut client,
        &["CLIENT REPLY SKIP", "CLIENT REPLY ON", "ECHO 1"],
        &["+OK", "1"],
    );
    check_replies(
        &mut client,
        &["CLIENT REPLY SKIP", "XADD s 1 f v", "XADD s 2 f v"],
        &["2-0"],
    );
    check_replies(&mut client, &["CLIENT REPLY MAYBE"], &["-ERR syntax error"]);
}

#[test]
fn reset_turns_replies_on() {
    let server = Server::start();
    let mut client = server.connect();
    check_replies(&mut client, &["CLIENT REPLY OFF", "RESET"], &["+RESET"]);
    check_replies(&mut client, &["CLIENT REPLY SKIP", "RESET"], &[]);
}

#[test]
fn pushes_arrive_while_replies_are_off() {
    let server = Server::start();
    let mut client = connect_tracking(&server, "");
    let commands = [
        "CLIENT REPLY OFF",
        "XLEN s",
        "XADD s 1 f v",
        "CLIENT REPLY ON",
    ];
    check_replies(&mut client, &commands, &[">[invalidate [s]]", "+OK"]);
}
