//! Checking that each leaf's bytes are there and whole, or erased by an `erase` leaf.

use super::Tally;
use super::findings::{FindingKind, Site};
use super::large::LargeRom;
use super::leaves::Checker;
use crate::archive::ledger::is_erased_since;
use crate::archive::store::{Checked, Extent, LedgerRow, Object, Place, View};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::format::leaf::{Erasure, Leaf};

impl Checker<'_> {
    pub(super) fn content(&mut self, index: u64, leaf: &Leaf, row: &LedgerRow) -> Result<()> {
        let place = row.place;
        let fault = |what: &str| Err(Error::corrupt(format!("the content of leaf {index} {what}")));
        let Some((digest, size)) = leaf.content() else {
            return if place == Place::Nowhere { Ok(()) } else { fault("should not exist") };
        };
        match (place, self.is_erased(leaf)?, leaf) {
            (_, true, _) if self.is_gone(leaf, row.stored)? => Ok(()),
            (Place::Nowhere, false, _) => fault("is gone, and no erasure accounts for it"),
            (_, true, _) => fault("is still there after its erasure"),
            (Place::Own(extent) | Place::Shared(extent), ..) if extent.size() != size => fault("has another size"),
            (Place::Own(extent) | Place::Shared(extent), ..) if !self.may_have_its_prefix(leaf, extent)? => {
                fault("is compressed against a leaf that it does not repeat")
            }
            // Records are read whole where their segment is checked.
            (_, _, Leaf::Run(_)) => Ok(()),
            (Place::Own(extent), ..) if extent.is_chunked() => match leaf.states() {
                Some(states) => {
                    self.tally.large.push(LargeRom { index, object: Object { extent, digest }, states });
                    Ok(())
                }
                None => fault("is in chunks, but the leaf gives no states"),
            },
            (Place::Own(extent), ..) => {
                self.unhashed.push((index, Object { extent, digest }));
                Ok(())
            }
            // Shared bytes are hashed once, for the leaf that owns them.
            (Place::Shared(extent), ..) => match self.view.first_object(&digest)? {
                Some((owner, Place::Own(owned))) if owner < index && owned == extent => {
                    let has_states = extent.is_chunked() && leaf.states().is_some();
                    let differs = has_states && leaf.states() != self.view.ledger_row(owner)?.leaf()?.states();
                    if differs { fault("has other states than the leaf gives") } else { Ok(()) }
                }
                _ => fault("is not where the first ROM with its digest has it"),
            },
        }
    }

    /// False if `extent`, where the content of `leaf` is, has a prefix that could be erased without it.
    fn may_have_its_prefix(&self, leaf: &Leaf, extent: Extent) -> Result<bool> {
        match (extent.prefix_leaf(), leaf) {
            (Some(prefix), Leaf::Event(event)) => self.view.repeats(event, prefix),
            (prefix, _) => Ok(prefix.is_none()),
        }
    }

    /// Whether an `erase` leaf covers this leaf's content. That leaf's signer is checked when the scan reaches it.
    pub(super) fn is_erased(&self, leaf: &Leaf) -> Result<bool> {
        let target = self.view.has_erasures().then(|| leaf.erased_by()).flatten();
        target.map_or(Ok(false), |target| self.has_erasure(&target))
    }

    /// Whether an `erase` leaf takes this ROM's name alone, while other names keep the content.
    pub(super) fn is_name_erased(&self, leaf: &Leaf) -> Result<bool> {
        let Leaf::Rom(rom) = leaf else { return Ok(false) };
        self.has_erasure(&Erasure::Name(rom.id.clone()))
    }

    fn has_erasure(&self, target: &Erasure) -> Result<bool> {
        let Some(index) = self.view.erasure_index(target)? else { return Ok(false) };
        Ok(matches!(self.view.ledger_row(index)?.leaf()?, Leaf::Erase(erase) if erase.target.covers(target)))
    }

    /// Whether the erased content of `leaf` is out of the file, or is left to an erasure that is not finished yet.
    fn is_gone(&self, leaf: &Leaf, stored: Place) -> Result<bool> {
        let Place::Own(extent) = stored else { return Ok(true) };
        let erasure = leaf.erased_by().map(|target| self.view.erasure_index(&target)).transpose()?.flatten();
        let is_unfinished = erasure.is_some_and(|index| self.view.unfinished_erasures().binary_search(&index).is_ok());
        Ok(is_unfinished || self.view.is_wiped(extent)?)
    }

    /// Hashes the ROMs and events of the stretch, all at once.
    pub(super) fn hash_contents(&mut self) -> Result<()> {
        let unhashed = std::mem::take(&mut self.unhashed);
        let objects: Vec<_> = unhashed.iter().map(|(_, object)| *object).collect();
        for ((index, object), checked) in unhashed.into_iter().zip(self.view.check_each(&objects)) {
            self.tally.add_hashed(self.view, index, object, checked)?;
        }
        Ok(())
    }
}

impl Tally {
    /// Notes how the check of `object`, which is the content of the leaf at `index`, came out.
    pub(super) fn add_hashed(
        &mut self,
        view: &View,
        index: u64,
        object: Object,
        checked: Result<Checked<()>>,
    ) -> Result<()> {
        let what = match checked {
            Ok(Checked::Whole(())) => {
                self.bytes += object.extent.size();
                return Ok(());
            }
            Ok(Checked::Altered) if is_erased_since(view, &view.ledger_row(index)?.leaf()?)? => return Ok(()),
            Ok(Checked::Altered) => "do not match their digest".to_owned(),
            Err(error) if error.is_incidental() => return Err(error),
            Err(error) => format!("cannot be read: {error}"),
        };
        let affects = users_of(view, index, &object.digest);
        let name = match view.ledger_row(index).and_then(|row| row.leaf()) {
            Ok(leaf) => leaf.content_name().unwrap_or_default(),
            Err(_) => affects.first().cloned().unwrap_or_else(|| object.digest.to_string()),
        };
        self.altered.add(
            FindingKind::Content,
            Site::Leaf(index),
            format!("the stored bytes of {name} {what}"),
            affects,
        );
        Ok(())
    }
}

/// The ids that damage to this content affects: the ROM at `index`, every other ROM with its digest, and the runs
/// that pinned it. Those that cannot be read are left out.
fn users_of(view: &View, index: u64, digest: &Digest) -> Vec<String> {
    let names = view.objects(digest).into_iter().flatten().flatten();
    let runs = view.runs_using(digest, 0).into_iter().flatten().flatten();
    let id = |index| Some(view.ledger_row(index).ok()?.leaf().ok()?.content_id()?.to_owned());
    [index].into_iter().chain(names).chain(runs).filter_map(id).collect()
}
