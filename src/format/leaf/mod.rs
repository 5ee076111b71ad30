//! Ledger leaves: one line of canonical JSON for every change to an archive.
//!
//! The *ledger* is the list of all of an archive's leaves, and only grows. A *commit* is some leaves that were added
//! together, followed by a `commit` leaf that names the key which signed them. A leaf holds the digest of its content
//! and never the content, so content can be erased without changing the ledger.
//!
//! A leaf's exact bytes are hashed into the Merkle tree, so its encoding never changes. `docs/format.md` defines it.

mod erasure;
mod event;
mod plain;
mod retention;
mod signed;
mod wire;

pub(crate) use erasure::{EraseLeaf, Erasure, Erasures};
pub use event::EventRange;
pub(crate) use event::{EventLeaf, OriginalLeaf, PlainEvent, SALT_BYTES};
pub(crate) use plain::PlainRom;
pub use retention::HoldTarget;
pub(crate) use retention::{HoldLeaf, LabelLeaf};
pub(crate) use signed::{ChainEnd, Committed, Segment};

use serde::{Deserialize, Serialize};

use crate::base::digest::Digest;
use crate::base::id::{RomId, RunId};
use crate::base::key::PublicKey;
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;

/// One entry of the ledger.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Leaf {
    Archive(ArchiveLeaf),
    Rom(RomLeaf),
    Run(RunLeaf),
    Event(EventLeaf),
    Original(OriginalLeaf),
    Label(LabelLeaf),
    Hold(HoldLeaf),
    /// Ends the holds that its target has.
    Release(HoldLeaf),
    /// Every key that the root has ever trusted.
    Keys(Vec<TrustedKey>),
    Erase(EraseLeaf),
    Commit(CommitLeaf),
}

/// An archive's first leaf, which names the archive and its root key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ArchiveLeaf {
    pub(crate) origin: String,
    pub(crate) root: PublicKey,
    /// Random bytes. They give different call ids to two archives that share an origin and a root key.
    pub(crate) nonce: Digest,
}

/// Gives a ROM's name to some content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RomLeaf {
    pub(crate) id: RomId,
    pub(crate) digest: Digest,
    pub(crate) size: u64,
    /// For a large ROM: the hash of its chunks' states, as [`chunks`](crate::format::chunks) defines it.
    pub(crate) states: Option<Digest>,
    /// For a history: AIKernel's canonical hash, which the history's front matter holds.
    pub(crate) rom_hash: Option<Digest>,
    /// For a history: the boundaries of its turns.
    pub(crate) turns: Option<Vec<u64>>,
    /// For a dump: the run that it was made from.
    pub(crate) run: Option<RunId>,
    /// The index of an earlier, distrusted leaf with the same id and digest. This leaf takes the name over from it.
    pub(crate) endorses: Option<u64>,
    pub(crate) from: Option<Provenance>,
    /// The subject for whom the signing key says that it acted.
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

/// The leaf of one *segment*: the records that one commit added to a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RunLeaf {
    pub(crate) run: RunId,
    /// The segment's number in its run, from 0.
    pub(crate) seq: u64,
    pub(crate) digest: Digest,
    pub(crate) size: u64,
    /// The run's status after this segment.
    pub(crate) stage: StatusKind,
    /// The previous segment's leaf hash.
    pub(crate) prev: Option<Digest>,
    /// In the first segment: the plan that runs.
    pub(crate) plan: Option<RomId>,
    /// In the first segment: the digests of the plans and materials that the run is fixed to, its own plan first.
    pub(crate) uses: Vec<Digest>,
    /// In a decision's segment: the key that signed the decision. Another key may have committed the segment.
    pub(crate) decider: Option<PublicKey>,
    /// The subject for whom the signing key says that it acted.
    pub(crate) by: Option<String>,
}

/// What a key other than the root may do. The root key has every role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Save ROMs, append to streams, add labels and run plans.
    Write,
    /// Decide gates.
    Approve,
    /// Erase whatever no hold and no least age keeps.
    Erase,
}

/// A key that the root has trusted. Its name and roles never change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TrustedKey {
    /// The index of the ledger leaf that added the key.
    pub added: u64,
    /// The key.
    pub key: PublicKey,
    /// The name under which its work is listed.
    pub name: String,
    /// If the key is revoked, the ledger index from which it is distrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revoked: Option<u64>,
    /// What the key may do.
    pub roles: Vec<Role>,
    /// Roles that only a later romdb knows. They grant nothing, and are kept when the list is written again.
    #[serde(skip)]
    pub(crate) later_roles: Vec<String>,
}

/// The last leaf of a commit. `key` signs the checkpoint of the tree that ends with this leaf.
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
            Self::Event(_) => "event",
            Self::Original(_) => "original",
            Self::Label(_) => "label",
            Self::Hold(_) => "hold",
            Self::Release(_) => "release",
            Self::Keys(_) => "keys",
            Self::Erase(_) => "erase",
            Self::Commit(_) => "commit",
        }
    }

    /// The digest and size of the bytes that the leaf stands for. An event's salt is part of those.
    pub(crate) fn content(&self) -> Option<(Digest, u64)> {
        match self {
            Self::Rom(RomLeaf { digest, size, .. }) | Self::Run(RunLeaf { digest, size, .. }) => Some((*digest, *size)),
            Self::Event(event) => Some((event.digest, event.size.saturating_add(SALT_BYTES as u64))),
            _ => None,
        }
    }

    /// The hash of the states of a large ROM's chunks.
    pub(crate) fn states(&self) -> Option<Digest> {
        if let Self::Rom(rom) = self { rom.states } else { None }
    }

    /// The erasure that would remove the leaf's [`content`](Self::content).
    pub(crate) fn erased_by(&self) -> Option<Erasure> {
        match self {
            Self::Rom(rom) => Some(Erasure::Content(rom.digest)),
            Self::Run(run) => Some(Erasure::Run(run.run.clone())),
            Self::Event(event) => Some(Erasure::Events(EventRange::of_one(&event.stream, event.seq))),
            _ => None,
        }
    }

    /// The id of the ROM, run or stream whose content the leaf stands for.
    pub(crate) fn content_id(&self) -> Option<&str> {
        match self {
            Self::Rom(rom) => Some(rom.id.as_str()),
            Self::Run(run) => Some(run.run.as_str()),
            Self::Event(event) => Some(event.stream.as_str()),
            _ => None,
        }
    }

    /// What a message calls the leaf's content.
    pub(crate) fn content_name(&self) -> Option<String> {
        match self {
            Self::Event(event) => Some(EventRange::of_one(&event.stream, event.seq).to_string()),
            _ => self.content_id().map(str::to_owned),
        }
    }
}
