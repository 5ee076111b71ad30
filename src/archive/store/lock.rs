//! The locks by which processes share the file.
//!
//! Each lock is a byte of the file far past any data. A lock belongs to one open of the file, and the system releases it
//! when the process dies. A forked child does not share the open, and can neither take nor release its locks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::ops::{Bound, Range};
use std::time::{Duration, Instant};

use redb::StorageBackend;
use redb::backends::FileBackend;

use super::fault::{busy, on_backend};
use super::file::PAGE;
use crate::base::error::Result;
use crate::base::fork::Unshared;
use crate::base::sync::Mutex;

const FIRST: u64 = 1 << 61;

/// Shared by every open handle. A handle that needs the file to itself holds it alone.
pub(super) const OPEN: Range<u64> = byte(FIRST);
/// Held by the one handle that may change the file.
pub(super) const WRITE: Range<u64> = byte(FIRST + 1);
/// Held while waiting for [`WRITE`], so that a writer which has just released that lock cannot overtake the waiter.
pub(super) const TURNSTILE: Range<u64> = byte(FIRST + 2);
/// Held from the first byte of a write until its mark. A reader shares it while it judges a write that has no mark.
pub(super) const APPEND: Range<u64> = byte(FIRST + 3);
/// One byte for each position in the file. The writer of an upload shares the byte of that upload's last piece.
const CLAIMS: u64 = FIRST + (1 << 58);
/// One byte for each page of the file. A reader shares the byte of the top page of the index that it reads.
const PINS: u64 = FIRST + (1 << 59);
/// Bytes that are held for the drivers of runs.
pub(super) const RUNS: Range<u64> = FIRST + (1 << 60)..FIRST + (1 << 61);
/// All of these bytes and all of redb's, so it conflicts with any program that has a format 1 file open.
pub(super) const EVERYTHING: Range<u64> = FIRST..i64::MAX as u64;

pub(super) const fn byte(at: u64) -> Range<u64> {
    at..at + 1
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Shared,
    Alone,
}

/// The locks of one open of the file.
#[derive(Debug)]
pub(super) struct Locks {
    /// Only for its locks, which redb provides on every system.
    file: Unshared<FileBackend>,
    /// How many readers of this open have pinned each page.
    pins: Mutex<BTreeMap<u64, usize>>,
    /// The pieces that this open has claimed. The system shows an open only the locks of others.
    claims: Mutex<BTreeSet<u64>>,
}

/// A lock, which is released when this is dropped.
pub(super) struct Held<'l>(&'l Locks, Range<u64>);

impl Locks {
    pub(super) fn of(file: &File) -> io::Result<Self> {
        let file = Unshared::open(|| file.try_clone(), FileBackend::new)?;
        Ok(Self { file, pins: Mutex::default(), claims: Mutex::default() })
    }

    /// Takes a lock for as long as the file is open. False if another open has it.
    pub(super) fn try_keep(&self, range: Range<u64>, mode: Mode) -> Result<bool> {
        let (start, end) = bounds(&range);
        on_backend(match mode {
            Mode::Shared => self.file.get()?.try_lock_shared_range(start, end),
            Mode::Alone => self.file.get()?.try_lock_range(start, end),
        })
    }

    pub(super) fn try_hold(&self, range: Range<u64>, mode: Mode) -> Result<Option<Held<'_>>> {
        Ok(self.try_keep(range.clone(), mode)?.then(|| Held(self, range)))
    }

    /// Waits for a lock that no other open may share. *Busy* once `deadline` has passed.
    pub(super) fn hold(&self, range: Range<u64>, deadline: Deadline) -> Result<Held<'_>> {
        poll(deadline, || self.try_hold(range.clone(), Mode::Alone))?.ok_or_else(busy)
    }

    /// Whether another open has a lock within `range`.
    pub(super) fn is_taken(&self, range: Range<u64>) -> Result<bool> {
        let (start, end) = bounds(&range);
        on_backend(self.file.get()?.query_lock_range(start, end))
    }

    fn release(&self, range: &Range<u64>) {
        let (start, end) = bounds(range);
        // A lock that cannot be released now is released when the file is closed.
        let _ = self.file.get().map(|file| file.unlock_range(start, end));
    }

    /// Tells every writer that the upload whose last piece is at `position` is still going on.
    pub(super) fn claim(&self, position: u64) -> Result<()> {
        if !self.try_keep(byte(CLAIMS + position), Mode::Shared)? {
            return Err(busy());
        }
        self.claims.lock().insert(position);
        Ok(())
    }

    pub(super) fn release_claim(&self, position: u64) {
        if self.file.is_here() {
            self.release(&byte(CLAIMS + position));
            self.claims.lock().remove(&position);
        }
    }

    /// Whether any open has claimed the piece at `position`.
    pub(super) fn is_claimed(&self, position: u64) -> Result<bool> {
        Ok(self.claims.lock().contains(&position) || self.is_taken(byte(CLAIMS + position % (PINS - CLAIMS)))?)
    }

    /// Tells every writer that the index whose top page is at `position` is being read.
    pub(super) fn pin(&self, position: u64) -> Result<()> {
        let mut pins = self.pins.lock();
        if !pins.contains_key(&position) && !self.try_keep(byte(PINS + position / PAGE), Mode::Shared)? {
            return Err(busy());
        }
        *pins.entry(position).or_default() += 1;
        Ok(())
    }

    pub(super) fn unpin(&self, position: u64) {
        if !self.file.is_here() {
            return;
        }
        let mut pins = self.pins.lock();
        match pins.get_mut(&position) {
            Some(readers) if *readers > 1 => *readers -= 1,
            _ => {
                pins.remove(&position);
                self.release(&byte(PINS + position / PAGE));
            }
        }
    }

    /// The positions that any open has pinned, in a file of `length` bytes.
    pub(super) fn pinned(&self, length: u64) -> Result<Vec<u64>> {
        let mut found = Vec::from_iter(self.pins.lock().keys().copied());
        // The system only says whether a range has a lock, so each range that has one is halved.
        let mut waiting = vec![(0, length / PAGE + 1)];
        while let Some((start, end)) = waiting.pop() {
            if !self.is_taken(PINS + start..PINS + end)? {
                continue;
            }
            match start.midpoint(end) {
                middle if middle == start => found.push(start * PAGE),
                middle => waiting.extend([(start, middle), (middle, end)]),
            }
        }
        Ok(found)
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        // A new child process shares the open for a moment, so closing the descriptor might not release the locks.
        let _ = self.file.get().map(FileBackend::close);
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.release(&self.1);
    }
}

fn bounds(range: &Range<u64>) -> (Bound<u64>, Bound<u64>) {
    (Bound::Included(range.start), Bound::Excluded(range.end))
}

/// When a wait gives up. A timeout too long for the clock never does.
#[derive(Clone, Copy)]
pub(super) struct Deadline(Option<Instant>);

impl Deadline {
    pub(super) fn after(timeout: Duration) -> Self {
        Self(Instant::now().checked_add(timeout))
    }

    pub(super) fn has_passed(self) -> bool {
        self.0.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

/// Repeats `attempt` until it gives a value, or `deadline` has passed.
pub(super) fn poll<T>(deadline: Deadline, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let mut pause = Duration::from_micros(20);
    loop {
        match attempt()? {
            None if !deadline.has_passed() => std::thread::sleep(pause),
            outcome => return Ok(outcome),
        }
        pause = (pause * 2).min(Duration::from_millis(1));
    }
}
