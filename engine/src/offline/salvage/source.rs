//! The directory under salvage: which of its bytes are data, and which of those are corrupt.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::error::{Corruption, OpenError};
use crate::log::directory::{DataDirectory, FileName, HEADER_BYTES};
use crate::log::disk::LocalDisk;
use crate::log::frame::Frame;
use crate::log::manifest::Manifest;
use crate::offline::contents::{FileContents, hold};
use crate::offline::progress::{Progress, ProgressMeter, Step};
use crate::offline::report::{Damage, Report, TornTail};
use crate::offline::{OfflineError, Result};

/// How much of a file is data.
#[derive(Debug, Clone, Copy)]
pub enum Extent {
    /// This much, says the manifest.
    Sealed(u64),
    /// This much, in the log or the journal. What follows is a torn tail.
    Tail(u64),
    /// All of it, for lack of a manifest to say otherwise.
    Whole,
}

pub struct Source<'a> {
    pub directory: DataDirectory,
    /// Unless it is corrupt.
    pub manifest: Option<Manifest>,
    /// The files that are there.
    pub(super) names: Vec<FileName>,
    /// The files that hold data, whether they are there or not. Corruption to any other is harmless.
    pub(super) extents: BTreeMap<FileName, Extent>,
    pub(super) report: Report,
    walked: BTreeSet<FileName>,
    damage: BTreeMap<(FileName, u64), (&'static str, bool)>,
    meter: ProgressMeter<'a>,
}

impl<'a> Source<'a> {
    pub fn open(path: &Path, progress: &'a mut dyn FnMut(Progress)) -> Result<Self> {
        let directory = DataDirectory::new(Arc::new(LocalDisk::open_shared(path)?));
        let names = directory.list()?;
        if names.is_empty() {
            return Err(OfflineError::NoData(path.into()));
        }
        let mut source = Self {
            report: Report {
                bytes: directory.used_bytes()?,
                ..Report::default()
            },
            manifest: None,
            extents: BTreeMap::from([(FileName::Manifest, Extent::Whole)]),
            walked: BTreeSet::new(),
            damage: BTreeMap::new(),
            meter: ProgressMeter::new(progress),
            directory,
            names,
        };
        source.read_manifest()?;
        Ok(source)
    }

    fn read_manifest(&mut self) -> Result<()> {
        let mut manifest = None;
        let is_complete = self.walk(FileName::Manifest, |frame, _| {
            if let Some(Frame::Records(bytes)) = frame {
                manifest = Manifest::decode(bytes);
            }
            Ok(())
        })?;
        // Readers bisect the segments, and take the tail to follow them.
        manifest.take_if(
            |Manifest {
                 segments,
                 replay_from,
                 ..
             }| {
                let starts = segments
                    .iter()
                    .skip(1)
                    .map(|it| it.id.number)
                    .chain([replay_from.at.log.segment]);
                segments
                    .iter()
                    .zip(starts)
                    .any(|(it, next)| !(it.id.number..next).contains(&it.last))
            },
        );
        if let Some(manifest) = &manifest {
            let checkpoint = manifest
                .checkpoint
                .map(|file| (FileName::Checkpoint(file.generation), file.len));
            let segments = manifest
                .segments
                .iter()
                .map(|segment| (FileName::Log(segment.id), segment.len));
            self.extents.extend(
                segments
                    .chain(checkpoint)
                    .map(|(name, len)| (name, Extent::Sealed(len))),
            );
        } else {
            // A segment that compaction had retired only repeats entries. An older checkpoint is of no use.
            let checkpoint = self
                .names
                .iter()
                .rfind(|name| matches!(name, FileName::Checkpoint(_)));
            let segments = self
                .names
                .iter()
                .filter(|name| matches!(name, FileName::Log(_)));
            self.extents.extend(
                segments
                    .chain(checkpoint)
                    .map(|&name| (name, Extent::Whole)),
            );
            if is_complete && self.damage.is_empty() {
                self.note(FileName::Manifest, HEADER_BYTES, "it holds no manifest");
            }
        }
        self.manifest = manifest;
        Ok(())
    }

    /// The files of one kind that hold data, in order.
    pub(super) fn data_files(&self, is_selected: impl Fn(FileName) -> bool) -> Vec<FileName> {
        self.extents
            .keys()
            .copied()
            .filter(|&name| is_selected(name))
            .collect()
    }

    pub(super) fn begin(&mut self, step: Step, files: &[FileName]) {
        let sizes = files
            .iter()
            .filter_map(|&name| fs::metadata(self.directory.path_of(name)).ok());
        self.meter.begin(step, sizes.map(|file| file.len()).sum());
    }

    /// Reads a file, if it is there.
    pub(super) fn contents(&mut self, name: FileName) -> Result<Option<FileContents>> {
        let Some(file) = hold(&self.directory, name)? else {
            return Ok(None);
        };
        let contents = FileContents::read(&self.directory, name, &file)?;
        // The manifest's version is the directory's. In any other file of a known directory, another version is
        // corruption.
        if !contents.has_valid_header
            && self.manifest.is_none()
            && let Err(error @ OpenError::UnknownVersion { .. }) =
                self.directory.open_versioned(name)
        {
            return Err(error.into());
        }
        self.meter.advance(contents.bytes.len() as u64);
        Ok(Some(contents))
    }

    /// Visits a file's data: each valid frame, and `None` for each gap. Returns whether there was no gap.
    pub(super) fn walk(
        &mut self,
        name: FileName,
        mut visit: impl FnMut(Option<Frame<'_>>, Range<u64>) -> Result<()>,
    ) -> Result<bool> {
        let is_first_visit = self.walked.insert(name);
        let Some(contents) = self.contents(name)? else {
            self.note(name, 0, "the file is missing");
            return visit(None, 0..u64::MAX).map(|()| false);
        };
        if !contents.has_valid_header {
            self.note(name, 0, "the header fails its checksum");
        }
        let extent = self.extents.get(&name).copied();
        let len = if let Some(Extent::Sealed(len) | Extent::Tail(len)) = extent {
            Some(len)
        } else {
            None
        };
        let mut is_complete = true;
        let mut end = HEADER_BYTES;
        for piece in contents.pieces(len.unwrap_or(u64::MAX)) {
            if piece.frame.is_none() {
                self.note(name, piece.at.start, "a frame fails its checksum");
                is_complete = false;
            }
            end = piece.at.end;
            visit(piece.frame, piece.at)?;
        }
        let Some(len) = len else {
            return Ok(is_complete);
        };
        if end < len {
            let size = contents.bytes.len() as u64;
            if size < len {
                self.note(name, size, "the file ends early");
            } else if is_complete {
                self.note(name, end, "there are zeros in place of frames");
            }
            return visit(None, end..len).map(|()| false);
        }
        match (contents.written_after(len), extent) {
            (bytes @ 1.., Some(Extent::Tail(_))) if is_first_visit => {
                self.report.torn.push(TornTail {
                    file: self.directory.path_of(name),
                    offset: len,
                    bytes,
                });
            }
            (1.., Some(Extent::Sealed(_))) => {
                _ = self
                    .damage
                    .insert((name, len), ("bytes follow its end", true))
            }
            _ => {}
        }
        Ok(is_complete)
    }

    pub(super) fn note(&mut self, name: FileName, offset: u64, problem: &'static str) {
        self.damage
            .entry((name, offset))
            .or_insert((problem, !self.extents.contains_key(&name)));
    }

    /// Notes corruption that an engine would trust, or stop at, whatever file it is in.
    pub(super) fn record_harmful_corruption(
        &mut self,
        name: FileName,
        offset: u64,
        problem: &'static str,
    ) {
        self.damage.insert((name, offset), (problem, false));
    }

    /// Reads the files that no pass needed, and completes the report.
    pub(super) fn finish(&mut self) -> Result<Report> {
        for name in self.names.clone() {
            if !self.walked.contains(&name) {
                self.walk(name, |_, _| Ok(()))?;
            }
        }
        let damage = self
            .damage
            .iter()
            .map(|(&(name, offset), &(problem, is_harmless))| Damage {
                place: Corruption {
                    file: self.directory.path_of(name),
                    offset,
                    problem,
                },
                is_harmless,
            });
        Ok(Report {
            damage: damage.collect(),
            ..std::mem::take(&mut self.report)
        })
    }
}
