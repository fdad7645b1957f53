//! Which keys a server has, and the settings that only Penstock keeps on them.

use std::collections::BTreeSet;

use anyhow::Result;
use penstock_resp::Command;

use super::{Name, ReplyMap, Server, reply};

const SCAN_COUNT: usize = 2000;

impl<Access> Server<Access> {
    /// The keys of the type `kind` whose names match `pattern`.
    pub fn list_keys(&mut self, pattern: &Name, kind: &str) -> Result<BTreeSet<Name>> {
        let mut all_keys = BTreeSet::new();
        self.scan_keys(pattern, Some(kind), |_, keys| {
            all_keys.extend(keys);
            Ok(())
        })?;
        Ok(all_keys)
    }

    /// Calls `visit` with the name and the type of each matching key that is no stream.
    pub fn visit_other_keys(
        &mut self,
        pattern: &Name,
        mut visit: impl FnMut(Name, Name),
    ) -> Result<()> {
        self.scan_keys(pattern, None, |server, keys| {
            let commands: Vec<Command> = keys
                .iter()
                .map(|key| Command::new("TYPE").arg(key))
                .collect();
            let kinds: Vec<Name> = server.read(&commands, |kinds| {
                kinds.into_iter().map(reply::parse_name).collect()
            })?;
            let others = keys
                .into_iter()
                .zip(kinds)
                .filter(|(_, kind)| kind.0 != b"stream" && kind.0 != b"none");
            others.for_each(|(key, kind)| visit(key, kind));
            Ok(())
        })
    }

    /// When a key expires, in Unix milliseconds, if it does.
    pub fn get_expiry_ms(&mut self, key: &Name) -> Result<Option<i64>> {
        Ok(
            Some(self.read_one(Command::new("PEXPIRETIME").arg(key), reply::parse_integer)?)
                .filter(|&ms| ms >= 0),
        )
    }

    pub fn is_retention_suspended(&mut self, key: &Name) -> Result<bool> {
        if !self.capabilities.has_policies {
            return Ok(false);
        }
        let retention = self.read_policies(&[(key, None)])?.pop().flatten();
        Ok(retention
            .map(|mut retention| retention.take_optional_integer("suspended"))
            .transpose()?
            .flatten()
            == Some(1))
    }

    fn scan_keys(
        &mut self,
        pattern: &Name,
        kind: Option<&str>,
        mut visit: impl FnMut(&mut Self, Vec<Name>) -> Result<()>,
    ) -> Result<()> {
        let mut cursor = Name(b"0".into());
        loop {
            let scan = Command::new("SCAN")
                .arg(&cursor)
                .arg("MATCH")
                .arg(pattern)
                .arg("COUNT")
                .arg(SCAN_COUNT)
                .arg(kind.map(|kind| ("TYPE", kind)));
            let (next, keys) = self.read_one(scan, |page| {
                let [next, keys] = reply::parse_tuple(page)?;
                Ok((
                    reply::parse_name(next)?,
                    reply::parse_array_of(keys, reply::parse_name)?,
                ))
            })?;
            visit(self, keys)?;
            if next.0 == b"0" {
                return Ok(());
            }
            cursor = next;
        }
    }

    /// The retention of each `(key, None)`, and the delivery policy of each `(key, Some(group))`.
    pub fn read_policies(
        &mut self,
        subjects: &[(&Name, Option<&Name>)],
    ) -> Result<Vec<Option<ReplyMap>>> {
        let create_command = |&(key, group): &(&Name, Option<&Name>)| match group {
            None => Command::new("XRETAIN").arg(key),
            Some(group) => Command::new("XGROUP").arg("CONFIG").arg(key).arg(group),
        };
        let commands: Vec<Command> = subjects.iter().map(create_command).collect();
        let parse_reply = |value| {
            (!reply::is_missing_error(&value))
                .then(|| ReplyMap::new(value))
                .transpose()
        };
        self.read(&commands, |replies| {
            replies.into_iter().map(parse_reply).collect()
        })
    }
}
