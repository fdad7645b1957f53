//! Runs transactions on one database and on its model, and remembers what the model held at each commit.

use std::collections::VecDeque;
use std::sync::Arc;

use penstock_engine::{Clock, CommitNumber, Engine, Error, Key, Result, Scope, Staged, Txn};

use crate::clock::TestClock;
use crate::disk::FaultyDisk;
use crate::model::{Keys, Model, Store, Value};
use crate::observe;
use crate::op::{Action, Op, Reply, StoreAction, text};
use crate::perform::perform;
use crate::workload::Workload;

/// The model from one commit on.
struct ModelVersion {
    commit: CommitNumber,
    model: Model,
    /// Timers were firing, so any of the tasks that were due may be done too.
    has_due_tasks: bool,
}

pub struct Client {
    db: u8,
    disk: FaultyDisk,
    clock: Arc<TestClock>,
    pub workload: Workload,
    pub transactions: u64,
    /// From the last moment that is synced to the present.
    history: VecDeque<ModelVersion>,
}

impl Client {
    pub fn new(db: u8, disk: FaultyDisk, clock: Arc<TestClock>, workload: Workload) -> Self {
        let start = ModelVersion {
            commit: CommitNumber(0),
            model: Model::default(),
            has_due_tasks: false,
        };
        Self {
            db,
            disk,
            clock,
            workload,
            transactions: 0,
            history: [start].into(),
        }
    }

    pub fn model(&self) -> &Model {
        &self.get_latest().model
    }

    /// Stages a random transaction, checks its replies, and returns its commit. Without `may_wait` it may do nothing.
    pub fn transact(&mut self, engine: &Engine, may_wait: bool) -> Option<CommitNumber> {
        let mut ops = self
            .workload
            .transaction(&self.history.back().unwrap().model, self.clock.now_ms());
        if !self.workload.is_timed {
            ops.truncate(self.count_ops_without_steps(&ops));
        }
        self.run(engine, &ops, may_wait)
    }

    /// How many of the first `ops` leave no release steps to the timer.
    fn count_ops_without_steps(&self, ops: &[Op]) -> usize {
        let mut model = self.model().clone();
        model.now_ms = self.clock.now_ms();
        let leaves_steps = |op: &Op| {
            _ = model.apply(op);
            matches!(model.keys.get(&op.key).map(|object| &object.value), Some(Value::Store(store)) if store.has_pending_steps())
        };
        ops.iter().position(leaves_steps).unwrap_or(ops.len())
    }

    /// Runs a few transactions, or none, from within the engine's maintenance. More timers may fire after them.
    pub fn interrupt(&mut self, engine: &Engine) {
        for _ in 0..self.workload.rng.u8(..8).saturating_sub(4) {
            let had_due_tasks = self.get_latest().has_due_tasks;
            self.follow_due_tasks(engine, false);
            let commit = self
                .transact(engine, false)
                .filter(|_| self.workload.rng.bool());
            if let Some(Err(error)) = commit.map(|commit| engine.wait(commit)) {
                self.assert_has_cause(&error.into());
            }
            if had_due_tasks {
                self.expect_due_tasks();
            }
        }
    }

    pub fn run(&mut self, engine: &Engine, ops: &[Op], may_wait: bool) -> Option<CommitNumber> {
        // The engine failed before the model could catch up with its timers.
        if self.get_latest().has_due_tasks {
            return None;
        }
        let db = self.db;
        let has_dry_run = ops.len() > 1 && self.workload.rng.bool();
        let run = |txn: &mut Txn<'_>| {
            if has_dry_run {
                txn.dry_run(|txn| ops.iter().for_each(|op| _ = perform(txn, db, op)));
                txn.reserve_dry_run_space()?;
            }
            Ok((
                txn.now_ms(),
                Vec::from_iter(ops.iter().map(|op| perform(txn, db, op))),
            ))
        };
        let names = self.list_key_names(ops);
        let keys: Vec<_> = names
            .iter()
            .map(|name| Key {
                db,
                name: name.as_bytes(),
            })
            .collect();
        let flushes = ops.iter().any(|op| matches!(op.action, Action::Flush));
        let scope = if flushes {
            Scope::Everything
        } else {
            Scope::Keys(&keys)
        };
        let Staged { value, commit } = if may_wait {
            engine.stage(scope, run)
        } else {
            engine.try_stage(scope, run)?
        };
        crate::trace(format_args!("commit {commit}: {ops:?} -> {value:?}"));

        self.transactions += 1;
        let mut model = self.model().clone();
        match value {
            Err(error) => self.assert_has_cause(&error),
            Ok((now_ms, replies)) => {
                model.now_ms = now_ms;
                ops.iter()
                    .zip(replies)
                    .for_each(|(op, reply)| self.check_reply(engine, &mut model, op, reply));
            }
        }
        // A reply is revealed once its commit is confirmed, so that commit must hold all that the reply has seen.
        self.record_version(
            ModelVersion {
                commit,
                model,
                has_due_tasks: false,
            },
            engine.stats().synced,
        );
        let revealed = &self.get_version_at(commit.max(engine.confirmed())).model;
        for name in names.iter().filter(|_| self.disk.machine().errors == 0) {
            assert!(
                revealed.keys.get(name) == self.model().keys.get(name),
                "commit {commit} is too early for {name}"
            );
        }
        Some(commit)
    }

    /// The operations' keys and, with other threads about, any targets: a release is put off if its target is busy.
    fn list_key_names(&self, ops: &[Op]) -> Vec<String> {
        let mut names = Vec::new();
        for Op { key, action } in ops {
            names.push(key.clone());
            match action {
                Action::Rename { to } => names.push(to.clone()),
                Action::Store(
                    _,
                    StoreAction::Add {
                        target: Some(target),
                        ..
                    },
                ) if !self.workload.is_timed => {
                    names.extend(target.sink.stream().map(text));
                }
                _ => {}
            }
        }
        for object in self
            .model()
            .keys
            .values()
            .filter(|_| !self.workload.is_timed)
        {
            let Value::Store(store) = &object.value else {
                continue;
            };
            let targets = store
                .groups
                .values()
                .filter_map(|group| group.rule.target.as_ref()?.sink.stream());
            names.extend(targets.map(text));
        }
        names
    }

    fn check_reply(&self, engine: &Engine, model: &mut Model, op: &Op, reply: Result<Reply>) {
        let reply = match reply {
            Ok(reply) => Ok(reply),
            Err(Error::Refused(refusal)) => Err(refusal),
            Err(error) => return self.assert_has_cause(&error),
        };
        let has_fault = engine.stats().is_disk_full || self.disk.machine().errors > 0;
        let before = has_fault.then(|| model.clone());
        let mut expected = model.apply(op);
        if let Some(before) = before.filter(|_| expected != reply) {
            *model = before;
            model.may_postpone = true;
            expected = model.apply(op);
            model.may_postpone = false;
        }
        // Once the engine has failed, an operation can stop halfway. Its commit is never made.
        assert!(
            expected == reply || has_fault && engine.sync().is_err(),
            "{op:?}\nexpected {expected:?}\n   found {reply:?}"
        );
    }

    /// Accepts an error only if the disk has given cause for it.
    pub fn assert_has_cause(&self, error: &Error) {
        let has_cause = match error {
            Error::DiskFull => self.disk.machine().was_ever_short,
            Error::Storage(_) => self.disk.machine().errors > 0,
            _ => false,
        };
        assert!(
            has_cause,
            "an error without a cause: {error}\n{:?}",
            self.disk
        );
    }

    /// Call this before timers fire, and [`follow_due_tasks`](Self::follow_due_tasks) after.
    pub fn expect_due_tasks(&mut self) {
        // If the last round was never caught up with, the engine has failed, and no later one will be committed.
        if self.get_latest().has_due_tasks {
            return;
        }
        let mut model = self.model().clone();
        model.now_ms = self.clock.now_ms();
        self.history.push_back(ModelVersion {
            commit: self.get_latest().commit,
            model,
            has_due_tasks: true,
        });
    }

    /// Follows the engine through the tasks that it has done, which must be all that were due if it `expects_all`.
    pub fn follow_due_tasks(&mut self, engine: &Engine, expects_all: bool) {
        if !self.get_latest().has_due_tasks {
            return;
        }
        let seen = match self.observe(engine) {
            Ok(seen) => seen,
            Err(error) => return self.assert_has_cause(&error),
        };
        let mut model = self.model().clone();
        model.run_due_tasks(&seen, expects_all);
        if let Err(difference) = model.compare(&seen) {
            panic!(
                "after timers at {} (thorough: {expects_all}): {difference}",
                model.now_ms
            );
        }
        self.record_version(
            ModelVersion {
                commit: get_last_staged_commit(engine),
                model,
                has_due_tasks: false,
            },
            engine.stats().synced,
        );
    }

    /// Checks that a restarted engine holds exactly what the model did at the commit that it has recovered.
    pub fn resume(&mut self, engine: &Engine) {
        let commit = engine.recovery().commit;
        let seen = self
            .observe(engine)
            .unwrap_or_else(|error| panic!("recovery left unreadable data: {error}"));
        let version = self.get_version_at(commit);
        let mut model = version.model.clone();
        if version.has_due_tasks {
            model.run_due_tasks(&seen, false);
        }
        if let Err(difference) = model.compare(&seen) {
            panic!(
                "recovery to commit {commit} differs from the model at {}: {difference}",
                version.commit
            );
        }
        for (name, object) in &model.keys {
            if matches!(&object.value, Value::Store(store) if store.has_pending_steps()) {
                crate::trace(format_args!(
                    "recovered {name} between two steps of a release"
                ));
            }
        }
        self.history = [ModelVersion {
            commit,
            model,
            has_due_tasks: false,
        }]
        .into();
    }

    fn observe(&self, engine: &Engine) -> Result<Keys> {
        self.clock.run_at_epoch(|| {
            let mut keys = observe::keys(engine, self.db)?;
            for (name, object) in &mut keys {
                let Value::Store(store) = &mut Arc::make_mut(object).value else {
                    continue;
                };
                let key = Key {
                    db: self.db,
                    name: name.as_bytes(),
                };
                *store = engine
                    .stage(key, |txn| observe_releases(txn, key, store.clone()))
                    .value?;
            }
            Ok(keys)
        })
    }

    fn record_version(&mut self, mut version: ModelVersion, synced: CommitNumber) {
        version.commit = version.commit.max(self.get_latest().commit);
        self.history.push_back(version);
        while self
            .history
            .get(1)
            .is_some_and(|next| next.commit <= synced)
        {
            self.history.pop_front();
        }
    }

    fn get_latest(&self) -> &ModelVersion {
        self.history.back().expect("there is always a present")
    }

    fn get_version_at(&self, commit: CommitNumber) -> &ModelVersion {
        self.history
            .iter()
            .rfind(|version| version.commit <= commit)
            .expect("no synced commit is lost")
    }
}

/// Adds to an observed `store` what its timer is in the middle of.
fn observe_releases(txn: &mut Txn<'_>, key: Key<'_>, mut store: Store) -> Result<Store> {
    for (name, messages) in observe::list_frozen_groups(txn, key)? {
        if let Some(target) = txn.get_release_info(key, name)?.target {
            store.mark_releasing(&messages[0].fields, &target.sink);
        }
    }
    store.discarded_count = txn.get_store_info(key)?.discarded_messages;
    Ok(store)
}

/// Counting keys reveals all that is staged.
pub fn get_last_staged_commit(engine: &Engine) -> CommitNumber {
    engine
        .stage(Scope::Keys(&[]), |txn| txn.count_keys(0))
        .commit
}
