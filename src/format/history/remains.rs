//! Recognising a version of an erased conversation from the little that the ledger keeps of it.

use std::collections::HashMap;

use super::names::{digits, split_name, stem};
use super::prefixes::each_beginning;
use super::{Bar, EachTurn, HistoryOptions, Identity, PARENT_KEY};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::RomId;

/// What the ledger keeps of erased imports: their names, which end in fingerprints, and the lengths of their turns.
#[derive(Default)]
pub(crate) struct Remains {
    /// The bars on series, by stem.
    stems: HashMap<String, Bar>,
    /// The bar on each erased history, by its shape and then by its fingerprint. A *shape* is a hash of the lengths of
    /// a history's turns. A history that was saved as Markdown has no recorded lengths, so its shape is `None`.
    fingerprints: HashMap<Option<Digest>, HashMap<String, Bar>>,
}

impl Remains {
    pub(crate) fn is_empty(&self) -> bool {
        self.stems.is_empty() && self.fingerprints.is_empty()
    }

    /// Adds the stem of a bar on a series.
    pub(crate) fn add_stem(&mut self, bar: &Bar) {
        if let Some((_, stem)) = bar.series().and_then(|series| series.rsplit_once('/')) {
            self.stems.insert(stem.to_owned(), bar.clone());
        }
    }

    /// Adds an erased history that `bar` covers.
    pub(crate) fn add_history(&mut self, id: &RomId, boundaries: Option<&[u64]>, bar: &Bar) {
        let Some((_, digits)) = split_name(id) else { return };
        let shape = boundaries.map(|boundaries| boundaries.as_chunks().0.iter().copied().fold(NO_SHAPE, shape_after));
        self.fingerprints.entry(shape).or_default().insert(digits.to_owned(), bar.clone());
    }

    /// For a subagent with these `fields` in its front matter, the bar on its parent's series.
    pub(crate) fn find_parent(&self, fields: &HistoryOptions) -> Option<&Bar> {
        self.stems.get(&stem(fields.get(PARENT_KEY)?))
    }

    /// The bar on an erased conversation, if the history with these `fields` and `turns` is a version of it.
    pub(crate) fn find(&self, fields: &HistoryOptions, turns: EachTurn<'_>) -> Result<Option<&Bar>> {
        if self.is_empty() {
            return Ok(None);
        }
        if let Some(bar) = Identity::name_stems(fields).find_map(|text| self.stems.get(&stem(&text))) {
            return Ok(Some(bar));
        }
        // Each fingerprint costs a pass over the turns. So a beginning is fingerprinted only if its shape is that of an
        // erased history, or if it is the whole conversation and some erased history has no shape.
        let (mut shape, mut length, mut fitting) = (NO_SHAPE, 0, HashMap::new());
        turns(&mut |turn| {
            (shape, length) = (shape_after(shape, [turn.role.len() as u64, turn.content.len() as u64]), length + 1);
            if let Some(known) = self.fingerprints.get(&Some(shape)) {
                fitting.insert(length, known);
            }
        })?;
        let mut candidates = Vec::new();
        each_beginning(turns, &mut |beginning, last_time| {
            let without_lengths = self.fingerprints.get(&None).filter(|_| beginning.is_whole);
            for known in [fitting.get(&beginning.length).copied(), without_lengths].into_iter().flatten() {
                candidates.push((beginning.length, last_time, known));
            }
        })?;
        for (mut left, last_time, known) in candidates {
            let mut fingerprint = fields.fingerprint(Some(last_time));
            turns(&mut |turn| {
                if left > 0 {
                    fingerprint.add(turn);
                    left -= 1;
                }
            })?;
            if let Some(bar) = known.get(&digits(fingerprint)) {
                return Ok(Some(bar));
            }
        }
        Ok(None)
    }
}

/// The shape of no turns.
const NO_SHAPE: Digest = Digest::from_bytes([0; 32]);

fn shape_after(shape: Digest, [role, content]: [u64; 2]) -> Digest {
    Digest::of_parts(&[shape.as_bytes(), &role.to_be_bytes(), &content.to_be_bytes()])
}
