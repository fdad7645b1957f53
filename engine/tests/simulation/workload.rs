//! Chooses operations at random. It looks at the model, so that most of them hit something.

use fastrand::Rng;
use penstock_engine::{
    Backoff, ClaimOptions, DeadLetters, Deadline, Deliveries, DeliveryPolicy, Direction, EntryId,
    GroupFrom, GroupStart, NackOptions, NewId, References, Retention, RetryDelay, Sink, Target,
    Threshold, Trim,
};

use crate::model::{Hidden, Message, Model, Stream, Value};
use crate::op::{Action, Fields, GroupAction, MESSAGE_GROUPS, Name, Op, StoreAction, StreamAction};

const GROUPS: [Name; 3] = ["g", "g", "h"];
const CONSUMERS: [Name; 2] = ["ann", "bob"];
const REFERENCES: [References; 3] = [
    References::Keep,
    References::Delete,
    References::Acknowledged,
];
/// Above these, the workload turns to deleting, which keeps a long run as quick as a short one.
const MAX_TARGETS: usize = 6;
const MAX_ENTRIES: usize = 150;

pub struct Workload {
    pub rng: Rng,
    /// Whether it gives the engine anything to do later, by itself. Threads that share an engine do not.
    pub is_timed: bool,
    busy_streams: u32,
    quiet_streams: u32,
    max_padding: usize,
    /// Makes each entry's fields, and each target's name, unlike any other's.
    serial: u64,
    now_ms: u64,
}

impl Workload {
    pub fn new(mut rng: Rng, is_timed: bool) -> Self {
        let busy_streams = rng.u32(1..5);
        let quiet_streams = rng.choice([1, 4, 30]).unwrap();
        let max_padding = rng.choice([10, 100, 600]).unwrap();
        Self {
            rng,
            is_timed,
            busy_streams,
            quiet_streams,
            max_padding,
            serial: 0,
            now_ms: 0,
        }
    }

    /// The operations of one transaction.
    pub fn transaction(&mut self, model: &Model, now_ms: u64) -> Vec<Op> {
        self.now_ms = now_ms;
        let mut ops: Vec<_> = (0..self.pick([1, 1, 1, 2, 3, 8]))
            .map(|_| self.op(model))
            .collect();
        // The size of a frame depends on the key's number, which the model must know already.
        if let [
            Op {
                key,
                action: Action::Stream(StreamAction::Retain(Some(retention))),
            },
        ] = &mut ops[..]
            && model
                .keys
                .get(key)
                .is_some_and(|object| object.number.is_some())
        {
            retention.max_bytes = (!self.one_in(3)).then(|| self.pick([0, 300, 3000]));
        }
        ops
    }

    fn op(&mut self, model: &Model) -> Op {
        let (key, action) = match self.rng.u32(..1000) {
            0 if self.one_in(3) => (String::new(), Action::Flush),
            0..8 => (self.choose_any_key(), Action::Delete),
            8..20 => (
                self.choose_any_key(),
                Action::Rename {
                    to: self.choose_any_key(),
                },
            ),
            20..30 if self.is_timed => (
                self.choose_any_key(),
                Action::Expire {
                    at_ms: (!self.one_in(3)).then(|| self.choose_near_deadline_ms()),
                },
            ),
            20..90 => return self.choose_target_op(model),
            90..260 => (
                self.choose_store_key(),
                Action::Store(self.pick(MESSAGE_GROUPS), self.choose_store_action()),
            ),
            260..300 => (
                self.choose_quiet_key(),
                Action::Stream(self.add(NewId::Auto, None)),
            ),
            _ => {
                let key = if self.one_in(15) {
                    self.choose_any_key()
                } else {
                    self.choose_busy_key()
                };
                let action = match model.keys.get(&key).map(|object| &object.value) {
                    Some(Value::Stream(stream)) if self.one_in(2) => {
                        self.choose_group_action(stream)
                    }
                    Some(Value::Stream(stream)) => {
                        Action::Stream(self.choose_stream_action(stream))
                    }
                    Some(Value::Store(_)) if self.one_in(3) => Action::Delete,
                    _ => Action::Stream(self.choose_stream_action(&Stream::default())),
                };
                (key, action)
            }
        };
        Op { key, action }
    }

    /// Targets get no timers of their own. A store in a target's place makes releases fail until it is deleted.
    fn choose_target_op(&mut self, model: &Model) -> Op {
        let targets = Vec::from_iter(model.keys.keys().filter(|key| key.starts_with("target")));
        let key = self
            .rng
            .choice(&targets)
            .map_or_else(|| self.choose_busy_key(), |&key| key.clone());
        match self.rng.u32(..10) {
            _ if targets.len() > MAX_TARGETS => Op {
                key,
                action: Action::Delete,
            },
            0 => Op {
                key,
                action: Action::Delete,
            },
            1..3 if self.is_timed => {
                let add = StoreAction::Add {
                    message: self.message(),
                    expected: None,
                    deadline: None,
                    target: None,
                };
                let key = if self.one_in(2) {
                    key
                } else {
                    format!("target{}", self.serial - self.rng.u64(..2))
                };
                Op {
                    key,
                    action: Action::Store("a", add),
                }
            }
            _ => Op {
                key,
                action: Action::Stream(StreamAction::Inspect),
            },
        }
    }

    fn choose_stream_action(&mut self, stream: &Stream) -> StreamAction {
        match self.rng.u32(..100) {
            _ if stream.entries.len() > MAX_ENTRIES => {
                StreamAction::Trim(Threshold::MaxLen(self.rng.u64(..99)).into())
            }
            0..12 => {
                let a = self.choose_nearby_id(stream);
                let b = self.choose_nearby_id(stream);
                let ids = self.pick([
                    a.min(b)..=a.max(b),
                    a..=b,
                    EntryId::MIN..=a,
                    a..=EntryId::MAX,
                ]);
                let direction = self.pick([Direction::Forward, Direction::Backward]);
                StreamAction::Range {
                    ids,
                    direction,
                    count: self.pick([1, 5, 1000]),
                }
            }
            12..15 => StreamAction::Inspect,
            15..18 => StreamAction::Trim(self.trim(stream)),
            18..27 => {
                let references = self.pick(REFERENCES);
                let acknowledging = self.generate_optionally(2, |it| it.pick(GROUPS));
                StreamAction::Remove {
                    ids: self.ids(stream, acknowledging.unwrap_or("")),
                    references,
                    acknowledging,
                }
            }
            27..31 => {
                let least = stream
                    .entries
                    .keys()
                    .next_back()
                    .copied()
                    .unwrap_or_default()
                    .max(stream.max_deleted_id);
                StreamAction::SetId(if self.one_in(2) {
                    least
                } else {
                    self.choose_nearby_id(stream)
                })
            }
            31..35 if self.is_timed => {
                StreamAction::Retain((!self.one_in(4)).then_some(&mut *self).map(|it| Retention {
                    max_age_ms: it.generate_optionally(2, |it| it.pick([500, 20_000])),
                    max_len: it.generate_optionally(2, |it| it.pick([0, 3, 40])),
                    force: it.one_in(2),
                    max_bytes: None,
                }))
            }
            _ => {
                let last = stream.last_id;
                let step = self.pick([0, 1, 2000]);
                let id = match self.rng.u32(..8) {
                    0 => NewId::Exact(EntryId::new(last.ms + step, last.seq + 1)),
                    1 => NewId::Exact(self.choose_nearby_id(stream).max(EntryId::new(0, 1))),
                    2 => NewId::AutoSeq(last.ms + step),
                    _ => NewId::Auto,
                };
                let trim = self.generate_optionally(15, |it| it.trim(stream));
                self.add(id, trim)
            }
        }
    }

    fn choose_group_action(&mut self, stream: &Stream) -> Action {
        let name = self.pick(GROUPS);
        let consumer = self.pick(CONSUMERS);
        let min_idle_ms = self.pick([0, 50, 3000]);
        let start = self
            .generate_optionally(2, |it| GroupStart::After(it.choose_nearby_id(stream)))
            .unwrap_or(GroupStart::End);
        let action = match self.rng.u32(..100) {
            0..70 if !stream.groups.contains_key(name) => GroupAction::Create(start),
            0 => GroupAction::Create(start),
            1..3 => GroupAction::Destroy,
            3..7 => GroupAction::Move(start),
            7..9 => GroupAction::DeleteConsumer(consumer),
            9..15 if self.is_timed => GroupAction::Configure(DeliveryPolicy {
                redeliver_ms: self.generate_optionally(2, |it| it.pick([1, 30, 3000])),
                backoff: self.generate_optionally(2, |it| Backoff {
                    min_ms: it.rng.u64(1..4),
                    max_ms: it.rng.u64(4..10),
                }),
                dead_letters: (!self.one_in(4)).then(|| DeadLetters {
                    max_deliveries: self.rng.u64(1..4),
                    stream: self.create_target_name(),
                }),
            }),
            15..30 => GroupAction::Acknowledge(self.ids(stream, name)),
            30..42 => {
                let deliveries =
                    self.pick([Deliveries::Keep, Deliveries::Decrement, Deliveries::FATAL]);
                let delay_ms = self.pick([0, 30, 2000]);
                let delay = self.pick([
                    RetryDelay::None,
                    RetryDelay::Backoff,
                    RetryDelay::Millis(delay_ms),
                ]);
                GroupAction::Release(
                    self.ids(stream, name),
                    NackOptions {
                        deliveries,
                        force: self.one_in(4),
                        delay,
                    },
                )
            }
            42..50 => {
                let idle_ms = self.pick([0, 700]);
                let deliveries = self.pick([Deliveries::Increment, Deliveries::Keep]);
                let options = ClaimOptions {
                    min_idle_ms,
                    idle_ms,
                    deliveries,
                    force: self.one_in(4),
                    last_id: None,
                };
                GroupAction::Claim {
                    consumer,
                    ids: self.ids(stream, name),
                    options,
                }
            }
            50..54 => GroupAction::AutoClaim {
                consumer,
                min_idle_ms,
            },
            _ => GroupAction::Read {
                consumer,
                from: self
                    .generate_optionally(6, |it| GroupFrom::History(it.choose_nearby_id(stream)))
                    .unwrap_or(GroupFrom::New),
                count: self.pick([1, 3, 100]),
                claim_idle_ms: self.generate_optionally(5, |_| min_idle_ms),
                no_ack: self.one_in(10),
            },
        };
        Action::Group(name, action)
    }

    fn choose_store_action(&mut self) -> StoreAction {
        let deadline = self.generate_optionally(2, |it| match it.one_in(2) {
            true => Deadline::At(it.choose_near_deadline_ms()),
            false => Deadline::Idle(it.pick([20, 2000])),
        });
        let deadline = deadline.filter(|_| self.is_timed);
        match self.rng.u32(..100) {
            0..8 => StoreAction::Amend {
                complete: deadline.is_none(),
                deadline,
            },
            8..18 => StoreAction::Remove {
                first: self.generate_optionally(2, |it| it.rng.u64(..3)),
            },
            18..22 => StoreAction::Release,
            22..27 if self.is_timed => StoreAction::Lock {
                owner: self.pick(CONSUMERS),
                ttl_ms: self.pick([30, 9000]),
            },
            27..35 => StoreAction::Collect,
            _ => {
                let sink = self.pick([Sink::Frozen, Sink::Each, Sink::Ordered, |_| Sink::Drop])(
                    self.create_target_name(),
                );
                let keep_ms = self
                    .generate_optionally(3, |it| it.pick([30, 4000]))
                    .filter(|_| self.is_timed);
                let target =
                    (deadline.is_some() || !self.one_in(4)).then_some(Target { sink, keep_ms });
                let expected = self.generate_optionally(2, |it| it.rng.u64(1..5));
                StoreAction::Add {
                    message: self.message(),
                    expected,
                    deadline,
                    target,
                }
            }
        }
    }

    fn add(&mut self, id: NewId, trim: Option<Trim>) -> StreamAction {
        let token = self
            .generate_optionally(10, |it| it.rng.u8(..6))
            .filter(|_| self.is_timed);
        StreamAction::Add {
            id,
            fields: self.fields(),
            trim,
            token,
        }
    }

    fn trim(&mut self, stream: &Stream) -> Trim {
        let len = self.rng.u64(..=stream.entries.len() as u64 + 1);
        let id = self.choose_nearby_id(stream);
        let threshold = self.pick([Threshold::MaxLen(len), Threshold::MinId(id)]);
        Trim {
            references: self.pick(REFERENCES),
            ..threshold.into()
        }
    }

    fn message(&mut self) -> Message {
        let seq = (!self.one_in(8)).then(|| self.rng.u64(1..6));
        Message {
            id: format!("m{}", self.rng.u8(..12)),
            fields: self.fields(),
            seq: Hidden(seq),
        }
    }

    /// Now and then they are larger than a segment.
    fn fields(&mut self) -> Fields {
        self.serial += 1;
        let padding = if self.one_in(300) {
            5000
        } else {
            self.rng.usize(..self.max_padding)
        };
        format!("n {}{}", self.serial, ".".repeat(padding)).into()
    }

    /// Distinct IDs in any order, mostly of entries that are pending in the group.
    fn ids(&mut self, stream: &Stream, group: Name) -> Vec<EntryId> {
        let pending = stream.groups.get(group).map(|group| &group.pending);
        let mut ids = Vec::new();
        for _ in 0..self.pick([1, 2, 6]) {
            let id = pending
                .and_then(|pending| self.rng.choice(pending.keys()))
                .filter(|_| !self.one_in(5));
            let id = id.copied().unwrap_or_else(|| self.choose_nearby_id(stream));
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        ids
    }

    /// The ID of an entry, or one next to it, or one around the stream's end.
    fn choose_nearby_id(&mut self, stream: &Stream) -> EntryId {
        let id = self
            .rng
            .choice(stream.entries.keys())
            .copied()
            .filter(|_| !self.one_in(8))
            .unwrap_or(stream.last_id);
        let before = EntryId::new(id.ms.saturating_sub(1), 7);
        let after = EntryId::new(id.ms, id.seq + 1);
        self.pick([id, id, id, id, before, after])
    }

    fn create_target_name(&mut self) -> Vec<u8> {
        self.serial += 1;
        format!("target{}", self.serial).into()
    }

    fn choose_any_key(&mut self) -> String {
        self.pick([
            Self::choose_busy_key,
            Self::choose_quiet_key,
            Self::choose_quiet_key,
            Self::choose_store_key,
        ])(self)
    }

    fn choose_busy_key(&mut self) -> String {
        format!("busy{}", self.rng.u32(..self.busy_streams))
    }

    fn choose_quiet_key(&mut self) -> String {
        format!("quiet{}", self.rng.u32(..self.quiet_streams))
    }

    fn choose_store_key(&mut self) -> String {
        format!("store{}", self.rng.u32(..2))
    }

    fn choose_near_deadline_ms(&mut self) -> u64 {
        self.now_ms + self.pick([0, 10, 500, 8000])
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn generate_optionally<T>(
        &mut self,
        one_in: u32,
        make: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        self.one_in(one_in).then(|| make(self))
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).unwrap()
    }
}
