//! RESP2 and RESP3, the Redis protocol.
//!
//! | Item | Job |
//! |---|---|
//! | [`encode`], [`Command`] | Write requests and replies |
//! | [`request`] | Parses requests in place |
//! | [`Scanner`] | Parses replies in place, from a buffer that may end anywhere |
//! | [`Value`] | An owned reply, built by the scanner |
//! | [`Client`] | A blocking connection over any stream |
//!
//! ```
//! use penstock_resp::{Command, Scanner, Value};
//!
//! assert_eq!(Command::new("XLEN").arg("jobs").encode(), b"*2\r\n$4\r\nXLEN\r\n$4\r\njobs\r\n");
//! assert_eq!(Value::parse(&mut Scanner::new(b":3\r\n"))?, Value::Integer(3));
//! # Ok::<(), penstock_resp::ScanError>(())
//! ```
#![warn(missing_docs)]

pub mod capacity;
mod client;
mod command;
pub mod encode;
mod error;
pub mod request;
mod scanner;
mod value;

pub use client::Client;
pub use command::{Arguments, Command};
pub use error::{ReplyError, ScanError};
pub use scanner::{Scanner, Token};
pub use value::Value;
