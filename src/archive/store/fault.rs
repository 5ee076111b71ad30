//! The store's errors, and turning redb's errors and panics into them.

use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use redb::BackendError;

use crate::base::error::{Error, ErrorCause, ErrorKind, Result, panic_message};

pub(super) fn damaged(detail: impl Display) -> Error {
    Error::corrupt(format!("the archive is damaged: {detail}")).with_cause(ErrorCause::ArchiveDamaged)
}

/// Damage to the index, which can be made again from the log.
pub(super) fn index_damaged(detail: impl Display) -> Error {
    Error::corrupt(format!("the archive's index is damaged: {detail}")).with_cause(ErrorCause::IndexDamaged)
}

pub(super) fn cut_short() -> Error {
    damaged("the file is cut short")
}

pub(super) fn missing_content() -> Error {
    damaged("some content is missing or cut short")
}

pub(super) fn busy() -> Error {
    Error::busy("another process or handle holds a lock on the archive").with_help("try again when it has finished")
}

pub(super) fn not_an_archive(path: &Path) -> Error {
    Error::invalid(format!("{} is not a romdb archive", path.display())).with_cause(ErrorCause::NotAnArchive)
}

pub(super) fn later_format(path: &Path, version: u64) -> Error {
    let (path, known) = (path.display(), super::FORMAT_VERSION);
    Error::unsupported(format!("{path} has format version {version}, and this romdb reads up to version {known}"))
        .with_help("use a later romdb")
}

pub(super) fn cannot_open(path: &Path, error: io::Error) -> Error {
    Error::io(format!("cannot open the archive {}", path.display()), error)
}

pub(super) fn io_failure(error: io::Error) -> Error {
    let is_full =
        matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge);
    let failure = Error::new(ErrorKind::Io, "cannot read or write the archive").with_source(error);
    if !is_full {
        return failure;
    }
    failure.with_help("make room or compact the archive, and then try again; what was saved before this is kept")
}

/// Turns damage into `None`, for a caller that can do without the value. Any other error stays one.
pub(crate) fn unless_damaged<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Corrupt => Ok(None),
        other => other.map(Some),
    }
}

/// Runs one redb operation, and translates its error or its panic.
pub(super) fn guarded<T, E: Into<redb::Error>>(operation: impl FnOnce() -> Result<T, E>) -> Result<T> {
    unpanicked(operation)?.map_err(|error| translate(error.into()))
}

/// Runs one redb operation. redb trusts its pages and panics on some wrong ones, so a panic here is *corrupt*.
///
/// romdb's own code under redb runs inside [`own_code`], so that its bugs never arrive here as panics.
pub(super) fn unpanicked<T>(operation: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(operation)).map_err(|panic| {
        damaged("a page does not have the layout it should")
            .with_source(format!("redb says: {}", panic_message(&*panic)))
    })
}

/// Runs romdb's own code that redb has called. [`translate`] gives its error back, and its panic as *internal*.
pub(super) fn own_code<T>(body: impl FnOnce() -> Result<T>) -> Result<T, BackendError> {
    let outcome = catch_unwind(AssertUnwindSafe(body));
    let outcome = outcome.unwrap_or_else(|panic| Err(Error::internal(panic_message(&*panic))));
    outcome.map_err(|error| BackendError::Io(io::Error::other(error)))
}

/// Translates the outcome of a call to one of redb's backends.
pub(super) fn on_backend<T>(outcome: Result<T, BackendError>) -> Result<T> {
    outcome.map_err(|error| translate(redb::StorageError::from(error).into()))
}

pub(super) fn translate(error: redb::Error) -> Error {
    use redb::Error as Redb;
    match error {
        Redb::Io(error) => error.downcast::<Error>().unwrap_or_else(translate_io),
        Redb::DatabaseAlreadyOpen | Redb::LockProtocolMismatch | Redb::WouldBlock => busy(),
        Redb::PreviousIo | Redb::DatabaseClosed | Redb::Unsupported | Redb::Backend(_) => {
            Error::new(ErrorKind::Io, format!("cannot read or write the archive: {error}"))
        }
        // Stored bytes cause each of these. The last two follow a panic on a wrong page, in this or another thread.
        Redb::Corrupted(_)
        | Redb::RepairAborted
        | Redb::UpgradeRequired(_)
        | Redb::UnorderedKey
        | Redb::TableTypeMismatch(_)
        | Redb::TableIsMultimap(_)
        | Redb::TypeDefinitionChanged(_)
        | Redb::TableDoesNotExist(_)
        | Redb::LockPoisoned(_)
        | Redb::TransactionPoisoned => damaged(error),
        misuse => Error::internal(format_args!("redb refused an operation: {misuse}")),
    }
}

fn translate_io(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::WouldBlock => busy(),
        io::ErrorKind::UnexpectedEof => damaged("it refers to a page past the end of the file"),
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => damaged(error),
        _ => io_failure(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_romdbs_own_code_is_a_bug_and_keeps_its_message() {
        let under_redb = || own_code::<()>(|| panic!("the planted bug")).map_err(redb::StorageError::from);
        let error = guarded(under_redb).unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Internal, "INTERNAL_ERROR"));
        assert!(error.message().contains("the planted bug") && !error.help().unwrap().contains("backup"), "{error:?}");
    }

    #[test]
    fn a_misuse_of_redb_is_a_bug_and_its_panic_is_damage() {
        assert_eq!(translate(redb::Error::TransactionInProgress).kind(), ErrorKind::Internal);
        assert_eq!(translate(redb::Error::Corrupted("a page".into())).kind(), ErrorKind::Corrupt);
        let error = unpanicked(|| panic!("index 9 out of range")).unwrap_err();
        assert!(error.kind() == ErrorKind::Corrupt && format!("{error:#}").contains("index 9"), "{error:?}");
    }
}
