//! XADD.

use penstock_engine::{AddOptions, Idempotent, NewId, Txn};

use super::trim::TrimOptions;
use crate::commands::args::{Args, Keyword};
use crate::commands::error::{CommandError, CommandResult, require};
use crate::commands::{Call, ids};
use crate::resp::Reply;

pub fn xadd(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let mut add = AddOptions::default();
    let mut trim = TrimOptions::default();
    // The first argument that is no option, or lacks its values, is the ID.
    while let Some(argument) = args.take_optional().filter(|&argument| argument != b"*") {
        match (Keyword::from_argument(argument).as_bytes(), args.len()) {
            (b"NOMKSTREAM", _) => add.only_if_exists = true,
            (name @ b"IDMP", 2..) | (name @ b"IDMPAUTO", 1..) => {
                require(
                    add.idempotent.is_none(),
                    "syntax error, IDMP/IDMPAUTO specified multiple times",
                )?;
                add.idempotent = Some(parse_idempotency(name, &mut args)?);
            }
            (name, _) if trim.parse_option(name, &mut args)? => {}
            _ => {
                add.id = parse_new_id(argument)?;
                let message =
                    "syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs";
                require(add.idempotent.is_none(), message)?;
                break;
            }
        }
    }
    add.trim = trim.finish(&call.server.engine)?;
    if args.is_empty() || !args.len().is_multiple_of(2) {
        return Err(call.create_arity_error());
    }
    call.reply
        .write_optional(txn.add_with(key, &add, args.0)?, Reply::write_id);
    Ok(())
}

fn parse_new_id(argument: &[u8]) -> CommandResult<NewId> {
    match argument.strip_suffix(b"-*") {
        Some(ms) => ids::parse_number(ms)
            .map(NewId::AutoSeq)
            .ok_or_else(ids::create_invalid_id_error),
        None => ids::parse_exact_id(argument).map(NewId::Exact),
    }
}

fn parse_idempotency<'a>(option: &[u8], args: &mut Args<'a>) -> CommandResult<Idempotent<'a>> {
    let mut non_empty = |what: &str| match args.take_required()? {
        b"" => Err(CommandError::from_template(
            "syntax error, {} requires a non-empty {} ID",
            &[option, what.as_bytes()],
        )),
        argument => Ok(argument),
    };
    let producer = non_empty("producer")?;
    let token = (option == b"IDMP")
        .then(|| non_empty("idempotent"))
        .transpose()?;
    Ok(Idempotent { producer, token })
}
