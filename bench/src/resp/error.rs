//! The result of reading replies that may not have arrived in full.

use penstock_resp::ScanError;

pub type ReadResult<T> = Result<T, ReadError>;

#[derive(Debug)]
pub enum ReadError {
    /// More bytes have to arrive first.
    Incomplete,
    /// The server sent an error, or a reply that fails verification.
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for ReadError {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<ScanError> for ReadError {
    #[inline]
    fn from(error: ScanError) -> Self {
        match error {
            ScanError::Incomplete => Self::Incomplete,
            ScanError::Failed(error) => Self::Failed((*error).into()),
        }
    }
}
