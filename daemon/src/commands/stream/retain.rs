//! XRETAIN: limits that the daemon keeps a stream within.

use penstock_engine::{Retention, Txn};

use crate::commands::Call;
use crate::commands::args::{Args, Keyword};
use crate::commands::error::{CommandError, CommandResult, require};
use crate::resp::Reply;

pub fn xretain(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    if args.is_empty() {
        let retention = txn.get_retention(key)?.unwrap_or_default();
        let is_suspended = txn.is_retention_suspended(key)?;
        let reply = &mut *call.reply;
        reply.begin_map(5);
        reply
            .write_field("maxage")
            .write_optional(retention.max_age_ms, Reply::write_integer);
        reply
            .write_field("maxbytes")
            .write_optional(retention.max_bytes, Reply::write_integer);
        reply
            .write_field("maxlen")
            .write_optional(retention.max_len, Reply::write_integer);
        reply.write_field("force").write_integer(retention.force);
        reply.write_field("suspended").write_integer(is_suspended);
        return Ok(());
    }
    let is_off = args.len() == 1 && args.take_keyword("OFF");
    txn.set_retention(
        key,
        if is_off {
            None
        } else {
            Some(parse_retention(args)?)
        },
    )?;
    call.reply.write_ok();
    Ok(())
}

fn parse_retention(mut args: Args<'_>) -> CommandResult<Retention> {
    let mut retention = Retention::default();
    while let Some(argument) = args.take_optional() {
        let limit = match Keyword::from_argument(argument).as_bytes() {
            b"MAXAGE" => &mut retention.max_age_ms,
            b"MAXBYTES" => &mut retention.max_bytes,
            b"MAXLEN" => &mut retention.max_len,
            b"FORCE" => {
                retention.force = true;
                continue;
            }
            b"OFF" => {
                return Err(CommandError::from_message(
                    "OFF cannot be combined with other options",
                ));
            }
            _ => return Err(CommandError::invalid_syntax()),
        };
        if limit
            .replace(args.take_at_least(0, "MAXAGE, MAXBYTES and MAXLEN must be >= 0")?)
            .is_some()
        {
            return Err(CommandError::from_template(
                "{} specified multiple times",
                &[Keyword::from_argument(argument).as_bytes()],
            ));
        }
    }
    let has_limit = retention
        .max_age_ms
        .or(retention.max_bytes)
        .or(retention.max_len)
        .is_some();
    require(has_limit, "FORCE needs one of MAXAGE, MAXBYTES and MAXLEN")?;
    Ok(retention)
}
