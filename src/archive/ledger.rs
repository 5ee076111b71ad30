//! Reading the ledger so that whatever is returned lies under a trusted signature.

use std::sync::Arc;

use super::head::{Head, SignedCommit};
use super::store::{Checked, LedgerRow, Object, Place, View};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::format::leaf::{CommitLeaf, Committed, EraseLeaf, Erasure, Leaf};
use crate::format::tlog::{self, Checkpoint, Signature, Subtrees, TileId};
use crate::format::trust::{Authority, Keyring};

/// A leaf that lies under the newest checkpoint, and under the signature of its own commit.
pub(crate) struct SignedLeaf {
    pub(crate) index: u64,
    pub(crate) hash: Digest,
    pub(crate) leaf: Leaf,
    /// [`Place::Nowhere`] if the content or the name is erased.
    pub(super) place: Place,
    pub(crate) commit: Committed,
    /// An error if the commit's signer was not allowed to write the leaf.
    pub(crate) standing: Result<()>,
}

/// One transaction's view of the ledger, which yields only hashes and leaves that lead to a checked signature.
pub(crate) struct Ledger<'a> {
    pub(super) view: &'a View,
    pub(super) head: &'a Head,
    /// False for a caller who must not be given the content of an archive that nothing pins.
    pub(super) gives_content: bool,
}

impl<'a> Ledger<'a> {
    pub(super) fn new(view: &'a View, head: &'a Head) -> Self {
        Self { view, head, gives_content: true }
    }

    pub(crate) fn checkpoint(&self) -> Checkpoint {
        self.head.checkpoint()
    }

    /// The keys that the root has listed.
    pub(crate) fn keyring(&self) -> &Keyring {
        &self.head.keyring
    }

    /// Whether the archive's root key was given from outside the file.
    pub(super) fn is_pinned(&self) -> bool {
        self.head.identity.pinned
    }

    /// The row of leaf `index` and the leaf's hash, checked to be under the newest checkpoint.
    pub(super) fn row(&self, index: u64) -> Result<(LedgerRow, Digest)> {
        let row = self.view.ledger_row(index)?;
        let hash = tlog::leaf_hash(row.bytes());
        if !self.head.is_salvaged && (index >= self.head.size() || self.subtree(0, index)? != hash) {
            return Err(tampered(format_args!("leaf {index} is not under the newest checkpoint")));
        }
        Ok((row, hash))
    }

    /// The commit that leaf `index` belongs to: the ledger's size after it, its leaf, and its unchecked signature.
    pub(super) fn stored_commit(&self, index: u64) -> Result<(u64, CommitLeaf, Signature)> {
        let (size, signature) = self.view.signature_covering(index)?;
        match self.row(size - 1)?.0.leaf()? {
            Leaf::Commit(leaf) if leaf.first <= index => Ok((size, leaf, signature)),
            _ => Err(tampered(format_args!("the signature of the commit of leaf {index} is missing"))),
        }
    }

    /// The commit that leaf `index` belongs to.
    pub(crate) fn signed_commit(&self, index: u64) -> Result<SignedCommit> {
        let (size, leaf, signature) = self.stored_commit(index)?;
        let root = tlog::root(self, size)?;
        if !leaf
            .key
            .verifies(tlog::signed_text(self.head.identity.verifier_key.origin(), size, &root).as_bytes(), &signature)
        {
            return Err(tampered(format_args!("the signature over the first {size} leaves does not match them")));
        }
        let commit = SignedCommit { index: size - 1, leaf, root, signature };
        self.head.remember_commit(&commit);
        Ok(commit)
    }

    pub(super) fn commit_leaf(&self, index: u64) -> Result<CommitLeaf> {
        match self.head.known_commit(index) {
            Some(leaf) => Ok(leaf),
            None if self.head.is_salvaged => Ok(self.stored_commit(index)?.1),
            None => Ok(self.signed_commit(index)?.leaf),
        }
    }

    /// Leaf `index`, with who signed it and whether they were allowed to.
    pub(crate) fn signed(&self, index: u64) -> Result<SignedLeaf> {
        let (row, hash) = self.row(index)?;
        let (commit, leaf) = (self.committed(&self.commit_leaf(index)?), row.leaf()?);
        let standing = self.head.keyring.require(&commit.key, Authority::of(&leaf), index).map(drop).map_err(|error| {
            let id = leaf.content_name().unwrap_or_else(|| format!("leaf {index}"));
            error.with_context(format_args!("{id} is not to be trusted"))
        });
        let is_name_erased = matches!(&leaf, Leaf::Rom(rom) if self.view.is_name_erased(&rom.id)?);
        let place = if is_name_erased { Place::Nowhere } else { row.place };
        Ok(SignedLeaf { index, hash, leaf, place, commit, standing })
    }

    /// Who made `commit`, and when.
    pub(super) fn committed(&self, &CommitLeaf { time, key, .. }: &CommitLeaf) -> Committed {
        Committed { time, key, name: self.head.keyring.name_of(&key).map_or_else(|| key.to_string(), str::to_owned) }
    }

    /// Those of the leaves at `indexes` that come before the leaf at `before`, and may be acted on.
    ///
    /// While a commit is being made, its own leaves count too. The rules have judged them, though nothing is signed yet.
    pub(super) fn trusted_among(
        &self,
        indexes: impl Iterator<Item = Result<u64>>,
        before: u64,
    ) -> impl Iterator<Item = Result<Leaf>> {
        let read = move |index: u64| match index {
            _ if index >= before => Ok(None),
            _ if index >= self.head.size() && !self.head.is_salvaged => self.view.ledger_row(index)?.leaf().map(Some),
            _ => self.signed(index).map(|signed| signed.standing.is_ok().then_some(signed.leaf)),
        };
        indexes.filter_map(move |index| index.and_then(read).transpose())
    }

    /// Leaf `index`, only if it may be acted on.
    pub(crate) fn trusted(&self, index: u64) -> Result<SignedLeaf> {
        let signed = self.signed(index)?;
        signed.standing.clone().map(|()| signed)
    }

    /// The order to erase `target`, if there is one. It counts even if its key was stolen, since the content is gone.
    pub(crate) fn erasure(&self, target: &Erasure) -> Result<Option<(EraseLeaf, Committed)>> {
        let Some(index) = self.view.erasure_index(target)? else { return Ok(None) };
        match self.signed(index)? {
            SignedLeaf { standing: Err(error), .. } if !error.has_cause(&ErrorCause::KeyRevoked) => Err(error),
            SignedLeaf { leaf: Leaf::Erase(leaf), commit, .. } if leaf.target.covers(target) => {
                Ok(Some((leaf, commit)))
            }
            _ => Err(misdirected("an erasure")),
        }
    }

    /// The order that took `leaf` its content: one for its name alone, or else one for that content.
    fn erasure_of(&self, leaf: &Leaf) -> Result<Option<(EraseLeaf, Committed)>> {
        let target = match leaf {
            Leaf::Rom(rom) if self.view.is_name_erased(&rom.id)? => Some(Erasure::Name(rom.id.clone())),
            _ => leaf.erased_by(),
        };
        Ok(target.map(|target| self.erasure(&target)).transpose()?.flatten())
    }

    /// The *erased* error that says why `leaf` has no content. It fails if no erasure accounts for that.
    pub(crate) fn absence(&self, leaf: &Leaf) -> Result<Error> {
        let id = leaf.content_name().unwrap_or_default();
        match self.erasure_of(leaf)? {
            Some((erase, commit)) => Ok(Error::erased(format!("{id} was erased on {}: {}", commit.time, erase.reason))),
            None => Err(tampered(format_args!("the content of {id} is gone, and no erasure accounts for it"))),
        }
    }

    /// Refuses a caller who must not be given content.
    pub(super) fn require_content(&self) -> Result<()> {
        if self.gives_content { Ok(()) } else { Err(unpinned()) }
    }

    /// The bytes that `leaf` stands for, checked against its digest.
    pub(super) fn content(&self, leaf: &Leaf, place: Place) -> Result<Vec<u8>> {
        self.require_content()?;
        match object_of(leaf, place)? {
            Some(object) => require_whole(self.view, leaf, self.view.read(object)),
            None => Err(self.absence(leaf)?),
        }
    }

    /// The bytes of the leaf at `index`, whoever signed it. The caller has already read `leaf` from there.
    pub(crate) fn content_at(&self, index: u64, leaf: &Leaf) -> Result<Vec<u8>> {
        self.content(leaf, self.view.ledger_row(index)?.place)
    }

    /// Whether the content of `signed` was erased. It fails if the content is gone and no erasure accounts for that.
    pub(super) fn is_erased(&self, signed: &SignedLeaf) -> Result<bool> {
        if signed.place.extent().is_some() {
            return Ok(false);
        }
        self.absence(&signed.leaf).map(|_| true)
    }
}

/// Each stored tile is checked against the tile above it, up to the signed root.
impl Subtrees for Ledger<'_> {
    fn subtree(&self, height: u32, number: u64) -> Result<Digest> {
        let id = TileId::of_subtree(height, number);
        if let Some(tile) = self.head.frontier.tile(id) {
            return tile.subtree(height, number);
        }
        if id.width(self.head.size()) == 0 {
            return Err(tampered("a row refers past the end of the tree"));
        }
        if let Some(tile) = self.head.known_tile(id) {
            return tile.subtree(height, number);
        }
        let (tile, (parent_height, parent_number)) = (Arc::new(self.view.tile(id)?), id.as_subtree());
        if tile.root()? != self.subtree(parent_height, parent_number)? {
            return Err(tampered("the tree's hashes do not lead to the newest checkpoint"));
        }
        self.head.remember_tile(id, tile.clone());
        tile.subtree(height, number)
    }
}

/// The stored content of `leaf`, which is at `place`. `None` if it has none there.
pub(super) fn object_of(leaf: &Leaf, place: Place) -> Result<Option<Object>> {
    let Some(extent) = place.extent() else { return Ok(None) };
    match leaf.content() {
        Some((digest, size)) if size == extent.size() => Ok(Some(Object { extent, digest })),
        _ => {
            let id = leaf.content_name().unwrap_or_default();
            Err(tampered(format_args!("{id} is not stored with the size that its leaf gives")))
        }
    }
}

/// The bytes that were read for `leaf`, or an error that names its ROM, run or event.
pub(super) fn require_whole<T>(view: &View, leaf: &Leaf, read: Result<Checked<T>>) -> Result<T> {
    let id = || leaf.content_name().unwrap_or_default();
    match read {
        Ok(Checked::Whole(bytes)) => Ok(bytes),
        Ok(Checked::Altered) if is_erased_since(view, leaf)? => {
            Err(Error::erased(format!("{} has just been erased", id())))
        }
        Ok(Checked::Altered) => Err(tampered(format_args!("the stored bytes of {} do not match their digest", id()))),
        Err(error) => Err(error.with_context(id())),
    }
}

/// Whether an erasure that is newer than `view` covers the content of `leaf`. Its bytes may then have changed under a read.
pub(super) fn is_erased_since(view: &View, leaf: &Leaf) -> Result<bool> {
    let Some(target) = leaf.erased_by() else { return Ok(false) };
    Ok(view.with_newest(|newest| newest.erasure_index(&target))?.flatten().is_some())
}

pub(super) fn unpinned() -> Error {
    Error::untrusted("nothing outside the archive says whose it is, so its content may be forged")
        .with_cause(ErrorCause::Unpinned)
}

/// The error for an index row that leads to a leaf about something other than `what`.
pub(super) fn misdirected(what: impl std::fmt::Display) -> Error {
    tampered(format_args!("the index row of {what} leads to another leaf"))
}

pub(super) fn tampered(detail: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the archive is damaged or was tampered with: {detail}"))
        .with_cause(ErrorCause::ArchiveDamaged)
}
