//! Commands. One table describes them all; dispatch, COMMAND, the metrics and the reference page follow from it.
//!
//! Each data type is a directory with its handlers, its reply writers and its rows in `table.rs`. To add a command,
//! write its handler and its row. To add a type, also list its family in this directory's `table.rs`.
//!
//! Imports point one way: `execution`, `table`, the handlers, `call`, `session`, `registry`, `spec`.

mod admit;
mod args;
mod call;
mod client;
mod definition;
mod error;
mod execution;
mod glob;
mod help;
mod ids;
mod key;
mod message_store;
mod reference;
mod registry;
mod server;
mod session;
mod spec;
mod stream;
mod table;
mod transaction;
mod wait;

pub(crate) use admit::{Admission, admit_request};
pub(crate) use call::Call;
pub(crate) use error::{CommandError, ErrorCode};
pub(crate) use execution::{BlockingPolicy, Execution, Executor, PipelineBatch};
pub use reference::reference_page;
pub use registry::Registry;
pub(crate) use session::Session;
pub use spec::{Command, Flags};
pub use table::get_registry;
