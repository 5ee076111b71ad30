//! C2SP checkpoints: a tree's size and root in a signed note.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::key::{PublicKey, key_id};
use crate::base::{limits, text};

/// An Ed25519 signature.
pub(crate) type Signature = [u8; 64];

/// The most signature lines in a note. C2SP asks for a limit, of 16 or more.
const MOST_SIGNATURES: usize = 100;

/// The three lines that a writer signs.
pub(crate) fn signed_text(origin: &str, size: u64, root: &Digest) -> String {
    format!("{origin}\n{size}\n{}\n", BASE64_STANDARD.encode(root.as_bytes()))
}

/// A signed statement of what an archive's ledger held at one moment.
///
/// Keep one outside the archive: only against it can a later verification tell that the file was not replaced by an
/// older one. It displays and parses as a C2SP checkpoint, with any extension lines and witnesses' signatures. Parsing
/// checks no signature.
#[derive(Clone, PartialEq, Eq)]
pub struct Checkpoint {
    origin: String,
    size: u64,
    root: Digest,
    /// The extension lines, each with its line end. They mean nothing to romdb, but the signatures cover them.
    extensions: String,
    /// Each signature line's key name, and its key id followed by the signature.
    signatures: Vec<(String, Vec<u8>)>,
}

impl Checkpoint {
    pub(crate) fn new(origin: &str, size: u64, root: Digest, key: &PublicKey, signature: &Signature) -> Self {
        let line = (origin.to_owned(), [&key_id(origin, key)[..], signature].concat());
        Self { origin: origin.to_owned(), size, root, extensions: String::new(), signatures: vec![line] }
    }

    /// Reads a checkpoint from a file's bytes, however an editor or a shell saved them.
    ///
    /// # Errors
    /// *Invalid* if they are not a checkpoint.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        limits::check("the checkpoint", bytes.len(), limits::CHECKPOINT_BYTES)?;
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

    /// The signature that `key` made, if every line that claims to be its own holds. Other keys' lines are ignored.
    pub(crate) fn signature_by(&self, key: &PublicKey) -> Option<Signature> {
        self.claimed_for(key).collect::<Option<Vec<_>>>()?.pop()
    }

    /// Refuses the whole note if a signature by one of the `known` keys does not hold, whatever its others do.
    pub(crate) fn require_no_bad_signature(&self, known: impl IntoIterator<Item = PublicKey>) -> Result<()> {
        match known.into_iter().find(|key| self.claimed_for(key).any(|signature| signature.is_none())) {
            Some(key) => Err(Error::corrupt(format!("the checkpoint has a signature by {key} that does not match it"))),
            None => Ok(()),
        }
    }

    /// For each line that has the origin's name and the id of `key`, its signature if that holds.
    fn claimed_for(&self, key: &PublicKey) -> impl Iterator<Item = Option<Signature>> {
        let id = key_id(&self.origin, key);
        let ours = self.signatures.iter().filter(|(name, _)| *name == self.origin);
        ours.filter_map(move |(_, bytes)| bytes.strip_prefix(&id))
            .map(|bytes| bytes.try_into().ok().filter(|signature| key.verifies(self.text().as_bytes(), signature)))
    }

    /// What the signatures are over.
    fn text(&self) -> String {
        signed_text(&self.origin, self.size, &self.root) + &self.extensions
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.text())?;
        self.signatures.iter().try_for_each(|(name, bytes)| writeln!(f, "— {name} {}", BASE64_STANDARD.encode(bytes)))
    }
}

/// Takes the line ends and the margins that an editor or a shell may have added. Extension lines keep their spaces.
impl FromStr for Checkpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid =
            |why: &str| Error::invalid(format!("not a checkpoint: {why}")).with_cause(ErrorCause::MalformedCheckpoint);
        limits::check("the checkpoint", text.len(), limits::CHECKPOINT_BYTES)?;
        let lines: Vec<_> = text.trim().lines().collect();
        let parts = lines.iter().rposition(|line| line.trim().is_empty()).map(|at| (&lines[..at], &lines[at + 1..]));
        let Some(([origin, size, root, extensions @ ..], signatures)) = parts else {
            return Err(invalid("it does not have an origin, a size and a root before an empty line"));
        };
        let [origin, size, root] = [origin, size, root].map(|line| line.trim());
        if extensions.contains(&"") {
            return Err(invalid("it has more than one empty line"));
        }
        if has_control(origin) || extensions.iter().any(|line| has_control(line)) {
            return Err(invalid("it has a control character"));
        }
        if signatures.len() > MOST_SIGNATURES {
            return Err(invalid(&format!("it has more than {MOST_SIGNATURES} signatures")));
        }
        let size = size.parse::<u64>().ok().filter(|number| number.to_string() == size);
        let root = BASE64_STANDARD.decode(root).ok().and_then(|bytes| bytes.try_into().ok());
        Ok(Self {
            origin: origin.to_owned(),
            size: size.ok_or_else(|| invalid("its second line is not a tree size"))?,
            root: Digest::from_bytes(root.ok_or_else(|| invalid("its third line is not a SHA-256 hash in base64"))?),
            extensions: extensions.iter().flat_map(|line| [line, "\n"]).collect(),
            signatures: signatures
                .iter()
                .map(|line| read_signature(line.trim()))
                .collect::<Option<_>>()
                .ok_or_else(|| invalid("a signature line is not of the form `— NAME BASE64`"))?,
        })
    }
}

/// Whether the text has a character that no note may have.
fn has_control(text: &str) -> bool {
    text.contains(|character| character < ' ')
}

/// The key name in a signature line, and its key id followed by the signature.
fn read_signature(line: &str) -> Option<(String, Vec<u8>)> {
    let (name, encoded) = line.strip_prefix("— ")?.split_once(' ')?;
    if name.is_empty() || has_control(name) || name.contains(|c: char| c.is_whitespace() || c == '+') {
        return None;
    }
    Some((name.to_owned(), BASE64_STANDARD.decode(encoded).ok().filter(|bytes| bytes.len() > 4)?))
}

text::as_string!(Checkpoint);
