//! Checking that each segment continues its run, and holds the records that its leaf describes.

use super::leaves::Checker;
use crate::archive::store::Place;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::format::leaf::{ChainEnd, Leaf, Role, RunLeaf};
use crate::format::{record, tlog};

impl Checker<'_, '_> {
    pub(super) fn segment(&mut self, index: u64, segment: &RunLeaf, place: Place) -> Result<()> {
        let fault = |what: &str| Err(Error::corrupt(format!("segment {} of run {} {what}", segment.seq, segment.run)));
        self.tally.runs += u64::from(segment.seq == 0);
        let before = self.previous(index, segment)?;
        if !segment.continues(before) {
            return fault("does not follow the one before it");
        }
        if segment.decider.is_some() != segment.stage.is_decision() {
            return fault("must name a decider if it is a decision, and only then");
        }
        if let Some(extent) = place.extent().filter(|extent| extent.length == segment.size) {
            let bytes = self.view.read_extent(extent)?;
            if Digest::of(&bytes) != segment.digest {
                return fault("has records that do not match their digest");
            }
            self.tally.bytes += extent.length;
            let origin = self.standard.identity.verifier_key.origin();
            record::check_segment(origin, segment, before.map(|end| end.stage), &bytes)?;
        }
        let Some(decider) = &segment.decider else { return Ok(()) };
        let standing = self.standard.keyring.require(decider, Role::Approve, index).map(drop);
        self.standing(index, &Leaf::Run(segment.clone()), standing)
    }

    /// The leaf hash and stage of the run's segment before this one, if the ledger has it before leaf `index`.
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
