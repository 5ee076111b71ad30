//! C2SP checkpoints: a tree's size and root in a signed note.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::key::{PublicKey, key_id};
use crate::{limits, text};

/// An Ed25519 signature.
pub(crate) type Signature = [u8; 64];

/// The three lines that a writer signs.
pub(crate) fn signed_text(origin: &str, size: u64, root: &Digest) -> String {
    format!("{origin}\n{size}\n{}\n", BASE64_STANDARD.encode(root.as_bytes()))
}

/// A signed statement of what an archive's ledger held at one moment.
///
/// Keep one outside the archive: only against it can a later verification tell that the file was not replaced by an
/// older one. It displays and parses as a C2SP checkpoint. Parsing checks no signature.
#[derive(Clone, PartialEq, Eq)]
pub struct Checkpoint {
    origin: String,
    size: u64,
    root: Digest,
    /// Each signature line's key name, and its key id followed by the signature.
    signatures: Vec<(String, Vec<u8>)>,
}

impl Checkpoint {
    pub(crate) fn new(origin: &str, size: u64, root: Digest, key: &PublicKey, signature: &Signature) -> Self {
        let line = (origin.to_owned(), [&key_id(origin, key)[..], signature].concat());
        Self { origin: origin.to_owned(), size, root, signatures: vec![line] }
    }

    /// Reads a checkpoint from a file's bytes, however an editor or a shell saved them.
    ///
    /// # Errors
    /// *Invalid* if they are not a checkpoint.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        limits::check("the checkpoint", bytes.len(), limits::NOTE_BYTES)?;
        text::decode("the checkpoint", bytes)?.parse()
    }

    /// The archive's name.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// How many leaves the ledger had.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The root of the Merkle tree over those leaves.
    pub fn root(&self) -> Digest {
        self.root
    }

    /// The valid signature that `key` made under the origin's name. Other keys' signatures are ignored.
    pub(crate) fn signature_by(&self, key: &PublicKey) -> Option<Signature> {
        let (id, text) = (key_id(&self.origin, key), signed_text(&self.origin, self.size, &self.root));
        let ours = self.signatures.iter().filter(|(name, _)| *name == self.origin);
        ours.filter_map(|(_, bytes)| bytes.strip_prefix(&id)?.try_into().ok())
            .find(|signature| key.verifies(text.as_bytes(), signature))
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", signed_text(&self.origin, self.size, &self.root))?;
        self.signatures.iter().try_for_each(|(name, bytes)| writeln!(f, "— {name} {}", BASE64_STANDARD.encode(bytes)))
    }
}

impl FromStr for Checkpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |why: &str| {
            Error::invalid(format!("not a checkpoint: {why}"))
                .with_help("`romdb checkpoint` prints an archive's newest")
        };
        let mut lines = text.trim().lines().map(str::trim);
        let [Some(origin), Some(size), Some(root), Some("")] = std::array::from_fn(|_| lines.next()) else {
            return Err(invalid("it does not begin with an origin, a size, a root and an empty line"));
        };
        let size = size.parse::<u64>().ok().filter(|number| number.to_string() == size);
        let root = BASE64_STANDARD.decode(root).ok().and_then(|bytes| bytes.try_into().ok());
        let signatures = lines.map(|line| {
            let (name, encoded) = line.strip_prefix("— ")?.split_once(' ')?;
            Some((name.to_owned(), BASE64_STANDARD.decode(encoded).ok().filter(|bytes| bytes.len() > 4)?))
        });
        Ok(Self {
            origin: origin.to_owned(),
            size: size.ok_or_else(|| invalid("its second line is not a tree size"))?,
            root: Digest::from_bytes(root.ok_or_else(|| invalid("its third line is not a SHA-256 hash in base64"))?),
            signatures: signatures
                .collect::<Option<_>>()
                .ok_or_else(|| invalid("a signature line is not of the form `— NAME BASE64`"))?,
        })
    }
}

text::as_string!(Checkpoint);
