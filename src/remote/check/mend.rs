//! Writing a remote's damaged objects again from the archive.

use std::collections::BTreeSet;
use std::ops::Range;

use object_store::{PutMode, PutPayload};

use super::expected::ExpectedPart;
use crate::archive::{Ledger, Reader, check};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::sync::Mutex;
use crate::format::tlog;
use crate::remote::bucket::Bucket;
use crate::remote::compare::{is_own_checkpoint, segments_from};
use crate::remote::layout::{Kind, Name, Part, RemoteSegment, altered};
use crate::remote::upload::{Purpose, Upload};

/// Mends a remote during one push, and keeps the names of the objects that it wrote.
///
/// Mending must not bring back bytes that another push has purged meanwhile. So the mender notes the object's version,
/// then confirms that the remote has not grown, and then writes on the condition that the version is unchanged.
pub(in crate::remote) struct Mender<'a> {
    pub(super) bucket: &'a Bucket<'a>,
    pub(super) reader: &'a Reader,
    mended: Mutex<BTreeSet<String>>,
}

/// A damaged tip whose leaves objects show that it was pushed from this archive.
pub(in crate::remote) struct DamagedTip {
    /// The leaves that the new tip must cover.
    span: Range<u64>,
    /// The condition that the damaged object is still the one that was examined.
    unless_changed: PutMode,
}

/// A leaves object of a damaged tip. Without the tip's list of parts, the index of its first leaf is unknown.
struct LooseLeaves {
    name: Name,
    /// The hash of its first leaf.
    first_leaf: Digest,
    count: u64,
}

impl<'a> Mender<'a> {
    pub(in crate::remote) fn new(bucket: &'a Bucket<'a>, reader: &'a Reader) -> Self {
        Self { bucket, reader, mended: Mutex::default() }
    }

    pub(in crate::remote) fn mended(&self) -> Vec<String> {
        self.mended.lock().iter().cloned().collect()
    }

    /// Writes `payload` to `name`, which is one of the objects of `part`. The remote must still end at `end`.
    pub(super) fn mend_object(&self, name: Name, payload: &PutPayload, part: &Part, end: u64) -> Result<()> {
        // The archive's own leaves are verified first. If they are damaged, the remote may have the only good copy.
        self.reader.with_ledger(|ledger| check::require_sound(ledger, part.indexes.clone()))?;
        self.mend_checked(name, payload, end)
    }

    /// As [`mend_object`](Self::mend_object), for a `payload` that is known to be right.
    pub(super) fn mend_checked(&self, name: Name, payload: &PutPayload, end: u64) -> Result<()> {
        let mended = self.bucket.unless_changed(name).and_then(|mode| self.replace(name, payload, mode, end));
        mended.map_err(|error| unmended(name, error))
    }

    /// Writes a new remote segment at the start of `span`. It covers all of `span` unless that is too large for one.
    /// The remote must still end at `end`.
    pub(super) fn mend_segment(&self, span: Range<u64>, end: u64, stored: &[Name]) -> Result<RemoteSegment> {
        let name = Kind::Segment.at(span.start);
        self.require_commits(&span)?;
        let mended = self.bucket.unless_changed(name).and_then(|mode| {
            let segment = self.upload(span.clone(), end, stored)?;
            if segment.end() > span.end {
                return Err(changed_meanwhile());
            }
            self.replace(name, &segment.encode()?.into(), mode, end).map(|()| segment)
        });
        mended.map_err(|error| unmended(name, error))
    }

    /// Gives the remote's tip, if the tip is damaged and an archive of `size` leaves could have pushed it.
    ///
    /// No later checkpoint shows whose leaves a tip held, so another copy of the archive may have pushed it. That is an
    /// error, unless the tip's leaves objects show that the leaves are this archive's.
    pub(in crate::remote) fn damaged_tip(&self, size: u64) -> Result<Option<DamagedTip>> {
        let [name] = segments_from(self.bucket, size - 1)?[..] else { return Ok(None) };
        let unless_changed = self.bucket.unless_changed(name)?;
        match self.bucket.segment(name) {
            Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
            Ok(tip)
                if tip.end() > size
                    || self.reader.with_ledger(|ledger| is_own_checkpoint(ledger, &tip.checkpoint))? =>
            {
                return Ok(None);
            }
            _ => {}
        }
        let loose = self.loose_leaves(name.first)?;
        match self.reader.with_ledger(|ledger| end_of_own_tip(ledger, name.first, loose))? {
            Some(end) => Ok(Some(DamagedTip { span: name.first..end, unless_changed })),
            None => Err(altered(format_args!("{name} is not sound, and may have held another copy's leaves"))
                .with_help("push from the copy that pushed last; or, if that is this one, delete that object first")),
        }
    }

    /// Replaces a damaged tip with a new remote segment.
    pub(in crate::remote) fn mend_tip(&self, DamagedTip { span, unless_changed }: DamagedTip) -> Result<()> {
        let (first, name, archive_size) = (span.start, Kind::Segment.at(span.start), self.reader.checkpoint()?.size());
        self.require_commits(&span)?;
        let mended = self.upload(span, first, &self.bucket.list(Kind::Content, first)?).and_then(|segment| {
            if segment.end() > archive_size {
                return Err(changed_meanwhile());
            }
            self.replace(name, &segment.encode()?.into(), unless_changed, first + 1)
        });
        mended.map_err(|error| unmended(name, error))
    }

    /// Reads every leaves object that was uploaded for a remote segment at the index `first`.
    fn loose_leaves(&self, first: u64) -> Result<Vec<LooseLeaves>> {
        let listed = self.bucket.list_some(Kind::Leaves, first..first + 1, usize::MAX)?;
        let read = |name| {
            let object = self.bucket.require(name)?;
            let leaves = || object.split(|byte| *byte == b'\n').filter(|line| line.starts_with(b"{"));
            let first_leaf = tlog::leaf_hash(leaves().next().unwrap_or_default());
            Ok(LooseLeaves { name, first_leaf, count: leaves().count() as u64 })
        };
        listed.iter().map(|object| read(object.name)).collect()
    }

    /// Refuses a span that starts or ends inside a commit. Spans come from the names in `ledger/`, so such a span means
    /// that something other than a push created an object there.
    fn require_commits(&self, span: &Range<u64>) -> Result<()> {
        for bound in [span.start, span.end].into_iter().filter(|bound| *bound > 0) {
            if self.reader.with_ledger(|ledger| ledger.commit_end(bound - 1))? != bound {
                let name = Kind::Segment.at(bound);
                return Err(altered(format_args!("{name} is named for a leaf in the middle of a commit"))
                    .with_help("no push made that object; delete it"));
            }
        }
        Ok(())
    }

    fn upload(&self, span: Range<u64>, published_end: u64, stored: &[Name]) -> Result<RemoteSegment> {
        let Self { bucket, reader, .. } = *self;
        let (stored, purpose) = (stored.iter().copied().collect(), Purpose::Replace { published_end });
        Upload { reader, bucket, stored, purpose }.parts(span, |_| ())
    }

    /// Writes an object on the condition `mode`. *Busy* if the remote has gained a remote segment at or after `end`.
    fn replace(&self, name: Name, payload: &PutPayload, mode: PutMode, end: u64) -> Result<()> {
        if !self.bucket.list(Kind::Segment, end)?.is_empty() {
            return Err(changed_meanwhile());
        }
        self.bucket.put(name, payload, mode)?;
        tracing::warn!(remote = %self.bucket.remote, object = %name, "mended a damaged object of the remote");
        self.mended.lock().insert(name.to_string());
        Ok(())
    }
}

/// Where a damaged tip that starts at `first` should end, if its `loose` objects show that it held this ledger's
/// leaves.
///
/// Each object must hold exactly the ledger's leaves, starting at `first` or where another object ends. Together they
/// must include a commit's signature, since that also covers all the leaves before `first`. The result is the end of
/// the last commit that the objects reach into.
fn end_of_own_tip(ledger: &Ledger<'_>, first: u64, mut loose: Vec<LooseLeaves>) -> Result<Option<u64>> {
    let (size, mut starts, mut reached) = (ledger.size(), vec![first], first);
    while let Some(start) = starts.pop() {
        let hash = ledger.leaf_hash(start)?;
        for LooseLeaves { name, count, .. } in loose.extract_if(.., |object| object.first_leaf == hash) {
            let end = start + count;
            if end > size || name.digest != Some(Digest::of(ExpectedPart::of(ledger, start..end, size)?.leaves)) {
                return Ok(None);
            }
            reached = reached.max(end);
            if end < size {
                starts.push(end);
            }
        }
    }
    if !loose.is_empty() || reached < ledger.commit_end(first)? {
        return Ok(None);
    }
    Ok(Some(ledger.commit_end(reached - 1)?))
}

/// The error for a change to the archive or the remote during the check. It makes the push start over.
pub(super) fn changed_meanwhile() -> Error {
    Error::busy("the archive or the remote kept changing while the remote was checked")
}

/// Reports a failure to write `name` as damage, since the object is still missing or wrong.
fn unmended(name: Name, error: Error) -> Error {
    if error.kind() != ErrorKind::Io {
        return error;
    }
    altered(format_args!("{name} is missing or wrong, and could not be written again"))
        .with_source(error)
        .with_help("push again, with the right to overwrite that object")
}
