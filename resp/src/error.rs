//! The errors of reading a reply.

use std::io;

/// Why a scan returned no value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScanError {
    /// The buffer ends inside the value. More bytes may complete it.
    #[error("the reply is incomplete")]
    Incomplete,
    /// More bytes would not help. The error is boxed to keep results small on the fast path.
    #[error(transparent)]
    Failed(Box<ReplyError>),
}

/// A reply that is invalid, or is not what the caller asked for. Its text is safe to show on a terminal.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReplyError {
    /// The bytes are not canonical RESP. The message omits them, since they could be part of a payload.
    #[error("the reply is not RESP: {reason}")]
    Malformed {
        /// The rule that the bytes break.
        reason: &'static str,
    },
    /// The reply has another type than the caller asked for.
    #[error("expected {expected} in the reply, found {found}")]
    UnexpectedType {
        /// The type that the caller asked for.
        expected: &'static str,
        /// The type that the server sent.
        found: &'static str,
    },
    /// The server sent this error reply in place of a value.
    #[error("the server replied with the error {0:?}")]
    ErrorReply(String),
}

impl From<ReplyError> for ScanError {
    #[cold]
    fn from(error: ReplyError) -> Self {
        Self::Failed(Box::new(error))
    }
}

impl From<ScanError> for io::Error {
    fn from(error: ScanError) -> Self {
        match error {
            ScanError::Incomplete => io::ErrorKind::UnexpectedEof.into(),
            ScanError::Failed(error) => Self::new(io::ErrorKind::InvalidData, *error),
        }
    }
}
