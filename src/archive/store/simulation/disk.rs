//! A disk that notes every change and sync, and fails on cue.
//!
//! The real file stands for the system's cache: it takes every write at once and is never synced. What would be on the
//! medium is worked out afterwards, from the notes.

use std::io::{self, ErrorKind};
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

use crate::archive::store::Disk;

type Outcome<T> = Result<T, BackendError>;

#[derive(Clone, Debug)]
pub(super) enum Event {
    Write(u64, Arc<[u8]>),
    Resize(u64),
    Sync,
    FailedSync,
    /// The caller was told that the commit with this number is durable.
    Acknowledged(usize),
}

/// A way to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// The file cannot grow and a page is written only in part. The header, whose block is allocated, can be rewritten.
    Full,
    /// One sync fails. As on Linux, the next does not try those writes again, though reads still show them.
    Sync,
    /// Nothing more reaches the file, as when the process is killed or the device goes away.
    Gone,
}

#[derive(Debug, Default)]
pub(super) struct SimulatedDisk(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    events: Vec<Event>,
    /// The failure to come, and how many of the operations that it applies to succeed first.
    planned: Option<(Failure, usize)>,
    has_struck: bool,
}

impl SimulatedDisk {
    pub(super) fn fail_after(&self, operations: usize, failure: Failure) {
        let mut state = self.0.lock();
        (state.planned, state.has_struck) = (Some((failure, operations)), false);
    }

    pub(super) fn has_struck(&self) -> bool {
        self.0.lock().has_struck
    }

    /// Ends a failure, or calls off one that has not begun.
    pub(super) fn mend(&self) {
        let mut state = self.0.lock();
        (state.planned, state.has_struck) = (None, false);
    }

    pub(super) fn note(&self, event: Event) {
        self.0.lock().events.push(event);
    }

    pub(super) fn events(&self) -> Vec<Event> {
        self.0.lock().events.clone()
    }

    /// Counts an operation that the failures in `applying` can hit, and gives the one that does.
    fn strike(&self, applying: &[Failure]) -> Option<Failure> {
        let mut state = self.0.lock();
        let (failure, remaining) = state.planned.filter(|(failure, _)| applying.contains(failure))?;
        state.has_struck |= remaining == 0;
        state.planned = (remaining > 0 || failure != Failure::Sync).then_some((failure, remaining.saturating_sub(1)));
        (remaining == 0).then_some(failure)
    }
}

impl Failure {
    fn error(self) -> BackendError {
        BackendError::Io(match self {
            Self::Full => ErrorKind::StorageFull.into(),
            Self::Sync | Self::Gone => io::Error::other("simulated I/O error"),
        })
    }
}

impl Disk for SimulatedDisk {
    fn attach(self: Arc<Self>, file: FileBackend) -> Box<dyn StorageBackend> {
        Box::new(Attached { disk: self, file })
    }
}

/// One open of the file.
#[derive(Debug)]
struct Attached {
    disk: Arc<SimulatedDisk>,
    file: FileBackend,
}

impl StorageBackend for Attached {
    fn write(&self, offset: u64, data: &[u8]) -> Outcome<()> {
        let failure = self.disk.strike(if offset == 0 { &[Failure::Gone] } else { &[Failure::Full, Failure::Gone] });
        let written = match failure {
            None => data,
            Some(Failure::Full) => &data[..data.len() / 3],
            Some(_) => &[],
        };
        self.file.write(offset, written)?;
        self.disk.note(Event::Write(offset, written.into()));
        failure.map_or(Ok(()), |failure| Err(failure.error()))
    }

    fn set_len(&self, length: u64) -> Outcome<()> {
        let grows = length > self.file.len()?;
        match self.disk.strike(if grows { &[Failure::Full, Failure::Gone] } else { &[Failure::Gone] }) {
            Some(failure) => Err(failure.error()),
            None => self.file.set_len(length).map(|()| self.disk.note(Event::Resize(length))),
        }
    }

    fn sync_data(&self) -> Outcome<()> {
        let failure = self.disk.strike(&[Failure::Sync, Failure::Gone]);
        match failure {
            None => self.disk.note(Event::Sync),
            Some(Failure::Sync) => self.disk.note(Event::FailedSync),
            Some(_) => {}
        }
        failure.map_or(Ok(()), |failure| Err(failure.error()))
    }

    fn len(&self) -> Outcome<u64> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        self.file.read(offset, out)
    }

    fn close(&self) -> Outcome<()> {
        self.file.close()
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.file.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.file.try_lock_shared_range(start, end)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.file.unlock_range(start, end)
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.file.query_lock_range(start, end)
    }
}
