//! The ledger as a mirror needs it: each leaf's exact bytes, its signature, and whether content goes with it.

use std::ops::Range;

use super::ledger::Ledger;
use super::store::{LedgerRow, Place};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::format::leaf::{Erasure, Leaf};
use crate::format::tlog::Signature;

/// One leaf of the ledger, still in its transaction.
pub(crate) struct Entry(LedgerRow);

/// What content a leaf has in the archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holding {
    /// The leaf stands for no content, or its content was erased.
    Nothing,
    /// It is the first leaf with these bytes, so a copy of the archive carries them with this leaf.
    Own { size: u64 },
    /// An earlier leaf has the same bytes.
    Shared,
}

impl Entry {
    /// The leaf exactly as it was hashed.
    pub(crate) fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    pub(crate) fn leaf(&self) -> Result<Leaf> {
        self.0.leaf()
    }

    pub(crate) fn holding(&self) -> Holding {
        match self.0.place {
            Place::Nowhere => Holding::Nothing,
            Place::Own(extent) => Holding::Own { size: extent.size() },
            Place::Shared(_) => Holding::Shared,
        }
    }
}

impl<'a> Ledger<'a> {
    pub(crate) fn size(&self) -> u64 {
        self.head.size()
    }

    /// Leaf `index`, checked to be under the newest checkpoint.
    pub(crate) fn entry(&self, index: u64) -> Result<Entry> {
        Ok(Entry(self.row(index)?.0))
    }

    /// Leaf `index` as the file has it, for a quick comparison on which nothing is written.
    pub(crate) fn unchecked_entry(&self, index: u64) -> Result<Entry> {
        self.view.ledger_row(index).map(Entry)
    }

    /// The hash of leaf `index`, checked to be under the newest checkpoint.
    pub(crate) fn leaf_hash(&self, index: u64) -> Result<Digest> {
        Ok(self.row(index)?.1)
    }

    /// The checked content of `entry`, whose leaf is `leaf`.
    pub(crate) fn content_of(&self, entry: &Entry, leaf: &Leaf) -> Result<Vec<u8>> {
        self.content(leaf, entry.0.place)
    }

    /// The size of the ledger just after the commit of leaf `index`, as the file has it.
    pub(crate) fn commit_end(&self, index: u64) -> Result<u64> {
        Ok(self.view.signature_covering(index)?.0)
    }

    /// The signature of the commit of leaf `index`, as the file has it.
    pub(crate) fn unchecked_signature(&self, index: u64) -> Result<Signature> {
        Ok(self.view.signature_covering(index)?.1)
    }

    /// Where the index says that the `erase` leaf for `target` is.
    pub(crate) fn erasure_index(&self, target: &Erasure) -> Result<Option<u64>> {
        self.view.erasure_index(target)
    }

    /// Where the index says that the large ROMs among the leaves at `indexes` are, in order.
    pub(crate) fn large_roms(&self, indexes: &Range<u64>) -> Result<Vec<u64>> {
        let within = self.view.large_roms()?.filter(|index| index.as_ref().map_or(true, |it| indexes.contains(it)));
        let mut found = within.collect::<Result<Vec<_>>>()?;
        found.sort_unstable();
        Ok(found)
    }

    /// Where the index says that the first ROM with this digest is.
    pub(crate) fn first_with_digest(&self, digest: &Digest) -> Result<Option<u64>> {
        self.view.first_with_digest(digest)
    }
}
