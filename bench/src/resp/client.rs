//! A blocking client for set-up, checks and single timed commands. Any error reply is an `Err`.

use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use penstock_resp::{Scanner, Value};

use super::encode;

/// The limit on waiting for a reply.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
/// A pipeline of this many commands is too short to meet back pressure.
const MAX_PIPELINE_DEPTH: usize = 512;

pub struct Client(penstock_resp::Client);

impl Client {
    pub fn connect(address: SocketAddr) -> Result<Self> {
        let connection = penstock_resp::Client::connect(address, REPLY_TIMEOUT);
        connection
            .map(Self)
            .with_context(|| format!("cannot connect to {address}"))
    }

    pub fn into_socket(self) -> TcpStream {
        self.0.into_stream()
    }

    /// Sends the arguments in `text` as one command.
    pub fn call(&mut self, text: &str) -> Result<Value> {
        Ok(self.call_all([text])?.remove(0))
    }

    /// Sends `commands` in pipelines, and returns all replies.
    pub fn call_all(
        &mut self,
        commands: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Vec<Value>> {
        let commands = Vec::from_iter(commands);
        let mut replies = Vec::new();
        for batch in commands.chunks(MAX_PIPELINE_DEPTH) {
            let mut requests = Vec::new();
            for text in batch {
                encode::write_request(&mut requests, text.as_ref());
            }
            let batch_replies = self.exchange(&requests, batch.len());
            replies.extend(batch_replies.with_context(|| format!("{:.200}", batch[0].as_ref()))?);
        }
        Ok(replies)
    }

    /// Sends encoded `requests` and waits for `reply_count` replies.
    pub fn exchange(&mut self, requests: &[u8], reply_count: usize) -> Result<Vec<Value>> {
        Ok(self.exchange_timed(requests, reply_count)?.0)
    }

    /// Also returns the time until the last reply arrived, which excludes building the values.
    pub fn exchange_timed(
        &mut self,
        requests: &[u8],
        reply_count: usize,
    ) -> Result<(Vec<Value>, Duration)> {
        let start_time = Instant::now();
        self.0.send_bytes(requests)?;
        let mut scanner = Scanner::new(
            self.0
                .receive_encoded(reply_count)
                .context("cannot read the reply")?,
        );
        let duration = start_time.elapsed();
        // Skipping a value fails on an error reply at any depth.
        let replies =
            (0..reply_count).map(|_| Value::parse(&mut Scanner::new(scanner.skip_value()?)));
        Ok((replies.collect::<Result<_, _>>()?, duration))
    }
}

/// Converts an integer reply that must not be negative.
pub fn parse_count(reply: &Value) -> Result<u64> {
    Ok(reply.as_integer()?.try_into()?)
}
