//! Opening a format 1 file for the length of one read, beside any program that still writes that format.

use std::fs::File;
use std::io;
use std::ops::Bound;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use redb::backends::FileBackend;
use redb::{
    BackendError, Builder, ConcurrencyMode, Database, DatabaseError, ReadableDatabase, StorageBackend, TableError,
};

use crate::archive::store::Settings;
use crate::archive::store::fault::{
    cannot_open, damaged, guarded, later_format, not_an_archive, on_backend, own_code, translate, unpanicked,
};
use crate::archive::store::file::{ArchiveFile, PAGE};
use crate::archive::store::index::{Base, Folded, Overlay, Table};
use crate::archive::store::lock::{self, Deadline, Mode, poll};
use crate::archive::store::tables::number;
use crate::archive::store::view::View;
use crate::base::error::Result;
use crate::base::fork::Unshared;
use crate::base::sync::Mutex;
use crate::base::threads::Pause;

const TABLES: [Table; 5] = [Table::Meta, Table::Packs, Table::Ledger, Table::Tree, Table::Signatures];

/// What a handle keeps of a format 1 file between reads.
#[derive(Default)]
pub(crate) struct Format1 {
    repaired: Mutex<Option<Arc<Repaired>>>,
}

/// A view of a format 1 file, and what keeps it true.
pub(crate) struct Reading {
    pub(crate) view: View,
    _repaired: Option<Arc<Repaired>>,
    _locks: ArchiveFile,
}

impl Format1 {
    /// Begins a read of `file`, which is at `path`. `None` while another program has the file to itself.
    pub(crate) fn begin(&self, file: ArchiveFile, path: &Path, settings: &Settings) -> Result<Option<Reading>> {
        let own = Unshared::open(|| File::open(path), FileBackend::new).map_err(|error| cannot_open(path, error))?;
        let Settings { timeout, is_covered, .. } = *settings;
        let backend = Patient { file: own, timeout, is_covered, stop: settings.stop.clone() };
        let opened = unpanicked(|| {
            let mut builder = Builder::new();
            builder.set_cache_size(settings.cache_bytes).set_concurrency_mode(ConcurrencyMode::MultiWriter);
            builder.open_read_only_with_backend(backend)
        })?;
        let (database, _repaired): (Arc<dyn ReadableDatabase + Send + Sync>, _) = match opened {
            Ok(database) => (Arc::new(database), None),
            Err(DatabaseError::DatabaseAlreadyOpen | DatabaseError::LockProtocolMismatch) => return Ok(None),
            // The file's last writer was killed. Any new writer is kept out while the file is read as it left it.
            Err(DatabaseError::RepairAborted) => {
                if !settings.is_covered && !file.locks.try_keep(lock::EVERYTHING, Mode::Shared)? {
                    return Ok(None);
                }
                let repaired = self.repaired(path, settings)?;
                (repaired.database.clone().ok_or_else(|| damaged("it cannot be repaired"))?, Some(repaired))
            }
            Err(error) => return Err(translate(error.into())),
        };
        if !file.is_at(path)? {
            return Ok(None);
        }
        Ok(Some(Reading { view: view_of(database, path)?, _repaired, _locks: file }))
    }

    /// The file, repaired in memory. A repair may read all of the file, so it is kept while the first page stays.
    fn repaired(&self, path: &Path, settings: &Settings) -> Result<Arc<Repaired>> {
        let (file, mut first_page) = (WholeFile::open(path, settings)?, vec![0; PAGE as usize]);
        file.read_page(0, &mut first_page)?;
        let mut known = self.repaired.lock();
        if let Some(repaired) = known.as_ref().filter(|repaired| repaired.first_page == first_page) {
            return Ok(repaired.clone());
        }
        tracing::info!(?path, "reading through a repair in memory: the archive's last writer did not close it");
        let copy = Overlay::new(Some(Arc::new(file)));
        let database =
            guarded(|| Builder::new().set_cache_size(settings.cache_bytes).create_with_backend(copy.clone()))?;
        Ok(known.insert(Arc::new(Repaired { first_page, copy, database: Some(Arc::new(database)) })).clone())
    }
}

/// Refuses another program's database.
fn view_of(database: Arc<dyn ReadableDatabase + Send + Sync>, path: &Path) -> Result<View> {
    let has_meta = guarded(|| match database.begin_read()?.open_table(Table::Meta.definition()) {
        Err(TableError::Storage(error)) => Err(redb::Error::from(error)),
        other => Ok(other.is_ok()),
    })?;
    if !has_meta {
        return Err(not_an_archive(path));
    }
    let mut view = View::empty(None, 0, Weak::new());
    view.folded = Some(Arc::new(Folded::read(database.clone(), [Table::Meta])?));
    if view.get(Table::Meta, b"magic")?.as_deref() != Some(b"romdb archive") {
        return Err(not_an_archive(path));
    }
    match view.get(Table::Meta, b"format")?.as_deref().map(number).transpose()? {
        Some(1) => {}
        None | Some(0) => return Err(damaged("it has no format version")),
        Some(version) => return Err(later_format(path, version)),
    }
    view.folded = Some(Arc::new(Folded::read(
        database,
        TABLES.into_iter().chain(Table::INDEXES).filter(|table| *table != Table::Events),
    )?));
    view.packs.clone_from(&view.folded);
    // If the index of erasures cannot be read, each look-up in it reports that.
    view.has_erasures = view.find_erasures().unwrap_or(true);
    Ok(view)
}

struct Repaired {
    first_page: Vec<u8>,
    copy: Overlay,
    database: Option<Arc<Database>>,
}

impl Drop for Repaired {
    fn drop(&mut self) {
        // redb commits as it closes, and by then a writer may have reused the pages that it would walk.
        self.copy.take();
        let _ = unpanicked(|| drop(self.database.take()));
    }
}

#[derive(Debug)]
struct WholeFile {
    file: ArchiveFile,
    length: u64,
}

impl WholeFile {
    fn open(path: &Path, settings: &Settings) -> Result<Self> {
        let file = ArchiveFile::open(path, &settings.with_access(crate::archive::store::Access::Read))?;
        Ok(Self { length: file.len()?, file })
    }
}

impl Base for WholeFile {
    fn length(&self) -> u64 {
        self.length
    }

    fn read_page(&self, number: u64, page: &mut [u8]) -> Result<()> {
        self.file.read_up_to(number * PAGE, page).map(|count| page[count..].fill(0))
    }
}

/// The file under a read-only redb, whose waits for a lock end after `timeout`.
#[derive(Debug)]
struct Patient {
    file: Unshared<FileBackend>,
    timeout: Duration,
    /// Whether another handle of this process holds every lock for this one, which then needs none of its own.
    is_covered: bool,
    stop: Option<Pause>,
}

type Outcome<T> = Result<T, BackendError>;

impl Patient {
    fn file(&self) -> Outcome<&FileBackend> {
        own_code(|| self.file.get())
    }

    fn wait(&self, attempt: impl Fn() -> Outcome<bool>) -> Outcome<()> {
        let attempt = || on_backend(attempt()).map(|locked| locked.then_some(()));
        own_code(|| poll(Deadline::after(self.timeout), attempt))?
            .ok_or(BackendError::Io(io::ErrorKind::WouldBlock.into()))
    }
}

impl StorageBackend for Patient {
    fn len(&self) -> Outcome<u64> {
        self.file()?.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        own_code(|| self.stop.as_ref().map_or(Ok(()), Pause::require_off))?;
        self.file()?.read(offset, out)
    }

    fn set_len(&self, _: u64) -> Outcome<()> {
        Err(BackendError::Unsupported)
    }

    fn sync_data(&self) -> Outcome<()> {
        self.file()?.sync_data()
    }

    fn write(&self, _: u64, _: &[u8]) -> Outcome<()> {
        Err(BackendError::Unsupported)
    }

    fn close(&self) -> Outcome<()> {
        self.file()?.close()
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        Ok(self.is_covered || self.file()?.try_lock_range(start, end)?)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        Ok(self.is_covered || self.file()?.try_lock_shared_range(start, end)?)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.wait(|| self.try_lock_range(start, end))
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.wait(|| self.try_lock_shared_range(start, end))
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        if self.is_covered { Ok(()) } else { self.file()?.unlock_range(start, end) }
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        Ok(!self.is_covered && self.file()?.query_lock_range(start, end)?)
    }
}
