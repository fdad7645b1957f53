//! XGROUP CONFIG: what a group does about entries that stay unacknowledged.

use penstock_engine::{Backoff, DeadLetters, DeliveryPolicy, Txn};

use super::admin::parse_existing_group;
use crate::commands::Call;
use crate::commands::args::{Args, Keyword};
use crate::commands::error::{CommandError, CommandResult, require};
use crate::resp::Reply;

pub fn configure_group(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, group, args) = parse_existing_group(call, txn)?;
    let mut policy = txn.get_delivery_policy(key, group)?;
    if args.is_empty() {
        write_policy(call.reply, &policy);
        return Ok(());
    }
    update_policy(&mut policy, args)?;
    let is_circular = policy
        .dead_letters
        .as_ref()
        .is_some_and(|dead| dead.stream == key.name);
    require(!is_circular, "a stream cannot be its own DEADLETTER stream")?;
    txn.set_delivery_policy(key, group, policy)?;
    call.reply.write_ok();
    Ok(())
}

/// Changes the settings that the options name, and leaves the others.
fn update_policy(policy: &mut DeliveryPolicy, mut args: Args<'_>) -> CommandResult {
    let mut redeliver_ms = None;
    let mut max_deliveries = None;
    let mut stream = None;
    let mut backoff = None;
    while let Some(argument) = args.take_optional() {
        let name = Keyword::from_argument(argument);
        let is_repeated = match name.as_bytes() {
            b"REDELIVER" => redeliver_ms
                .replace(args.take_at_least(0, "REDELIVER must be >= 0")?)
                .is_some(),
            b"MAXDELIVERIES" => max_deliveries
                .replace(args.take_at_least(0, "MAXDELIVERIES must be >= 0")?)
                .is_some(),
            b"DEADLETTER" => stream.replace(args.take_required()?).is_some(),
            b"BACKOFF" => {
                let min_ms = args.take_at_least(0, "BACKOFF must be >= 0")?;
                let max_ms = args.take_at_least(0, "BACKOFF must be >= 0")?;
                backoff.replace(Backoff { min_ms, max_ms }).is_some()
            }
            _ => return Err(CommandError::invalid_syntax()),
        };
        if is_repeated {
            return Err(CommandError::from_template(
                "{} specified multiple times",
                &[name.as_bytes()],
            ));
        }
    }
    if let Some(ms) = redeliver_ms {
        policy.redeliver_ms = (ms > 0).then_some(ms);
    }
    if let Some(backoff) = backoff {
        policy.backoff = (backoff
            != Backoff {
                min_ms: 0,
                max_ms: 0,
            })
        .then_some(backoff);
    }
    match (max_deliveries, stream) {
        (None, None) => {}
        (Some(0), None) => policy.dead_letters = None,
        (Some(max_deliveries @ 1..), Some(stream)) => {
            policy.dead_letters = Some(DeadLetters {
                max_deliveries,
                stream: stream.to_vec(),
            });
        }
        (Some(_), None) => {
            return Err(CommandError::from_message(
                "MAXDELIVERIES needs a DEADLETTER stream",
            ));
        }
        (_, Some(_)) => {
            return Err(CommandError::from_message(
                "DEADLETTER needs a MAXDELIVERIES above 0",
            ));
        }
    }
    Ok(())
}

fn write_policy(reply: &mut Reply, policy: &DeliveryPolicy) {
    let dead_letters = policy.dead_letters.as_ref();
    reply.begin_map(5);
    reply
        .write_field("redeliver")
        .write_integer(policy.redeliver_ms.unwrap_or(0));
    reply
        .write_field("maxdeliveries")
        .write_integer(dead_letters.map_or(0, |dead| dead.max_deliveries));
    reply
        .write_field("deadletter")
        .write_optional(dead_letters.map(|dead| &dead.stream), Reply::write_bulk);
    reply
        .write_field("backoff-min")
        .write_integer(policy.backoff.map_or(0, |backoff| backoff.min_ms));
    reply
        .write_field("backoff-max")
        .write_integer(policy.backoff.map_or(0, |backoff| backoff.max_ms));
}
