//! Two servers, a run of `penstock copy` between them, and a comparison that shares no code with it.

use std::env;
use std::ops::RangeInclusive;
use std::process::Command as Executable;

use penstock_tests::polling::wait_until;
use penstock_tests::server::{Process, Program, get_penstock_binary};
use penstock_tests::{Client, Command, Reply, Server};
use rustix::process::Signal;

pub struct Fixture {
    pub source: Client,
    pub target: Client,
    pub servers: [Server; 2],
}

pub fn format_url(server: &Server) -> String {
    format!("redis://{}", server.address())
}

pub fn start_penstock() -> Server {
    Server::start_program(Program::Penstock, &[])
}

impl Fixture {
    pub fn new() -> Self {
        let start_redis = || Server::start_program(Program::Redis, &[("--appendfsync", "no")]);
        Self::from_servers(match env::var("PENSTOCK_TEST_COPY").as_deref() {
            Ok("in") => [start_redis(), start_penstock()],
            Ok("out") => [start_penstock(), start_redis()],
            Ok(other) => panic!("PENSTOCK_TEST_COPY is {other:?}; use in or out"),
            Err(_) => [start_penstock(), start_penstock()],
        })
    }

    pub fn from_servers(servers: [Server; 2]) -> Self {
        Self {
            source: servers[0].connect(),
            target: servers[1].connect(),
            servers,
        }
    }

    pub fn start(&self, flags: &[&str]) -> CopyProcess {
        let urls = self.servers.each_ref().map(format_url);
        CopyProcess::start(&[&[urls[0].as_str(), &urls[1]], flags].concat())
    }

    /// Starts `--follow`, and waits for its first pass.
    pub fn follow(&self) -> CopyProcess {
        self.follow_with(&[])
    }

    pub fn follow_with(&self, flags: &[&str]) -> CopyProcess {
        let run = self.start(&[&["--follow"], flags].concat());
        run.wait_for_output("following");
        run
    }

    /// Copies, expects success and equal servers, and returns the output.
    #[track_caller]
    pub fn copy(&mut self) -> String {
        let output = self.start(&[]).expect_success();
        self.assert_equal();
        output
    }

    #[track_caller]
    pub fn assert_equal(&mut self) {
        let source = dump_state(&mut self.source);
        let target = dump_state(&mut self.target);
        let difference = source
            .iter()
            .zip(&target)
            .find(|(source, target)| !source.matches(target));
        assert!(difference.is_none(), "{difference:#?}");
        assert_eq!(source.len(), target.len());
    }

    #[track_caller]
    pub fn wait_for_target_reply(&mut self, query: &str, expected_reply: &str) {
        let seen = wait_until(|| {
            (self.target.call(query).unwrap().to_string() == expected_reply).then_some(())
        });
        assert!(
            seen.is_some(),
            "{query} gives {}, not {expected_reply}",
            self.target.call(query).unwrap()
        );
    }
}

pub struct CopyProcess(Process);

impl CopyProcess {
    pub fn start(arguments: &[&str]) -> Self {
        let mut command = Executable::new(get_penstock_binary());
        command.arg("copy").args(arguments);
        Self(Process::spawn(command))
    }

    #[track_caller]
    pub fn wait_for_output(&self, text: &str) {
        assert!(
            wait_until(|| self.0.read_log().contains(text).then_some(())).is_some(),
            "{}",
            self.0.read_log()
        );
    }

    pub fn signal(mut self, signal: Signal) -> Self {
        self.0.signal(signal);
        self
    }

    pub fn kill(self) {
        self.signal(Signal::KILL).0.wait_for_exit();
    }

    #[track_caller]
    pub fn expect_success(self) -> String {
        self.expect_exit_code(0)
    }

    #[track_caller]
    pub fn expect_failure(self, cause: &str) -> String {
        let output = self.expect_exit_code(1);
        assert!(output.contains(cause), "expected {cause:?} in: {output}");
        output
    }

    #[track_caller]
    fn expect_exit_code(mut self, code: i32) -> String {
        assert_eq!(
            self.0.wait_for_exit().code(),
            Some(code),
            "{}",
            self.0.read_log()
        );
        self.0.read_log()
    }
}

/// Runs commands, one a line.
#[track_caller]
pub fn run_script(client: &mut Client, lines: &str) {
    for line in lines.lines().filter(|line| !line.trim().is_empty()) {
        client.run(line);
    }
}

pub fn add_entries(client: &mut Client, key: &str, ids: RangeInclusive<u64>) {
    client
        .run_pipeline(ids.map(|id| format!("XADD {key} {id} field value-{id}")))
        .unwrap();
}

pub fn has_command(client: &mut Client, command: &str) -> bool {
    !client.run(format!("COMMAND INFO {command}"))[0]
        .items()
        .is_empty()
}

/// One thing that a copy must keep.
#[derive(Debug, PartialEq)]
pub struct StateItem {
    text: String,
    delivered_ms: i64,
}

impl StateItem {
    /// The delivery times of a long list are worked out from ages, and may be a little off.
    fn matches(&self, other: &Self) -> bool {
        self.text == other.text && self.delivered_ms.abs_diff(other.delivered_ms) <= 250
    }
}

pub fn dump_state(client: &mut Client) -> Vec<StateItem> {
    let mut keys: Vec<Reply> = client.run("KEYS *").items().to_vec();
    keys.sort_by_cached_key(Reply::to_string);
    let queries = keys.iter().flat_map(|key| {
        let Reply::Bulk(name) = key else {
            panic!("{key} is no name")
        };
        let info = Command::from("XINFO STREAM")
            .arg(name.clone())
            .arg("FULL")
            .arg("COUNT")
            .arg("0");
        [info, Command::from("PEXPIRETIME").arg(name.clone())]
    });
    let mut items = Vec::new();
    for (key, [info, expiry]) in keys
        .iter()
        .zip(client.run_pipeline(queries).unwrap().as_chunks().0)
    {
        let mut add_item = |text: String, delivered_ms| {
            items.push(StateItem {
                text: format!("{key} {text}"),
                delivered_ms,
            })
        };
        add_item(format!("expires {expiry}"), 0);
        for field in [
            "length",
            "last-generated-id",
            "max-deleted-entry-id",
            "entries-added",
        ] {
            add_item(format!("{field} {}", info.field(field)), 0);
        }
        info.field("entries")
            .items()
            .iter()
            .for_each(|entry| add_item(entry.to_string(), 0));
        for group in info.field("groups").items() {
            for field in ["name", "last-delivered-id", "entries-read", "pel-count"] {
                add_item(format!("group {field} {}", group.field(field)), 0);
            }
            for row in group.field("pending").items() {
                add_item(
                    format!("pending {} {} {}", row[0], row[1], row[3]),
                    row[2].integer(),
                );
            }
            let consumers = group
                .field("consumers")
                .items()
                .iter()
                .map(|consumer| consumer.field("name"));
            consumers
                .filter(|name| !name.text().is_empty())
                .for_each(|name| add_item(format!("consumer {name}"), 0));
        }
    }
    items
}
