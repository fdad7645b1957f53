//! Why a request cannot be parsed.

/// A frame that cannot be read. Nothing after it can be trusted, so the connection closes.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message is the description")]
#[non_exhaustive]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    ArgumentCount,
    #[error("invalid bulk length")]
    ArgumentLength,
    #[error("expected '$', got '{}'", .0.escape_ascii())]
    NotBulk(u8),
    #[error("expected CRLF after a bulk string")]
    Unterminated,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big inline request")]
    InlineTooLong,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedCount,
    #[error("unauthenticated bulk length")]
    UnauthenticatedLength,
    #[error("invalid multibulk length: the request is over the max-request-size of {0} bytes")]
    TooManyArguments(usize),
    #[error("invalid bulk length: the request is over the max-request-size of {0} bytes")]
    TooLarge(usize),
}
