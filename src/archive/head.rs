//! The newest state of the ledger whose signature has been checked, and what has been traced to that signature.

use std::collections::BTreeMap;
use std::sync::Arc;

use quick_cache::unsync::Cache;

use super::ledger::{Ledger, tampered};
use super::reader::{Identity, Seen};
use super::store::View;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::key::PublicKey;
use crate::base::sync::Mutex;
use crate::format::leaf::{CommitLeaf, Leaf};
use crate::format::tlog::{self, Checkpoint, Frontier, Signature, Subtrees, Tile, TileId};
use crate::format::trust::{Authority, Keyring};

/// How many tiles, and how many commits, a head remembers having checked.
const REMEMBERED: usize = 8192;

/// The ledger at one size, once its signature has been checked.
#[derive(Clone)]
pub(super) struct Head {
    pub(super) identity: Identity,
    pub(super) frontier: Frontier,
    root: Digest,
    signature: Signature,
    signer: PublicKey,
    pub(super) keyring: Arc<Keyring>,
    /// The index of the newest `keys` leaf.
    pub(super) keys_at: Option<u64>,
    traced: Arc<Mutex<Traced>>,
    /// Whether the view holds only commits whose own signature has been checked, and no tree. The head then vouches for
    /// keys alone.
    pub(super) is_salvaged: bool,
}

/// What has been traced to a head's root. It stays true of any tree that extends that head's.
struct Traced {
    tiles: Cache<TileId, Arc<Tile>>,
    /// Commits whose own signature holds, by the index of their last leaf. A leaf's commit is found by range, which a
    /// hashed cache cannot do.
    commits: BTreeMap<u64, CommitLeaf>,
}

/// A commit whose signature holds under the key that it names. That key may still not be trusted.
#[derive(Clone, Debug)]
pub(crate) struct SignedCommit {
    /// The index of the `commit` leaf.
    pub(crate) index: u64,
    pub(crate) leaf: CommitLeaf,
    /// The root of the tree that ends with that leaf.
    pub(crate) root: Digest,
    pub(crate) signature: Signature,
}

impl Head {
    /// Checks that `signature` is over the stored tree of `size` leaves, and that its key is trusted and not revoked.
    pub(super) fn load(view: &View, identity: &Identity, size: u64, signature: Signature) -> Result<Self> {
        if size == 0 || view.ledger_size()? != size {
            return Err(tampered("the ledger does not end where its newest signature does"));
        }
        let root_key = identity.verifier_key.public_key();
        let mut head = Self::unchecked(identity, view.frontier(size)?, signature)?;
        let ledger = Ledger::new(view, &head);
        let commit = ledger.signed_commit(size - 1)?.leaf;
        if ledger.subtree(0, 0)? != identity.first_leaf {
            return Err(tampered("the first leaf is not under the newest checkpoint"));
        }
        // A revoked key could sign a commit that names an older list of keys, so the index is asked too.
        let keys_at = commit.keys_at.max(view.keys_leaves()?.last().transpose()?);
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

    /// A head that trusts only the root key.
    fn unchecked(identity: &Identity, frontier: Frontier, signature: Signature) -> Result<Self> {
        let root_key = identity.verifier_key.public_key();
        Ok(Self {
            identity: identity.clone(),
            root: tlog::root(&frontier, frontier.size())?,
            frontier,
            signature,
            signer: root_key,
            keyring: Arc::new(Keyring::new(root_key, Vec::new())),
            keys_at: None,
            traced: Arc::new(Mutex::new(Traced { tiles: Cache::new(REMEMBERED), commits: BTreeMap::new() })),
            is_salvaged: false,
        })
    }

    /// The head for a view that a salvage has made, whose `keys` leaves are all signed by the root.
    pub(super) fn salvaged(view: &View, identity: &Identity) -> Result<Self> {
        let mut head = Self { is_salvaged: true, ..Self::unchecked(identity, Frontier::default(), [0; _])? };
        let Some(keys_at) = view.keys_leaves()?.last().transpose()? else { return Ok(head) };
        let mut is_newest = true;
        view.scan_ledger(keys_at, |_, row| {
            is_newest &= !matches!(row.leaf(), Ok(Leaf::Commit(commit)) if commit.keys_at > Some(keys_at));
            is_newest
        })?;
        // A newer list that is lost may have revoked any key.
        if is_newest && let Leaf::Keys(keys) = view.ledger_row(keys_at)?.leaf()? {
            (head.keyring, head.keys_at) = (Arc::new(head.keyring.with_keys(keys)), Some(keys_at));
        }
        Ok(head)
    }

    /// The head after this handle's own `commit`, which grew the tree to `frontier`.
    pub(super) fn extended(&self, frontier: Frontier, commit: &SignedCommit, keyring: Arc<Keyring>) -> Self {
        debug_assert!(frontier.size() == commit.index + 1 && frontier.size() > self.size());
        self.remember_commit(commit);
        let SignedCommit { root, signature, leaf: CommitLeaf { key: signer, keys_at, .. }, .. } = *commit;
        Self { frontier, root, signature, signer, keyring, keys_at, ..self.clone() }
    }

    pub(super) fn size(&self) -> u64 {
        self.frontier.size()
    }

    pub(super) fn seen(&self) -> Seen {
        Seen { size: self.size(), root: self.root }
    }

    pub(super) fn is(&self, size: u64, signature: &Signature) -> bool {
        self.size() == size && self.signature == *signature
    }

    pub(super) fn checkpoint(&self) -> Checkpoint {
        Checkpoint::new(self.identity.verifier_key.origin(), self.size(), self.root, &self.signer, &self.signature)
    }

    /// The commit of leaf `index`, if its signature has been checked before.
    pub(super) fn known_commit(&self, index: u64) -> Option<CommitLeaf> {
        let traced = self.traced.lock();
        traced.commits.range(index..).next().map(|(_, leaf)| leaf).filter(|leaf| leaf.first <= index).cloned()
    }

    pub(super) fn remember_commit(&self, commit: &SignedCommit) {
        let commits = &mut self.traced.lock().commits;
        if commits.len() >= REMEMBERED {
            commits.clear();
        }
        commits.insert(commit.index, commit.leaf.clone());
    }

    /// A tile that has been traced to the root before.
    pub(super) fn known_tile(&self, id: TileId) -> Option<Arc<Tile>> {
        self.traced.lock().tiles.get(&id).cloned()
    }

    pub(super) fn remember_tile(&self, id: TileId, tile: Arc<Tile>) {
        self.traced.lock().tiles.insert(id, tile);
    }
}
