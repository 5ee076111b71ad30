//! Reading the ledger so that whatever is returned lies under a trusted signature.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::reader::{Identity, Seen};
use crate::archive::store::{LedgerRow, Place, View};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::key::PublicKey;
use crate::format::leaf::{CommitLeaf, Committed, EraseLeaf, Erasure, Leaf};
use crate::format::tlog::{self, Checkpoint, Frontier, Signature, Subtrees, Tile, TileId};
use crate::format::trust::{Authority, Keyring};

/// How many tiles, and how many commits, a handle remembers having checked.
const REMEMBERED: usize = 8192;

/// The ledger at one size, once its signature has been checked.
#[derive(Clone)]
pub(crate) struct Head {
    identity: Identity,
    pub(super) frontier: Frontier,
    root: Digest,
    signature: Signature,
    signer: PublicKey,
    pub(crate) keyring: Arc<Keyring>,
    /// The index of the newest `keys` leaf.
    pub(crate) keys_at: Option<u64>,
    /// What has been traced to this root. It stays true of any tree that extends this one.
    checked: Arc<Mutex<Checked>>,
}

#[derive(Default)]
struct Checked {
    tiles: HashMap<TileId, Arc<Tile>>,
    /// Commits whose own signature holds, by the index of their last leaf.
    commits: BTreeMap<u64, CommitLeaf>,
}

impl Head {
    /// Checks that `signature`, by a key in good standing, is over the stored tree of `size` leaves.
    pub(crate) fn load(view: &View<'_>, identity: &Identity, size: u64, signature: Signature) -> Result<Self> {
        if size == 0 || view.ledger_size()? != size {
            return Err(tampered("the ledger does not end where its newest signature does"));
        }
        let (frontier, root_key) = (view.frontier(size)?, identity.verifier_key.public_key());
        let mut head = Self {
            identity: identity.clone(),
            root: tlog::root(&frontier, size)?,
            frontier,
            signature,
            signer: root_key,
            keyring: Arc::new(Keyring::new(root_key, Vec::new())),
            keys_at: None,
            checked: Arc::default(),
        };
        let ledger = Ledger::new(view, &head);
        let commit = ledger.signed_commit(size - 1)?.leaf;
        if ledger.subtree(0, 0)? != identity.first_leaf {
            return Err(tampered("the first leaf is not under the newest checkpoint"));
        }
        // A revoked key could sign a commit that points at an older list, so the index is asked too.
        let keys_at = commit.keys_at.max(view.keys_leaves()?.next_back().transpose()?);
        if let Some(index) = keys_at {
            let Leaf::Keys(keys) = ledger.trusted(index)?.leaf else {
                return Err(tampered(format_args!("leaf {index} is not the list of keys")));
            };
            head.keyring = Arc::new(Keyring::new(root_key, keys));
        }
        let standing = head.keyring.require(&commit.key, Authority::AnyKey, size - 1);
        standing.map_err(|error| error.with_context("the newest commit is not to be trusted"))?;
        (head.signer, head.keys_at) = (commit.key, keys_at);
        Ok(head)
    }

    /// The head after this handle's own `commit`, which grew the tree to `frontier`.
    pub(super) fn extended(&self, frontier: Frontier, commit: &SignedCommit, keyring: Arc<Keyring>) -> Self {
        self.remember(commit);
        let SignedCommit { root, signature, leaf: CommitLeaf { key: signer, keys_at, .. }, .. } = *commit;
        Self { frontier, root, signature, signer, keyring, keys_at, ..self.clone() }
    }

    pub(crate) fn size(&self) -> u64 {
        self.frontier.size()
    }

    pub(super) fn seen(&self) -> Seen {
        Seen { size: self.size(), root: self.root }
    }

    pub(super) fn is(&self, size: u64, signature: &Signature) -> bool {
        self.size() == size && self.signature == *signature
    }

    fn remember(&self, commit: &SignedCommit) {
        let commits = &mut self.checked.lock().commits;
        if commits.len() >= REMEMBERED {
            commits.clear();
        }
        commits.insert(commit.index, commit.leaf.clone());
    }
}

/// A commit whose signature holds under the key that it names. Whether that key is trusted is another matter.
#[derive(Clone, Debug)]
pub(crate) struct SignedCommit {
    /// The index of the `commit` leaf.
    pub(crate) index: u64,
    pub(crate) leaf: CommitLeaf,
    /// The root of the tree that ends with that leaf.
    pub(crate) root: Digest,
    pub(crate) signature: Signature,
}

/// A leaf under the newest checkpoint and under its own commit's.
pub(crate) struct SignedLeaf {
    pub(crate) index: u64,
    pub(crate) hash: Digest,
    pub(crate) leaf: Leaf,
    pub(crate) place: Place,
    pub(crate) commit: Committed,
    /// Whether the commit's signer was allowed to write it.
    pub(crate) standing: Result<()>,
}

/// One transaction's view of the ledger, which yields only hashes and leaves that lead to a checked signature.
pub(crate) struct Ledger<'a, 't> {
    pub(crate) view: &'a View<'t>,
    pub(crate) head: &'a Head,
    /// False for a caller who must not be given the content of an archive that nothing pins.
    pub(super) gives_content: bool,
}

impl<'a, 't> Ledger<'a, 't> {
    pub(crate) fn new(view: &'a View<'t>, head: &'a Head) -> Self {
        Self { view, head, gives_content: true }
    }

    pub(crate) fn checkpoint(&self) -> Checkpoint {
        let Head { identity, root, signer, signature, .. } = self.head;
        Checkpoint::new(identity.verifier_key.origin(), self.head.size(), *root, signer, signature)
    }

    /// Whether the root key that all of this rests on was named from outside the file.
    pub(super) fn is_pinned(&self) -> bool {
        self.head.identity.pinned
    }

    /// The row of leaf `index` and the leaf's hash, checked to be under the newest checkpoint.
    pub(crate) fn row(&self, index: u64) -> Result<(LedgerRow<'a>, Digest)> {
        let row = self.view.ledger_row(index)?;
        let hash = tlog::leaf_hash(row.bytes());
        if index >= self.head.size() || self.subtree(0, index)? != hash {
            return Err(tampered(format_args!("leaf {index} is not under the newest checkpoint")));
        }
        Ok((row, hash))
    }

    /// The commit that leaf `index` belongs to.
    pub(crate) fn signed_commit(&self, index: u64) -> Result<SignedCommit> {
        let (size, signature) = self.view.signature_covering(index)?;
        let leaf = match self.row(size - 1)?.0.leaf()? {
            Leaf::Commit(leaf) if leaf.first <= index => leaf,
            _ => return Err(tampered(format_args!("the signature of the commit of leaf {index} is missing"))),
        };
        let root = tlog::root(self, size)?;
        if !leaf
            .key
            .verifies(tlog::signed_text(self.head.identity.verifier_key.origin(), size, &root).as_bytes(), &signature)
        {
            return Err(tampered(format_args!("the signature over the first {size} leaves does not match them")));
        }
        let commit = SignedCommit { index: size - 1, leaf, root, signature };
        self.head.remember(&commit);
        Ok(commit)
    }

    fn commit_leaf(&self, index: u64) -> Result<CommitLeaf> {
        let known = self.head.checked.lock().commits.range(index..).next().map(|(_, leaf)| leaf.clone());
        match known.filter(|leaf| leaf.first <= index) {
            Some(leaf) => Ok(leaf),
            None => Ok(self.signed_commit(index)?.leaf),
        }
    }

    /// Leaf `index`, with who signed it and whether they were allowed to.
    pub(crate) fn signed(&self, index: u64) -> Result<SignedLeaf> {
        let (row, hash) = self.row(index)?;
        let (CommitLeaf { time, key, .. }, leaf) = (self.commit_leaf(index)?, row.leaf()?);
        let standing = self.head.keyring.require(&key, Authority::of(&leaf), index).map(drop).map_err(|error| {
            let subject = leaf.subject().map_or_else(|| format!("leaf {index}"), str::to_owned);
            error.with_context(format_args!("{subject} is not to be trusted"))
        });
        let name = self.head.keyring.name_of(&key).map_or_else(|| key.to_string(), str::to_owned);
        Ok(SignedLeaf { index, hash, leaf, place: row.place, commit: Committed { time, key, name }, standing })
    }

    /// Leaf `index`, only if it may be acted on.
    pub(crate) fn trusted(&self, index: u64) -> Result<SignedLeaf> {
        let signed = self.signed(index)?;
        signed.standing.clone().map(|()| signed)
    }

    /// The root's order to erase `target`, if there is one.
    pub(crate) fn erasure(&self, target: &Erasure) -> Result<Option<(EraseLeaf, Committed)>> {
        let Some(index) = self.view.erasure_index(target)? else { return Ok(None) };
        match self.trusted(index)? {
            SignedLeaf { leaf: Leaf::Erase(leaf), commit, .. } if leaf.target == *target => Ok(Some((leaf, commit))),
            _ => Err(misdirected("an erasure")),
        }
    }

    /// Why a leaf that stands for content has none: an *erased* error, or else a failure.
    pub(crate) fn absence(&self, leaf: &Leaf) -> Result<Error> {
        let subject = leaf.subject().unwrap_or_default();
        match leaf.erased_by().map(|target| self.erasure(&target)).transpose()?.flatten() {
            Some((erase, commit)) => {
                Ok(Error::erased(format!("{subject} was erased on {}: {}", commit.time, erase.reason)))
            }
            None => Err(tampered(format_args!("the content of {subject} is gone, and no erasure accounts for it"))),
        }
    }

    /// The bytes that `leaf` stands for, checked against its digest.
    pub(crate) fn content(&self, leaf: &Leaf, place: Place) -> Result<Vec<u8>> {
        if !self.gives_content {
            return Err(unpinned());
        }
        let Some(bytes) = unchecked_content(self.view, leaf, place)? else { return Err(self.absence(leaf)?) };
        check_content(self.view, leaf, place, Digest::of(&bytes), bytes)
    }
}

impl Subtrees for Ledger<'_, '_> {
    fn subtree(&self, height: u32, number: u64) -> Result<Digest> {
        let id = TileId::of_subtree(height, number);
        if let Some(tile) = self.head.frontier.tile(id) {
            return tile.subtree(height, number);
        }
        if id.width(self.head.size()) == 0 {
            return Err(tampered("a row refers past the end of the tree"));
        }
        let known = self.head.checked.lock().tiles.get(&id).cloned();
        if let Some(tile) = known {
            return tile.subtree(height, number);
        }
        let (tile, (parent_height, parent_number)) = (Arc::new(self.view.tile(id)?), id.as_subtree());
        if tile.root()? != self.subtree(parent_height, parent_number)? {
            return Err(tampered("the tree's hashes do not lead to the newest checkpoint"));
        }
        let tiles = &mut self.head.checked.lock().tiles;
        if tiles.len() >= REMEMBERED {
            tiles.retain(|id, _| id.level > 1);
        }
        tiles.insert(id, tile.clone());
        tile.subtree(height, number)
    }
}

/// The bytes at `place`, if it has any and is as long as `leaf` says.
pub(super) fn unchecked_content(view: &View<'_>, leaf: &Leaf, place: Place) -> Result<Option<Vec<u8>>> {
    let Some(extent) = place.extent() else { return Ok(None) };
    let subject = leaf.subject().unwrap_or_default();
    if leaf.content().is_none_or(|(_, size)| size != extent.length) {
        return Err(tampered(format_args!("{subject} is not stored with the size that its leaf gives")));
    }
    view.read_extent_quickly(extent).map(Some).map_err(|error| error.with_context(subject))
}

/// Gives `bytes`, whose digest is `found`, if they are the leaf's. Otherwise the tables have the last word.
pub(super) fn check_content(
    view: &View<'_>,
    leaf: &Leaf,
    place: Place,
    found: Digest,
    bytes: Vec<u8>,
) -> Result<Vec<u8>> {
    let is_right = |found| leaf.content().is_some_and(|(digest, _)| digest == found);
    if is_right(found) {
        return Ok(bytes);
    }
    drop(bytes);
    let subject = leaf.subject().unwrap_or_default();
    let again =
        place.extent().map(|extent| view.reread(extent)).transpose().map_err(|error| error.with_context(subject))?;
    again
        .filter(|bytes| is_right(Digest::of(bytes)))
        .ok_or_else(|| tampered(format_args!("the stored bytes of {subject} do not match their digest")))
}

pub(super) fn unpinned() -> Error {
    Error::untrusted("nothing outside the archive says whose it is, so its content may be forged")
        .with_cause(ErrorCause::Unpinned)
}

pub(super) fn misdirected(what: impl std::fmt::Display) -> Error {
    tampered(format_args!("the index row of {what} leads to another leaf"))
}

pub(super) fn tampered(detail: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the archive is damaged or was tampered with: {detail}"))
        .with_cause(ErrorCause::ArchiveDamaged)
}
