//! Turning redb's errors and panics into romdb's errors, and telling damage from bugs.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use redb::BackendError;

use crate::base::error::{Error, ErrorCause, ErrorKind, Result, panic_message};

/// Runs one redb operation, and translates its error or its panic.
pub(super) fn guarded<T, E: Into<redb::Error>>(operation: impl FnOnce() -> Result<T, E>) -> Result<T> {
    unpanicked(operation)?.map_err(|error| translate(error.into()))
}

/// Runs one redb operation. redb trusts its pages and panics on some damaged ones, so a panic here is *corrupt*.
///
/// romdb's own code under redb runs inside [`own_code`], so that its bugs never arrive here as panics.
pub(super) fn unpanicked<T>(operation: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(operation)).map_err(|panic| {
        damaged("a page does not have the layout it should")
            .with_source(format!("redb says: {}", panic_message(&*panic)))
    })
}

/// Runs romdb's own code that redb has called. A panic in it is a bug, which [`translate`] passes on as *internal*.
pub(super) fn own_code<T>(body: impl FnOnce() -> Result<T, BackendError>) -> Result<T, BackendError> {
    catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|panic| Err(BackendError::Io(io::Error::other(Error::internal(panic_message(&*panic))))))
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
        Redb::Io(error) => error.downcast::<Error>().unwrap_or_else(translate_io),
        Redb::DatabaseAlreadyOpen | Redb::LockProtocolMismatch | Redb::WouldBlock => busy(),
        Redb::PreviousIo | Redb::DatabaseClosed | Redb::Unsupported | Redb::Backend(_) => {
            Error::new(ErrorKind::Io, format!("cannot read or write the archive: {error}"))
        }
        // Stored bytes cause each of these. The last two follow a panic on a damaged page, in this or another thread.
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
        _ => Error::new(ErrorKind::Io, "cannot read or write the archive").with_source(error),
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Bound;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    use redb::StorageBackend;
    use redb::backends::FileBackend;

    use super::*;
    use crate::archive::store::Disk;
    use crate::{Key, OpenOptions};

    /// Stands for romdb's code under redb, with a bug that can be switched on.
    #[derive(Debug, Default)]
    struct Buggy(AtomicBool);

    #[derive(Debug)]
    struct BuggyFile(Arc<Buggy>, FileBackend);

    impl Disk for Buggy {
        fn attach(self: Arc<Self>, file: FileBackend) -> Box<dyn StorageBackend> {
            Box::new(BuggyFile(self, file))
        }
    }

    impl StorageBackend for BuggyFile {
        fn len(&self) -> Result<u64, BackendError> {
            self.1.len()
        }

        fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
            self.1.read(offset, out)
        }

        fn set_len(&self, len: u64) -> Result<(), BackendError> {
            self.1.set_len(len)
        }

        fn sync_data(&self) -> Result<(), BackendError> {
            self.1.sync_data()
        }

        fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
            assert!(!self.0.0.load(Ordering::Relaxed), "the planted bug");
            self.1.write(offset, data)
        }

        fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
            self.1.try_lock_range(start, end)
        }

        fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
            self.1.try_lock_shared_range(start, end)
        }

        fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
            self.1.unlock_range(start, end)
        }

        fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
            self.1.query_lock_range(start, end)
        }
    }

    #[test]
    fn a_panic_in_romdbs_own_code_is_a_bug_and_keeps_its_message() {
        let (folder, bug) = (tempfile::tempdir().unwrap(), Arc::new(Buggy::default()));
        let mut options = OpenOptions::new().exclusive(true);
        options.settings.disk = Some(bug.clone());
        let archive = options.create(folder.path().join("a.romdb"), Key::from_seed(&[1; 32])).unwrap();
        let id = "material://t/a".parse().unwrap();

        bug.0.store(true, Ordering::Relaxed);
        let error = archive.save_material(&id, "one").unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Internal, "INTERNAL_ERROR"));
        assert!(error.message().contains("the planted bug") && !error.help().unwrap().contains("backup"), "{error:?}");

        bug.0.store(false, Ordering::Relaxed);
        archive.save_material(&id, "one").unwrap();
        assert!(archive.verify().unwrap().is_ok());
    }

    #[test]
    fn a_misuse_of_redb_is_a_bug_and_its_panic_is_damage() {
        assert_eq!(translate(redb::Error::TransactionInProgress).kind(), ErrorKind::Internal);
        assert_eq!(translate(redb::Error::Corrupted("a page".into())).kind(), ErrorKind::Corrupt);
        let error = unpanicked(|| panic!("index 9 out of range")).unwrap_err();
        assert!(error.kind() == ErrorKind::Corrupt && format!("{error:#}").contains("index 9"), "{error:?}");
    }
}
