//! TLS and the Unix socket.

use std::fs;
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use penstock_tests::{Command, Reply, Server, Stop};
use rcgen::{CertifiedKey, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tempfile::TempDir;

use crate::{get_startup_error, run_on_both_drivers};

/// A self-signed certificate and its key, also as files.
pub struct Identity {
    pub pair: CertifiedKey<KeyPair>,
    pub certificate_file: String,
    pub key_file: String,
    _directory: TempDir,
}

impl Identity {
    pub fn new() -> Self {
        let pair = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let directory = TempDir::new().unwrap();
        let write_file = |name, text: String| {
            let path = directory.path().join(name);
            fs::write(&path, text).unwrap();
            path.display().to_string()
        };
        let certificate_file = write_file("cert", pair.cert.pem());
        let key_file = write_file("key", pair.signing_key.serialize_pem());
        Self {
            pair,
            certificate_file,
            key_file,
            _directory: directory,
        }
    }

    pub fn get_flags(&self) -> Vec<(&str, &str)> {
        vec![
            ("--tls-cert-file", &self.certificate_file),
            ("--tls-key-file", &self.key_file),
        ]
    }
}

pub fn connect_tls(
    server: &Server,
    trusted: &Identity,
    identity: Option<&Identity>,
) -> impl Read + Write + use<> {
    let mut roots = RootCertStore::empty();
    roots.add(trusted.pair.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "it is the provider that the daemon uses")]
    let builder = ClientConfig::builder().with_root_certificates(roots);
    let config = match identity {
        None => builder.with_no_client_auth(),
        Some(Identity { pair, .. }) => {
            let key = PrivateKeyDer::Pkcs8(pair.signing_key.serialize_der().into());
            builder
                .with_client_auth_cert(vec![pair.cert.der().clone()], key)
                .unwrap()
        }
    };
    let session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    StreamOwned::new(session, TcpStream::connect(server.address()).unwrap())
}

pub fn call_echo(mut stream: impl Read + Write, text: &str) -> io::Result<String> {
    stream.write_all(&Command::from("ECHO").arg(text).encode())?;
    Ok(Reply::read(&mut BufReader::new(stream))?.text())
}

#[test]
fn tls_carries_large_requests_and_replies_and_plain_text_runs_nothing() {
    let identity = Identity::new();
    let text = "0123456789".repeat(100_000);
    run_on_both_drivers(&identity.get_flags(), |server| {
        assert!(server.connect().call("XADD s 1 f v").is_err());
        let mut stream = connect_tls(server, &identity, None);
        assert!(call_echo(&mut stream, &text).unwrap() == text);
        stream.write_all(b"EXISTS s\r\nQUIT\r\n").unwrap();
        assert_eq!(io::read_to_string(stream).unwrap(), ":0\r\n+OK\r\n");
    });
}

#[test]
fn only_a_trusted_client_certificate_is_accepted() {
    let identity = Identity::new();
    let trusted_client = Identity::new();
    let untrusted_client = Identity::new();
    let server = Server::start_with(
        &[
            identity.get_flags(),
            vec![("--tls-ca-cert-file", &trusted_client.certificate_file)],
        ]
        .concat(),
    );
    assert_eq!(
        call_echo(connect_tls(&server, &identity, Some(&trusted_client)), "hi").unwrap(),
        "hi"
    );
    assert!(
        call_echo(
            connect_tls(&server, &identity, Some(&untrusted_client)),
            "hi"
        )
        .is_err()
    );
    assert!(call_echo(connect_tls(&server, &identity, None), "hi").is_err());
}

#[test]
fn incomplete_or_mismatched_tls_files_are_refused() {
    let one = Identity::new();
    let other = Identity::new();
    assert!(
        get_startup_error(&[("--tls-ca-cert-file", &one.certificate_file)]).contains("needs both")
    );
    assert!(get_startup_error(&[one.get_flags()[0], other.get_flags()[1]]).contains("usable pair"));
}

#[test]
fn the_unix_socket_is_private_is_reclaimed_after_a_kill_and_is_removed_at_exit() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("socket");
    let flags = [("--unixsocket", path.to_str().unwrap())];
    let mut server = Server::start_with(&flags);
    assert!(get_startup_error(&flags).contains("--unixsocket"));
    server.restart(Stop::Kill);
    assert_eq!(
        call_echo(UnixStream::connect(&path).unwrap(), "hi").unwrap(),
        "hi"
    );
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o660
    );
    server.stop(Stop::Terminate);
    assert!(!path.exists());
}

#[test]
fn a_client_that_has_finished_writing_still_gets_its_replies() {
    run_on_both_drivers(&[], |server| {
        let mut socket = TcpStream::connect(server.address()).unwrap();
        socket.write_all(b"XADD s 1 f v\r\nXLEN s\r\n").unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
        assert_eq!(io::read_to_string(socket).unwrap(), "$3\r\n1-0\r\n:1\r\n");
    });
}
