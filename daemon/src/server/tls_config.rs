//! Builds the TLS configuration from PEM files, and explains why one is unusable.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{CertificateError, RootCertStore, ServerConfig};

use crate::config::{Security, read_text_file};

/// Returns `None` if `security` names no TLS file.
pub(super) fn load_tls_config(security: &Security) -> Result<Option<ServerConfig>> {
    let (chain_path, key_path) = match (
        &security.tls_cert_file,
        &security.tls_key_file,
        &security.tls_ca_cert_file,
    ) {
        (Some(chain_path), Some(key_path), _) => (chain_path, key_path),
        (None, None, None) => return Ok(None),
        _ => bail!("TLS needs both --tls-cert-file and --tls-key-file"),
    };
    let describe_failure =
        |flag: &str, path: &Path| format!("cannot use {flag} {}", path.display());
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is far quicker to build than AWS-LC"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = match &security.tls_ca_cert_file {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            let roots =
                read_roots(path).with_context(|| describe_failure("--tls-ca-cert-file", path))?;
            WebPkiClientVerifier::builder_with_provider(Arc::new(roots), Arc::clone(&provider))
                .build()?
        }
    };
    let chain = read_certificates(chain_path)
        .with_context(|| describe_failure("--tls-cert-file", chain_path))?;
    let key =
        read_private_key(key_path).with_context(|| describe_failure("--tls-key-file", key_path))?;
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    builder
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)
        .map(Some)
        .map_err(|error| match error {
            rustls::Error::InvalidCertificate(_) => {
                anyhow!(
                    "{}: {}",
                    describe_failure("--tls-cert-file", chain_path),
                    explain_tls_error(&error)
                )
            }
            _ => anyhow!(
                "--tls-cert-file and --tls-key-file do not make a usable pair ({error}); \
             the first certificate in the file must be the key's own"
            ),
        })
}

/// Describes `error`, with the remedy where rustls gives only the name of an error code.
pub fn explain_tls_error(error: &rustls::Error) -> String {
    let cause = match error {
        rustls::Error::InvalidCertificate(CertificateError::Other(other)) => other.0.downcast_ref(),
        _ => None,
    };
    match cause {
        Some(webpki::Error::UnsupportedCertVersion) => {
            "the certificate is X.509 version 1, and version 3 is required; issue it again with an extension, \
             as in `openssl x509 -req -extfile <(echo subjectAltName=DNS:HOST)`"
                .into()
        }
        Some(webpki::Error::CaUsedAsEndEntity) => {
            "the certificate is that of an authority (CA:TRUE); issue one with basicConstraints=CA:FALSE".into()
        }
        _ => error.to_string(),
    }
}

/// Reads a PEM file without the indentation and trailing whitespace that pasting it adds.
fn read_pem(path: &Path) -> Result<String> {
    let text = read_text_file(path)?;
    ensure!(!text.trim().is_empty(), "the file is empty");
    ensure!(
        text.contains("-----BEGIN"),
        "the file is not PEM: it has no -----BEGIN line; convert DER with openssl"
    );
    Ok(text
        .split(['\r', '\n'])
        .flat_map(|line| [line.trim(), "\n"])
        .collect())
}

/// The parser's own messages list the bytes of a line, which may be part of a private key.
fn explain_pem_error(error: pem::Error) -> anyhow::Error {
    anyhow!(match error {
        pem::Error::MissingSectionEnd { .. } =>
            "a PEM section has no -----END line; the file may be truncated",
        pem::Error::IllegalSectionStart { .. } =>
            "a -----BEGIN line does not end with -----; check its line breaks",
        pem::Error::NoItemsFound => "the file holds no private key",
        _ => "a PEM section is not valid base64",
    })
}

pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(read_pem(path)?.as_bytes()).collect();
    let certificates = certificates.map_err(explain_pem_error)?;
    ensure!(!certificates.is_empty(), "the file holds no certificate");
    Ok(certificates)
}

pub fn read_roots(path: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in read_certificates(path)? {
        roots
            .add(certificate)
            .map_err(|error| anyhow!(explain_tls_error(&error)))?;
    }
    Ok(roots)
}

pub fn read_private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    let text = read_pem(path)?;
    let is_encrypted =
        text.contains("BEGIN ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED");
    ensure!(
        !is_encrypted,
        "the private key is encrypted; decrypt it with `openssl pkey`"
    );
    PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(explain_pem_error)
}
