//! Transactions. EXEC runs other commands, so it is part of the executor.

mod handlers;
pub mod table;
