//! COPY.

use penstock_engine::{Key, Txn};

use crate::commands::Call;
use crate::commands::args::Keyword;
use crate::commands::error::{CommandError, CommandResult};
use crate::config::DATABASE_COUNT;

pub fn copy(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (source, mut args) = call.split_key()?;
    let mut destination = Key {
        db: call.db,
        name: args.take_required()?,
    };
    let mut replace = false;
    while let Some(argument) = args.take_optional() {
        match (Keyword::from_argument(argument).as_bytes(), args.len()) {
            (b"REPLACE", _) => replace = true,
            (b"DB", 1..) => {
                let db = u8::try_from(args.take_integer()?)
                    .ok()
                    .filter(|&db| db < DATABASE_COUNT);
                destination.db =
                    db.ok_or_else(|| CommandError::from_message("DB index is out of range"))?;
            }
            _ => return Err(CommandError::invalid_syntax()),
        }
    }
    call.reply
        .write_integer(txn.copy_stream(source, destination, replace)?);
    Ok(())
}
