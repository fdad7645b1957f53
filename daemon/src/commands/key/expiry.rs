//! The EXPIRE and TTL families, and PERSIST. Each is one handler, given the unit of its time in
//! milliseconds and whether that time counts from now or from the Unix epoch.

use penstock_engine::Txn;

use crate::commands::Call;
use crate::commands::args::Keyword;
use crate::commands::error::{CommandError, CommandResult, require};

pub const SECONDS: i64 = 1000;
pub const MILLIS: i64 = 1;
pub const FROM_NOW: bool = true;
pub const FROM_EPOCH: bool = false;

pub fn set_expiry<const UNIT_MS: i64, const RELATIVE: bool>(
    call: &mut Call<'_>,
    txn: &mut Txn<'_>,
) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let [mut nx, mut xx, mut gt, mut lt] = [false; 4];
    for argument in &args.0[1..] {
        *match Keyword::from_argument(argument).as_bytes() {
            b"NX" => &mut nx,
            b"XX" => &mut xx,
            b"GT" => &mut gt,
            b"LT" => &mut lt,
            _ => {
                return Err(CommandError::from_template(
                    "Unsupported option {}",
                    &[argument],
                ));
            }
        } = true;
    }
    require(
        !(nx && (xx || gt || lt)),
        "NX and XX, GT or LT options at the same time are not compatible",
    )?;
    require(
        !(gt && lt),
        "GT and LT options at the same time are not compatible",
    )?;
    let origin_ms = if RELATIVE { txn.now_ms() } else { 0 };
    let Some(at_ms) = args
        .take_integer()?
        .checked_mul(UNIT_MS)
        .and_then(|ms| ms.checked_add_unsigned(origin_ms))
    else {
        return Err(CommandError::from_template(
            "invalid expire time in '{}' command",
            &[call.command.name.as_bytes()],
        ));
    };
    let at_ms = at_ms.max(0).unsigned_abs();
    let applies = txn.get_kind(key)?.is_some()
        && match txn.get_expiry_ms(key)? {
            None => !xx && !gt,
            Some(current_ms) => !(nx || (gt && at_ms <= current_ms) || (lt && at_ms >= current_ms)),
        };
    if applies {
        txn.set_expiry(key, Some(at_ms))?;
    }
    call.reply.write_integer(applies);
    Ok(())
}

pub fn get_expiry<const UNIT_MS: i64, const RELATIVE: bool>(
    call: &mut Call<'_>,
    txn: &mut Txn<'_>,
) -> CommandResult {
    let (key, _) = call.split_key()?;
    if txn.get_kind(key)?.is_none() {
        call.reply.write_integer(-2);
        return Ok(());
    }
    let origin_ms = if RELATIVE { txn.now_ms() } else { 0 };
    let unit_ms = UNIT_MS.unsigned_abs();
    let rounded = |at_ms: u64| (at_ms.saturating_sub(origin_ms) + unit_ms / 2) / unit_ms;
    call.reply
        .write_integer_or_minus_one(txn.get_expiry_ms(key)?.map(rounded));
    Ok(())
}

pub fn persist(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, _) = call.split_key()?;
    let expires = txn.get_kind(key)?.is_some() && txn.get_expiry_ms(key)?.is_some();
    if expires {
        txn.set_expiry(key, None)?;
    }
    call.reply.write_integer(expires);
    Ok(())
}
