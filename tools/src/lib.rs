//! Clients of a server, which the `penstock` binary offers as subcommands.
//!
//! | Module | Job |
//! |---|---|
//! | [`copy`] | `penstock copy`: moves streams and message stores from one server to another |
//! | [`top`] | `penstock top`: a terminal view of a daemon's metrics |

pub mod copy;
pub mod top;
