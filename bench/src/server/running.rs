//! A server process and its data directory. Dropping it kills the process and removes the directory.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, anyhow};
use penstock_launcher::{ServerProcess, reserve_address};
use tempfile::TempDir;

use super::cgroup::Cgroup;
use super::process::Process;
use crate::interrupt;
use crate::load::Target;
use crate::resp::Client;

/// Redis replays a large append-only file for minutes.
const START_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Server {
    command: Command,
    child: ServerProcess,
    address: SocketAddr,
    directory: TempDir,
    cgroup: Option<Cgroup>,
}

impl Server {
    pub(super) fn start(mut command: Command, directory: TempDir) -> Result<Self> {
        let address = reserve_address()?;
        let data = directory.path().join("data");
        fs::create_dir(&data)?;
        command
            .args([
                "--bind",
                "127.0.0.1",
                "--port",
                &address.port().to_string(),
                "--dir",
            ])
            .arg(data);
        let child = ServerProcess::spawn(&mut command)?;
        let mut server = Self {
            command,
            child,
            address,
            directory,
            cgroup: None,
        };
        server.wait_until_ready()?;
        Ok(server)
    }

    pub fn target(&self) -> Target {
        Target {
            address: self.address,
            process: Some(self.process()),
        }
    }

    pub fn process(&self) -> Process {
        Process(self.child.id())
    }

    pub fn get_data_directory(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    /// Sends SIGKILL and waits for the process to exit.
    pub fn kill(&mut self) -> Result<()> {
        Ok(self.child.kill()?)
    }

    /// Makes the server run in `cgroup` from its next start on.
    pub fn set_cgroup(&mut self, cgroup: Cgroup) {
        self.cgroup = Some(cgroup);
    }

    /// Starts a killed server again and waits until it answers.
    pub fn restart_after_kill(&mut self) -> Result<()> {
        self.child = ServerProcess::spawn(&mut self.command)?;
        if let Some(cgroup) = &self.cgroup {
            cgroup.add_process(self.process())?;
        }
        self.wait_until_ready()
    }

    /// If `result` is an error and the server has exited, adds its exit status and the end of its log.
    pub fn add_exit_context<T>(&mut self, result: Result<T>) -> Result<T> {
        result.map_err(|error| {
            // An exiting process closes its sockets before it can be waited for.
            std::thread::sleep(Duration::from_millis(100));
            match self.child.ensure_running() {
                Ok(()) => error,
                Err(exit_error) => anyhow!(exit_error).context(format!("{error:#}")),
            }
        })
    }

    fn wait_until_ready(&mut self) -> Result<()> {
        let is_ready = || {
            Client::connect(self.address)
                .and_then(|mut client| client.call("PING"))
                .is_ok()
        };
        self.child.wait_until(START_TIMEOUT, |_| {
            (interrupt::ensure_not_interrupted().is_err() || is_ready()).then_some(())
        })?;
        interrupt::ensure_not_interrupted()
    }

    fn remove(&mut self) -> Result<()> {
        self.kill()?;
        fs::remove_dir_all(self.get_data_directory())?;
        // Otherwise the next server's first sync would pay for this deletion.
        Ok(File::open(self.directory.path())?.sync_all()?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.remove() {
            eprintln!("cannot remove {}: {error}", self.directory.path().display());
        }
    }
}
