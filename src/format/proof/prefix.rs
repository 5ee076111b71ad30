//! The proof that trusted keys saved many ROMs under one prefix.
//!
//! The prefix is no part of what was signed. It only says from where the paths count: each path is the rest of a signed
//! id, so a proof with another prefix either fails or gives the same ids their true paths under that prefix.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::evidence::{AsOf, Evidence, ProvenLeaf, SignedTree, altered};
use super::wire::not_a_proof;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::RomId;
use crate::base::key::VerifierKey;
use crate::base::prefix::RomPrefix;
use crate::base::time::Timestamp;
use crate::base::{limits, text};
use crate::format::leaf::{Erasure, Leaf, RomLeaf};
use crate::format::tlog::Checkpoint;

const HEADER: &str = "romdb/prefix-proof@v1";

/// Shows that some ROMs under one prefix are in an archive, and that the keys which saved them were allowed to.
/// Checking needs only the archive's verifier key.
///
/// It cannot show that the archive has no other ROM under the prefix. [`Reader::prove_prefix`] puts in all of them, but
/// anyone who can read the archive can make a valid proof of fewer.
///
/// It holds names and digests, and no content. For a ROM that was erased, it also holds the root key's order to erase
/// it, with the reason. Parsing checks no hash or signature.
///
/// ```
/// # let scratch = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(scratch.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// # let folder = scratch.path().join("policies");
/// # std::fs::create_dir(&folder).unwrap();
/// # std::fs::write(folder.join("refunds.txt"), "Refunds need an approval.").unwrap();
/// let prefix: romdb::RomPrefix = "material://docs/2026/".parse()?;
/// archive.save_material(&prefix.join("refunds.txt")?, "Refunds need an approval.")?;
/// let (text, verifier_key) = (archive.prove_prefix(&prefix)?.to_string(), archive.verifier_key());
///
/// // Elsewhere, with no archive:
/// let proof = romdb::PrefixProof::from_bytes(text.as_bytes())?;
/// let proven = proof.check_leaves(verifier_key)?;
/// assert_eq!((&proven.prefix, proven.files[0].path.as_str()), (&prefix, "refunds.txt"));
/// proven.compare_folder(&folder)?.into_result()?;
/// # Ok::<(), romdb::Error>(())
/// ```
///
/// [`Reader::prove_prefix`]: crate::Reader::prove_prefix
#[derive(Clone, PartialEq, Eq)]
pub struct PrefixProof {
    prefix: RomPrefix,
    evidence: Evidence,
}

/// What a [`PrefixProof`] has shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ProvenPrefix {
    /// The prefix that the paths count from. Compare it with the one that you asked for: a valid proof may be about any.
    pub prefix: RomPrefix,
    /// The ROMs, in the byte order of their paths. There is at least one.
    pub files: Vec<ProvenFile>,
    /// The point in the ledger up to which the proof shows their signers to be trusted.
    pub as_of: AsOf,
}

/// One ROM of a [`ProvenPrefix`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ProvenFile {
    /// Where its file is in a folder that stands for the prefix.
    pub path: String,
    /// The ROM's name.
    pub id: RomId,
    /// The SHA-256 of its bytes.
    pub digest: Digest,
    /// Its length in bytes.
    pub size: u64,
    /// When it was committed, by the writer's clock.
    pub saved_at: Timestamp,
    /// The subject for whom the key says that it saved the ROM. With no subject, the key's name.
    pub saved_by: String,
    /// The name of the key that committed it.
    pub signed_by: String,
    /// Whether the proof shows that it was erased.
    pub erased: bool,
}

impl PrefixProof {
    /// The proof of the leaves at `indexes`, which are ROMs under `prefix` and the erasures of some of those.
    pub(crate) fn of(
        tree: &impl SignedTree,
        prefix: &RomPrefix,
        indexes: impl IntoIterator<Item = u64>,
    ) -> Result<Self> {
        Ok(Self { prefix: prefix.clone(), evidence: Evidence::gather(tree, indexes)? })
    }

    /// The erasures, either of which shows that `rom` is erased.
    pub(crate) fn erasures_of(rom: &RomLeaf) -> [Erasure; 2] {
        [Erasure::Name(rom.id.clone()), Erasure::Content(rom.digest)]
    }

    /// Reads a proof from a file's bytes. It accepts the encodings and line ends that editors and shells write.
    ///
    /// # Errors
    /// *Invalid* if the bytes are not a proof of a prefix, *corrupt* if its lines do not fit together, and *limit* past
    /// [`limits::PROOF_BYTES`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        limits::check("the proof", bytes.len(), limits::PROOF_BYTES)?;
        text::decode("the proof", bytes)?.parse()
    }

    /// Whether `text` begins as the proof of a prefix does, and so is no other kind of proof.
    pub(super) fn recognizes(text: &str) -> bool {
        text.trim_start().starts_with(HEADER)
    }

    /// The checkpoint of the tree that the proof claims to contain the ROMs.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.evidence.checkpoint
    }

    /// Checks which digests were saved under which names, in the archive that `trust` names. It needs no content:
    /// [`ProvenPrefix::compare_folder`] goes on to check that.
    ///
    /// # Errors
    /// *Corrupt* if the proof was altered. *Untrusted* if it is from another archive, or a signer lacked the role or is
    /// revoked.
    pub fn check_leaves(&self, trust: &VerifierKey) -> Result<ProvenPrefix> {
        let proven = self.evidence.check(trust)?;
        let erasures: HashSet<_> = (proven.leaves.iter())
            .filter_map(|shown| if let Leaf::Erase(erase) = &shown.leaf { Some(&erase.target) } else { None })
            .collect();
        let mut files = Vec::new();
        for ProvenLeaf { leaf, commit, .. } in &proven.leaves {
            let Leaf::Rom(rom) = leaf else { continue };
            let outside = || altered(format_args!("it shows {}, which is not under {}", rom.id, self.prefix));
            files.push(ProvenFile {
                path: self.prefix.file_path(&rom.id).ok_or_else(outside)?,
                id: rom.id.clone(),
                digest: rom.digest,
                size: rom.size,
                saved_at: commit.time,
                saved_by: rom.by.as_ref().unwrap_or(&commit.name).clone(),
                signed_by: commit.name.clone(),
                erased: Self::erasures_of(rom).iter().any(|erasure| erasures.contains(erasure)),
            });
        }
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        if let Some([twice, _]) = files.array_windows().find(|[a, b]| a.path == b.path) {
            return Err(altered(format_args!("it shows {} twice", twice.id)));
        }
        if files.is_empty() {
            return Err(altered("it shows no ROM"));
        }
        Ok(ProvenPrefix { prefix: self.prefix.clone(), files, as_of: proven.as_of })
    }
}

impl fmt::Display for PrefixProof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (prefix, evidence) = (serde_json::Value::from(self.prefix.as_str()), &self.evidence);
        write!(f, "{HEADER}\nprefix {prefix}\n{}\n{}", evidence.to_lines(None), evidence.checkpoint)
    }
}

impl FromStr for PrefixProof {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut rest = text.trim_start();
        let mut lines = std::iter::from_fn(|| {
            let (line, after) = rest.split_once('\n')?;
            rest = after;
            Some(line.trim())
        });
        if lines.next() != Some(HEADER) {
            return Err(not_a_proof(format_args!("its first line is not `{HEADER}`")));
        }
        let prefix = lines.next().and_then(|line| serde_json::from_str(line.strip_prefix("prefix ")?).ok());
        let prefix = prefix.ok_or_else(|| not_a_proof("its second line is not `prefix \"PREFIX/\"`"))?;
        let evidence: String = lines.take_while(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect();
        let checkpoint = rest.parse().map_err(|error: Error| not_a_proof(format_args!("its end is {error}")))?;
        Ok(Self { prefix, evidence: Evidence::from_lines(evidence.as_bytes(), checkpoint)? })
    }
}

text::as_string!(PrefixProof);
