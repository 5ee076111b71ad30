//! C2SP checkpoints: a tree's size and root in a signed note.
//!
//! A *signed note* is some lines of text, an empty line, and one line for each signature:
//!
//! ```text
//! ORIGIN
//! SIZE
//! BASE64(ROOT)
//!
//! — KEY_NAME BASE64(KEY_ID ‖ SIGNATURE)
//! ```
//!
//! An archive's keys all sign under its origin as their key name. A *witness* is an outsider who adds a signature.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::key::{PublicKey, key_id};
use crate::base::{limits, text};

/// An Ed25519 signature.
pub(crate) type Signature = [u8; 64];

/// The most signature lines in a note. C2SP asks every reader to set a limit, of at least 16.
const MOST_SIGNATURES: usize = 100;

/// The three lines that a writer signs.
pub(crate) fn signed_text(origin: &str, size: u64, root: &Digest) -> String {
    format!("{origin}\n{size}\n{}\n", BASE64_STANDARD.encode(root.as_bytes()))
}

/// A signed statement of what an archive's ledger held at one moment.
///
/// Keep a checkpoint outside the archive. An older copy of an archive is valid too, so only a kept checkpoint lets a
/// later verification tell that the file was replaced by such a copy.
///
/// It displays and parses as a [C2SP checkpoint](https://c2sp.org/tlog-checkpoint), and keeps any extension lines and
/// witnesses' signatures. Parsing checks no signature.
#[derive(Clone, PartialEq, Eq)]
pub struct Checkpoint {
    origin: String,
    size: u64,
    root: Digest,
    /// The extension lines, each with its line end. They mean nothing to romdb, but the signatures cover them.
    extensions: String,
    signatures: Vec<SignatureLine>,
}

/// One signature in a signed note. A witness may use any algorithm, so the length is not fixed.
#[derive(Clone, PartialEq, Eq)]
struct SignatureLine {
    key_name: String,
    /// The four bytes of the key's id, followed by the signature.
    bytes: Vec<u8>,
}

impl Checkpoint {
    pub(crate) fn new(origin: &str, size: u64, root: Digest, key: &PublicKey, signature: &Signature) -> Self {
        let line = SignatureLine { key_name: origin.to_owned(), bytes: [&key_id(origin, key)[..], signature].concat() };
        Self { origin: origin.to_owned(), size, root, extensions: String::new(), signatures: vec![line] }
    }

    /// Reads a checkpoint from a file's bytes. It accepts the encodings and line ends that editors and shells write.
    ///
    /// # Errors
    /// *Invalid* if the bytes are not a checkpoint.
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

    /// The valid signature by `key`. `None` if no line claims to be by `key`, or if any such line is invalid.
    ///
    /// Other keys' lines are ignored.
    pub(crate) fn signature_by(&self, key: &PublicKey) -> Option<Signature> {
        self.claimed_for(key).collect::<Option<Vec<_>>>()?.pop()
    }

    /// Fails if a line that claims to be by one of the `known` keys is invalid, even if the note has valid signatures.
    pub(crate) fn require_no_bad_signature(&self, known: impl IntoIterator<Item = PublicKey>) -> Result<()> {
        match known.into_iter().find(|key| self.claimed_for(key).any(|signature| signature.is_none())) {
            Some(key) => Err(Error::corrupt(format!("the checkpoint has a signature by {key} that does not match it"))),
            None => Ok(()),
        }
    }

    /// Checks each line that claims to be by `key`, and yields its signature, or `None` if the signature is invalid.
    ///
    /// A line makes that claim by having the origin as its key name, and the id of `key`.
    fn claimed_for(&self, key: &PublicKey) -> impl Iterator<Item = Option<Signature>> {
        let id = key_id(&self.origin, key);
        let ours = self.signatures.iter().filter(|line| line.key_name == self.origin);
        ours.filter_map(move |line| line.bytes.strip_prefix(&id))
            .map(|bytes| bytes.try_into().ok().filter(|signature| key.verifies(self.text().as_bytes(), signature)))
    }

    /// The text that the signatures cover.
    fn text(&self) -> String {
        signed_text(&self.origin, self.size, &self.root) + &self.extensions
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.text())?;
        for SignatureLine { key_name, bytes } in &self.signatures {
            writeln!(f, "— {key_name} {}", BASE64_STANDARD.encode(bytes))?;
        }
        Ok(())
    }
}

/// Accepts CRLF line ends, and white space that an editor or a shell added around lines. Extension lines keep their
/// spaces.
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

/// Whether a line has an ASCII character below the space, which a signed note forbids.
fn has_control(text: &str) -> bool {
    text.contains(|character| character < ' ')
}

fn read_signature(line: &str) -> Option<SignatureLine> {
    let (name, encoded) = line.strip_prefix("— ")?.split_once(' ')?;
    if name.is_empty() || has_control(name) || name.contains(|c: char| c.is_whitespace() || c == '+') {
        return None;
    }
    let bytes = BASE64_STANDARD.decode(encoded).ok().filter(|bytes| bytes.len() > 4)?;
    Some(SignatureLine { key_name: name.to_owned(), bytes })
}

text::as_string!(Checkpoint);
