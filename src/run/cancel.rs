//! Cancelling a run, whether or not a driver has the run, and recording the result of a call that outlasts the
//! cancellation.

use std::time::{Duration, Instant};

use super::Run;
use super::driver::Driver;
use super::journal::{Journal, append_one};
use super::lock::RunLock;
use super::recaps::Belief;
use super::restore::restore;
use super::resume::{Settling, not_in_doubt};
use super::summarize::summarize;
use crate::archive::Archive;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::RunId;
use crate::base::limits;
use crate::base::status::StatusKind;
use crate::format::leaf::{Role, Segment};
use crate::format::record::{Record, SegmentEnd, Start};

/// How long a driver gets to finish its call and record the result.
const GRACE: Duration = Duration::from_secs(1);
/// How long to keep trying while a driver's commits get in first.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn cancel(archive: &Archive, run: &RunId, reason: String) -> Result<Run> {
    limits::check("the reason", reason.len(), limits::NOTE_BYTES)?;
    archive.require_pinned()?;
    archive.require_role(Role::Write)?;
    let _request = match archive.newest_segment(run)?.leaf.stage {
        StatusKind::Running => RunLock::request_cancellation(archive, run, GRACE)?,
        _ => None,
    };
    let began = Instant::now();
    loop {
        let last = archive.newest_segment(run)?;
        let summary = summarize(archive, &last)?;
        if last.leaf.stage == StatusKind::Cancelled {
            return Ok(summary);
        }
        if summary.status().is_finished() {
            return Err(Error::conflict(format!("run {run} is already over ({})", summary.status())));
        }
        let decided = if last.leaf.decider.is_some() { Some(last.leaf.seq) } else { archive.end_of(&last)?.decided };
        match append_one(archive, &last, Record::Cancel { log: summary.log_hash(), reason: reason.clone() }, decided) {
            Ok(cancellation) => return summarize(archive, &cancellation),
            Err(error) if error.kind() != ErrorKind::Conflict => return Err(error),
            Err(_) if began.elapsed() < PATIENCE => {}
            Err(_) => return Err(Error::busy(format!("the driver of run {run} does not let go of it"))),
        }
    }
}

/// Records what someone found out about the call that a cancelled run has in doubt.
pub(super) fn settle_cancelled(archive: &Archive, run: &RunId, settling: Settling<'_>) -> Result<Run> {
    archive.require_role(Role::Write)?;
    // A driver that is still in the call holds the lock, and will record the result itself.
    let lock = RunLock::acquire(archive, run)?;
    let last = archive.newest_segment(run)?;
    if summarize(archive, &last)?.call_in_doubt().is_none() {
        return Err(not_in_doubt(run, StatusKind::Cancelled));
    }
    let mut execution = restore(archive, &last, Belief::Own(archive.signer().public_key()), None)?;
    let call = execution.open_call().ok_or_else(|| not_in_doubt(run, StatusKind::Cancelled))?;
    settling.check(call, last.commit.time)?;
    let explanation = settling.explanation();
    let result = settling.settlement.result(call)?.ok_or_else(|| {
        Error::conflict(format!("run {run} is cancelled, so its call is not made again"))
            .with_help("give the call's result if it happened, or fail it if it did not")
    })?;
    lock.require_no_orphan(run)?;
    let records: Vec<_> = explanation.into_iter().chain([result]).collect();
    records.iter().try_for_each(|record| execution.apply(record, last.leaf.seq + 1))?;
    append_results(archive, last, &records, execution.start())?;
    archive.run(run)
}

/// Commits late `records`, the last of which is a result, after the segment `cancellation`. The new segment ends with a
/// copy of the cancellation, so the run's stage stays `Cancelled`.
fn append_results(archive: &Archive, cancellation: Segment, records: &[Record], start: &Start) -> Result<()> {
    debug_assert!(matches!(records.last(), Some(Record::Result { .. })), "late records end with a result");
    let SegmentEnd { record: Record::Cancel { reason, .. }, decided } = archive.end_of(&cancellation)? else {
        return Err(Error::internal("a late result was about to follow a segment that is no cancellation"));
    };
    let mut journal = Journal::new(archive, &cancellation.leaf.run.clone(), Some(cancellation));
    for record in records.iter().chain([&Record::Cancel { log: None, reason }]) {
        journal.push(record)?;
    }
    journal.commit(start, decided)
}

impl Driver {
    /// Rescues the results of a commit that conflicted. If the rival segment is a cancellation, the results are
    /// recorded after that segment.
    pub(super) fn record_after_cancellation(&self) -> Result<()> {
        let (archive, results) = (self.host.archive(), self.journal.lost_results());
        let rival = archive.segment(&self.execution.frozen.run, self.journal.seq())?;
        match rival.filter(|rival| rival.leaf.stage == StatusKind::Cancelled && !results.is_empty()) {
            Some(cancellation) => match append_results(archive, cancellation, &results, self.execution.start()) {
                // The run was erased meanwhile, and its results are not wanted.
                Err(error) if matches!(error.kind(), ErrorKind::Erased | ErrorKind::Conflict) => Ok(()),
                appended => appended,
            },
            None => Ok(()),
        }
    }
}
