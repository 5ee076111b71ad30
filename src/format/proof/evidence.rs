//! Linking any set of leaves to the root key.
//!
//! Evidence *shows* some leaves of one tree in full. Each gap between two shown leaves is replaced by the hashes of the
//! fewest complete subtrees that cover the gap.
//!
//! The checker rebuilds the tree in one pass from left to right. At each `commit` leaf it has the root of the tree so
//! far, and checks that commit's signature over that root. Every shown leaf is thus covered by its own commit's
//! signature, and every signature covers a prefix of the same tree.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::RunId;
use crate::base::key::{PublicKey, VerifierKey};
use crate::format::leaf::{CommitLeaf, Committed, Leaf, Segment};
use crate::format::tlog::{self, Checkpoint, Signature, Subtrees};
use crate::format::trust::{Authority, Keyring};

/// A signed tree to make proofs from.
///
/// Its answers need not be verified. A proof's receiver checks the proof, so a wrong answer only makes that check fail.
pub(crate) trait SignedTree: Subtrees {
    /// The newest checkpoint.
    fn checkpoint(&self) -> Checkpoint;

    /// The index of the newest `keys` leaf.
    fn keys_at(&self) -> Option<u64>;

    /// Leaf `index`, exactly as it was hashed.
    fn leaf_bytes(&self, index: u64) -> Result<Vec<u8>>;

    /// The size of the tree at the end of the commit that holds leaf `index`, and that commit's signature.
    fn signature_covering(&self, index: u64) -> Result<(u64, Signature)>;
}

/// Some leaves, and all that links them to the root key. Nothing here is trusted until [`check`](Self::check) succeeds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Evidence {
    /// The shown leaves by ledger index, each exactly as it was hashed.
    pub(super) leaves: BTreeMap<u64, String>,
    /// The hashes of the subtrees that cover the gaps between the leaves, from left to right.
    pub(super) hashes: Vec<Digest>,
    /// The signature of each shown `commit` leaf except the last. The last commit's signature is in the checkpoint.
    pub(super) signatures: Vec<Signature>,
    pub(super) checkpoint: Checkpoint,
}

/// What checked evidence shows.
#[derive(Clone, Debug)]
pub(crate) struct Proven {
    /// The shown leaves other than `commit` leaves, oldest first.
    pub(crate) leaves: Vec<ProvenLeaf>,
    pub(crate) keyring: Keyring,
    /// The hash of the archive's first leaf.
    pub(crate) first_leaf: Digest,
    pub(crate) as_of: AsOf,
}

/// A leaf whose commit was signed by a key that was allowed to write it.
#[derive(Clone, Debug)]
pub(crate) struct ProvenLeaf {
    pub(crate) index: u64,
    pub(crate) hash: Digest,
    pub(crate) leaf: Leaf,
    pub(crate) commit: Committed,
}

/// The point in the ledger up to which a proof shows its signers to be trusted. A proof cannot show a later revocation.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct AsOf {
    /// The proof's newest checkpoint.
    pub checkpoint: Checkpoint,
    /// The key that signed the checkpoint.
    pub key: PublicKey,
    /// That key's name.
    pub signed_by: String,
    /// The size of the newest tree in the proof that the root key itself signed.
    ///
    /// The checkpoint may be newer, and signed by a service's key. Such a proof cannot rule out that the root revoked a
    /// key after this size: it relies on the checkpoint's signer for that.
    pub root_signed_size: u64,
}

impl Evidence {
    /// Gathers the evidence for the leaves at `indexes`.
    ///
    /// The evidence also shows the archive's first leaf, its newest `keys` leaf, its last leaf, and the `commit` leaf
    /// that ends the commit of each shown leaf.
    pub(crate) fn gather(tree: &impl SignedTree, indexes: impl IntoIterator<Item = u64>) -> Result<Self> {
        let checkpoint = tree.checkpoint();
        let size = checkpoint.size();
        let mut shown: BTreeSet<u64> = indexes.into_iter().chain([0, size - 1]).chain(tree.keys_at()).collect();
        let mut signatures = BTreeMap::new();
        for &index in &shown {
            let (size, signature) = tree.signature_covering(index)?;
            signatures.insert(size - 1, signature);
        }
        shown.extend(signatures.keys());
        signatures.pop_last();

        let (mut leaves, mut hashes, mut next) = (BTreeMap::new(), Vec::new(), 0);
        for index in shown {
            let line = String::from_utf8(tree.leaf_bytes(index)?).ok().filter(|line| !line.contains('\n'));
            let line = line.ok_or_else(|| Error::corrupt(format!("leaf {index} is not one line of text")))?;
            leaves.insert(index, line);
            for (height, number) in subtrees_of(next..index) {
                hashes.push(tree.subtree(height, number)?);
            }
            next = index + 1;
        }
        Ok(Self { leaves, hashes, signatures: signatures.into_values().collect(), checkpoint })
    }

    /// Checks every hash, signature and role. A single untrusted leaf fails the whole evidence.
    pub(crate) fn check(&self, trust: &VerifierKey) -> Result<Proven> {
        self.check_since(trust, None)
    }

    /// Checks as [`check`](Self::check) does. With `old_size`, the evidence must also show the commit that ends the
    /// tree of that size. That commit names the newest list of keys of its time, so no older list can be passed off.
    pub(super) fn check_since(&self, trust: &VerifierKey, old_size: Option<u64>) -> Result<Proven> {
        require_origin(&self.checkpoint, trust)?;
        let commits = self.signed_commits()?;
        if old_size.is_some_and(|size| commits.iter().all(|commit| commit.index + 1 != size)) {
            return Err(altered("it leaves out the older checkpoint's commit"));
        }
        let first = commits.first().and_then(|commit| commit.shown.first());
        let first_leaf = match first {
            Some(ShownLeaf { index: 0, hash, leaf: Leaf::Archive(first) })
                if first.origin == trust.origin() && first.root == trust.public_key() =>
            {
                *hash
            }
            _ => return Err(Error::untrusted(format!("the proof is from an archive whose root is not {trust}"))),
        };

        // The newest list of keys is used here before the loop below checks that the root signed it. A forged list
        // cannot vouch for itself, because no list can give a key the root's authority.
        let mut lists = commits.iter().flat_map(|commit| &commit.shown).filter_map(|shown| match &shown.leaf {
            Leaf::Keys(keys) => Some((shown.index, keys)),
            _ => None,
        });
        let (keys_at, keys) = lists.next_back().unzip();
        let keyring = Keyring::new(trust.public_key(), keys.cloned().unwrap_or_default());
        self.checkpoint.require_no_bad_signature(keyring.public_keys())?;

        let (mut leaves, mut root_signed_size, mut signer) = (Vec::new(), 0, None);
        for ShownCommit { index, leaf: CommitLeaf { time, key, keys_at: newest, .. }, shown } in commits {
            if newest > keys_at {
                return Err(altered("it leaves out a newer list of keys"));
            }
            // A revocation may start in the middle of a commit, so an older commit's signer is judged only at the shown
            // leaves. The newest commit's signer vouches for the whole tree, so it is also judged at its `commit` leaf.
            if index + 1 == self.checkpoint.size() {
                let name = keyring.require(&key, Authority::AnyKey, index);
                signer = Some((key, name.map_err(|error| distrusted(error, "the newest commit"))?.to_owned()));
            } else if shown.is_empty() && Some(index + 1) != old_size {
                return Err(altered(format_args!("it shows nothing of the commit that ends at leaf {index}")));
            }
            for ShownLeaf { index, hash, leaf } in shown {
                let name =
                    keyring.require(&key, Authority::of(&leaf), index).map_err(|error| match leaf.content_id() {
                        Some(id) => distrusted(error, id),
                        None => distrusted(error, format_args!("the `{}` leaf at {index}", leaf.kind())),
                    })?;
                leaves.push(ProvenLeaf { index, hash, leaf, commit: Committed { time, key, name: name.to_owned() } });
            }
            if key == trust.public_key() {
                root_signed_size = index + 1;
            }
        }
        let (key, signed_by) = signer.ok_or_else(|| altered("it has no commit"))?;
        let as_of = AsOf { checkpoint: self.checkpoint.clone(), key, signed_by, root_signed_size };
        Ok(Proven { leaves, keyring, first_leaf, as_of })
    }

    /// Rebuilds the tree, and checks each commit's signature under the key that the commit itself names.
    ///
    /// The caller decides whether those keys are trusted.
    fn signed_commits(&self) -> Result<Vec<ShownCommit>> {
        let (origin, size) = (self.checkpoint.origin(), self.checkpoint.size());
        if self.leaves.last_key_value().is_none_or(|(last, _)| last.checked_add(1) != Some(size)) {
            return Err(altered("its leaves do not end where its checkpoint does"));
        }
        let (mut hashes, mut signatures) = (self.hashes.iter(), self.signatures.iter());
        let (mut edge, mut next, mut shown, mut commits) = (Edge::default(), 0, Vec::new(), Vec::new());
        // A leaf may seem to come from a later version of romdb. It is reported as unsupported only once a signature
        // covers it. Otherwise it is damage.
        let mut unsupported = None;
        for (&index, line) in &self.leaves {
            for (height, _) in subtrees_of(next..index) {
                edge.push(height, *hashes.next().ok_or_else(|| altered("it has too few hashes"))?);
            }
            let hash = tlog::leaf_hash(line.as_bytes());
            edge.push(0, hash);
            next = index + 1;
            let leaf = match Leaf::decode(line.as_bytes()) {
                Ok(Leaf::Commit(leaf)) => leaf,
                Ok(leaf) => {
                    shown.push(ShownLeaf { index, hash, leaf });
                    continue;
                }
                Err(error) if error.kind() == ErrorKind::UnsupportedVersion => {
                    unsupported.get_or_insert(error);
                    continue;
                }
                Err(error) => return Err(altered(format_args!("leaf {index} cannot be read")).with_source(error)),
            };
            if shown.first().is_some_and(|oldest| oldest.index < leaf.first) {
                return Err(altered(format_args!("a leaf is not part of the commit that ends at leaf {index}")));
            }
            let root = edge.root();
            let holds = if next == size {
                root == self.checkpoint.root() && self.checkpoint.signature_by(&leaf.key).is_some()
            } else {
                let text = tlog::signed_text(origin, next, &root);
                signatures.next().is_some_and(|signature| leaf.key.verifies(text.as_bytes(), signature))
            };
            if !holds {
                return Err(altered(format_args!("the signature over the first {next} leaves does not match them")));
            }
            if let Some(error) = unsupported {
                return Err(error);
            }
            commits.push(ShownCommit { index, leaf, shown: std::mem::take(&mut shown) });
        }
        if !shown.is_empty() || unsupported.is_some() || hashes.next().is_some() || signatures.next().is_some() {
            return Err(altered("it has parts that no signature covers"));
        }
        Ok(commits)
    }
}

impl Proven {
    /// The leaf at `index`, if the evidence showed it.
    pub(crate) fn leaf(&self, index: u64) -> Option<&ProvenLeaf> {
        self.leaves.binary_search_by_key(&index, |leaf| leaf.index).ok().map(|at| &self.leaves[at])
    }

    /// The segments of `run` that were shown, oldest first. The caller must check that they form one whole chain.
    pub(crate) fn segments(&self, run: &RunId) -> Vec<Segment> {
        let segment = |ProvenLeaf { index, hash, leaf, commit }: &ProvenLeaf| match leaf {
            Leaf::Run(leaf) if leaf.run == *run => {
                Some(Segment { index: *index, hash: *hash, leaf: leaf.clone(), commit: commit.clone(), erased: false })
            }
            _ => None,
        };
        self.leaves.iter().filter_map(segment).collect()
    }
}

/// A commit whose signature is valid. Its signer is not yet known to be trusted.
struct ShownCommit {
    /// The index of the `commit` leaf.
    index: u64,
    leaf: CommitLeaf,
    /// The commit's other leaves that the evidence shows.
    shown: Vec<ShownLeaf>,
}

struct ShownLeaf {
    index: u64,
    hash: Digest,
    leaf: Leaf,
}

/// A tree that is being rebuilt from the left: the height and hash of each of its complete subtrees, largest first.
#[derive(Default)]
struct Edge(Vec<(u32, Digest)>);

impl Edge {
    /// Appends a subtree. Two neighbours of the same height merge into their parent.
    fn push(&mut self, mut height: u32, mut hash: Digest) {
        while let Some((_, left)) = self.0.pop_if(|(last, _)| *last == height) {
            (height, hash) = (height + 1, tlog::node_hash(&left, &hash));
        }
        debug_assert!(self.0.last().is_none_or(|(last, _)| *last > height), "subtrees are appended at aligned places");
        self.0.push((height, hash));
    }

    fn root(&self) -> Digest {
        let hashes = self.0.iter().rev().map(|(_, hash)| *hash);
        hashes.reduce(|right, left| tlog::node_hash(&left, &right)).unwrap_or_else(|| Digest::of([]))
    }
}

/// The heights and numbers of the fewest complete subtrees that cover `span`.
fn subtrees_of(mut span: Range<u64>) -> impl Iterator<Item = (u32, u64)> {
    std::iter::from_fn(move || {
        let height = (span.end - span.start).checked_ilog2()?.min(span.start.trailing_zeros());
        let number = span.start >> height;
        span.start += 1 << height;
        Some((height, number))
    })
}

/// Fails unless `checkpoint` has the origin of the archive that `trust` names. It checks no signature.
pub(crate) fn require_origin(checkpoint: &Checkpoint, trust: &VerifierKey) -> Result<()> {
    if checkpoint.origin() == trust.origin() {
        return Ok(());
    }
    Err(Error::untrusted(format!(
        "the checkpoint is of the archive {:.240}, not {}",
        checkpoint.origin(),
        trust.origin()
    )))
}

pub(super) fn altered(why: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the proof does not hold: {why}"))
}

fn distrusted(error: Error, what: impl std::fmt::Display) -> Error {
    error.with_context(format_args!("{what} is not to be trusted"))
}
