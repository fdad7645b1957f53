//! Why a handler returns without a reply, and Redis's error texts.

use penstock_engine::{Error, RequestError};

use crate::resp::Reply;

/// Redis quotes at most this much of an argument that it does not know.
pub const QUOTED_BYTES: usize = 128;

/// The first token of an error reply, by which clients classify it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorCode {
    Generic,
    OutOfMemory,
    ExecAbort,
    NoAuth,
    NoGroup,
    BusyGroup,
    NoProtocol,
    Unblocked,
    WrongPassword,
    WrongType,
    Conflict,
}

impl ErrorCode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Generic => "ERR",
            Self::OutOfMemory => "OOM",
            Self::ExecAbort => "EXECABORT",
            Self::NoAuth => "NOAUTH",
            Self::NoGroup => "NOGROUP",
            Self::BusyGroup => "BUSYGROUP",
            Self::NoProtocol => "NOPROTO",
            Self::Unblocked => "UNBLOCKED",
            Self::WrongPassword => "WRONGPASS",
            Self::WrongType => "WRONGTYPE",
            Self::Conflict => "CONFLICT",
        }
    }
}

pub type CommandResult<T = ()> = Result<T, CommandError>;

/// In each case nothing has changed, and what the handler wrote of its reply is dropped.
pub enum CommandError {
    Failed(Box<ErrorReply>),
    /// It would have to wait for the disk or for a key, which only a worker may do.
    WouldBlock,
    /// It waits as the session's `wait` describes, and will then be run again.
    Blocked,
}

pub struct ErrorReply {
    pub code: ErrorCode,
    pub message: Vec<u8>,
}

impl ErrorReply {
    /// Fills each `{}` of the template with one of the client's arguments, which may be any bytes.
    #[cold]
    pub fn new(code: ErrorCode, template: &str, arguments: &[&[u8]]) -> Self {
        let mut message = Vec::new();
        let mut arguments = arguments.iter();
        for text in template.split("{}") {
            message.extend_from_slice(text.as_bytes());
            // Redis quotes an argument only up to its first zero byte.
            message.extend(
                arguments
                    .next()
                    .into_iter()
                    .copied()
                    .flatten()
                    .take_while(|&&byte| byte != 0),
            );
        }
        Self { code, message }
    }

    pub fn wrong_arity(command: &str) -> Self {
        Self::new(
            ErrorCode::Generic,
            "wrong number of arguments for '{}' command",
            &[command.as_bytes()],
        )
    }

    pub fn write(&self, reply: &mut Reply) {
        reply.put_error(self.code.as_str(), &self.message);
    }
}

impl From<ErrorReply> for CommandError {
    fn from(error: ErrorReply) -> Self {
        Self::Failed(Box::new(error))
    }
}

impl CommandError {
    pub fn with_code(code: ErrorCode, message: &str) -> Self {
        ErrorReply {
            code,
            message: message.into(),
        }
        .into()
    }

    pub fn from_message(message: &str) -> Self {
        Self::with_code(ErrorCode::Generic, message)
    }

    pub fn from_template(template: &str, arguments: &[&[u8]]) -> Self {
        ErrorReply::new(ErrorCode::Generic, template, arguments).into()
    }

    pub fn invalid_syntax() -> Self {
        Self::from_message("syntax error")
    }

    pub fn no_such_key() -> Self {
        Self::from_message("no such key")
    }
}

/// Refuses the command with `ERR message` unless the condition holds.
#[inline]
pub fn require(condition: bool, message: &str) -> CommandResult {
    condition.ok_or_else(|| CommandError::from_message(message))
}

impl From<Error> for CommandError {
    #[cold]
    fn from(error: Error) -> Self {
        match error {
            Error::WouldBlock => Self::WouldBlock,
            Error::Refused(refusal) => refusal.into(),
            Error::DiskFull => Self::from_message(&error.to_string()),
            _ => {
                tracing::error!(%error, "a command failed");
                Self::from_message(&error.to_string())
            }
        }
    }
}

impl From<RequestError> for CommandError {
    fn from(refusal: RequestError) -> Self {
        Self::from_message(match refusal {
            RequestError::WrongKind => {
                let message = "Operation against a key holding the wrong kind of value";
                return Self::with_code(ErrorCode::WrongType, message);
            }
            RequestError::GroupExists => {
                return Self::with_code(ErrorCode::BusyGroup, "Consumer Group name already exists");
            }
            RequestError::Conflict => {
                return Self::with_code(ErrorCode::Conflict, &refusal.to_string());
            }
            RequestError::NoSuchKey => return Self::no_such_key(),
            RequestError::IdZero => "The ID specified in XADD must be greater than 0-0",
            RequestError::IdNotAboveLast => {
                "The ID specified in XADD is equal or smaller than the target stream top item"
            }
            RequestError::IdsExhausted => {
                "The stream has exhausted the last possible ID, unable to add more items"
            }
            RequestError::LastIdBelowNewest => {
                "The ID specified in XSETID is smaller than the target stream top item"
            }
            RequestError::LastIdBelowDeleted => {
                "The ID specified in XSETID is smaller than current max_deleted_entry_id"
            }
            RequestError::AddedBelowLength => {
                "The entries_added specified in XSETID is smaller than the target stream length"
            }
            RequestError::NoSuchEntry => "No such message in stream",
            RequestError::IdempotentIdTaken => {
                "IID already exists for this producer with a different stream ID"
            }
            unknown_to_redis => return Self::from_message(&unknown_to_redis.to_string()),
        })
    }
}
