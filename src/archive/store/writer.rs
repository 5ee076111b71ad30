//! What a handle may do while it holds the write lock: recover, append, overwrite content, and fold.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::append::Appender;
use super::backlog::{Backlog, LEAVES_OF_AN_IMPORT};
use super::connection::Connection;
use super::fault::{busy, cut_short, damaged};
use super::file::{ArchiveFile, PAGE, chunks};
use super::index::Fold;
use super::lock::{self, Deadline, Held, Mode};
use super::log::{IndexRecord, Kind, LOG_START, MOST_EXTENTS, RoleRecord};
use super::replace::{draft_path, remove_draft};
use super::row::Extent;
use super::rule::Rule;
use super::snapshot::Snapshot;
use super::spare::Streak;
use super::tail::Seam;
use super::view::View;
use super::{Access, Ending};
use crate::base::error::{Error, Result};

/// The fewest pages for which an extent is added.
const LEAST_EXTENT_PAGES: u64 = 8;

/// The holder of the write lock.
pub(crate) struct Writer<'c> {
    pub(super) connection: &'c Connection,
    _lock: Held<'c>,
}

impl<'c> Writer<'c> {
    /// Waits for the write lock.
    pub(super) fn wait_for_lock(connection: &'c Connection, deadline: Deadline) -> Result<Held<'c>> {
        let locks = &connection.file.locks;
        // With nobody waiting at the turnstile, there is nobody to overtake.
        if !locks.is_taken(lock::TURNSTILE)?
            && let Some(lock) = locks.try_hold(lock::WRITE, Mode::Alone)?
        {
            return Ok(lock);
        }
        let _turnstile = locks.hold(lock::TURNSTILE, deadline)?;
        locks.hold(lock::WRITE, deadline)
    }

    /// Reads what others have written to the file, which has `length` bytes. `None` if that has retired the connection.
    pub(super) fn begin(connection: &'c Connection, _lock: Held<'c>, length: u64) -> Result<Option<Self>> {
        let mut current = connection.current.lock();
        if !connection.is_up_to_date(&current, length)? && !connection.refresh(&mut current)? {
            return Ok(None);
        }
        current.snapshot.view.require_whole()?;
        current.is_writing = true;
        Ok(Some(Self { connection, _lock }))
    }

    pub(super) fn file(&self) -> &ArchiveFile {
        &self.connection.file
    }

    pub(super) fn snapshot(&self) -> Arc<Snapshot> {
        self.connection.current.lock().snapshot.clone()
    }

    pub(super) fn publish(&self, snapshot: Snapshot) {
        let size = snapshot.frontier.size();
        let before = std::mem::replace(&mut self.connection.current.lock().snapshot, Arc::new(snapshot));
        self.connection.has_written.store(true, Ordering::Relaxed);
        self.connection.leaves_written.fetch_add(size - before.frontier.size(), Ordering::Relaxed);
    }

    /// The number of leaves.
    pub(crate) fn size(&self) -> u64 {
        self.snapshot().frontier.size()
    }

    /// Runs `body` on the archive as it is now.
    pub(crate) fn read<T>(&self, body: impl FnOnce(&View) -> Result<T>) -> Result<T> {
        body(&self.snapshot().view)
    }

    /// Makes the log end with a marked write, whatever the last writer left.
    pub(super) fn recover(&self) -> Result<()> {
        let (snapshot, file) = (self.snapshot(), self.file());
        let (end, mark) = (snapshot.view.end, snapshot.last_mark());
        if snapshot.has_leftover && file.follows(Rule::TruncateUnfinished) {
            tracing::warn!(path = ?self.connection.path, at = end, "removing a write that its writer did not finish");
            self.trim()?;
        }
        let sealed = mark.seal(snapshot.log.salt);
        if end == LOG_START || snapshot.seam.mark() == sealed {
            return Ok(());
        }
        // The write may have been acknowledged, or its sync may have failed. After a failed sync, Linux still shows the
        // lost bytes to reads, but no later sync tries them again.
        tracing::warn!(path = ?self.connection.path, at = snapshot.last_write, "making sure of a write that has no mark");
        let heads = snapshot.log.write_at(snapshot.last_write)?.filter(|_| file.follows(Rule::RewriteUnmarked));
        for head in heads.into_iter().flatten() {
            let hole = if head.kind == Kind::EXTENT { head.content() } else { head.position..head.position };
            for chunk in chunks(head.position..hole.start).chain(chunks(hole.end..head.next())) {
                let bytes = file.read(chunk.start, chunk.end - chunk.start)?;
                file.write(chunk.start, &bytes.ok_or_else(cut_short)?)?;
            }
        }
        file.sync(Rule::SyncUnmarked)?;
        file.write(mark.position, &sealed)
    }

    /// Cuts off whatever follows the log.
    ///
    /// Spare room can hide content: a large write gets its first head last, so one that was killed before that leaves
    /// the seam as it was. Such bytes must not outlast an erasure, or be kept inside an extent.
    pub(super) fn trim(&self) -> Result<()> {
        let mut snapshot = Snapshot::clone(&self.snapshot());
        let end = snapshot.view.end;
        if snapshot.seam.length() != Some(end) && self.file().follows(Rule::TruncateUnfinished) {
            self.file().truncate(end)?;
            (snapshot.seam, snapshot.has_leftover) = (Seam::clean(end, snapshot.seam.mark()), false);
            self.connection.current.lock().snapshot = Arc::new(snapshot);
        }
        *self.connection.streak.lock() = Streak::default();
        Ok(())
    }

    /// Makes one write of what `body` appends. It is durable on return if `body` asks for a commit.
    ///
    /// After an *I/O* error, the write may or may not be there.
    pub(crate) fn append<T>(&self, body: impl FnOnce(&mut Appender<'_>) -> Result<Ending<T>>) -> Result<T> {
        let mut appender = Appender::begin(self)?;
        match body(&mut appender)? {
            Ending::Commit(value) => appender.publish().map(|()| value),
            Ending::Abort(value) => Ok(value),
        }
    }

    /// Gives `range` back if it lies within the log, and so may be overwritten as content.
    pub(super) fn within_log(&self, range: Range<u64>) -> Result<Range<u64>> {
        let is_within = range.start >= LOG_START && range.end <= self.snapshot().view.end;
        if is_within { Ok(range) } else { Err(damaged("a leaf's content is said to be outside the log")) }
    }

    /// Whether the last write has erasures that must be finished before anything else is written.
    pub(crate) fn has_unfinished_erasures(&self) -> bool {
        !self.snapshot().view.unfinished_erasures.is_empty()
    }

    /// Whether an erasure that an earlier writer left unfinished is repeated. Only a simulation says no.
    pub(crate) fn repeats_erasures(&self) -> bool {
        self.file().follows(Rule::RepeatErasure)
    }

    /// Overwrites `extents` with zeros, durably, and then appends the frame which says that the erasures are finished.
    pub(crate) fn finish_erasures(&self, extents: &[Extent]) -> Result<()> {
        let (snapshot, mut ranges) = (self.snapshot(), Vec::new());
        for extent in extents {
            for range in snapshot.view.ranges_of(*extent)? {
                ranges.push(self.within_log(range)?);
            }
        }
        self.trim()?;
        ranges.iter().try_for_each(|range| self.file().write_zeros(range.clone()))?;
        if self.connection.settings.access != Access::Draft {
            let draft = draft_path(&self.connection.path);
            remove_draft(&draft).map_err(|error| Error::io(format!("cannot remove {}", draft.display()), error))?;
        }
        self.file().sync(Rule::SyncOverwrite)?;
        for range in ranges {
            self.file().free(range);
        }
        self.append(|appender| appender.add_frame(Kind::EMPTY, &[]).map(Ending::Commit))
    }

    /// Fails if so much is unfolded, and cannot be folded, that opening the archive would become slow.
    pub(crate) fn require_room(&self) -> Result<()> {
        let snapshot = self.snapshot();
        if !snapshot.backlog.exceeds(3 + snapshot.slack()) {
            return Ok(());
        }
        self.fold().map_err(|error| error.with_context("cannot bring the archive's index up to date"))
    }

    /// Folds if it is time to, now that `leaves` were added. A failure loses nothing, so it is only logged.
    pub(crate) fn fold_if_due(&self, leaves: u64) {
        let snapshot = self.snapshot();
        self.fold_if(snapshot.backlog, if leaves >= LEAVES_OF_AN_IMPORT { snapshot.slack() } else { 1 });
    }

    /// As [`fold_if_due`](Self::fold_if_due), but lets four times as many writes wait. An erasure calls this, so that it
    /// writes little more than it erases.
    pub(crate) fn fold_if_overdue(&self) {
        let backlog = self.snapshot().backlog;
        self.fold_if(Backlog { writes: backlog.writes / 4, ..backlog }, 1);
    }

    fn fold_if(&self, backlog: Backlog, slack: u64) {
        let is_due =
            backlog.is_urgent || backlog.exceeds(slack) || backlog.writes > self.connection.settings.most_writes();
        if is_due && let Err(error) = self.fold() {
            tracing::warn!(path = ?self.connection.path, ?error, "could not bring the archive's index up to date");
        }
    }

    /// Moves the recent rows into the database.
    pub(crate) fn fold(&self) -> Result<()> {
        let (snapshot, file) = (self.snapshot(), self.file());
        if snapshot.backlog.has_unknown_leaf {
            return Err(
                Error::unsupported("the ledger has a leaf that this romdb cannot read").with_help("use a later romdb")
            );
        }
        if self.has_unfinished_erasures() && self.connection.settings.access != Access::Draft {
            return Err(Error::internal("a fold began before an erasure was finished"));
        }
        let (salt, old) = (snapshot.log.salt, snapshot.view.folded.as_ref().and_then(|folded| folded.pages.clone()));
        let fold = Fold::new(old, &snapshot.view.recent)?;
        RoleRecord { position: snapshot.view.end, role: snapshot.view.role()? }.write_if_changed(file, salt)?;

        // The pages of the index before the present one are free only once no crash can bring that index back.
        if let Some(record) = snapshot.index.as_ref().filter(|_| file.follows(Rule::RewriteIndexRecord)) {
            record.write(file, salt)?;
        }
        file.sync(Rule::SyncIndexRecord)?;
        let mut free = fold.free_pages(file, &snapshot.extents)?;
        if let lacking @ 1.. = fold.pages_needed().saturating_sub(free.len() as u64) {
            free.extend(self.add_extent(lacking)?.step_by(PAGE as usize));
        }
        let (length, top) = (fold.length, fold.write(file, free)?);
        file.sync(Rule::SyncPages)?;

        let number = snapshot.index.as_ref().map_or(0, |record| record.number + 1);
        let grown = self.snapshot();
        IndexRecord { number, end: grown.log_end()?, length, top, extents: grown.extents.to_vec() }
            .write(file, salt)?;
        self.connection.leaves_written.store(0, Ordering::Relaxed);
        self.connection.refresh(&mut self.connection.current.lock())?.then_some(()).ok_or_else(busy)?;
        self.snapshot().view.require_whole()
    }

    /// Adds an extent of at least `pages` pages. Each is a share of those before it, so that they stay few.
    fn add_extent(&self, pages: u64) -> Result<Range<u64>> {
        let extents = self.snapshot().extents.clone();
        if extents.len() >= MOST_EXTENTS {
            return Err(damaged("its index has too many extents"));
        }
        let share = extents.iter().map(|extent| extent.end.saturating_sub(extent.start)).sum::<u64>() / PAGE / 4;
        self.trim()?;
        self.append(|appender| appender.add_extent(pages.max(share).max(LEAST_EXTENT_PAGES)).map(Ending::Commit))?;
        self.snapshot().extents.last().cloned().ok_or_else(|| Error::internal("a new extent is missing"))
    }

    /// Gives the spare room back and records where the log ends, after folding a large import. If another writer is at
    /// work, this is left to it.
    pub(super) fn close(connection: &'c Connection) -> Result<()> {
        let Some(lock) = connection.file.locks.try_hold(lock::WRITE, Mode::Alone)? else { return Ok(()) };
        let Some(writer) = Self::begin(connection, lock, connection.file.len()?)? else { return Ok(()) };
        writer.recover()?;
        let has_imported = connection.leaves_written.load(Ordering::Relaxed) >= LEAVES_OF_AN_IMPORT;
        let is_due = has_imported && writer.snapshot().backlog.leaves > 0 && !writer.has_unfinished_erasures();
        let folded = if is_due { writer.fold() } else { Ok(()) };
        let snapshot = writer.snapshot();
        snapshot.log_end()?.write(&connection.file, snapshot.log.salt).and(writer.trim()).and(folded)
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        if !self.file().is_inherited() {
            self.connection.current.lock().is_writing = false;
        }
    }
}
