//! Checking a whole archive in one streaming pass, shared among threads.

use std::collections::BTreeSet;
use std::ops::Bound::Unbounded;
use std::ops::Range;

use super::Tally;
use super::findings::{FindingKind, Findings, Site};
use super::leaves::Baseline;
use super::stretch::Stretch;
use crate::archive::head::Head;
use crate::archive::reader::{Identity, Reader};
use crate::archive::salvage::Salvaged;
use crate::archive::store::{Index, IndexFault, View};
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::sync::Mutex;
use crate::base::threads;
use crate::format::leaf::{EraseLeaf, Erasure, Leaf};
use crate::format::tlog::{Checkpoint, TileId};

/// Every leaf takes more than this many bytes of the file.
const LEAST_LEAF_BYTES: u64 = 32;

/// Is told how many leaves have been checked, and how many there are.
pub(crate) type Progress<'p> = dyn Fn(u64, u64) + Send + Sync + 'p;

/// The result of a scan.
pub(crate) struct Scanned {
    /// How many leaves the ledger had when the scan began. Later ones are left out.
    pub(crate) size: u64,
    /// The checkpoint over those leaves, unless its signature is itself a fault.
    pub(crate) checkpoint: Option<Checkpoint>,
    /// The ids of the ROMs, runs and streams that are erased, but whose content may still be in the file.
    pub(crate) unfinished_erasures: Vec<String>,
    pub(crate) tally: Tally,
}

/// Checks everything that `reader` has stored. With `threads` 0, there is one thread for each core.
pub(crate) fn scan(reader: &Reader, threads: usize, progress: Option<&Progress<'_>>) -> Result<Scanned> {
    let mut faults = Findings::default();
    // Only the handle's memory can show that the file has gone back. The scan finds every other fault by itself.
    if let Err(error) = reader.checkpoint()
        && error.kind() == ErrorKind::Diverged
    {
        faults.add_error(FindingKind::Checkpoint, Site::First, None, error)?;
    }
    let scan = |view: &View, faults| scan_view(reader, view, faults, threads, progress);
    reader.store().read(|view| match view.check_pages() {
        Ok(()) => scan(view, faults),
        Err(error) => {
            faults.add_error(kind_of(&error), Site::First, None, error)?;
            // The log alone says what else is damaged.
            reader.store().read_without_index(|view| scan(view, faults))
        }
    })
}

/// Whether damage to the file's structure is only in the index.
fn kind_of(damage: &Error) -> FindingKind {
    if damage.has_cause(&ErrorCause::IndexDamaged) { FindingKind::Index } else { FindingKind::File }
}

fn scan_view(
    reader: &Reader,
    view: &View,
    mut faults: Findings,
    threads: usize,
    progress: Option<&Progress<'_>>,
) -> Result<Scanned> {
    // This bound keeps a damaged size from making the scan endless.
    let most_leaves = reader.file_size()?.length / LEAST_LEAF_BYTES;
    let Start { size, checkpoint, baseline, names } = Start::read(view, reader.identity(), most_leaves, &mut faults)?;
    let parts = Mutex::new(Index::all().map(Part::Index).chain([Part::Stages, Part::Log]).collect());
    let work =
        Work { view, baseline: &baseline, progress, size, parts, unread: Mutex::new(0..size), total: Mutex::default() };
    let mut tally = work.run(threads)?;
    faults.absorb(std::mem::take(&mut tally.faults));
    name_unreadable_roms(view, &mut faults);

    for index in Index::all().filter(|index| !tally.index_sums.agrees(*index)) {
        for IndexFault { leaf, affects, error } in view.index_faults(index, size, faults.room()) {
            faults.add_error(
                FindingKind::Index,
                leaf.map_or(Site::AfterLeaves, Site::Leaf),
                affects.as_deref(),
                error,
            )?;
        }
    }
    if view.require_whole().is_err()
        && let Some(Salvaged { reader: left, lost_roms: lost, kept_roms: kept, .. }) = reader.salvage()?
    {
        // The scan ends at the gap, so it has not met the erasures that come after it.
        tally.altered.drop_at_leaves(|index| is_erased_in(&left, view, index).unwrap_or(false));
        if lost + kept > tally.roms {
            let message = format!(
                "the ledger cannot be verified from leaf {size} on; ROMs that are lost with their names: {lost}; \
                 ROMs that are left: {kept}"
            );
            faults.add(FindingKind::File, Site::Leaf(size), message, None);
        }
    }
    if faults.is_empty() && !tally.altered.is_full() && names != Some(tally.roms) {
        faults.add(FindingKind::Index, Site::AfterLeaves, "the index `paths` records a wrong number of rows", None);
    }
    Ok(Scanned { size, checkpoint, unfinished_erasures: unfinished_erasures(view), tally: Tally { faults, ..tally } })
}

/// Whether the commits that are `left` of a damaged archive have a signed erasure of the content of leaf `index`.
fn is_erased_in(left: &Reader, view: &View, index: u64) -> Result<bool> {
    let Some(target) = view.ledger_row(index)?.leaf()?.erased_by() else { return Ok(false) };
    left.with_ledger(|ledger| Ok(ledger.erasure(&target)?.is_some()))
}

/// A leaf that cannot be read does not say which ROM it was for, but the index of names may.
fn name_unreadable_roms(view: &View, faults: &mut Findings) {
    let mut unnamed = faults.unnamed_leaves();
    if unnamed.is_empty() {
        return;
    }
    // Damage to this index is reported by its own check.
    for row in view.names((Unbounded, Unbounded)).into_iter().flatten().flatten() {
        if let Some(affects) = row.index().ok().and_then(|index| unnamed.get_mut(&index))
            && let Some(id) = row.id()
        {
            affects.insert(id.to_string());
        }
    }
}

/// The ids that the unfinished erasures name. Those that cannot be read are left out, since they are faults.
fn unfinished_erasures(view: &View) -> Vec<String> {
    let leaf = |index| view.ledger_row(index).and_then(|row| row.leaf()).ok();
    let mut ids = BTreeSet::new();
    for erase in view.unfinished_erasures().iter().filter_map(|index| leaf(*index)) {
        match erase {
            Leaf::Erase(EraseLeaf { target: Erasure::Content(digest), .. }) => {
                let roms = view.objects(&digest).into_iter().flatten().flatten().filter_map(leaf);
                ids.extend(roms.filter_map(|rom| rom.content_id().map(str::to_owned)));
            }
            Leaf::Erase(EraseLeaf { target: Erasure::Run(run), .. }) => _ = ids.insert(run.to_string()),
            Leaf::Erase(EraseLeaf { target: Erasure::Events(events), .. }) => _ = ids.insert(events.stream.to_string()),
            _ => {}
        }
    }
    ids.into_iter().collect()
}

/// What is read before the scan.
struct Start {
    size: u64,
    checkpoint: Option<Checkpoint>,
    baseline: Baseline,
    /// How many names the index says that it has.
    names: Option<u64>,
}

impl Start {
    fn read(view: &View, identity: &Identity, most_leaves: u64, faults: &mut Findings) -> Result<Self> {
        let is_whole = faults.note(FindingKind::File, Site::First, view.require_whole())?.is_some();
        let signed = is_whole.then(|| view.last_signature()).transpose();
        let signed = faults.note(FindingKind::Signature, Site::First, signed)?.flatten();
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

/// A check that is not about a stretch of the ledger.
enum Part {
    Index(Index),
    Stages,
    Log,
}

/// The work that the threads share: first each part, then each stretch of the ledger, and then the large ROMs.
struct Work<'a> {
    view: &'a View,
    baseline: &'a Baseline,
    progress: Option<&'a Progress<'a>>,
    size: u64,
    /// The parts and the leaves that no thread has taken yet.
    parts: Mutex<Vec<Part>>,
    unread: Mutex<Range<u64>>,
    total: Mutex<Tally>,
}

impl Work<'_> {
    fn run(self, threads: usize) -> Result<Tally> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = if threads == 0 { cores } else { threads.min(cores * 4) };
        threads::run(threads, || self.work().inspect_err(|_| self.stop())).into_iter().collect::<Result<()>>()?;
        let mut total = self.total.into_inner();
        let done = Mutex::new(total.leaves - total.large.len() as u64);
        total.check_large_roms(self.view, threads, || {
            let mut done = done.lock();
            *done += 1;
            self.progress.inspect(|progress| progress(*done, self.size));
        })?;
        Ok(total)
    }

    fn stop(&self) {
        *self.unread.lock() = 0..0;
    }

    fn work(&self) -> Result<()> {
        while let Some(part) = self.next_part()? {
            let (mut total, has_leaves) = (self.total.lock(), part.leaves > 0);
            total.absorb(part);
            debug_assert!(total.leaves <= self.size, "no leaf is taken twice");
            if total.faults.is_full() || total.altered.is_full() {
                self.stop();
            }
            if let Some(progress) = self.progress.filter(|_| has_leaves) {
                progress(total.leaves - total.large.len() as u64, self.size);
            }
        }
        Ok(())
    }

    fn next_part(&self) -> Result<Option<Tally>> {
        self.view.require_wanted()?;
        let part = self.parts.lock().pop();
        if let Some(part) = part {
            return self.check(&part).map(Some);
        }
        // Where a stretch ends is known only once it has been read, so the lock is held until then.
        let mut unread = self.unread.lock();
        if unread.is_empty() {
            return Ok(None);
        }
        let stretch = Stretch::read(self.view, unread.clone());
        let leaves = stretch.indexes.end - unread.start;
        unread.start = stretch.indexes.end;
        drop(unread);
        Ok(Some(Tally { leaves, ..stretch.check(self.view, self.baseline)? }))
    }

    fn check(&self, part: &Part) -> Result<Tally> {
        let mut tally = Tally::default();
        let errors = match part {
            Part::Index(index) => {
                Vec::from_iter(self.baseline.index_check.count_rows(&mut tally.index_sums, self.view, *index).err())
            }
            Part::Stages => Vec::from_iter(self.view.check_stages().err()),
            Part::Log => self.view.check_log()?,
        };
        for error in errors {
            let kind = if matches!(part, Part::Log) { kind_of(&error) } else { FindingKind::Index };
            tally.faults.add_error(kind, Site::AfterLeaves, None, error)?;
        }
        Ok(tally)
    }
}
