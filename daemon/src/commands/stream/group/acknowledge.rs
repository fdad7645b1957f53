//! XACK and XNACK.

use penstock_engine::{Deliveries, NackOptions, RetryDelay, Txn};

use super::require_group;
use crate::commands::args::Keyword;
use crate::commands::error::{CommandError, CommandResult, require};
use crate::commands::{Call, ids};

pub fn xack(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let group = args.take_required()?;
    call.reply.write_integer(match ids::parse_ids(args.0) {
        Ok(ids) => txn.acknowledge(key, group, &ids)?,
        Err(invalid) if txn.has_group(key, group)? => return Err(invalid),
        Err(_) => 0,
    });
    Ok(())
}

pub fn xnack(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let group = args.take_required()?;
    require_group(txn, key, group)?;
    let mut release = match Keyword::from_argument(args.take_required()?).as_bytes() {
        b"SILENT" => NackOptions {
            deliveries: Deliveries::Decrement,
            delay: RetryDelay::None,
            force: false,
        },
        b"FAIL" => NackOptions::default(),
        b"FATAL" => NackOptions {
            deliveries: Deliveries::FATAL,
            ..NackOptions::default()
        },
        _ => {
            return Err(CommandError::from_message(
                "mode must be SILENT, FAIL, or FATAL",
            ));
        }
    };
    let is_fatal = release.deliveries == Deliveries::FATAL;
    let mut arguments = None;
    while let Some(argument) = args.take_optional() {
        match (Keyword::from_argument(argument).as_bytes(), args.len()) {
            (b"IDS", 1..) => {
                const BAD_COUNT: &str = "numids must be a positive integer";
                // Redis reads this count in 32 bits.
                require(
                    i32::try_from({ args }.take_positive(BAD_COUNT)?).is_ok(),
                    BAD_COUNT,
                )?;
                arguments =
                    Some(args.take_counted(BAD_COUNT, "number of IDs doesn't match numids")?);
            }
            (b"RETRYCOUNT", 1..) => {
                release.deliveries = Deliveries::Set(
                    args.take_at_least(0, "Invalid RETRYCOUNT value, must be >= 0")?,
                );
            }
            (b"DELAY", 1..) => {
                require(!is_fatal, "DELAY cannot be combined with FATAL")?;
                release.delay = RetryDelay::Millis(args.take_at_least(0, "DELAY must be >= 0")?);
            }
            (b"FORCE", _) => release.force = true,
            _ => {
                return Err(CommandError::from_template(
                    "Unrecognized XNACK option '{}'",
                    &[argument],
                ));
            }
        }
    }
    let ids = ids::parse_ids(
        arguments
            .ok_or_else(|| CommandError::from_message("syntax error, expected IDS keyword"))?,
    )?;
    call.reply
        .write_integer(txn.nack(key, group, &ids, release)?);
    Ok(())
}
