//! Telling the kinds of proof apart.

use super::{ConsistencyProof, EventProof, PrefixProof};

/// Which type reads a proof's text, for a program that accepts every kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProofKind {
    /// A [`Proof`](super::Proof), of one ROM.
    Rom,
    /// A [`PrefixProof`], of many ROMs.
    Prefix,
    /// An [`EventProof`], of one event of a stream.
    Event,
    /// A [`ConsistencyProof`], that the archive has only grown.
    Consistency,
}

impl ProofKind {
    /// The kind that `text` looks like. No hash or signature is checked. Text that is no proof at all counts as
    /// [`Rom`](Self::Rom), and parsing it then says what is wrong.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// use romdb::ProofKind;
    ///
    /// let stream = "stream://support/ticket-17".parse()?;
    /// archive.append(&stream, "opened")?;
    /// assert_eq!(ProofKind::of(&archive.prove_event(&stream, 0)?.to_string()), ProofKind::Event);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    pub fn of(text: &str) -> Self {
        if PrefixProof::recognizes(text) {
            Self::Prefix
        } else if EventProof::recognizes(text) {
            Self::Event
        } else if ConsistencyProof::recognizes(text) {
            Self::Consistency
        } else {
            Self::Rom
        }
    }
}
