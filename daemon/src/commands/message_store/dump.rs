//! MG.DUMP and MG.RESTORE, by which `penstock copy` moves a store between two servers.

use penstock_engine::Txn;

use crate::commands::Call;
use crate::commands::args::Keyword;
use crate::commands::error::{CommandError, CommandResult};
use crate::resp::Reply;

pub fn mg_dump(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (store, mut args) = call.split_key()?;
    let cursor = args.take_optional();
    args.expect_end()?;
    let page = txn.dump_store(store, cursor)?;
    call.reply.begin_map(7);
    call.reply
        .write_field("last-version")
        .write_integer(page.last_version);
    call.reply
        .write_field("id")
        .write_optional(page.store_id, Reply::write_integer);
    call.reply
        .write_field("changes")
        .write_integer(page.change_count);
    call.reply
        .write_field("timers")
        .write_integer(page.timer_count);
    call.reply
        .write_field("marker")
        .write_optional(page.restore_marker, Reply::write_bulk);
    call.reply
        .write_field("cursor")
        .write_optional(page.cursor, Reply::write_bulk);
    call.reply
        .write_field("items")
        .write_list(&page.items, Reply::write_bulk);
    Ok(())
}

pub fn mg_restore(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (store, mut args) = call.split_key()?;
    match (
        Keyword::from_argument(args.take_required()?).as_bytes(),
        args.len(),
    ) {
        (b"BEGIN", 2) => txn.begin_restore(
            store,
            args.take_required()?,
            args.take_at_least(0, "last-version must be >= 0")?,
        )?,
        (b"ITEM", 1) => txn.restore_item(store, args.take_required()?)?,
        (b"END", 0) => txn.end_restore(store)?,
        _ => return Err(CommandError::invalid_syntax()),
    }
    call.reply.write_ok();
    Ok(())
}
