//! What the `MG.*` commands share: a group's address, and the options for deadlines, targets and versions.

use penstock_engine::{Deadline, Key, Sink, Target, Txn};

use crate::commands::Call;
use crate::commands::args::Args;
use crate::commands::error::{CommandError, CommandResult, require};

impl<'a> Call<'a> {
    /// The store, the group's name, and the remaining arguments.
    pub(super) fn split_store_and_group(&self) -> CommandResult<(Key<'a>, &'a [u8], Args<'a>)> {
        let (store, mut args) = self.split_key()?;
        Ok((store, args.take_required()?, args))
    }

    /// Applies IF. EXEC has done so for all its commands, against the state before any of them ran.
    pub(super) fn check_version(
        &self,
        txn: &mut Txn<'_>,
        store: Key<'_>,
        group: &[u8],
        version: Option<u64>,
    ) -> CommandResult {
        match version {
            Some(version) if !self.is_after_dry_run => {
                Ok(txn.expect_version(store, group, version)?)
            }
            _ => Ok(()),
        }
    }
}

/// Sets `option`, and fails if it is set already. `option_names` lists the keywords that set it.
pub fn set_once<T>(option: &mut Option<T>, value: T, option_names: &str) -> CommandResult {
    match option.replace(value) {
        None => Ok(()),
        Some(_) => Err(CommandError::from_message(&format!(
            "{option_names} specified multiple times"
        ))),
    }
}

pub fn parse_version(option: &mut Option<u64>, args: &mut Args<'_>) -> CommandResult {
    set_once(
        option,
        args.take_at_least(0, "IF needs a version >= 0")?,
        "IF",
    )
}

/// Parses DUE, DUEAT or IDLE.
pub fn parse_deadline(
    option: &mut Option<Deadline>,
    name: &[u8],
    args: &mut Args<'_>,
    now_ms: u64,
) -> CommandResult {
    let ms = args.take_at_least(0, "DUE, DUEAT and IDLE must be >= 0")?;
    let deadline = match name {
        b"DUE" => Deadline::At(now_ms.saturating_add(ms)),
        b"DUEAT" => Deadline::At(ms),
        _ => Deadline::Idle(ms),
    };
    set_once(option, deadline, "DUE, DUEAT or IDLE")
}

/// The options of a target, which may come in any order.
#[derive(Default)]
pub struct TargetOptions<'a> {
    /// The stream, or none for DROP.
    into: Option<Option<&'a [u8]>>,
    create_sink: Option<fn(Vec<u8>) -> Sink>,
    keep_ms: Option<u64>,
}

impl<'a> TargetOptions<'a> {
    /// Parses the option `name`, or refuses it if it is not part of a target.
    pub fn parse_option(&mut self, name: &[u8], args: &mut Args<'a>) -> CommandResult {
        match name {
            b"INTO" => set_once(&mut self.into, Some(args.take_required()?), "INTO or DROP"),
            b"DROP" => set_once(&mut self.into, None, "INTO or DROP"),
            b"EACH" => set_once(&mut self.create_sink, Sink::Each, "EACH or ORDERED"),
            b"ORDERED" => set_once(&mut self.create_sink, Sink::Ordered, "EACH or ORDERED"),
            b"KEEP" => set_once(
                &mut self.keep_ms,
                args.take_at_least(0, "KEEP must be >= 0")?,
                "KEEP",
            ),
            _ => Err(CommandError::invalid_syntax()),
        }
    }

    pub fn into_target(self) -> CommandResult<Option<Target>> {
        require(
            self.create_sink.is_none() || self.into.flatten().is_some(),
            "EACH and ORDERED need INTO",
        )?;
        require(
            self.keep_ms.is_none() || self.into.is_some(),
            "KEEP needs INTO or DROP",
        )?;
        Ok(self.into.map(|stream| Target {
            sink: stream.map_or(Sink::Drop, |stream| {
                self.create_sink.unwrap_or(Sink::Frozen)(stream.to_vec())
            }),
            keep_ms: self.keep_ms.filter(|&ms| ms > 0),
        }))
    }
}
