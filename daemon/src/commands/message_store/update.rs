//! MG.SET and MG.DEL.

use penstock_engine::{HeaderUpdate, Removal, Txn};

use super::options::{parse_deadline, parse_version, set_once};
use super::read::parse_ids;
use crate::commands::Call;
use crate::commands::args::Keyword;
use crate::commands::error::{CommandError, CommandResult};

pub fn mg_set(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (store, group, mut args) = call.split_store_and_group()?;
    let mut update = HeaderUpdate::default();
    let mut version = None;
    while let Some(argument) = args.take_optional() {
        match Keyword::from_argument(argument).as_bytes() {
            b"COMPLETE" => update.complete = true,
            b"CONDITION" => set_once(
                &mut update.condition,
                Some(args.take_required()?),
                "CONDITION or NOCONDITION",
            )?,
            b"NOCONDITION" => set_once(&mut update.condition, None, "CONDITION or NOCONDITION")?,
            b"LASTSEQ" => set_once(
                &mut update.last_sequence,
                args.take_at_least(0, "LASTSEQ must be >= 0")?,
                "LASTSEQ",
            )?,
            b"IF" => parse_version(&mut version, &mut args)?,
            name @ (b"DUE" | b"DUEAT" | b"IDLE") => {
                parse_deadline(&mut update.deadline, name, &mut args, txn.now_ms())?
            }
            _ => return Err(CommandError::invalid_syntax()),
        }
    }
    call.check_version(txn, store, group, version)?;
    call.reply
        .write_message_header(&txn.update_group_header(store, group, update)?);
    Ok(())
}

pub fn mg_del(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    const REMOVAL_OPTIONS: &str = "IDS, FIRST, ALL or GROUP";
    let (store, group, mut args) = call.split_store_and_group()?;
    let mut removal = None;
    let mut returns_messages = false;
    let mut version = None;
    while let Some(argument) = args.take_optional() {
        match Keyword::from_argument(argument).as_bytes() {
            b"IDS" => set_once(
                &mut removal,
                Removal::Ids(parse_ids(&mut args)?),
                REMOVAL_OPTIONS,
            )?,
            b"FIRST" => set_once(
                &mut removal,
                Removal::First(args.take_at_least(0, "FIRST must be >= 0")?),
                REMOVAL_OPTIONS,
            )?,
            b"ALL" => set_once(&mut removal, Removal::First(u64::MAX), REMOVAL_OPTIONS)?,
            b"GROUP" => set_once(&mut removal, Removal::Group, REMOVAL_OPTIONS)?,
            b"RETURN" => returns_messages = true,
            b"IF" => parse_version(&mut version, &mut args)?,
            _ => return Err(CommandError::invalid_syntax()),
        }
    }
    let removal = removal.ok_or_else(|| {
        CommandError::from_message(&format!("syntax error, one of {REMOVAL_OPTIONS} is needed"))
    })?;
    call.check_version(txn, store, group, version)?;
    let removed = txn.remove_messages(store, group, removal, returns_messages)?;
    call.reply.begin_array(3);
    call.reply.write_integer(removed.count);
    call.reply.write_message_header(&removed.header);
    call.reply.write_entries(removed.messages);
    Ok(())
}
