//! Opening the file by the rules that let processes share it.

use std::fs::{File, Metadata};
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use redb::backends::FileBackend;
use redb::{
    Builder, ConcurrencyMode, Database, DatabaseError, ReadOnlyDatabase, ReadTransaction, ReadableDatabase,
    StorageBackend, WriteTransaction,
};

use super::backend::{Backend, Deadline, Header, poll};
use super::fault::{busy, translate, unpanicked};
use super::overlay::{Freeze, Repaired};
use super::overwrite::OverwriteWatch;
use super::rom_cache::Notes;
use super::shortcuts::Shortcuts;
use super::{Access, Settings};
use crate::base::error::{Error, ErrorKind, Result};

/// How every redb file begins.
const REDB_MAGIC: &[u8] = b"redb\x1A\x0A\xA9\x0D\x0A";

/// One open of the file.
pub(super) struct Connection {
    database: Option<Opened>,
    /// Which file was opened. The path may come to name another.
    file: Metadata,
    watch: Arc<OverwriteWatch>,
    /// The file of an exclusive open, whose header redb never reads again.
    exclusive_file: Option<Arc<dyn StorageBackend>>,
    /// Set after a failure that redb does not recover from; the store then opens the file again.
    failed: AtomicBool,
    /// The first failure of the file under redb, which refuses every later operation without saying what that was.
    cause: OnceLock<Error>,
    pub(super) shortcuts: Shortcuts,
    pub(super) notes: Notes,
}

enum Opened {
    Writable(Database),
    ReadOnly(ReadOnlyDatabase),
    /// A killed writer's file, repaired in memory. It is good for as long as the file keeps this header.
    Repaired(Repaired, Box<Header>),
}

impl Connection {
    /// Opens an existing file, or an empty one that is to become an archive. `check_pages` reads every page's checksum.
    pub(super) fn open(path: &Path, settings: &Settings, check_pages: bool) -> Result<Self> {
        let deadline = Deadline::after(settings.timeout);
        let opened = poll(deadline, || Self::try_open(path, settings, check_pages, deadline))?;
        opened.ok_or_else(|| busy().with_context(path.display()))
    }

    fn try_open(path: &Path, settings: &Settings, check_pages: bool, deadline: Deadline) -> Result<Option<Self>> {
        let file = open_file(path, settings.access != Access::Read)?;
        let identity = file.metadata().map_err(|error| cannot_open(path, error))?;
        if identity.len() > 0 && (check_pages || settings.access != Access::Read) {
            Freeze::new(open_file(path, false)?, deadline)?.check_bookkeeping()?;
        }
        let file = Arc::<dyn StorageBackend>::from(settings.wrap(FileBackend::new(file)));
        let exclusive_file = (settings.access == Access::Exclusive).then(|| file.clone());
        let (shortcuts, backend) = (Shortcuts::new(file.clone()), Backend::new(file, settings));
        let (watch, mut builder) = (backend.watch.clone(), builder(settings, check_pages));
        if settings.access != Access::Exclusive {
            builder.set_concurrency_mode(ConcurrencyMode::MultiWriter);
        }
        let opened = unpanicked(|| match settings.access {
            Access::Read => builder.open_read_only_with_backend(backend).map(Opened::ReadOnly),
            Access::Shared | Access::Exclusive => builder.create_with_backend(backend).map(Opened::Writable),
        })?;
        let opened = match opened {
            Ok(opened) => opened,
            Err(DatabaseError::DatabaseAlreadyOpen) => return Ok(None),
            Err(DatabaseError::RepairAborted) => {
                tracing::info!(?path, "reading through a repair in memory: the archive's last writer did not close it");
                let freeze = Freeze::new(open_file(path, false)?, deadline)?;
                Opened::Repaired(repair_in_memory(path, settings, check_pages)?, Box::new(freeze.header))
            }
            Err(error) => return Err(translate(error.into())),
        };
        let (failed, cause, notes) = (AtomicBool::new(false), OnceLock::new(), Notes::within(settings.cache_bytes));
        let connection =
            Self { database: Some(opened), file: identity, watch, exclusive_file, failed, cause, shortcuts, notes };
        // A file replaced between the open and the lock has no name any more, and a commit to it would be lost.
        let current = std::fs::metadata(path).map_err(|error| cannot_open(path, error))?;
        if settings.access != Access::Read {
            // Whoever gave the file its name may not have made that durable yet, and every commit rests on it.
            crate::base::files::sync_folder_of(path).map_err(|error| cannot_open(path, error))?;
        }
        Ok(same_file(&connection.file, &current).then_some(connection))
    }

    /// Begins a read, with the lock that it needs beyond redb's own. `None` if this open no longer shows the file.
    pub(super) fn begin_read(
        &self,
        path: &Path,
        settings: &Settings,
    ) -> Result<Option<(ReadTransaction, Option<Freeze>)>> {
        let mut freeze = None;
        let database: &dyn ReadableDatabase = match &self.database {
            Some(Opened::Writable(database)) => database,
            Some(Opened::ReadOnly(database)) => database,
            Some(Opened::Repaired(repaired, header)) => {
                let frozen = Freeze::new(open_file(path, false)?, Deadline::after(settings.timeout))?;
                if freeze.insert(frozen).header != **header {
                    self.failed.store(true, Ordering::Relaxed);
                    return Ok(None);
                }
                &repaired.database
            }
            None => return Ok(None),
        };
        Ok(self.begin(|| database.begin_read())?.map(|transaction| (transaction, freeze)))
    }

    /// Begins a write. `None` if this open no longer shows the file.
    pub(super) fn begin_write(&self) -> Result<Option<WriteTransaction>> {
        let Some(Opened::Writable(database)) = &self.database else {
            return Err(Error::invalid("the archive is open for reading only"));
        };
        self.look_for_overwrite();
        self.begin(|| database.begin_write())
    }

    fn begin<T, E: Into<redb::Error>>(&self, begin: impl FnOnce() -> Result<T, E>) -> Result<Option<T>> {
        let begun = self.run(begin);
        if self.watch.is_overwritten() { unpanicked(|| drop(begun)).map(|()| None) } else { begun.map(Some) }
    }

    /// Shows the watch an exclusive open's header. No write may be under way.
    fn look_for_overwrite(&self) {
        let mut header: Header = [0; _];
        if self.exclusive_file.as_ref().is_some_and(|file| file.read(0, &mut header).is_ok()) {
            // The watch remembers its verdict.
            let _ = self.watch.read(&header);
        }
    }

    /// Runs one redb operation, and remembers a failure after which redb would refuse every other.
    pub(super) fn run<T, E: Into<redb::Error>>(&self, operation: impl FnOnce() -> Result<T, E>) -> Result<T> {
        let outcome = unpanicked(operation).and_then(|outcome| outcome.map_err(|error| self.explain(error.into())));
        outcome.inspect_err(|error| {
            if !self.failed.swap(true, Ordering::Relaxed) && error.kind() != ErrorKind::Busy {
                tracing::warn!(?error, "an operation on the archive's file failed");
            }
        })
    }

    fn explain(&self, error: redb::Error) -> Error {
        match error {
            redb::Error::Io(_) => {
                let error = translate(error);
                self.cause.get_or_init(|| error.clone());
                error
            }
            redb::Error::PreviousIo => {
                // The thread that met the cause may not have noted it yet.
                let _ = poll(Deadline::after(Duration::from_secs(1)), || Ok::<_, ()>(self.cause.get()));
                self.cause.get_or_init(|| translate(error)).clone()
            }
            _ => translate(error),
        }
    }

    /// Whether the file's last writer did not close it, so that it is read through a repair in memory.
    pub(super) fn is_repaired(&self) -> bool {
        matches!(self.database, Some(Opened::Repaired(..)))
    }

    /// Whether it works and has a lock, between transactions too, that keeps the file from being replaced.
    pub(super) fn holds_file(&self) -> bool {
        !self.has_failed() && matches!(self.database, Some(Opened::Writable(_) | Opened::ReadOnly(_)))
    }

    /// Whether it works, and is an open of the file that `named` describes.
    pub(super) fn is_usable_for(&self, named: &Metadata) -> bool {
        !self.has_failed() && same_file(&self.file, named)
    }

    fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed) || self.watch.is_overwritten()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Closing commits, and so writes, and walks pages that may be damaged.
        self.look_for_overwrite();
        let _ = unpanicked(|| drop(self.database.take()));
    }
}

fn builder(settings: &Settings, check_pages: bool) -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(settings.cache_bytes).set_check_integrity_on_open(check_pages);
    builder
}

/// Opens a private view of the file. The caller keeps writers out while it is used.
pub(super) fn repair_in_memory(path: &Path, settings: &Settings, check_pages: bool) -> Result<Repaired> {
    Repaired::open(settings.wrap(FileBackend::new(open_file(path, false)?)), &builder(settings, check_pages))
}

/// Whether the file begins as a redb file does.
pub(super) fn is_redb_file(path: &Path) -> Result<bool> {
    // Opening a named pipe would wait for its other end.
    if !std::fs::metadata(path).map_err(|error| cannot_open(path, error))?.is_file() {
        return Ok(false);
    }
    let mut start = Vec::new();
    let read = open_file(path, false)?.take(REDB_MAGIC.len() as u64).read_to_end(&mut start);
    read.map_err(|error| cannot_open(path, error))?;
    Ok(start == REDB_MAGIC)
}

fn open_file(path: &Path, write: bool) -> Result<File> {
    File::options().read(true).write(write).open(path).map_err(|error| cannot_open(path, error))
}

pub(super) fn cannot_open(path: &Path, error: std::io::Error) -> Error {
    Error::io(format!("cannot open the archive {}", path.display()), error)
}

#[cfg(unix)]
fn same_file(a: &Metadata, b: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

#[cfg(not(unix))]
fn same_file(a: &Metadata, b: &Metadata) -> bool {
    a.created().ok() == b.created().ok()
}
