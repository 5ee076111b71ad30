//! Finding where a remote ends, and whether it holds the same history as an archive.

use super::bucket::Bucket;
use super::layout::{Kind, Name, RemoteSegment, altered};
use crate::archive::{Ledger, Reader};
use crate::base::error::{Error, ErrorCause, Result};
use crate::format::tlog::{self, Checkpoint};

/// How many leaves before an index the search for its remote segment starts. A small number keeps the listing short
/// when a poll finds nothing new.
const FIRST_LOOK: u64 = 64;
/// S3 lists up to this many objects in one request.
const ONE_REQUEST: usize = 1000;

/// The names of the last remote segment that starts at or before `index`, and of all later ones.
///
/// A listing only goes forwards, so the search starts ever further back. Its cost grows with the distance from `index`
/// to the start of that remote segment.
pub(super) fn segments_from(bucket: &Bucket<'_>, index: u64) -> Result<Vec<Name>> {
    let mut back = FIRST_LOOK;
    loop {
        let mut from = index.saturating_sub(back);
        let mut names = bucket.list(Kind::Segment, from)?;
        if back == FIRST_LOOK && from > 0 && names.first().is_none_or(|name| name.first > index) {
            // The remote segment is long. A remote of long ones often has so few that one request lists them all.
            let listed = bucket.list_some(Kind::Segment, 0..u64::MAX, ONE_REQUEST)?;
            if listed.len() < ONE_REQUEST {
                (from, names) = (0, listed.iter().map(|segment| segment.name).collect());
            }
        }
        match names.iter().rposition(|name| name.first <= index) {
            Some(at) => return Ok(names.split_off(at)),
            None if from > 0 => back = back.saturating_mul(16),
            None if names.is_empty() => return Ok(names),
            None => return Err(super::bucket::missing(Kind::Segment.at(0))),
        }
    }
}

/// Where the archive ends within a remote that holds the same history.
pub(super) struct Overlap {
    /// The last remote segment that has any of the archive's leaves.
    pub(super) shared: RemoteSegment,
    /// The remote segments after `shared`. The archive has none of their leaves.
    pub(super) later: Vec<Name>,
}

/// Compares the remote with the archive's first `size` leaves. `None` if the remote is empty; *diverged* if they fork.
pub(super) fn find_overlap(bucket: &Bucket<'_>, reader: &Reader, size: u64) -> Result<Option<Overlap>> {
    let names = segments_from(bucket, size.saturating_sub(1))?;
    let Some((name, later)) = names.split_first() else { return Ok(None) };
    let shared = bucket.segment(*name)?;
    if !agrees(bucket, reader, size, &shared)? {
        return Err(fork_error(bucket, reader, size, &shared)?);
    }
    if let Some(next) = later.first() {
        require_adjacent(&shared, *next)?;
    }
    Ok(Some(Overlap { shared, later: later.to_vec() }))
}

/// Reports damage unless the remote segment `next` starts where `segment` ends.
pub(super) fn require_adjacent(segment: &RemoteSegment, next: Name) -> Result<()> {
    if segment.end() == next.first {
        return Ok(());
    }
    let help = format!("push from the most up-to-date copy of the archive; if no copy is so far on, delete {next}");
    Err(altered(format_args!("{} ends at leaf {}, and the next segment is {next}", segment.name(), segment.end()))
        .with_help(help))
}

/// The signed checkpoint of the commit that holds leaf `index`.
pub(super) fn checkpoint_of_commit(ledger: &Ledger<'_>, origin: &str, index: u64) -> Result<Checkpoint> {
    let commit = ledger.signed_commit(index)?;
    Ok(Checkpoint::new(origin, commit.index + 1, commit.root, &commit.leaf.key, &commit.signature))
}

/// Whether `checkpoint` describes one of the ledger's commits, and is validly signed by that commit's key.
///
/// The checkpoint must be no longer than the ledger. Its extension lines and witnesses' signatures are ignored.
pub(super) fn is_own_checkpoint(ledger: &Ledger<'_>, checkpoint: &Checkpoint) -> Result<bool> {
    let commit = ledger.signed_commit(checkpoint.size().saturating_sub(1))?;
    Ok((checkpoint.origin(), checkpoint.size(), checkpoint.root())
        == (ledger.checkpoint().origin(), commit.index + 1, commit.root)
        && checkpoint.signature_by(&commit.leaf.key).is_some()
        && checkpoint.require_no_bad_signature(ledger.keyring().public_keys()).is_ok())
}

/// Whether the remote and the archive agree up to the end of `segment`, or up to `size` if that comes first.
fn agrees(bucket: &Bucket<'_>, reader: &Reader, size: u64, segment: &RemoteSegment) -> Result<bool> {
    if segment.end() > size {
        return Ok(first_difference(bucket, reader, size, segment)?.is_none());
    }
    reader.with_ledger(|ledger| is_own_checkpoint(ledger, &segment.checkpoint))
}

/// How a remote segment differs from the archive.
enum Difference {
    /// The leaves at this index differ.
    Leaf(u64),
    /// The leaves are the same, but the signatures of the archive's last commit differ.
    Signature,
}

/// The first difference between `segment` and the archive's first `size` leaves.
fn first_difference(
    bucket: &Bucket<'_>,
    reader: &Reader,
    size: u64,
    segment: &RemoteSegment,
) -> Result<Option<Difference>> {
    for part in segment.parts().take_while(|part| part.indexes.start < size) {
        let object = bucket.require(part.leaves)?;
        let found = reader.with_ledger(|ledger| {
            for (_, line) in (part.indexes.start..size).zip(part.lines(&object)?) {
                let line = line?;
                if ledger.leaf_hash(line.index)? != tlog::leaf_hash(line.leaf) {
                    return Ok(Some(Difference::Leaf(line.index)));
                }
                // The archive's last signature covers the whole tree, so comparing it also compares the leaves of the
                // earlier remote segments.
                if line.index + 1 == size && line.signature != Some(ledger.signed_commit(line.index)?.signature) {
                    return Ok(Some(Difference::Signature));
                }
            }
            Ok(None)
        })?;
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

/// Builds the error that says where the histories fork, given a remote segment that disagrees with the archive.
///
/// Each checkpoint covers all earlier leaves, so a binary search finds the earliest remote segment that disagrees.
fn fork_error(bucket: &Bucket<'_>, reader: &Reader, size: u64, differing: &RemoteSegment) -> Result<Error> {
    let mut earlier = bucket.list(Kind::Segment, 0)?;
    earlier.retain(|name| name.first < differing.first);
    let (mut earliest, mut suspects) = (differing.clone(), &earlier[..]);
    while let (before, [middle, after @ ..]) = suspects.split_at(suspects.len() / 2) {
        let segment = bucket.segment(*middle)?;
        if agrees(bucket, reader, size, &segment)? {
            suspects = after;
        } else {
            (earliest, suspects) = (segment, before);
        }
    }
    Ok(match first_difference(bucket, reader, size, &earliest)? {
        Some(Difference::Leaf(0)) => Error::diverged("the remote holds another archive: the two differ from leaf 0")
            .with_code("FORKED")
            .with_help("every archive needs a URL of its own"),
        Some(Difference::Leaf(index)) => Error::diverged(format!("the remote and this archive fork at leaf {index}"))
            .with_cause(ErrorCause::ForkedAt(index)),
        _ => altered(format_args!("{} has this archive's leaves under another checkpoint", earliest.name())),
    })
}
