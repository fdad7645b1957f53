//! The launcher's process, with methods that fail the calling test instead of returning an error.

use std::process::{Command, ExitStatus};

use penstock_launcher::{ProcessError, ServerProcess, Signal};

use crate::polling::TIMEOUT;

pub struct Process(ServerProcess);

impl Process {
    pub fn spawn(mut command: Command) -> Self {
        Self(unwrap_with_log(ServerProcess::spawn(&mut command)))
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// All that the process has written to stdout and stderr.
    pub fn read_log(&self) -> String {
        self.0.read_log().expect("the log is readable")
    }

    /// Waits until `parse` returns a value for the log. The process must not exit first.
    #[track_caller]
    pub fn wait_until_logged<T>(&mut self, mut parse: impl FnMut(String) -> Option<T>) -> T {
        unwrap_with_log(self.0.wait_until(TIMEOUT, |process| {
            parse(process.read_log().expect("the log is readable"))
        }))
    }

    /// Waits until a complete line after the byte `offset` of the log contains `expected`. Returns the log from there.
    #[track_caller]
    pub fn wait_for_log(&mut self, offset: usize, expected: &str) -> String {
        let is_logged = |log: &String| {
            log.rsplit_once('\n')
                .is_some_and(|(lines, _)| lines.contains(expected))
        };
        self.wait_until_logged(|mut log| Some(log.split_off(offset)).filter(is_logged))
    }

    pub fn poll_exit_status(&mut self) -> Option<ExitStatus> {
        self.0
            .poll_exit_status()
            .expect("the exit status is readable")
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        unwrap_with_log(self.0.send_signal(signal));
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        unwrap_with_log(self.0.wait_for_exit(TIMEOUT))
    }
}

/// Unlike `unwrap`, shows the log's lines unescaped.
#[track_caller]
fn unwrap_with_log<T>(result: Result<T, ProcessError>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
