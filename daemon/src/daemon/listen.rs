//! Opens the listening sockets, and adds a remedy to each error.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::io::Errno;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::config::{BindAddress, BindAddresses};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
/// The kernel tears down an io_uring asynchronously, so a killed daemon's listeners outlive it by about 10 ms.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);
const RELEASE_POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How often a port that was free on the first address may turn out to be in use on another.
const FREE_PORT_RETRIES: usize = 16;

/// Listens on `port` at each address. Port 0 picks one that is free at all of them.
/// The flags are those that chose the addresses and the port.
pub fn listen_tcp(
    addresses: &BindAddresses,
    port: u16,
    [host_flag, port_flag]: [&str; 2],
) -> Result<Vec<TcpListener>> {
    let mut result = bind_all(addresses.as_slice(), port);
    for _ in 0..FREE_PORT_RETRIES {
        if port == 0
            && result
                .as_ref()
                .is_err_and(|(_, error)| error.kind() == ErrorKind::AddrInUse)
        {
            result = bind_all(addresses.as_slice(), port);
        }
    }
    let listeners = result.map_err(|(address, error)| {
        let remedy = match error.kind() {
            ErrorKind::AddrInUse => {
                format!("; stop what listens there, or choose another {port_flag}")
            }
            ErrorKind::PermissionDenied => format!("; choose a {port_flag} of 1024 or more"),
            _ if is_address_unavailable(&error) => {
                format!("; give {host_flag} an address of this machine")
            }
            _ => String::new(),
        };
        anyhow!("cannot listen on {address}: {error}{remedy}")
    })?;
    ensure!(
        !listeners.is_empty(),
        "this machine has none of the addresses in {host_flag} {addresses}"
    );
    Ok(listeners)
}

fn bind_all(
    addresses: &[BindAddress],
    requested_port: u16,
) -> Result<Vec<TcpListener>, (SocketAddr, io::Error)> {
    // A dual-stack socket on `::` would conflict with the IPv4 listeners.
    let is_v6_only = addresses.iter().any(|address| address.ip.is_ipv4());
    let mut listeners = Vec::new();
    let mut port = requested_port;
    for &BindAddress { ip, is_optional } in addresses {
        let address = SocketAddr::new(ip, port);
        let bind = || bind_tcp(address, is_v6_only);
        match if requested_port == 0 {
            bind()
        } else {
            retry_while_in_use(bind)
        } {
            Ok(listener) => {
                port = listener
                    .local_addr()
                    .map_err(|error| (address, error))?
                    .port();
                listeners.push(listener);
            }
            Err(error) if is_optional && is_address_unavailable(&error) => {
                tracing::debug!(%ip, %error, "skipped an optional address");
            }
            Err(error) => return Err((address, error)),
        }
    }
    Ok(listeners)
}

fn bind_tcp(address: SocketAddr, is_v6_only: bool) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if is_v6_only && address.is_ipv6() && address.ip().is_unspecified() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Returns true if this host lacks the address, or its whole protocol family.
fn is_address_unavailable(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT | Errno::PROTONOSUPPORT)
    )
}

pub fn listen_unix(path: &Path) -> Result<UnixListener> {
    let is_socket =
        fs::symlink_metadata(path).is_ok_and(|metadata| metadata.file_type().is_socket());
    let is_refused = |error: io::Error| error.kind() == ErrorKind::ConnectionRefused;
    let listen = || {
        // A killed daemon leaves a stale socket file.
        if is_socket && UnixStream::connect(path).is_err_and(is_refused) {
            fs::remove_file(path)?;
        }
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.bind(&SockAddr::unix(path)?)?;
        // No client can connect before `listen`, so the mode applies to every connection.
        fs::set_permissions(path, Permissions::from_mode(0o660))?;
        socket.listen(BACKLOG)?;
        Ok(socket.into())
    };
    retry_while_in_use(listen).with_context(|| {
        format!(
            "cannot listen on {}; give --unixsocket a free path in a writable directory",
            path.display()
        )
    })
}

fn retry_while_in_use<T>(listen: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let deadline = Instant::now() + RELEASE_TIMEOUT;
    loop {
        match listen() {
            Err(error) if error.kind() == ErrorKind::AddrInUse && Instant::now() < deadline => {
                thread::sleep(RELEASE_POLL_INTERVAL);
            }
            result => return result,
        }
    }
}
