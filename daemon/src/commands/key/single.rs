//! DEL, EXISTS, TYPE, RENAME and MEMORY USAGE: commands on the keys that they name.

use penstock_engine::{Kind, Txn};

use crate::commands::Call;
use crate::commands::error::{CommandError, CommandResult};
use crate::resp::Reply;

pub fn del(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let keys = call.get_args().0.iter().map(|name| call.create_key(name));
    if keys.len() > 1 && !call.is_in_exec {
        // An error after the first deletion could not take it back.
        txn.dry_run(|txn| keys.clone().for_each(|key| _ = txn.delete_key(key)));
        txn.reserve_dry_run_space()?;
    }
    // Every key is tried, whatever the others gave, so that a dry run counts them all.
    let deleted: Vec<_> = keys.map(|key| txn.delete_key(key).map(u64::from)).collect();
    call.reply
        .write_integer(deleted.into_iter().sum::<Result<u64, _>>()?);
    Ok(())
}

pub fn exists(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let found: CommandResult<u64> = call
        .get_args()
        .0
        .iter()
        .map(|name| Ok(u64::from(txn.get_kind(call.create_key(name))?.is_some())))
        .sum();
    call.reply.write_integer(found?);
    Ok(())
}

pub fn get_type(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    call.reply.write_status(
        txn.get_kind(call.split_key()?.0)?
            .map_or("none", Kind::get_name),
    );
    Ok(())
}

pub fn rename(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (from, mut args) = call.split_key()?;
    txn.rename_key(from, call.create_key(args.take_required()?))?;
    call.reply.write_ok();
    Ok(())
}

pub fn renamenx(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (from, mut args) = call.split_key()?;
    let to = call.create_key(args.take_required()?);
    txn.get_kind(from)?.ok_or_else(CommandError::no_such_key)?;
    let is_free = txn.get_kind(to)?.is_none();
    if is_free {
        txn.rename_key(from, to)?;
    }
    call.reply.write_integer(is_free);
    Ok(())
}

pub fn estimate_memory_usage(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    while args.take_keyword("SAMPLES") {
        args.take_at_least(0, "syntax error")?;
    }
    args.expect_end()?;
    call.reply
        .write_optional(txn.estimate_memory_usage(key)?, Reply::write_integer);
    Ok(())
}
