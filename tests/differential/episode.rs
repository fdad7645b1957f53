//! Plays steps on both servers, up to the first reply that differs.

use std::fmt;
use std::thread::sleep;
use std::time::Duration;

use penstock_tests::{Client, Command, Protocol, Server, Stop};

use crate::expectation::Expectations;

/// Commands that stamp pending entries with the time.
const TIMESTAMPING_COMMANDS: [&str; 4] = ["XREADGROUP", "XCLAIM", "XAUTOCLAIM", "EXEC"];

#[derive(Clone)]
pub enum Step {
    /// Commands that are comparable only together, so shrinking keeps or drops them all.
    Run(Vec<Command>),
    /// Restarts Penstock alone: Redis, which stays up, shows what must survive.
    Restart(Stop),
}

pub struct Divergence {
    /// The index of the step at which the servers' replies differed.
    pub step: usize,
    pub command: Command,
    /// Every command up to that one, with Redis's reply as the expectation.
    transcript: Vec<String>,
    actual_reply: String,
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "{}\n# Penstock: {}",
            self.transcript.join("\n"),
            self.actual_reply
        )
    }
}

pub struct EpisodeRunner<'a> {
    pub redis: &'a Server,
    pub protocol: Protocol,
}

impl EpisodeRunner<'_> {
    /// Returns the number of replies compared.
    pub fn run_episode(&self, steps: &[Step]) -> Result<usize, Divergence> {
        // What the kernel holds survives a kill, so syncing would only cost time.
        let mut penstock = Server::start_with(&[("--appendfsync", "no")]);
        self.redis.connect().run("FLUSHALL");
        let mut transcript = Vec::new();
        let [mut reference, mut subject] = self.connect(&penstock, &mut transcript);
        let mut expectations = Expectations::default();
        let mut compared_count = 0;

        for (index, step) in steps.iter().enumerate() {
            let commands = match step {
                Step::Run(commands) => commands,
                Step::Restart(stop_signal) => {
                    penstock.restart(*stop_signal);
                    transcript.push(
                        if *stop_signal == Stop::Kill {
                            "@crash"
                        } else {
                            "@restart"
                        }
                        .into(),
                    );
                    [reference, subject] = self.connect(&penstock, &mut transcript);
                    continue;
                }
            };
            for command in commands {
                if TIMESTAMPING_COMMANDS.contains(&command.keyword(0).as_str()) {
                    // Both servers then see the same order of idle times, with no chance ties.
                    sleep(Duration::from_millis(1));
                }
                let reply = reference.call(command.clone());
                let reply =
                    reply.unwrap_or_else(|error| panic!("Redis failed at {command}: {error}"));
                let expected = expectations.derive_pattern(command, &reply);
                transcript.push(format!("{command} -> {expected}"));
                let actual_reply = match subject.call(command.clone()) {
                    Ok(reply) if expected.matches(&reply) => {
                        compared_count += 1;
                        continue;
                    }
                    Ok(reply) => reply.to_string(),
                    Err(error) => {
                        format!("{error}\n# {}", penstock.read_log().replace('\n', "\n# "))
                    }
                };
                return Err(Divergence {
                    step: index,
                    command: command.clone(),
                    transcript,
                    actual_reply,
                });
            }
        }
        Ok(compared_count)
    }

    fn connect(&self, penstock: &Server, transcript: &mut Vec<String>) -> [Client; 2] {
        let mut clients = [self.redis.connect(), penstock.connect()];
        if self.protocol == Protocol::Resp3 {
            transcript.push(self.protocol.hello().to_string());
            for client in &mut clients {
                client.run(self.protocol.hello());
            }
        }
        clients
    }
}
