//! A server holding one stream of a known size, on which cases are timed.

use std::ops::Range;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use serde::Serialize;

use super::cases::{CASES, Case};
use crate::load::{Counter, Session, StopCondition, Workload};
use crate::resp::{Client, Value, encode, parse_count};
use crate::server::Server;

/// Entry `n` has the ID `FIRST_MS + n`-0.
const FIRST_MS: u64 = 1_000_000_000_000;

#[derive(Clone, Copy, Serialize)]
pub struct StreamSize {
    pub entries: u64,
    pub pending: u64,
}

pub struct PreparedStream {
    server: Server,
    client: Client,
    size: StreamSize,
    /// How many requests each case makes.
    requests: u64,
    /// The index of the current case, and the stream's length when it began.
    case_index: u64,
    length: u64,
}

impl PreparedStream {
    pub fn new(server: Server, size: StreamSize, requests: u64) -> Result<Self> {
        let client = Client::connect(server.target().address)?;
        Ok(Self {
            server,
            client,
            size,
            requests,
            case_index: 0,
            length: 0,
        })
    }

    /// Prepares the stream for a case. A stream that is too small to give each case its own IDs is rebuilt.
    pub fn prepare_case(&mut self, case_index: usize, progress: &ProgressBar) -> Result<()> {
        if self.length == 0 || self.get_pending_stride() <= CASES.len() as u64 {
            let built = self.build_stream(progress);
            self.server.add_exit_context(built)?;
        }
        self.case_index = case_index as u64;
        self.length = parse_count(&self.client.call("XLEN s")?)?;
        Ok(())
    }

    /// Reads the whole stream, so that it is in memory with every server.
    pub fn warm_up(&mut self) -> Result<()> {
        const PAGE: u64 = 1000;
        let mut firsts = (FIRST_MS..FIRST_MS + self.size.entries).step_by(PAGE as usize);
        firsts.try_for_each(|first| {
            self.client
                .call(&format!("XRANGE s {first} + COUNT {PAGE}"))
                .map(drop)
        })
    }

    /// Sends the requests with these numbers as one pipeline; returns microseconds per request.
    pub fn measure_sample(&mut self, case: &Case, numbers: Range<u64>) -> Result<f64> {
        let count = numbers.clone().count();
        let run_untimed = |stream: &mut Self, pattern: Option<&str>| match pattern {
            Some(pattern) => stream
                .client
                .exchange(&stream.encode_requests(pattern, numbers.clone()), count)
                .map(drop),
            None => Ok(()),
        };
        run_untimed(self, case.before)?;
        let requests = self.encode_requests(case.request, numbers.clone());
        let exchanged = self.client.exchange_timed(&requests, count);
        let (replies, duration) = self.server.add_exit_context(exchanged)?;
        let did_work = !replies.iter().all(is_empty);
        ensure!(
            did_work || case.may_be_empty,
            "the command found nothing to do"
        );
        run_untimed(self, case.after)?;
        Ok(duration.as_secs_f64() * 1e6 / count as f64)
    }

    fn build_stream(&mut self, progress: &ProgressBar) -> Result<()> {
        const READ: u64 = 100;
        self.client.call("DEL s")?;
        // Explicit IDs have to arrive in order, so there is one connection.
        let workload = Workload {
            clients: 1,
            pipeline: 4096,
            ..Workload::BASE
        };
        let id = Counter {
            start: FIRST_MS,
            ..Counter::SERIAL
        };
        let mut session = Session::new(self.server.target(), workload, progress)?;
        session.write(
            "XADD s #############-0",
            &[id],
            self.size.entries,
            StopCondition::Done,
        )?;
        self.client.call("XGROUP CREATE s g 0")?;
        for read in (0..self.size.pending).step_by(READ as usize) {
            let count = READ.min(self.size.pending - read);
            self.client
                .call(&format!("XREADGROUP GROUP g c COUNT {count} STREAMS s >"))?;
        }
        Ok(())
    }

    fn encode_requests(&self, pattern: &str, numbers: Range<u64>) -> Vec<u8> {
        let id = |entry: u64| format!("{}-0", FIRST_MS + entry);
        let stride = self.get_pending_stride();
        let mut requests = Vec::new();
        for number in numbers {
            let request = pattern
                .replace("{pending}", &id(number * stride + self.case_index % stride))
                .replace("{any}", &id(number * (self.size.entries / self.requests)))
                .replace("{oldest}", &id(number + 1))
                .replace("{shorter}", &(self.length - number - 1).to_string())
                .replace("{n}", &number.to_string());
            encode::write_request(&mut requests, &request);
        }
        requests
    }

    fn get_pending_stride(&self) -> u64 {
        self.size.pending / self.requests
    }
}

fn is_empty(reply: &Value) -> bool {
    match reply {
        Value::Integer(integer) => *integer <= 0,
        Value::Array(items) => items.iter().all(is_empty),
        other => other.is_null(),
    }
}
