//! Memory that large jobs have finished with goes back to the system.

use penstock_tests::polling::wait_until;
use penstock_tests::{Command, Server};

const MIB: usize = 1 << 20;

#[test]
fn large_buffers_do_not_stay_resident() {
    let server = Server::start();
    let mut client = server.connect();
    let limit_bytes = client.get_info_field("used_memory") + 16 * MIB as u64;
    // An allocator that learns from the first of these would keep the memory of the later ones.
    for mebibytes in [15, 14, 14, 14] {
        client.run(Command::from("ECHO").arg(vec![b'v'; mebibytes * MIB]));
    }
    let is_released =
        wait_until(|| (client.get_info_field("used_memory") <= limit_bytes).then_some(()));
    assert!(
        is_released.is_some(),
        "the heap stays at {} bytes, over {limit_bytes}",
        client.get_info_field("used_memory")
    );
}
