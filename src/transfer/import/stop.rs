//! The two reasons for which reading a source ends early.
//!
//! They have types of their own so that a stop can never be reported as a fault of the item that was being read.

use crate::base::error::Error;

/// The committing thread takes no more work, because a commit or the caller's callback failed. That thread has the
/// error, so the reading thread only needs to return.
#[derive(Debug)]
pub(crate) struct Stopped;

/// Why a source, or one file of it, was not read to its end.
#[derive(Debug)]
pub(crate) enum ReadError {
    /// See [`Stopped`].
    Stopped,
    /// The rest cannot be read.
    Fault(Error),
}

impl From<Stopped> for ReadError {
    fn from(_: Stopped) -> Self {
        Self::Stopped
    }
}

impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}
