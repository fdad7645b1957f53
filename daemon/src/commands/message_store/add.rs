//! MG.ADD and MG.RELEASE: the commands that can name a target.

use penstock_engine::{NewMessage, Txn};

use super::options::{TargetOptions, parse_deadline, parse_version, set_once};
use crate::commands::Call;
use crate::commands::args::Keyword;
use crate::commands::error::{CommandError, CommandResult};

pub fn mg_add(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (store, group, mut args) = call.split_store_and_group()?;
    let mut message = NewMessage {
        id: Some(args.take_required()?).filter(|&id| id != b"*"),
        ..NewMessage::default()
    };
    let mut target = TargetOptions::default();
    let mut version = None;
    loop {
        let argument = args
            .take_optional()
            .ok_or_else(|| CommandError::from_message("syntax error, FIELDS is missing"))?;
        match Keyword::from_argument(argument).as_bytes() {
            b"FIELDS" => break,
            b"SEQ" => set_once(
                &mut message.seq,
                args.take_at_least(1, "SEQ must be a positive integer")?,
                "SEQ",
            )?,
            b"SIZE" => set_once(
                &mut message.expected,
                args.take_at_least(1, "SIZE must be a positive integer")?,
                "SIZE",
            )?,
            b"IF" => parse_version(&mut version, &mut args)?,
            name @ (b"DUE" | b"DUEAT" | b"IDLE") => {
                parse_deadline(&mut message.deadline, name, &mut args, txn.now_ms())?
            }
            name => target.parse_option(name, &mut args)?,
        }
    }
    let target = target.into_target()?;
    call.check_version(txn, store, group, version)?;
    let (added, header) = txn.add_message(
        store,
        group,
        &NewMessage {
            target: target.as_ref(),
            ..message
        },
        args.0,
    )?;
    call.reply.begin_array(2);
    call.reply.write_status(added.as_str());
    call.reply.write_message_header(&header);
    Ok(())
}

pub fn mg_release(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (store, group, mut args) = call.split_store_and_group()?;
    let mut target = TargetOptions::default();
    let mut version = None;
    while let Some(argument) = args.take_optional() {
        match Keyword::from_argument(argument).as_bytes() {
            b"IF" => parse_version(&mut version, &mut args)?,
            name => target.parse_option(name, &mut args)?,
        }
    }
    let target = target.into_target()?;
    call.check_version(txn, store, group, version)?;
    let (released_count, header) = txn.release_group(store, group, target.as_ref())?;
    call.reply.begin_array(2);
    call.reply.write_integer(released_count);
    call.reply.write_message_header(&header);
    Ok(())
}
