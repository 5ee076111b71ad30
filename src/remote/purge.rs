//! Removing bytes from a remote: content that was erased, and strays, the uploads that no remote segment names.

use std::collections::{BTreeSet, HashSet};

use object_store::PutPayload;

use super::bucket::Bucket;
use super::compare::segments_from;
use super::layout::{Kind, Name, Part, RemoteSegment, altered, records, write_record};
use super::pieces;
use super::threads::{HEAVY_THREADS, LIGHT_THREADS, concurrently};
use crate::archive::Reader;
use crate::base::error::Result;
use crate::format::leaf::Leaf;

/// Calls [`delete_strays`], but only if every content object that `segment` names is among those `stored`.
pub(super) fn delete_strays_if_whole(
    bucket: &Bucket<'_>,
    segment: &RemoteSegment,
    until: u64,
    stored: &[Name],
) -> Result<()> {
    // If the remote segment is damaged, an apparent stray may be the only copy of its content. It is kept until the
    // push's check has mended the damage.
    let listed: HashSet<_> = stored.iter().filter(|name| name.first == segment.first).collect();
    if segment.parts().filter_map(|part| part.content).all(|name| listed.contains(&name)) {
        delete_strays(bucket, segment, until, stored)?;
    }
    Ok(())
}

/// Deletes the strays among the `stored` content objects that were uploaded for an index in `segment.first..until`.
///
/// The published `segment` covers those indexes, so no push can publish an object there that `segment` does not name.
pub(super) fn delete_strays(bucket: &Bucket<'_>, segment: &RemoteSegment, until: u64, stored: &[Name]) -> Result<()> {
    let named: HashSet<_> = segment.parts().filter_map(|part| part.content).collect();
    let strays = stored.iter().filter(|name| (segment.first..until).contains(&name.first) && !named.contains(name));
    let strays: Vec<_> = strays.collect();
    concurrently(LIGHT_THREADS, strays.iter(), |name| bucket.delete(**name))?;
    if !strays.is_empty() {
        tracing::info!(remote = %bucket.remote, objects = strays.len(), "deleted uploads that were never published");
    }
    Ok(())
}

/// Removes from the earlier remote segments the content that the published `segment` erases.
///
/// A mark is written at the end, so that later pushes skip the work. Until then, each push repeats it.
pub(super) fn purge_erased(bucket: &Bucket<'_>, reader: &Reader, segment: &RemoteSegment) -> Result<()> {
    let (erased, mark) = (erased_by(reader, segment)?, segment.purge_mark());
    let Some(&lowest) = erased.first() else { return Ok(()) };
    if bucket.get(mark)?.is_some() {
        return Ok(());
    }
    let span = lowest..segment.first;
    for rom in pieces::pieced_roms(reader, &span)?.iter().filter(|rom| erased.contains(&rom.pieces.index)) {
        pieces::delete_unwanted(bucket, reader, &(rom.pieces.index..rom.pieces.index + 1), segment.end())?;
    }
    let names = segments_from(bucket, lowest)?;
    let touched = names.windows(2).filter(|pair| erased.range(pair[0].first..pair[1].first).next().is_some());
    let touched = concurrently(LIGHT_THREADS, touched, |pair| bucket.segment(pair[0]))?;
    let parts: Vec<_> = touched.iter().flat_map(RemoteSegment::parts).collect();
    if parts.iter().map(|part| erased.range(part.indexes.clone()).count()).sum::<usize>() != erased.len() {
        return Err(altered("a segment that holds erased content is missing"));
    }
    concurrently(HEAVY_THREADS, parts.iter(), |part| remove_records(bucket, part, &erased))?;
    let stored = bucket.list(Kind::Content, touched.first().map_or(0, |segment| segment.first))?;
    for segment in &touched {
        delete_strays_if_whole(bucket, segment, segment.first + 1, &stored)?;
    }
    bucket.create(mark, &PutPayload::new())?;
    tracing::info!(remote = %bucket.remote, records = erased.len(), "purged erased content from the remote");
    Ok(())
}

/// The indexes of the earlier leaves whose content `segment` erases.
///
/// Its own leaves need no purge, since a push never publishes a remote segment with content that the same one erases.
fn erased_by(reader: &Reader, segment: &RemoteSegment) -> Result<BTreeSet<u64>> {
    let mut erased = BTreeSet::new();
    if segment.first == 0 || !reader.has_erasures()? {
        return Ok(erased);
    }
    for (_, entry) in (segment.first..segment.end()).zip(reader.ledger(segment.first)) {
        if let Leaf::Erase(erase) = entry?.leaf {
            let holders = reader.owners_of(&erase.target)?;
            erased.extend(holders.into_iter().filter(|index| *index < segment.first));
        }
    }
    Ok(erased)
}

/// Rewrites the part's content object without the records of the `erased` leaves, if it has any.
fn remove_records(bucket: &Bucket<'_>, part: &Part, erased: &BTreeSet<u64>) -> Result<()> {
    let Some(name) = part.content.filter(|_| erased.range(part.indexes.clone()).next().is_some()) else {
        return Ok(());
    };
    bucket.edit(name, |old| {
        let mut new = Vec::with_capacity(old.len());
        for (index, bytes) in records(name, part.indexes.clone(), old)? {
            if !erased.contains(&index) {
                write_record(&mut new, index, bytes);
            }
        }
        Ok((new.len() < old.len()).then_some(new))
    })
}
