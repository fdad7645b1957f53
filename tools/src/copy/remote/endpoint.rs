//! From a URL to a connection. A URL may hold a password, so no message repeats one.

use std::fmt;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use penstock_resp::{Client, Command};
use redis::{ConnectionAddr, ConnectionInfo};
use rustls::ClientConfig;
use socket2::{SockRef, TcpKeepalive};

use super::reply;
use super::tls::{TlsOptions, complete_handshake};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(30);

pub(super) trait Socket: Read + Write + Send {}
impl<T: Read + Write + Send> Socket for T {}

pub(super) type Connection = Client<Box<dyn Socket>>;

/// One database of one server. It displays as its address and number.
pub struct Endpoint {
    info: ConnectionInfo,
    password: Option<String>,
    tls: Option<Arc<ClientConfig>>,
}

impl Endpoint {
    /// `password` serves if the URL has none.
    pub fn new(url: &str, password: Option<&str>, tls: &TlsOptions) -> Result<Self> {
        ensure!(
            !has_unescaped_password(url),
            "write / ? and # in a password as %2F %3F and %23"
        );
        let info: ConnectionInfo = url.parse().map_err(|_| {
            anyhow!(
                "expected redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], the same with rediss://, or unix://PATH[?db=DB]"
            )
        })?;
        let password = info
            .redis_settings()
            .password()
            .or(password)
            .map(String::from);
        let is_tls = matches!(info.addr(), ConnectionAddr::TcpTls { .. });
        Ok(Self {
            info,
            password,
            tls: is_tls
                .then(|| tls.build_config())
                .transpose()?
                .map(Arc::new),
        })
    }

    pub(super) fn get_database(&self) -> i64 {
        self.info.redis_settings().db()
    }

    pub(super) fn connect(&self) -> Result<Connection> {
        let socket: Box<dyn Socket> =
            match (self.info.addr(), &self.tls) {
                (ConnectionAddr::Unix(path), _) => Box::new(UnixStream::connect(path)?),
                (ConnectionAddr::Tcp(host, port), _) => Box::new(connect_tcp(host, *port)?),
                (ConnectionAddr::TcpTls { host, port, .. }, Some(tls)) => Box::new(
                    complete_handshake(tls.clone(), host, connect_tcp(host, *port)?)?,
                ),
                _ => bail!("this kind of address is not supported"),
            };
        let mut client = Client::new(socket);
        let mut call = |command: &Command| match client.call(command) {
            Err(error) if error.kind() == ErrorKind::InvalidData && self.tls.is_none() => {
                bail!("{error}; a TLS port needs rediss://")
            }
            outcome => reply::check_error(outcome?),
        };
        let settings = self.info.redis_settings();
        if let Some(password) = &self.password {
            // A server that does not know AUTH quotes its arguments.
            call(&Command::new("AUTH").arg(settings.username()).arg(password)).map_err(
                |error| match error.to_string() {
                    message if message.contains("unknown command") => {
                        anyhow!("it does not know AUTH")
                    }
                    _ => error,
                },
            )?;
        }
        call(&if settings.db() == 0 {
            Command::new("PING")
        } else {
            Command::new("SELECT").arg(settings.db())
        })?;
        Ok(client)
    }
}

fn connect_tcp(host: &str, port: u16) -> Result<TcpStream> {
    let mut outcome = Err(anyhow!("the host has no address"));
    for address in (host, port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| Ok(TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?));
    }
    let socket = outcome?;
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    Ok(socket)
}

/// An unescaped delimiter ends the authority early, and a part of the password would be shown as the address.
fn has_unescaped_password(url: &str) -> bool {
    let userinfo = url
        .split_once("://")
        .and_then(|(_, rest)| rest.rsplit_once('@'));
    userinfo.is_some_and(|(userinfo, _)| {
        !userinfo.starts_with('/') && userinfo.contains(['/', '?', '#'])
    })
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}/{}",
            self.info.addr(),
            self.info.redis_settings().db()
        )
    }
}
