//! Operations on a stream's entries and settings.

pub(super) mod add;
pub(super) mod copy;
mod defaults;
pub(super) mod delete;
pub(super) mod idempotent;
pub(super) mod info;
mod locked_stream;
mod pending_walk;
pub(super) mod read;
mod references;
pub(super) mod retain;
mod target;
pub(super) mod trim;

pub use add::{AddOptions, NewId};
pub(crate) use defaults::SharedStreamDefaults;
pub use defaults::StreamDefaults;
pub use delete::Deletion;
pub use idempotent::Idempotent;
pub use info::{SetId, StreamInfo};
pub use read::{Direction, ReadFrom};
pub use references::References;
pub(crate) use target::Payloads;
pub use trim::{Threshold, Trim};
