//! XCFGSET and XIDMPRECORD: what a stream remembers for idempotent XADD.

use penstock_engine::Txn;

use crate::commands::args::Keyword;
use crate::commands::error::{CommandError, CommandResult, require};
use crate::commands::{Call, ids};

pub fn xcfgset(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let mut limits = txn.get_idempotence_limits(key)?;
    require(!args.is_empty(), "At least one parameter must be specified")?;
    let mut duration_s = None;
    let mut per_producer = None;
    while let Some(argument) = args.take_optional() {
        let name = Keyword::from_argument(argument);
        let (slot, maximum, unit) = match (name.as_bytes(), args.len()) {
            (b"IDMP-DURATION", 1..) => (&mut duration_s, 86_400, "seconds"),
            (b"IDMP-MAXSIZE", 1..) => (&mut per_producer, 10_000, "entries"),
            _ => return Err(CommandError::invalid_syntax()),
        };
        if slot.is_some() {
            return Err(CommandError::from_template(
                "{} specified multiple times",
                &[name.as_bytes()],
            ));
        }
        let value = args.take_integer()?;
        if !(1..=maximum).contains(&value) {
            return Err(CommandError::from_template(
                &format!("{{}} must be between 1 and {maximum} {unit}"),
                &[name.as_bytes()],
            ));
        }
        *slot = Some(value.unsigned_abs());
    }
    limits.duration_s = duration_s.unwrap_or(limits.duration_s);
    limits.per_producer = per_producer.unwrap_or(limits.per_producer);
    txn.set_idempotence_limits(key, limits)?;
    call.reply.write_ok();
    Ok(())
}

pub fn xidmprecord(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let producer = args.take_required()?;
    let token = args.take_required()?;
    let id = ids::parse_exact_id(args.take_required()?)?;
    txn.get_kind(key)?.ok_or_else(CommandError::no_such_key)?;
    require(!producer.is_empty(), "producer ID must be non-empty")?;
    require(!token.is_empty(), "idempotent ID must be non-empty")?;
    txn.record_idempotent(key, producer, token, id)?;
    call.reply.write_ok();
    Ok(())
}
