//! SCAN, KEYS, DBSIZE, FLUSHDB and FLUSHALL: commands on whole databases.

use penstock_engine::Txn;

use crate::commands::args::Keyword;
use crate::commands::error::{CommandError, CommandResult, require};
use crate::commands::{Call, glob, ids};
use crate::resp::Reply;

struct Scan<'a> {
    cursor: u64,
    count: usize,
    pattern: &'a [u8],
    kind: Option<&'a [u8]>,
}

impl Scan<'_> {
    /// The next cursor, and the names found.
    fn collect_names(
        &self,
        db: u8,
        txn: &mut Txn<'_>,
        reply: &mut Reply,
    ) -> CommandResult<(u64, Vec<Vec<u8>>)> {
        let mut names = Vec::new();
        let cursor = txn.scan_keys(db, self.cursor, self.count, |name, kind| {
            let is_of_kind = self
                .kind
                .is_none_or(|expected| expected.eq_ignore_ascii_case(kind.get_name().as_bytes()));
            if is_of_kind && glob::is_match(self.pattern, name) && reply.reserve_scratch(name.len())
            {
                names.push(name.to_vec());
            }
        })?;
        Ok((cursor, names))
    }
}

pub fn scan(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let mut args = call.get_args();
    let cursor = ids::parse_number(args.take_required()?)
        .ok_or_else(|| CommandError::from_message("invalid cursor"))?;
    let mut scan = Scan {
        cursor,
        count: 10,
        pattern: b"*",
        kind: None,
    };
    while let Some(argument) = args.take_optional() {
        match Keyword::from_argument(argument).as_bytes() {
            b"COUNT" => scan.count = args.take_at_least(1, "syntax error")? as usize,
            b"MATCH" => scan.pattern = args.take_required()?,
            b"TYPE" => scan.kind = Some(args.take_required()?),
            _ => return Err(CommandError::invalid_syntax()),
        }
    }
    let (cursor, names) = scan.collect_names(call.db, txn, call.reply)?;
    call.reply.begin_array(2);
    call.reply.write_bulk(cursor.to_string());
    call.reply.write_list(names, Reply::write_bulk);
    Ok(())
}

pub fn list_keys(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let scan = Scan {
        cursor: 0,
        count: usize::MAX,
        pattern: call.get_args().take_required()?,
        kind: None,
    };
    let (_, names) = scan.collect_names(call.db, txn, call.reply)?;
    call.reply.write_list(names, Reply::write_bulk);
    Ok(())
}

pub fn dbsize(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    call.reply.write_integer(txn.count_keys(call.db).keys);
    Ok(())
}

pub fn flushdb(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    flush_keys(call, txn, Some(call.db))
}

pub fn flushall(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    flush_keys(call, txn, None)
}

fn flush_keys(call: &mut Call<'_>, txn: &mut Txn<'_>, db: Option<u8>) -> CommandResult {
    require(call.get_args().is_flush_mode(), "syntax error")?;
    txn.flush_keys(db)?;
    call.reply.write_ok();
    Ok(())
}
