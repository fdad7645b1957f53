//! A running server on a temporary directory, which a test can stop, kill and start again.

mod process;
mod program;

use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitStatus;

use penstock_launcher::Signal;
use tempfile::TempDir;

use crate::Client;
pub use process::Process;
pub use program::{Program, create_penstock_command, get_penstock_binary, reserve_port};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Kill,
    Terminate,
    Interrupt,
}

pub struct Server {
    // Declared before the directory, so that it ends before the directory is removed.
    process: Process,
    address: SocketAddr,
    program: Program,
    flags: Vec<(String, String)>,
    directory: TempDir,
}

impl Server {
    /// Starts the server under test with its default durability.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(flags: &[(&str, &str)]) -> Self {
        Self::start_program(Program::under_test(), flags)
    }

    pub fn start_program(program: Program, flags: &[(&str, &str)]) -> Self {
        let directory = TempDir::new().expect("a temporary directory");
        let flags = to_owned_flags(flags);
        let (process, address) = launch_server(program, directory.path(), &flags);
        Self {
            process,
            address,
            program,
            flags,
            directory,
        }
    }

    /// Starts Penstock where it must refuse to run, and returns its log.
    pub fn expect_startup_failure(directory: &Path, flags: &[(&str, &str)]) -> String {
        let mut process =
            Process::spawn(Program::Penstock.create_command(directory, &to_owned_flags(flags)));
        let status = process.wait_for_exit();
        let log = process.read_log();
        let has_failed = status.code().is_some_and(|code| code != 0);
        assert!(has_failed && !log.contains("panicked"), "{status}:\n{log}");
        log
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn dir(&self) -> &Path {
        self.directory.path()
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn read_log(&self) -> String {
        self.process.read_log()
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.address).expect("the server accepts a connection")
    }

    /// Signals the server and waits for it to end. Anything but a kill must end in exit code 0.
    pub fn stop(&mut self, stop_signal: Stop) {
        self.process.signal(match stop_signal {
            Stop::Kill => Signal::KILL,
            Stop::Terminate => Signal::TERM,
            Stop::Interrupt => Signal::INT,
        });
        let status = self.wait_for_exit();
        assert!(
            stop_signal == Stop::Kill || status.success(),
            "{stop_signal:?}: {status}"
        );
    }

    /// Sends SIGHUP, and returns what the server logs from then until a complete line contains `expected`.
    pub fn reload(&mut self, expected: &str) -> String {
        let offset = self.read_log().len();
        self.process.signal(Signal::HUP);
        self.process.wait_for_log(offset, expected)
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        self.process.wait_for_exit()
    }

    /// Starts a stopped server again on the same directory. The port changes.
    pub fn resume(&mut self) {
        (self.process, self.address) =
            launch_server(self.program, self.directory.path(), &self.flags);
    }

    pub fn restart(&mut self, stop_signal: Stop) {
        self.stop(stop_signal);
        self.resume();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- server log ---\n{}", self.read_log());
        }
    }
}

fn to_owned_flags(flags: &[(&str, &str)]) -> Vec<(String, String)> {
    let flags = flags.iter();
    flags
        .map(|&(flag, value)| (flag.into(), value.into()))
        .collect()
}

fn launch_server(
    program: Program,
    directory: &Path,
    flags: &[(String, String)],
) -> (Process, SocketAddr) {
    let mut process = Process::spawn(program.create_command(directory, flags));
    let address = process.wait_until_logged(|log| program.parse_ready_address(&log));
    (process, address)
}
