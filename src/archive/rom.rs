//! What callers learn about a ROM.

use serde::{Serialize, Serializer};

use super::commit::Outcome;
use super::ledger::{Ledger, SignedLeaf, misdirected};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::key::PublicKey;
use crate::base::time::Timestamp;
use crate::format::leaf::{Committed, Leaf, Provenance, RomLeaf};

/// The hash that AIKernel reports: bare hex for a plan, the embedded hash for a history, and otherwise the digest.
fn rom_hash(id: &RomId, digest: Digest, embedded: Option<Digest>) -> String {
    if id.kind() == RomKind::Plan { digest.to_hex() } else { embedded.unwrap_or(digest).to_string() }
}

/// What the signed ledger says about a ROM.
///
/// It serializes as `id`, `path`, `digest`, `rom_hash`, `size`, `saved_at`, `saved_by`, `signed_by`, `erased` and
/// `trusted`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RomInfo {
    pub(crate) leaf: RomLeaf,
    pub(crate) index: u64,
    pub(crate) leaf_hash: Digest,
    commit: Committed,
    erased: bool,
    trusted: bool,
    /// Whether its content is stored so that any part can be read alone.
    pub(crate) is_chunked: bool,
}

impl RomInfo {
    pub(super) fn new(ledger: &Ledger<'_>, signed: &SignedLeaf) -> Result<Self> {
        let Leaf::Rom(leaf) = &signed.leaf else { return Err(misdirected("a ROM")) };
        Ok(Self {
            leaf: leaf.clone(),
            index: signed.index,
            leaf_hash: signed.hash,
            commit: signed.commit.clone(),
            erased: ledger.is_erased(signed)?,
            trusted: signed.standing.is_ok() && ledger.is_pinned(),
            is_chunked: leaf.states.is_some() && signed.place.extent().is_some_and(|extent| extent.is_chunked()),
        })
    }

    /// The ROM's name.
    pub fn id(&self) -> &RomId {
        &self.leaf.id
    }

    /// The SHA-256 of its bytes.
    pub fn digest(&self) -> Digest {
        self.leaf.digest
    }

    /// The hash that AIKernel reports: bare hex for a plan, the embedded hash for a history, and otherwise the digest.
    pub fn rom_hash(&self) -> String {
        rom_hash(&self.leaf.id, self.leaf.digest, self.leaf.rom_hash)
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.leaf.size
    }

    /// The index of its leaf in the ledger.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// When it was committed, by the writer's clock.
    pub fn saved_at(&self) -> Timestamp {
        self.commit.time
    }

    /// The subject for whom it was saved, or else the name of the key that committed it.
    pub fn saved_by(&self) -> &str {
        self.leaf.by.as_deref().unwrap_or(&self.commit.name)
    }

    /// The name of the key that committed it. [`saved_by`](Self::saved_by) is only that key's word.
    pub fn signed_by(&self) -> &str {
        &self.commit.name
    }

    /// The key that committed it.
    pub fn key(&self) -> PublicKey {
        self.commit.key
    }

    /// The archive that it was imported from.
    pub fn provenance(&self) -> Option<&Provenance> {
        self.leaf.from.as_ref()
    }

    /// Whether its bytes were erased.
    pub fn is_erased(&self) -> bool {
        self.erased
    }

    /// False if nothing [pins](crate::Reader::is_pinned) the archive, or if the key that committed the ROM lacked the
    /// role or is revoked for that stretch. Only listings show a ROM of such a key.
    pub fn is_trusted(&self) -> bool {
        self.trusted
    }

    /// Whether `hash` is its digest or its ROM hash.
    pub(crate) fn has_hash(&self, hash: Digest) -> bool {
        hash == self.leaf.digest || Some(hash) == self.leaf.rom_hash
    }

    pub(crate) fn turns(&self) -> Option<&[u64]> {
        self.leaf.turns.as_deref()
    }
}

impl Serialize for RomInfo {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            id: &'a RomId,
            path: String,
            digest: Digest,
            rom_hash: String,
            size: u64,
            saved_at: Timestamp,
            saved_by: &'a str,
            signed_by: &'a str,
            erased: bool,
            trusted: bool,
        }
        let json = Json {
            id: self.id(),
            path: self.id().path(),
            digest: self.digest(),
            rom_hash: self.rom_hash(),
            size: self.size(),
            saved_at: self.saved_at(),
            saved_by: self.saved_by(),
            signed_by: self.signed_by(),
            erased: self.erased,
            trusted: self.trusted,
        };
        json.serialize(serializer)
    }
}

/// A ROM's bytes, checked against a trusted signature.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rom {
    pub(super) info: RomInfo,
    pub(super) bytes: Vec<u8>,
}

impl Rom {
    /// What the ledger says about it.
    pub fn info(&self) -> &RomInfo {
        &self.info
    }

    /// The bytes, exactly as stored.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Takes the bytes.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// The receipt for a ROM that is durably in the archive.
///
/// It serializes as `id`, `path`, `digest`, `rom_hash`, `size` and `created`, and `mended` if that is true.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Saved {
    id: RomId,
    digest: Digest,
    embedded_hash: Option<Digest>,
    size: u64,
    created: bool,
    mended: bool,
}

impl Saved {
    /// The receipt for a ROM's change.
    pub(super) fn of(outcome: Outcome) -> Result<Self> {
        match outcome {
            Outcome { leaf: Some(Leaf::Rom(leaf)), appended, has_mended, .. } => {
                Ok(Self::new(leaf, appended.is_some()).mending(has_mended))
            }
            _ => Err(Error::internal("a ROM was committed without a leaf")),
        }
    }

    pub(super) fn new(leaf: RomLeaf, created: bool) -> Self {
        Self { id: leaf.id, digest: leaf.digest, embedded_hash: leaf.rom_hash, size: leaf.size, created, mended: false }
    }

    pub(super) fn mending(self, mended: bool) -> Self {
        Self { mended, ..self }
    }

    /// The ROM's name.
    pub fn id(&self) -> &RomId {
        &self.id
    }

    /// The SHA-256 of its bytes.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The hash that AIKernel reports, as in [`RomInfo::rom_hash`].
    pub fn rom_hash(&self) -> String {
        rom_hash(&self.id, self.digest, self.embedded_hash)
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// False if the archive already held these bytes under this name, so that the ledger did not change.
    pub fn created(&self) -> bool {
        self.created
    }

    /// Whether the archive had a damaged copy of these bytes, and now has them whole.
    pub fn mended(&self) -> bool {
        self.mended
    }
}

impl Serialize for Saved {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            id: &'a RomId,
            path: String,
            digest: Digest,
            rom_hash: String,
            size: u64,
            created: bool,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            mended: bool,
        }
        let Self { id, digest, size, created, mended, .. } = self;
        let json = Json {
            id,
            path: id.path(),
            digest: *digest,
            rom_hash: self.rom_hash(),
            size: *size,
            created: *created,
            mended: *mended,
        };
        json.serialize(serializer)
    }
}
