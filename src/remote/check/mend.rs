//! Writing a remote's damaged objects again from the archive.

use std::collections::BTreeSet;
use std::ops::Range;

use object_store::{PutMode, PutPayload};
use parking_lot::Mutex;

use super::outline::Outline;
use crate::archive::{Ledger, Reader, check};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::format::tlog;
use crate::remote::bucket::Bucket;
use crate::remote::compare::{is_ours, segments_from};
use crate::remote::layout::{Kind, Name, Part, RemoteSegment, altered};
use crate::remote::upload::{Purpose, Upload};

/// Mends a remote for one push, and keeps the names of what it wrote.
///
/// Each write is made on the condition that the object has not changed since the remote was last seen to end where
/// the archive does. So it cannot bring back bytes that another push has erased meanwhile.
pub(in crate::remote) struct Mender<'a> {
    pub(super) bucket: &'a Bucket<'a>,
    pub(super) reader: &'a Reader,
    mended: Mutex<BTreeSet<String>>,
}

/// A last segment that is damaged, and whose objects of leaves show it to be the archive's own.
pub(in crate::remote) struct DamagedTip {
    span: Range<u64>,
    unless_changed: PutMode,
}

/// An object of leaves that no segment places.
struct LooseLeaves {
    name: Name,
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

    /// Gives one of the objects of `part` these bytes, in a remote that ends at `end`.
    pub(super) fn mend_object(&self, name: Name, payload: &PutPayload, part: &Part, end: u64) -> Result<()> {
        // If it is the archive that is damaged, the remote may have the only good copy.
        self.reader.with_ledger(|ledger| check::require_sound(ledger, part.indexes.clone()))?;
        let mended = self.bucket.unless_changed(name).and_then(|mode| self.replace(name, payload, mode, end));
        mended.map_err(|error| unmended(name, error))
    }

    /// Makes a new segment for the first leaves of `span`, or all of them, in a remote that ends at `end`.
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

    /// The remote's last segment, if that is damaged and an archive of `size` leaves could have made it.
    ///
    /// Nothing after it vouches for it, so it may be another copy's work. It is mended only if its leaves say otherwise.
    pub(in crate::remote) fn damaged_tip(&self, size: u64) -> Result<Option<DamagedTip>> {
        let [name] = segments_from(self.bucket, size - 1)?[..] else { return Ok(None) };
        let unless_changed = self.bucket.unless_changed(name)?;
        match self.bucket.segment(name) {
            Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
            Ok(tip) if tip.end() > size || self.reader.with_ledger(|ledger| is_ours(ledger, &tip.checkpoint))? => {
                return Ok(None);
            }
            _ => {}
        }
        let loose = self.loose_leaves(name.first)?;
        match self.reader.with_ledger(|ledger| end_of_own(ledger, name.first, loose))? {
            Some(end) => Ok(Some(DamagedTip { span: name.first..end, unless_changed })),
            None => Err(altered(format_args!("{name} is not sound, and may have held another copy's leaves"))
                .with_help("push from the copy that pushed last; or, if that is this one, delete that object first")),
        }
    }

    pub(in crate::remote) fn mend_tip(&self, DamagedTip { span, unless_changed }: DamagedTip) -> Result<()> {
        let (first, name, held) = (span.start, Kind::Segment.at(span.start), self.reader.checkpoint()?.size());
        self.require_commits(&span)?;
        let mended = self.upload(span, first, &self.bucket.list(Kind::Content, first)?).and_then(|segment| {
            if segment.end() > held {
                return Err(changed_meanwhile());
            }
            self.replace(name, &segment.encode()?.into(), unless_changed, first + 1)
        });
        mended.map_err(|error| unmended(name, error))
    }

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

    /// Refuses a span that does not consist of whole commits. An object with a segment's name has then set its bound.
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

    fn upload(&self, span: Range<u64>, published: u64, stored: &[Name]) -> Result<RemoteSegment> {
        let Self { bucket, reader, .. } = *self;
        let (stored, purpose) = (stored.iter().copied().collect(), Purpose::Replace { published });
        Upload { reader, bucket, stored, purpose }.parts(span, |_| ())
    }

    /// Writes an object on the condition `mode`, unless the remote has gained a segment from `end` on.
    fn replace(&self, name: Name, payload: &PutPayload, mode: PutMode, end: u64) -> Result<()> {
        if !self.bucket.list(Kind::Segment, end)?.is_empty() {
            return Err(changed_meanwhile());
        }
        self.bucket.put(name, payload, mode)?;
        tracing::warn!(object = %name, "mended a damaged object of the remote");
        self.mended.lock().insert(name.to_string());
        Ok(())
    }
}

/// Where the last commit ends that the `loose` objects reach into, if every one of them holds the ledger's own leaves,
/// from `first` or from where another ends. They must also hold a signature, which speaks for all earlier leaves.
fn end_of_own(ledger: &Ledger<'_, '_>, first: u64, mut loose: Vec<LooseLeaves>) -> Result<Option<u64>> {
    let (size, mut starts, mut reached) = (ledger.size(), vec![first], first);
    while let Some(start) = starts.pop() {
        let hash = ledger.leaf_hash(start)?;
        for LooseLeaves { name, count, .. } in loose.extract_if(.., |object| object.first_leaf == hash) {
            let end = start + count;
            if end > size || name.digest != Some(Digest::of(Outline::of(ledger, start..end, size)?.leaves)) {
                return Ok(None);
            }
            reached = reached.max(end);
            starts.extend((end < size).then_some(end));
        }
    }
    if !loose.is_empty() || reached < ledger.commit_end(first)? {
        return Ok(None);
    }
    Ok(Some(ledger.commit_end(reached - 1)?))
}

/// The error on which a push starts over.
pub(super) fn changed_meanwhile() -> Error {
    Error::busy("the archive or the remote kept changing while the remote was checked")
}

/// Reports a failed write as the damage that it leaves.
fn unmended(name: Name, error: Error) -> Error {
    if error.kind() != ErrorKind::Io {
        return error;
    }
    altered(format_args!("{name} is missing or wrong, and could not be written again"))
        .with_source(error)
        .with_help("push again, with the right to overwrite that object")
}
