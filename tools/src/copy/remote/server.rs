//! A pipelined connection. Writes are sent in batches, and their replies checked while the next batch is built.

use std::borrow::Borrow;
use std::marker::PhantomData;

use anyhow::{Context, Result};
use penstock_resp::{Command, Value};

use super::endpoint::{Connection, Endpoint};
use super::reply::{self, Name};

/// The replies to a batch must fit in the server's output buffer, since they are read only after the next is built.
const BATCH_COMMANDS: usize = 8192;
const BATCH_BYTES: usize = 2 << 20;

pub enum ReadOnly {}
pub enum Writable {}

pub type Source = Server<ReadOnly>;
pub type Target = Server<Writable>;

/// The optional commands that a server has.
#[derive(Default)]
pub struct Capabilities {
    /// XNACK.
    pub has_xnack: bool,
    /// XCFGSET.
    pub has_xcfgset: bool,
    /// XRETAIN and XGROUP CONFIG.
    pub has_policies: bool,
    /// MG.DUMP and MG.RESTORE.
    pub has_store_dumps: bool,
    /// XNACK's DELAY, XPENDING's DELAYED and XGROUP CONFIG's BACKOFF.
    pub has_delays: bool,
}

pub struct Server<Access> {
    client: Connection,
    /// For messages: the role and the address.
    pub description: String,
    pub capabilities: Capabilities,
    pub(super) database: i64,
    /// Turns a time of this server's clock into one of the target's.
    pub(super) clock_shift_ms: i64,
    unsent: Vec<u8>,
    queued: Batch,
    in_flight: Batch,
    access: PhantomData<Access>,
}

/// Which keys the commands of a batch are for, so that an error can name its key.
#[derive(Default)]
struct Batch {
    runs: Vec<(Name, usize)>,
    commands: usize,
}

impl<Access> Server<Access> {
    pub(super) fn connect(role: &str, endpoint: &Endpoint) -> Result<Self> {
        let description = format!("the {role} ({endpoint})");
        Ok(Self {
            client: endpoint
                .connect()
                .with_context(|| format!("cannot connect to {description}"))?,
            description,
            capabilities: Capabilities::default(),
            database: endpoint.get_database(),
            clock_shift_ms: 0,
            unsent: Vec::new(),
            queued: Batch::default(),
            in_flight: Batch::default(),
            access: PhantomData,
        })
    }

    /// Sends commands that only read, after all earlier writes, and passes their replies to `parse`.
    pub(super) fn read<T>(
        &mut self,
        commands: &[Command],
        parse: impl FnOnce(Vec<Value>) -> Result<T>,
    ) -> Result<T> {
        self.flush()?;
        commands
            .iter()
            .for_each(|command| command.write_to(&mut self.unsent));
        self.send()?;
        let replies = commands
            .iter()
            .map(|_| self.receive())
            .collect::<Result<_>>()?;
        parse(replies).with_context(|| format!("cannot read from {}", self.description))
    }

    pub(super) fn read_one<T>(
        &mut self,
        command: Command,
        parse: impl FnOnce(Value) -> Result<T>,
    ) -> Result<T> {
        self.read(&[command], |mut replies| parse(replies.remove(0)))
    }

    /// Waits until the server has accepted every write.
    pub fn flush(&mut self) -> Result<()> {
        self.send_batch()?;
        self.check_write_replies()
    }

    fn send_batch(&mut self) -> Result<()> {
        self.check_write_replies()?;
        self.in_flight = std::mem::take(&mut self.queued);
        self.send()
    }

    fn check_write_replies(&mut self) -> Result<()> {
        for (key, commands) in std::mem::take(&mut self.in_flight).runs {
            for _ in 0..commands {
                let outcome = match self.receive()? {
                    Value::Array(replies) => replies
                        .into_iter()
                        .try_for_each(|one| reply::check_error(one).map(drop)),
                    one => reply::check_error(one).map(drop),
                };
                outcome
                    .with_context(|| format!("{} refused a write to {key}", self.description))?;
            }
        }
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        if !self.unsent.is_empty() {
            self.client
                .send_bytes(&self.unsent)
                .with_context(|| self.describe_lost_connection())?;
            self.unsent.clear();
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<Value> {
        self.client
            .receive()
            .with_context(|| self.describe_lost_connection())
    }

    fn describe_lost_connection(&self) -> String {
        format!("lost the connection to {}", self.description)
    }
}

impl Target {
    /// Queues a command that changes `key`. A later call reports its failure.
    pub fn write(&mut self, key: &Name, command: impl Borrow<Command>) -> Result<()> {
        command.borrow().write_to(&mut self.unsent);
        match self.queued.runs.last_mut() {
            Some((last, commands)) if last == key => *commands += 1,
            _ => self.queued.runs.push((key.clone(), 1)),
        }
        self.queued.commands += 1;
        if self.queued.commands >= BATCH_COMMANDS || self.unsent.len() >= BATCH_BYTES {
            self.send_batch()?;
        }
        Ok(())
    }
}
