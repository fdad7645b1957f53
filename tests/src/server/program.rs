//! Which server runs, and how each is told where to listen and keep its data.

use std::env;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// More reactors than the test machine is likely to have cores, so that clients meet across threads.
const THREADS: &str = "4";

/// The flags that mean the same to Redis. It runs without the others.
const REDIS_FLAGS: [&str; 2] = ["--appendfsync", "--maxclients"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Penstock,
    /// `redis-server` on the PATH.
    Redis,
}

impl Program {
    /// Penstock, unless `PENSTOCK_TEST_SERVER=redis` asks to check the tests themselves on Redis.
    pub fn under_test() -> Self {
        match env::var("PENSTOCK_TEST_SERVER").as_deref() {
            Ok("redis") => Self::Redis,
            Ok("penstock") | Err(_) => Self::Penstock,
            Ok(other) => panic!("PENSTOCK_TEST_SERVER is {other:?}; use penstock or redis"),
        }
    }

    /// The command that serves `dir` on a free loopback port. Each of `flags` replaces a default.
    pub(super) fn create_command(self, directory: &Path, flags: &[(String, String)]) -> Command {
        let port;
        let (mut command, defaults) = match self {
            Self::Penstock => {
                // With a Unix socket, port 0 would turn TCP off.
                let has_unix_socket = flags.iter().any(|(flag, _)| flag == "--unixsocket");
                port = if has_unix_socket { reserve_port() } else { 0 }.to_string();
                let defaults = vec![
                    ("--port", port.as_str()),
                    ("--metrics-port", "0"),
                    ("--threads", THREADS),
                ];
                (create_penstock_command(), defaults)
            }
            Self::Redis => {
                port = reserve_port().to_string();
                let defaults = vec![
                    ("--port", port.as_str()),
                    ("--bind", "127.0.0.1"),
                    ("--save", ""),
                    ("--appendonly", "yes"),
                    ("--appendfsync", "always"),
                    // Redis looks at timeouts only on this tick.
                    ("--hz", "500"),
                ];
                (Command::new("redis-server"), defaults)
            }
        };
        command.arg("--dir").arg(directory);
        for (flag, value) in defaults {
            if flags.iter().all(|given| given.0 != flag) {
                command.args([flag, value]);
            }
        }
        for (flag, value) in flags {
            if self == Self::Penstock || REDIS_FLAGS.contains(&flag.as_str()) {
                command.args([flag, value]);
            }
        }
        command
    }

    /// Where the server listens, once its log says that it is ready.
    pub(super) fn parse_ready_address(self, log: &str) -> Option<SocketAddr> {
        let (ready, before_port) = match self {
            Self::Penstock => ("ready", " address=127.0.0.1:"),
            Self::Redis => ("Ready to accept connections", "port="),
        };
        // The last line may be half written.
        let (log, _) = log.rsplit_once('\n')?;
        let line = log.lines().find(|line| line.contains(ready))?;
        let text = if self == Self::Penstock { line } else { log };
        let (_, rest) = text.split_once(before_port)?;
        let port = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        Some((Ipv4Addr::LOCALHOST, port.parse().ok()?).into())
    }
}

/// The daemon: `PENSTOCK_BIN`, or else this workspace's, built once.
pub fn get_penstock_binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> =
        LazyLock::new(|| env::var_os("PENSTOCK_BIN").map_or_else(build_daemon, PathBuf::from));
    &BINARY
}

/// Returns a command that runs the daemon without the harness's own variables, which it would warn about.
pub fn create_penstock_command() -> Command {
    let mut command = Command::new(get_penstock_binary());
    for (name, _) in env::vars_os() {
        if name == "PENSTOCK_BIN" || name.to_string_lossy().starts_with("PENSTOCK_TEST_") {
            command.env_remove(name);
        }
    }
    command
}

fn build_daemon() -> PathBuf {
    // The whole workspace is selected so that features resolve as they did for the tests.
    let mut build = escargot::CargoBuild::new()
        .manifest_path(concat!(env!("CARGO_MANIFEST_DIR"), "/../Cargo.toml"))
        .arg("--workspace")
        .bin("penstock")
        .current_release();
    // Build scripts that watch these variables would otherwise rerun on every switch.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            build = build.env_remove(name);
        }
    }
    build.run().expect("the daemon builds").path().into()
}

/// Reserves a loopback port for a server that must be given one before it starts.
pub fn reserve_port() -> u16 {
    penstock_launcher::reserve_address()
        .expect("a loopback port is free")
        .port()
}
