//! CLIENT TRACKING, CACHING, TRACKINGINFO and GETREDIR.

use std::collections::BTreeSet;
use std::sync::Arc;

use penstock_engine::Txn;

use crate::commands::Call;
use crate::commands::args::{self, Keyword};
use crate::commands::error::{CommandError, CommandResult, require};
use crate::commands::key::keyspace;
use crate::commands::session::{CachingOverride, SessionTracking};
use crate::resp::{Protocol, Reply};
use crate::server::Client;
use crate::server::clients::tracking::{
    ChangeSource, ChangeSourceGuard, TrackingMode, TrackingOptions,
};

/// The limits on one client's BCAST prefixes. They bound the pairwise overlap check.
const MAX_PREFIX_COUNT: usize = 1024;
const MAX_PREFIX_BYTES: usize = 64 << 10;

/// The options of CLIENT TRACKING, as given.
#[derive(Default)]
struct TrackingRequest<'a> {
    is_broadcast: bool,
    is_opt_in: bool,
    is_opt_out: bool,
    skips_own_writes: bool,
    redirect: Option<Arc<Client>>,
    prefixes: Vec<&'a [u8]>,
}

pub fn set_tracking(call: &mut Call<'_>) -> CommandResult {
    let request = parse_request(call)?;
    match Keyword::from_argument(call.get_args().take_required()?).as_bytes() {
        b"ON" => enable_tracking(call, request)?,
        b"OFF" => call.session.tracking = None,
        _ => return Err(CommandError::invalid_syntax()),
    }
    call.reply.write_ok();
    Ok(())
}

fn parse_request<'a>(call: &Call<'a>) -> CommandResult<TrackingRequest<'a>> {
    let mut args = call.get_args();
    args.take_required()?;
    let mut request = TrackingRequest::default();
    while let Some(option) = args.take_optional() {
        match (Keyword::from_argument(option).as_bytes(), args.len()) {
            (b"REDIRECT", 1..) => {
                require(
                    request.redirect.is_none(),
                    "A client can only redirect to a single other client",
                )?;
                let target = call
                    .server
                    .clients
                    .get(args.take_clamped(args::NOT_AN_INTEGER)?);
                require(
                    target.is_some(),
                    "The client ID you want redirect to does not exist",
                )?;
                request.redirect = target;
            }
            (b"PREFIX", 1..) => request.prefixes.push(args.take_required()?),
            (b"BCAST", _) => request.is_broadcast = true,
            (b"OPTIN", _) => request.is_opt_in = true,
            (b"OPTOUT", _) => request.is_opt_out = true,
            (b"NOLOOP", _) => request.skips_own_writes = true,
            _ => return Err(CommandError::invalid_syntax()),
        }
    }
    Ok(request)
}

fn enable_tracking(call: &mut Call<'_>, request: TrackingRequest<'_>) -> CommandResult {
    let previous = call
        .session
        .tracking
        .as_ref()
        .map(|tracking| &tracking.tracker.options);
    let mode = choose_mode(&request, previous.map(|options| options.mode))?;
    let mut prefixes = previous
        .map(|options| options.prefixes.clone())
        .unwrap_or_default();
    add_prefixes(&mut prefixes, &request.prefixes)?;
    if request.is_broadcast && request.prefixes.is_empty() {
        prefixes.insert(Box::default());
    }
    let client = &call.session.client;
    if let Some(target) = &request.redirect {
        let protocol = if target.id == client.id {
            call.reply.get_protocol() as u8
        } else {
            target.activity.lock().protocol
        };
        let message = "the REDIRECT target must use RESP3 (HELLO 3): in RESP2, invalidations need pub/sub, which \
                       Penstock does not have";
        require(protocol == Protocol::Resp3 as u8, message)?;
    }
    let options = TrackingOptions {
        mode,
        skips_own_writes: request.skips_own_writes,
        redirect: request.redirect,
        prefixes,
    };
    let table = &call.server.clients.tracking;
    let tracker = table
        .enable(client, options, &call.server.engine)
        .map_err(|error| CommandError::from_message(&error.to_string()))?;
    let client_id = client.id;
    match &mut call.session.tracking {
        Some(tracking) => tracking.tracker = tracker,
        slot @ None => {
            let table = Arc::clone(table);
            *slot = Some(Box::new(SessionTracking {
                table,
                client_id,
                tracker,
                caching: CachingOverride::Unset,
            }));
        }
    }
    Ok(())
}

fn choose_mode(
    request: &TrackingRequest<'_>,
    previous: Option<TrackingMode>,
) -> CommandResult<TrackingMode> {
    require(
        request.is_broadcast || request.prefixes.is_empty(),
        "PREFIX option requires BCAST mode to be enabled",
    )?;
    require(
        previous.is_none_or(|mode| (mode == TrackingMode::Broadcast) == request.is_broadcast),
        "You can't switch BCAST mode on/off before disabling tracking for this client, and then re-enabling it with a \
         different mode.",
    )?;
    let mode = match (request.is_broadcast, request.is_opt_in, request.is_opt_out) {
        (false, false, false) => TrackingMode::Default,
        (false, true, false) => TrackingMode::OptIn,
        (false, false, true) => TrackingMode::OptOut,
        (false, true, true) => {
            return Err(CommandError::from_message(
                "You can't specify both OPTIN mode and OPTOUT mode",
            ));
        }
        (true, false, false) => TrackingMode::Broadcast,
        (true, ..) => {
            return Err(CommandError::from_message(
                "OPTIN and OPTOUT are not compatible with BCAST",
            ));
        }
    };
    match (previous, mode) {
        (Some(TrackingMode::OptIn), TrackingMode::OptOut)
        | (Some(TrackingMode::OptOut), TrackingMode::OptIn) => Err(CommandError::from_message(
            "You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, and then re-enabling \
                 it with a different mode.",
        )),
        _ => Ok(mode),
    }
}

fn add_prefixes(prefixes: &mut BTreeSet<Box<[u8]>>, added: &[&[u8]]) -> CommandResult {
    let count = prefixes.len() + added.len();
    let size_bytes: usize = prefixes
        .iter()
        .map(|prefix| prefix.len())
        .chain(added.iter().map(|prefix| prefix.len()))
        .sum();
    if count > MAX_PREFIX_COUNT || size_bytes > MAX_PREFIX_BYTES {
        return Err(CommandError::from_message(&format!(
            "a client can have at most {MAX_PREFIX_COUNT} prefixes of {MAX_PREFIX_BYTES} bytes in total, not {count} \
             of {size_bytes} bytes"
        )));
    }
    for (index, &prefix) in added.iter().enumerate() {
        let existing = prefixes.iter().map(|other| (&**other, "an existing"));
        let provided = added[index + 1..]
            .iter()
            .map(|&other| (other, "another provided"));
        let overlap = existing
            .chain(provided)
            .find(|(other, _)| prefix.starts_with(other) || other.starts_with(prefix));
        if let Some((other, origin)) = overlap {
            let template = "Prefix '{}' overlaps with {} prefix '{}'. Prefixes for a single client must not overlap.";
            return Err(CommandError::from_template(
                template,
                &[prefix, origin.as_bytes(), other],
            ));
        }
    }
    prefixes.extend(added.iter().map(|&prefix| Box::from(prefix)));
    Ok(())
}

pub fn set_caching(call: &mut Call<'_>) -> CommandResult {
    let answer = Keyword::from_argument(call.get_args().take_required()?);
    let Some(tracking) = &mut call.session.tracking else {
        return Err(CommandError::from_message(
            "CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled",
        ));
    };
    let (required_mode, message) = match answer.as_bytes() {
        b"YES" => (
            TrackingMode::OptIn,
            "CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.",
        ),
        b"NO" => (
            TrackingMode::OptOut,
            "CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.",
        ),
        _ => return Err(CommandError::invalid_syntax()),
    };
    require(tracking.tracker.options.mode == required_mode, message)?;
    tracking.caching = if call.is_in_exec {
        CachingOverride::Active
    } else {
        CachingOverride::Pending
    };
    call.reply.write_ok();
    Ok(())
}

pub fn get_redirect(call: &mut Call<'_>) -> CommandResult {
    call.reply.write_integer_or_minus_one(
        call.session
            .tracking
            .as_ref()
            .map(|tracking| tracking.tracker.get_redirect_id()),
    );
    Ok(())
}

pub fn describe_tracking(call: &mut Call<'_>) -> CommandResult {
    let tracking = call.session.tracking.as_deref();
    let flags = tracking.map_or_else(|| vec!["off"], list_flags);
    let prefixes: Vec<_> = tracking
        .iter()
        .flat_map(|tracking| &tracking.tracker.options.prefixes)
        .collect();
    call.reply.begin_map(3);
    call.reply.write_field("flags").begin_set(flags.len());
    flags.iter().for_each(|flag| call.reply.write_bulk(flag));
    call.reply
        .write_field("redirect")
        .write_integer_or_minus_one(tracking.map(|tracking| tracking.tracker.get_redirect_id()));
    call.reply
        .write_field("prefixes")
        .write_list(prefixes, Reply::write_bulk);
    Ok(())
}

fn list_flags(tracking: &SessionTracking) -> Vec<&'static str> {
    let mode = tracking.tracker.options.mode;
    let is_overridden = tracking.caching != CachingOverride::Unset;
    let flags = [
        ("on", true),
        ("bcast", mode == TrackingMode::Broadcast),
        ("optin", mode == TrackingMode::OptIn),
        ("caching-yes", mode == TrackingMode::OptIn && is_overridden),
        ("optout", mode == TrackingMode::OptOut),
        ("caching-no", mode == TrackingMode::OptOut && is_overridden),
        ("noloop", tracking.skips_own_writes()),
        ("broken_redirect", tracking.tracker.is_redirect_broken()),
    ];
    flags
        .into_iter()
        .filter_map(|(name, is_set)| is_set.then_some(name))
        .collect()
}

pub fn flush_database(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    flush_and_invalidate(call, txn, keyspace::flushdb)
}

pub fn flush_all_databases(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    flush_and_invalidate(call, txn, keyspace::flushall)
}

/// Runs `flush`, and sends one invalidation of everything instead of one for each key.
fn flush_and_invalidate(
    call: &mut Call<'_>,
    txn: &mut Txn<'_>,
    flush: fn(&mut Call<'_>, &mut Txn<'_>) -> CommandResult,
) -> CommandResult {
    let _change_source = ChangeSourceGuard::new(ChangeSource::Flush);
    flush(call, txn)?;
    call.server.clients.tracking.invalidate_all();
    Ok(())
}
