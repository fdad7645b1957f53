//! A child process with its output captured.

use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{fs, io};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::poll_until;

/// How much of the end of the log an error includes.
const LOG_TAIL_BYTES: usize = 4 << 10;

/// A failure to start, signal or wait for a process.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProcessError {
    /// The program could not be started.
    #[error("cannot run {}: {cause}", program.display())]
    Spawn {
        /// The program's path.
        program: PathBuf,
        /// The error of the system call.
        cause: io::Error,
    },
    /// The process exited while it was expected to run.
    #[error("the server exited ({status}); its log ends:\n{log_tail}")]
    Exited {
        /// How it exited.
        status: ExitStatus,
        /// The end of its output.
        log_tail: String,
    },
    /// A wait did not end in time.
    #[error("waiting for the server timed out after {timeout:?}; its log ends:\n{log_tail}")]
    Timeout {
        /// The limit on the wait.
        timeout: Duration,
        /// The end of its output.
        log_tail: String,
    },
    /// Another system call failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A child process whose stdout and stderr go to one temporary file. Dropping it kills the process.
#[derive(Debug)]
pub struct ServerProcess {
    child: Child,
    log: NamedTempFile,
}

impl ServerProcess {
    /// Starts `command`, which can be used again for a restart.
    pub fn spawn(command: &mut Command) -> Result<Self, ProcessError> {
        let log = NamedTempFile::new()?;
        command
            .stdin(Stdio::null())
            .stdout(log.as_file().try_clone()?)
            .stderr(log.as_file().try_clone()?);
        let child = command.spawn().map_err(|cause| ProcessError::Spawn {
            program: command.get_program().into(),
            cause,
        })?;
        Ok(Self { child, log })
    }

    /// The process ID.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Returns all that the process has written so far.
    pub fn read_log(&self) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.log.path())?).into_owned())
    }

    /// Returns the exit status, or `None` if the process still runs.
    pub fn poll_exit_status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }

    /// Fails with [`ProcessError::Exited`] if the process has exited.
    pub fn ensure_running(&mut self) -> Result<(), ProcessError> {
        match self.poll_exit_status()? {
            Some(status) => Err(ProcessError::Exited {
                status,
                log_tail: self.read_log_tail()?,
            }),
            None => Ok(()),
        }
    }

    /// Sends `signal` to the process, which must still run.
    pub fn send_signal(&mut self, signal: Signal) -> Result<(), ProcessError> {
        self.ensure_running()?;
        Ok(kill_process(Pid::from_child(&self.child), signal).map_err(io::Error::from)?)
    }

    /// Sends SIGKILL unless the process has exited, and waits for its exit.
    pub fn kill(&mut self) -> io::Result<()> {
        self.child.kill()?;
        self.child.wait().map(drop)
    }

    /// Calls `probe` until it returns a value. Fails if the process exits first, or after `timeout`.
    pub fn wait_until<T>(
        &mut self,
        timeout: Duration,
        mut probe: impl FnMut(&Self) -> Option<T>,
    ) -> Result<T, ProcessError> {
        self.poll_with_timeout(timeout, |process| {
            // The status is read first, so that `probe` sees all that an exited process has logged.
            let status = process.ensure_running();
            probe(process).map(Ok).or(status.err().map(Err))
        })
    }

    /// Waits until the process exits, or fails after `timeout`.
    pub fn wait_for_exit(&mut self, timeout: Duration) -> Result<ExitStatus, ProcessError> {
        self.poll_with_timeout(timeout, |process| {
            process.poll_exit_status().map_err(Into::into).transpose()
        })
    }

    fn poll_with_timeout<T>(
        &mut self,
        timeout: Duration,
        mut probe: impl FnMut(&mut Self) -> Option<Result<T, ProcessError>>,
    ) -> Result<T, ProcessError> {
        match poll_until(timeout, || probe(self)) {
            Some(result) => result,
            None => Err(ProcessError::Timeout {
                timeout,
                log_tail: self.read_log_tail()?,
            }),
        }
    }

    /// Control characters other than newlines are replaced, since the text goes to a terminal.
    fn read_log_tail(&self) -> io::Result<String> {
        let log = self.read_log()?;
        let tail = &log[log.ceil_char_boundary(log.len().saturating_sub(LOG_TAIL_BYTES))..];
        Ok(tail.trim().replace(
            |character: char| character.is_control() && character != '\n',
            "\u{fffd}",
        ))
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        // This fails only if the process is already gone.
        let _ = self.kill();
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(30);

    fn spawn_shell(script: &str) -> ServerProcess {
        ServerProcess::spawn(Command::new("sh").args(["-c", script])).unwrap()
    }

    #[test]
    fn an_exit_during_a_wait_is_reported_with_its_status_and_log() {
        let error = spawn_shell("echo out; echo err >&2; exit 3")
            .wait_until(TIMEOUT, |_| None::<()>)
            .unwrap_err();
        assert_eq!(
            error.to_string(),
            "the server exited (exit status: 3); its log ends:\nout\nerr"
        );
    }

    #[test]
    fn a_running_process_times_out_a_wait_and_ends_on_a_signal() {
        let mut process = spawn_shell("echo ready; exec sleep 600");
        process
            .wait_until(TIMEOUT, |process| {
                process.read_log().unwrap().contains("ready").then_some(())
            })
            .unwrap();
        assert_matches!(
            process.wait_for_exit(Duration::from_millis(10)),
            Err(ProcessError::Timeout { .. })
        );
        process.send_signal(Signal::TERM).unwrap();
        assert!(!process.wait_for_exit(TIMEOUT).unwrap().success());
    }
}
