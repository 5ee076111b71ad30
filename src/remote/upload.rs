//! Cutting a stretch of the ledger into the parts of a segment, and uploading them.

use std::collections::HashSet;
use std::ops::Range;

use object_store::{PutMode, PutPayload};

use super::bucket::Bucket;
use super::compare::checkpoint_over;
use super::layout::{Kind, Line, Name, PartEntry, RemoteSegment, write_record};
use super::work::{HEAVY_THREADS, concurrently};
use crate::archive::{Holding, Ledger, Reader, check};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::format::leaf::Leaf;

/// A part ends once either of its objects is this large.
const PART_CONTENT_BYTES: usize = 16 << 20;
const PART_LEAF_BYTES: usize = 4 << 20;
/// After this many parts, a segment ends as soon as it can.
const SEGMENT_PARTS: usize = 32;

/// Why a segment is uploaded.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// To go on from the remote's end.
    Extend,
    /// To take the place of a damaged one, in a remote that has every erasure before the index `published`.
    Replace { published: u64 },
}

pub(super) struct Upload<'a> {
    pub(super) reader: &'a Reader,
    pub(super) bucket: &'a Bucket<'a>,
    /// Objects that are known to exist, and so are compared before they are sent.
    pub(super) stored: HashSet<Name>,
    pub(super) purpose: Purpose,
}

impl Upload<'_> {
    /// Uploads the parts of a segment for the leaves in `span`, and gives the segment, which is not published yet.
    /// It ends early if it grows large, and late if it must reach an erasure. `report` is told each part's leaves.
    pub(super) fn parts(&self, span: Range<u64>, report: impl Fn(u64) + Sync) -> Result<RemoteSegment> {
        let (reader, first) = (self.reader, span.start);
        let published = match self.purpose {
            Purpose::Extend => first,
            Purpose::Replace { published } => published,
        };
        let mut packer =
            Packer { reader, next: first, wanted: span.end, published, needed: 0, parts: 0, finished: false };
        let parts = concurrently(HEAVY_THREADS, &mut packer, |packed| {
            let Packed { count, leaves, content } = packed?;
            let upload = |kind: Kind, bytes: Vec<u8>| {
                let digest = Digest::of(&bytes);
                self.object(kind.of(first, digest), &bytes.into()).map(|()| digest)
            };
            let content = (!content.is_empty()).then(|| upload(Kind::Content, content)).transpose()?;
            let entry = PartEntry { count, leaves: upload(Kind::Leaves, leaves)?, content };
            report(count);
            Ok(entry)
        })?;
        let origin = reader.verifier_key().origin();
        Ok(RemoteSegment::new(
            first,
            reader.with_ledger(|ledger| checkpoint_over(ledger, origin, packer.next - 1))?,
            parts,
        ))
    }

    /// Sees to it that the object has these bytes, unless another push has published its segment first.
    fn object(&self, name: Name, payload: &PutPayload) -> Result<()> {
        let found = if self.stored.contains(&name) { self.bucket.holds(name, payload)? } else { None };
        if found.map_or_else(|| self.bucket.create(name, payload), Ok)? {
            return Ok(());
        }
        // Published content may rightly differ, after an erasure. Anything else that differs was damaged.
        if matches!(self.purpose, Purpose::Extend) && self.bucket.get(Kind::Segment.at(name.first))?.is_some() {
            return Ok(());
        }
        self.bucket.put(name, payload, PutMode::Overwrite)
    }
}

/// The bytes of a part's two objects.
#[derive(Default)]
struct Packed {
    count: u64,
    leaves: Vec<u8>,
    content: Vec<u8>,
}

/// Cuts the next segment of the ledger into checked parts. The same ledger is always cut in the same places.
struct Packer<'a> {
    reader: &'a Reader,
    next: u64,
    /// The segment ends with the first commit that reaches both this index and `needed`.
    wanted: u64,
    /// The remote has the erasures before this index.
    published: u64,
    /// The end of the last other erasure that accounts for content which the segment lacks.
    needed: u64,
    parts: usize,
    finished: bool,
}

impl Iterator for Packer<'_> {
    type Item = Result<Packed>;

    fn next(&mut self) -> Option<Self::Item> {
        let reader = self.reader;
        let packed = (!self.finished).then(|| reader.with_ledger(|ledger| self.pack(ledger)))?;
        self.finished |= packed.is_err();
        Some(packed)
    }
}

impl Packer<'_> {
    fn pack(&mut self, ledger: &Ledger<'_, '_>) -> Result<Packed> {
        let (start, mut packed) = (self.next, Packed::default());
        self.parts += 1;
        if self.parts > SEGMENT_PARTS {
            self.wanted = 0;
        }
        while !self.finished && packed.content.len() < PART_CONTENT_BYTES && packed.leaves.len() < PART_LEAF_BYTES {
            let (index, entry) = (self.next, ledger.entry(self.next)?);
            let (leaf, mut signature) = (entry.leaf()?, None);
            match (entry.holding(), leaf.erased_by()) {
                (Holding::Own { .. }, _) => {
                    write_record(&mut packed.content, index, &ledger.content_of(&entry, &leaf)?)
                }
                (Holding::Nothing, Some(erasure)) => {
                    let unpublished = ledger.erasure_index(&erasure)?.filter(|at| *at >= self.published);
                    self.needed = self.needed.max(unpublished.map_or(0, |at| at.saturating_add(1)));
                }
                _ => {}
            }
            self.next += 1;
            if matches!(leaf, Leaf::Commit(_)) {
                signature = Some(ledger.unchecked_signature(index)?);
                self.finished = self.next >= self.wanted.max(self.needed);
            }
            Line { index, leaf: entry.bytes(), signature }.encode_into(&mut packed.leaves)?;
        }
        check::require_sound(ledger, start..self.next)?;
        Ok(Packed { count: self.next - start, ..packed })
    }
}
