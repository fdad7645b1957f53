//! Many clients at once, spread over the daemon's threads.

use std::collections::BTreeSet;
use std::thread;

use penstock_tests::polling::wait_until;
use penstock_tests::{Client, Reply, Server};
use rustix::process::{Resource, getrlimit, setrlimit};

/// Runs `work` on `count` connections at once, giving each its number.
fn run_in_parallel<T: Send>(
    server: &Server,
    count: usize,
    work: impl Fn(usize, Client) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let spawn = |index| scope.spawn(move || work(index, server.connect()));
        let threads: Vec<_> = (0..count).map(spawn).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

#[test]
fn blocked_consumers_share_every_entry_exactly_once() {
    const PRODUCERS: usize = 3;
    const CONSUMERS: usize = 6;
    const COUNT_PER_CLIENT: usize = 100;
    let server = Server::start();
    let mut control = server.connect();
    control.run("XGROUP CREATE s g 0 MKSTREAM");

    let work = |index, mut client: Client| {
        if index < PRODUCERS {
            return (0..COUNT_PER_CLIENT)
                .map(|_| client.run("XADD s * f v").text())
                .collect();
        }
        let read = format!("XREADGROUP GROUP g c{index} COUNT {index} BLOCK 0 STREAMS s >");
        let mut ids = Vec::new();
        loop {
            match client.call(read.as_str()).unwrap() {
                Reply::Error(message) if message.starts_with("NOGROUP") => return ids,
                reply => ids.extend(reply.entries().iter().map(|entry| entry[0].text())),
            }
        }
    };
    let ids: Vec<Vec<String>> = thread::scope(|scope| {
        let clients = scope.spawn(|| run_in_parallel(&server, PRODUCERS + CONSUMERS, work));
        // A lost wake-up would leave entries undelivered while every consumer waits.
        let pending = |reply: Reply| reply[0].integer() as usize;
        wait_until(|| {
            (pending(control.run("XPENDING s g")) == PRODUCERS * COUNT_PER_CLIENT).then_some(())
        });
        control.run("XGROUP DESTROY s g");
        clients.join().unwrap()
    });

    let mut added = ids[..PRODUCERS].concat();
    let mut delivered = ids[PRODUCERS..].concat();
    added.sort();
    delivered.sort();
    assert_eq!(delivered, added);
}

#[test]
fn a_wake_up_is_not_lost_when_it_races_with_blocking() {
    let server = Server::start();
    run_in_parallel(&server, 4, |index, mut client| {
        let own_index = index;
        let peer_index = index ^ 1;
        for iteration in 1..=150 {
            let add = format!("XADD s{peer_index} {iteration} f v");
            let read = format!(
                "XREAD COUNT 1 BLOCK 0 STREAMS s{own_index} {}",
                iteration - 1
            );
            let replies = client.run_pipeline([add, read]).unwrap();
            assert_eq!(replies[1].entries()[0][0].text(), format!("{iteration}-0"));
        }
    });
}

#[test]
fn no_reader_sees_half_a_transaction() {
    const WRITERS: usize = 3;
    const COUNT_PER_CLIENT: usize = 60;
    let server = Server::start();
    run_in_parallel(&server, WRITERS + 2, |index, mut client| {
        if index < WRITERS {
            // Each writer names the keys in another order, which would expose a deadlock.
            let mut keys = ["a", "b", "c"];
            keys.rotate_left(index);
            for iteration in 0..COUNT_PER_CLIENT {
                let adds = keys.map(|key| format!("XADD {key} * by {index}.{iteration}"));
                client.run_transaction(adds).unwrap();
            }
            return;
        }
        loop {
            let read = client.run("XREAD STREAMS c b a 0 0 0");
            let streams = read.streams();
            let writes = |row: usize| streams[row].1.iter().map(|entry| &entry[1]);
            if !streams.is_empty() {
                assert_eq!(streams.len(), 3);
                assert!(writes(0).eq(writes(1)) && writes(0).eq(writes(2)), "{read}");
                if writes(0).count() == WRITERS * COUNT_PER_CLIENT {
                    return;
                }
            }
        }
    });
}

#[test]
fn watch_makes_read_then_write_safe() {
    const CLIENTS: usize = 4;
    const COUNT_PER_CLIENT: usize = 25;
    let server = Server::start();
    run_in_parallel(&server, CLIENTS, |_, mut client| {
        let mut added = 0;
        while added < COUNT_PER_CLIENT {
            client.run("WATCH s");
            let length = client.run("XLEN s").integer();
            let reply = client.run_transaction([format!("XADD s * position {length}")]);
            added += reply.unwrap().items().len();
        }
    });
    let entries = server.connect().run("XRANGE s - +");
    let positions = entries.items().iter().map(|entry| entry[1][1].text());
    assert!(
        positions.eq((0..CLIENTS * COUNT_PER_CLIENT).map(|index| index.to_string())),
        "{entries}"
    );
}

#[test]
fn scan_finds_every_stable_key_while_others_are_created_and_deleted() {
    let server = Server::start();
    let mut client = server.connect();
    let stable_keys: BTreeSet<_> = (0..500).map(|index| format!("lasting:{index}")).collect();
    client
        .run_pipeline(stable_keys.iter().map(|key| format!("XADD {key} 1 f v")))
        .unwrap();

    let mut found = BTreeSet::new();
    let mut cursor = "0".to_string();
    for page in 1.. {
        let reply = client.run(format!("SCAN {cursor} MATCH lasting:* COUNT 50"));
        found.extend(reply[1].items().iter().map(Reply::text));
        cursor = reply[0].text();
        if cursor == "0" {
            break;
        }
        let adds = (0..20).map(|index| format!("XADD passing:{page}:{index} 1 f v"));
        let deletes = (0..10).map(|index| format!("DEL passing:{}:{index}", page - 1));
        client.run_pipeline(adds.chain(deletes)).unwrap();
    }
    assert_eq!(found, stable_keys);
}

#[test]
fn ten_thousand_blocked_clients_each_get_one_entry() {
    const CLIENTS: usize = 10_000;
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).unwrap();

    let server = Server::start_with(&[("--maxclients", "10001")]);
    let mut control = server.connect();
    control.run("XGROUP CREATE s g 0 MKSTREAM");
    let mut clients = Vec::new();
    while clients.len() < CLIENTS {
        // In batches that fit the listen queue, where an overflow costs a second.
        for _ in 0..100 {
            let mut client = server.connect();
            client
                .send("XREADGROUP GROUP g c COUNT 1 BLOCK 0 STREAMS s >")
                .unwrap();
            clients.push(client);
        }
        control.wait_for_blocked_count(clients.len()).unwrap();
    }

    control
        .run_transaction(vec!["XADD s * f v"; CLIENTS])
        .unwrap();
    let receive = |client: &mut Client| client.receive().unwrap().entries()[0][0].text();
    let ids: BTreeSet<_> = clients.iter_mut().map(receive).collect();
    assert_eq!(ids.len(), CLIENTS);
    control.wait_for_blocked_count(0).unwrap();
}
