//! Checking that each segment continues its run, and holds the records that its leaf describes.

use super::findings::{FindingKind, Site};
use super::leaves::Checker;
use crate::archive::ledger::is_erased_since;
use crate::archive::store::{Checked, Object, Place};
use crate::base::error::{Error, Result};
use crate::base::status::StatusKind;
use crate::format::leaf::{ChainEnd, Leaf, Role, RunLeaf};
use crate::format::{record, tlog};

impl Checker<'_> {
    /// Checks `segment`, which is what `leaf` holds. The first fault ends its check, since the rest would follow from it.
    pub(super) fn segment(&mut self, index: u64, leaf: &Leaf, segment: &RunLeaf, place: Place) -> Result<()> {
        self.tally.runs += u64::from(segment.seq == 0);
        let chained = self.stage_before(index, segment);
        let Some(stage_before) = self.note(FindingKind::Run, index, leaf, chained)? else { return Ok(()) };

        // Records that are erased, or stored with another size, have been dealt with as content.
        if let Some(extent) = place.extent().filter(|extent| extent.size() == segment.size) {
            let read = match self.view.read(Object { extent, digest: segment.digest }) {
                Ok(Checked::Whole(bytes)) => Ok(bytes),
                Ok(Checked::Altered) if is_erased_since(self.view, leaf)? => return Ok(()),
                Ok(Checked::Altered) => Err(fault(segment, "has records that do not match their digest")),
                Err(error) => Err(error),
            };
            let bytes = match read {
                Ok(bytes) => bytes,
                Err(error) => {
                    return self.tally.altered.add_error(
                        FindingKind::Content,
                        Site::Leaf(index),
                        leaf.content_id(),
                        error,
                    );
                }
            };
            self.tally.bytes += extent.size();
            let origin = self.baseline.identity.verifier_key.origin();
            let described = record::check_segment(origin, segment, stage_before, &bytes);
            if self.note(FindingKind::Run, index, leaf, described)?.is_none() {
                return Ok(());
            }
        }
        if let Some(decider) = &segment.decider {
            let standing = self.baseline.keyring.require(decider, Role::Approve, index).map(drop);
            let allowed = self.standing(index, leaf, standing);
            self.note(FindingKind::Role, index, leaf, allowed)?;
        }
        Ok(())
    }

    /// Checks that the segment's leaf fits its place in the run, and gives the run's status before it.
    fn stage_before(&self, index: u64, segment: &RunLeaf) -> Result<Option<StatusKind>> {
        let before = self.previous(index, segment)?;
        if !segment.continues(before) {
            return Err(fault(segment, "does not follow the one before it"));
        }
        if segment.decider.is_some() != segment.stage.is_decision() {
            return Err(fault(segment, "must name a decider if it is a decision, and only then"));
        }
        Ok(before.map(|end| end.stage))
    }

    /// The run's segment before this one, if the ledger has it before leaf `index`.
    fn previous<'s>(&self, index: u64, segment: &'s RunLeaf) -> Result<Option<ChainEnd<'s>>> {
        let Some(seq) = segment.seq.checked_sub(1) else { return Ok(None) };
        let Some(earlier) = self.view.segment_index(&segment.run, seq)?.filter(|at| *at < index) else {
            return Ok(None);
        };
        let row = self.view.ledger_row(earlier)?;
        Ok(match row.leaf()? {
            Leaf::Run(leaf) if leaf.run == segment.run && leaf.seq == seq => {
                Some(ChainEnd { run: &segment.run, seq, hash: tlog::leaf_hash(row.bytes()), stage: leaf.stage })
            }
            _ => None,
        })
    }
}

fn fault(segment: &RunLeaf, what: &str) -> Error {
    Error::corrupt(format!("segment {} of run {} {what}", segment.seq, segment.run))
}
