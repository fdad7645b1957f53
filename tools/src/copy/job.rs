//! The state of one run.

use std::collections::BTreeMap;

use anyhow::Result;

use super::precondition::{self, GroupPositionsHash};
use super::remote::{self, Endpoint, Name, Revision, Source, Target};
use super::report::Report;

/// What a run may delete or leave out.
#[derive(Debug, Clone, Copy, Default)]
pub struct CopyOptions {
    /// Deletes or replaces an unfinished copy whose key the source has deleted or replaced.
    pub delete: bool,
    /// Succeeds even if matching data cannot be carried to the target.
    pub allow_partial: bool,
}

/// The state of a stream in this run.
#[derive(Clone, Copy)]
pub enum StreamStatus {
    Mirrored {
        fingerprint: u64,
        positions: GroupPositionsHash,
        expires_ms: Option<i64>,
        needs_rebuild: bool,
    },
    Refused,
}

/// The state of a message store in this run.
#[derive(Clone, Copy)]
pub enum StoreStatus {
    /// The copy equals the source at `revision`. It is finished already if an earlier run made it.
    Verified {
        revision: Revision,
        has_timers: bool,
        is_finished: bool,
    },
    /// The source changed while it was read.
    Behind,
    Refused,
}

/// A copy from one database to another.
pub struct Job {
    pub(super) source: Source,
    pub(super) target: Target,
    pub(super) pattern: Name,
    pub(super) options: CopyOptions,
    pub(super) marker: Name,
    pub(super) streams: BTreeMap<Name, StreamStatus>,
    pub(super) stores: BTreeMap<Name, StoreStatus>,
    pub(super) report: Report,
}

impl Job {
    pub fn connect(
        from: &Endpoint,
        to: &Endpoint,
        pattern: Vec<u8>,
        options: CopyOptions,
    ) -> Result<Self> {
        let (source, target) = remote::connect_servers(from, to)?;
        Ok(Self {
            source,
            target,
            pattern: Name(pattern),
            options,
            marker: precondition::format_marker_name(from),
            streams: BTreeMap::new(),
            stores: BTreeMap::new(),
            report: Report::new()?,
        })
    }
}
