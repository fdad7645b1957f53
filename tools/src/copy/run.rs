//! One run: passes over the keys until the cut-over, verification, and the finish.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::finish::{VerifiedStream, finish_streams};
use super::job::Job;
use super::remote::STORE_TYPE;
use super::report::Note;

const PASS_INTERVAL: Duration = Duration::from_millis(100);
/// How often a run verifies all keys before it fails because the source changes.
const MAX_ATTEMPTS: usize = 3;

impl Job {
    /// Copies, and keeps the copies up to date until `stop_requested`, if given, is set. Returns the summary line.
    pub fn run(mut self, stop_requested: Option<&AtomicBool>) -> Result<String> {
        self.report.begin_phase("copying");
        self.report_other_databases()?;
        self.note_other_types()?;
        self.report.print_notes();
        let target_streams = self.target.list_keys(&self.pattern, "stream")?;
        // If the source has lost all its keys, no copy is deleted, even with --delete.
        if !self.has_matching_key()? {
            ensure!(
                stop_requested.is_some() && (!self.options.delete || target_streams.is_empty()),
                self.describe_no_match()
            );
        }
        self.update_streams(target_streams)?;
        if let Some(stop_requested) = stop_requested {
            self.follow_source(stop_requested)?;
        }
        let verified = self.verify_quiescent_source()?;
        self.source.check_replication()?;
        if !self.options.allow_partial && !self.report.has_omissions() {
            self.note_other_types()?;
        }

        self.raise_version_counter()?;
        finish_streams(
            &mut self.source,
            &mut self.target,
            &self.marker,
            &verified,
            &mut self.report,
        )?;
        // Last, because their timers add to the streams.
        self.finish_stores()?;
        self.report.print_notes();
        self.summarize_run()
    }

    fn report_other_databases(&mut self) -> Result<()> {
        let databases = self.source.list_other_databases()?;
        if !databases.is_empty() {
            let databases = databases.join(", ");
            self.report.print_line(format_args!(
                "note: a run copies one database, and the source also has keys in: {databases}"
            ));
        }
        Ok(())
    }

    fn note_other_types(&mut self) -> Result<()> {
        let carries_stores = self.carries_stores();
        self.source.visit_other_keys(&self.pattern, |key, kind| {
            match kind.0 == STORE_TYPE.as_bytes() {
                true if carries_stores => {}
                true => self.report.add_note(Note::Stores, &key),
                false => self.report.add_note(Note::OtherType(kind), &key),
            }
        })
    }

    fn has_matching_key(&mut self) -> Result<bool> {
        Ok(!self.source.list_keys(&self.pattern, "stream")?.is_empty()
            || self.carries_stores()
                && !self.source.list_keys(&self.pattern, STORE_TYPE)?.is_empty())
    }

    fn describe_no_match(&self) -> String {
        format!(
            "nothing was copied: no key that can be copied matches {} on {}",
            self.pattern, self.source.description
        )
    }

    fn follow_source(&mut self, stop_requested: &AtomicBool) -> Result<()> {
        self.report
            .print_line("following: stop the source's clients, then press Ctrl-C to finish");
        self.report.begin_phase("following");
        while !stop_requested.load(Ordering::Relaxed) {
            thread::sleep(PASS_INTERVAL);
            self.update_streams([])?;
        }
        // The pass that was under way may have begun before the last write.
        self.report.begin_phase("last pass");
        self.update_streams([])
    }

    /// Verifies all copies against one state of the source, so that no entry that moves between keys is missed or
    /// doubled. If that fails, they keep their markers, and the next run goes on with them.
    fn verify_quiescent_source(&mut self) -> Result<Vec<VerifiedStream>> {
        for attempt in 0..MAX_ATTEMPTS {
            if attempt > 0 {
                self.report.begin_phase("catching up");
                self.update_streams([])?;
            }
            self.update_stores()?;
            let Some(verified) = self.verify_streams()? else {
                break;
            };
            if self.are_streams_unchanged()? && self.are_stores_unchanged()? {
                return Ok(verified);
            }
        }
        bail!(
            "the copy is unfinished, since the source keeps changing: stop its clients and run this again, or use \
             --follow until they are stopped; stop a Penstock's own releases and trims with --pause-timers"
        )
    }

    fn summarize_run(&self) -> Result<String> {
        let summary = self.report.format_summary();
        let counts = [
            ("streams", self.count_refused_streams(), self.streams.len()),
            (
                "message stores",
                self.count_refused_stores(),
                self.stores.len(),
            ),
        ];
        let failures = counts
            .iter()
            .filter(|(_, refused_count, _)| *refused_count > 0);
        let failures = Vec::from_iter(
            failures
                .map(|(kind, refused_count, count)| format!("{refused_count} of {count} {kind}")),
        );
        ensure!(
            failures.is_empty(),
            "not copied: {}; {summary}",
            failures.join(", ")
        );
        ensure!(
            !self.streams.is_empty() || !self.stores.is_empty(),
            self.describe_no_match()
        );
        ensure!(
            self.options.allow_partial || !self.report.has_omissions(),
            "some matching data was left out, as listed above: narrow --match, or accept it with --allow-partial; \
             {summary}"
        );
        Ok(summary)
    }
}
