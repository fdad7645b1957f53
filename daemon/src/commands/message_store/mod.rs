//! Message groups: the `MG.*` commands.

pub mod add;
pub mod dump;
pub mod lock;
mod options;
pub mod read;
mod reply;
pub mod table;
pub mod update;
