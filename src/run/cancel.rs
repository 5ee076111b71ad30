//! Ending a run for good, whether or not a driver has it, and recording what became of its last call.

use std::time::{Duration, Instant};

use super::driver::Driver;
use super::journal::Journal;
use super::lock::RunLock;
use super::recaps::Belief;
use super::resume::{not_in_doubt, require_call};
use super::{Run, Settlement};
use crate::archive::Archive;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::RunId;
use crate::base::limits;
use crate::base::status::StatusKind;
use crate::format::leaf::{Role, Segment};
use crate::format::record::{Record, Start};

/// How long a driver gets to finish its call and record the result.
const GRACE: Duration = Duration::from_secs(1);
/// How long to compete with a driver that keeps committing.
const PATIENCE: Duration = Duration::from_secs(30);

impl Archive {
    /// Ends an unfinished run for good. Cancelling it again changes nothing.
    ///
    /// A driver that has the run starts no further call that is not pure. A call that it is in the middle of is not
    /// stopped. The driver records that call's result when it comes, and the run stays cancelled. Until then a `once`
    /// call is [in doubt](Run::call_in_doubt), and if no result comes it can be [settled](super::Host::settle).
    ///
    /// # Errors
    /// *Not found*; *conflict* if the run ended otherwise; *untrusted* unless the key has the `write` role.
    pub fn cancel(&self, run: &RunId, reason: impl Into<String>) -> Result<Run> {
        let reason = reason.into();
        limits::check("the reason", reason.len(), limits::NOTE_BYTES)?;
        self.require_pinned()?;
        self.require_role(Role::Write)?;
        let _wish = match self.newest_segment(run)?.leaf.stage {
            StatusKind::Running => Some(RunLock::wish_cancelled(self, run, GRACE)?),
            _ => None,
        };
        let began = Instant::now();
        loop {
            let last = self.newest_segment(run)?;
            let stands = self.summarize(&last)?;
            match last.leaf.stage {
                StatusKind::Cancelled => return Ok(stands),
                _ if stands.status().is_finished() => {
                    return Err(Error::conflict(format!("run {run} is already over ({})", stands.status())));
                }
                _ => {}
            }
            let decided = if last.leaf.decider.is_some() { Some(last.leaf.seq) } else { self.last_record(&last)?.1 };
            match self.append_after(&last, Record::Cancel { log: stands.log_hash(), reason: reason.clone() }, decided) {
                Err(error) if error.kind() != ErrorKind::Conflict => return Err(error),
                Err(_) if began.elapsed() < PATIENCE => {}
                Err(_) => return Err(Error::busy(format!("the driver of run {run} does not let go of it"))),
                done => return done,
            }
        }
    }

    /// Records what someone found out about the call that a cancelled run has in doubt.
    pub(super) fn settle_cancelled(&self, run: &RunId, call_id: &str, settlement: Settlement) -> Result<Run> {
        self.require_role(Role::Write)?;
        // A driver that is still in the call holds the lock, and will record the result itself.
        let lock = RunLock::acquire(self, run)?;
        let last = self.newest_segment(run)?;
        if self.summarize(&last)?.call_in_doubt().is_none() {
            return Err(not_in_doubt(run, "cancelled"));
        }
        let mut execution = self.restore(&last, Belief::Own(self.signer().public_key()), None)?;
        let call = execution.open_call().ok_or_else(|| not_in_doubt(run, "cancelled"))?;
        require_call(call, call_id)?;
        let result = settlement.result(call)?.ok_or_else(|| {
            Error::conflict(format!("run {run} is cancelled, so its call is not made again"))
                .with_help("give the call's result if it happened, or fail it if it did not")
        })?;
        lock.require_no_orphan(run)?;
        execution.apply(&result, last.leaf.seq + 1)?;
        self.append_results(last, &[result], execution.start())?;
        self.run(run)
    }

    /// Commits records that end in a result after the segment `cancellation`, and closes them by repeating it.
    fn append_results(&self, cancellation: Segment, records: &[Record], start: &Start) -> Result<()> {
        let (Record::Cancel { reason, .. }, decided) = self.last_record(&cancellation)? else { return Ok(()) };
        let mut journal = Journal::new(self, &cancellation.leaf.run.clone(), Some(cancellation));
        records.iter().chain([&Record::Cancel { log: None, reason }]).try_for_each(|record| journal.push(record))?;
        journal.commit(start, decided)
    }
}

impl Driver {
    /// If a cancellation took the place of this driver's commit, records the results that the commit held.
    pub(super) fn record_after_cancellation(&self) -> Result<()> {
        let (archive, results) = (self.host.archive(), self.journal.lost_results());
        let rival = archive.segment(&self.execution.frozen.run, self.journal.seq())?;
        match rival.filter(|rival| rival.leaf.stage == StatusKind::Cancelled && !results.is_empty()) {
            Some(cancellation) => match archive.append_results(cancellation, results, self.execution.start()) {
                // The run was erased meanwhile, and its results are not wanted.
                Err(error) if matches!(error.kind(), ErrorKind::Erased | ErrorKind::Conflict) => Ok(()),
                appended => appended,
            },
            None => Ok(()),
        }
    }
}
