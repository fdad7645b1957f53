//! Every setting and every limit, defined once. Each is a flag, a `PENSTOCK_*` variable and a key
//! of the TOML file, and CONFIG GET reports it.

mod arguments;
mod bind;
mod config_file;
mod environment;
mod fixed_limits;
mod password;
mod redis;
mod sources;
mod streams;
mod text_file;
mod values;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args, value_parser};
use serde::Serialize;

pub use self::redis::list_fixed_values;
pub use arguments::normalize_arguments;
pub use bind::{BindAddress, BindAddresses};
pub use environment::check_variables;
pub use fixed_limits::DATABASE_COUNT;
pub use password::Password;
pub use sources::{declare_settings, is_setting_name, resolve_settings};
pub use streams::StreamSettings;
pub use text_file::read_text_file;
pub use values::{AppendFsync, DriverChoice, LogFormat, LogLevel, Period, Size};

#[derive(Args, Clone, Serialize)]
#[command(about = None, long_about = None)]
#[serde(rename_all = "kebab-case")]
pub struct Settings {
    /// TOML file of settings, named as these flags are; flags and variables override it
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub config: Option<PathBuf>,

    /// Data directory, created if missing
    #[arg(long, default_value = "./penstock-data", help_heading = "Storage")]
    pub dir: PathBuf,

    /// When writes are synced to disk; every mode survives kill -9
    #[arg(
        long,
        default_value = "always",
        ignore_case = true,
        help_heading = "Storage"
    )]
    pub appendfsync: AppendFsync,

    /// Size of each segment of the log
    #[arg(
        long,
        default_value = "64 MiB",
        value_name = "SIZE",
        help_heading = "Storage"
    )]
    pub segment_size: Size,

    /// Run no expiry, retention, dead letters or releases, to inspect restored data
    #[arg(
        long,
        default_value = "no",
        value_name = "yes|no",
        help_heading = "Storage",
        hide_possible_values = true
    )]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "yes")]
    #[arg(value_parser = BoolishValueParser::new())]
    pub pause_timers: bool,

    /// Addresses or host names to listen on; beyond loopback they need a password or client certificates
    #[arg(
        long,
        default_value = "localhost",
        value_name = "ADDRESSES",
        help_heading = "Network"
    )]
    pub bind: BindAddresses,

    /// Port to listen on; 0 picks a free one, or with a Unix socket turns TCP off
    #[arg(long, default_value_t = 6379, help_heading = "Network")]
    pub port: u16,

    /// Also listen on this Unix socket, open to its owner and group
    #[arg(long, value_name = "PATH", help_heading = "Network")]
    pub unixsocket: Option<PathBuf>,

    /// Threads that serve clients
    #[arg(long, default_value_t = count_cores(), value_name = "COUNT", help_heading = "Network")]
    pub threads: NonZeroUsize,

    /// Network I/O backend; auto uses io_uring where the kernel allows it
    #[arg(
        long,
        default_value = "auto",
        ignore_case = true,
        help_heading = "Network"
    )]
    pub driver: DriverChoice,

    #[command(flatten, next_help_heading = "Security")]
    #[serde(flatten)]
    pub security: Security,

    #[command(flatten, next_help_heading = "Limits")]
    #[serde(flatten)]
    pub limits: Limits,

    #[command(flatten, next_help_heading = "Streams")]
    #[serde(flatten)]
    pub streams: StreamSettings,

    #[command(flatten, next_help_heading = "Monitoring")]
    #[serde(flatten)]
    pub monitoring: Monitoring,
}

impl Settings {
    /// As in Redis, port 0 with a Unix socket means that socket alone.
    pub fn is_tcp_enabled(&self) -> bool {
        self.port != 0 || self.unixsocket.is_none()
    }
}

#[derive(Args, Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Security {
    /// Password that clients must give; other users can read flags, so prefer the variable or a file
    #[arg(long, value_name = "PASSWORD", hide_env_values = true)]
    #[serde(skip)]
    pub requirepass: Option<Password>,

    /// File that holds the password
    #[arg(long, value_name = "FILE")]
    pub requirepass_file: Option<PathBuf>,

    /// Certificate chain in PEM; with it, the port speaks only TLS
    #[arg(long, value_name = "FILE")]
    pub tls_cert_file: Option<PathBuf>,

    /// Private key of that certificate, in PEM
    #[arg(long, value_name = "FILE")]
    pub tls_key_file: Option<PathBuf>,

    /// Admit only clients with a certificate signed by one of these authorities, in PEM
    #[arg(long, value_name = "FILE")]
    pub tls_ca_cert_file: Option<PathBuf>,

    /// File that holds a second password, which only lets a scrape of /metrics see names
    #[arg(long, value_name = "FILE")]
    pub metrics_password_file: Option<PathBuf>,
}

impl Security {
    pub fn has_password(&self) -> bool {
        self.requirepass.is_some() || self.requirepass_file.is_some()
    }

    /// Returns true if a client needs a password or a certificate.
    pub fn is_access_restricted(&self) -> bool {
        self.has_password() || self.tls_ca_cert_file.is_some()
    }
}

#[derive(Args, Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Limits {
    /// Maximum number of connected clients
    #[arg(long, default_value = "65000", value_name = "COUNT")]
    pub maxclients: NonZeroUsize,

    /// Maximum memory for all clients' requests, replies and transactions; by default a quarter of the memory limit
    #[arg(long, value_name = "SIZE")]
    pub client_memory: Option<Size>,

    /// Maximum size of a request
    #[arg(long, default_value = "64 MiB", value_name = "SIZE")]
    pub max_request_size: Size,

    /// Maximum size of one client's queued transaction, and of its watched keys
    #[arg(long, default_value = "1 GiB", value_name = "SIZE")]
    pub max_multi_size: Size,

    /// Maximum size of the requests buffered for one client that is blocked, or that writes a pipeline before it reads
    #[arg(long, default_value = "1 GiB", value_name = "SIZE")]
    pub max_client_buffer: Size,

    /// How long an idle client may hold memory or disk space that others need
    #[arg(long, default_value = "60s", value_name = "DURATION")]
    pub stall_timeout: Period,
}

#[derive(Args, Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Monitoring {
    /// Addresses for /metrics, /healthz and /readyz
    #[arg(long, default_value = "localhost", value_name = "ADDRESSES")]
    pub metrics_bind: BindAddresses,

    /// Port for /metrics, /healthz and /readyz; 0 turns them off
    #[arg(long, default_value_t = 9379, value_name = "PORT")]
    pub metrics_port: u16,

    /// Maximum number of consumer groups, and of message stores, that /metrics names; the rest are summed
    #[arg(long, default_value_t = 100, value_name = "COUNT", value_parser = value_parser!(u16).range(..=2000))]
    pub metrics_max_names: u16,

    /// Keep commands that run at least this long in SLOWLOG; -1 keeps none
    #[arg(long, default_value_t = 10_000, value_name = "MICROSECONDS")]
    #[arg(allow_negative_numbers = true)]
    pub slowlog_log_slower_than: i64,

    /// Maximum number of commands in SLOWLOG
    #[arg(long, default_value_t = 128, value_name = "COUNT")]
    pub slowlog_max_len: usize,

    /// Minimum severity of logged messages
    #[arg(long, default_value = "info", ignore_case = true, value_name = "LEVEL")]
    pub log_level: LogLevel,

    /// Format of the log on standard error
    #[arg(
        long,
        default_value = "text",
        ignore_case = true,
        value_name = "FORMAT"
    )]
    pub log_format: LogFormat,
}

fn count_cores() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}
