//! MULTI, DISCARD, WATCH and UNWATCH.

use penstock_engine::Txn;

use crate::commands::Call;
use crate::commands::error::{CommandResult, require};
use crate::commands::session::{Queue, Watches};

pub fn multi(call: &mut Call<'_>) -> CommandResult {
    require(
        call.session.multi.is_none(),
        "MULTI calls can not be nested",
    )?;
    call.session.multi = Some(Box::new(Queue::new(call.db, call.server)));
    call.reply.write_ok();
    Ok(())
}

pub fn discard(call: &mut Call<'_>) -> CommandResult {
    require(call.session.multi.take().is_some(), "DISCARD without MULTI")?;
    unwatch(call)
}

pub fn watch(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    require(
        call.session.multi.is_none(),
        "WATCH inside MULTI is not allowed",
    )?;
    let names = call.get_args().0;
    call.session
        .watches
        .add_keys(names, call.db, call.server, txn)?;
    call.reply.write_ok();
    Ok(())
}

pub fn unwatch(call: &mut Call<'_>) -> CommandResult {
    call.session.watches = Watches::default();
    call.reply.write_ok();
    Ok(())
}
