//! Turning redb's errors and panics into romdb's errors.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::base::error::{Error, ErrorCause, ErrorKind, Result};

/// Runs one redb operation. redb trusts its pages and panics on some damaged ones, which here is *corrupt*.
pub(super) fn guarded<T, E: Into<redb::Error>>(operation: impl FnOnce() -> Result<T, E>) -> Result<T> {
    unpanicked(operation)?.map_err(|error| translate(error.into()))
}

pub(super) fn unpanicked<T>(operation: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(operation)).map_err(|_| damaged("a page does not have the layout it should"))
}

pub(super) fn damaged(detail: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the archive is damaged: {detail}")).with_cause(ErrorCause::ArchiveDamaged)
}

pub(super) fn busy() -> Error {
    Error::busy("another process or handle holds a lock on the archive").with_help("try again when it has finished")
}

pub(super) fn translate(error: redb::Error) -> Error {
    use redb::Error as Redb;
    match error {
        Redb::Io(error) => match error.kind() {
            io::ErrorKind::WouldBlock => busy(),
            io::ErrorKind::UnexpectedEof => damaged("it refers to a page past the end of the file"),
            io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => damaged(error),
            _ => Error::new(ErrorKind::Io, "cannot read or write the archive").with_source(error),
        },
        Redb::DatabaseAlreadyOpen | Redb::LockProtocolMismatch => busy(),
        Redb::PreviousIo | Redb::DatabaseClosed | Redb::Unsupported | Redb::Backend(_) => {
            Error::new(ErrorKind::Io, format!("cannot read or write the archive: {error}"))
        }
        other => damaged(other),
    }
}
