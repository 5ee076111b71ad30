//! The proof that an archive has only grown since a checkpoint.

use std::fmt;
use std::str::FromStr;

use super::evidence::{AsOf, Evidence, SignedTree, altered, require_origin};
use super::wire::Envelope;
use crate::base::error::{Error, Result};
use crate::base::key::VerifierKey;
use crate::base::{limits, text};
use crate::format::tlog::{self, Checkpoint};
use crate::format::trust::{Keyring, ROOT_NAME};

/// Shows that a newer checkpoint covers every leaf of an older checkpoint, unchanged.
///
/// It displays and parses as the body of a C2SP tlog-witness request: `old SIZE`, the hashes, and the newer checkpoint.
/// If the root key has trusted other keys, an `extra` line comes first and links those keys to the root key. Parsing
/// checks no hash or signature.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// let kept = archive.checkpoint()?;
/// archive.save_material(&"material://docs/policy".parse()?, "Refunds need an approval.")?;
/// let (text, verifier_key) = (archive.prove_since(&kept)?.to_string(), archive.verifier_key());
///
/// // Elsewhere, with no archive:
/// let proof = romdb::ConsistencyProof::from_bytes(text.as_bytes())?;
/// assert!(proof.check(verifier_key, &kept)?.checkpoint.size() > kept.size());
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct ConsistencyProof(Envelope);

impl ConsistencyProof {
    /// The proof that `tree` extends `old`.
    pub(crate) fn of(tree: &impl SignedTree, old: &Checkpoint) -> Result<Self> {
        let new = tree.checkpoint();
        require_no_shorter(old, new.size())?;
        let path = tlog::prove_consistency(tree, old.size(), new.size())?;
        // Refuse a fork before gathering evidence. The evidence needs the commit that ends where `old` ends, and a
        // forked ledger may have no such commit.
        tlog::check_consistency(&path, (old.size(), old.root()), (new.size(), new.root()))?;
        let extra = match tree.keys_at() {
            Some(_) => Some(Evidence::gather(tree, old.size().checked_sub(1))?.to_lines(None).into_bytes()),
            None => None,
        };
        Ok(Self(Envelope { extra, number: old.size(), path, checkpoint: new }))
    }

    /// Reads a proof from a file's bytes. It accepts the encodings and line ends that editors and shells write.
    ///
    /// # Errors
    /// *Invalid* if the bytes are not a consistency proof, and *limit* past [`limits::PROOF_BYTES`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        limits::check("the proof", bytes.len(), limits::PROOF_BYTES)?;
        text::decode("the proof", bytes)?.parse()
    }

    /// Whether `text` begins as a consistency proof does, and so is not a [`Proof`](crate::Proof) of a ROM.
    pub(super) fn recognizes(text: &str) -> bool {
        ["old ", "extra "].iter().any(|start| text.trim_start().starts_with(start))
    }

    /// The newer checkpoint.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.0.checkpoint
    }

    /// Checks that the newer checkpoint is signed for the archive that `trust` names, and that it extends `old`.
    /// The newer checkpoint's signer is refused if a leaf under `old` revoked that key.
    ///
    /// # Errors
    /// *Diverged* if it does not extend `old`, *corrupt* if the proof was altered or is for another checkpoint, and
    /// *untrusted* unless the archive's keys signed both.
    pub fn check(&self, trust: &VerifierKey, old: &Checkpoint) -> Result<AsOf> {
        let Envelope { number: old_size, path, checkpoint: new, .. } = &self.0;
        let (keyring, as_of) = self.check_signer(trust)?;
        require_origin(old, trust)?;
        if old.size() != *old_size {
            return Err(altered(format_args!(
                "it starts from {old_size} leaves, and the checkpoint has {}",
                old.size()
            )));
        }
        require_no_shorter(old, new.size())?;
        tlog::check_consistency(path, (old.size(), old.root()), (new.size(), new.root()))?;
        // A revoked key may have signed `old`, because the newer checkpoint's signer vouches for the same leaves.
        if !keyring.public_keys().any(|key| old.signature_by(&key).is_some()) {
            return Err(Error::untrusted("the older checkpoint is not validly signed by any of the archive's keys"));
        }
        old.require_no_bad_signature(keyring.public_keys()).map(|()| as_of)
    }

    /// Checks the newer checkpoint's signature, and returns the archive's keys as the proof shows them.
    fn check_signer(&self, trust: &VerifierKey) -> Result<(Keyring, AsOf)> {
        let (checkpoint, key) = (self.0.checkpoint.clone(), trust.public_key());
        if let Some(extra) = &self.0.extra {
            let proven = Evidence::from_lines(extra, checkpoint)?.check_since(trust, Some(self.0.number))?;
            return Ok((proven.keyring, proven.as_of));
        }
        require_origin(&checkpoint, trust)?;
        if checkpoint.signature_by(&key).is_none() {
            return Err(Error::untrusted(format!("the proof's checkpoint is not validly signed by {trust}")));
        }
        let keyring = Keyring::new(key, Vec::new());
        let signed_by = ROOT_NAME.to_owned();
        Ok((keyring, AsOf { root_signed_size: checkpoint.size(), checkpoint, key, signed_by }))
    }
}

fn require_no_shorter(old: &Checkpoint, size: u64) -> Result<()> {
    if old.size() <= size {
        return Ok(());
    }
    Err(Error::diverged(format!("the ledger has {size} leaves, so it is older than the checkpoint of {}", old.size())))
}

impl fmt::Display for ConsistencyProof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.write(f, "old")
    }
}

impl FromStr for ConsistencyProof {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Envelope::parse(text, "old").map(Self)
    }
}

text::as_string!(ConsistencyProof);
