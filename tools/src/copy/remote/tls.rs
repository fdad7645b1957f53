//! TLS for `rediss://` URLs.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore,
    SignatureScheme, StreamOwned,
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The certificates for `rediss://` URLs.
#[derive(Default)]
pub struct TlsOptions {
    /// The trusted authorities and self-signed certificates. `None` selects the system's.
    pub trusted_certificates: Option<Vec<CertificateDer<'static>>>,
    /// The client's certificate chain and private key.
    pub client_identity: Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
}

impl TlsOptions {
    pub(super) fn build_config(&self) -> Result<ClientConfig> {
        let provider = create_provider();
        let verifier = match &self.trusted_certificates {
            Some(certificates) => Verifier::new(certificates.clone(), provider.clone())
                .context("cannot use --cacert")?,
            None => Verifier::new(
                rustls_native_certs::load_native_certs().certs,
                provider.clone(),
            )
            .context("cannot use the system's certificates; pass --cacert")?,
        };
        let config =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = config
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        match &self.client_identity {
            Some((chain, key)) => config
                .with_client_auth_cert(chain.clone(), key.clone_key())
                .context("cannot use --cert"),
            None => Ok(config.with_no_client_auth()),
        }
    }
}

fn create_provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "the daemon serves TLS with ring too")]
    rustls::crypto::ring::default_provider().into()
}

pub(super) fn complete_handshake(
    config: Arc<ClientConfig>,
    host: &str,
    mut socket: TcpStream,
) -> Result<StreamOwned<ClientConnection, TcpStream>> {
    let mut session = ClientConnection::new(config, host.to_owned().try_into()?)?;
    socket.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
    while session.is_handshaking() {
        let Err(error) = session.complete_io(&mut socket) else {
            continue;
        };
        match error
            .get_ref()
            .and_then(|cause| cause.downcast_ref::<rustls::Error>())
        {
            Some(cause) => return Err(cause.clone()).context("the TLS handshake failed"),
            None if error.kind() == io::ErrorKind::WouldBlock => {
                bail!("the TLS handshake timed out; a port without TLS needs redis://")
            }
            None => return Err(error).context("the TLS handshake failed"),
        }
    }
    socket.set_read_timeout(None)?;
    Ok(StreamOwned::new(session, socket))
}

/// Web PKI, which also accepts a trusted authority's own certificate as the server's.
///
/// `openssl req -x509` makes such a certificate. Its names are not checked: the holder of its key could issue a trusted
/// certificate for any name.
#[derive(Debug)]
struct Verifier {
    web_pki: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl Verifier {
    fn new(trusted: Vec<CertificateDer<'static>>, provider: Arc<CryptoProvider>) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let web_pki = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        Ok(Self {
            web_pki: web_pki.ok().context("there is no valid certificate")?,
            trusted,
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.web_pki.verify_server_cert(
            end_entity,
            intermediates,
            server_name,
            ocsp_response,
            now,
        ) {
            // webpki checks the validity period before it reports this.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(error)))
                if error.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) =>
            {
                let is_trusted = self
                    .trusted
                    .iter()
                    .any(|certificate| certificate == end_entity);
                is_trusted
                    .then(ServerCertVerified::assertion)
                    .ok_or(CertificateError::UnknownIssuer.into())
            }
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.web_pki
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.web_pki
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.web_pki.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    fn create_authority(expiry_year: i32) -> CertificateDer<'static> {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.not_after = date_time_ymd(expiry_year, 1, 1);
        parameters
            .self_signed(&KeyPair::generate().unwrap())
            .unwrap()
            .der()
            .clone()
    }

    #[test]
    fn a_self_signed_authority_is_accepted_only_if_it_is_trusted_and_has_not_expired() {
        let [trusted, expired, unknown] = [4000, 2001, 4000].map(create_authority);
        let verifier =
            Verifier::new(vec![trusted.clone(), expired.clone()], create_provider()).unwrap();
        let server_name = "localhost".try_into().unwrap();
        let verify = |certificate| {
            verifier.verify_server_cert(&certificate, &[], &server_name, &[], UnixTime::now())
        };
        assert!(verify(trusted).is_ok());
        assert!(verify(expired).unwrap_err().to_string().contains("expired"));
        assert_eq!(
            verify(unknown).unwrap_err(),
            CertificateError::UnknownIssuer.into()
        );
    }
}
