//! Passing what an import reads to the archive in batches of bounded size.
//!
//! One thread reads and checks the next batch, while the caller's thread commits and reports the previous one. The
//! channel between them has no buffer, so at most two batches are in memory.

use std::path::Path;
use std::sync::mpsc;
use std::{io, thread};

use super::commit::{Committer, Destination};
use super::original::{Imported, Named, Source};
use super::report::{Dropped, ImportEvent, ImportSummary};
use super::stop::{ReadError, Stopped};
use crate::archive::{NewRom, Reader, RomReader, StreamInfo};
use crate::base::error::{Error, Result};
use crate::base::id::RomId;
use crate::base::label::Label;
use crate::format::leaf::{EraseLeaf, Provenance, RomLeaf};
use crate::format::plan::{Catalog, Plan};

/// A batch is full at this many bytes or items.
const BATCH_BYTES: usize = 16 << 20;
const BATCH_ITEMS: usize = 8192;

/// One step of an import. `item` is the name under which it is reported, and `from` is its place in a source archive.
pub(super) enum Work {
    /// A history or a material, which depends on nothing else.
    Rom { item: String, rom: NewRom, dropped: Dropped },
    /// The history of a conversation, and its original. `weight` is the memory for storing that original.
    Conversation { item: String, imported: Box<Imported>, dropped: Dropped, weight: usize },
    /// A file that makes no history of its own, for this `reason`, but belongs in a conversation's stream.
    Lines { item: String, reason: String, lines: Box<(Named, Source)> },
    /// The labels that another archive gives a ROM. They are sent before the ROM.
    Labels { id: RomId, labels: Vec<Label> },
    /// Streams of another archive. They are sent after all its ROMs.
    Streams { source: Reader, streams: Vec<StreamInfo> },
    /// A material of another archive that is too large to hold in memory.
    Large { rom: Box<RomReader>, from: Option<Provenance> },
    /// A material's file that is too large to hold in memory.
    LargeFile { item: String, id: RomId, file: std::fs::File },
    /// A plan. The plans of the source that it calls were sent in earlier batches.
    Plan { item: String, id: RomId, plan: Result<Plan>, from: Option<Provenance> },
    /// A replay dump. It may refer to other ROMs, so all of the source's other kinds were sent in earlier batches.
    Dump { item: String, id: RomId, bytes: Vec<u8>, from: Option<Provenance> },
    /// A ROM that another archive has erased.
    Erased { leaf: Box<RomLeaf>, erasure: Box<EraseLeaf> },
    /// The `erase` leaves of another archive's [bars](super::bars). They are sent after its histories.
    Bars { source: Reader, leaves: Vec<EraseLeaf> },
    /// An event with nothing to commit. It travels with the batch so that events are reported in order.
    Event(ImportEvent),
}

/// The reading thread's end of the pipeline, which gathers work into batches.
pub(super) struct Feed<'a> {
    deliver: &'a mut dyn FnMut(Vec<Work>) -> Result<(), Stopped>,
    batch: Vec<Work>,
    /// About how much memory `batch` holds.
    bytes: usize,
    /// How much of the source has been read, for [`ImportEvent::Progress`].
    pub(super) done: u64,
    pub(super) total: Option<u64>,
}

impl<'a> Feed<'a> {
    pub(super) fn new(deliver: &'a mut dyn FnMut(Vec<Work>) -> Result<(), Stopped>) -> Self {
        Self { deliver, batch: Vec::new(), bytes: 0, done: 0, total: None }
    }

    /// Adds `work` to the batch, and hands the batch over if it is full.
    pub(super) fn push(&mut self, work: Work) -> Result<(), Stopped> {
        self.bytes += match &work {
            Work::Conversation { imported, weight, .. } => imported.history.markdown().len() + weight,
            Work::Lines { lines, .. } => lines.1.weight(),
            Work::Rom { rom: NewRom { bytes, .. }, .. } | Work::Dump { bytes, .. } => bytes.len(),
            // A large ROM of romdb 0.1 has no chunks, so all of it is in memory.
            Work::Large { rom, .. } => rom.info().size().min(BATCH_BYTES as u64) as usize,
            // A plan is held both as text and as nodes.
            Work::Plan { plan: Ok(plan), .. } => 4 * plan.text().len(),
            _ => 0,
        };
        self.batch.push(work);
        if self.bytes >= BATCH_BYTES || self.batch.len() >= BATCH_ITEMS { self.flush() } else { Ok(()) }
    }

    pub(super) fn skip(&mut self, item: impl Into<String>, reason: impl Into<String>) -> Result<(), Stopped> {
        self.push(Work::Event(ImportEvent::Skipped { item: item.into(), reason: reason.into() }))
    }

    pub(super) fn fail(&mut self, item: impl Into<String>, error: Error) -> Result<(), Stopped> {
        self.push(Work::Event(ImportEvent::Failed { item: item.into(), error }))
    }

    pub(super) fn note(&mut self, note: String) -> Result<(), Stopped> {
        self.push(Work::Event(ImportEvent::Note(note)))
    }

    /// Reports the part of `folder` that cannot be listed.
    pub(super) fn fail_walk(&mut self, folder: &Path, error: walkdir::Error) -> Result<(), Stopped> {
        let item = error.path().unwrap_or(folder).display().to_string();
        let cause = error.into_io_error().unwrap_or_else(|| io::Error::other("it leads back to itself"));
        self.fail(item, Error::io("cannot list it", cause))
    }

    /// Hands the batch over now. Later work is then checked against an archive that already holds this batch's ROMs.
    pub(super) fn flush(&mut self) -> Result<(), Stopped> {
        if self.batch.is_empty() {
            return Ok(());
        }
        self.batch.push(Work::Event(ImportEvent::Progress { done: self.done, total: self.total }));
        self.bytes = 0;
        (self.deliver)(std::mem::take(&mut self.batch))
    }
}

/// Runs `read` on another thread and commits what it feeds.
pub(super) fn run(
    destination: Destination<'_>,
    catalog: &Catalog,
    report: &mut dyn FnMut(ImportEvent) -> Result<()>,
    read: impl FnOnce(&mut Feed<'_>) -> Result<(), ReadError> + Send,
) -> Result<ImportSummary> {
    let mut committer = Committer::new(destination, catalog)?;
    let (sender, batches) = mpsc::sync_channel(0);
    let produce = move || {
        let mut deliver = |batch| sender.send(batch).map_err(|_| Stopped);
        let mut feed = Feed::new(&mut deliver);
        let outcome = read(&mut feed);
        feed.flush()?;
        outcome
    };
    thread::scope(|scope| {
        let reading = thread::Builder::new().name("romdb-import".into()).spawn_scoped(scope, produce);
        let reading = reading.map_err(|error| Error::io("cannot start a thread", error))?;
        let committed = commit_all(&mut committer, batches, report);
        let read = reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let summary = committed?;
        match read {
            Ok(()) => Ok(summary),
            Err(ReadError::Fault(error)) => Err(error),
            Err(ReadError::Stopped) => Err(Error::internal("an import stopped reading although no commit failed")),
        }
    })
}

/// Commits and reports each batch. Returning drops `batches`, which stops the reading thread.
fn commit_all(
    committer: &mut Committer<'_, '_>,
    batches: mpsc::Receiver<Vec<Work>>,
    report: &mut dyn FnMut(ImportEvent) -> Result<()>,
) -> Result<ImportSummary> {
    let mut summary = ImportSummary::default();
    for batch in batches {
        for event in committer.commit(batch)? {
            summary.count(&event);
            report(event)?;
        }
    }
    Ok(summary)
}

pub(super) fn cannot_read(path: &Path, error: io::Error) -> Error {
    Error::io(format!("cannot read {}", path.display()), error)
}
