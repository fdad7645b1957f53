//! The last step for a verified copy. Expiry, retention and delivery policies make the target change a stream by
//! itself, so they wait until now, and are set in one transaction with the removal of the marker.

use anyhow::{Context, Result};
use penstock_engine::EntryId;
use penstock_resp::Command;

use super::mirror::create_xgroup;
use super::pair::Pair;
use super::precondition::format_guard_name;
use super::remote::{Name, PageRequest, ReplyMap, Source, Target};
use super::report::{Note, Report};

const BATCH_STREAMS: usize = 1024;
const DELAY_PAGE_COUNT: usize = 4096;
/// IDMP-DURATION and IDMP-MAXSIZE of a stream without XCFGSET.
const DEFAULT_IDEMPOTENCE: (i64, i64) = (100, 100);

/// What is left to do for a copy that equals its source.
pub struct VerifiedStream {
    key: Name,
    /// Each group, and whether it has pending entries.
    groups: Vec<(Name, bool)>,
    /// The source's IDMP-DURATION and IDMP-MAXSIZE, if the copy has others.
    idempotence: Option<(i64, i64)>,
    remembers_idempotent_ids: bool,
    /// Separate, because a time in the past deletes the key, and so must come last.
    expiry: Option<Box<Command>>,
    length: i64,
}

impl VerifiedStream {
    pub fn new(
        Pair {
            key,
            original,
            copy,
            ..
        }: &Pair,
    ) -> Self {
        let expiry = (original.expires_ms != copy.expires_ms).then(|| match original.expires_ms {
            Some(ms) => Command::new("PEXPIREAT").arg(key).arg(ms).into(),
            None => Command::new("PERSIST").arg(key).into(),
        });
        Self {
            key: (*key).clone(),
            groups: original
                .groups
                .iter()
                .map(|(name, group)| (name.clone(), group.pending_count > 0))
                .collect(),
            idempotence: original
                .idempotence
                .filter(|_| original.idempotence != copy.idempotence),
            remembers_idempotent_ids: original.remembers_idempotent_ids,
            expiry,
            length: original.length,
        }
    }

    /// The stream, then each of its groups.
    fn iter_subjects(&self) -> impl Iterator<Item = (&Name, Option<&Name>)> {
        [None]
            .into_iter()
            .chain(self.groups.iter().map(|(group, _)| Some(group)))
            .map(|group| (&self.key, group))
    }
}

/// A stream's retention or a group's delivery policy.
struct Policy<'a> {
    key: &'a Name,
    setter: Command,
    /// Whether the retention trims nothing, because the stream has lost its last group.
    is_suspended: bool,
    /// Whether `setter` leaves out a back-off.
    omits_backoff: bool,
}

pub fn finish_streams(
    source: &mut Source,
    target: &mut Target,
    marker: &Name,
    all: &[VerifiedStream],
    report: &mut Report,
) -> Result<()> {
    for batch in all.chunks(BATCH_STREAMS) {
        let policies = collect_policies(source, target, batch, report)?;
        let mut remaining_policies = &policies[..];
        for stream in batch {
            let key = &stream.key;
            let policy_count = remaining_policies
                .iter()
                .take_while(|policy| policy.key == key)
                .count();
            let own_policies = remaining_policies
                .split_off(..policy_count)
                .unwrap_or_default();
            copy_delays(source, target, stream, report)?;
            target.write(key, Command::new("MULTI"))?;
            // The marker is a group. If it is the last, destroying it suspends the retention that is set by then.
            let (suspended, active): (Vec<_>, Vec<_>) =
                own_policies.iter().partition(|policy| policy.is_suspended);
            suspended
                .iter()
                .try_for_each(|policy| target.write(key, &policy.setter))?;
            target.write(
                key,
                create_xgroup("DESTROY", key, &format_guard_name(marker)),
            )?;
            target.write(key, create_xgroup("DESTROY", key, marker))?;
            active
                .iter()
                .try_for_each(|policy| target.write(key, &policy.setter))?;
            copy_idempotence(target, stream, report)?;
            stream
                .expiry
                .iter()
                .try_for_each(|expiry| target.write(key, &**expiry))?;
            target.write(key, Command::new("EXEC"))?;
            report.count_stream(stream.length);
        }
    }
    target.flush()
}

fn copy_idempotence(
    target: &mut Target,
    stream: &VerifiedStream,
    report: &mut Report,
) -> Result<()> {
    let key = &stream.key;
    if stream.remembers_idempotent_ids {
        report.add_note(Note::IdempotentIds, key);
    }
    match stream.idempotence {
        Some((duration, size)) if target.capabilities.has_xcfgset => {
            target.write(
                key,
                Command::new("XCFGSET")
                    .arg(key)
                    .arg("IDMP-DURATION")
                    .arg(duration)
                    .arg("IDMP-MAXSIZE")
                    .arg(size),
            )?;
        }
        Some(settings) if settings != DEFAULT_IDEMPOTENCE => {
            report.add_note(Note::IdempotenceSettings, key)
        }
        _ => {}
    }
    Ok(())
}

/// Makes the released entries that wait on the source wait as long on the target.
fn copy_delays(
    source: &mut Source,
    target: &mut Target,
    stream: &VerifiedStream,
    report: &mut Report,
) -> Result<()> {
    let key = &stream.key;
    let source_has_delays = source.capabilities.has_delays;
    for (group, _) in stream
        .groups
        .iter()
        .filter(|(_, has_pending)| source_has_delays && *has_pending)
    {
        let mut next_id = Some(EntryId::MIN);
        while let Some(start) = next_id {
            let page = source.read_delays(
                key,
                group,
                PageRequest {
                    start,
                    end: EntryId::MAX,
                    count: DELAY_PAGE_COUNT,
                },
            )?;
            next_id = page
                .get(DELAY_PAGE_COUNT - 1)
                .and_then(|(id, ..)| id.next());
            for (id, delay_ms, deliveries) in
                page.into_iter().filter(|&(_, delay_ms, _)| delay_ms > 0)
            {
                if !target.capabilities.has_delays {
                    report.add_note(Note::Delays, key);
                    return Ok(());
                }
                let release = Command::new("XNACK")
                    .arg(key)
                    .arg(group)
                    .arg("FAIL")
                    .arg("IDS")
                    .arg(1)
                    .arg(id.to_string());
                target.write(
                    key,
                    release
                        .arg("RETRYCOUNT")
                        .arg(deliveries)
                        .arg("FORCE")
                        .arg("DELAY")
                        .arg(delay_ms),
                )?;
            }
        }
    }
    Ok(())
}

/// The source's policies, in the order of `batch`, except where the target has a different one of its own.
fn collect_policies<'a>(
    source: &mut Source,
    target: &mut Target,
    batch: &'a [VerifiedStream],
    report: &mut Report,
) -> Result<Vec<Policy<'a>>> {
    if !source.capabilities.has_policies {
        return Ok(Vec::new());
    }
    let has_backoff = target.capabilities.has_delays;
    let subjects: Vec<_> = batch
        .iter()
        .flat_map(VerifiedStream::iter_subjects)
        .collect();
    let mut policy_subjects = Vec::new();
    let mut source_policies = Vec::new();
    for (&(key, group), record) in subjects.iter().zip(source.read_policies(&subjects)?) {
        let record = record.with_context(|| {
            format!("the copy is unfinished, since the source has just changed {key}")
        })?;
        match parse_policy(key, group, record, has_backoff)? {
            Some(_) if !target.capabilities.has_policies => report.add_note(Note::Policies, key),
            Some(policy) => {
                policy_subjects.push((key, group));
                source_policies.push(policy);
            }
            None => {}
        }
    }
    let target_records = target.read_policies(&policy_subjects)?;
    let mut policies = Vec::new();
    for ((&(key, group), policy), record) in policy_subjects
        .iter()
        .zip(source_policies)
        .zip(target_records)
    {
        if policy.omits_backoff {
            report.add_note(Note::Delays, key);
        }
        match record
            .map(|record| parse_policy(key, group, record, has_backoff))
            .transpose()?
            .flatten()
        {
            Some(own) if own.setter != policy.setter => {
                report.add_note(Note::OwnPolicies, key);
            }
            _ => policies.push(policy),
        }
    }
    Ok(policies)
}

/// Parses the reply to XRETAIN or XGROUP CONFIG, unless it has no policy. `has_backoff` is a capability of the target.
fn parse_policy<'a>(
    key: &'a Name,
    group: Option<&Name>,
    mut record: ReplyMap,
    has_backoff: bool,
) -> Result<Option<Policy<'a>>> {
    let mut setter = group.map_or_else(
        || Command::new("XRETAIN").arg(key),
        |group| create_xgroup("CONFIG", key, group),
    );
    let bare_setter = setter.clone();
    for limit in ["maxage", "maxbytes", "maxlen"] {
        setter.push(
            record
                .take_optional_integer(limit)?
                .map(|value| (limit, value)),
        );
    }
    setter.push((record.take_optional_integer("force")? == Some(1)).then_some("force"));
    for setting in ["redeliver", "maxdeliveries"] {
        setter.push(
            record
                .take_optional_integer(setting)?
                .filter(|&value| value > 0)
                .map(|value| (setting, value)),
        );
    }
    setter.push(
        record
            .take_optional_name("deadletter")?
            .map(|stream| ("deadletter", stream)),
    );
    let min_backoff_ms = record
        .take_optional_integer("backoff-min")?
        .filter(|&ms| ms > 0);
    let backoff = min_backoff_ms.zip(record.take_optional_integer("backoff-max")?);
    setter.push(
        backoff
            .filter(|_| has_backoff)
            .map(|(min_ms, max_ms)| ("backoff", min_ms, max_ms)),
    );
    let omits_backoff = backoff.is_some() && !has_backoff;
    let is_suspended = record.take_optional_integer("suspended")? == Some(1);
    let is_set = setter != bare_setter || omits_backoff;
    Ok(is_set.then_some(Policy {
        key,
        setter,
        is_suspended,
        omits_backoff,
    }))
}
