//! Verifying a whole archive: one streaming pass over the ledger and the packs, shared among threads.

mod content;
mod deep;
mod indexes;
mod leaves;
mod report;
mod segments;
mod since;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use indexes::Sums;
pub(crate) use leaves::{Standard, Stretch};
use parking_lot::Mutex;
use report::Findings;
pub use report::{Changes, Finding, VerifyReport};

use crate::archive::store::{Table, View};
use crate::archive::{Head, Identity, Ledger, Reader};
use crate::base::error::{Error, ErrorKind, Result};
use crate::format::tlog::{Checkpoint, TileId};

/// After this many messages and affected ids, a scan stops and says so.
const MOST_FINDINGS: usize = 100_000;

/// How to verify an archive.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// let kept = archive.checkpoint()?;
/// let saved = archive.save_material(&"material://docs/policy".parse()?, "Refunds need an approval.")?;
///
/// let report = archive.verify_with(&romdb::VerifyOptions::new().deep(true).since(kept))?.into_result()?;
/// assert!(report.changes().is_some_and(|changes| changes.roms.contains(saved.id())));
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct VerifyOptions {
    deep: bool,
    unpinned: bool,
    since: Option<Checkpoint>,
    threads: usize,
    progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
}

impl VerifyOptions {
    /// An ordinary verification on every core.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also checks redb's page checksums, parses every plan, history and dump again, and re-executes every run from
    /// its records. No capability is called.
    pub fn deep(mut self, deep: bool) -> Self {
        self.deep = deep;
        self
    }

    /// Allows a reader that is not [pinned](Reader::is_pinned), as [`OpenOptions::unpinned`](crate::OpenOptions::unpinned)
    /// does. That finds damage, but not a forged file.
    pub fn unpinned(mut self, unpinned: bool) -> Self {
        self.unpinned = unpinned;
        self
    }

    /// Also requires the archive to extend a checkpoint kept from earlier, and lists what came after it.
    pub fn since(mut self, checkpoint: Checkpoint) -> Self {
        self.since = Some(checkpoint);
        self
    }

    /// How many threads scan. The default, 0, is one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Is told, from any of the threads, how many leaves have been checked and how many there are.
    pub fn progress(mut self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(progress));
        self
    }
}

impl fmt::Debug for VerifyOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerifyOptions").field("deep", &self.deep).field("since", &self.since).finish_non_exhaustive()
    }
}

/// What a part of the scan found.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) faults: Findings,
    distrusted: Findings,
    leaves: u64,
    roms: u64,
    runs: u64,
    bytes: u64,
    expected_rows: Sums,
    found_rows: Sums,
}

impl Tally {
    fn absorb(&mut self, part: Self) {
        self.faults.absorb(part.faults);
        self.distrusted.absorb(part.distrusted);
        self.leaves += part.leaves;
        self.roms += part.roms;
        self.runs += part.runs;
        self.bytes += part.bytes;
        self.expected_rows.absorb(&part.expected_rows);
        self.found_rows.absorb(&part.found_rows);
    }
}

impl Reader {
    /// Checks every object, run record, leaf, tree hash, signature, role and index row, on every core.
    ///
    /// It goes on past faults and never writes to the file. Writers may work meanwhile: what they add is left out.
    /// It reads the file anew, past this handle's cache. On an [exclusive](crate::OpenOptions::exclusive) handle only a
    /// [deep](VerifyOptions::deep) verification does.
    ///
    /// # Errors
    /// *Untrusted* unless the reader is [pinned](Self::is_pinned); *I/O* or *busy* if the scan cannot go on; *corrupt*
    /// if the file no longer opens. Other damage and tampering are not errors but [faults](VerifyReport::faults).
    pub fn verify(&self) -> Result<VerifyReport> {
        self.verify_with(&VerifyOptions::new())
    }

    /// As [`verify`](Self::verify), with options.
    ///
    /// # Errors
    /// As `verify`.
    pub fn verify_with(&self, options: &VerifyOptions) -> Result<VerifyReport> {
        if !options.unpinned {
            self.require_readable()?;
        }
        let afresh = self.store().for_scan()?.map(|store| self.through(store));
        afresh.as_ref().unwrap_or(self).scan(options)
    }

    fn scan(&self, options: &VerifyOptions) -> Result<VerifyReport> {
        let mut faults = Findings::default();
        // The scan finds every other fault of the newest checkpoint by itself.
        if let Err(error) = self.checkpoint()
            && error.kind() == ErrorKind::Diverged
        {
            faults.note(0, None, Err::<(), _>(error))?;
        }
        let start = self.store().read(|view| {
            // No row of the ledger is this short, so a damaged size cannot make the scan outlast the file. The file
            // is measured once the transaction has begun, since a writer may be growing it.
            let most_leaves = self.file_size()?.0 / 32;
            Start::read(view, self.identity(), most_leaves, &mut faults)
        })?;
        let Start { size, checkpoint, standard, paths } = start;
        let mut tally = Scan::new(self, &standard, size, options).run()?;
        faults.absorb(std::mem::take(&mut tally.faults));
        for table in Table::INDEXES.into_iter().filter(|table| !tally.expected_rows.agrees(&tally.found_rows, *table)) {
            indexes::compare(self.store(), table, size, &mut faults)?;
        }
        if faults.is_empty() && paths != Some(tally.roms) {
            faults.add(size, "the index `paths` records a wrong number of rows", None::<String>);
        }
        if options.deep {
            deep::check(self, size, &mut faults)?;
        }
        let changes = match &options.since {
            Some(old) => faults.note(0, None, since::changes(self, old, size))?,
            None => None,
        };
        if faults.weight >= MOST_FINDINGS {
            faults.add(u64::MAX, "there are too many faults to list; the rest was not checked", None::<String>);
        }
        let Tally { roms, runs, bytes, distrusted, .. } = tally;
        let (ok, pinned, deep) = (faults.is_empty() && distrusted.is_empty(), self.is_pinned(), options.deep);
        let (faults, distrusted) = (faults.into_sorted(), distrusted.into_sorted());
        Ok(VerifyReport { ok, pinned, deep, roms, runs, bytes, checkpoint, faults, distrusted, changes })
    }
}

/// What is fixed, in one transaction, before the scan.
struct Start {
    size: u64,
    checkpoint: Option<Checkpoint>,
    standard: Standard,
    paths: Option<u64>,
}

impl Start {
    fn read(view: &View<'_>, identity: &Identity, most_leaves: u64, faults: &mut Findings) -> Result<Self> {
        let signed = faults.note(0, None, view.last_signature())?;
        let stored = faults.note(0, None, view.ledger_size())?;
        let size = stored.max(signed.map(|(size, _)| size)).unwrap_or(0).min(most_leaves);
        // A head that this handle remembers would say nothing of the file as it is now.
        let head = signed.map(|(size, signature)| Head::load(view, identity, size, signature)).transpose();
        let checkpoint = faults.note(size, None, head)?.flatten().map(|head| Ledger::new(view, &head).checkpoint());
        faults.note(0, None, view.is_follower())?;
        let tiles = view.row_count(Table::Tree).and_then(|tiles| match tiles == TileId::count(size) {
            true => Ok(()),
            false => Err(Error::corrupt(format!("the tree does not have the rows of a ledger of {size} leaves"))),
        });
        faults.note(size, None, tiles)?;
        let standard = match faults.note(size, None, Standard::load(view, identity))? {
            Some(standard) => standard,
            None => Standard::root_only(identity)?,
        };
        Ok(Self { size, checkpoint, standard, paths: faults.note(size, None, view.row_count(Table::Paths))? })
    }
}

/// The work that the threads share.
struct Scan<'a> {
    reader: &'a Reader,
    standard: &'a Standard,
    options: &'a VerifyOptions,
    size: u64,
    tables: Mutex<Vec<Table>>,
    unread: Mutex<Range<u64>>,
    total: Mutex<Tally>,
}

impl<'a> Scan<'a> {
    fn new(reader: &'a Reader, standard: &'a Standard, size: u64, options: &'a VerifyOptions) -> Self {
        let (tables, unread) = (Mutex::new(Table::INDEXES.to_vec()), Mutex::new(0..size));
        Self { reader, standard, options, size, tables, unread, total: Mutex::default() }
    }

    fn run(self) -> Result<Tally> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = if self.options.threads == 0 { cores } else { self.options.threads.min(cores * 4) };
        std::thread::scope(|scope| {
            let work = || self.work().inspect_err(|_| self.stop());
            // If the system gives fewer threads, those there are do all the work.
            let spawned = (1..threads).filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, work).ok());
            let helpers: Vec<_> = spawned.collect();
            helpers.into_iter().fold(work(), |outcome, helper| {
                outcome.and(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })?;
        Ok(std::mem::take(&mut self.total.lock()))
    }

    fn stop(&self) {
        *self.unread.lock() = 0..0;
    }

    fn work(&self) -> Result<()> {
        while let Some(part) = self.next_part()? {
            let mut total = self.total.lock();
            total.absorb(part);
            if total.faults.weight >= MOST_FINDINGS {
                self.stop();
            }
            self.options.progress.iter().for_each(|progress| progress(total.leaves, self.size));
        }
        Ok(())
    }

    fn next_part(&self) -> Result<Option<Tally>> {
        let table = self.tables.lock().pop();
        if let Some(table) = table {
            return indexes::sum(self.reader.store(), table, self.size, &self.standard.fingerprinter).map(Some);
        }
        self.reader.store().read(|view| {
            let mut unread = self.unread.lock();
            if unread.is_empty() {
                return Ok(None);
            }
            let stretch = Stretch::read(view, unread.clone());
            let leaves = stretch.indexes.end - unread.start;
            unread.start = stretch.indexes.end;
            drop(unread);
            Ok(Some(Tally { leaves, ..stretch.check(view, self.standard)? }))
        })
    }
}
