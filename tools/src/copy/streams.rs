//! The streams of a run: bringing each up to date, verifying it, and deciding whether its copy may be deleted.
//!
//! A trim, XDEL, XACK or XGROUP DESTROY names its stream, so it is carried. A stream that vanishes or starts again may
//! have been flushed, evicted or lost, and its copy may be the only one. That is deleted only with `--delete`.

use anyhow::Result;
use penstock_engine::EntryId;
use penstock_resp::Command;

use super::finish::VerifiedStream;
use super::job::{Job, StreamStatus};
use super::mirror::{create_xgroup, mirror_stream};
use super::page_sizer::PageSizer;
use super::pair::Pair;
use super::precondition::{self, Conflict, GroupPositionsHash};
use super::remote::{KeyState, Name, Snapshot, is_replaced};
use super::verify;

/// After the first failure a copy is brought up to date; after the second it may be made again.
const MAX_VERIFY_ROUNDS: usize = 3;

enum VerifyOutcome {
    Equal(VerifiedStream),
    Behind,
    Refused,
}

/// The snapshots of one key. The marker is taken out of the copy's groups.
struct KeySnapshots<'a> {
    key: &'a Name,
    original: Option<Snapshot>,
    copy: KeyState,
    /// The position of the marker, if the copy has it.
    high_watermark: Option<EntryId>,
}

impl Job {
    /// Brings every matching stream up to date, and the copies in `known_keys`.
    pub(super) fn update_streams(
        &mut self,
        known_keys: impl IntoIterator<Item = Name>,
    ) -> Result<()> {
        let mut keys = self.source.list_keys(&self.pattern, "stream")?;
        keys.extend(self.streams.keys().cloned().chain(known_keys));
        self.visit_snapshots(&Vec::from_iter(keys), Self::update_stream)
    }

    /// Whether the source still has exactly the streams that were copied, as they were then.
    pub(super) fn are_streams_unchanged(&mut self) -> Result<bool> {
        let has_new_key = self
            .source
            .list_keys(&self.pattern, "stream")?
            .iter()
            .any(|key| !self.streams.contains_key(key));
        let mut is_unchanged = !has_new_key;
        self.visit_snapshots(
            &Vec::from_iter(self.streams.keys().cloned()),
            |job, snapshots| {
                if let StreamStatus::Mirrored { fingerprint, .. } = job.streams[snapshots.key] {
                    is_unchanged &= snapshots
                        .original
                        .is_some_and(|original| original.compute_fingerprint() == fingerprint);
                }
                Ok(())
            },
        )?;
        Ok(is_unchanged)
    }

    pub(super) fn count_refused_streams(&self) -> usize {
        self.streams
            .values()
            .filter(|status| matches!(status, StreamStatus::Refused))
            .count()
    }

    /// Visits the keys with their snapshots, which are read in batches.
    fn visit_snapshots(
        &mut self,
        keys: &[Name],
        mut visit: impl FnMut(&mut Self, KeySnapshots) -> Result<()>,
    ) -> Result<()> {
        let mut page_sizer = PageSizer::for_unknown_size();
        let mut visited_count = 0;
        while visited_count < keys.len() {
            self.report.set_stream_progress(visited_count, keys.len());
            let batch =
                &keys[visited_count..keys.len().min(visited_count + page_sizer.get_count())];
            let copies = self.target.read_snapshots(batch)?;
            let originals = self.source.read_snapshots(batch)?;
            page_sizer.record_page_bytes(
                originals
                    .iter()
                    .chain(&copies)
                    .map(KeyState::estimate_bytes)
                    .sum(),
            );
            for ((key, original), mut copy) in batch.iter().zip(originals).zip(copies) {
                let original = if let KeyState::Stream(original) = original {
                    Some(original)
                } else {
                    None
                };
                let mut marker = None;
                if let KeyState::Stream(copy) = &mut copy {
                    copy.groups
                        .remove(&precondition::format_guard_name(&self.marker));
                    marker = copy.groups.remove(&self.marker);
                }
                visit(
                    self,
                    KeySnapshots {
                        key,
                        original,
                        copy,
                        high_watermark: marker.map(|marker| marker.position),
                    },
                )?;
            }
            visited_count += batch.len();
        }
        self.report.set_stream_progress(visited_count, keys.len());
        self.target.flush()
    }

    /// Brings one key up to date, unless there is a conflict.
    fn update_stream(&mut self, mut snapshots: KeySnapshots) -> Result<()> {
        let key = snapshots.key;
        let status = self.streams.get(key).copied();
        let is_in_scope = snapshots.original.is_some() || snapshots.high_watermark.is_some();
        if !is_in_scope {
            self.streams.remove(key);
            return Ok(());
        }
        // A refusal holds until the key is deleted on the target.
        if matches!(status, Some(StreamStatus::Refused))
            && !matches!(snapshots.copy, KeyState::Missing)
        {
            return Ok(());
        }
        let is_obsolete = snapshots.high_watermark.is_some() && is_obsolete(&snapshots, status);
        let conflict = match self.find_conflict(&snapshots, status)? {
            None if is_obsolete => self.find_deletion_conflict(&snapshots, status)?,
            conflict => conflict,
        };
        if let Some(conflict) = conflict {
            self.refuse_stream(key, conflict);
            return Ok(());
        }

        if is_obsolete {
            self.target.write(key, Command::new("UNLINK").arg(key))?;
            snapshots.copy = KeyState::Missing;
            snapshots.high_watermark = None;
        }
        let Some(original) = snapshots.original else {
            self.streams.remove(key);
            return Ok(());
        };
        if snapshots.high_watermark.is_none()
            && matches!(&snapshots.copy, KeyState::Stream(copy) if copy.groups.is_empty())
            && self.target.is_retention_suspended(key)?
        {
            self.target.write(
                key,
                create_xgroup(
                    "CREATE",
                    key,
                    &precondition::format_guard_name(&self.marker),
                )
                .arg(0),
            )?;
        }
        let copy = if let KeyState::Stream(copy) = snapshots.copy {
            copy
        } else {
            Snapshot::default()
        };
        let mut pair = Pair::new(
            key,
            (&mut self.source, &original),
            (&mut self.target, &copy),
        );
        mirror_stream(
            &mut pair,
            &self.marker,
            snapshots.high_watermark,
            &mut self.report,
        )?;
        let status = StreamStatus::Mirrored {
            fingerprint: original.compute_fingerprint(),
            positions: GroupPositionsHash::from_snapshot(&original),
            expires_ms: original.expires_ms,
            needs_rebuild: false,
        };
        self.streams.insert(key.clone(), status);
        Ok(())
    }

    fn find_conflict(
        &mut self,
        snapshots: &KeySnapshots,
        status: Option<StreamStatus>,
    ) -> Result<Option<Conflict>> {
        let empty_snapshot = Snapshot::default();
        let original = snapshots.original.as_ref().unwrap_or(&empty_snapshot);
        if let Some(marker) = precondition::find_marker(original) {
            return Ok(Some(format!(
                "on the source it is itself an unfinished copy, marked {marker}"
            )));
        }
        let copy = match &snapshots.copy {
            KeyState::Missing => return Ok(None),
            KeyState::OtherType => return Ok(Some("the target has a key of another type".into())),
            KeyState::Stream(copy) => copy,
        };
        let mut pair = Pair::new(
            snapshots.key,
            (&mut self.source, original),
            (&mut self.target, copy),
        );
        let previous_positions = if let Some(StreamStatus::Mirrored { positions, .. }) = status {
            Some(positions)
        } else {
            None
        };
        match snapshots.high_watermark {
            Some(high_watermark) => Ok(precondition::find_resume_conflict(
                &pair,
                high_watermark,
                previous_positions,
                self.options.delete,
            )),
            None => precondition::find_takeover_conflict(&mut pair),
        }
    }

    /// For a marked copy that cannot be brought up to date in place.
    fn find_deletion_conflict(
        &mut self,
        snapshots: &KeySnapshots,
        status: Option<StreamStatus>,
    ) -> Result<Option<Conflict>> {
        let KeyState::Stream(copy) = &snapshots.copy else {
            return Ok(None);
        };
        if self.options.delete {
            return Ok(None);
        }
        if let Some(StreamStatus::Mirrored {
            expires_ms: Some(expires_ms),
            ..
        }) = status
            && expires_ms <= self.source.read_time_ms()?
        {
            return Ok(None);
        }
        let event = match &snapshots.original {
            None => "no longer has it",
            Some(original) => {
                let mut pair = Pair::new(
                    snapshots.key,
                    (&mut self.source, original),
                    (&mut self.target, copy),
                );
                if !is_replaced(original, copy) && !precondition::has_unequal_entry(&mut pair)? {
                    return Ok(None);
                }
                "has replaced it"
            }
        };
        Ok(Some(format!(
            "the source {event}, so the target keeps what may be the only copy; \
             to use that, destroy the groups that start with {}, and to discard it, pass --delete",
            self.marker
        )))
    }

    /// Returns `None` if a source keeps changing.
    pub(super) fn verify_streams(&mut self) -> Result<Option<Vec<VerifiedStream>>> {
        let mut verified = Vec::new();
        let mut unverified_keys: Vec<Name> = self.streams.keys().cloned().collect();
        for round in 1..=MAX_VERIFY_ROUNDS {
            self.report.begin_phase("verifying");
            let mut failed = Vec::new();
            self.visit_snapshots(&unverified_keys, |job, snapshots| {
                let key = snapshots.key;
                match job.verify_stream(snapshots, round)? {
                    VerifyOutcome::Equal(stream) => verified.push(stream),
                    VerifyOutcome::Behind => failed.push(key.clone()),
                    VerifyOutcome::Refused => {}
                }
                Ok(())
            })?;
            unverified_keys = failed;
            if round < MAX_VERIFY_ROUNDS {
                self.report.begin_phase("catching up");
                self.visit_snapshots(&unverified_keys, Self::update_stream)?;
            }
        }
        Ok(unverified_keys.is_empty().then_some(verified))
    }

    fn verify_stream(
        &mut self,
        KeySnapshots {
            key,
            original,
            copy,
            ..
        }: KeySnapshots,
        round: usize,
    ) -> Result<VerifyOutcome> {
        let Some(StreamStatus::Mirrored {
            fingerprint,
            needs_rebuild,
            ..
        }) = self.streams.get_mut(key)
        else {
            return Ok(VerifyOutcome::Refused);
        };
        let (Some(original), KeyState::Stream(copy)) = (original, copy) else {
            return Ok(VerifyOutcome::Behind);
        };
        let mut pair = Pair::new(
            key,
            (&mut self.source, &original),
            (&mut self.target, &copy),
        );
        let Some(difference) = verify::find_difference(&mut pair, &self.report)? else {
            return Ok(VerifyOutcome::Equal(VerifiedStream::new(&pair)));
        };
        // A fresh snapshot: the source may have changed only while its entries were read.
        let now = self.source.read_snapshots(std::slice::from_ref(key))?;
        let is_quiescent = matches!(&now[..], [KeyState::Stream(now)] if now.compute_fingerprint() == *fingerprint);
        *needs_rebuild = is_quiescent && round > 1;
        if round == MAX_VERIFY_ROUNDS && is_quiescent {
            self.refuse_stream(key, format!("its copy differs in {difference}"));
            return Ok(VerifyOutcome::Refused);
        } else if round == MAX_VERIFY_ROUNDS {
            self.report.print_line(format_args!(
                "{key} is still in use: its copy differs in {difference}"
            ));
        }
        Ok(VerifyOutcome::Behind)
    }

    fn refuse_stream(&mut self, key: &Name, conflict: Conflict) {
        self.report
            .print_line(format_args!("{key} is not copied: {conflict}"));
        self.streams.insert(key.clone(), StreamStatus::Refused);
    }
}

/// Whether the copy has to be deleted to match the source.
fn is_obsolete(snapshots: &KeySnapshots, status: Option<StreamStatus>) -> bool {
    let KeyState::Stream(copy) = &snapshots.copy else {
        return false;
    };
    matches!(
        status,
        Some(StreamStatus::Mirrored {
            needs_rebuild: true,
            ..
        })
    ) || snapshots
        .original
        .as_ref()
        .is_none_or(|original| is_replaced(original, copy))
}
