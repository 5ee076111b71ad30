//! The proof that a trusted key saved a ROM.

use std::fmt;
use std::str::FromStr;

use super::evidence::{AsOf, Evidence, ProvenLeaf, SignedTree, altered};
use super::wire::{Envelope, not_a_proof};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::key::{PublicKey, VerifierKey};
use crate::base::time::Timestamp;
use crate::base::{limits, text};
use crate::format::leaf::Leaf;
use crate::format::tlog::{self, Checkpoint};

const HEADER: &str = "c2sp.org/tlog-proof@v1";

/// Shows that a ROM is in an archive, and that the key which saved it was allowed to. Checking needs only the archive's
/// verifier key.
///
/// It displays and parses as a [C2SP tlog-proof](https://c2sp.org/tlog-proof). It holds the ROM's name and digest but
/// not its content, so it stays valid after the ROM is erased. Parsing checks no hash or signature.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// let saved = archive.save_material(&"material://docs/policy".parse()?, "Refunds need an approval.")?;
/// let (text, verifier_key) = (archive.prove(saved.id())?.to_string(), archive.verifier_key());
///
/// // Elsewhere, with no archive:
/// let proof = romdb::Proof::from_bytes(text.as_bytes())?;
/// assert_eq!(proof.check(verifier_key, b"Refunds need an approval.")?.saved_by, "root");
/// assert!(proof.check(verifier_key, b"Refunds are free.").is_err());
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Proof(pub(super) Envelope);

/// What a [`Proof`] has shown.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct ProvenRom {
    /// The ROM's name.
    pub id: RomId,
    /// The SHA-256 of its bytes.
    pub digest: Digest,
    /// Its length in bytes.
    pub size: u64,
    /// The index of its leaf in the ledger.
    pub index: u64,
    /// When it was committed, by the writer's clock.
    pub saved_at: Timestamp,
    /// The subject for whom the key says that it saved the ROM. With no subject, the key's name.
    pub saved_by: String,
    /// The key that committed it.
    pub key: PublicKey,
    /// The name that the root gave that key.
    pub key_name: String,
    /// The point in the ledger up to which the proof shows that key to be trusted.
    pub as_of: AsOf,
}

impl Proof {
    /// The proof of the leaf at `index`.
    pub(crate) fn of(tree: &impl SignedTree, index: u64) -> Result<Self> {
        let evidence = Evidence::gather(tree, [index])?;
        Ok(Self(Envelope {
            extra: Some(evidence.to_lines(Some(index)).into_bytes()),
            number: index,
            path: tlog::prove_inclusion(tree, index, evidence.checkpoint.size())?,
            checkpoint: evidence.checkpoint,
        }))
    }

    /// Reads a proof from a file's bytes. It accepts the encodings and line ends that editors and shells write.
    ///
    /// # Errors
    /// *Invalid* if the bytes are not a proof, and *limit* past [`limits::PROOF_BYTES`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        limits::check("the proof", bytes.len(), limits::PROOF_BYTES)?;
        text::decode("the proof", bytes)?.parse()
    }

    /// The checkpoint of the tree that the proof claims to contain the ROM.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.0.checkpoint
    }

    /// Checks that `bytes` are a ROM of the archive that `trust` names.
    ///
    /// # Errors
    /// *Corrupt* if the proof was altered or is for other bytes. *Untrusted* if it is from another archive, or a
    /// signer lacked the role or is revoked.
    pub fn check(&self, trust: &VerifierKey, bytes: &[u8]) -> Result<ProvenRom> {
        self.check_leaf(trust)?.require_content(Digest::of(bytes), bytes.len() as u64)
    }

    /// Checks the proof as [`check`](Self::check) does, but without the ROM's content. The result shows which digest
    /// was saved under which name.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// let saved = archive.save_material(&id, "No refunds.")?;
    /// archive.erase([&id], &romdb::EraseOptions::new("asked to"))?;
    /// assert_eq!(archive.prove(&id)?.check_leaf(archive.verifier_key())?.digest, saved.digest());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `check`.
    pub fn check_leaf(&self, trust: &VerifierKey) -> Result<ProvenRom> {
        let (ProvenLeaf { index, leaf, commit, .. }, as_of) = self.proven_leaf(trust)?;
        let Leaf::Rom(rom) = leaf else { return Err(altered(format_args!("leaf {index} is not a ROM"))) };
        Ok(ProvenRom {
            id: rom.id,
            digest: rom.digest,
            size: rom.size,
            index,
            saved_at: commit.time,
            saved_by: rom.by.unwrap_or_else(|| commit.name.clone()),
            key: commit.key,
            key_name: commit.name,
            as_of,
        })
    }

    /// Checks the proof, whatever kind of leaf it is about.
    pub(super) fn proven_leaf(&self, trust: &VerifierKey) -> Result<(ProvenLeaf, AsOf)> {
        let Envelope { extra, number: index, path, checkpoint } = &self.0;
        let extra = extra.as_deref().ok_or_else(|| altered("it has no `extra` line"))?;
        let evidence = Evidence::from_lines(extra, checkpoint.clone())?;
        // Other tools read the first line of `extra` as the proved leaf. It must be the leaf that is reported here.
        if evidence.to_lines(Some(*index)).as_bytes() != extra {
            return Err(altered(format_args!("its `extra` is not laid out as that of leaf {index}")));
        }
        let proven = evidence.check(trust)?;
        let leaf = proven.leaf(*index).ok_or_else(|| altered(format_args!("it does not show leaf {index}")))?;
        tlog::check_inclusion(path, leaf.hash, *index, checkpoint.size(), checkpoint.root()).map_err(altered)?;
        Ok((leaf.clone(), proven.as_of))
    }
}

impl ProvenRom {
    /// Fails unless `file` is this ROM. Any ROM but a material is text, so such a file is decoded first.
    pub(crate) fn require_file(self, file: &[u8]) -> Result<Self> {
        let text = if self.id.kind() == RomKind::Material { None } else { text::decode("the file", file).ok() };
        let bytes = text.as_deref().map_or(file, str::as_bytes);
        self.require_content(Digest::of(bytes), bytes.len() as u64)
    }

    /// Fails unless this ROM has `size` bytes, with `digest`.
    pub(crate) fn require_content(self, digest: Digest, size: u64) -> Result<Self> {
        if (digest, size) == (self.digest, self.size) {
            return Ok(self);
        }
        let Self { id, digest: proved, size: proved_size, .. } = self;
        let message = format!("these {size} bytes, {digest}, are not {id}, which has {proved_size} and is {proved}");
        Err(Error::corrupt(message).with_cause(ErrorCause::OtherBytes))
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER}")?;
        self.0.write(f, "index")
    }
}

impl FromStr for Proof {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim_start().split_once('\n') {
            Some((header, rest)) if header.trim_end() == HEADER => Envelope::parse(rest, "index").map(Self),
            _ => Err(not_a_proof(format_args!("its first line is not `{HEADER}`"))),
        }
    }
}

text::as_string!(Proof);
