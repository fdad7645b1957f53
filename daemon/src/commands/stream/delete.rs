//! XDEL, XDELEX and XACKDEL. Redis answers for a missing key or group before it reads the IDs.

use penstock_engine::{Deletion, References, Txn};

use crate::commands::args::{Args, Keyword};
use crate::commands::error::{CommandError, CommandResult};
use crate::commands::{Call, ids};
use crate::resp::Reply;

pub fn parse_references(keyword: &[u8]) -> Option<References> {
    match keyword {
        b"KEEPREF" => Some(References::Keep),
        b"DELREF" => Some(References::Delete),
        b"ACKED" => Some(References::Acknowledged),
        _ => None,
    }
}

pub fn xdel(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, args) = call.split_key()?;
    let results = match txn.get_kind(key)? {
        Some(_) => txn.delete_entries(key, &ids::parse_ids(args.0)?, References::Keep)?,
        None => Vec::new(),
    };
    call.reply.write_integer(
        results
            .iter()
            .filter(|&&result| result == Deletion::Deleted)
            .count(),
    );
    Ok(())
}

pub fn xdelex(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, args) = call.split_key()?;
    let (arguments, references) = parse_options(args)?;
    let results = match txn.get_kind(key)? {
        Some(_) => txn.delete_entries(key, &ids::parse_ids(arguments)?, references)?,
        None => vec![Deletion::NotFound; arguments.len()],
    };
    call.reply.write_list(results, write_deletion);
    Ok(())
}

pub fn xackdel(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let group = args.take_required()?;
    let (arguments, references) = parse_options(args)?;
    let results = if txn.has_group(key, group)? {
        txn.acknowledge_and_delete(key, group, &ids::parse_ids(arguments)?, references)?
    } else {
        vec![Deletion::NotFound; arguments.len()]
    };
    call.reply.write_list(results, write_deletion);
    Ok(())
}

fn parse_options(mut args: Args<'_>) -> CommandResult<(&[&[u8]], References)> {
    let mut arguments = None;
    let mut policy = None;
    while let Some(argument) = args.take_optional() {
        match (Keyword::from_argument(argument).as_bytes(), args.len()) {
            (b"IDS", 1..) => {
                let mismatch = "The `numids` parameter must match the number of arguments";
                arguments =
                    Some(args.take_counted("Number of IDs must be a positive integer", mismatch)?);
            }
            (name, _) if let (None, named @ Some(_)) = (policy, parse_references(name)) => {
                policy = named
            }
            _ => return Err(CommandError::invalid_syntax()),
        }
    }
    Ok((
        arguments.ok_or_else(|| CommandError::from_message("IDS option is required"))?,
        policy.unwrap_or_default(),
    ))
}

fn write_deletion(reply: &mut Reply, deletion: Deletion) {
    reply.write_integer(match deletion {
        Deletion::NotFound => -1,
        Deletion::Deleted => 1,
        // The entry was kept.
        _ => 2,
    });
}
