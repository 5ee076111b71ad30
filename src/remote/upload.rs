//! Cutting a range of the ledger into the parts of a remote segment, and uploading those parts.

use std::collections::HashSet;
use std::ops::Range;

use object_store::{PutMode, PutPayload};

use super::bucket::{Bucket, Comparison, Creation};
use super::compare::checkpoint_of_commit;
use super::layout::{Kind, Line, Name, PartEntry, Pieces, RemoteSegment, format_for, write_record};
use super::threads::{HEAVY_THREADS, concurrently};
use crate::archive::{Holding, Ledger, Reader, check};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::format::leaf::Leaf;

/// A part ends once its content object or its leaves object has reached its size here.
const PART_CONTENT_BYTES: usize = 16 << 20;
const PART_LEAF_BYTES: usize = 4 << 20;
/// After this many parts, a remote segment ends as soon as it can.
const SEGMENT_PARTS: usize = 32;

/// Why a remote segment is uploaded.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// To extend the remote from its end.
    Extend,
    /// To replace a damaged remote segment. The remote has every `erase` leaf before the index `published_end`.
    Replace { published_end: u64 },
}

pub(super) struct Upload<'a> {
    pub(super) reader: &'a Reader,
    pub(super) bucket: &'a Bucket<'a>,
    /// The objects that the remote is known to have. Each is downloaded and compared, and is sent only if it differs.
    pub(super) stored: HashSet<Name>,
    pub(super) purpose: Purpose,
}

impl Upload<'_> {
    /// Uploads the parts for the leaves in `span`, and gives their remote segment, which the caller has yet to publish.
    ///
    /// The remote segment ends before `span` does if it grows large. It ends later if it lacks erased content, and must
    /// therefore include the `erase` leaf. `report` receives the number of leaves in each uploaded part.
    pub(super) fn parts(&self, span: Range<u64>, report: impl Fn(u64) + Sync) -> Result<RemoteSegment> {
        let (reader, first) = (self.reader, span.start);
        let published_end = match self.purpose {
            Purpose::Extend => first,
            Purpose::Replace { published_end } => published_end,
        };
        let mut packer = Packer {
            reader,
            next: first,
            wanted_end: span.end,
            published_end,
            required_end: 0,
            format: 1,
            parts: 0,
            finished: false,
        };
        let parts = concurrently(HEAVY_THREADS, &mut packer, |packed| {
            let Packed { count, leaves, content } = packed?;
            let upload = |kind: Kind, bytes: Vec<u8>| {
                let digest = Digest::of(&bytes);
                self.object(kind.of(first, digest), &bytes.into()).map(|()| digest)
            };
            let content = if content.is_empty() { None } else { Some(upload(Kind::Content, content)?) };
            let entry = PartEntry { count, leaves: upload(Kind::Leaves, leaves)?, content };
            report(count);
            Ok(entry)
        })?;
        debug_assert!(packer.finished, "a remote segment ends with a commit");
        debug_assert_eq!(first + parts.iter().map(|part| part.count).sum::<u64>(), packer.next);
        let origin = reader.verifier_key().origin();
        let checkpoint = reader.with_ledger(|ledger| checkpoint_of_commit(ledger, origin, packer.next - 1))?;
        Ok(RemoteSegment::new(first, checkpoint, parts).in_format(packer.format))
    }

    /// Ensures that the object has these bytes, unless another push has already published a remote segment at its
    /// index.
    fn object(&self, name: Name, payload: &PutPayload) -> Result<()> {
        let found = if self.stored.contains(&name) { self.bucket.compare(name, payload)? } else { Comparison::Missing };
        if found == Comparison::Same
            || (found == Comparison::Missing && self.bucket.create(name, payload)? == Creation::Done)
        {
            return Ok(());
        }
        // The name holds other bytes. If another push has published the object, a purge may have changed it, and
        // overwriting it would bring erased content back. In every other case the object is damaged.
        if matches!(self.purpose, Purpose::Extend) && self.bucket.get(Kind::Segment.at(name.first))?.is_some() {
            return Ok(());
        }
        self.bucket.put(name, payload, PutMode::Overwrite)
    }
}

/// A part that is ready to upload: the number of its leaves, and the bytes of its two objects.
#[derive(Default)]
struct Packed {
    count: u64,
    leaves: Vec<u8>,
    content: Vec<u8>,
}

/// Cuts the leaves of one remote segment into parts, and verifies each part.
///
/// The same ledger is always cut in the same places, so a push can reuse the objects of an interrupted one.
struct Packer<'a> {
    reader: &'a Reader,
    /// The index of the next leaf to pack.
    next: u64,
    /// The remote segment ends with the first commit that reaches both this index and `required_end`.
    wanted_end: u64,
    /// The remote has every `erase` leaf before this index.
    published_end: u64,
    /// The index after the last unpublished `erase` leaf that explains content missing from the parts so far. The
    /// remote segment must reach this index, or a pull would take the missing content for damage.
    required_end: u64,
    /// The format that the leaves so far need.
    format: u64,
    parts: usize,
    finished: bool,
}

impl Iterator for Packer<'_> {
    type Item = Result<Packed>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.finished {
            return None;
        }
        let packed = self.reader.with_ledger(|ledger| self.pack(ledger));
        self.finished |= packed.is_err();
        Some(packed)
    }
}

impl Packer<'_> {
    fn pack(&mut self, ledger: &Ledger<'_>) -> Result<Packed> {
        let (start, mut packed) = (self.next, Packed::default());
        self.parts += 1;
        if self.parts > SEGMENT_PARTS {
            self.wanted_end = 0;
        }
        while !self.finished && packed.content.len() < PART_CONTENT_BYTES && packed.leaves.len() < PART_LEAF_BYTES {
            let (index, entry) = (self.next, ledger.entry(self.next)?);
            let (leaf, mut content, mut signature) = (entry.leaf()?, None, None);
            match (entry.holding(), leaf.erased_by()) {
                (Holding::Own { .. }, _) if Pieces::of(index, &leaf).is_none() => {
                    write_record(&mut packed.content, index, content.insert(ledger.content_of(&entry, &leaf)?));
                }
                (Holding::Nothing, Some(erasure)) => {
                    if let Some(erased_at) = ledger.erasure_index(&erasure)?
                        && erased_at >= self.published_end
                    {
                        self.required_end = self.required_end.max(erased_at.saturating_add(1));
                    }
                }
                _ => {}
            }
            self.format = self.format.max(format_for(&leaf, content.as_deref()));
            self.next += 1;
            if matches!(leaf, Leaf::Commit(_)) {
                signature = Some(ledger.unchecked_signature(index)?);
                self.finished = self.next >= self.wanted_end.max(self.required_end);
            }
            Line { index, leaf: entry.bytes(), signature }.encode_into(&mut packed.leaves)?;
        }
        check::require_sound(ledger, start..self.next)?;
        Ok(Packed { count: self.next - start, ..packed })
    }
}
