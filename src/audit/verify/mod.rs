//! Verifying a whole archive: `archive::check` scans what is stored, and the checks here go beyond that on request.
//!
//! `deep` executes the runs again, `since` compares the archive with a checkpoint that someone kept, and `report` holds
//! the result. Damage becomes a finding, and the verification goes on.

mod deep;
mod report;
mod since;

use std::fmt;
use std::sync::Arc;

pub use report::{Changes, VerifyReport};

use crate::archive::Reader;
use crate::archive::check::{self, FindingKind, Progress, Scanned, Site, Tally};
use crate::base::error::Result;
use crate::base::threads::Pause;
use crate::format::tlog::Checkpoint;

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
    progress: Option<Arc<Progress<'static>>>,
    stop: Pause,
}

impl VerifyOptions {
    /// An ordinary verification on every core.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also parses every plan, history and dump again, and re-executes every run from its records.
    /// No capability is called.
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

    /// Ends the verification soon after `stop` is requested, with an error whose cause is
    /// [`Stopped`](crate::ErrorCause::Stopped). There is then no report, since a partial one could pass for a clean one.
    ///
    /// ```
    /// use romdb::{ErrorCause, Pause, VerifyOptions};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let stop = Pause::new();
    /// let options = VerifyOptions::new().stop_on(&stop);
    /// stop.request(); // from any thread, at any time
    /// assert_eq!(archive.verify_with(&options).unwrap_err().known_cause(), Some(&ErrorCause::Stopped));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    pub fn stop_on(mut self, stop: &Pause) -> Self {
        self.stop = stop.clone();
        self
    }
}

impl fmt::Debug for VerifyOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerifyOptions").field("deep", &self.deep).field("since", &self.since).finish_non_exhaustive()
    }
}

pub(super) fn verify(reader: &Reader, options: &VerifyOptions) -> Result<VerifyReport> {
    if !options.unpinned {
        reader.require_readable()?;
    }
    let outcome = check_all(&reader.afresh_until(&options.stop)?, options);
    // A check that could not read may have left something out, or have taken that for a fault.
    options.stop.require_off()?;
    let report = outcome?;
    if !report.ok {
        let (faults, distrusted) = (report.faults.len(), report.distrusted.len());
        tracing::warn!(path = ?reader.path(), faults, distrusted, "the archive does not verify");
    }
    Ok(report)
}

fn check_all(reader: &Reader, options: &VerifyOptions) -> Result<VerifyReport> {
    let Scanned { size, checkpoint, unfinished_erasures, tally } =
        check::scan(reader, options.threads, options.progress.as_deref())?;
    let Tally { mut faults, altered, distrusted, roms, runs, streams, events, bytes, .. } = tally;
    let is_ledger_sound = faults.is_empty();
    faults.absorb(altered);
    // Only a sound ledger can say which holds were in force.
    if is_ledger_sound {
        let improper = reader.with_ledger(|ledger| ledger.improper_erasures(0..size));
        for finding in faults.note(FindingKind::Leaf, Site::AfterLeaves, improper)?.into_iter().flatten() {
            faults.add(finding.kind, Site::Leaf(finding.ledger_index.unwrap_or(0)), finding.message, finding.affects);
        }
    }
    if options.deep {
        deep::check(reader, size, &mut faults)?;
    }
    let changes = match &options.since {
        Some(old) => faults.note(FindingKind::Checkpoint, Site::First, since::changes(reader, old, size))?,
        None => None,
    };
    if faults.is_full() {
        faults.add(
            FindingKind::TooMany,
            Site::Last,
            "there are too many faults to list; the rest was not checked",
            None,
        );
    }
    let (ok, pinned, deep) = (faults.is_empty() && distrusted.is_empty(), reader.is_pinned(), options.deep);
    let (faults, distrusted) = (faults.into_sorted(), distrusted.into_sorted());
    Ok(VerifyReport {
        ok,
        pinned,
        deep,
        roms,
        runs,
        streams,
        events,
        bytes,
        checkpoint,
        faults,
        distrusted,
        unfinished_erasures,
        changes,
    })
}
