//! Finding where a remote ends, and whether it and an archive are one history.

use super::bucket::Bucket;
use super::layout::{Kind, Name, RemoteSegment, altered};
use crate::archive::{Ledger, Reader};
use crate::base::error::{Error, ErrorCause, Result};
use crate::format::tlog::{self, Checkpoint};

/// How far before an index the search for its segment starts. It keeps the listing of an idle poll short.
const FIRST_LOOK: u64 = 64;
/// Fewer objects than this are listed in one request.
const ONE_REQUEST: usize = 1000;

/// The last segment that starts at or before `index`, and all after it. The cost follows how far back that one is.
pub(super) fn segments_from(bucket: &Bucket<'_>, index: u64) -> Result<Vec<Name>> {
    let mut back = FIRST_LOOK;
    loop {
        let mut from = index.saturating_sub(back);
        let mut names = bucket.list(Kind::Segment, from)?;
        if back == FIRST_LOOK && from > 0 && names.first().is_none_or(|name| name.first > index) {
            // Segments that are this long are often few.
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

/// Where a remote stands against an archive whose history it shares.
pub(super) struct Meeting {
    /// The last segment that has any of the archive's leaves.
    pub(super) shared: RemoteSegment,
    /// The segments after it.
    pub(super) later: Vec<Name>,
}

/// Compares the remote with the archive's first `size` leaves. `None` if it is empty; *diverged* if they fork.
pub(super) fn meet(bucket: &Bucket<'_>, reader: &Reader, size: u64) -> Result<Option<Meeting>> {
    let names = segments_from(bucket, size.saturating_sub(1))?;
    let Some((name, later)) = names.split_first() else { return Ok(None) };
    let shared = bucket.segment(*name)?;
    if !agrees(bucket, reader, size, &shared)? {
        return Err(fork(bucket, reader, size, &shared)?);
    }
    if let Some(next) = later.first() {
        require_adjacent(&shared, *next)?;
    }
    Ok(Some(Meeting { shared, later: later.to_vec() }))
}

pub(super) fn require_adjacent(segment: &RemoteSegment, next: Name) -> Result<()> {
    if segment.end() == next.first {
        return Ok(());
    }
    let help = format!("push from the most up-to-date copy of the archive; if no copy is so far on, delete {next}");
    Err(altered(format_args!("{} ends at leaf {}, and the next segment is {next}", segment.name(), segment.end()))
        .with_help(help))
}

/// The signed checkpoint of the commit that holds leaf `index`.
pub(super) fn checkpoint_over(ledger: &Ledger<'_, '_>, origin: &str, index: u64) -> Result<Checkpoint> {
    let commit = ledger.signed_commit(index)?;
    Ok(Checkpoint::new(origin, commit.index + 1, commit.root, &commit.leaf.key, &commit.signature))
}

/// Whether `checkpoint`, which must be no longer than the ledger, is of one of its commits and validly signed by that
/// commit's key. Extension lines and witnesses' signatures make no difference.
pub(super) fn is_ours(ledger: &Ledger<'_, '_>, checkpoint: &Checkpoint) -> Result<bool> {
    let commit = ledger.signed_commit(checkpoint.size().saturating_sub(1))?;
    Ok((checkpoint.origin(), checkpoint.size(), checkpoint.root())
        == (ledger.checkpoint().origin(), commit.index + 1, commit.root)
        && checkpoint.signature_by(&commit.leaf.key).is_some()
        && checkpoint.require_no_bad_signature(ledger.keyring().public_keys()).is_ok())
}

/// Whether the two histories are one up to the end of `segment` or of the archive, whichever comes first.
fn agrees(bucket: &Bucket<'_>, reader: &Reader, size: u64, segment: &RemoteSegment) -> Result<bool> {
    if segment.end() > size {
        return Ok(first_difference(bucket, reader, size, segment)?.is_none());
    }
    reader.with_ledger(|ledger| is_ours(ledger, &segment.checkpoint))
}

/// The first index of `segment` at which the archive has another leaf or signature, and whether it is the leaf.
fn first_difference(
    bucket: &Bucket<'_>,
    reader: &Reader,
    size: u64,
    segment: &RemoteSegment,
) -> Result<Option<(u64, bool)>> {
    for part in segment.parts().take_while(|part| part.indexes.start < size) {
        let object = bucket.require(part.leaves)?;
        let found = reader.with_ledger(|ledger| {
            for (_, line) in (part.indexes.start..size).zip(part.lines(&object)?) {
                let line = line?;
                if ledger.leaf_hash(line.index)? != tlog::leaf_hash(line.leaf) {
                    return Ok(Some((line.index, true)));
                }
                // The last signature covers the whole tree, so it also speaks for the earlier segments.
                if line.index + 1 == size && line.signature != Some(ledger.signed_commit(line.index)?.signature) {
                    return Ok(Some((line.index, false)));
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

/// Says where the histories part, given a segment that does not agree.
fn fork(bucket: &Bucket<'_>, reader: &Reader, size: u64, differing: &RemoteSegment) -> Result<Error> {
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
        Some((0, true)) => Error::diverged("the remote holds another archive: the two differ from leaf 0")
            .with_code("FORKED")
            .with_help("every archive needs a URL of its own"),
        Some((index, true)) => Error::diverged(format!("the remote and this archive fork at leaf {index}"))
            .with_cause(ErrorCause::ForkedAt(index)),
        _ => altered(format_args!("{} has this archive's leaves under another checkpoint", earliest.name())),
    })
}
