//! XSETID.

use penstock_engine::{EntryId, SetId, Txn};

use crate::commands::args::Keyword;
use crate::commands::error::{CommandError, CommandResult, require};
use crate::commands::{Call, ids};

pub fn xsetid(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let mut set = SetId {
        last_id: ids::parse_exact_id(args.take_required()?)?,
        ..SetId::default()
    };
    while let Some(argument) = args.take_optional() {
        match Keyword::from_argument(argument).as_bytes() {
            b"ENTRIESADDED" => {
                set.entries_added = Some(args.take_at_least(0, "entries_added must be positive")?)
            }
            b"MAXDELETEDID" => {
                let id = ids::parse_exact_id(args.take_required()?)?;
                require(
                    id <= set.last_id,
                    "The ID specified in XSETID is smaller than the provided max_deleted_entry_id",
                )?;
                set.max_deleted_id = Some(id).filter(|&id| id != EntryId::MIN);
            }
            _ => return Err(CommandError::invalid_syntax()),
        }
    }
    txn.set_stream_id(key, set)?;
    call.reply.write_ok();
    Ok(())
}
