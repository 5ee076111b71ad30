//! Checking that a remote's objects are all there and whole, a page of segments at a time.
//!
//! The archive says what each object should hold, so three listings settle most of a page. Only a segment that they
//! do not settle is read.

mod ahead;
mod mend;
mod outline;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

pub(super) use ahead::Ahead;
pub(super) use mend::Mender;
use object_store::PutPayload;
use outline::Outline;

use super::TransferPhase;
use super::bucket::{Bucket, Listed, missing};
use super::compare::{is_ours, require_adjacent};
use super::layout::{Kind, Name, Part, PartEntry, RemoteSegment, altered};
use super::purge::delete_strays;
use super::work::{HEAVY_THREADS, concurrently};
use crate::archive::{Ledger, Reader};
use crate::base::digest::Digest;
use crate::base::error::{ErrorKind, Result};
use crate::base::random;
use crate::format::tlog::Checkpoint;

/// A page ends once it has this many segments, this many leaves, or this many segments that must be read.
const PAGE_SEGMENTS: usize = 256;
const PAGE_LEAVES: u64 = 250_000;
const PAGE_READS: usize = 32;
/// A segment that is larger than this is cheaper to read than to work out.
const SMALL_SEGMENT_LEAVES: u64 = 1024;
const SMALL_SEGMENT_BYTES: u64 = 256 << 10;

/// How much of a remote to check, besides its newest segments.
pub(super) enum Extent {
    All,
    /// The page that starts with the first segment from this index on.
    PageAt(u64),
    /// The first page and one at random, for a push that cannot remember how far the last one came.
    AnyPage,
}

/// What a check has covered.
pub(super) struct Checked {
    pub(super) objects: u64,
    pub(super) is_all: bool,
    /// The index at which the next check should start.
    pub(super) next_page: u64,
}

pub(super) struct Check<'a> {
    bucket: &'a Bucket<'a>,
    reader: &'a Reader,
    mender: &'a Mender<'a>,
    /// The remote's last segment.
    tip: &'a RemoteSegment,
    /// What the remote has beyond the archive. An archive that lacks any of it only looks, and mends nothing.
    ahead: Option<&'a Ahead>,
    objects: AtomicU64,
}

/// The listings of a page, each in the order of the segments.
struct Page {
    segments: Vec<Listed>,
    leaves: Vec<Listed>,
    content: Vec<Listed>,
}

impl Page {
    /// The objects of a kind whose segment starts in `span`.
    fn within(&self, kind: Kind, span: &Range<u64>) -> &[Listed] {
        let listed = match kind {
            Kind::Segment => &self.segments[..],
            Kind::Leaves => &self.leaves,
            Kind::Content => &self.content,
            Kind::Purged => &[],
        };
        let [start, end] = [span.start, span.end].map(|index| listed.partition_point(|it| it.name.first < index));
        &listed[start..end]
    }

    fn size_of(&self, name: Name) -> Option<u64> {
        let siblings = self.within(name.kind, &(name.first..name.first + 1));
        siblings.iter().find(|object| object.name == name).map(|object| object.size)
    }
}

impl<'a> Check<'a> {
    pub(super) fn new(mender: &'a Mender<'a>, tip: &'a RemoteSegment, ahead: Option<&'a Ahead>) -> Self {
        Self { bucket: mender.bucket, reader: mender.reader, mender, tip, ahead, objects: 0.into() }
    }

    /// Checks `extent`, and the segments from the index `newest` on.
    pub(super) fn run(self, extent: Extent, newest: u64) -> Result<Checked> {
        let end = self.tip.end();
        let start = if let Extent::PageAt(index) = extent { index.min(newest) } else { 0 };
        let mut reached = self.page(start)?;
        match extent {
            Extent::All => {
                while reached < end {
                    reached = self.page(reached)?;
                }
            }
            Extent::AnyPage if reached < newest => {
                self.page(reached + u64::from_le_bytes(random::bytes()?) % (newest - reached))?;
            }
            _ => {}
        }
        if reached <= newest {
            self.page(newest)?;
        }
        let (is_all, next_page) = (start == 0 && reached == end, if reached < end { reached } else { 0 });
        Ok(Checked { objects: self.objects.into_inner(), is_all, next_page })
    }

    /// Checks the page that starts with the first segment from `start` on, and gives the index at which it ends.
    fn page(&self, start: u64) -> Result<u64> {
        let end = self.tip.end();
        // A segment is published after its parts, so the later listings have the parts of all in this one.
        let segments = self.bucket.list_some(Kind::Segment, start..end, PAGE_SEGMENTS + 1)?;
        let mut bounds: Vec<_> = segments.iter().map(|segment| segment.name.first).collect();
        if start == 0 && bounds.first() != Some(&0) {
            bounds.insert(0, 0);
        }
        if segments.len() <= PAGE_SEGMENTS {
            bounds.push(end);
        }
        let spans = bounds.windows(2).map(|pair| pair[0]..pair[1]);
        let spans: Vec<_> = spans.take_while(|span| span.start - bounds[0] < PAGE_LEAVES).collect();
        let Some(whole) = spans.last().map(|last| bounds[0]..last.end) else { return Ok(end) };
        let list = |kind| self.bucket.list_some(kind, whole.clone(), usize::MAX);
        let page = Page { segments, leaves: list(Kind::Leaves)?, content: list(Kind::Content)? };

        let (mut unsettled, mut reached) = (Vec::new(), whole.start);
        for span in spans {
            if unsettled.len() == PAGE_READS && !self.bucket.remote.check_all {
                break;
            }
            reached = span.end;
            if !self.is_settled(&span, &page) {
                unsettled.push(span);
            }
        }
        concurrently(HEAVY_THREADS, unsettled.into_iter(), |span| self.examine(span, &page))?;
        (self.bucket.remote.progress)(TransferPhase::Checking, reached, end);
        Ok(reached)
    }

    /// Whether the listings show just the objects of a small segment for `span`, so that none needs reading.
    fn is_settled(&self, span: &Range<u64>, page: &Page) -> bool {
        if self.bucket.remote.check_all
            || span.end - span.start > SMALL_SEGMENT_LEAVES
            || self.ahead.is_some_and(|ahead| span.end > ahead.start)
        {
            return false;
        }
        // Whatever keeps the archive from saying is met again when the segment is examined.
        let Ok(Some(expected)) = self.reader.with_ledger(|ledger| self.small_segment(ledger, span)) else {
            return false;
        };
        let has_content = expected.iter().any(|object| object.name.kind == Kind::Content);
        let settled = expected.iter().all(|object| page.size_of(object.name) == Some(object.size))
            && page.within(Kind::Content, span).len() == usize::from(has_content);
        self.objects.fetch_add(if settled { expected.len() as u64 } else { 0 }, Ordering::Relaxed);
        settled
    }

    /// The objects that a push makes of the leaves in `span`, if their content is small.
    fn small_segment(&self, ledger: &Ledger<'_, '_>, span: &Range<u64>) -> Result<Option<Vec<Listed>>> {
        let outline = Outline::of(ledger, span.clone(), self.tip.end())?;
        if outline.content_size > SMALL_SEGMENT_BYTES {
            return Ok(None);
        }
        let leaves = Digest::of(&outline.leaves);
        let content = Some(outline.content(ledger)?).filter(|bytes| !bytes.is_empty()).map(Digest::of);
        // Only the segment's length counts, and that is the same whatever the root, the key and the signature.
        let archive = self.reader.verifier_key();
        let stand_in = Checkpoint::new(archive.origin(), span.end, leaves, &archive.public_key(), &[0; 64]);
        let part = PartEntry { count: span.end - span.start, leaves, content };
        let segment = RemoteSegment::new(span.start, stand_in, vec![part]);
        let mut objects = vec![
            Listed { name: segment.name(), size: segment.encode()?.len() as u64 },
            Listed { name: Kind::Leaves.of(span.start, leaves), size: outline.leaves.len() as u64 },
        ];
        let size = outline.content_size;
        objects.extend(content.map(|digest| Listed { name: Kind::Content.of(span.start, digest), size }));
        Ok(Some(objects))
    }

    /// Reads, checks and mends what should be one segment for the leaves in `span`. It is more if some are missing.
    fn examine(&self, mut span: Range<u64>, page: &Page) -> Result<()> {
        while !span.is_empty() {
            let segment = match self.ahead {
                Some(ahead) => self.inspect(&span, ahead, page).map_err(ahead::beyond_mending)?,
                None => self.mend(&span, page)?,
            };
            let parts = segment.parts().map(|part| 1 + u64::from(part.content.is_some()));
            self.objects.fetch_add(1 + parts.sum::<u64>(), Ordering::Relaxed);
            span.start = segment.end();
        }
        Ok(())
    }

    /// The segment that starts `span`, if it and its parts are sound.
    fn inspect(&self, span: &Range<u64>, ahead: &Ahead, page: &Page) -> Result<RemoteSegment> {
        let segment = self.segment_at(span.start)?;
        if segment.end() > span.end {
            require_adjacent(&segment, Kind::Segment.at(span.end))?;
        }
        if segment.end() <= ahead.start && !self.reader.with_ledger(|ledger| is_ours(ledger, &segment.checkpoint))? {
            return Err(altered(format_args!("{} has a checkpoint that is not this archive's", segment.name())));
        }
        for part in segment.parts() {
            let size = part.content.map(|name| page.size_of(name).ok_or_else(|| missing(name))).transpose()?;
            ahead.inspect(self.bucket, self.reader, &part, size.unwrap_or(0))?;
        }
        Ok(segment)
    }

    /// The segment that starts `span`, once it and its parts have been made sound.
    fn mend(&self, span: &Range<u64>, page: &Page) -> Result<RemoteSegment> {
        let stored: Vec<_> = page.within(Kind::Content, span).iter().map(|object| object.name).collect();
        let segment = match self.segment_at(span.start) {
            Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
            Ok(segment) if segment.end() <= span.end && self.mend_parts(&segment, page)? => segment,
            _ => self.mender.mend_segment(span.clone(), self.tip.end(), &stored)?,
        };
        // What a backup brought back of an interrupted push may hold erased bytes.
        delete_strays(self.bucket, &segment, segment.end(), &stored).map(|()| segment)
    }

    fn segment_at(&self, first: u64) -> Result<RemoteSegment> {
        if first == self.tip.first { Ok(self.tip.clone()) } else { self.bucket.segment(Kind::Segment.at(first)) }
    }

    /// Makes the segment's parts sound. False if the segment itself does not describe the archive's leaves.
    fn mend_parts(&self, segment: &RemoteSegment, page: &Page) -> Result<bool> {
        if !self.reader.with_ledger(|ledger| is_ours(ledger, &segment.checkpoint))? {
            return Ok(false);
        }
        segment.parts().try_fold(true, |fits, part| Ok(fits && self.mend_part(&part, page)?))
    }

    /// Makes a part's objects sound. False if the part does not describe the archive's leaves.
    fn mend_part(&self, part: &Part, page: &Page) -> Result<bool> {
        let end = self.tip.end();
        let outline = self.reader.with_ledger(|ledger| Outline::of(ledger, part.indexes.clone(), end))?;
        if !outline.fits(part) {
            return Ok(false);
        }
        let leaves = || Ok(outline.leaves.clone().into());
        if !self.is_sound(part.leaves, outline.leaves.len() as u64, page, leaves)? {
            self.mender.mend_object(part.leaves, &leaves()?, part, end)?;
        }
        let content = || self.reader.with_ledger(|ledger| outline.content(ledger)).map(PutPayload::from);
        if let Some(name) = part.content
            && !self.is_sound(name, outline.content_size, page, content)?
        {
            self.mender.mend_object(name, &content()?, part, end)?;
        }
        Ok(true)
    }

    /// Whether an object is listed with this size and, if bytes are checked too, has the `expected` ones.
    fn is_sound(&self, name: Name, size: u64, page: &Page, expected: impl Fn() -> Result<PutPayload>) -> Result<bool> {
        Ok(page.size_of(name) == Some(size)
            && (!self.bucket.remote.check_all || self.bucket.holds(name, &expected()?)? == Some(true)))
    }
}
