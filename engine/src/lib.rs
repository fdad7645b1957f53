//! Penstock's storage engine: durable streams with consumer groups, and stores of message groups, in one directory.
//!
//! ```
//! use penstock_engine::{Engine, GroupFrom, GroupRead, NewGroup, Options};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let directory = tempfile::tempdir()?;
//! let engine = Engine::open(&directory, Options::default())?;
//! engine.transact("jobs", |txn| txn.create_group("jobs", "workers", NewGroup::default()))?;
//! let id = engine.transact("jobs", |txn| txn.add("jobs", &["resize", "cat.png"]))?;
//!
//! let read = GroupRead::new("workers", "worker-1", 10);
//! let mut delivered = engine.transact("jobs", |txn| txn.read_group(&read, &[("jobs".into(), GroupFrom::New)]))?;
//! let job = delivered.streams[0].entries.next_row()?.unwrap();
//! assert_eq!(job.fields.unwrap().get("resize"), Some(&b"cat.png"[..]));
//!
//! assert_eq!(engine.transact("jobs", |txn| txn.acknowledge("jobs", "workers", &[id]))?, 1);
//! # Ok(()) }
//! ```
//!
//! [`Engine`] opens a directory and runs transactions. Every operation is a method of [`Txn`].
//!
//! # Map of the crate
//!
//! | Module | Contents |
//! |---|---|
//! | `offline` | Check, repair, backup and restore of a directory, without an engine |
//! | `engine` | Opening, running and retrying transactions, background threads |
//! | `checkpoint`, `recovery` | Saving the state of all keys, and rebuilding it |
//! | `types` | One directory per data type: its state, its records and its operations |
//! | `transaction` | Locked keys, space reservation, operations on keys of any type, replies |
//! | `keyspace` | Shards, the key index, waiters, timers |
//! | `log` | The log, the journal and the index: commits, replay and compaction. It knows no data type |
#![warn(missing_docs, clippy::exhaustive_enums)]

mod cache;
mod checkpoint;
mod clock;
mod engine;
mod error;
mod fields;
mod id;
mod keyspace;
mod limits;
mod log;
pub mod offline;
mod options;
mod recovery;
mod signal;
mod transaction;
mod types;
mod varint;

pub use clock::{Clock, SystemClock};
pub use engine::{DiskUsage, Engine, Recovery, Scope, Staged, Stats};
pub use error::{Corruption, Error, OpenError, RequestError, Result, StorageError};
pub use fields::Fields;
pub use id::{CommitNumber, EntryId, Key};
pub use keyspace::key_index::KeyCount;
pub use keyspace::waiters::{Subscription, Topic};
pub use log::disk::{Disk, DiskFile, LocalDisk};
pub use log::write::{CommitReport, Observer};
pub use options::{Durability, Options};
pub use transaction::Txn;
pub use transaction::reply::{Claim, Entries, ReadLimits, ReplySizer, Row, StreamEntries};
pub use types::data_type::Name;
pub use types::kind::Kind;
pub use types::message_store::operations::*;
pub use types::message_store::state::group::{Deadline, Sink, Target};
pub use types::message_store::state::groups::ListBy;
pub use types::message_store::state::members::InlineBytes;
pub use types::stream::entries::*;
pub use types::stream::groups::*;
pub use types::stream::state::idempotence::IdempotenceLimits;
pub use types::stream::state::pel::Deliveries;
pub use types::stream::state::policy::{Backoff, DeadLetters, DeliveryPolicy};
pub use types::stream::state::retention::Retention;

/// Compiles and runs the example of the embedding guide.
#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct EmbeddingGuide;
