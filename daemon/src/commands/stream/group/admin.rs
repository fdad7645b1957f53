//! XGROUP CREATE, SETID, DESTROY, CREATECONSUMER and DELCONSUMER.

use penstock_engine::{GroupStart, Key, NewGroup, Txn};

use super::create_missing_group_error;
use crate::commands::args::{Args, Keyword};
use crate::commands::error::{CommandResult, require};
use crate::commands::{Call, ids};

fn require_key(txn: &mut Txn<'_>, key: Key<'_>) -> CommandResult {
    require(
        txn.get_kind(key)?.is_some(),
        "The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the MKSTREAM \
         option to create an empty stream automatically.",
    )
}

/// The key and the group that a subcommand names, both of which must exist, and the arguments after them.
pub(super) fn parse_existing_group<'a>(
    call: &Call<'a>,
    txn: &mut Txn<'_>,
) -> CommandResult<(Key<'a>, &'a [u8], Args<'a>)> {
    let (key, mut args) = call.split_key()?;
    let group = args.take_required()?;
    require_key(txn, key)?;
    if txn.has_group(key, group)? {
        Ok((key, group, args))
    } else {
        Err(create_missing_group_error(key, group))
    }
}

/// Reads the options after the key, the group and the ID.
fn parse_options(call: &Call<'_>, allows_mkstream: bool) -> CommandResult<NewGroup> {
    let mut args = Args(&call.get_args().0[3..]);
    let mut new = NewGroup {
        create_stream: false,
        ..NewGroup::default()
    };
    while let Some(argument) = args.take_optional() {
        match (Keyword::from_argument(argument).as_bytes(), args.len()) {
            (b"MKSTREAM", _) if allows_mkstream => new.create_stream = true,
            (b"ENTRIESREAD", 1..) => {
                let count = args.take_integer()?;
                require(count >= -1, "value for ENTRIESREAD must be positive or -1")?;
                new.entries_read = count.try_into().ok();
            }
            _ => return Err(call.create_subcommand_error()),
        }
    }
    Ok(new)
}

pub fn create_group(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let group = args.take_required()?;
    let id = args.take_required()?;
    let new = parse_options(call, true)?;
    if !new.create_stream {
        require_key(txn, key)?;
    }
    if args.len() > 3 {
        return Err(call.create_subcommand_error());
    }
    let start = if id == b"$" {
        GroupStart::End
    } else {
        GroupStart::After(ids::parse_exact_id(id)?)
    };
    txn.create_group(key, group, NewGroup { start, ..new })?;
    call.reply.write_ok();
    Ok(())
}

pub fn set_group_id(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let entries_read = parse_options(call, false)?.entries_read;
    let (key, group, mut args) = parse_existing_group(call, txn)?;
    let start = match args.take_required()? {
        _ if args.len() > 2 => return Err(call.create_subcommand_error()),
        b"$" => GroupStart::End,
        id => GroupStart::After(ids::parse_id_or_extreme(id, 0)?),
    };
    txn.move_group(key, group, start, entries_read)?;
    call.reply.write_ok();
    Ok(())
}

pub fn destroy_group(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    require_key(txn, key)?;
    call.reply
        .write_integer(txn.destroy_group(key, args.take_required()?)?);
    Ok(())
}

pub fn create_consumer(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, group, mut args) = parse_existing_group(call, txn)?;
    call.reply
        .write_integer(txn.create_consumer(key, group, args.take_required()?)?);
    Ok(())
}

pub fn delete_consumer(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, group, mut args) = parse_existing_group(call, txn)?;
    call.reply
        .write_integer(txn.delete_consumer(key, group, args.take_required()?)?);
    Ok(())
}
