//! One run of one command: what its handler may use.

use penstock_engine::Key;

use super::args::Args;
use super::error::{CommandError, CommandResult, ErrorReply};
use super::session::Session;
use super::spec::{Command, Flags};
use crate::resp::Reply;
use crate::server::Server;

pub struct Call<'a> {
    pub(super) command: &'static Command,
    pub(super) arguments: &'a [&'a [u8]],
    pub(super) server: &'a Server,
    pub(super) session: &'a mut Session,
    pub(super) reply: &'a mut Reply,
    pub(super) db: u8,
    /// Inside EXEC a command has a dry run before it runs, and never blocks.
    pub(super) is_in_exec: bool,
    /// Whether this is the run that follows the dry run.
    pub(super) is_after_dry_run: bool,
}

impl<'a> Call<'a> {
    /// The arguments after the command's name.
    #[inline]
    pub(super) fn get_args(&self) -> Args<'a> {
        Args(&self.arguments[1 + usize::from(self.command.flags.contains(Flags::SUBCOMMAND))..])
    }

    #[inline]
    pub(super) fn create_key(&self, name: &'a [u8]) -> Key<'a> {
        Key { db: self.db, name }
    }

    /// The key that most commands begin with, and the arguments after it.
    #[inline]
    pub(super) fn split_key(&self) -> CommandResult<(Key<'a>, Args<'a>)> {
        let mut args = self.get_args();
        Ok((self.create_key(args.take_required()?), args))
    }

    pub(super) fn create_arity_error(&self) -> CommandError {
        ErrorReply::wrong_arity(self.command.name).into()
    }

    /// What Redis says to a subcommand's bad options.
    pub(super) fn create_subcommand_error(&self) -> CommandError {
        let parent = self.arguments[0].to_ascii_uppercase();
        let template = "unknown subcommand or wrong number of arguments for '{}'. Try {} HELP.";
        CommandError::from_template(template, &[self.arguments[1], &parent])
    }
}
