//! What is known of a leaf once its commit's signature has been checked.

use super::RunLeaf;
use crate::base::digest::Digest;
use crate::base::id::RunId;
use crate::base::key::PublicKey;
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;

/// Who committed a leaf, and when.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Committed {
    pub(crate) time: Timestamp,
    pub(crate) key: PublicKey,
    /// The key's name, or the key itself if the archive has none for it.
    pub(crate) name: String,
}

/// A run's segment whose leaf has been checked and is trusted. A segment is the records that one commit added to a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    pub(crate) index: u64,
    /// The leaf's hash.
    pub(crate) hash: Digest,
    pub(crate) leaf: RunLeaf,
    pub(crate) commit: Committed,
    pub(crate) erased: bool,
}

/// The facts about a run's last segment so far that the next segment must agree with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ChainEnd<'a> {
    pub(crate) run: &'a RunId,
    pub(crate) seq: u64,
    /// The hash of the segment's leaf.
    pub(crate) hash: Digest,
    pub(crate) stage: StatusKind,
}

impl RunLeaf {
    /// The subject for whom the segment's signer acted.
    ///
    /// The leaf's subject is a claim by `committer`, the key that committed the leaf. That claim says nothing about a
    /// decision which another key signed, so such a decision has no subject.
    pub(crate) fn signers_subject(&self, committer: PublicKey) -> Option<&str> {
        self.by.as_deref().filter(|_| self.decider.is_none_or(|decider| decider == committer))
    }

    /// The end of a chain whose last segment is this leaf, which has the hash `hash`.
    pub(crate) fn as_chain_end(&self, hash: Digest) -> ChainEnd<'_> {
        ChainEnd { run: &self.run, seq: self.seq, hash, stage: self.stage }
    }

    /// Whether this segment is the next link of the chain that ends at `end`. With no `end`, it must begin a run.
    pub(crate) fn continues(&self, end: Option<ChainEnd<'_>>) -> bool {
        let Some(end) = end else { return self.seq == 0 && self.prev.is_none() };
        self.run == *end.run
            && Some(self.seq) == end.seq.checked_add(1)
            && self.prev == Some(end.hash)
            && end.stage.may_precede(self.stage)
    }
}
