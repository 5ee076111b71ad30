//! Checking, at the end of a push, that the remote's objects are all there and whole.
//!
//! The check goes a *page* at a time. A page is a bounded series of consecutive remote segments, so that a push to a
//! large remote stays cheap.
//!
//! The archive determines what each object should hold. A small remote segment is *settled* if the listings of its
//! three kinds of object show exactly the expected names and sizes. Only the unsettled ones are downloaded.
//!
//! An archive that has all of the remote's leaves mends what is wrong. An archive that is behind only reports it.

mod expected;
mod later;
mod mend;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use expected::ExpectedPart;
pub(super) use later::LaterLeaves;
pub(super) use mend::Mender;
use object_store::PutPayload;

use super::TransferPhase;
use super::bucket::{Bucket, Comparison, Listed, missing};
use super::compare::{is_own_checkpoint, require_adjacent};
use super::layout::{Kind, Name, Part, PartEntry, RemoteSegment, altered};
use super::pieces;
use super::purge::delete_strays;
use super::threads::{HEAVY_THREADS, concurrently};
use crate::archive::{Ledger, Reader};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::random;
use crate::format::tlog::Checkpoint;

/// A page ends at the first of three limits: its remote segments, its leaves, and its unsettled remote segments.
const PAGE_SEGMENTS: usize = 256;
const PAGE_LEAVES: u64 = 250_000;
const PAGE_READS: usize = 32;
/// A remote segment beyond either of these sizes is never settled. Downloading its list of parts is cheaper than
/// computing its objects' names from the archive.
const SMALL_SEGMENT_LEAVES: u64 = 1024;
const SMALL_SEGMENT_BYTES: u64 = 256 << 10;

/// How much of a remote to check, besides its newest remote segments.
pub(super) enum Scope {
    All,
    /// The page that starts with the first remote segment at or after this index.
    PageAt(u64),
    /// The first page and a random one. This is for a push that cannot record where the previous check stopped.
    AnyPage,
}

/// What a check has covered.
pub(super) struct Checked {
    /// How many objects were checked.
    pub(super) objects: u64,
    /// Whether those were all of the remote's objects.
    pub(super) is_all: bool,
    /// The index at which the next check should start.
    pub(super) next_page: u64,
}

pub(super) struct Check<'a> {
    bucket: &'a Bucket<'a>,
    reader: &'a Reader,
    mender: &'a Mender<'a>,
    /// The last remote segment.
    tip: &'a RemoteSegment,
    /// The remote's leaves beyond the archive's. If there are any, the archive is behind and the check mends nothing.
    later_leaves: Option<&'a LaterLeaves>,
    /// How many objects have been checked so far.
    objects: AtomicU64,
}

/// The state of a remote segment's parts after an attempt to mend them.
#[derive(PartialEq, Eq)]
enum Parts {
    /// Their objects are now as they should be.
    Sound,
    /// The remote segment does not describe the archive's leaves, so the remote segment itself must be replaced.
    Misdescribed,
}

/// The listed objects of one page, each kind in the order of the remote segments.
struct Page {
    segments: Vec<Listed>,
    leaves: Vec<Listed>,
    content: Vec<Listed>,
}

impl Page {
    /// The objects of a kind whose remote segment starts in `span`.
    fn within(&self, kind: Kind, span: &Range<u64>) -> &[Listed] {
        let listed = match kind {
            Kind::Segment => &self.segments[..],
            Kind::Leaves => &self.leaves,
            Kind::Content => &self.content,
            Kind::Piece | Kind::Purged => &[],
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
    pub(super) fn new(mender: &'a Mender<'a>, tip: &'a RemoteSegment, later_leaves: Option<&'a LaterLeaves>) -> Self {
        Self { bucket: mender.bucket, reader: mender.reader, mender, tip, later_leaves, objects: 0.into() }
    }

    /// Checks `scope`, and also the page that starts at the index `newest`.
    pub(super) fn run(self, scope: Scope, newest: u64) -> Result<Checked> {
        let end = self.tip.end();
        let start = if let Scope::PageAt(index) = scope { index.min(newest) } else { 0 };
        let mut reached = self.page(start)?;
        match scope {
            Scope::All => {
                while reached < end {
                    reached = self.page(reached)?;
                }
            }
            Scope::AnyPage if reached < newest => {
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

    /// Checks the page that starts with the first remote segment at or after `start`. Gives the index at which it ends.
    fn page(&self, start: u64) -> Result<u64> {
        let end = self.tip.end();
        // Remote segments are listed first. Their parts were uploaded before them, so the later listings include every
        // part of the remote segments in this listing.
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
        self.check_pieces(whole.start..reached)?;
        (self.bucket.remote.progress)(TransferPhase::Checking, reached, end);
        Ok(reached)
    }

    /// Checks the pieces of the archive's ROMs at `indexes`, and mends them unless the archive is behind.
    fn check_pieces(&self, mut indexes: Range<u64>) -> Result<()> {
        let Self { bucket, reader, later_leaves, .. } = *self;
        indexes.end = indexes.end.min(later_leaves.map_or(u64::MAX, |later| later.start));
        let (mut roms, end) = (pieces::pieced_roms(reader, &indexes)?, self.tip.end());
        if roms.iter().any(|rom| rom.erased_at.is_some_and(|at| at >= end)) {
            return Err(mend::changed_meanwhile());
        }
        roms.retain(|rom| rom.erased_at.is_none() && later_leaves.is_none_or(|later| !later.erases(rom.pieces.digest)));
        let stored = if roms.is_empty() { HashMap::new() } else { pieces::listed(bucket, &indexes)? };
        let all = roms.iter().flat_map(|rom| rom.pieces.each().map(|(name, range)| (rom.pieces, name, range)));
        concurrently(HEAVY_THREADS, all, |(of_rom, name, range)| {
            self.objects.fetch_add(1, Ordering::Relaxed);
            let expected = || {
                let erased =
                    |error: Error| if error.kind() == ErrorKind::Erased { mend::changed_meanwhile() } else { error };
                pieces::payload(reader, of_rom, range.clone()).map_err(erased)
            };
            match later_leaves {
                _ if self.is_as_expected(name, stored.get(&name).copied(), range.end - range.start, expected)? => {
                    Ok(())
                }
                Some(_) => Err(later::beyond_mending(altered(format_args!("{name} is missing or wrong")))),
                None => self.mender.mend_checked(name, &expected()?, end),
            }
        })?;
        if later_leaves.is_some() { Ok(()) } else { pieces::delete_unwanted(bucket, reader, &indexes, end) }
    }

    /// Whether `span` is a small remote segment whose listed objects have exactly the expected names and sizes.
    fn is_settled(&self, span: &Range<u64>, page: &Page) -> bool {
        if self.bucket.remote.check_all
            || span.end - span.start > SMALL_SEGMENT_LEAVES
            || self.later_leaves.is_some_and(|later_leaves| span.end > later_leaves.start)
        {
            return false;
        }
        // An error is not lost here. The remote segment stays unsettled, and examining it meets the same error.
        let Ok(Some(expected)) = self.reader.with_ledger(|ledger| self.small_segment(ledger, span)) else {
            return false;
        };
        let has_content = expected.iter().any(|object| object.name.kind == Kind::Content);
        let settled = expected.iter().all(|object| page.size_of(object.name) == Some(object.size))
            && page.within(Kind::Content, span).len() == usize::from(has_content);
        if settled {
            self.objects.fetch_add(expected.len() as u64, Ordering::Relaxed);
        }
        settled
    }

    /// The names and sizes of the objects that a push would write for the leaves in `span`. `None` if their content is
    /// large.
    fn small_segment(&self, ledger: &Ledger<'_>, span: &Range<u64>) -> Result<Option<Vec<Listed>>> {
        let expected_part = ExpectedPart::of(ledger, span.clone(), self.tip.end())?;
        if expected_part.content_size > SMALL_SEGMENT_BYTES {
            return Ok(None);
        }
        let leaves = Digest::of(&expected_part.leaves);
        let content = Some(expected_part.content(ledger)?).filter(|bytes| !bytes.is_empty()).map(Digest::of);
        // Only the size of the remote segment's object is compared. That size does not depend on the checkpoint's root,
        // key or signature, so placeholders serve for them.
        let archive = self.reader.verifier_key();
        let stand_in = Checkpoint::new(archive.origin(), span.end, leaves, &archive.public_key(), &[0; 64]);
        let part = PartEntry { count: span.end - span.start, leaves, content };
        let segment = RemoteSegment::new(span.start, stand_in, vec![part]);
        let mut objects = vec![
            Listed { name: segment.name(), size: segment.encode()?.len() as u64 },
            Listed { name: Kind::Leaves.of(span.start, leaves), size: expected_part.leaves.len() as u64 },
        ];
        if let Some(digest) = content {
            objects.push(Listed { name: Kind::Content.of(span.start, digest), size: expected_part.content_size });
        }
        Ok(Some(objects))
    }

    /// Reads and checks the remote segment for the leaves in `span`, and mends it unless the archive is behind.
    ///
    /// The listing shows at most one remote segment in `span`. If some are missing, mending may write several.
    fn examine(&self, mut span: Range<u64>, page: &Page) -> Result<()> {
        while !span.is_empty() {
            let segment = match self.later_leaves {
                Some(later_leaves) => self.inspect(&span, later_leaves, page).map_err(later::beyond_mending)?,
                None => self.mend(&span, page)?,
            };
            let parts = segment.parts().map(|part| 1 + u64::from(part.content.is_some()));
            self.objects.fetch_add(1 + parts.sum::<u64>(), Ordering::Relaxed);
            span.start = segment.end();
        }
        Ok(())
    }

    /// Checks the remote segment at the start of `span` and its parts, without mending, and gives the remote segment.
    fn inspect(&self, span: &Range<u64>, later_leaves: &LaterLeaves, page: &Page) -> Result<RemoteSegment> {
        let segment = self.segment_at(span.start)?;
        if segment.end() > span.end {
            require_adjacent(&segment, Kind::Segment.at(span.end))?;
        }
        if segment.end() <= later_leaves.start
            && !self.reader.with_ledger(|ledger| is_own_checkpoint(ledger, &segment.checkpoint))?
        {
            return Err(altered(format_args!("{} has a checkpoint that is not this archive's", segment.name())));
        }
        for part in segment.parts() {
            let size = part.content.map(|name| page.size_of(name).ok_or_else(|| missing(name))).transpose()?;
            later_leaves.inspect(self.bucket, self.reader, &part, size.unwrap_or(0))?;
        }
        Ok(segment)
    }

    /// Checks and mends the remote segment at the start of `span` and its parts, and gives the remote segment.
    fn mend(&self, span: &Range<u64>, page: &Page) -> Result<RemoteSegment> {
        let stored: Vec<_> = page.within(Kind::Content, span).iter().map(|object| object.name).collect();
        let segment = match self.segment_at(span.start) {
            Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
            Ok(segment) if segment.end() <= span.end && self.mend_parts(&segment, page)? == Parts::Sound => segment,
            _ => self.mender.mend_segment(span.clone(), self.tip.end(), &stored)?,
        };
        // Restoring a backup of the remote can bring back the strays of an interrupted push, which may hold erased
        // bytes.
        delete_strays(self.bucket, &segment, segment.end(), &stored).map(|()| segment)
    }

    fn segment_at(&self, first: u64) -> Result<RemoteSegment> {
        if first == self.tip.first { Ok(self.tip.clone()) } else { self.bucket.segment(Kind::Segment.at(first)) }
    }

    /// Mends the objects of each part of `segment`.
    fn mend_parts(&self, segment: &RemoteSegment, page: &Page) -> Result<Parts> {
        if !self.reader.with_ledger(|ledger| is_own_checkpoint(ledger, &segment.checkpoint))? {
            return Ok(Parts::Misdescribed);
        }
        for part in segment.parts() {
            if self.mend_part(&part, page)? == Parts::Misdescribed {
                return Ok(Parts::Misdescribed);
            }
        }
        Ok(Parts::Sound)
    }

    /// Mends the two objects of `part`.
    fn mend_part(&self, part: &Part, page: &Page) -> Result<Parts> {
        let end = self.tip.end();
        let expected_part = self.reader.with_ledger(|ledger| ExpectedPart::of(ledger, part.indexes.clone(), end))?;
        if !expected_part.fits(part) {
            return Ok(Parts::Misdescribed);
        }
        let leaves = || Ok(expected_part.leaves.clone().into());
        if !self.is_as_expected(part.leaves, page.size_of(part.leaves), expected_part.leaves.len() as u64, leaves)? {
            self.mender.mend_object(part.leaves, &leaves()?, part, end)?;
        }
        let content = || self.reader.with_ledger(|ledger| expected_part.content(ledger)).map(PutPayload::from);
        if let Some(name) = part.content
            && !self.is_as_expected(name, page.size_of(name), expected_part.content_size, content)?
        {
            self.mender.mend_object(name, &content()?, part, end)?;
        }
        Ok(Parts::Sound)
    }

    /// Whether an object is `listed` with this `size`. With `check_all`, it must also have the `expected` bytes.
    fn is_as_expected(
        &self,
        name: Name,
        listed: Option<u64>,
        size: u64,
        expected: impl Fn() -> Result<PutPayload>,
    ) -> Result<bool> {
        Ok(listed == Some(size)
            && (!self.bucket.remote.check_all || self.bucket.compare(name, &expected()?)? == Comparison::Same))
    }
}
