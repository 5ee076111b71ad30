//! Reading the records inside a run's segments, and naming who signed them.
//!
//! Nothing here executes a plan.

use std::sync::Arc;

use crate::archive::{Reader, no_such_run};
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::format::leaf::{Role, Segment};
use crate::format::plan::Linked;
use crate::format::record::{Party, Record, SegmentEnd, SegmentFacts, SegmentText, Start};

impl Reader {
    /// The run's last segment. *Not found* if there is no such run.
    pub(crate) fn newest_segment(&self, run: &RunId) -> Result<Segment> {
        self.last_segment(run)?.ok_or_else(|| no_such_run(run))
    }

    /// Segment `seq` of a run that is known to have it. A missing segment is therefore *corrupt*.
    pub(crate) fn numbered_segment(&self, run: &RunId, seq: u64) -> Result<Segment> {
        self.segment(run, seq)?.ok_or_else(|| Error::corrupt(format!("segment {seq} of run {run} is missing")))
    }

    /// A run's segments up to `last`, read one at a time, with each decider's role checked.
    pub(crate) fn segments<'a>(&'a self, last: &'a Segment) -> impl Iterator<Item = Result<SegmentFacts>> + 'a {
        (0..=last.leaf.seq).map(|seq| self.segment_facts(self.numbered_segment(&last.leaf.run, seq)?))
    }

    /// Reads a segment's bytes, and checks its decider's role.
    pub(crate) fn segment_facts(&self, segment: Segment) -> Result<SegmentFacts> {
        let bytes = self.segment_bytes(&segment)?;
        let signer = self.segment_author(&segment)?.key_name;
        let Segment { leaf, hash, commit, .. } = segment;
        Ok(SegmentFacts { signer, hash, time: commit.time, key: commit.key, leaf, bytes })
    }

    /// Who is answerable for a segment. The author of a decision is the decision's signer, who must have had the
    /// `approve` role. The author of any other segment is the key that committed the segment.
    pub(crate) fn segment_author(&self, segment: &Segment) -> Result<Party> {
        let key_name = match &segment.leaf.decider {
            Some(decider) => self.keyring()?.require(decider, Role::Approve, segment.index)?.to_owned(),
            None => segment.commit.name.clone(),
        };
        Ok(Party { key_name, subject: segment.leaf.signers_subject(segment.commit.key).map(str::to_owned) })
    }

    /// The start record in a run's first segment.
    pub(crate) fn start_of(&self, first: &Segment) -> Result<Arc<Start>> {
        match SegmentText::parse(&self.segment_bytes(first)?)?.first()? {
            Record::Start(start) => Ok(start),
            _ => Err(Error::corrupt(format!("run {} has no start", first.leaf.run))),
        }
    }

    /// A segment's last record, checked against the segment's leaf.
    pub(crate) fn end_of(&self, segment: &Segment) -> Result<SegmentEnd> {
        let (leaf, bytes) = (&segment.leaf, self.segment_bytes(segment)?);
        let text = SegmentText::parse(&bytes)?;
        let record = text.last()?;
        if record.stage() != leaf.stage || text.decided.is_some_and(|seq| seq >= leaf.seq) {
            return Err(Error::corrupt(format!("segment {} of run {} disagrees with its leaf", leaf.seq, leaf.run)));
        }
        Ok(SegmentEnd { record, decided: text.decided })
    }

    /// The plans of the run whose first segment is `first`.
    pub(crate) fn link_run(&self, first: &Segment) -> Result<Linked> {
        let run = &first.leaf.run;
        self.link(first.leaf.plan.as_ref().ok_or_else(|| Error::corrupt(format!("run {run} names no plan")))?)
    }
}
