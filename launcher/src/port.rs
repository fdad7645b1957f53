//! Ports for servers that must be given one before they start.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};

/// Reserves a loopback port for a minute, by leaving a connection to it in `TIME_WAIT`. The kernel then never assigns
/// it to a bind to port 0, but a server that names it and sets `SO_REUSEADDR` can bind it.
pub fn reserve_address() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let client = TcpStream::connect(listener.local_addr()?)?;
    // The side that closes first enters TIME_WAIT.
    drop(listener.accept()?);
    client.peer_addr()
}

#[test]
fn a_reserved_port_goes_only_to_a_server_that_names_it() {
    // The kernel picks among 7,000 ports by default, so this would see some 30 collisions without the reservation.
    let reserved_ports: Vec<u16> = (0..50).map(|_| reserve_address().unwrap().port()).collect();
    let bind_port = |port| {
        TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .unwrap()
            .local_addr()
            .unwrap()
            .port()
    };
    assert_eq!(
        (0..4_000)
            .map(|_| bind_port(0))
            .find(|port| reserved_ports.contains(port)),
        None
    );
    assert_eq!(bind_port(reserved_ports[0]), reserved_ports[0]);
}
