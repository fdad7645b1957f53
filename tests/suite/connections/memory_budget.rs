//! What does not fit in `client-memory` is refused with an error, and other clients go on.

use penstock_tests::polling::wait_until;
use penstock_tests::{Client, Command, Server, Stop};

use super::{MIB, build_add, count_stored_adds, is_refusal};

fn start_server() -> Server {
    Server::start_with(&[("--client-memory", "16MiB")])
}

/// Makes 1,000 entries of `s` pending for a consumer with a 64 KiB name: a listing of them takes 64 MiB.
fn create_long_pending_list(client: &mut Client) {
    client.run("XGROUP CREATE s g $ MKSTREAM");
    client.run_pipeline(vec!["XADD s * f v"; 1000]).unwrap();
    client.run(format!(
        "XREADGROUP GROUP g {} STREAMS s >",
        "c".repeat(64 << 10)
    ));
}

#[test]
fn partial_requests_over_the_budget_are_refused_and_the_others_are_stored() {
    let server = start_server();
    let request = build_add("s", 6 * MIB).encode();
    let (start, end) = request.split_at(request.len() - 1);
    let mut clients: Vec<_> = (0..16).map(|_| server.connect()).collect();
    clients
        .iter_mut()
        .for_each(|client| client.send_bytes(start).unwrap());
    server.connect().run(build_add("small", 50_000));
    let mut stored_count = 0;
    for client in &mut clients {
        client.send_bytes(end).unwrap();
        stored_count += count_stored_adds(client, 1, "client-memory");
        client.check("PING", "+PONG");
    }
    assert!(
        (1..8).contains(&stored_count),
        "{stored_count} adds were stored"
    );
    assert_eq!(clients[0].run("XLEN s").integer(), stored_count as i64);
    // All of the memory has been returned.
    clients[0].run(build_add("s", 12 * MIB));
}

#[test]
fn a_request_of_very_many_arguments_is_charged_for_them() {
    let server = start_server();
    let mut client = server.connect();
    let request = Command {
        arguments: [vec![b"DEL".to_vec()], vec![Vec::new(); 500_000]].concat(),
    };
    assert!(is_refusal(
        &client.call(request).unwrap(),
        "OOM",
        "client-memory"
    ));
    client.check("PING", "+PONG");
}

#[test]
fn a_reply_over_the_budget_is_an_error() {
    let server = start_server();
    let mut client = server.connect();
    create_long_pending_list(&mut client);
    for index in 0..300 {
        client.run(format!("XADD {index}{} * f v", "k".repeat(64 << 10)));
    }
    for request in [
        "XPENDING s g - + 1000",
        "XINFO STREAM s FULL COUNT 0",
        "KEYS *",
        "SCAN 0 COUNT 1000",
    ] {
        assert!(
            is_refusal(&client.call(request).unwrap(), "OOM", "client-memory"),
            "{request}"
        );
        assert_eq!(client.run("XPENDING s g - + 100").items().len(), 100);
    }
}

#[test]
fn a_refused_reply_inside_exec_leaves_the_replies_of_the_writes() {
    let server = start_server();
    let mut client = server.connect();
    create_long_pending_list(&mut client);
    let mut commands = vec!["XADD t 1 f v"];
    commands.extend(["XPENDING s g - + 100"; 20]);
    commands.extend(["XADD t 2 f v", "XLEN t"]);
    let reply = client.run_transaction(commands).unwrap();
    let [first_add, first_listing, .., last_listing, last_add, length] = reply.items() else {
        panic!("got {reply}")
    };
    assert_eq!(
        (first_add.text(), last_add.text(), length.integer()),
        ("1-0".into(), "2-0".into(), 2)
    );
    assert_eq!(first_listing.items().len(), 100);
    assert!(is_refusal(last_listing, "OOM", "client-memory"));
}

#[test]
fn a_transaction_over_the_budget_is_aborted_whole() {
    let server = start_server();
    let mut client = server.connect();
    client.run("MULTI");
    let replies = client
        .run_pipeline(vec![build_add("s", 20_000); 1000])
        .unwrap();
    assert!(
        replies
            .iter()
            .any(|reply| is_refusal(reply, "OOM", "client-memory"))
    );
    client.check("EXEC", "-EXECABORT...");
    client.check("EXISTS s", ":0");
    assert_eq!(
        client
            .run_transaction(vec![build_add("s", 20_000); 500])
            .unwrap()
            .items()
            .len(),
        500
    );
}

#[test]
fn readers_of_large_entries_take_turns_even_if_one_entry_is_over_the_budget() {
    let mut server = Server::start_with(&[("--client-memory", "64MiB")]);
    server.connect().run(build_add("s", 20 * MIB));
    server.restart(Stop::Terminate);
    let mut holder = server.connect();
    holder.run("MULTI");
    holder.run_pipeline(vec![build_add("t", MIB); 45]).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(server.connect().run("XRANGE s - +").wire_size() > 20 * MIB));
        }
    });
}

#[test]
fn idle_requests_and_transactions_give_up_memory_that_is_needed() {
    let server = Server::start_with(&[("--client-memory", "16MiB"), ("--stall-timeout", "1s")]);
    let request = build_add("s", 5 * MIB).encode();
    let mut sender = server.connect();
    sender.send_bytes(&request[..request.len() - 1]).unwrap();
    let mut queuer = server.connect();
    queuer.run("MULTI");
    queuer.run_pipeline(vec![build_add("s", MIB); 5]).unwrap();
    let mut other = server.connect();
    let is_stored = wait_until(|| {
        other.send(build_add("t", 10 * MIB)).unwrap();
        (count_stored_adds(&mut other, 1, "client-memory") == 1).then_some(())
    });
    assert!(is_stored.is_some());
    sender.send_bytes(&request[request.len() - 1..]).unwrap();
    assert_eq!(count_stored_adds(&mut sender, 1, "client-memory"), 0);
    queuer.check("EXEC", "-EXECABORT...");
}
