//! CLIENT INFO, LIST, KILL and UNBLOCK: inspecting and interrupting clients.

use std::collections::HashSet;
use std::sync::Arc;

use super::hello::DEFAULT_USER;
use crate::commands::Call;
use crate::commands::args::{self, Args, Keyword};
use crate::commands::error::{CommandError, CommandResult, require};
use crate::server::clients::tracking::{Tracker, TrackingMode};
use crate::server::{Activity, Client, Clients, Unblock};

pub fn describe_own_client(call: &mut Call<'_>) -> CommandResult {
    call.reply
        .write_text(&describe_client(&call.session.client, &call.server.clients));
    Ok(())
}

pub fn list_clients(call: &mut Call<'_>) -> CommandResult {
    let mut args = call.get_args();
    let clients = &call.server.clients;
    let listed_clients = if args.len() == 2 && args.take_keyword("TYPE") {
        if is_normal_type(args.take_required()?)? {
            clients.list_all()
        } else {
            Vec::new()
        }
    } else if args.len() >= 2 && args.take_keyword("ID") {
        find_listed_clients(args, clients)?
    } else {
        args.expect_end()?;
        clients.list_all()
    };
    call.reply.write_text(
        &listed_clients
            .iter()
            .map(|client| describe_client(client, clients))
            .collect::<String>(),
    );
    Ok(())
}

/// Each client is returned once, so that repeating an ID cannot multiply the reply.
fn find_listed_clients(mut ids: Args<'_>, clients: &Clients) -> CommandResult<Vec<Arc<Client>>> {
    let mut found_ids = HashSet::new();
    let mut found = Vec::new();
    while !ids.is_empty() {
        let client = clients.get(ids.take_clamped("Invalid client ID")?);
        found.extend(client.filter(|client| found_ids.insert(client.id)));
    }
    Ok(found)
}

fn describe_client(client: &Client, clients: &Clients) -> String {
    let tracker = clients.tracking.get_tracker(client.id);
    let redirect_id = tracker
        .as_ref()
        .map_or(-1, |tracker| i128::from(tracker.get_redirect_id()));
    let activity = client.activity.lock();
    let (command, active_at) = activity
        .last_command
        .unwrap_or(("NULL", client.connect_time));
    let flags = format_flags(&activity, tracker.as_deref());
    let multi = activity.queued_command_count.map_or(-1, usize::cast_signed);
    format!(
        "id={} addr={} laddr={} fd={} name={} age={} idle={} flags={flags} db={} sub=0 psub=0 ssub=0 multi={multi} \
         watch={} cmd={command} user=default redir={redirect_id} resp={} lib-name={} lib-ver={}\n",
        client.id,
        client.origin.peer,
        client.origin.local,
        client.origin.descriptor,
        activity.name.as_deref().unwrap_or_default(),
        client.connect_time.elapsed().as_secs(),
        active_at.elapsed().as_secs(),
        activity.db,
        activity.watched_key_count,
        activity.protocol,
        activity.library,
        activity.library_version,
    )
}

fn format_flags(activity: &Activity, tracker: Option<&Tracker>) -> String {
    let flags = [
        ('x', activity.queued_command_count.is_some()),
        ('b', activity.is_blocked()),
        ('t', tracker.is_some()),
        ('R', tracker.is_some_and(Tracker::is_redirect_broken)),
        (
            'B',
            tracker.is_some_and(|tracker| tracker.options.mode == TrackingMode::Broadcast),
        ),
        ('e', activity.no_evict),
        ('T', activity.no_touch),
    ];
    let letters: String = flags
        .into_iter()
        .filter_map(|(letter, is_set)| is_set.then_some(letter))
        .collect();
    if letters.is_empty() {
        "N".into()
    } else {
        letters
    }
}

/// Every client of Penstock is a normal one.
fn is_normal_type(argument: &[u8]) -> CommandResult<bool> {
    match Keyword::from_argument(argument).as_bytes() {
        b"NORMAL" => Ok(true),
        b"MASTER" | b"REPLICA" | b"SLAVE" | b"PUBSUB" => Ok(false),
        _ => Err(CommandError::from_template(
            "Unknown client type '{}'",
            &[argument],
        )),
    }
}

pub fn kill_clients(call: &mut Call<'_>) -> CommandResult {
    let own_id = call.session.client.id;
    let targets;
    if let [address] = call.get_args().0 {
        targets = KillFilter {
            address: Some(address),
            ..KillFilter::default()
        }
        .find_clients(&call.server.clients);
        require(!targets.is_empty(), "No such client")?;
        call.reply.write_ok();
    } else {
        targets = KillFilter::parse(call.get_args(), own_id)?.find_clients(&call.server.clients);
        call.reply.write_integer(targets.len());
    }
    for client in targets {
        if client.id == own_id {
            call.session.is_quitting = true;
        } else {
            // It leaves the list now, though its own thread closes it a moment later.
            call.server.clients.remove(client.id);
            client.kill();
        }
    }
    Ok(())
}

/// The options of CLIENT KILL. As in Redis, a repeated option replaces the earlier one.
#[derive(Default)]
struct KillFilter<'a> {
    id: Option<u64>,
    skipped_id: Option<u64>,
    address: Option<&'a [u8]>,
    local_address: Option<&'a [u8]>,
    min_age_seconds: u64,
    excludes_normal_clients: bool,
}

impl<'a> KillFilter<'a> {
    fn parse(mut args: Args<'a>, own_id: u64) -> CommandResult<Self> {
        let mut filter = Self {
            skipped_id: Some(own_id),
            ..Self::default()
        };
        while let Some(argument) = args.take_optional() {
            let value = args.take_required()?;
            match (
                Keyword::from_argument(argument).as_bytes(),
                Keyword::from_argument(value).as_bytes(),
            ) {
                (b"ID", _) => {
                    filter.id =
                        Some(Args(&[value]).take_positive("client-id should be greater than 0")?)
                }
                (b"MAXAGE", _) => {
                    let age = Args(&[value])
                        .take_integer_or("maxage is not an integer or out of range")?;
                    require(age > 0, "maxage should be greater than 0")?;
                    filter.min_age_seconds = age.unsigned_abs();
                }
                (b"ADDR", _) => filter.address = Some(value),
                (b"LADDR", _) => filter.local_address = Some(value),
                (b"TYPE", _) => filter.excludes_normal_clients = !is_normal_type(value)?,
                (b"USER", _) if value != DEFAULT_USER => {
                    return Err(CommandError::from_template("No such user '{}'", &[value]));
                }
                (b"USER", _) => {}
                (b"SKIPME", answer @ (b"YES" | b"NO")) => {
                    filter.skipped_id = (answer == b"YES").then_some(own_id)
                }
                _ => return Err(CommandError::invalid_syntax()),
            }
        }
        Ok(filter)
    }

    fn find_clients(&self, clients: &Clients) -> Vec<Arc<Client>> {
        let mut candidates = match self.id {
            _ if self.excludes_normal_clients => Vec::new(),
            Some(id) => Vec::from_iter(clients.get(id)),
            None => clients.list_all(),
        };
        candidates.retain(|client| {
            Some(client.id) != self.skipped_id
                && self
                    .address
                    .is_none_or(|address| client.origin.peer.as_bytes() == address)
                && self
                    .local_address
                    .is_none_or(|address| client.origin.local.as_bytes() == address)
                && client.connect_time.elapsed().as_secs() >= self.min_age_seconds
        });
        candidates
    }
}

pub fn unblock_client(call: &mut Call<'_>) -> CommandResult {
    let (id, reason) = match *call.get_args().0 {
        [id] => (id, &b"TIMEOUT"[..]),
        [id, reason] => (id, reason),
        _ => return Err(call.create_subcommand_error()),
    };
    let unblock_reason = match Keyword::from_argument(reason).as_bytes() {
        b"TIMEOUT" => Unblock::Timeout,
        b"ERROR" => Unblock::Error,
        _ => {
            return Err(CommandError::from_message(
                "CLIENT UNBLOCK reason should be TIMEOUT or ERROR",
            ));
        }
    };
    let id = Args(&[id]).take_clamped(args::NOT_AN_INTEGER)?;
    let client = call.server.clients.get(id);
    call.reply
        .write_integer(client.is_some_and(|client| client.unblock(unblock_reason)));
    Ok(())
}
