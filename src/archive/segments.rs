//! The records of runs. Each commit adds one *segment* to a run, and each segment's leaf names the one before it.

use super::commit::{Change, Outcome};
use super::ledger::{Ledger, SignedLeaf, misdirected};
use super::{Archive, Reader};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RunId};
use crate::base::key::PublicKey;
use crate::base::status::StatusKind;
use crate::format::leaf::{Erasure, Leaf, RunLeaf, Segment};

/// Records to add to a run.
pub(crate) struct NewSegment {
    pub(crate) run: RunId,
    /// How many segments the run must have so far.
    pub(crate) seq: u64,
    /// The leaf hash of the run's last segment so far.
    pub(crate) prev: Option<Digest>,
    pub(crate) stage: StatusKind,
    pub(crate) plan: Option<RomId>,
    pub(crate) uses: Vec<Digest>,
    pub(crate) decider: Option<PublicKey>,
    pub(crate) bytes: Vec<u8>,
}

impl Archive {
    /// Commits a segment. It is a *conflict* unless the run ends where the segment expects.
    pub(crate) fn append_segment(&self, segment: NewSegment) -> Result<Segment> {
        let NewSegment { run, seq, prev, stage, plan, uses, decider, bytes } = segment;
        let (digest, size, by) = (Digest::of(&bytes), bytes.len() as u64, self.subject().map(str::to_owned));
        let leaf = RunLeaf { run, seq, digest, size, stage, prev, plan, uses, decider, by };
        match self.commit_one(Change::Segment(leaf, bytes))? {
            (Outcome { leaf: Some(Leaf::Run(leaf)), appended: Some((index, hash)), .. }, commit) => {
                Ok(Segment { index, hash, leaf, commit, erased: false })
            }
            _ => Err(Error::internal("a segment was committed without a leaf")),
        }
    }
}

impl Reader {
    pub(crate) fn segment(&self, run: &RunId, seq: u64) -> Result<Option<Segment>> {
        self.with_ledger(|ledger| ledger.segment(run, seq))
    }

    pub(crate) fn last_segment(&self, run: &RunId) -> Result<Option<Segment>> {
        self.with_ledger(|ledger| ledger.last_segment(run))
    }

    /// A segment's records, checked against its digest.
    pub(crate) fn segment_bytes(&self, segment: &Segment) -> Result<Vec<u8>> {
        self.with_ledger(|ledger| ledger.segment_bytes(segment))
    }

    /// Whether the run is erased, even if the keys that wrote it are no longer trusted.
    pub(crate) fn is_run_erased(&self, run: &RunId) -> Result<bool> {
        self.with_ledger(|ledger| Ok(ledger.erasure(&Erasure::Run(run.clone()))?.is_some()))
    }

    /// The run and the stage of each segment among the leaves at `indexes`, whoever signed it.
    #[cfg(feature = "server")]
    pub(crate) fn stages_among(&self, indexes: std::ops::Range<u64>) -> Result<Vec<(RunId, StatusKind)>> {
        self.with_ledger(|ledger| {
            let mut stages = Vec::new();
            for index in indexes.clone() {
                if let Leaf::Run(leaf) = ledger.row(index)?.0.leaf()? {
                    stages.push((leaf.run, leaf.stage));
                }
            }
            Ok(stages)
        })
    }

    /// Up to `limit` run ids after `after`, in order. If `stages` has any, runs that are at none of them may be left out.
    pub(crate) fn run_ids(&self, stages: &[StatusKind], after: Option<&RunId>, limit: usize) -> Result<Vec<RunId>> {
        self.with_view(|view| {
            view.require_whole()?;
            let mut runs = Vec::new();
            while runs.len() < limit
                && let Some(run) = view.next_run_at(stages, runs.last().or(after))?
            {
                runs.push(run);
            }
            Ok(runs)
        })
    }
}

impl Ledger<'_> {
    pub(crate) fn segment(&self, run: &RunId, seq: u64) -> Result<Option<Segment>> {
        match self.view.segment_index(run, seq)? {
            Some(index) => self.segment_at(run, seq, index).map(Some),
            None => self.view.confirm_no_segment(run, seq).map(|()| None),
        }
    }

    pub(crate) fn last_segment(&self, run: &RunId) -> Result<Option<Segment>> {
        let last = self.view.last_segment_index(run)?;
        self.view.confirm_no_segment(run, last.map_or(0, |(seq, _)| seq.saturating_add(1)))?;
        last.map(|(seq, index)| self.segment_at(run, seq, index)).transpose()
    }

    /// The first and the last leaf of a run, whoever signed them.
    pub(crate) fn ends_of_run(&self, run: &RunId) -> Result<[SignedLeaf; 2]> {
        let (first, last) = (self.view.segment_index(run, 0)?, self.view.last_segment_index(run)?);
        let (first, (_, last)) = first.zip(last).ok_or_else(|| no_such_run(run))?;
        let ends = [self.signed(first)?, self.signed(last)?];
        let is_its_own = |end: &SignedLeaf| matches!(&end.leaf, Leaf::Run(leaf) if leaf.run == *run);
        if ends.iter().all(is_its_own) { Ok(ends) } else { Err(misdirected(format_args!("run {run}"))) }
    }

    pub(crate) fn segment_bytes(&self, segment: &Segment) -> Result<Vec<u8>> {
        self.content_at(segment.index, &Leaf::Run(segment.leaf.clone()))
    }

    fn segment_at(&self, run: &RunId, seq: u64, index: u64) -> Result<Segment> {
        let signed = self.trusted(index)?;
        let erased = self.is_erased(&signed)?;
        let SignedLeaf { hash, leaf, commit, .. } = signed;
        match leaf {
            Leaf::Run(leaf) if leaf.run == *run && leaf.seq == seq => Ok(Segment { index, hash, leaf, commit, erased }),
            _ => Err(misdirected(format_args!("run {run}"))),
        }
    }
}

pub(crate) fn no_such_run(run: &RunId) -> Error {
    Error::not_found(format!("there is no run {run}")).with_cause(ErrorCause::RunNotFound)
}
