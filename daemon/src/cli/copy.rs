//! `penstock copy`: its arguments, and the signal that ends `--follow`.

use std::env;
use std::ffi::OsString;
use std::io::{Write, stdout};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, anyhow, ensure};
use penstock_tools::copy::{CopyOptions, Endpoint, Job, TlsOptions};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::server::tls_config::{explain_tls_error, read_certificates, read_private_key};

/// Copy streams between any two of Redis, Valkey and Penstock, and message stores between Penstocks
#[derive(clap::Parser)]
#[command(
    name = "copy",
    after_help = "\
A URL is redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], the same with rediss:// for TLS, or unix://PATH[?db=DB].
PENSTOCK_FROM_PASSWORD and PENSTOCK_TO_PASSWORD keep passwords out of the process list."
)]
pub struct Arguments {
    /// The source, which is only read
    from_url: String,

    /// The target
    to_url: String,

    /// Taken here because clap would quote them in its error, and one may be a URL with a password.
    #[arg(hide = true)]
    extra_arguments: Vec<OsString>,

    /// Copy only the keys that match this glob
    #[arg(long = "match", default_value = "*", value_name = "PATTERN")]
    pattern: OsString,

    /// Keep the copies up to date until Ctrl-C, then verify them
    #[arg(long)]
    follow: bool,

    /// Delete or replace an unfinished copy whose key the source has deleted or replaced
    #[arg(long)]
    delete: bool,

    /// Succeed even if matching data cannot be carried to the target, such as keys of other types
    #[arg(long)]
    allow_partial: bool,

    #[command(flatten)]
    tls: TlsFiles,
}

/// The certificates for `rediss://` URLs.
#[derive(clap::Args)]
#[command(next_help_heading = "TLS")]
struct TlsFiles {
    /// Trust the authorities or self-signed certificates in this PEM file, instead of the system's
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,

    /// Present this client certificate
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,

    /// The private key of --cert
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
}

impl TlsFiles {
    fn read_options(&self) -> Result<TlsOptions> {
        let chain = read_optional_file("--cert", self.cert.as_deref(), read_certificates)?;
        let key = read_optional_file("--key", self.key.as_deref(), read_private_key)?;
        let trusted_certificates =
            read_optional_file("--cacert", self.cacert.as_deref(), read_certificates)?;
        Ok(TlsOptions {
            trusted_certificates,
            client_identity: chain.zip(key),
        })
    }
}

fn read_optional_file<T>(
    flag: &str,
    path: Option<&Path>,
    read_file: fn(&Path) -> Result<T>,
) -> Result<Option<T>> {
    path.map(|path| {
        read_file(path).with_context(|| format!("cannot use {flag} {}", path.display()))
    })
    .transpose()
}

pub fn run_copy(arguments: Arguments) -> Result<()> {
    run_job(arguments).map_err(|error| {
        let causes = error.chain().map(|cause| {
            cause
                .downcast_ref()
                .map_or_else(|| cause.to_string(), explain_tls_error)
        });
        anyhow!(Vec::from_iter(causes).join(": "))
    })
}

fn run_job(arguments: Arguments) -> Result<()> {
    ensure!(
        arguments.extra_arguments.is_empty(),
        "expected two URLs and no other argument; a --match pattern needs quotes"
    );
    let tls = arguments.tls.read_options()?;
    let parse_endpoint =
        |url, variable| Endpoint::new(url, env::var(variable).ok().as_deref(), &tls);
    let from = parse_endpoint(&arguments.from_url, "PENSTOCK_FROM_PASSWORD")
        .context("cannot use FROM_URL")?;
    let to =
        parse_endpoint(&arguments.to_url, "PENSTOCK_TO_PASSWORD").context("cannot use TO_URL")?;
    let options = CopyOptions {
        delete: arguments.delete,
        allow_partial: arguments.allow_partial,
    };
    let job = Job::connect(&from, &to, arguments.pattern.into_vec(), options)?;
    let stop_requested = arguments.follow.then(register_stop_flag).transpose()?;
    Ok(writeln!(
        stdout(),
        "{}",
        job.run(stop_requested.as_deref())?
    )?)
}

/// A flag that the first SIGINT or SIGTERM sets. The second ends the process.
fn register_stop_flag() -> Result<Arc<AtomicBool>> {
    let is_signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, is_signalled.clone())?;
        flag::register(signal, is_signalled.clone())?;
    }
    Ok(is_signalled)
}
