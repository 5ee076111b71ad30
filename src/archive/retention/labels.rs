//! Adding labels, and finding what has them.

use crate::archive::commit::Change;
use crate::archive::ledger::{Ledger, misdirected};
use crate::archive::{Archive, Reader, no_such_run, no_such_stream};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::label::Label;
use crate::base::stream_id::AnyId;
use crate::format::leaf::Leaf;

impl Archive {
    /// Gives a label to a ROM, a run or a stream that exists. False if it had the label already.
    ///
    /// A label cannot be taken off. [`labelling`](Self::labelling) gives labels with the first write.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// let customer: romdb::Label = "customer=4711".parse()?;
    /// archive.save_material(&id, "No refunds.")?;
    /// archive.label(&id, &customer)?;
    /// assert_eq!(archive.labelled(&customer)?, [romdb::AnyId::Rom(id.clone())]);
    /// assert_eq!(archive.labels(&id)?, [customer]);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Not found* if nothing has that id, and *untrusted* if the key may not write.
    pub fn label(&self, id: impl Into<AnyId>, label: &Label) -> Result<bool> {
        Ok(self.commit_one(Change::Label(id.into(), label.clone()))?.0.has_leaf())
    }
}

impl Reader {
    /// The labels of a ROM, a run or a stream, in order. It keeps them when it is erased.
    ///
    /// # Errors
    /// *Not found* if nothing has that id.
    pub fn labels(&self, id: impl Into<AnyId>) -> Result<Vec<Label>> {
        let id = id.into();
        self.with_ledger(|ledger| ledger.require_existing(&id).and_then(|()| ledger.labels_of(&id, u64::MAX)))
    }

    /// The ids of everything that has `label`, erased or not, in the order of their text.
    ///
    /// # Errors
    /// *Corrupt* if the ledger does not bear out the index.
    pub fn labelled(&self, label: &Label) -> Result<Vec<AnyId>> {
        self.with_ledger(|ledger| ledger.labelled(label, ""))
    }
}

impl Ledger<'_> {
    /// The ids that have `label` and begin with `prefix`.
    pub(crate) fn labelled(&self, label: &Label, prefix: &str) -> Result<Vec<AnyId>> {
        let leaves = self.trusted_among(self.view.leaves_with_label(label, prefix)?, u64::MAX);
        let ids = leaves.map(|leaf| match leaf? {
            Leaf::Label(leaf) if leaf.label == *label && leaf.id.as_str().starts_with(prefix) => Ok(leaf.id),
            _ => Err(misdirected(label)),
        });
        let mut ids = ids.collect::<Result<Vec<_>>>()?;
        ids.dedup();
        Ok(ids)
    }

    /// The labels that `id` had before the leaf at `before`.
    pub(crate) fn labels_of(&self, id: &AnyId, before: u64) -> Result<Vec<Label>> {
        let labels = self.trusted_among(self.view.label_leaves_of(id)?, before).map(|leaf| match leaf? {
            Leaf::Label(leaf) if leaf.id == *id => Ok(leaf.label),
            _ => Err(misdirected(format_args!("a label of {id}"))),
        });
        let mut labels = labels.collect::<Result<Vec<_>>>()?;
        labels.dedup();
        Ok(labels)
    }

    pub(crate) fn has_label(&self, id: &AnyId, label: &Label) -> Result<bool> {
        match self.trusted_among(self.view.label_leaves(id, label)?, u64::MAX).next().transpose()? {
            Some(Leaf::Label(leaf)) if leaf.id == *id && leaf.label == *label => Ok(true),
            Some(_) => Err(misdirected(label)),
            None => Ok(false),
        }
    }

    /// *Not found* unless the archive has, or has erased, something with this id.
    pub(crate) fn require_existing(&self, id: &AnyId) -> Result<()> {
        match id {
            _ if self.view.has_id(id)? => Ok(()),
            AnyId::Rom(rom) => {
                Err(Error::not_found(format!("the archive has no ROM {rom}")).with_cause(ErrorCause::RomNotFound))
            }
            AnyId::Run(run) => Err(no_such_run(run)),
            AnyId::Stream(stream) => Err(no_such_stream(stream)),
        }
    }
}
