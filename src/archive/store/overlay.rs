//! Reading a file whose writer was killed, without changing it.
//!
//! redb must repair such a file before it can be read. The repair is written to memory, over the file's bytes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Bound;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use redb::backends::FileBackend;
use redb::{BackendError, Builder, Database, StorageBackend};

use super::backend::{Deadline, HEADER_TURNSTILE, Header, poll};
use super::fault::{busy, guarded};
use crate::base::error::Result;

const PAGE: u64 = 4096;

/// A private, repaired view of a file. Its user keeps writers out while it is read.
pub(super) struct Repaired {
    /// Dropped first. redb commits when it closes, and by then writers may have reused the pages that it would walk.
    _file: Arc<dyn StorageBackend>,
    pub(super) database: Database,
}

impl Repaired {
    pub(super) fn open(file: Box<dyn StorageBackend>, builder: &Builder) -> Result<Self> {
        // The writer may have died before it synced its last commit. A checkpoint of that commit, lost to a power
        // failure, would look like a fork. Where a reader cannot sync, as on read-only media, it can still read.
        let _ = file.sync_data();
        let (length, file) = (on_backend(file.len())?, Arc::from(file));
        let changes = Mutex::new(Changes { length, visible: length, pages: BTreeMap::new() });
        let database = guarded(|| builder.create_with_backend(Overlay { file: Arc::downgrade(&file), changes }))?;
        Ok(Self { _file: file, database })
    }
}

/// A copy-on-write view of a file.
#[derive(Debug)]
struct Overlay {
    file: Weak<dyn StorageBackend>,
    changes: Mutex<Changes>,
}

#[derive(Debug)]
struct Changes {
    length: u64,
    /// How much of the file still shows through: a view that shrank and grew again has zeros past this.
    visible: u64,
    pages: BTreeMap<u64, Vec<u8>>,
}

impl Overlay {
    fn changes(&self) -> MutexGuard<'_, Changes> {
        self.changes.lock()
    }

    fn read_through(&self, visible: u64, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (shown, hidden) = out.split_at_mut(visible.saturating_sub(offset).min(out.len() as u64) as usize);
        hidden.fill(0);
        self.file.upgrade().ok_or_else(|| BackendError::Io(io::ErrorKind::NotConnected.into()))?.read(offset, shown)
    }
}

/// Copies whatever part of `source` lies over `target`, given where each begins in the file.
fn copy_overlap(source: &[u8], source_at: u64, target: &mut [u8], target_at: u64) {
    let start = source_at.max(target_at);
    let source = source.get((start - source_at) as usize..).unwrap_or_default();
    let target = target.get_mut((start - target_at) as usize..).unwrap_or_default();
    let shared = source.len().min(target.len());
    target[..shared].copy_from_slice(&source[..shared]);
}

impl Changes {
    /// The pages that `length` bytes at `offset` touch.
    fn touched(&self, offset: u64, length: usize) -> Result<std::ops::Range<u64>, BackendError> {
        let end = offset.checked_add(length as u64).filter(|end| *end <= self.length);
        Ok(offset / PAGE..end.ok_or_else(|| BackendError::Io(io::ErrorKind::UnexpectedEof.into()))?.div_ceil(PAGE))
    }
}

impl StorageBackend for Overlay {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.changes().length)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let changes = self.changes();
        let touched = changes.touched(offset, out.len())?;
        self.read_through(changes.visible, offset, out)?;
        changes.pages.range(touched).for_each(|(number, page)| copy_overlap(page, number * PAGE, out, offset));
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut changes = self.changes();
        (changes.length, changes.visible) = (length, changes.visible.min(length));
        changes.pages.retain(|number, _| number * PAGE < length);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut changes = self.changes();
        for number in changes.touched(offset, data.len())? {
            let mut page = changes.pages.remove(&number).unwrap_or_default();
            let is_covered = offset <= number * PAGE && (number + 1) * PAGE <= offset + data.len() as u64;
            if page.is_empty() {
                page.resize(PAGE as usize, 0);
                // A writer that has just committed may have cut a free page off the file.
                if !is_covered {
                    self.read_through(changes.visible, number * PAGE, &mut page)?;
                }
            }
            copy_overlap(data, offset, &mut page, number * PAGE);
            changes.pages.insert(number, page);
        }
        Ok(())
    }
}

/// A shared lock on the file's header. No writer can commit while it is held, so every committed page stays as it is.
pub(super) struct Freeze {
    file: FileBackend,
    pub(super) header: Header,
}

impl Freeze {
    /// Takes the lock, after any writer that is waiting for it.
    pub(super) fn new(file: File, deadline: Deadline) -> Result<Self> {
        let mut freeze = Self { file: FileBackend::new(file), header: [0; _] };
        let (file, first_byte) = (&freeze.file, Bound::Included(0));
        let locked = poll(deadline, || {
            let free = !file.query_lock_range(HEADER_TURNSTILE, HEADER_TURNSTILE)?;
            Ok((free && file.try_lock_shared_range(first_byte, first_byte)?).then_some(()))
        });
        on_backend(locked)?.ok_or_else(busy)?;
        on_backend(freeze.file.read(0, &mut freeze.header))?;
        Ok(freeze)
    }

    pub(super) fn check_bookkeeping(&self) -> Result<()> {
        super::bookkeeping::check(&self.file, &self.header)
    }
}

impl Drop for Freeze {
    fn drop(&mut self) {
        // A child process between fork and exec shares the descriptor, so closing it might not release the lock.
        let _ = self.file.close();
    }
}

pub(super) fn on_backend<T>(outcome: Result<T, BackendError>) -> Result<T> {
    guarded(|| outcome.map_err(redb::StorageError::from))
}
