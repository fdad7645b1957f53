//! XREAD and XREADGROUP.

use std::ops::Range;
use std::time::Duration;

use penstock_engine::{
    EntryId, Error, GroupFrom, GroupRead, ReadFrom, ReadLimits, ReplySizer, RequestError, Topic,
    Txn,
};
use smallvec::SmallVec;

use super::reply::StreamsSizer;
use crate::commands::args::{Args, Keyword, NOT_AN_INTEGER};
use crate::commands::definition::KeyLocker;
use crate::commands::error::{CommandError, CommandResult, ErrorCode, ErrorReply, require};
use crate::commands::wait::{self, BlockOptions};
use crate::commands::{Call, ids};
use crate::resp::Reply;

#[derive(Default)]
struct ReadRequest<'a> {
    group_and_consumer: Option<(&'a [u8], &'a [u8])>,
    count: Option<u64>,
    max_count: Option<u64>,
    max_size: Option<u64>,
    block: Option<Duration>,
    claim_idle_ms: Option<u64>,
    no_ack: bool,
    names: &'a [&'a [u8]],
    ids: &'a [&'a [u8]],
}

pub fn xread(args: Args<'_>, locker: &mut dyn KeyLocker) -> CommandResult {
    let read = ReadRequest::parse(args, false, locker)?;
    locker.run_locked(read.names, &|call, txn| read_streams(&read, call, txn))
}

fn read_streams(read: &ReadRequest<'_>, call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let sizer = StreamsSizer(call.reply.get_protocol());
    let mut streams = SmallVec::<_, 2>::new();
    for (position, (&name, &id)) in read.names.iter().zip(read.ids).enumerate() {
        let key = call.create_key(name);
        let from = match (id, &call.session.wait) {
            (b"$", Some(wait)) => wait.positions[position],
            (b"$", None) => ReadFrom::After(txn.get_last_id(key)?),
            (b"+", _) => ReadFrom::Last,
            (b">", _) => {
                return Err(CommandError::from_message(
                    "The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.",
                ));
            }
            _ => ReadFrom::After(ids::parse_exact_id(id)?),
        };
        streams.push((key, from));
    }
    let served = txn.read_streams(&streams, read.create_limits(&sizer))?;
    if !served.is_empty() {
        call.reply.write_streams(served, read.names);
        return Ok(());
    }
    let result = read.block_or_reply_null(call, txn, Topic::Entries, None);
    if let Some(wait) = &mut call.session.wait {
        wait.positions = streams.iter().map(|&(_, from)| from).collect();
    }
    result
}

pub fn xreadgroup(args: Args<'_>, locker: &mut dyn KeyLocker) -> CommandResult {
    let read = ReadRequest::parse(args, true, locker)?;
    let (group, consumer) = read
        .group_and_consumer
        .ok_or_else(|| CommandError::from_message("Missing GROUP option for XREADGROUP"))?;
    locker.run_locked(read.names, &|call, txn| {
        read_as_consumer(&read, group, consumer, call, txn)
    })
}

fn read_as_consumer(
    read: &ReadRequest<'_>,
    group: &[u8],
    consumer: &[u8],
    call: &mut Call<'_>,
    txn: &mut Txn<'_>,
) -> CommandResult {
    let describe_missing_group = |name| {
        let template = "No such key '{}' or consumer group '{}' in XREADGROUP with GROUP option";
        CommandError::from(ErrorReply::new(
            ErrorCode::NoGroup,
            template,
            &[name, group],
        ))
    };
    let mut streams = SmallVec::<_, 2>::new();
    for (index, (&name, &id)) in read.names.iter().zip(read.ids).enumerate() {
        let from = parse_group_position(id);
        if from.is_err() {
            // Redis checks each stream's group before its ID.
            for &name in &read.names[..=index] {
                txn.has_group(call.create_key(name), group)?
                    .ok_or_else(|| describe_missing_group(name))?;
            }
        }
        streams.push((call.create_key(name), from?));
    }
    let sizer = StreamsSizer(call.reply.get_protocol());
    let limits = call.limit_to_fair_share(read.create_limits(&sizer));
    let request = GroupRead {
        group,
        consumer,
        claim_idle_ms: read.claim_idle_ms,
        no_ack: read.no_ack,
        limits,
    };
    let delivered = txn
        .read_group(&request, &streams)
        .map_err(|error| match error {
            Error::Refused(RequestError::NoSuchGroup { position }) => {
                describe_missing_group(read.names[position])
            }
            error => error.into(),
        })?;
    // A read of history never blocks, even if its empty rows did not fit under MAXSIZE.
    if !delivered.streams.is_empty() || streams.iter().any(|&(_, from)| from != GroupFrom::New) {
        call.reply.write_streams(delivered.streams, read.names);
        return Ok(());
    }
    let retry_after = delivered
        .retry_at_ms
        .map(|at_ms| Duration::from_millis(at_ms.saturating_sub(txn.now_ms())));
    read.block_or_reply_null(call, txn, Topic::Group(group), retry_after)
}

fn parse_group_position(id: &[u8]) -> CommandResult<GroupFrom> {
    match id {
        b">" => Ok(GroupFrom::New),
        b"$" | b"+" => Err(CommandError::from_template(
            "The {} ID is meaningless in the context of XREADGROUP: you want to read the history of this consumer by \
             specifying a proper ID, or use the > ID to get new messages. The {} ID would just return an empty result set.",
            &[id, id],
        )),
        // Redis spells `>` as the greatest ID, and clients can tell.
        _ => ids::parse_exact_id(id).map(|id| {
            if id == EntryId::MAX {
                GroupFrom::New
            } else {
                GroupFrom::History(id)
            }
        }),
    }
}

impl<'a> ReadRequest<'a> {
    fn parse(mut args: Args<'a>, is_group: bool, locker: &dyn KeyLocker) -> CommandResult<Self> {
        let mut read = Self::default();
        loop {
            match (
                Keyword::from_argument(args.take_required()?).as_bytes(),
                args.len(),
            ) {
                (b"STREAMS", 1..) => break,
                (b"COUNT", 1..) => {
                    read.count = Some(args.take_clamped(NOT_AN_INTEGER)?).filter(|&count| count > 0)
                }
                (b"MAXCOUNT", 1..) => {
                    read.max_count =
                        Some(args.take_at_least(1, "MAXCOUNT must be a positive integer")?)
                }
                (b"MAXSIZE", 1..) => {
                    read.max_size =
                        Some(args.take_at_least(1, "MAXSIZE must be a positive integer")?)
                }
                (b"BLOCK", 1..) => {
                    read.block = Some(wait::parse_timeout(&mut args, locker.get_now_ms())?)
                }
                (name @ b"GROUP", 2..) | (name @ b"CLAIM", 1..) | (name @ b"NOACK", _)
                    if !is_group =>
                {
                    let template =
                        "The {} option is only supported by XREADGROUP. You called XREAD instead.";
                    return Err(CommandError::from_template(template, &[name]));
                }
                (b"GROUP", 2..) => {
                    read.group_and_consumer = Some((args.take_required()?, args.take_required()?))
                }
                (b"CLAIM", 1..) => {
                    let idle_ms =
                        args.take_integer_or("min-idle-time is not an integer or out of range")?;
                    require(idle_ms >= 0, "min-idle-time must be a positive integer")?;
                    read.claim_idle_ms = Some(idle_ms.unsigned_abs());
                }
                (b"NOACK", _) => read.no_ack = true,
                _ => return Err(CommandError::invalid_syntax()),
            }
        }
        let unbalanced = if is_group {
            "Unbalanced 'xreadgroup' list of streams: for each stream key an ID or '>' must be specified."
        } else {
            "Unbalanced 'xread' list of streams: for each stream key an ID, '+', or '$' must be specified."
        };
        require(args.len().is_multiple_of(2), unbalanced)?;
        let fits = read
            .max_count
            .zip(read.count)
            .is_none_or(|(max_count, count)| max_count >= count);
        require(fits, "MAXCOUNT must be greater than or equal to COUNT")?;
        (read.names, read.ids) = args.0.split_at(args.len() / 2);
        Ok(read)
    }

    fn create_limits<'p>(&self, sizer: &'p StreamsSizer) -> ReadLimits<'p> {
        let max_size = self.max_size.map(|bytes| (bytes, sizer as &dyn ReplySizer));
        ReadLimits {
            count: self.count,
            max_count: self.max_count,
            max_size,
        }
    }

    /// Ends a read that found no entries.
    fn block_or_reply_null(
        &self,
        call: &mut Call<'_>,
        txn: &mut Txn<'_>,
        topic: Topic<'_>,
        retry_after: Option<Duration>,
    ) -> CommandResult {
        let Some(timeout) = self.block else {
            call.reply.write_null_array();
            return Ok(());
        };
        let keys: SmallVec<_, 2> = self
            .names
            .iter()
            .map(|name| call.create_key(name))
            .collect();
        let block = BlockOptions {
            timeout,
            retry_after,
            write_timeout_reply: Reply::write_null_array,
        };
        call.block(block, |waker| {
            keys.iter()
                .map(|&key| txn.subscribe(key, topic, waker))
                .collect()
        })
    }
}

/// The indexes of the keys in a request of either command. Empty if the request is malformed.
/// Options are skipped with their values, since a group may be called STREAMS.
pub fn find_key_indexes(arguments: &[&[u8]]) -> Range<usize> {
    let mut at = 1;
    while let Some(argument) = arguments.get(at) {
        at += match Keyword::from_argument(argument).as_bytes() {
            b"STREAMS" if (arguments.len() - at) % 2 == 1 => {
                return at + 1..at + 1 + (arguments.len() - at) / 2;
            }
            b"NOACK" => 1,
            b"COUNT" | b"MAXCOUNT" | b"MAXSIZE" | b"BLOCK" | b"CLAIM" => 2,
            b"GROUP" => 3,
            _ => break,
        };
    }
    0..0
}
