//! A blocked reader is served before the commands that follow an add. These tests also pass on Redis.

use penstock_tests::{Client, Command, Server};

/// With three reactors, consecutive clients are on different ones.
fn start_server() -> Server {
    let is_redis =
        penstock_tests::server::Program::under_test() != penstock_tests::server::Program::Penstock;
    Server::start_with(if is_redis { &[] } else { &[("--threads", "3")] })
}

fn block_readers(server: &Server, writer: &mut Client, requests: &[String]) -> Vec<Client> {
    let block = |(index, request): (usize, &String)| {
        let mut reader = server.connect();
        reader.send(request.as_str()).unwrap();
        writer.wait_for_blocked_count(index + 1).unwrap();
        reader
    };
    requests.iter().enumerate().map(block).collect()
}

fn receive_ids(reader: &mut Client) -> Vec<String> {
    let reply = reader.receive().unwrap();
    let entries = reply.streams().into_iter().flat_map(|(_, entries)| entries);
    entries.map(|entry| entry.items()[0].text()).collect()
}

#[test]
fn a_blocked_reader_gets_an_entry_that_the_next_pipelined_command_takes_away() {
    let server = start_server();
    let mut writer = server.connect();
    let followers = [
        "DEL s",
        "XDEL s 1",
        "XTRIM s MAXLEN 0",
        "XADD s MAXLEN 1 2 f v",
        "XADD s NOMKSTREAM MINID = 2 2 f v",
        "RENAME s t",
        "PEXPIREAT s 1",
        "XGROUP SETID s g $",
        "XGROUP DESTROY s g",
        "XREADGROUP GROUP g other STREAMS s >",
        "FLUSHALL",
        "MULTI;DEL s;EXEC",
    ];
    for read in [
        "XREAD BLOCK 0 STREAMS s $",
        "XREADGROUP GROUP g c BLOCK 0 STREAMS s >",
    ] {
        for follower in followers.repeat(2) {
            writer.run("FLUSHALL");
            writer.run("XGROUP CREATE s g $ MKSTREAM");
            let mut readers = block_readers(&server, &mut writer, &[read.to_owned()]);
            writer
                .run_pipeline(["XADD s 1 f v"].into_iter().chain(follower.split(';')))
                .unwrap();
            assert_eq!(
                receive_ids(&mut readers[0]),
                ["1-0"],
                "{read}, then {follower}"
            );
        }
    }
}

#[test]
fn a_pipelined_command_sees_the_delivery_to_a_blocked_consumer() {
    let server = start_server();
    let mut writer = server.connect();
    writer.run("XGROUP CREATE s g $ MKSTREAM");
    let _readers = block_readers(
        &server,
        &mut writer,
        &["XREADGROUP GROUP g c BLOCK 0 STREAMS s >".to_owned()],
    );
    let replies = writer
        .run_pipeline(["XADD s 1 f v", "XPENDING s g"])
        .unwrap();
    assert_eq!(replies[1].items()[0].integer(), 1);
}

#[test]
fn every_blocked_consumer_gets_part_of_a_burst_of_adds() {
    const CONSUMER_COUNT: usize = 4;
    let server = start_server();
    let mut writer = server.connect();
    for (keys, add_count) in [
        (&["s"][..], 4),
        (&["s"], 5),
        (&["s"], 50),
        (&["a", "b", "c", "d"], 4),
    ] {
        writer.run("FLUSHALL");
        for key in keys {
            writer.run(format!("XGROUP CREATE {key} g $ MKSTREAM"));
        }
        let streams = format!("{} {}", keys.join(" "), "> ".repeat(keys.len()));
        let read = |index| format!("XREADGROUP GROUP g c{index} BLOCK 0 STREAMS {streams}");
        let mut readers = block_readers(
            &server,
            &mut writer,
            &(0..CONSUMER_COUNT).map(read).collect::<Vec<_>>(),
        );
        let adds = (0..add_count)
            .map(|index| Command::from(format!("XADD {} * f v", keys[index % keys.len()])));
        writer
            .run_pipeline(adds.chain([Command::from("FLUSHALL")]))
            .unwrap();
        for reader in &mut readers {
            assert!(
                !receive_ids(reader).is_empty(),
                "{add_count} adds to {keys:?}"
            );
        }
    }
}
