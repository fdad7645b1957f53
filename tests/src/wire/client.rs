//! A blocking connection. Methods that return no `Result` panic, which fails the calling test.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use super::{Command, Reply};
use crate::Pattern;
use crate::polling::{TIMEOUT, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Resp2 = 2,
    Resp3 = 3,
}

impl Protocol {
    /// The command that switches a connection to this protocol.
    pub fn hello(self) -> Command {
        format!("HELLO {}", self as u8).into()
    }
}

pub struct Client {
    connection: penstock_resp::Client,
}

impl Client {
    pub fn connect(address: SocketAddr) -> io::Result<Self> {
        Ok(Self {
            connection: penstock_resp::Client::connect(address, TIMEOUT)?,
        })
    }

    pub fn socket(&self) -> &TcpStream {
        self.connection.stream()
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.connection.send_bytes(bytes)
    }

    pub fn send(&mut self, command: impl Into<Command>) -> io::Result<()> {
        self.send_bytes(&command.into().encode())
    }

    pub fn receive(&mut self) -> io::Result<Reply> {
        self.connection.receive().map(Reply::from)
    }

    pub fn call(&mut self, command: impl Into<Command>) -> io::Result<Reply> {
        self.send(command)?;
        self.receive()
    }

    /// Sends all the commands in one write, then reads their replies.
    pub fn run_pipeline<C: Into<Command>>(
        &mut self,
        commands: impl IntoIterator<Item = C>,
    ) -> io::Result<Vec<Reply>> {
        let requests: Vec<_> = commands
            .into_iter()
            .map(|command| command.into().encode())
            .collect();
        self.send_bytes(&requests.concat())?;
        requests.iter().map(|_| self.receive()).collect()
    }

    /// Sends the commands between MULTI and EXEC, and returns the reply to EXEC.
    pub fn run_transaction<C: Into<Command>>(
        &mut self,
        commands: impl IntoIterator<Item = C>,
    ) -> io::Result<Reply> {
        let mut requests = vec![Command::from("MULTI")];
        requests.extend(commands.into_iter().map(Into::into));
        requests.push("EXEC".into());
        Ok(self.run_pipeline(requests)?.pop().expect("a reply to EXEC"))
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn run(&mut self, command: impl Into<Command>) -> Reply {
        let command = command.into();
        match self.call(command.clone()) {
            Ok(Reply::Error(error)) => panic!("{command} -> -{error}"),
            Ok(reply) => reply,
            Err(error) => panic!("{command}: {error}"),
        }
    }

    /// Runs a command and compares its reply with a pattern in the notation of the transcripts.
    #[track_caller]
    pub fn check(&mut self, command: impl Into<Command>, expected: &str) {
        self.send(command).expect("the server takes the command");
        self.check_next_reply(expected);
    }

    /// Compares the next reply with a pattern in the notation of the transcripts.
    #[track_caller]
    pub fn check_next_reply(&mut self, expected: &str) {
        let pattern: Pattern = expected.parse().expect("a valid pattern");
        match self.receive() {
            Ok(reply) => assert!(pattern.matches(&reply), "expected {expected}, got {reply}"),
            Err(error) => panic!("expected {expected}, got: {error}"),
        }
    }

    /// Whether the server closes the connection without sending anything more.
    pub fn is_closed(&mut self) -> bool {
        match self.connection.wait_for_input() {
            Ok(has_input) => !has_input,
            Err(error) => error.kind() == ErrorKind::ConnectionReset,
        }
    }

    /// Whether the connection stays open and receives nothing for 10 ms.
    pub fn is_silent(&mut self) -> io::Result<bool> {
        let timeout = Duration::from_millis(10);
        self.socket().set_read_timeout(Some(timeout))?;
        let is_silent = matches!(self.connection.wait_for_input(), Err(error) if error.kind() == ErrorKind::WouldBlock);
        self.socket().set_read_timeout(Some(TIMEOUT))?;
        Ok(is_silent)
    }

    /// One numeric field of INFO.
    #[track_caller]
    pub fn get_info_field(&mut self, field: &str) -> u64 {
        let info = self.run("INFO").text();
        let mut lines = info.lines();
        let value = lines.find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        let value = value.unwrap_or_else(|| panic!("INFO has no {field}"));
        value.parse().expect("a number")
    }

    /// Waits until the server counts exactly `count` blocked clients.
    pub fn wait_for_blocked_count(&mut self, count: usize) -> Result<(), String> {
        let mut blocked_count = 0;
        let reached = wait_until(|| {
            blocked_count = self.get_info_field("blocked_clients");
            (blocked_count == count as u64).then_some(())
        });
        reached
            .ok_or_else(|| format!("expected {count} blocked clients, INFO counts {blocked_count}"))
    }
}
