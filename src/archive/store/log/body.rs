//! The bodies of frames.
//!
//! A commit's body is a count and that many subtree roots, then a *record* for each leaf, then the signature. A record
//! is a length, a checksum, the place of the leaf's content, and the leaf. A note's body is a key and a value.

use super::{Head, Salt};
use crate::archive::store::fault::damaged;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::format::tlog::Signature;

/// The bytes of a record before its place: the length of the rest, and the checksum of the rest.
pub(crate) const RECORD_PREFIX: usize = 8;

/// A leaf in the log.
#[derive(Clone, Copy)]
pub(crate) struct Record<'b> {
    pub(crate) position: u64,
    /// The place of the leaf's content, and then the leaf.
    pub(crate) entry: &'b [u8],
}

impl<'b> Record<'b> {
    /// The record at the start of `bytes`, which were read from `position`. `None` unless it is whole.
    pub(crate) fn parse(salt: Salt, position: u64, bytes: &'b [u8]) -> Option<Self> {
        let (prefix, rest) = bytes.split_first_chunk::<RECORD_PREFIX>()?;
        let record = Self { position, entry: rest.get(..u32::from_be_bytes(*prefix.first_chunk()?) as usize)? };
        (record.prefix(salt) == *prefix).then_some(record)
    }

    pub(crate) fn prefix(self, salt: Salt) -> [u8; RECORD_PREFIX] {
        let (length, checksum) = (self.entry.len() as u64, salt.checksum(self.position, self.entry) as u32);
        (length << 32 | u64::from(checksum)).to_be_bytes()
    }
}

pub(crate) struct CommitBody<'b> {
    /// The roots of the complete subtrees of the tree before this commit, largest first. Most frames have none.
    pub(crate) roots: Vec<Digest>,
    pub(crate) records: Vec<Record<'b>>,
    pub(crate) signature: Signature,
}

impl<'b> CommitBody<'b> {
    /// Reads `body`, which has matched the checksum in `head`.
    pub(crate) fn parse(salt: Salt, head: &Head, body: &'b [u8]) -> Result<Self> {
        let parse = || {
            let (count, rest) = body.split_first()?;
            let (roots, rest) = rest.split_at_checked(32 * usize::from(*count))?;
            let (mut rest, signature) = rest.split_last_chunk()?;
            let (mut records, mut position) = (Vec::new(), head.body_start() + 1 + roots.len() as u64);
            while !rest.is_empty() {
                let record = Record::parse(salt, position, rest)?;
                let length = RECORD_PREFIX + record.entry.len();
                (rest, position) = (&rest[length..], position + length as u64);
                records.push(record);
            }
            let roots = roots.as_chunks().0.iter().copied().map(Digest::from_bytes).collect();
            (!records.is_empty()).then_some(Self { roots, records, signature: *signature })
        };
        parse().ok_or_else(|| malformed(head))
    }
}

/// An unsigned fact about the file. An empty value takes an earlier note back.
pub(crate) struct NoteBody<'b> {
    pub(crate) key: &'b [u8],
    pub(crate) value: &'b [u8],
}

impl<'b> NoteBody<'b> {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        [&(self.key.len() as u16).to_be_bytes(), self.key, self.value].concat()
    }

    /// Reads `body`, which has matched the checksum in `head`.
    pub(crate) fn parse(head: &Head, body: &'b [u8]) -> Result<Self> {
        let split = |(length, rest): (&[u8; 2], &'b [u8])| rest.split_at_checked(u16::from_be_bytes(*length).into());
        let (key, value) = body.split_first_chunk().and_then(split).ok_or_else(|| malformed(head))?;
        Ok(Self { key, value })
    }
}

fn malformed(head: &Head) -> Error {
    damaged(format_args!("the frame at byte {} is malformed", head.position))
}
