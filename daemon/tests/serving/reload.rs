//! SIGHUP and CONFIG SET read the password and TLS files again.

use std::fs;

use penstock_tests::{Reply, Server};
use rcgen::SigningKey;

use crate::get_startup_error;
use crate::transports::{Identity, call_echo, connect_tls};

fn replace_files(target: &Identity, source: &Identity) {
    fs::copy(&source.certificate_file, &target.certificate_file).unwrap();
    fs::copy(&source.key_file, &target.key_file).unwrap();
}

fn is_serving(server: &Server, identity: &Identity) -> bool {
    call_echo(connect_tls(server, identity, None), "hi").is_ok()
}

/// Rewrites the certificate file of `identity` as X.509 version 1, which has no version field and no extensions.
fn write_version_1_certificate(identity: &Identity) {
    /// Splits `der` after its first element, and returns that element, its contents and the rest.
    fn split_element(der: &[u8]) -> (&[u8], &[u8], &[u8]) {
        let (header_length, length) = match der[1] {
            0x81 => (3, der[2].into()),
            0x82 => (4, u16::from_be_bytes([der[2], der[3]]).into()),
            length => (2, usize::from(length)),
        };
        let (element, rest) = der.split_at(header_length + length);
        (element, &element[header_length..], rest)
    }
    fn encode_element(tag: u8, contents: &[u8]) -> Vec<u8> {
        let length = match (contents.len() as u16).to_be_bytes() {
            [0, low @ ..0x80] => vec![low],
            [0, low] => vec![0x81, low],
            [high, low] => vec![0x82, high, low],
        };
        [&[tag][..], &length, contents].concat()
    }
    let (_, certificate, _) = split_element(identity.pair.cert.der());
    let (_, signed_fields, after_signed_fields) = split_element(certificate);
    let (algorithm, ..) = split_element(after_signed_fields);
    let (.., after_version) = split_element(signed_fields);
    // Version 1 has the serial number, the algorithm, the issuer, the validity, the subject and the public key.
    let extensions = (0..6).fold(after_version, |rest, _| split_element(rest).2);
    let signed = encode_element(
        0x30,
        &after_version[..after_version.len() - extensions.len()],
    );
    let signature = encode_element(
        0x03,
        &[vec![0], identity.pair.signing_key.sign(&signed).unwrap()].concat(),
    );
    let der = encode_element(0x30, &[&signed, algorithm, &signature].concat());
    let base64 = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, der);
    let pem = format!("-----BEGIN CERTIFICATE-----\n{base64}\n-----END CERTIFICATE-----\n");
    fs::write(&identity.certificate_file, pem).unwrap();
}

#[test]
fn sighup_without_files_changes_nothing() {
    let mut server = Server::start();
    server.reload("nothing to reload");
    server.connect().check("PING", "+PONG");
}

#[test]
fn sighup_replaces_the_password_and_keeps_it_if_the_new_one_is_invalid() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "first\n").unwrap();
    let mut server = Server::start_with(&[("--requirepass-file", file.path().to_str().unwrap())]);
    let mut client = server.connect();
    client.check("AUTH first", "+OK");
    fs::write(&file, "second\n").unwrap();
    server.reload("reloaded the password");
    client.check("PING", "+PONG");
    server.connect().check("AUTH first", "-WRONGPASS...");
    for (contents, cause) in [("", "empty"), ("third \n", "whitespace")] {
        fs::write(&file, contents).unwrap();
        assert!(server.reload("cannot reload the password").contains(cause));
        let mut new_client = server.connect();
        new_client.check("PING", "-NOAUTH...");
        new_client.check("AUTH second", "+OK");
    }
    fs::write(&file, "fourth").unwrap();
    client.check(
        format!("CONFIG SET requirepass-file {}", file.path().display()),
        "+OK",
    );
    server
        .connect()
        .check("HELLO 3 AUTH default fourth", "{... proto :3 ...}");
}

#[test]
fn sighup_replaces_the_certificate_and_keeps_it_if_the_new_one_is_invalid() {
    let [first, second, third] = [(); 3].map(|()| Identity::new());
    let mut server = Server::start_with(&first.get_flags());
    let mut established = connect_tls(&server, &first, None);
    call_echo(&mut established, "hi").unwrap();
    replace_files(&first, &second);
    server.reload("reloaded the TLS certificates");
    assert!(is_serving(&server, &second) && !is_serving(&server, &first));
    call_echo(&mut established, "hi").unwrap();

    fs::copy(&third.certificate_file, &first.certificate_file).unwrap();
    assert!(
        server
            .reload("cannot reload the TLS certificates")
            .contains("usable pair")
    );
    write_version_1_certificate(&third);
    replace_files(&first, &third);
    assert!(
        server
            .reload("cannot reload the TLS certificates")
            .contains("X.509 version 1")
    );
    assert!(is_serving(&server, &second));
}

#[test]
fn sighup_replaces_the_authorities_of_client_certificates() {
    let [own, old_client, new_client] = [(); 3].map(|()| Identity::new());
    let flags = [
        own.get_flags(),
        vec![("--tls-ca-cert-file", &old_client.certificate_file)],
    ]
    .concat();
    let mut server = Server::start_with(&flags);
    replace_files(&old_client, &new_client);
    server.reload("reloaded the TLS certificates");
    assert!(call_echo(connect_tls(&server, &own, Some(&new_client)), "hi").is_ok());
    assert!(call_echo(connect_tls(&server, &own, Some(&old_client)), "hi").is_err());
}

#[test]
fn config_set_with_the_same_path_reloads_the_certificate() {
    let [first, second] = [(); 2].map(|()| Identity::new());
    let server = Server::start_with(&first.get_flags());
    let mut established = connect_tls(&server, &first, None);
    let mut call = |command: &str| {
        std::io::Write::write_all(&mut established, format!("{command}\r\n").as_bytes()).unwrap();
        Reply::read(&mut std::io::BufReader::new(&mut established))
            .unwrap()
            .to_string()
    };
    let command = format!(
        "CONFIG SET slowlog-max-len 7 tls-cert-file {}",
        first.certificate_file
    );
    fs::write(&first.certificate_file, "-----BEGIN CERTIFICATE-----\nMIIB").unwrap();
    assert!(call(&command).contains("truncated"));
    assert!(call("CONFIG GET slowlog-max-len").contains("128"));
    assert!(is_serving(&server, &first));
    replace_files(&first, &second);
    assert_eq!(call(&command), "+OK");
    assert!(is_serving(&server, &second));
}

#[test]
fn a_version_1_certificate_is_explained_at_the_start() {
    let identity = Identity::new();
    write_version_1_certificate(&identity);
    let message = get_startup_error(&identity.get_flags());
    assert!(
        message.contains("--tls-cert-file") && message.contains("X.509 version 1"),
        "{message}"
    );
}

#[test]
fn pem_files_may_be_indented_and_saved_on_windows() {
    let identity = Identity::new();
    for path in [&identity.certificate_file, &identity.key_file] {
        let lines: String = fs::read_to_string(path)
            .unwrap()
            .lines()
            .flat_map(|line| ["  ", line, " \r\n"])
            .collect();
        let bytes: Vec<_> = format!("\u{feff}{lines}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        fs::write(path, bytes).unwrap();
    }
    assert!(is_serving(
        &Server::start_with(&identity.get_flags()),
        &identity
    ));
}
