//! Ledger leaves: one line of canonical JSON for every change to an archive.

mod signed;
mod wire;

pub(crate) use signed::{ChainEnd, Committed, Segment};

use serde::{Deserialize, Serialize};

use crate::base::digest::Digest;
use crate::base::id::{RomId, RunId};
use crate::base::key::PublicKey;
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;
use crate::format::history::Bar;

/// One entry of the ledger.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Leaf {
    Archive(ArchiveLeaf),
    Rom(RomLeaf),
    Run(RunLeaf),
    /// Every key that the root has ever trusted.
    Keys(Vec<TrustedKey>),
    Erase(EraseLeaf),
    Commit(CommitLeaf),
}

/// The first leaf.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ArchiveLeaf {
    pub(crate) origin: String,
    pub(crate) root: PublicKey,
    /// Tells apart archives that share an origin and a root key, so that their call ids differ.
    pub(crate) nonce: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RomLeaf {
    pub(crate) id: RomId,
    pub(crate) digest: Digest,
    pub(crate) size: u64,
    /// A history's embedded canonical hash.
    pub(crate) rom_hash: Option<Digest>,
    /// A history's turn boundaries.
    pub(crate) turns: Option<Vec<u64>>,
    /// The run that a dump freezes.
    pub(crate) run: Option<RunId>,
    /// The earlier, distrusted leaf with this id and digest that this one takes over from.
    pub(crate) endorses: Option<u64>,
    pub(crate) from: Option<Provenance>,
    pub(crate) by: Option<String>,
}

/// Where an imported ROM came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Provenance {
    /// The other archive's verifier key.
    pub archive: String,
    /// The index of the ROM's leaf there.
    pub index: u64,
    /// The hash of that leaf.
    pub leaf: Digest,
}

/// One segment of a run's records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RunLeaf {
    pub(crate) run: RunId,
    pub(crate) seq: u64,
    pub(crate) digest: Digest,
    pub(crate) size: u64,
    pub(crate) stage: StatusKind,
    /// The previous segment's leaf hash.
    pub(crate) prev: Option<Digest>,
    /// In the first segment: the plan that runs.
    pub(crate) plan: Option<RomId>,
    /// In the first segment: the plans and materials that the run pins.
    pub(crate) uses: Vec<Digest>,
    /// In a decision's segment: the key that signed the decision, which need not be the one that committed it.
    pub(crate) decider: Option<PublicKey>,
    pub(crate) by: Option<String>,
}

/// What a key other than the root may do. The root key has every role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Save ROMs and run plans.
    Write,
    /// Decide gates.
    Approve,
}

/// A key that the root has trusted. Its name and roles never change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TrustedKey {
    /// The index of the ledger leaf that added it.
    pub added: u64,
    /// The key.
    pub key: PublicKey,
    /// The name under which its work is listed.
    pub name: String,
    /// The ledger index from which it is distrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revoked: Option<u64>,
    /// What it may do.
    pub roles: Vec<Role>,
    /// Roles that only a later romdb knows. They grant nothing, and are kept when the list is written again.
    #[serde(skip)]
    pub(crate) later_roles: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct EraseLeaf {
    pub(crate) target: Erasure,
    pub(crate) reason: String,
    /// With a history's bytes, what leads to its other versions. With a bar, the history that it was made from.
    pub(crate) conversation: Option<String>,
    pub(crate) by: Option<String>,
}

/// What an `erase` leaf removes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Erasure {
    /// These bytes, under every name.
    Content(Digest),
    /// Every segment of this run.
    Run(RunId),
    /// Every later history that this bar keeps out.
    Series(Bar),
}

/// The last leaf of a commit. Its writer signs the checkpoint of the tree that ends here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CommitLeaf {
    /// The index of the commit's first leaf.
    pub(crate) first: u64,
    pub(crate) time: Timestamp,
    pub(crate) key: PublicKey,
    /// The index of the newest `keys` leaf.
    pub(crate) keys_at: Option<u64>,
}

impl Leaf {
    /// The leaf's `kind` member.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Archive(_) => "archive",
            Self::Rom(_) => "rom",
            Self::Run(_) => "run",
            Self::Keys(_) => "keys",
            Self::Erase(_) => "erase",
            Self::Commit(_) => "commit",
        }
    }

    /// The digest and size of the bytes that the leaf stands for.
    pub(crate) fn content(&self) -> Option<(Digest, u64)> {
        match self {
            Self::Rom(RomLeaf { digest, size, .. }) | Self::Run(RunLeaf { digest, size, .. }) => Some((*digest, *size)),
            _ => None,
        }
    }

    /// The erasure that would remove those bytes.
    pub(crate) fn erased_by(&self) -> Option<Erasure> {
        match self {
            Self::Rom(rom) => Some(Erasure::Content(rom.digest)),
            Self::Run(run) => Some(Erasure::Run(run.run.clone())),
            _ => None,
        }
    }

    /// The id of the ROM or run that the leaf is about.
    pub(crate) fn subject(&self) -> Option<&str> {
        match self {
            Self::Rom(rom) => Some(rom.id.as_str()),
            Self::Run(run) => Some(run.run.as_str()),
            _ => None,
        }
    }
}
