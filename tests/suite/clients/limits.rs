//! The bounds on tracking state, and on replies that a small request could multiply.

use std::collections::BTreeSet;

use penstock_tests::polling::wait_until;
use penstock_tests::{Command, Reply, Server};

use super::connect_tracking;

#[test]
fn a_key_that_leaves_the_full_tracking_table_is_invalidated() {
    const KEY_BYTES: usize = 32 << 10;
    const KEY_COUNT: usize = 1500;
    const TABLE_BYTES: usize = 32 << 20;
    let server = Server::start();
    let mut client = connect_tracking(&server, "");
    let mut invalidated_keys = BTreeSet::new();
    let reads =
        (0..KEY_COUNT).map(|index| Command::from("XLEN").arg(format!("{index:0KEY_BYTES$}")));
    for command in reads.chain(["PING".into()]) {
        client.send(command).unwrap();
        while let Reply::Push(push) = client.receive().unwrap() {
            assert!(invalidated_keys.insert(push[1][0].text()));
        }
    }
    let tracked_count = server.connect().get_info_field("tracking_total_keys") as usize;
    assert!(
        tracked_count <= TABLE_BYTES / KEY_BYTES,
        "{tracked_count} keys are tracked"
    );
    assert_eq!(tracked_count + invalidated_keys.len(), KEY_COUNT);
}

#[test]
fn too_many_pending_invalidations_become_one_for_everything() {
    let server = Server::start();
    let mut client = connect_tracking(&server, "BCAST");
    // Pushes wait until the reply to the client's own transaction has been written.
    let adds = (0..1200).map(|index| format!("XADD {index:01000} 1 f v"));
    assert_eq!(client.run_transaction(adds).unwrap().items().len(), 1200);
    client.check_next_reply(">[invalidate (null)]");
    client.check("PING", "+PONG");
}

#[test]
fn the_last_tracking_client_takes_all_state_with_it() {
    let server = Server::start();
    let mut observer = server.connect();
    let mut get_counts = || {
        [
            "tracking_clients",
            "tracking_total_keys",
            "tracking_total_prefixes",
        ]
        .map(|field| observer.get_info_field(field))
    };
    let mut reader = connect_tracking(&server, "");
    reader.run("EXISTS a b c");
    let listener = connect_tracking(&server, "BCAST PREFIX a");
    assert_eq!(get_counts(), [2, 3, 1]);
    drop((reader, listener));
    assert!(wait_until(|| (get_counts() == [0, 0, 0]).then_some(())).is_some());
}

#[test]
fn a_request_past_a_limit_is_refused_with_that_limit() {
    let server = Server::start();
    let mut client = server.connect();
    let name = "n".repeat(1024);
    client.check(format!("CLIENT SETNAME {name}"), "+OK");
    client.check(format!("CLIENT SETNAME {name}n"), "contains 1024 1025");
    client.check(
        format!("CLIENT SETINFO LIB-NAME {name}n"),
        "contains LIB-NAME 1024",
    );
    client.check(
        format!("COMMAND LIST FILTERBY PATTERN {name}*"),
        "contains pattern 1024",
    );
    for subcommand in ["INFO", "DOCS"] {
        client.check(
            format!("COMMAND {subcommand}{}", " client".repeat(1025)),
            "contains names 1024",
        );
    }
    let prefixes: String = (0..1025).map(|index| format!(" PREFIX {index}:")).collect();
    client.check(
        format!("CLIENT TRACKING ON BCAST{prefixes}"),
        "contains prefixes 1024",
    );
    client.check(
        format!("CLIENT TRACKING ON BCAST PREFIX {}", name.repeat(65)),
        "contains prefixes 65536",
    );
    client.check("CLIENT GETREDIR", ":-1");
}

#[test]
fn client_list_shows_a_repeated_id_once() {
    let server = Server::start();
    let mut client = server.connect();
    let _other_client = server.connect();
    let id = client.run("CLIENT ID").integer();
    let listing = client.run(format!("CLIENT LIST ID {id} 0 -1 {id}")).text();
    assert!(
        listing.starts_with(&format!("id={id} ")) && listing.lines().count() == 1,
        "{listing}"
    );
}
