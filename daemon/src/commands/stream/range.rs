//! XLEN, XRANGE and XREVRANGE.

use penstock_engine::{Direction, Txn};

use crate::commands::args::NOT_AN_INTEGER;
use crate::commands::error::CommandResult;
use crate::commands::{Call, ids};

pub fn xlen(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    call.reply
        .write_integer(txn.get_stream_len(call.split_key()?.0)?);
    Ok(())
}

pub fn xrange(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    read_range(call, txn, Direction::Forward)
}

pub fn xrevrange(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    read_range(call, txn, Direction::Backward)
}

fn read_range(call: &mut Call<'_>, txn: &mut Txn<'_>, direction: Direction) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let from = args.take_required()?;
    let to = args.take_required()?;
    let (start, end) = if direction == Direction::Forward {
        (from, to)
    } else {
        (to, from)
    };
    let ids = ids::parse_range_start(start)?..=ids::parse_range_end(end)?;
    let mut count = None;
    while args.take_keyword("COUNT") {
        count = Some(args.take_clamped(NOT_AN_INTEGER)?);
    }
    args.expect_end()?;
    let entries = txn.read_range(key, ids, direction, count)?;
    if count == Some(0) && txn.get_kind(key)?.is_some() {
        call.reply.write_null_array();
    } else {
        call.reply.write_entries(entries);
    }
    Ok(())
}
