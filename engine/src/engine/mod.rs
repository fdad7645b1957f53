//! The engine as a program sees it: open a directory, run transactions, wait for their commits.

mod blocking_read;
mod maintenance;
mod run;
mod state;
mod stats;
mod threads;
mod upgrade;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use parking_lot::Mutex;

pub use self::run::{Scope, Staged};
pub use self::state::{Engine, Recovery};
use self::state::{Inner, Maintenance};
pub use self::stats::{DiskUsage, Stats};
use crate::error::{Error, FileOperation, OpenError, Result, StorageError};
use crate::id::CommitNumber;
use crate::keyspace::Keyspace;
use crate::limits::{MAPPED_SEGMENTS, SEGMENT_BYTES, SizeLimits};
use crate::log::directory::DataDirectory;
use crate::log::disk::{Disk, LocalDisk};
use crate::log::maintenance::LogMaintenance;
use crate::log::manifest::Manifest;
use crate::log::segment::SegmentSource;
use crate::log::write::{Observer, Writer};
use crate::log::{Storage, recovery};
use crate::options::Options;
use crate::recovery::RecoveredState;
use crate::signal::Signal;
use crate::transaction::{Context, Txn};
use crate::types::stream::entries::StreamDefaults;

impl Engine {
    /// Opens `directory`, which is created if it is missing, and recovers every confirmed commit in it.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// let directory = tempfile::tempdir()?;
    /// let engine = Engine::open(&directory, Options::default())?;
    /// assert_eq!(engine.stats().keys, 0);
    /// assert!(matches!(Engine::open(&directory, Options::default()), Err(OpenError::InUse(_))));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open(directory: impl AsRef<Path>, options: Options) -> Result<Self, OpenError> {
        Self::open_on(Arc::new(LocalDisk::open(directory)?), options)
    }

    /// Like [`open`](Self::open), on any disk.
    pub fn open_on(disk: Arc<dyn Disk>, options: Options) -> Result<Self, OpenError> {
        if !SEGMENT_BYTES.contains(&options.segment_bytes) {
            return Err(OpenError::BadOption(
                "the segment size must be from 4 KiB to 256 MiB",
            ));
        }
        if !MAPPED_SEGMENTS.contains(&options.max_mapped_segments) {
            return Err(OpenError::BadOption(
                "max_mapped_segments must be from 64 to 8,192",
            ));
        }
        let start_time = Instant::now();
        let directory = DataDirectory::new(disk);
        let sizes = SizeLimits {
            segment: options.segment_bytes,
        };
        recovery::initialize(&directory)?;
        let mut manifest = Manifest::read(&directory)?;
        let (recovered, tail) = RecoveredState::read(&directory, &manifest)?;
        let commit = tail.end.commit;
        let replayed_bytes = tail.replayed_bytes;
        let cut_bytes = tail.cut_bytes.iter().sum();
        let segments = SegmentSource::new(directory.clone(), options.max_mapped_segments);
        let recovered_log = recovery::truncate_tail(&segments, &manifest, tail)?;
        let now_ms = options.clock.now_ms();
        let last_version =
            upgrade::upgrade_manifest(&directory, &mut manifest, recovered.last_version, now_ms)?
                .into();
        let storage = Arc::new(Storage::new(
            segments,
            recovered_log,
            sizes,
            options.durability,
        ));
        storage
            .writer
            .add_replay_cost(replayed_bytes + recovered.extra_work);
        // A full disk must not keep the engine from starting: it is how the disk gets emptied.
        let restored = storage
            .writer
            .restore_space(manifest.estimate_metadata_bytes());
        match restored
            .and_then(|()| storage.preallocate_segments())
            .map_err(|error| storage.handle_background_error(error))
        {
            Ok(()) | Err(Error::DiskFull) => {}
            Err(error) => return Err(error.into()),
        }

        let next_key = recovered.next_key;
        let keyspace = Keyspace::new(recovered.into_objects(), next_key, now_ms);
        let keys = keyspace.key_index.lock().len();
        let inner = Arc::new(Inner {
            maintenance: Mutex::new(Maintenance::new(
                LogMaintenance::new(storage.clone(), manifest)?,
                now_ms,
            )),
            context: Context {
                storage,
                keyspace,
                clock: options.clock,
                last_version,
                counters: Default::default(),
                stream_defaults: Default::default(),
                are_timers_paused: options.pause_timers,
            },
            durability: options.durability,
            recovery: Recovery {
                commit,
                keys,
                replayed_bytes,
                cut_bytes,
                took: start_time.elapsed(),
            },
            commit_requested: Signal::default(),
            maintenance_requested: Signal::default(),
            is_closing: false.into(),
        });
        let engine = Self {
            inner,
            threads: Mutex::default(),
        };
        if options.background {
            let failed = engine
                .inner
                .context
                .storage
                .directory
                .failed(FileOperation::StartThreads, "");
            threads::spawn(&engine.inner, &mut engine.threads.lock()).map_err(failed)?;
        }
        Ok(engine)
    }

    /// Runs a transaction on the keys of `scope`, and returns once all that it wrote or read is confirmed.
    ///
    /// `run` is called again if an operation would block before the first change, so it must have no other effects.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// let keys = ["orders".into(), "audit".into()];
    /// engine.transact(Scope::Keys(&keys), |txn| {
    ///     txn.add("orders", &["total", "20"])?;
    ///     txn.add("audit", &["event", "order"])
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn transact<'k, T>(
        &self,
        scope: impl Into<Scope<'k>>,
        run: impl FnMut(&mut Txn<'_>) -> Result<T>,
    ) -> Result<T> {
        let staged = self.stage(scope, run);
        self.wait(staged.commit)?;
        staged.value
    }

    /// Runs a transaction without waiting for its commit, so that one thread can put many into one commit.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// let first = engine.stage("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]));
    /// let second = engine.stage("jobs", |txn| txn.add("jobs", &["resize", "dog.png"]));
    /// engine.wait(second.commit)?;
    /// assert!(first.value? < second.value?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn stage<'k, T>(
        &self,
        scope: impl Into<Scope<'k>>,
        run: impl FnMut(&mut Txn<'_>) -> T,
    ) -> Staged<T> {
        self.inner.stage(scope.into(), run)
    }

    /// Like [`stage`](Self::stage), for a thread that serves others too. Where that would wait, or take long, this
    /// returns `None` with nothing changed.
    #[inline]
    pub fn try_stage<'k, T>(
        &self,
        scope: impl Into<Scope<'k>>,
        run: impl FnMut(&mut Txn<'_>) -> T,
    ) -> Option<Staged<T>> {
        self.inner.try_stage(scope.into(), run)
    }

    /// The last commit that is as durable as [`Options::durability`] asks.
    #[inline]
    pub fn confirmed(&self) -> CommitNumber {
        self.writer().confirmed()
    }

    /// Waits until a commit is confirmed, making it on this thread if nobody else is.
    pub fn wait(&self, commit: CommitNumber) -> Result<(), StorageError> {
        self.writer().wait(commit)
    }

    /// Has the engine's own thread commit what is staged.
    pub fn request_commit(&self) {
        self.inner.commit_requested.raise();
    }

    /// Whether committing now would be over in about the time that it takes to wake another thread for it:
    /// little is staged, and recent syncs were fast.
    pub fn is_commit_quick(&self) -> bool {
        self.writer().is_commit_quick()
    }

    /// Commits what is staged on this thread, unless another commit is in flight. Returns whether it is confirmed.
    pub fn try_commit(&self) -> bool {
        self.writer().try_commit()
    }

    /// Makes all that is staged durable, whatever the options say.
    pub fn sync(&self) -> Result<(), StorageError> {
        self.writer().sync_all()
    }

    /// Adds an observer of commits and failures. If the engine has failed already, the observer is told at once.
    pub fn observe(&self, observer: Box<dyn Observer>) {
        self.writer().observe(observer);
    }

    /// The time by the engine's clock, in milliseconds since the Unix epoch.
    pub fn now_ms(&self) -> u64 {
        self.inner.context.clock.now_ms()
    }

    /// The engine-wide settings for streams.
    pub fn get_stream_defaults(&self) -> StreamDefaults {
        self.inner.context.stream_defaults.load()
    }

    /// Changes the engine-wide settings for streams, until the engine is closed.
    pub fn set_stream_defaults(&self, defaults: StreamDefaults) {
        self.inner.context.stream_defaults.store(defaults);
    }

    /// Does one round of what the engine's threads do: reading ahead, timers, checkpoints and compaction.
    /// Returns whether there is more to do at once.
    pub fn maintain(&self) -> Result<bool> {
        let storage = &self.inner.context.storage;
        storage.read_ahead.run();
        let fired = self.inner.fire_timers();
        let preallocation = storage
            .preallocate_segments()
            .map_err(|error| storage.handle_background_error(error));
        let preallocation = preallocation.and_then(|()| storage.writer.renew_headroom());
        self.wait(self.writer().staged())?;
        self.writer().seal()?;
        let has_more = self.inner.maintain_files()?;
        let has_surveys = self
            .inner
            .maintenance
            .lock()
            .maintenance
            .has_survey_backlog(self.now_ms());
        preallocation.map(|()| has_more || has_surveys || fired)
    }

    /// Makes a checkpoint now, so that the next start has nothing to replay.
    pub fn checkpoint(&self) -> Result<()> {
        let made = self.inner.checkpoint(&mut self.inner.maintenance.lock());
        made.map_err(|error| self.inner.context.storage.handle_background_error(error))
    }

    /// Stops the engine's threads and syncs all that is staged. The manifest then names the last commit, so that a
    /// log that is later truncated counts as corrupt. Dropping the engine does the same, and frees the directory.
    pub fn close(&self) -> Result<(), StorageError> {
        self.inner.is_closing.store(true, Ordering::SeqCst);
        threads::signals(&self.inner)
            .into_iter()
            .for_each(Signal::raise);
        for thread in self.threads.lock().drain(..) {
            thread.join().expect("the engine's threads do not panic");
        }
        self.writer().sync_all()?;
        self.writer().seal()?;
        self.inner
            .maintenance
            .lock()
            .maintenance
            .record_last_commit()
    }

    fn writer(&self) -> &Writer {
        &self.inner.context.storage.writer
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // Only what was never confirmed as synced is at stake, and the observers hear of a failure.
        let _ = self.close();
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine")
            .field("disk", &self.inner.context.storage.directory.disk)
            .finish_non_exhaustive()
    }
}
