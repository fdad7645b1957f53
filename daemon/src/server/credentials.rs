//! The passwords and certificates in effect. A reload replaces them without disconnecting a client.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::{Mutex, RwLock};
use rustls::ServerConfig;

use super::tls_config::load_tls_config;
use crate::config::{Password, Security};

/// A credential that is read from files, and reloaded as a unit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CredentialKind {
    Password,
    MetricsPassword,
    Tls,
}

impl CredentialKind {
    pub const ALL: [Self; 3] = [Self::Password, Self::MetricsPassword, Self::Tls];

    pub fn get_description(self) -> &'static str {
        match self {
            Self::Password => "the password",
            Self::MetricsPassword => "the metrics password",
            Self::Tls => "the TLS certificates",
        }
    }

    /// Lists the files that `security` names for this credential.
    pub fn list_files(self, security: &Security) -> Vec<&PathBuf> {
        match self {
            Self::Password => security.requirepass_file.iter().collect(),
            Self::MetricsPassword => security.metrics_password_file.iter().collect(),
            Self::Tls => [
                &security.tls_cert_file,
                &security.tls_key_file,
                &security.tls_ca_cert_file,
            ]
            .into_iter()
            .flatten()
            .collect(),
        }
    }
}

/// A reload never adds or removes a credential: it only replaces its value.
pub struct Credentials {
    security: Security,
    current: RwLock<Values>,
    /// Held while files are read, so that concurrent reloads apply in order and readers of `current` wait for no I/O.
    reload_lock: Mutex<()>,
}

#[derive(Clone, Default)]
struct Values {
    password: Option<Password>,
    metrics_password: Option<Password>,
    tls_config: Option<Arc<ServerConfig>>,
}

impl Credentials {
    /// Reads no file, so only `requirepass` is in effect.
    pub(super) fn new(security: &Security) -> Self {
        let values = Values {
            password: security.requirepass.clone(),
            ..Values::default()
        };
        Self {
            security: security.clone(),
            current: RwLock::new(values),
            reload_lock: Mutex::new(()),
        }
    }

    /// Reads every file that `security` names.
    pub fn load(security: &Security) -> Result<Self> {
        ensure!(
            security.requirepass.is_none() || security.requirepass_file.is_none(),
            "both --requirepass and --requirepass-file are set; keep one"
        );
        let credentials = Self::new(security);
        credentials.read_files(&CredentialKind::ALL)?;
        Ok(credentials)
    }

    /// Reads the files of `kinds` again. If any is invalid, nothing changes.
    pub fn reload(&self, kinds: &[CredentialKind]) -> Result<()> {
        for path in kinds
            .iter()
            .flat_map(|kind| kind.list_files(&self.security))
        {
            // Opening a named pipe again would block until it has a writer.
            let is_special = path.metadata().is_ok_and(|metadata| !metadata.is_file());
            ensure!(!is_special, "{} is not a regular file", path.display());
        }
        self.read_files(kinds)?;
        kinds
            .iter()
            .for_each(|kind| tracing::info!("reloaded {}", kind.get_description()));
        Ok(())
    }

    fn read_files(&self, kinds: &[CredentialKind]) -> Result<()> {
        let _reload_guard = self.reload_lock.lock();
        let mut values = self.current.read().clone();
        for kind in kinds {
            match kind {
                CredentialKind::Password if let Some(path) = &self.security.requirepass_file => {
                    values.password = Some(read_password("--requirepass-file", path)?);
                }
                CredentialKind::MetricsPassword
                    if let Some(path) = &self.security.metrics_password_file =>
                {
                    values.metrics_password = Some(read_password("--metrics-password-file", path)?);
                }
                CredentialKind::Tls => {
                    values.tls_config = load_tls_config(&self.security)?.map(Arc::new)
                }
                CredentialKind::Password | CredentialKind::MetricsPassword => {}
            }
        }
        *self.current.write() = values;
        Ok(())
    }

    pub fn get_password(&self) -> Option<Password> {
        self.current.read().password.clone()
    }

    /// Returns true if `guess` is the password or the metrics password.
    pub fn is_valid_for_metrics(&self, candidate: &[u8]) -> bool {
        let values = self.current.read();
        values
            .password
            .iter()
            .chain(&values.metrics_password)
            .any(|password| password.matches(candidate))
    }

    /// Returns the configuration for a new TCP connection.
    pub fn get_tls_config(&self) -> Option<Arc<ServerConfig>> {
        self.current.read().tls_config.clone()
    }
}

fn read_password(flag: &str, path: &Path) -> Result<Password> {
    Password::read_file(path).with_context(|| format!("cannot use {flag} {}", path.display()))
}
