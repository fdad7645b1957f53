//! Finds the servers' programs and gives each run a fresh directory.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;
use tempfile::TempDir;

use super::kind::{Fsync, ServerKind};
use super::running::Server;

#[derive(Args)]
#[command(next_help_heading = "Starting servers")]
pub struct Launcher {
    /// The Penstock program [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    penstock: Option<PathBuf>,
    /// Another Penstock program to compare with, such as the last release
    #[arg(long, value_name = "PATH")]
    other_penstock: Option<PathBuf>,
    /// The Redis program
    #[arg(long, value_name = "PATH", default_value = "redis-server")]
    redis: PathBuf,
    /// The Valkey program
    #[arg(long, value_name = "PATH", default_value = "valkey-server")]
    valkey: PathBuf,
    /// Where servers keep their data, in directories that are removed afterwards
    #[arg(long, default_value_os_t = env::temp_dir())]
    dir: PathBuf,
}

impl Launcher {
    /// What the server's program says to `--version`; an error if it cannot be run.
    pub fn read_version(&self, server_kind: ServerKind) -> Result<String> {
        let program = self.find_program(server_kind)?;
        let output = Command::new(&program)
            .arg("--version")
            .output()
            .with_context(|| {
                format!(
                    "cannot run {}: give its path with --penstock, --redis or --valkey",
                    program.display()
                )
            })?;
        ensure!(
            output.status.success(),
            "{} --version failed",
            program.display()
        );
        Ok(output.stdout.trim_ascii().escape_ascii().to_string())
    }

    /// A new directory on a disk.
    pub fn create_data_directory(&self) -> Result<TempDir> {
        const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;
        let dir = self.dir.display();
        let directory = tempfile::Builder::new()
            .prefix("penstock-bench-")
            .tempdir_in(&self.dir)
            .with_context(|| {
                format!("cannot create a directory in {dir}: choose another with --dir")
            })?;
        ensure!(
            rustix::fs::statfs(directory.path())?.f_type != TMPFS_MAGIC,
            "{dir} is in memory, where a sync costs nothing: give a directory on a disk with --dir"
        );
        Ok(directory)
    }

    pub fn start(&self, server_kind: ServerKind, fsync: Fsync) -> Result<Server> {
        self.start_with_arguments(server_kind, fsync, &[])
    }

    pub fn start_with_arguments(
        &self,
        server_kind: ServerKind,
        fsync: Fsync,
        arguments: &[&str],
    ) -> Result<Server> {
        let mut command = Command::new(self.find_program(server_kind)?);
        command
            .args(server_kind.list_arguments(fsync))
            .args(arguments);
        Server::start(command, self.create_data_directory()?)
            .with_context(|| format!("cannot start {}", server_kind.title()))
    }

    fn find_program(&self, server_kind: ServerKind) -> Result<PathBuf> {
        Ok(match server_kind {
            ServerKind::Penstock | ServerKind::PenstockSingle => match &self.penstock {
                Some(path) => path.clone(),
                None => env::current_exe()?.with_file_name("penstock"),
            },
            ServerKind::Redis | ServerKind::RedisVolatile => self.redis.clone(),
            ServerKind::PenstockOther => self
                .other_penstock
                .clone()
                .context("--other-penstock is not given")?,
            ServerKind::Valkey => self.valkey.clone(),
        })
    }
}
