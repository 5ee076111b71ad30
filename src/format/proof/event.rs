//! The proof that a trusted key appended one event to a stream.

use std::fmt;
use std::str::FromStr;

use super::evidence::{AsOf, ProvenLeaf, SignedTree, altered};
use super::rom::Proof;
use super::wire::not_a_proof;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::key::{PublicKey, VerifierKey};
use crate::base::stream_id::StreamId;
use crate::base::text;
use crate::base::time::Timestamp;
use crate::format::leaf::{Leaf, SALT_BYTES};
use crate::format::tlog::Checkpoint;

/// The last line of the proof's `extra` is the salt in hex, between these.
const BEFORE_SALT: &[u8] = br#"{"salt":""#;
const AFTER_SALT: &[u8] = b"\"}\n";

/// Shows that some bytes are one event of a stream, and shows nothing of any other event. Checking needs only the
/// archive's verifier key.
///
/// It is written as a [`Proof`] is, with the event's salt added. Whoever has it can therefore test guesses of that one
/// event, also after an erasure. Parsing checks no hash or signature.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// let stream = "stream://support/ticket-17".parse()?;
/// archive.append_all(&stream, ["May I have a refund?", "Refund approved."])?;
/// let text = archive.prove_event(&stream, 1)?.to_string();
///
/// // Elsewhere, with no archive:
/// let proof = romdb::EventProof::from_bytes(text.as_bytes())?;
/// assert_eq!(proof.check(archive.verifier_key(), b"Refund approved.")?.seq, 1);
/// assert!(proof.check(archive.verifier_key(), b"Refund denied.").is_err());
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct EventProof {
    leaf: Proof,
    salt: [u8; SALT_BYTES],
}

/// What an [`EventProof`] has shown.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct ProvenEvent {
    /// The stream.
    pub stream: StreamId,
    /// The event's number in it.
    pub seq: u64,
    /// Its length in bytes.
    pub size: u64,
    /// The index of its leaf in the ledger.
    pub index: u64,
    /// When it was committed, by the writer's clock.
    pub saved_at: Timestamp,
    /// The subject for whom the key says that it appended the event. With no subject, the key's name.
    pub saved_by: String,
    /// The key that committed it.
    pub key: PublicKey,
    /// The name that the root gave that key.
    pub key_name: String,
    /// The point in the ledger up to which the proof shows that key to be trusted.
    pub as_of: AsOf,
}

impl EventProof {
    /// The proof of the event whose leaf is at `index`, and which has this salt.
    pub(crate) fn of(tree: &impl SignedTree, index: u64, salt: [u8; SALT_BYTES]) -> Result<Self> {
        Ok(Self { leaf: Proof::of(tree, index)?, salt })
    }

    /// Reads a proof from a file's bytes, as [`Proof::from_bytes`] does.
    ///
    /// # Errors
    /// As `Proof::from_bytes`, and *invalid* if the proof is not of an event.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::with_salt_taken_from(Proof::from_bytes(bytes)?)
    }

    /// Whether `text` is the proof of an event, and so is no other kind of proof.
    pub(super) fn recognizes(text: &str) -> bool {
        text.parse::<Self>().is_ok()
    }

    /// The checkpoint of the tree that the proof claims to contain the event.
    pub fn checkpoint(&self) -> &Checkpoint {
        self.leaf.checkpoint()
    }

    /// Checks that `bytes` are exactly an event of the archive that `trust` names.
    ///
    /// # Errors
    /// *Corrupt* if the proof was altered or is for other bytes. *Untrusted* if it is from another archive, or a
    /// signer lacked the role or is revoked.
    pub fn check(&self, trust: &VerifierKey, bytes: &[u8]) -> Result<ProvenEvent> {
        let (ProvenLeaf { index, leaf, commit, .. }, as_of) = self.leaf.proven_leaf(trust)?;
        let Leaf::Event(event) = leaf else { return Err(altered(format_args!("leaf {index} is not an event"))) };
        let (stream, seq, size) = (event.stream, event.seq, event.size);
        if (Digest::of_parts(&[bytes, &self.salt]), bytes.len() as u64) != (event.digest, size) {
            let message = format!("these {} bytes are not event {seq} of {stream}, which has {size}", bytes.len());
            return Err(Error::corrupt(message).with_cause(ErrorCause::OtherBytes));
        }
        let (saved_at, saved_by) = (commit.time, event.by.unwrap_or_else(|| commit.name.clone()));
        Ok(ProvenEvent { stream, seq, size, index, saved_at, saved_by, key: commit.key, key_name: commit.name, as_of })
    }

    fn with_salt_taken_from(mut leaf: Proof) -> Result<Self> {
        let take = |extra: &mut Vec<u8>| {
            let (rest, hex) = extra.strip_suffix(AFTER_SALT)?.split_last_chunk::<{ 2 * SALT_BYTES }>()?;
            let salt = const_hex::decode_to_array(hex).ok().filter(|salt| const_hex::encode(salt).as_bytes() == hex)?;
            extra.truncate(rest.strip_suffix(BEFORE_SALT)?.len());
            Some(salt)
        };
        let salt = leaf.0.extra.as_mut().and_then(take).ok_or_else(|| not_a_proof("it has no salt of an event"))?;
        Ok(Self { leaf, salt })
    }
}

impl fmt::Display for EventProof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut whole, salt) = (self.leaf.clone(), const_hex::encode(self.salt));
        whole.0.extra.get_or_insert_default().extend([BEFORE_SALT, salt.as_bytes(), AFTER_SALT].concat());
        whole.fmt(f)
    }
}

impl FromStr for EventProof {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::with_salt_taken_from(text.parse()?)
    }
}

text::as_string!(EventProof);
