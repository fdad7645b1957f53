//! Entry IDs as clients write them.

use penstock_engine::EntryId;
use smallvec::SmallVec;

use super::error::{CommandError, CommandResult};

/// Redis reads no longer argument as an ID.
const MAX_BYTES: usize = 127;
/// The milliseconds of an ID from the clock, from 2001 to 2286, with their dash.
const PREFIX_BYTES: usize = 14;

pub type Ids = SmallVec<EntryId, 8>;

pub fn create_invalid_id_error() -> CommandError {
    CommandError::from_message("Invalid stream ID specified as stream command argument")
}

/// `ms-seq`, or `ms` alone, which takes `default_seq`.
#[inline]
pub fn parse_id(argument: &[u8], default_seq: u64) -> Option<EntryId> {
    match parse_leading_number(argument).filter(|_| argument.len() <= MAX_BYTES)? {
        (ms, []) => Some(EntryId::new(ms, default_seq)),
        (ms, [b'-', seq @ ..]) => Some(EntryId::new(ms, parse_number(seq)?)),
        _ => None,
    }
}

#[inline]
pub fn parse_exact_id(argument: &[u8]) -> CommandResult<EntryId> {
    parse_id(argument, 0).ok_or_else(create_invalid_id_error)
}

pub fn parse_ids(arguments: &[&[u8]]) -> CommandResult<Ids> {
    let mut ids: Ids = std::iter::repeat_n(EntryId::MIN, arguments.len()).collect();
    // Most IDs of a list begin with the same milliseconds as the one before.
    let mut prefix = None;
    let mut ms = 0;
    for (id, argument) in ids.iter_mut().zip(arguments) {
        *id = match argument.split_first_chunk::<PREFIX_BYTES>() {
            Some((start, seq)) if prefix == Some(start) && argument.len() <= MAX_BYTES => {
                EntryId::new(ms, parse_number(seq).ok_or_else(create_invalid_id_error)?)
            }
            _ => {
                let id = parse_exact_id(argument)?;
                (prefix, ms) = (
                    argument.first_chunk().filter(|start| start.ends_with(b"-")),
                    id.ms,
                );
                id
            }
        };
    }
    Ok(ids)
}

/// Also takes `-` and `+` for the least and the greatest ID.
pub fn parse_id_or_extreme(argument: &[u8], default_seq: u64) -> CommandResult<EntryId> {
    match argument {
        b"-" => Ok(EntryId::MIN),
        b"+" => Ok(EntryId::MAX),
        _ => parse_id(argument, default_seq).ok_or_else(create_invalid_id_error),
    }
}

/// The first ID of a range; after `(`, the one above.
pub fn parse_range_start(argument: &[u8]) -> CommandResult<EntryId> {
    parse_bound(
        argument,
        0,
        EntryId::next,
        "invalid start ID for the interval",
    )
}

/// The last ID of a range; after `(`, the one below.
pub fn parse_range_end(argument: &[u8]) -> CommandResult<EntryId> {
    parse_bound(
        argument,
        u64::MAX,
        EntryId::previous,
        "invalid end ID for the interval",
    )
}

fn parse_bound(
    argument: &[u8],
    default_seq: u64,
    inward: fn(EntryId) -> Option<EntryId>,
    overflow: &str,
) -> CommandResult<EntryId> {
    let Some(excluded) = argument.strip_prefix(b"(") else {
        return parse_id_or_extreme(argument, default_seq);
    };
    inward(parse_id(excluded, default_seq).ok_or_else(create_invalid_id_error)?)
        .ok_or_else(|| CommandError::from_message(overflow))
}

/// A number as C reads it: spaces, a plus sign and zeros may lead.
#[inline]
pub fn parse_number(argument: &[u8]) -> Option<u64> {
    parse_leading_number(argument).and_then(|(value, rest)| rest.is_empty().then_some(value))
}

#[inline(always)]
fn parse_leading_number(argument: &[u8]) -> Option<(u64, &[u8])> {
    let argument = argument.trim_ascii_start();
    let digits = argument.trim_prefix(b"+");
    let mut value = 0u64;
    let mut rest = digits;
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        rest = after;
    }
    match digits.len() - rest.len() {
        0 => None,
        1..20 => Some((value, rest)),
        // Only so many digits can have overflowed.
        count => Some((str::from_utf8(&digits[..count]).ok()?.parse().ok()?, rest)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_reads_the_same_after_any_other() {
        let too_long = format!("1798902168606-{}1", "0".repeat(MAX_BYTES));
        let arguments = [
            "1798902168606-0",
            "1798902168606-17",
            "1798902168607-17",
            "1798902168606",
            "17989021686061-1",
        ];
        let odd = [
            "1798902168606-",
            "1798902168606--1",
            "1798902168606- +1",
            "5-1",
            "0000000000005-2",
            &too_long,
        ];
        let arguments = Vec::from_iter(
            arguments
                .iter()
                .chain(&odd)
                .map(|argument| argument.as_bytes()),
        );
        for pair in arguments
            .iter()
            .flat_map(|&first| arguments.iter().map(move |&second| [first, second]))
        {
            assert_eq!(
                parse_ids(&pair).ok(),
                pair.iter().map(|argument| parse_id(argument, 0)).collect(),
                "{pair:?}"
            );
        }
    }
}
