//! What happened in a stored run: its replay log and its timeline.

use std::fmt;

use super::Progress;
use super::execution::Execution;
use super::recaps::Belief;
use super::reexecute::{Reexecuted, Reexecution};
use super::restore::{reexecution, restore};
use crate::archive::Reader;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::RunId;
use crate::format::record::{Record, SegmentFacts};
use crate::format::trace::{LogEntry, LogHash};

/// A run's top-level AIKernel replay log, rebuilt from the run's records.
pub struct RunLog {
    execution: Execution,
    hash: LogHash,
}

impl RunLog {
    /// The number of entries, and the log hash.
    pub fn hash(&self) -> LogHash {
        self.hash
    }

    /// The entries. Each entry is built only when the iterator reaches it.
    pub fn entries(&self) -> impl Iterator<Item = LogEntry> + '_ {
        self.entries_after(None)
    }

    /// The entries that follow a place in the log. `after` holds the number of entries to skip, and the digest in the
    /// step id of the last skipped entry.
    pub(crate) fn entries_after(&self, after: Option<(usize, Digest)>) -> impl Iterator<Item = LogEntry> + '_ {
        self.execution.machine.entries(after)
    }
}

impl fmt::Debug for RunLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RunLog").field(&self.hash).finish()
    }
}

pub(super) fn run_log(reader: &Reader, run: &RunId) -> Result<RunLog> {
    let mut execution = restore(reader, &reader.newest_segment(run)?, Belief::Nobody, None)?;
    Ok(RunLog { hash: execution.log_hash(), execution })
}

/// The call of `run` that was attempted and has no result.
#[cfg(feature = "server")]
pub(crate) fn call_in_doubt(reader: &Reader, run: &RunId) -> Result<Option<super::Call>> {
    Ok(restore(reader, &reader.newest_segment(run)?, Belief::AnyWriter, None)?.open_call().cloned())
}

pub(super) fn timeline(reader: &Reader, run: &RunId, each: impl FnMut(&Progress<'_>) -> Result<()>) -> Result<()> {
    let last = reader.newest_segment(run)?;
    let linked = reader.link_run(&reader.numbered_segment(run, 0)?)?;
    reexecution(reader, &linked).timeline(reader.segments(&last), each)
}

impl Reexecuted {
    pub(crate) fn into_log(mut self) -> RunLog {
        RunLog { hash: self.execution.log_hash(), execution: self.execution }
    }
}

impl Reexecution<'_> {
    /// Goes through a run's `segments`, and tells `each` of every event.
    pub(crate) fn timeline(
        self,
        segments: impl IntoIterator<Item = Result<SegmentFacts>>,
        mut each: impl FnMut(&Progress<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut observer = |segment: &SegmentFacts, execution: &Execution, record: &Record| {
            let Some(event) = execution.event(record) else { return Ok(()) };
            let (signed_by, steps) = (&*segment.signer, execution.machine.steps());
            let by = segment.leaf.signers_subject(segment.key).unwrap_or(signed_by);
            each(&Progress { run: &segment.leaf.run, time: segment.time, by, signed_by, steps, event })
        };
        self.run_observed(segments, &mut observer).map(drop)
    }
}
