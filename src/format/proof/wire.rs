//! The text of proofs: the lines of JSON that carry evidence, and the C2SP envelope around those lines.

use std::collections::BTreeMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::evidence::{Evidence, altered};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::format::tlog::Checkpoint;

/// The last line of evidence, which follows the leaves and links them to the checkpoint.
#[derive(Deserialize)]
struct Links {
    hashes: Vec<String>,
    /// The index of the leaf on each earlier line.
    indexes: Vec<u64>,
    signatures: Vec<String>,
}

impl Evidence {
    /// The evidence as a file of its own: its lines, an empty line, and the checkpoint.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        format!("{}\n{}", self.to_lines(None), self.checkpoint).into_bytes()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote. Any other spelling of the same evidence is *corrupt*, so that
    /// no byte can change unnoticed.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let parts = str::from_utf8(bytes).ok().and_then(|text| text.split_once("\n\n"));
        let (lines, note) = parts.ok_or_else(malformed)?;
        let checkpoint = note.parse().map_err(|error: Error| malformed().with_source(error))?;
        let evidence = Self::from_lines(lines.as_bytes(), checkpoint)?;
        if evidence.to_bytes() == bytes { Ok(evidence) } else { Err(malformed()) }
    }

    /// One line for each leaf, exactly as it was hashed, and then the line of [`Links`].
    ///
    /// The leaves are in ledger order, except that the leaf at index `first` comes first.
    pub(super) fn to_lines(&self, first: Option<u64>) -> String {
        let mut leaves: Vec<_> = self.leaves.iter().collect();
        leaves.sort_by_key(|(index, _)| Some(**index) != first);
        let hashes: Vec<_> = self.hashes.iter().map(|hash| BASE64_STANDARD.encode(hash.as_bytes())).collect();
        let indexes: Vec<_> = leaves.iter().map(|(index, _)| **index).collect();
        let signatures: Vec<_> = self.signatures.iter().map(|signature| BASE64_STANDARD.encode(signature)).collect();
        let links = serde_json::json!({"hashes": hashes, "indexes": indexes, "signatures": signatures}).to_string();
        leaves.into_iter().map(|(_, leaf)| leaf).chain([&links]).flat_map(|line| [line, "\n"]).collect()
    }

    pub(super) fn from_lines(bytes: &[u8], checkpoint: Checkpoint) -> Result<Self> {
        let read = || {
            let mut lines = str::from_utf8(bytes).ok()?.split_terminator('\n');
            let Links { hashes, indexes, signatures } = serde_json::from_str(lines.next_back()?).ok()?;
            let mut leaves = BTreeMap::new();
            for index in indexes {
                if leaves.insert(index, lines.next()?.to_owned()).is_some() {
                    return None;
                }
            }
            lines.next().is_none().then_some(Self {
                leaves,
                hashes: hashes.iter().map(|hash| decode(hash).map(Digest::from_bytes)).collect::<Option<_>>()?,
                signatures: signatures.iter().map(|signature| decode(signature)).collect::<Option<_>>()?,
                checkpoint,
            })
        };
        read().ok_or_else(malformed)
    }
}

fn malformed() -> Error {
    altered("its leaves and their links cannot be read")
}

fn decode<const N: usize>(base64: &str) -> Option<[u8; N]> {
    BASE64_STANDARD.decode(base64).ok()?.try_into().ok()
}

/// The parts that both kinds of proof have, in the order in which they are written.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Envelope {
    /// The lines of evidence, which are written in base64 on the `extra` line.
    pub(super) extra: Option<Vec<u8>>,
    /// The ROM's ledger index, on the line `index NUMBER`, or the older tree's size, on the line `old NUMBER`.
    pub(super) number: u64,
    /// The hashes of the RFC 6962 proof.
    pub(super) path: Vec<Digest>,
    pub(super) checkpoint: Checkpoint,
}

impl Envelope {
    pub(super) fn write(&self, f: &mut fmt::Formatter<'_>, label: &str) -> fmt::Result {
        if let Some(extra) = &self.extra {
            writeln!(f, "extra {}", BASE64_STANDARD.encode(extra))?;
        }
        writeln!(f, "{label} {}", self.number)?;
        for hash in &self.path {
            writeln!(f, "{}", BASE64_STANDARD.encode(hash.as_bytes()))?;
        }
        write!(f, "\n{}", self.checkpoint)
    }

    pub(super) fn parse(text: &str, label: &str) -> Result<Self> {
        let mut rest = text.trim_start();
        let mut lines = std::iter::from_fn(|| {
            let (line, after) = rest.split_once('\n')?;
            rest = after;
            Some(line.trim())
        });
        let mut line = lines.next().unwrap_or_default();
        let mut extra = None;
        if let Some(encoded) = line.strip_prefix("extra ") {
            extra = Some(BASE64_STANDARD.decode(encoded).map_err(|_| not_a_proof("its `extra` line is not base64"))?);
            line = lines.next().unwrap_or_default();
        }
        let number = line.split_once(' ').and_then(|(_, number)| number.parse::<u64>().ok());
        let number = number.filter(|number| line == format!("{label} {number}"));
        let number =
            number.ok_or_else(|| not_a_proof(format_args!("it has no line `{label} NUMBER` where one belongs")))?;
        let path = lines.take_while(|line| !line.is_empty()).map(|line| decode(line).map(Digest::from_bytes));
        let path = path.collect::<Option<_>>();
        let path = path.ok_or_else(|| not_a_proof("a line before the empty one is not a SHA-256 hash in base64"))?;
        let checkpoint = rest.parse().map_err(|error: Error| not_a_proof(format_args!("its end is {error}")))?;
        Ok(Self { extra, number, path, checkpoint })
    }
}

pub(super) fn not_a_proof(why: impl fmt::Display) -> Error {
    Error::invalid(format!("not a proof: {why}")).with_cause(ErrorCause::MalformedProof)
}
