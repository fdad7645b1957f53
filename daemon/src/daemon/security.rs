//! Who may connect: the rule that an open port needs credentials, and their reload on SIGHUP.

use anyhow::{Result, ensure};

use crate::config::Settings;
use crate::server::{CredentialKind, Credentials, Server};

/// Reads the password and TLS files. A password from a file is stored in `settings` as if it had been given directly.
pub fn load_credentials(settings: &mut Settings) -> Result<Credentials> {
    let credentials = Credentials::load(&settings.security)?;
    settings.security.requirepass = credentials.get_password();
    ensure!(
        settings.security.is_access_restricted()
            || settings.bind.is_loopback()
            || !settings.is_tcp_enabled(),
        "--bind {} would let anyone on the network read and delete the data; set a password \
         with --requirepass, or demand client certificates with --tls-ca-cert-file",
        settings.bind
    );
    Ok(credentials)
}

/// Reloads each credential separately, so that an invalid certificate does not delay a new password.
pub fn reload_credentials(server: &Server) {
    let mut kinds = CredentialKind::ALL.to_vec();
    kinds.retain(|kind| !kind.list_files(&server.settings.security).is_empty());
    if kinds.is_empty() {
        tracing::info!("nothing to reload on SIGHUP: no password file or TLS file is set");
    }
    for kind in kinds {
        if let Err(error) = server.credentials.reload(&[kind]) {
            tracing::error!(
                "cannot reload {}, so the previous value stays: {error:#}",
                kind.get_description()
            );
        }
    }
}
