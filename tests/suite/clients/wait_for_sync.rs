//! WAITAOF when replies do not wait for a sync.

use penstock_tests::Server;

#[test]
fn waitaof_syncs_the_writes_before_it() {
    let server = Server::start_with(&[("--appendfsync", "no")]);
    let mut client = server.connect();
    for _ in 0..2 {
        client.run("XADD s * f v");
        let written_commit = client.get_info_field("confirmed_commit");
        client.check("WAITAOF 0 0 0", "[:0 :0]");
        client.check("WAITAOF 1 0 0", "[:1 :0]");
        assert!(client.get_info_field("synced_commit") >= written_commit);
    }
    client.check("WAITAOF 1 1 20", "[:1 :0]");
}

#[test]
fn waitaof_inside_a_transaction_claims_no_sync() {
    let server = Server::start_with(&[("--appendfsync", "no")]);
    let reply = server
        .connect()
        .run_transaction(["XADD s 1 f v", "WAITAOF 1 0 0"])
        .unwrap();
    assert_eq!(reply.to_string(), "[1-0 [:0 :0]]");
}
