//! The archive's file. Only this module knows where and how bytes are kept, and only `archive` can see it.
//!
//! The file is a *log* of frames, which is the record, and an *index*, which says where to look in the log and can be
//! made again from it. `docs/storage.md` says why, and `docs/format.md` has the bytes.
//!
//! | To learn how | Read |
//! |---|---|
//! | Bytes are laid out | `log/`, `row.rs` and `index/` |
//! | A read finds the newest commit | `status.rs`, `connection.rs`, `tail.rs`, `snapshot.rs` |
//! | A [`View`] answers | `tables.rs`, `content.rs`, `index/lookups.rs`, `places.rs` |
//! | A write becomes durable | `writer.rs`, `append.rs`, `output.rs`, `spare.rs`, with the rules named in `rule.rs` |
//! | Content is compressed, and large content is kept | `packing.rs`, `compression.rs`, `prefixes.rs`, `upload.rs`, `chunk_table.rs`, `chunks.rs`, `slots.rs` |
//! | Rows reach the index | `backlog.rs`, `index/fold.rs` |
//! | Processes share the file | `lock.rs`, `run_lock.rs`, `replace.rs` |
//! | Damage is found, passed and mended | `check.rs`, `commits.rs`, `mend.rs` |
//! | The older format is read | `format1/` |
//!
//! Invariants:
//! - A write is durable when [`Writer::append`] returns, and a crash keeps all of it or none.
//! - A frame never changes once it is durable, except that its content can be erased, freed or mended.
//! - A reader never changes a byte of the file.
//! - Content enters only through [`Appender::append`], and reaches a user only after it has matched its digest.
//! - The store checks no signature and no role. A leaf or an index row that it returns is only what the file says.
//! - In a forked child, an inherited handle gives errors, and dropping it changes neither the file nor a lock.
//! - Damaged bytes give a *corrupt* error, never a panic, and are never cut off the file.

mod append;
mod backlog;
mod check;
mod chunk_table;
mod chunks;
mod commits;
mod compression;
mod connection;
mod content;
mod fault;
mod file;
mod format1;
mod index;
mod lock;
mod log;
mod mend;
mod output;
mod packing;
mod places;
mod prefixes;
mod replace;
mod row;
mod rule;
mod run_lock;
#[cfg(test)]
mod simulation;
mod slots;
mod snapshot;
mod spare;
mod status;
mod tables;
mod tail;
mod upload;
mod view;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

pub(super) use append::Appender;
pub(super) use chunks::Chunks;
pub(super) use commits::{LogCommits, StoredCommit};
use connection::{Connection, Start};
pub(super) use content::{Checked, Object};
pub(super) use fault::unless_damaged;
use fault::{busy, cannot_open, not_an_archive};
use file::ArchiveFile;
use format1::Format1;
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) use index::Series;
pub(super) use index::{Index, IndexCheck, IndexFault, IndexSums, NameRow, Sifted};
use lock::{Deadline, poll};
use log::{Header, Salt};
pub(super) use mend::RightBytes;
pub(super) use packing::{Compression, NewChunk, NewContent, Packing};
pub(super) use prefixes::may_have_prefix;
pub(super) use replace::Replacing;
pub(super) use row::{Extent, LedgerRow, Place};
pub(crate) use run_lock::{RunClaim, RunLocks};
use status::Status;
pub(super) use upload::{Piece, Upload};
pub(super) use view::{Note, View};
pub(super) use writer::Writer;

use super::options::UpgradeProgress;
use crate::base::error::{Error, Result};
use crate::base::fork::Home;
use crate::base::sync::{Mutex, Turns};
use crate::base::threads::Pause;

/// The version of the file format that this library writes.
const FORMAT_VERSION: u64 = 2;

/// What a handle may do, and whom it keeps out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Never changes a byte of the file.
    Read,
    /// Writes, beside other writers and readers.
    Shared,
    /// Writes, and keeps every other handle out.
    Exclusive,
    /// Writes a new file that nobody else knows of yet. Nothing is synced.
    Draft,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) access: Access,
    /// How long any one wait for a lock may take.
    pub(crate) timeout: Duration,
    pub(crate) cache_bytes: usize,
    pub(crate) on_upgrade: UpgradeProgress,
    /// Whether another handle of this process has the file to itself, and lets this one read it.
    is_covered: bool,
    /// Once this is requested, every read of the file fails. Only a handle for a scan has one.
    stop: Option<Pause>,
    /// Whether a new file gets the salt that turns its checksums off.
    #[cfg(any(test, fuzzing))]
    pub(crate) is_unchecked: bool,
    /// Puts a simulated disk under the file.
    #[cfg(test)]
    pub(crate) disk: Option<Arc<simulation::Disk>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            access: Access::Shared,
            timeout: Duration::from_secs(10),
            cache_bytes: 64 << 20,
            on_upgrade: UpgradeProgress::default(),
            is_covered: false,
            stop: None,
            #[cfg(any(test, fuzzing))]
            is_unchecked: false,
            #[cfg(test)]
            disk: None,
        }
    }
}

impl Settings {
    pub(crate) fn with_access(&self, access: Access) -> Self {
        Self { access, is_covered: self.is_covered && access == Access::Read, ..self.clone() }
    }

    /// After how many writes a simulation wants a fold, since it makes too few for one to be due.
    fn most_writes(&self) -> u64 {
        #[cfg(test)]
        if let Some(disk) = &self.disk {
            return disk.writes_between_folds;
        }
        u64::MAX
    }

    /// How many plain bytes a piece of an upload has. Other writers wait while one piece is written and synced.
    pub(crate) fn piece_bytes(&self) -> usize {
        #[cfg(test)]
        if self.disk.is_some() {
            return 2 << 20;
        }
        16 << 20
    }

    /// After how many writes in a row a handle adds spare room. A simulation makes few, so it chooses for itself.
    fn writes_before_spare(&self) -> u64 {
        #[cfg(test)]
        if let Some(disk) = &self.disk {
            return disk.writes_before_spare;
        }
        spare::WRITES_BEFORE_SPARE
    }
}

/// How the body of a write wants it to end, with the value for its caller.
pub(crate) enum Ending<T> {
    Commit(T),
    Abort(T),
}

/// A handle on whichever file its path names.
pub(crate) struct Store {
    /// The path with links resolved, so that a replacement lands on the file and not on a link to it.
    path: PathBuf,
    settings: Settings,
    home: Home,
    state: Mutex<State>,
    format1: Format1,
    /// Held by the thread that has the write lock, or waits for it.
    writing: Turns,
}

enum State {
    Open(Arc<Connection>),
    Closed,
    /// Closed for as long as a [`Lease`] lives. A stream may still hold the earlier open, and with it that open's locks.
    Lent {
        lease: Weak<()>,
        earlier: Weak<Connection>,
    },
}

/// Keeps a store closed, so that its file can be replaced.
struct Lease {
    _alive: Arc<()>,
}

/// The file that the path names.
enum Opened {
    Log(Arc<Connection>),
    Format1(Box<ArchiveFile>),
}

impl Store {
    /// Opens an archive for reading, whatever access `settings` has, so that a refused file keeps every byte.
    pub(crate) fn open(path: &Path, settings: &Settings) -> Result<Self> {
        Self::at(path, settings.with_access(Access::Read))
    }

    /// Makes the empty file at `path` a draft of an archive, with no leaves.
    pub(crate) fn initialise(path: &Path, settings: &Settings) -> Result<Self> {
        let store = Self::at(path, settings.with_access(Access::Draft))?;
        let salt = Salt(u64::from_be_bytes(crate::base::random::bytes()?));
        #[cfg(any(test, fuzzing))]
        let salt = if settings.is_unchecked { Salt::UNCHECKED } else { salt };
        Header::create(&ArchiveFile::open(path, &store.settings)?, salt).map(|()| store)
    }

    /// The file is opened when it is first used.
    fn at(path: &Path, settings: Settings) -> Result<Self> {
        let resolved = path.canonicalize().map_err(|error| cannot_open(path, error))?;
        // Opening a named pipe would wait for its other end.
        if !resolved.is_file() {
            return Err(not_an_archive(path));
        }
        let (format1, writing) = Default::default();
        Ok(Self { path: resolved, settings, home: Home::here(), state: Mutex::new(State::Closed), format1, writing })
    }

    /// A handle on the same file with other access. This one is closed first.
    pub(crate) fn reopen(self, access: Access) -> Result<Self> {
        let store = Self { settings: self.settings.with_access(access), state: Mutex::new(State::Closed), ..self };
        drop(self.state);
        store.is_format1().map(|_| store)
    }

    /// A second handle with nothing cached, so that a scan sees the file as it is now.
    pub(crate) fn for_scan(&self) -> Result<Self> {
        // A scan reads most pages once, and goes faster if their buffers stay in the processor's cache.
        const CACHE_BYTES: usize = 2 << 20;
        self.require_own()?;
        let Settings { access, cache_bytes, is_covered, .. } = self.settings;
        let is_covered = is_covered || matches!(access, Access::Exclusive | Access::Draft);
        let settings = self.settings.with_access(Access::Read);
        Self::at(&self.path, Settings { cache_bytes: cache_bytes.min(CACHE_BYTES), is_covered, ..settings })
    }

    /// Makes every read of a [handle for a scan](Self::for_scan) fail once `stop` is requested.
    pub(crate) fn stopping_on(mut self, stop: &Pause) -> Self {
        debug_assert!(self.settings.access == Access::Read, "a write must not be cut off");
        self.settings.stop = Some(stop.clone());
        self
    }

    /// Fails in a forked child. Every use of a handle asks this before it takes a mutex, since the thread that held the
    /// mutex at the fork does not exist in the child.
    pub(crate) fn require_own(&self) -> Result<()> {
        self.home.require_here()
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    /// A handle that has a file of format 2 open says no, without looking whether the path still names that file.
    pub(crate) fn is_format1(&self) -> Result<bool> {
        Ok(matches!(self.wait_for(|| self.last_opened())?, Opened::Format1(_)))
    }

    /// The file that is open, even if the path now names another, or else the file that the path names.
    fn last_opened(&self) -> Result<Option<Opened>> {
        if let State::Open(connection) = &*self.state.lock()
            && !connection.is_retired()
        {
            return Ok(Some(Opened::Log(connection.clone())));
        }
        self.try_open(&self.named()?)
    }

    fn named(&self) -> Result<Status> {
        Status::of_path(&self.path).map_err(|error| cannot_open(&self.path, error))
    }

    fn wait_for<T>(&self, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        self.require_own()?;
        let attempt = || {
            self.settings.stop.as_ref().map_or(Ok(()), Pause::require_off)?;
            attempt()
        };
        poll(Deadline::after(self.settings.timeout), attempt)?.ok_or_else(|| busy().with_context(self.path.display()))
    }

    /// The file that `named` describes, opened again if need be. `None` if it cannot be had just now.
    fn try_open(&self, named: &Status) -> Result<Option<Opened>> {
        let mut state = self.state.lock();
        if let State::Lent { lease, earlier } = &*state {
            if lease.strong_count() > 0 {
                return Ok(None);
            }
            *state = earlier.upgrade().map_or(State::Closed, State::Open);
        }
        match &*state {
            State::Open(connection) if connection.file.is(named) && !connection.is_retired() => {
                return Ok(Some(Opened::Log(connection.clone())));
            }
            State::Open(_) => tracing::info!(path = ?self.path, "opening the archive again, because it was replaced"),
            State::Closed | State::Lent { .. } => {}
        }
        *state = State::Closed;
        if !named.is_file {
            return Err(not_an_archive(&self.path));
        }
        let file = ArchiveFile::open(&self.path, &self.settings)?;
        if format1::is_redb_file(&file)? {
            return Ok(Some(Opened::Format1(Box::new(file))));
        }
        let connection = Connection::open(file, &self.path, &self.settings)?;
        Ok(connection.inspect(|connection| *state = State::Open(connection.clone())).map(Opened::Log))
    }

    /// Runs `body` on the archive as it is now.
    pub(crate) fn read<T>(&self, body: impl FnOnce(&View) -> Result<T>) -> Result<T> {
        let mut body = Some(body);
        let mut run = |view: &View| body.take().map(|body| body(view)).transpose();
        self.wait_for(|| {
            let named = self.named()?;
            match self.try_open(&named)? {
                Some(Opened::Log(connection)) => {
                    connection.snapshot(named.length)?.map_or(Ok(None), |it| run(&it.view))
                }
                Some(Opened::Format1(file)) => {
                    self.format1.begin(*file, &self.path, &self.settings)?.map_or(Ok(None), |it| run(&it.view))
                }
                None => Ok(None),
            }
        })
    }

    /// As [`read`](Self::read), with rows that are made from the whole log, in memory. This is for a damaged index, and
    /// only for a handle that does not write.
    pub(crate) fn read_without_index<T>(&self, body: impl FnOnce(&View) -> Result<T>) -> Result<T> {
        let (_connection, snapshot) = self.wait_for(|| {
            let Some(Opened::Log(connection)) = self.try_open(&self.named()?)? else { return Ok(None) };
            let current = connection.current.lock();
            let Some(header) = connection.header(&current.snapshot.log)? else { return Ok(None) };
            Ok(connection.load(&current.snapshot, header, Start::Log)?.map(|snapshot| (connection.clone(), snapshot)))
        })?;
        body(&snapshot.view)
    }

    /// Runs `body` under the write lock, once the log ends with a marked write. The file must have format 2.
    pub(crate) fn write<T>(&self, body: impl FnOnce(&Writer<'_>) -> Result<T>) -> Result<T> {
        self.require_own()?;
        if self.settings.access == Access::Read {
            return Err(Error::invalid("the archive is open for reading only"));
        }
        let _writing = self.writing.wait(self.settings.timeout).ok_or_else(busy)?;
        let (mut body, deadline) = (Some(body), Deadline::after(self.settings.timeout));
        self.wait_for(|| {
            let connection = match self.last_opened()? {
                Some(Opened::Log(connection)) => connection,
                Some(Opened::Format1(_)) => return Err(Error::busy("the archive's file has just been replaced")),
                None => return Ok(None),
            };
            let lock = Writer::wait_for_lock(&connection, deadline)?;
            // A file that was replaced has no name any more, and a commit to it would be lost.
            let named = self.named()?;
            if !connection.file.is(&named) {
                drop(lock);
                return self.try_open(&named).map(|_| None);
            }
            let Some(writer) = Writer::begin(&connection, lock, named.length)? else { return Ok(None) };
            writer.recover()?;
            body.take().map(|body| body(&writer)).transpose()
        })
    }

    /// Closes the file until the lease is dropped. Meanwhile, other users of this handle wait or get *busy*.
    fn lend(&self) -> Result<Lease> {
        self.require_own()?;
        let lease = Arc::new(());
        let lent = poll(Deadline::after(self.settings.timeout), || {
            let mut state = self.state.lock();
            let earlier = match &*state {
                State::Lent { lease: other, .. } if other.strong_count() > 0 => return Ok(None),
                State::Lent { earlier, .. } => earlier.clone(),
                State::Open(connection) => Arc::downgrade(connection),
                State::Closed => Weak::new(),
            };
            *state = State::Lent { lease: Arc::downgrade(&lease), earlier };
            Ok(Some(()))
        });
        lent.and_then(|lent| lent.ok_or_else(busy)).map(|()| Lease { _alive: lease })
    }
}
