//! One open of a format 2 file, and the newest snapshot that its threads share.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::fault::{cannot_open, damaged, later_format, not_an_archive};
use super::file::ArchiveFile;
use super::index::Pages;
use super::lock::{self, Mode};
use super::log::{Found, Header, HeaderPages, Log};
use super::snapshot::Snapshot;
use super::spare::Streak;
use super::writer::Writer;
use super::{Access, Settings};
use crate::base::error::{ErrorKind, Result};
use crate::base::sync::Mutex;

pub(crate) struct Connection {
    pub(super) file: Arc<ArchiveFile>,
    pub(super) settings: Settings,
    pub(super) path: PathBuf,
    pub(super) current: Mutex<Current>,
    /// Set once the file has turned out to hold another archive's bytes. The store then opens it again.
    is_retired: AtomicBool,
    /// Whether this open has written, and how many leaves.
    pub(super) has_written: AtomicBool,
    pub(super) leaves_written: AtomicU64,
    pub(super) streak: Mutex<Streak>,
}

pub(super) struct Current {
    pub(super) snapshot: Arc<Snapshot>,
    /// Whether this open holds the write lock. The snapshot is then the newest, and only the writer may look past it,
    /// because an open's locks do not keep its own threads out.
    pub(super) is_writing: bool,
    /// The header as it was when the snapshot was last brought up to date.
    header: Option<Box<HeaderPages>>,
}

/// Which rows a snapshot begins with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Index,
    /// None. All rows are made from the log, in memory.
    Log,
}

impl Connection {
    /// `None` if another handle has the file to itself, or if `path` has just been given to another file.
    pub(super) fn open(file: ArchiveFile, path: &Path, settings: &Settings) -> Result<Option<Arc<Self>>> {
        let mode =
            if matches!(settings.access, Access::Exclusive | Access::Draft) { Mode::Alone } else { Mode::Shared };
        if !settings.is_covered && !file.locks.try_keep(lock::OPEN, mode)? {
            return Ok(None);
        }
        if !file.is_at(path)? {
            return Ok(None);
        }
        let header = match Header::read(&file)? {
            Found::Header(header) => header,
            Found::LaterVersion(version) => return Err(later_format(path, version)),
            Found::Damaged => return Err(damaged("both copies of its header are lost")),
            Found::OtherFile => return Err(not_an_archive(path)),
        };
        if settings.access != Access::Read {
            // Whoever gave the file its name may not have made that durable yet, and every commit rests on it.
            file.sync_name(path).map_err(|error| cannot_open(path, error))?;
        }
        let log = Log { file: Arc::new(file), salt: header.salt };
        let connection = Arc::new_cyclic(|connection: &Weak<Self>| Self {
            file: log.file.clone(),
            settings: settings.clone(),
            path: path.to_owned(),
            current: Mutex::new(Current {
                snapshot: Arc::new(Snapshot::at_start(log, connection.clone())),
                is_writing: false,
                header: None,
            }),
            is_retired: AtomicBool::new(false),
            has_written: AtomicBool::new(false),
            leaves_written: AtomicU64::new(0),
            streak: Mutex::default(),
        });
        Ok(Some(connection))
    }

    pub(super) fn is_retired(&self) -> bool {
        self.is_retired.load(Ordering::Relaxed)
    }

    /// The archive as it is now, in a file of `length` bytes. `None` if the connection is retired.
    pub(super) fn snapshot(&self, length: u64) -> Result<Option<Arc<Snapshot>>> {
        let known = match &*self.current.lock() {
            Current { snapshot, is_writing: true, .. } => return Ok(Some(snapshot.clone())),
            Current { snapshot, .. } => snapshot.clone(),
        };
        if !known.has_failed() && known.read_seam(Some(length))? == known.seam {
            return Ok(Some(known));
        }
        let mut current = self.current.lock();
        let is_usable = current.is_writing || self.refresh(&mut current)?;
        Ok(is_usable.then(|| current.snapshot.clone()))
    }

    /// Brings the snapshot up to date. False if that has retired the connection.
    pub(super) fn refresh(&self, current: &mut Current) -> Result<bool> {
        let known = &current.snapshot;
        let pages = Header::read_pages(&self.file)?;
        let Some(header) = self.own_header(Header::parse(&pages), &known.log) else { return Ok(false) };
        let newest = if known.is_continued_by(&header)? {
            let mut snapshot = Snapshot::clone(known);
            snapshot.catch_up(header.durable()).map(|()| Some(snapshot))
        } else {
            self.load(known, header, Start::Index)
        };
        let Some(newest) = newest? else { return Ok(false) };
        (current.snapshot, current.header) = (Arc::new(newest), Some(pages));
        Ok(true)
    }

    /// Whether a [refresh](Self::refresh) would find nothing new in the file, which has `length` bytes. That is so for
    /// nearly every write of a busy handle, and is quicker to tell than to do.
    pub(super) fn is_up_to_date(&self, Current { snapshot, header, .. }: &Current, length: u64) -> Result<bool> {
        let is_sound = !snapshot.has_failed() && snapshot.view.damage.is_none() && !snapshot.has_leftover;
        Ok(is_sound
            && snapshot.read_seam(Some(length))? == snapshot.seam
            && snapshot.seam.mark() == snapshot.last_mark().seal(snapshot.log.salt)
            && *header == Some(Header::read_pages(&self.file)?))
    }

    /// The header. `None`, and the connection is retired, if it is no longer that of the file that was opened.
    pub(super) fn header(&self, log: &Log) -> Result<Option<Header>> {
        Ok(self.own_header(Header::read(&self.file)?, log))
    }

    fn own_header(&self, found: Found, log: &Log) -> Option<Header> {
        match found {
            Found::Header(header) if header.salt == log.salt => return Some(*header),
            _ => self.is_retired.store(true, Ordering::Relaxed),
        }
        None
    }

    /// Makes a snapshot that owes nothing to `known`.
    pub(super) fn load(&self, known: &Snapshot, mut header: Header, start: Start) -> Result<Option<Snapshot>> {
        let mut snapshot = Snapshot::at_start(known.log.clone(), known.view.connection.clone());
        while let Some(record) = header.index.take().filter(|_| start == Start::Index) {
            let pages = Pages::pin(self.file.clone(), record.top, record.length)?;
            // A fold reuses these pages only after the header has named a newer index, and it looks for pins first.
            let Some(again) = self.header(&snapshot.log)? else { return Ok(None) };
            header = again;
            if header.index.as_ref() != Some(&record) {
                continue;
            }
            match snapshot.open_index(record, pages, self.settings.cache_bytes) {
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    return snapshot.end_at_damage(error, header.durable()).map(|()| Some(snapshot));
                }
                opened => opened?,
            }
            break;
        }
        snapshot.catch_up(header.durable()).map(|()| Some(snapshot))
    }
}

impl Snapshot {
    fn has_failed(&self) -> bool {
        self.view.folded.as_ref().is_some_and(|folded| folded.has_failed())
    }

    /// Whether the file, which has this header, is still what the snapshot shows, perhaps with more writes after it.
    fn is_continued_by(&self, header: &Header) -> Result<bool> {
        if self.has_failed() || self.view.damage.is_some() || self.index.as_deref() != header.index.as_ref() {
            return Ok(false);
        }
        // A fork of the file can have the same salt and index, if it was made with `cp` and then copied back.
        let seam = self.read_seam(None)?;
        Ok(seam.mark() == self.last_mark().seal(self.log.salt) || self.view.end == super::log::LOG_START)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.has_written.load(Ordering::Relaxed)
            && !self.is_retired()
            && !self.file.is_inherited()
            && let Err(error) = Writer::close(self)
        {
            // Closing only saves later work. Every commit is durable without it.
            tracing::info!(path = ?self.path, ?error, "could not tidy the archive's file while closing it");
        }
    }
}
