//! The archive's file. Only this module knows where and how bytes are kept, and only `archive` can see it.
//!
//! The rest of `archive` uses the file through what this page exports, which names no table, page or pack:
//!
//! | To | Use |
//! |---|---|
//! | Open the file, and begin a transaction | [`Store`], [`Settings`] |
//! | Read leaves, signatures and tree hashes | [`View`] in `row.rs`, [`LedgerRow`] |
//! | Find a leaf by name, digest, run or erasure | [`View`] in `index.rs` and `gap.rs` |
//! | Read content | [`View`] in `content.rs`, [`Object`] |
//! | Add leaves and their content | [`Appender`] |
//! | Compare the indexes with the ledger | [`IndexCheck`] |
//!
//! Invariants:
//! - A write transaction is durable when [`Store::write`] returns, and a crash keeps all of it or none.
//! - Content enters only through [`Appender::append`], and leaves only after it has matched its digest.
//! - The store checks no signature and no role. A leaf or an index row that it returns is only what the file says.
//! - Damaged bytes give a *corrupt* error, never a panic.

mod append;
mod backend;
mod bookkeeping;
mod connection;
mod content;
mod early_sync;
mod fault;
mod gap;
mod index;
mod index_check;
mod meta;
mod overlay;
mod overwrite;
mod pack;
mod repeats;
mod rom_cache;
mod row;
mod shortcuts;
#[cfg(test)]
mod simulation;
mod table;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use redb::StorageBackend;
use redb::backends::FileBackend;

pub(super) use append::{Appender, NewContent};
use backend::{Deadline, poll};
use connection::Connection;
pub(super) use content::{Checked, Object};
use fault::{busy, unpanicked};
pub(super) use index::NameRow;
pub(super) use index_check::{Index, IndexCheck, IndexFault, IndexSums};
pub(super) use meta::FORMAT_VERSION;
pub(super) use row::{Extent, LedgerRow, Place};
use table::Transaction;
pub(super) use table::View;

use crate::base::error::Result;

/// What a handle may do, and whom it keeps out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Never changes a byte of the file.
    Read,
    /// Writes, beside other writers and readers.
    Shared,
    /// Writes, and keeps every other handle out.
    Exclusive,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) access: Access,
    /// How long any one wait for a lock may take.
    pub(crate) timeout: Duration,
    pub(crate) cache_bytes: usize,
    /// Puts a simulated disk between redb and the file.
    #[cfg(test)]
    pub(crate) disk: Option<Arc<dyn Disk>>,
}

#[cfg(test)]
pub(crate) trait Disk: std::fmt::Debug + Send + Sync {
    fn attach(self: Arc<Self>, file: FileBackend) -> Box<dyn StorageBackend>;
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            access: Access::Shared,
            timeout: Duration::from_secs(10),
            cache_bytes: 32 << 20,
            #[cfg(test)]
            disk: None,
        }
    }
}

impl Settings {
    pub(crate) fn with_access(&self, access: Access) -> Self {
        Self { access, ..self.clone() }
    }

    fn wrap(&self, file: FileBackend) -> Box<dyn StorageBackend> {
        #[cfg(test)]
        if let Some(disk) = &self.disk {
            return disk.clone().attach(file);
        }
        Box::new(file)
    }
}

/// How the body of a write transaction wants it to end, with the value for its caller.
pub(crate) enum Ending<T> {
    Commit(T),
    Abort(T),
}

/// A handle on the file, which opens it again by itself after a failure.
pub(crate) struct Store {
    /// The path with links resolved, so that a replacement lands on the file and not on a link to it.
    path: PathBuf,
    settings: Settings,
    state: Mutex<State>,
    /// Held through each write transaction.
    writing: Mutex<()>,
}

enum State {
    Open(Arc<Connection>),
    Closed,
    /// Closed for as long as a [`Lease`] lives.
    Lent(Weak<()>),
}

/// Keeps a store closed, so that its file can be opened exclusively and replaced.
pub(crate) struct Lease {
    _alive: Arc<()>,
}

impl Store {
    /// Opens an archive for reading, whatever access `settings` has, so that a refused file keeps every byte.
    pub(crate) fn open(path: &Path, settings: &Settings) -> Result<Self> {
        if !connection::is_redb_file(path)? {
            return Err(meta::not_an_archive(path));
        }
        let reader = Self::at(path, settings.with_access(Access::Read))?;
        reader.check_format(path).map(|()| reader)
    }

    /// Makes the empty file at `path` an archive with no leaves. Nobody else may open it until it has a first commit.
    pub(crate) fn initialise(path: &Path, settings: &Settings) -> Result<Self> {
        let store = Self::at(path, settings.with_access(Access::Exclusive))?;
        store.write(|view| meta::initialise(view).map(Ending::Commit))?;
        Ok(store)
    }

    /// The file is opened when it is first used.
    fn at(path: &Path, settings: Settings) -> Result<Self> {
        let path = path.canonicalize().map_err(|error| connection::cannot_open(path, error))?;
        Ok(Self { path, settings, state: Mutex::new(State::Closed), writing: Mutex::new(()) })
    }

    /// A handle on the same file with other access. This one is closed first.
    pub(crate) fn reopen(self, access: Access) -> Result<Self> {
        let was_left_open = matches!(&*self.state.lock(), State::Open(connection) if connection.is_repaired());
        let store = Self { settings: self.settings.with_access(access), state: Mutex::new(State::Closed), ..self };
        drop(self.state);
        store.connection()?;
        if was_left_open && access != Access::Read {
            tracing::warn!(path = ?store.path, "recovered the archive, which its last writer did not close");
        }
        Ok(store)
    }

    /// A second handle with an empty cache, so that a scan sees the file as it is now.
    ///
    /// `None` if this handle is exclusive, since its lock keeps a second handle out.
    pub(crate) fn for_scan(&self) -> Result<Option<Self>> {
        // A scan reads most pages once, and goes faster if their buffers stay in the processor's cache.
        const CACHE_BYTES: usize = 1 << 20;
        if self.settings.access == Access::Exclusive {
            return Ok(None);
        }
        let (own, settings) = (self.connection()?, self.settings.with_access(Access::Read));
        let settings = Settings { cache_bytes: settings.cache_bytes.min(CACHE_BYTES), ..settings };
        let mut connection = Connection::open(&self.path, &settings, false)?;
        connection.shortcuts.offsets = own.shortcuts.offsets.clone();
        let state = Mutex::new(State::Open(Arc::new(connection)));
        Ok(Some(Self { path: self.path.clone(), settings, state, writing: Mutex::new(()) }))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    /// A working connection to the file that the path names now. The file is opened again if need be.
    fn connection(&self) -> Result<Arc<Connection>> {
        let named = self.path.metadata().map_err(|error| connection::cannot_open(&self.path, error))?;
        let deadline = Deadline::after(self.settings.timeout);
        let attempt = || {
            let (mut state, has_queued) =
                self.state.try_lock().map_or_else(|| (self.state.lock(), true), |state| (state, false));
            match &*state {
                State::Open(connection) if connection.is_usable_for(&named) => return Ok(Some(connection.clone())),
                State::Lent(lease) if lease.strong_count() > 0 => return Ok(None),
                // Threads that queued behind a slow open must not each wait for the file in turn.
                _ if has_queued && deadline.has_passed() => return Ok(None),
                State::Open(_) => {
                    tracing::info!(path = ?self.path, "opening the archive again: it was replaced, or an operation on it failed");
                    *state = State::Closed;
                }
                State::Closed | State::Lent(_) => *state = State::Closed,
            }
            let connection = Arc::new(Connection::open(&self.path, &self.settings, false)?);
            *state = State::Open(connection.clone());
            Ok(Some(connection))
        };
        poll(deadline, attempt)?.ok_or_else(busy)
    }

    /// Runs `body` in a read transaction. Keep it short: while it lasts, writers cannot reuse freed pages.
    pub(crate) fn read<T>(&self, body: impl FnOnce(&View<'_>) -> Result<T>) -> Result<T> {
        self.in_read(|connection, transaction| body(&View::new(connection, Transaction::Read(transaction))))
    }

    fn in_read<T>(&self, body: impl FnOnce(&Connection, &redb::ReadTransaction) -> Result<T>) -> Result<T> {
        let begun = poll(Deadline::after(self.settings.timeout), || {
            let connection = self.connection()?;
            connection.begin_read(&self.path, &self.settings).map(|begun| begun.map(|begun| (connection, begun)))
        });
        let (connection, (transaction, _freeze)) = begun?.ok_or_else(busy)?;
        body(&connection, &transaction)
    }

    /// Runs `body` in a write transaction, which is durable on return if `body` asks for a commit.
    ///
    /// After an *I/O* or *busy* error from the commit itself, the changes may or may not be there.
    pub(crate) fn write<T>(&self, body: impl FnOnce(&mut View<'_>) -> Result<Ending<T>>) -> Result<T> {
        let _writing = self.turn_to_write()?;
        let begun = poll(Deadline::after(self.settings.timeout), || {
            let connection = self.connection()?;
            connection.begin_write().map(|begun| begun.map(|begun| (connection, begun)))
        });
        let (connection, transaction) = begun?.ok_or_else(busy)?;
        let mut view = View::new(&connection, Transaction::Write(&transaction));
        let outcome = body(&mut view);
        let closed = connection.run(|| {
            drop(view);
            Ok::<_, redb::Error>(())
        });
        match outcome.and_then(|outcome| closed.map(|()| outcome)) {
            Ok(Ending::Commit(value)) => connection.run(|| transaction.commit()).map(|()| value),
            Ok(Ending::Abort(value)) => connection.run(|| transaction.abort()).map(|()| value),
            Err(error) => {
                // The first failure is the one to report.
                let _ = connection.run(|| transaction.abort());
                Err(error)
            }
        }
    }

    fn turn_to_write(&self) -> Result<MutexGuard<'_, ()>> {
        self.writing.try_lock_for(self.settings.timeout).ok_or_else(busy)
    }

    /// Closes the file until the lease is dropped. Meanwhile, other users of this handle wait or get *busy*.
    pub(crate) fn lend(&self) -> Result<Lease> {
        let lease = Arc::new(());
        let lent = poll(Deadline::after(self.settings.timeout), || {
            let mut state = self.state.lock();
            let free = !matches!(&*state, State::Lent(other) if other.strong_count() > 0);
            Ok(free.then(|| *state = State::Lent(Arc::downgrade(&lease))))
        });
        lent.and_then(|lent| lent.ok_or_else(busy)).map(|()| Lease { _alive: lease })
    }

    /// Checks redb's checksum of every page, changing nothing.
    pub(crate) fn check_pages(&self) -> Result<()> {
        if self.settings.access != Access::Exclusive {
            return Connection::open(&self.path, &self.settings.with_access(Access::Read), true).map(drop);
        }
        // This handle's lock keeps a second connection out. It also keeps other writers out, so a private view is safe.
        let (_writing, _open) = (self.turn_to_write()?, self.connection()?);
        let checked = connection::repair_in_memory(&self.path, &self.settings, true)?;
        unpanicked(|| drop(checked))
    }
}
