//! Reading a run's segments from an archive and re-executing them: for its log, its timeline, and its next driver.

use std::fmt;
use std::sync::Arc;

use super::Progress;
use super::call::Workspace;
use super::execution::Execution;
use super::recaps::Belief;
use super::reexecute::{Reexecuted, Reexecution};
use crate::archive::{Archive, Reader, no_such_run};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::base::key::PublicKey;
use crate::format::leaf::{Role, RunLeaf, Segment};
use crate::format::plan::Linked;
use crate::format::record::{Party, Record, SegmentFacts, SegmentText, Start};
use crate::format::trace::{LogEntry, LogHash};

/// A run's top-level AIKernel replay log, rebuilt from its records.
pub struct RunLog {
    execution: Execution,
    hash: LogHash,
}

impl RunLog {
    /// The number of entries, and the log hash.
    pub fn hash(&self) -> LogHash {
        self.hash
    }

    /// The entries, each spelt out as it is reached.
    pub fn entries(&self) -> impl Iterator<Item = LogEntry> + '_ {
        self.entries_after(None)
    }

    /// Those after a number of entries, the last of which has this digest in its step id.
    pub(crate) fn entries_after(&self, after: Option<(usize, Digest)>) -> impl Iterator<Item = LogEntry> + '_ {
        self.execution.machine.entries(after)
    }
}

impl fmt::Debug for RunLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RunLog").field(&self.hash).finish()
    }
}

impl Reader {
    /// A run's replay log as far as it is committed. No capability is called.
    ///
    /// # Errors
    /// *Not found*; *erased* if the run or one of its plans is; *corrupt*, *untrusted* or *diverged* if its records do
    /// not check.
    pub fn run_log(&self, run: &RunId) -> Result<RunLog> {
        let mut execution = self.restore(&self.newest_segment(run)?, Belief::Nobody, None)?;
        Ok(RunLog { hash: execution.log_hash(), execution })
    }

    /// Tells `each` what happened in a run, in order, with the values that went in and out.
    ///
    /// # Errors
    /// As [`run_log`](Self::run_log), and the first error of `each`.
    pub fn timeline(&self, run: &RunId, mut each: impl FnMut(&Progress<'_>) -> Result<()>) -> Result<()> {
        let last = self.newest_segment(run)?;
        let linked = self.link_run(&self.numbered_segment(run, 0)?)?;
        let mut observer = |segment: &SegmentFacts, execution: &Execution, record: &Record| {
            let Some(event) = execution.event(record) else { return Ok(()) };
            let (signed_by, steps) = (&*segment.signer, execution.machine.steps());
            let by = segment.leaf.signers_subject(segment.key).unwrap_or(signed_by);
            each(&Progress { run, time: segment.time, by, signed_by, steps, event })
        };
        let mut reexecution = self.reexecution(&linked);
        reexecution.observer = Some(&mut observer);
        reexecution.trusts_hashes = true;
        reexecution.run(self.segments(&last)).map(drop)
    }

    /// Re-executes a run as it stands, checking every record, log hash and decider. It calls no capability.
    pub(crate) fn reexecute(&self, run: &RunId) -> Result<Reexecuted> {
        let last = self.newest_segment(run)?;
        let linked = self.link_run(&self.numbered_segment(run, 0)?)?;
        self.reexecution(&linked).run(self.segments(&last))
    }

    /// The state of a run after the segment `last`. With a workspace, it is ready to make calls.
    pub(super) fn restore(
        &self,
        last: &Segment,
        belief: Belief,
        workspace: Option<Arc<Workspace>>,
    ) -> Result<Execution> {
        let first = self.numbered_segment(&last.leaf.run, 0)?;
        let linked = self.link_run(&first)?;
        let mut reexecution = self.reexecution(&linked);
        reexecution.trusts_hashes = true;
        if let Some(workspace) = workspace {
            let mut materials = Vec::new();
            for pin in &self.start_of(&first)?.materials {
                materials.push(self.material(&pin.id)?);
                if materials.last().is_some_and(|material| material.digest != pin.digest) {
                    return Err(Error::diverged(format!("{} is not what run {} pinned", pin.id, last.leaf.run)));
                }
            }
            reexecution = reexecution.materials(materials);
            reexecution.workspace = workspace;
        }
        let Some(recaps) = self.latest_recaps(last, belief)? else {
            return Ok(reexecution.run(self.segments(last))?.execution);
        };
        let start = self.start_of(&first)?;
        let (value, first) = (self.recapped_value(&recaps, &start.input)?, self.facts(recaps.confirm(first)?)?);
        let state = reexecution.skip(&first, start, &recaps, value)?;
        let later = (state.segments..=last.leaf.seq).map(|seq| self.facts(self.numbered_segment(&last.leaf.run, seq)?));
        Ok(reexecution.run_on(Some(state), later)?.execution)
    }

    pub(crate) fn reexecution<'a>(&'a self, linked: &'a Linked) -> Reexecution<'a> {
        Reexecution::new(linked, self.verifier_key().origin(), self.first_leaf_hash())
    }

    /// The plans of the run whose first segment this is.
    pub(crate) fn link_run(&self, first: &Segment) -> Result<Linked> {
        let run = &first.leaf.run;
        self.link(first.leaf.plan.as_ref().ok_or_else(|| Error::corrupt(format!("run {run} names no plan")))?)
    }

    /// A run's segments up to `last`, read one at a time, with each decider's role checked.
    pub(crate) fn segments<'a>(&'a self, last: &'a Segment) -> impl Iterator<Item = Result<SegmentFacts>> + 'a {
        (0..=last.leaf.seq).map(|seq| self.facts(self.numbered_segment(&last.leaf.run, seq)?))
    }

    fn facts(&self, segment: Segment) -> Result<SegmentFacts> {
        let bytes = self.segment_bytes(&segment)?;
        let signer = self.actor(&segment)?.key_name;
        Ok(SegmentFacts {
            signer,
            hash: segment.hash,
            time: segment.commit.time,
            key: segment.commit.key,
            leaf: segment.leaf,
            bytes,
        })
    }

    /// Who is behind a segment. For a decision that is its signer, who must have had the `approve` role.
    pub(super) fn actor(&self, segment: &Segment) -> Result<Party> {
        let key_name = match &segment.leaf.decider {
            Some(decider) => self.keyring()?.require(decider, Role::Approve, segment.index)?.to_owned(),
            None => segment.commit.name.clone(),
        };
        Ok(Party { key_name, subject: segment.leaf.signers_subject(segment.commit.key).map(str::to_owned) })
    }

    /// The run's last segment. *Not found* if there is no such run.
    pub(crate) fn newest_segment(&self, run: &RunId) -> Result<Segment> {
        self.last_segment(run)?.ok_or_else(|| no_such_run(run))
    }

    /// A segment that a later one vouches for.
    pub(crate) fn numbered_segment(&self, run: &RunId, seq: u64) -> Result<Segment> {
        self.segment(run, seq)?.ok_or_else(|| Error::corrupt(format!("segment {seq} of run {run} is missing")))
    }

    /// The start record in a run's first segment.
    pub(crate) fn start_of(&self, first: &Segment) -> Result<Arc<Start>> {
        match SegmentText::parse(&self.segment_bytes(first)?)?.first()? {
            Record::Start(start) => Ok(start),
            _ => Err(Error::corrupt(format!("run {} has no start", first.leaf.run))),
        }
    }
}

impl Archive {
    /// This handle's key, which must be allowed to write, and the subject for whom it acts.
    pub(super) fn own_party(&self) -> Result<Party> {
        let key_name = self.keyring()?.require(&self.signer().public_key(), Role::Write, u64::MAX)?.to_owned();
        Ok(Party { key_name, subject: self.subject().map(str::to_owned) })
    }
}

impl RunLeaf {
    /// The subject for whom the segment's signer acted. A subject is on the word of the `committer`, which says
    /// nothing about a decision that another key signed.
    pub(super) fn signers_subject(&self, committer: PublicKey) -> Option<&str> {
        self.by.as_deref().filter(|_| self.decider.is_none_or(|decider| decider == committer))
    }
}
