//! Checking a whole archive in one streaming pass, shared among threads.

use std::ops::Range;

use parking_lot::Mutex;

use super::Tally;
use super::findings::{FindingKind, Findings, Site};
use super::leaves::Baseline;
use super::stretch::Stretch;
use crate::archive::head::Head;
use crate::archive::reader::{Identity, Reader};
use crate::archive::store::{Index, IndexFault, View};
use crate::base::error::{ErrorKind, Result};
use crate::format::tlog::{Checkpoint, TileId};

/// Every leaf takes more than this many bytes of the file.
const LEAST_LEAF_BYTES: u64 = 32;

/// Is told how many leaves have been checked, and how many there are.
pub(crate) type Progress = dyn Fn(u64, u64) + Send + Sync;

/// The result of a scan.
pub(crate) struct Scanned {
    /// How many leaves the ledger had when the scan began. Later ones are left out.
    pub(crate) size: u64,
    /// The checkpoint over those leaves, unless its signature is itself a fault.
    pub(crate) checkpoint: Option<Checkpoint>,
    pub(crate) tally: Tally,
}

/// Checks everything that `reader` has stored. With `threads` 0, there is one thread for each core.
pub(crate) fn scan(reader: &Reader, threads: usize, progress: Option<&Progress>) -> Result<Scanned> {
    let mut faults = Findings::default();
    // Only the handle's memory can show that the file has gone back. The scan finds every other fault by itself.
    if let Err(error) = reader.checkpoint()
        && error.kind() == ErrorKind::Diverged
    {
        faults.add_error(FindingKind::Checkpoint, Site::First, None, error)?;
    }
    let Start { size, checkpoint, baseline, names } = reader.store().read(|view| {
        // This bound keeps a damaged size from making the scan endless. The file is measured after the transaction has
        // begun, since a writer may be growing it.
        let most_leaves = reader.file_size()?.length / LEAST_LEAF_BYTES;
        Start::read(view, reader.identity(), most_leaves, &mut faults)
    })?;
    let (indexes, unread) = (Mutex::new(Index::all().collect()), Mutex::new(0..size));
    let work = Work { reader, baseline: &baseline, progress, size, indexes, unread, total: Mutex::default() };
    let mut tally = work.run(threads)?;
    faults.absorb(std::mem::take(&mut tally.faults));

    for index in Index::all().filter(|index| !tally.index_sums.agrees(*index)) {
        for IndexFault { leaf, affects, error } in reader.store().index_faults(index, size, faults.room())? {
            faults.add_error(
                FindingKind::Index,
                leaf.map_or(Site::AfterLeaves, Site::Leaf),
                affects.as_deref(),
                error,
            )?;
        }
    }
    if faults.is_empty() && names != Some(tally.roms) {
        faults.add(FindingKind::Index, Site::AfterLeaves, "the index `paths` records a wrong number of rows", None);
    }
    Ok(Scanned { size, checkpoint, tally: Tally { faults, ..tally } })
}

/// What is fixed, in one transaction, before the scan.
struct Start {
    size: u64,
    checkpoint: Option<Checkpoint>,
    baseline: Baseline,
    /// How many names the index says that it has.
    names: Option<u64>,
}

impl Start {
    fn read(view: &View<'_>, identity: &Identity, most_leaves: u64, faults: &mut Findings) -> Result<Self> {
        let signed = faults.note(FindingKind::Signature, Site::First, view.last_signature())?;
        let stored = faults.note(FindingKind::Leaf, Site::First, view.ledger_size())?;
        let size = stored.max(signed.map(|(size, _)| size)).unwrap_or(0).min(most_leaves);
        // The head is loaded anew, because one that the handle remembers says nothing of the file as it is now.
        let head = signed.map(|(size, signature)| Head::load(view, identity, size, signature)).transpose();
        let checkpoint =
            faults.note(FindingKind::Signature, Site::AfterLeaves, head)?.flatten().map(|head| head.checkpoint());
        faults.note(FindingKind::File, Site::First, view.is_follower())?;
        if faults
            .note(FindingKind::Tree, Site::AfterLeaves, view.tile_count())?
            .is_some_and(|tiles| tiles != TileId::count(size))
        {
            let message = format!("the tree does not have the rows of a ledger of {size} leaves");
            faults.add(FindingKind::Tree, Site::AfterLeaves, message, None);
        }
        let baseline = match faults.note(FindingKind::Index, Site::AfterLeaves, Baseline::load(view, identity))? {
            Some(baseline) => baseline,
            None => Baseline::root_only(identity)?,
        };
        let names = faults.note(FindingKind::Index, Site::AfterLeaves, view.name_count())?;
        Ok(Self { size, checkpoint, baseline, names })
    }
}

/// The work that the threads share: first each index, then each stretch of the ledger.
struct Work<'a> {
    reader: &'a Reader,
    baseline: &'a Baseline,
    progress: Option<&'a Progress>,
    size: u64,
    /// The indexes and the leaves that no thread has taken yet.
    indexes: Mutex<Vec<Index>>,
    unread: Mutex<Range<u64>>,
    total: Mutex<Tally>,
}

impl Work<'_> {
    fn run(self, threads: usize) -> Result<Tally> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = if threads == 0 { cores } else { threads.min(cores * 4) };
        std::thread::scope(|scope| {
            let work = || self.work().inspect_err(|_| self.stop());
            // If the system gives fewer threads, those there are do all the work.
            let spawned = (1..threads).filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, work).ok());
            let helpers: Vec<_> = spawned.collect();
            helpers.into_iter().fold(work(), |outcome, helper| {
                outcome.and(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })?;
        Ok(self.total.into_inner())
    }

    fn stop(&self) {
        *self.unread.lock() = 0..0;
    }

    fn work(&self) -> Result<()> {
        while let Some(part) = self.next_part()? {
            let mut total = self.total.lock();
            total.absorb(part);
            debug_assert!(total.leaves <= self.size, "no leaf is taken twice");
            if total.faults.is_full() {
                self.stop();
            }
            if let Some(progress) = self.progress {
                progress(total.leaves, self.size);
            }
        }
        Ok(())
    }

    fn next_part(&self) -> Result<Option<Tally>> {
        let index = self.indexes.lock().pop();
        if let Some(index) = index {
            let mut tally = Tally::default();
            let counted =
                self.baseline.index_check.count_rows(&mut tally.index_sums, self.reader.store(), index, self.size);
            tally.faults.note(FindingKind::Index, Site::AfterLeaves, counted)?;
            return Ok(Some(tally));
        }
        self.reader.store().read(|view| {
            // Where a stretch ends is known only once it has been read, so the lock is held until then.
            let mut unread = self.unread.lock();
            if unread.is_empty() {
                return Ok(None);
            }
            let stretch = Stretch::read(view, unread.clone());
            let leaves = stretch.indexes.end - unread.start;
            unread.start = stretch.indexes.end;
            drop(unread);
            Ok(Some(Tally { leaves, ..stretch.check(view, self.baseline)? }))
        })
    }
}
