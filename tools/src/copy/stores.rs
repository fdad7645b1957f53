//! Message stores, between two Penstocks. Each is copied in full, once the streams are up to date.
//!
//! An unfinished copy is a store that is being restored: it takes no writes, and its timers are paused. Its marker is
//! the marker of the run and the ID of the source's key, which tells a later state of that store from a replacement.

use anyhow::Result;
use penstock_resp::Command;

use super::job::{Job, StoreStatus};
use super::precondition::Conflict;
use super::remote::{Name, STORE_TYPE, StoreDigest, StoreKeyState, StoreSummary};
use super::report::Note;

impl Job {
    pub(super) fn carries_stores(&self) -> bool {
        self.source.capabilities.has_store_dumps && self.target.capabilities.has_store_dumps
    }

    pub(super) fn count_refused_stores(&self) -> usize {
        self.stores
            .values()
            .filter(|status| matches!(status, StoreStatus::Refused))
            .count()
    }

    /// Copies and verifies each matching store that has changed since the last call.
    pub(super) fn update_stores(&mut self) -> Result<()> {
        if !self.carries_stores() {
            return Ok(());
        }
        self.report.begin_phase("copying message stores");
        let mut keys = self.source.list_keys(&self.pattern, STORE_TYPE)?;
        keys.extend(self.target.list_keys(&self.pattern, STORE_TYPE)?);
        keys.extend(self.stores.keys().cloned());
        for key in keys {
            if !matches!(self.stores.get(&key), Some(StoreStatus::Refused)) {
                match self.update_store(&key)? {
                    Some(status) => self.stores.insert(key, status),
                    None => self.stores.remove(&key),
                };
            }
        }
        self.target.flush()
    }

    /// Whether the source still has exactly the stores that were verified, as they were then.
    pub(super) fn are_stores_unchanged(&mut self) -> Result<bool> {
        if !self.carries_stores() {
            return Ok(true);
        }
        for (key, status) in &self.stores {
            match (status, self.source.get_store(key)?) {
                (StoreStatus::Refused, _) => {}
                (StoreStatus::Verified { revision, .. }, StoreKeyState::Store(store))
                    if store.revision == *revision => {}
                _ => return Ok(false),
            }
        }
        Ok(self
            .source
            .list_keys(&self.pattern, STORE_TYPE)?
            .iter()
            .all(|key| self.stores.contains_key(key)))
    }

    /// Puts the target's versions above all that the source has issued, also for groups and locks that are gone.
    pub(super) fn raise_version_counter(&mut self) -> Result<()> {
        if !self.carries_stores() {
            return Ok(());
        }
        // An empty restore leaves no key. The name is one that no client uses.
        let key = &self.marker;
        let last_version = self.source.get_last_version(key)?;
        if last_version > self.target.get_last_version(key)? {
            let begin = create_restore(key, "BEGIN").arg(key).arg(last_version);
            for command in [
                Command::new("MULTI"),
                begin,
                create_restore(key, "END"),
                Command::new("EXEC"),
            ] {
                self.target.write(key, &command)?;
            }
        }
        self.target.flush()
    }

    /// Starts the timers of the verified copies.
    pub(super) fn finish_stores(&mut self) -> Result<()> {
        for (key, status) in self.stores.clone() {
            let StoreStatus::Verified {
                has_timers,
                is_finished,
                ..
            } = status
            else {
                continue;
            };
            if !is_finished && self.count_refused_streams() > 0 {
                let status =
                    self.refuse_store(&key, format!("{REFUSED_STREAM}; its copy stays unfinished"));
                self.stores.insert(key, status);
                continue;
            }
            if !is_finished {
                // The expiry comes last, because a time in the past deletes the key.
                let expiry = self
                    .source
                    .get_expiry_ms(&key)?
                    .map(|ms| Command::new("PEXPIREAT").arg(&key).arg(ms));
                for command in [Command::new("MULTI"), create_restore(&key, "END")]
                    .into_iter()
                    .chain(expiry)
                    .chain([Command::new("EXEC")])
                {
                    self.target.write(&key, &command)?;
                }
            }
            if has_timers {
                self.report.add_note(Note::ReleasedTwice, &key);
            }
            self.report.count_store();
        }
        self.target.flush()
    }

    /// Returns `None` if neither the source has the store, nor the target an unfinished copy of it.
    fn update_store(&mut self, key: &Name) -> Result<Option<StoreStatus>> {
        let original = if let StoreKeyState::Store(original) = self.source.get_store(key)? {
            Some(original)
        } else {
            None
        };
        let copy = self.target.get_store(key)?;
        let marker_prefix = [&self.marker.0[..], b"#"].concat();
        let copy_marker = if let StoreKeyState::Store(copy) = &copy {
            copy.marker.as_ref()
        } else {
            None
        };
        let is_own_copy = copy_marker.is_some_and(|marker| marker.0.starts_with(&marker_prefix));
        let Some(original) = original else {
            if is_own_copy && !self.options.delete {
                return Ok(Some(
                    self.refuse_store(key, describe_kept_store("no longer has it")),
                ));
            } else if is_own_copy {
                self.target.write(key, Command::new("UNLINK").arg(key))?;
            }
            return Ok(None);
        };
        if let Some(&status @ StoreStatus::Verified { revision, .. }) = self.stores.get(key)
            && revision == original.revision
        {
            return Ok(Some(status));
        }

        let marker = Name([marker_prefix, original.revision.id.to_string().into_bytes()].concat());
        let conflict = match (&original.marker, &copy, copy_marker) {
            (Some(other), ..) => {
                format!("on the source it is itself an unfinished copy, marked {other}")
            }
            (_, StoreKeyState::OtherType, _) => "the target has a key of another type".into(),
            (_, StoreKeyState::Store(copy), None) => {
                return self.compare_finished_store(key, &original, copy).map(Some);
            }
            (_, _, Some(other)) if !is_own_copy => {
                format!("the target has an unfinished copy from another address, marked {other}")
            }
            (_, _, Some(other)) if *other != marker && !self.options.delete => {
                describe_kept_store("has replaced it")
            }
            _ if self.count_refused_streams() > 0 => REFUSED_STREAM.into(),
            _ => {
                return self
                    .copy_store(key, &original, &marker, is_own_copy)
                    .map(Some);
            }
        };
        Ok(Some(self.refuse_store(key, conflict)))
    }

    fn copy_store(
        &mut self,
        key: &Name,
        original: &StoreSummary,
        marker: &Name,
        replaces: bool,
    ) -> Result<StoreStatus> {
        if replaces {
            self.target.write(key, Command::new("UNLINK").arg(key))?;
        }
        self.target.write(
            key,
            create_restore(key, "BEGIN")
                .arg(marker)
                .arg(original.last_version),
        )?;
        // No item is sent unless the store is this run's.
        self.target.flush()?;
        let restore_item = |item: &[u8]| {
            self.report.add_progress(1);
            self.target
                .write(key, create_restore(key, "ITEM").arg(item))
        };
        let Some(digest) = self.source.read_store(key, original, restore_item)? else {
            return Ok(StoreStatus::Behind);
        };
        let copy_digest = match self.target.get_store(key)? {
            StoreKeyState::Store(copy) => self.target.read_store(key, &copy, |_| Ok(()))?,
            _ => None,
        };
        Ok(self.check_digests(key, original, [Some(digest), copy_digest], false))
    }

    fn compare_finished_store(
        &mut self,
        key: &Name,
        original: &StoreSummary,
        copy: &StoreSummary,
    ) -> Result<StoreStatus> {
        let digests = [
            self.source.read_store(key, original, |_| Ok(()))?,
            self.target.read_store(key, copy, |_| Ok(()))?,
        ];
        if self.source.get_expiry_ms(key)? != self.target.get_expiry_ms(key)? {
            return Ok(self.refuse_store(key, "it has another expiry on the target".into()));
        }
        Ok(self.check_digests(key, original, digests, true))
    }

    /// `digests` are those of the source and of the target.
    fn check_digests(
        &mut self,
        key: &Name,
        original: &StoreSummary,
        digests: [Option<StoreDigest>; 2],
        is_finished: bool,
    ) -> StoreStatus {
        match digests {
            [None, _] => StoreStatus::Behind,
            [source, target] if source == target => StoreStatus::Verified {
                revision: original.revision,
                has_timers: original.has_timers,
                is_finished,
            },
            _ => self.refuse_store(key, "the target has a different message store".into()),
        }
    }

    fn refuse_store(&self, key: &Name, conflict: Conflict) -> StoreStatus {
        self.report
            .print_line(format_args!("{key} is not copied: {conflict}"));
        StoreStatus::Refused
    }
}

const REFUSED_STREAM: &str = "it may release its messages into a stream that is not copied";

fn describe_kept_store(event: &str) -> Conflict {
    format!(
        "the source {event}, so the target keeps what may be the only copy, or a part of it; \
         to use that, run MG.RESTORE with END on it, and to discard it, pass --delete"
    )
}

fn create_restore(key: &Name, step: &str) -> Command {
    Command::new("MG.RESTORE").arg(key).arg(step)
}
