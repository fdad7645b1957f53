//! MG.GET and MG.LIST.

use penstock_engine::{ListBy, ListQuery, PageQuery, PageSizer, Selection, Txn};

use super::options::set_once;
use crate::commands::Call;
use crate::commands::args::{Args, Keyword};
use crate::commands::error::{CommandError, CommandResult};
use crate::resp::Reply;

/// A listing's headers are held in memory, so one without COUNT comes in pages of this many.
const DEFAULT_LIST_COUNT: u64 = 1000;

pub fn mg_get(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (store, group, mut args) = call.split_store_and_group()?;
    let mut selection = None;
    let mut count = None;
    let mut max_size = None;
    let mut is_full = false;
    while let Some(argument) = args.take_optional() {
        match Keyword::from_argument(argument).as_bytes() {
            b"IDS" => set_once(
                &mut selection,
                Selection::Ids(parse_ids(&mut args)?),
                "IDS or AFTER",
            )?,
            b"AFTER" => set_once(
                &mut selection,
                Selection::After(parse_cursor(&mut args)?),
                "IDS or AFTER",
            )?,
            b"COUNT" => parse_count(&mut count, &mut args)?,
            b"MAXSIZE" => set_once(
                &mut max_size,
                args.take_at_least(1, "MAXSIZE must be a positive integer")?,
                "MAXSIZE",
            )?,
            b"FULL" => is_full = true,
            _ => return Err(CommandError::invalid_syntax()),
        }
    }
    let release = is_full
        .then(|| txn.get_release_info(store, group))
        .transpose()?;
    let page_sizer = call.reply.create_page_sizer(release.as_ref());
    let query = PageQuery {
        selection: selection.unwrap_or(Selection::After(0)),
        count: count.unwrap_or(u64::MAX),
        max_size: max_size.map(|bytes| (bytes, &page_sizer as &dyn PageSizer)),
    };
    let page = txn.read_messages(store, group, &query)?;
    call.reply.write_message_page(page, release.as_ref());
    Ok(())
}

pub fn mg_list(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (store, mut args) = call.split_key()?;
    let mut by = None;
    let mut older_ms = None;
    let mut after = None;
    let mut count = None;
    let mut is_full = false;
    while let Some(argument) = args.take_optional() {
        match Keyword::from_argument(argument).as_bytes() {
            b"BY" if args.take_keyword("CREATED") => set_once(&mut by, ListBy::Created, "BY")?,
            b"BY" if args.take_keyword("MODIFIED") => set_once(&mut by, ListBy::Modified, "BY")?,
            b"BY" => return Err(CommandError::from_message("BY must be CREATED or MODIFIED")),
            b"OLDER" => set_once(
                &mut older_ms,
                args.take_at_least(0, "OLDER must be >= 0")?,
                "OLDER",
            )?,
            b"AFTER" => set_once(&mut after, parse_cursor(&mut args)?, "AFTER")?,
            b"COUNT" => parse_count(&mut count, &mut args)?,
            b"FULL" => is_full = true,
            _ => return Err(CommandError::invalid_syntax()),
        }
    }
    let by = by.unwrap_or_default();
    let older_ms = older_ms.unwrap_or(0);
    let after = after.unwrap_or(0);
    let listing = txn.list_groups(
        store,
        ListQuery {
            by,
            older_ms,
            after,
            count: count.unwrap_or(DEFAULT_LIST_COUNT),
        },
    )?;
    call.reply.begin_array(4);
    call.reply.write_integer(listing.store.groups);
    call.reply.write_integer(listing.store.messages);
    call.reply
        .write_optional(listing.cursor, Reply::write_integer);
    call.reply.begin_array(listing.headers.len());
    for header in &listing.headers {
        let release = is_full
            .then(|| txn.get_release_info(store, &header.group))
            .transpose()?;
        call.reply.write_group_header(header, release.as_ref());
    }
    Ok(())
}

pub(super) fn parse_ids<'a>(args: &mut Args<'a>) -> CommandResult<&'a [&'a [u8]]> {
    args.take_counted(
        "the number of ids must be a positive integer",
        "fewer ids than their number says",
    )
}

fn parse_cursor(args: &mut Args<'_>) -> CommandResult<u64> {
    args.take_at_least(0, "invalid cursor")
}

fn parse_count(option: &mut Option<u64>, args: &mut Args<'_>) -> CommandResult {
    set_once(
        option,
        args.take_at_least(0, "COUNT must be >= 0")?,
        "COUNT",
    )
}
