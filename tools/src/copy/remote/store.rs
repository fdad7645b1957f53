//! A message store, read by MG.DUMP.

use anyhow::Result;
use penstock_resp::{Command, Value};
use xxhash_rust::xxh3::xxh3_128;

use super::{Name, ReplyMap, Server, reply};

/// The reply to TYPE.
pub const STORE_TYPE: &str = "msgstore";

/// The value that a server has under a key.
pub enum StoreKeyState {
    Missing,
    OtherType,
    Store(StoreSummary),
}

/// Two reads over one connection that give the same revision have seen the same contents.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Revision {
    /// Differs for a store that was deleted and created again.
    pub id: i64,
    change_count: i64,
}

pub struct StoreSummary {
    pub revision: Revision,
    /// The greatest version that the server has issued.
    pub last_version: i64,
    pub has_timers: bool,
    /// The marker of its restore, if it is an unfinished copy.
    pub marker: Option<Name>,
    cursor: Option<Name>,
}

/// The sum of the hashes of a store's items, which does not depend on their order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StoreDigest(u128);

impl<Access> Server<Access> {
    pub fn get_store(&mut self, key: &Name) -> Result<StoreKeyState> {
        Ok(self.read_store_page(key, None)?.0)
    }

    /// The greatest version that the server has issued. `key` must not be a stream.
    pub fn get_last_version(&mut self, key: &Name) -> Result<i64> {
        self.read_one(Command::new("MG.DUMP").arg(key), |page| {
            reply::parse_integer(ReplyMap::new(page)?.take("last-version")?)
        })
    }

    /// Calls `visit` with each item of a store. Returns `None` once the store differs from `summary`.
    pub fn read_store(
        &mut self,
        key: &Name,
        summary: &StoreSummary,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Option<StoreDigest>> {
        let mut sum = 0_u128;
        let mut next_cursor = summary.cursor.clone();
        while let Some(cursor) = next_cursor {
            let (StoreKeyState::Store(page), items) = self.read_store_page(key, Some(&cursor))?
            else {
                return Ok(None);
            };
            if page.revision != summary.revision {
                return Ok(None);
            }
            for item in items {
                sum = sum.wrapping_add(xxh3_128(&item));
                visit(&item)?;
            }
            next_cursor = page.cursor;
        }
        Ok(Some(StoreDigest(sum)))
    }

    fn read_store_page(
        &mut self,
        key: &Name,
        cursor: Option<&Name>,
    ) -> Result<(StoreKeyState, Vec<Vec<u8>>)> {
        self.read_one(Command::new("MG.DUMP").arg(key).arg(cursor), parse_page)
    }
}

fn parse_page(page: Value) -> Result<(StoreKeyState, Vec<Vec<u8>>)> {
    if reply::is_missing_error(&page) {
        return Ok((StoreKeyState::OtherType, Vec::new()));
    }
    let mut page = ReplyMap::new(page)?;
    let Some(id) = page.take_optional_integer("id")? else {
        return Ok((StoreKeyState::Missing, Vec::new()));
    };
    let summary = StoreSummary {
        revision: Revision {
            id,
            change_count: reply::parse_integer(page.take("changes")?)?,
        },
        last_version: reply::parse_integer(page.take("last-version")?)?,
        has_timers: reply::parse_integer(page.take("timers")?)? > 0,
        marker: page.take_optional_name("marker")?,
        cursor: page.take_optional_name("cursor")?,
    };
    Ok((
        StoreKeyState::Store(summary),
        reply::parse_array_of(page.take("items")?, reply::parse_bytes)?,
    ))
}
