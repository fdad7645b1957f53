//! Plays the cases of a transcript against a server.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::thread::sleep;

use super::pattern::Captures;
use super::script::{self, Action, Case, Expectation};
use crate::server::Program;
use crate::{Client, Command, Reply, Server};

type StepResult = Result<(), Box<dyn Error>>;

/// Plays every case on the server under test, and returns a report for each that fails.
pub fn play(transcript: &str) -> Vec<String> {
    let cases = match script::parse(transcript) {
        Ok(cases) if cases.is_empty() => return vec!["the transcript has no cases".into()],
        Ok(cases) => cases,
        Err(error) => return vec![error],
    };
    let on_redis = Program::under_test() == Program::Redis;
    let mut server = Server::start();
    let mut failures = Vec::new();
    for case in cases
        .iter()
        .filter(|case| !(case.differs_from_redis && on_redis))
    {
        if let Err(report) = Player::new(&mut server).play(case) {
            failures.push(report);
            server = Server::start();
        }
    }
    failures
}

struct Player<'a> {
    server: &'a mut Server,
    /// Runs the player's own commands, so that they never affect a connection of the case.
    control_client: Client,
    connections: HashMap<String, Client>,
    blocked: HashSet<String>,
    captures: Captures,
}

impl<'a> Player<'a> {
    fn new(server: &'a mut Server) -> Self {
        let mut control_client = server.connect();
        control_client.run("FLUSHALL");
        Self {
            server,
            control_client,
            connections: HashMap::new(),
            blocked: HashSet::new(),
            captures: Captures::new(),
        }
    }

    fn play(mut self, case: &Case) -> Result<(), String> {
        for step in &case.steps {
            self.run_action(&step.action).map_err(|error| {
                let log = self.server.read_log();
                let panic = log.find("panicked").map_or("", |at| &log[at..]);
                format!(
                    "== {}\nline {}: {}\n{error}\n{panic}",
                    case.name, step.line, step.text
                )
            })?;
        }
        self.connections.clear();
        let unblocked = self.control_client.wait_for_blocked_count(0);
        unblocked.map_err(|error| format!("== {}\nafter all clients left: {error}", case.name))
    }

    fn run_action(&mut self, action: &Action) -> StepResult {
        match action {
            Action::Exchange {
                connection,
                command,
                expectation,
            } => {
                self.run_exchange(connection, command.as_ref(), expectation)?;
            }
            Action::Fill { key, range } => {
                let adds = range.clone().map(|ms| format!("XADD {key} {ms} f v"));
                let replies = self.control_client.run_pipeline(adds)?;
                if let Some(error_reply) = replies.iter().find(|r| !matches!(r, Reply::Bulk(_))) {
                    return Err(format!("got {error_reply}").into());
                }
            }
            Action::Wait(time) => sleep(*time),
            Action::Close { connection } => {
                self.connections
                    .remove(connection)
                    .ok_or("no such connection")?;
                self.blocked.remove(connection);
                self.control_client
                    .wait_for_blocked_count(self.blocked.len())?;
            }
            Action::Restart(stop_signal) => {
                self.server.restart(*stop_signal);
                self.control_client = self.server.connect();
                self.connections.clear();
                self.blocked.clear();
            }
        }
        Ok(())
    }

    fn run_exchange(
        &mut self,
        name: &str,
        command: Option<&Command>,
        expectation: &Expectation,
    ) -> StepResult {
        let client = self.connections.entry(name.into());
        let client = client.or_insert_with(|| self.server.connect());
        if let Some(command) = command {
            client.send(substitute_captures(command, &self.captures))?;
        }
        self.blocked.remove(name);
        match expectation {
            Expectation::Reply(pattern) => {
                let reply = client.receive()?;
                if !pattern.matches_capturing(&reply, &mut self.captures) {
                    return Err(format!("got {reply}").into());
                }
            }
            Expectation::Closes if client.is_closed() => {}
            Expectation::Closes => return Err("the connection stays open".into()),
            Expectation::Blocks if client.is_silent()? => {
                self.blocked.insert(name.into());
                self.control_client
                    .wait_for_blocked_count(self.blocked.len())?;
            }
            Expectation::Blocks => return Err(format!("got {}", client.receive()?).into()),
        }
        Ok(())
    }
}

/// Replaces each `<name>` with the value that a reply gave it.
fn substitute_captures(command: &Command, captures: &Captures) -> Command {
    let value = |argument: &Vec<u8>| match captures.get(&*String::from_utf8_lossy(argument)) {
        Some(Reply::Integer(number)) => number.to_string().into(),
        Some(reply) => reply.text().into(),
        None => argument.clone(),
    };
    Command {
        arguments: command.arguments.iter().map(value).collect(),
    }
}
