//! A corrupt entry fails only the reply that holds it.

use std::os::unix::fs::FileExt;

use penstock_tests::{Reply, Server};

use super::build_add;

const MARKER: &str = "value-to-corrupt";

fn corrupt_marker(server: &Server) {
    let paths = std::fs::read_dir(server.dir())
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut logs =
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "log"));
    let found = logs.find_map(|path| {
        let offset = std::fs::read(&path)
            .ok()?
            .windows(MARKER.len())
            .position(|bytes| bytes == MARKER.as_bytes())?;
        Some((path, offset))
    });
    let (path, offset) = found.expect("a segment holds the marker");
    std::fs::OpenOptions::new()
        .write(true)
        .open(path)
        .unwrap()
        .write_all_at(b"X", offset as u64)
        .unwrap();
}

#[test]
fn a_corrupt_entry_inside_exec_is_an_error_in_its_element_alone() {
    // The corrupt entry is in the first piece of the reply, or in one that is encoded after part of it has left.
    for preceding_count in [1, 20] {
        let server = Server::start_with(&[("--segment-size", "8MiB")]);
        let mut client = server.connect();
        client
            .run_pipeline(vec![build_add("s", 100_000); preceding_count])
            .unwrap();
        client.run(format!("XADD s * f {MARKER}"));
        client.run("XADD t 1 f v");
        corrupt_marker(&server);

        let reply = client
            .run_transaction([
                "XRANGE t - +",
                "XRANGE s - +",
                "XRANGE t - +",
                "XADD t 2 f v",
            ])
            .unwrap();
        let [before, Reply::Error(_), after, id] = reply.items() else {
            panic!("got {reply}")
        };
        assert_eq!(
            (before.items().len(), after.items().len(), id.text()),
            (1, 1, "2-0".into())
        );

        let reply = client
            .run_transaction(["XADD t 3 f v", "XREAD STREAMS t s 0 0", "XRANGE t - +"])
            .unwrap();
        let [id, Reply::Error(_), range] = reply.items() else {
            panic!("got {reply}")
        };
        assert_eq!((id.text(), range.items().len()), ("3-0".into(), 3));
    }
}
