//! The commands that MULTI has queued.

use std::ops::Range;

use crate::commands::args::parse_database;
use crate::commands::error::{ErrorCode, ErrorReply};
use crate::commands::spec::{Command, Flags};
use crate::resp::{ArgumentList, OwnedRequest, Reservation, reserve_compactly};
use crate::server::Server;

/// What EXEC takes for each command besides the queue: its keys, its statistics and a short reply.
const EXEC_BYTES_PER_COMMAND: usize = 128;

pub struct Queue {
    pub commands: Vec<Queued>,
    /// The arguments of all commands.
    arguments: OwnedRequest,
    pub size_bytes: usize,
    pub memory: Reservation,
    /// The database that the next command will run in, given the SELECTs queued so far.
    db: u8,
    pub is_aborted: bool,
}

pub struct Queued {
    pub command: &'static Command,
    argument_indexes: Range<usize>,
    pub db: u8,
}

impl Queue {
    pub fn new(db: u8, server: &Server) -> Self {
        let memory = server.memory.create_reservation();
        Self {
            commands: Vec::new(),
            arguments: OwnedRequest::default(),
            size_bytes: 0,
            memory,
            db,
            is_aborted: false,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Queued, ArgumentList<'_>)> {
        self.commands.iter().map(|queued| {
            (
                queued,
                self.arguments
                    .get_arguments(queued.argument_indexes.clone()),
            )
        })
    }

    pub fn len(&self) -> usize {
        self.commands.len()
    }

    pub fn push(
        &mut self,
        command: &'static Command,
        arguments: &[&[u8]],
        max_bytes: usize,
    ) -> Result<(), ErrorReply> {
        if command.flags.contains(Flags::NO_MULTI) {
            return Err(ErrorReply::new(
                ErrorCode::Generic,
                "Command not allowed inside a transaction",
                &[],
            ));
        }
        if self.is_aborted {
            return Ok(());
        }
        self.size_bytes += size_of::<Queued>() + OwnedRequest::compute_size_bytes(arguments);
        if self.size_bytes > max_bytes {
            let message =
                format!("the transaction is over the max-multi-size of {max_bytes} bytes");
            return Err(ErrorReply::new(ErrorCode::Generic, &message, &[]));
        }
        if !self
            .memory
            .try_resize(self.size_bytes + (self.len() + 1) * EXEC_BYTES_PER_COMMAND)
        {
            return Err(ErrorReply::new(
                ErrorCode::OutOfMemory,
                &self.memory.describe_denial("the transaction"),
                &[],
            ));
        }
        reserve_compactly(&mut self.commands, 1);
        self.commands.push(Queued {
            command,
            argument_indexes: self.arguments.append(arguments),
            db: self.db,
        });
        if command.flags.contains(Flags::SELECTS_DATABASE) {
            self.db = parse_database(arguments[1]).unwrap_or(self.db);
        }
        Ok(())
    }

    pub fn abort(&mut self) {
        self.is_aborted = true;
        self.commands = Vec::new();
        self.arguments = OwnedRequest::default();
        self.memory.resize(0);
    }
}
