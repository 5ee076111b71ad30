//! Uploading what a remote lacks, a segment at a time: its parts first, and last the object that publishes them.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};

use object_store::{PutMode, PutPayload};
use serde::Serialize;

use super::apply::check_leaves;
use super::bucket::Bucket;
use super::compare::{Meeting, checkpoint_over, meet};
use super::layout::{Kind, Line, Name, PartEntry, Segment, altered, write_record};
use super::purge::{carry_out_erasures, sweep};
use super::work::{HEAVY_THREADS, apart, concurrently};
use super::{Remote, TransferPhase};
use crate::archive::{Ledger, Reader};
use crate::digest::Digest;
use crate::error::{Error, ErrorKind, Result};
use crate::leaf::Leaf;
use crate::store::Place;
use crate::tlog::Checkpoint;

/// A part ends once either of its objects is this large.
const PART_CONTENT_BYTES: usize = 16 << 20;
const PART_LEAF_BYTES: usize = 4 << 20;
/// After this many parts, a segment ends as soon as it can.
const SEGMENT_PARTS: usize = 32;

/// What a push did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pushed {
    /// The archive's checkpoint, all of which the remote now has.
    pub checkpoint: Checkpoint,
    /// How many leaves this push added.
    pub leaves: u64,
    /// How many bytes it uploaded.
    pub bytes: u64,
    /// Whether the remote goes on past the checkpoint, as it does when another copy of the archive is being written.
    pub behind: bool,
}

impl Reader {
    /// Uploads what `remote` lacks, and removes from it the bytes that were erased here. Writers may work meanwhile.
    ///
    /// Every leaf, signature, role and digest is checked before it is sent. After a failure or a kill the remote holds
    /// an earlier state of the archive, whole, and another push goes on from what was uploaded.
    ///
    /// # Errors
    /// *Diverged*, with the index of the fork, if the remote holds another history; *untrusted* unless the reader is
    /// pinned; *corrupt* if either side is damaged; *I/O* if the remote cannot be reached.
    pub fn push(&self, remote: &Remote) -> Result<Pushed> {
        self.require_pinned()?;
        apart(|| {
            let bucket = Bucket::open(remote)?;
            let _turn = bucket.take_turn()?;
            Push { reader: self, bucket: &bucket, checkpoint: self.checkpoint()?, leaves: 0 }.run()
        })
        .map_err(|error| error.with_context(format_args!("cannot push to {remote}")))
    }
}

struct Push<'a> {
    reader: &'a Reader,
    bucket: &'a Bucket<'a>,
    /// How far to push.
    checkpoint: Checkpoint,
    /// How many leaves have been published.
    leaves: u64,
}

impl Push<'_> {
    fn run(mut self) -> Result<Pushed> {
        let mut lost_at = None;
        let behind = loop {
            let tip = match meet(self.bucket, self.reader, self.checkpoint.size())? {
                Some(Meeting { shared, later }) if shared.end() > self.checkpoint.size() || !later.is_empty() => {
                    // Another process may have pushed what was written to this very file since the push began.
                    let end = later.last().map_or(Ok(shared), |last| self.bucket.segment(*last))?.end();
                    let now = self.reader.checkpoint()?;
                    if end > now.size() || now == self.checkpoint {
                        break true;
                    }
                    self.checkpoint = now;
                    continue;
                }
                meeting => meeting.map(|meeting| meeting.shared),
            };
            if let Some(first) = lost_at.filter(|first| tip.as_ref().map_or(0, Segment::end) <= *first) {
                return Err(altered(format_args!("{} exists, but is not listed", Kind::Segment.at(first))));
            }
            lost_at = self.extend(tip)?;
            if lost_at.is_none() {
                break false;
            }
        };
        Ok(Pushed { checkpoint: self.checkpoint, leaves: self.leaves, bytes: self.bucket.sent(), behind })
    }

    /// Publishes segments after `tip` until none is lacking, or gives the index at which another push came first.
    ///
    /// A segment is tidied up after before the next is published, so only the last can have work left from a kill.
    fn extend(&mut self, mut tip: Option<Segment>) -> Result<Option<u64>> {
        let content_from =
            |tip: &Option<Segment>| self.bucket.list(Kind::Content, tip.as_ref().map_or(0, |tip| tip.first));
        let mut stored = content_from(&tip)?;
        if tip.is_none() {
            self.require_create_only()?;
        }
        loop {
            if let Some(tip) = &tip {
                sweep(self.bucket, tip, tip.end(), &stored)?;
                carry_out_erasures(self.bucket, self.reader, tip)?;
            }
            let first = tip.as_ref().map_or(0, Segment::end);
            if first >= self.checkpoint.size() {
                return Ok(None);
            }
            let held = self.reader.checkpoint()?.size();
            let segment = self.upload_parts(first, &stored.iter().copied().collect())?;
            if segment.end() > held {
                // It reaches an erasure made meanwhile, whose bytes its earlier parts may hold. Those become strays.
                stored = content_from(&tip)?;
                continue;
            }
            if !self.bucket.create(segment.name(), &segment.encode()?.into())? {
                let winner = self.bucket.segment(segment.name())?;
                sweep(self.bucket, &winner, first + 1, &self.bucket.list(Kind::Content, first)?)?;
                return Ok(Some(first));
            }
            self.leaves += segment.end() - first;
            if segment.end() > self.checkpoint.size() {
                self.checkpoint = segment.checkpoint.clone();
            }
            stored.retain(|name| name.first >= first);
            stored.extend(segment.parts().filter_map(|part| part.content));
            tip = Some(segment);
        }
    }

    /// Refuses a server that would let two histories overwrite each other. It finds out by writing twice a mark
    /// that belongs to no segment.
    fn require_create_only(&self) -> Result<()> {
        let name = Kind::Purged.of(0, Digest::of([]));
        let mark = || self.bucket.put(name, &PutPayload::new(), PutMode::Create);
        if mark()? && mark()? {
            return Err(Error::new(ErrorKind::Io, "the server overwrites an object that it was told only to create")
                .with_help("a remote needs a server that honours `If-None-Match: *`"));
        }
        Ok(())
    }

    /// Uploads the parts of the segment that starts at `first`, apart from the content that is `stored` already.
    fn upload_parts(&self, first: u64, stored: &HashSet<Name>) -> Result<Segment> {
        let (reader, end) = (self.reader, self.checkpoint.size());
        let (done, total) = (AtomicU64::new(self.leaves), self.leaves + (end - first));
        let report = |count| {
            let done = done.fetch_add(count, Ordering::Relaxed) + count;
            (self.bucket.remote.progress)(TransferPhase::Uploading, done, total.max(done));
        };
        report(0);
        let mut packer = Packer { reader, next: first, wanted: end, needed: 0, parts: 0, finished: false };
        let parts = concurrently(HEAVY_THREADS, &mut packer, |packed| {
            let Packed { count, leaves, content } = packed?;
            let upload = |kind: Kind, bytes: Vec<u8>| {
                let digest = Digest::of(&bytes);
                let name = kind.of(first, digest);
                self.upload(name, &bytes.into(), stored.contains(&name)).map(|()| digest)
            };
            let content = (!content.is_empty()).then(|| upload(Kind::Content, content)).transpose()?;
            let entry = PartEntry { count, leaves: upload(Kind::Leaves, leaves)?, content };
            report(count);
            Ok(entry)
        })?;
        let origin = self.checkpoint.origin();
        Ok(Segment::new(first, reader.with_ledger(|ledger| checkpoint_over(ledger, origin, packer.next - 1))?, parts))
    }

    /// Sees to it that the object has these bytes, unless its segment has been published by another push.
    fn upload(&self, name: Name, payload: &PutPayload, listed: bool) -> Result<()> {
        let found = if listed { self.bucket.holds(name, payload)? } else { None };
        if found.map_or_else(|| self.bucket.create(name, payload), Ok)? {
            return Ok(());
        }
        // Published content may rightly differ, after an erasure. Anything else that differs was damaged.
        if self.bucket.get(Kind::Segment.at(name.first))?.is_none() {
            self.bucket.put(name, payload, PutMode::Overwrite)?;
        }
        Ok(())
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
    /// The end of the last erasure that accounts for content which the segment lacks.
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
            let (index, (row, _)) = (self.next, ledger.row(self.next)?);
            let (leaf, mut signature) = (row.leaf()?, None);
            match (row.place, leaf.erased_by()) {
                (Place::Own(_), _) => write_record(&mut packed.content, index, &ledger.content(&leaf, row.place)?),
                (Place::Nowhere, Some(erasure)) => {
                    self.needed = self.needed.max(ledger.view.erasure_index(&erasure)?.unwrap_or(0).saturating_add(1));
                }
                _ => {}
            }
            self.next += 1;
            if matches!(leaf, Leaf::Commit(_)) {
                signature = Some(ledger.view.signature_covering(index)?.1);
                self.finished = self.next >= self.wanted.max(self.needed);
            }
            Line { index, leaf: row.bytes(), signature }.encode_into(&mut packed.leaves)?;
        }
        check_leaves(ledger.view, self.reader.identity(), start..self.next, |_| ())?;
        Ok(Packed { count: self.next - start, ..packed })
    }
}
