//! A daemon without sockets or reactors. The seeded fuzz and the cargo-fuzz target both use it.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use penstock::config::Settings;
use penstock::connection::{Connection, Context};
use penstock::server::{Origin, Server};
use penstock_engine::{Durability, Engine, Options};
use tempfile::TempDir;

pub struct Fixture {
    pub cx: Context,
    _directory: TempDir,
}

impl Fixture {
    /// Without `background`, nothing is committed unless a test commits.
    pub fn new(background: bool) -> Self {
        let directory = TempDir::new().unwrap();
        let options = Options {
            durability: Durability::Never,
            segment_bytes: 1 << 20,
            background,
            ..Options::default()
        };
        let settings = Settings::from_flags(["--max-request-size", "64kb"]).unwrap();
        let (server, _) = Server::new(Engine::open(&directory, options).unwrap(), settings);
        Self {
            cx: Context::new(Arc::new(server)),
            _directory: directory,
        }
    }

    pub fn connect(&mut self) -> Connection {
        Connection::open(Origin::default(), Waker::noop().clone(), &mut self.cx)
    }

    /// Sends the chunks on a new connection, ends its input, and returns all of its output.
    pub fn exchange_bytes<'a>(&mut self, chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
        let mut connection = self.connect();
        let start_time = Instant::now();
        for chunk in chunks {
            connection.receive(chunk, start_time, &mut self.cx);
        }
        connection.end_input(&mut self.cx);
        let mut replies = Vec::new();
        while !connection.is_finished() {
            assert!(
                start_time.elapsed() < Duration::from_secs(60),
                "the connection never finishes"
            );
            connection.resume(&mut self.cx);
            self.cx.server.engine.wait(self.cx.staged).unwrap();
            replies.extend(connection.take_output(&mut self.cx));
        }
        connection.close(&mut self.cx);
        replies
    }
}
