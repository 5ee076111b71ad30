//! Taking bytes off a remote: content that was erased, and uploads that no segment will ever name.

use std::collections::{BTreeSet, HashSet};

use object_store::PutPayload;

use super::bucket::Bucket;
use super::compare::segments_from;
use super::layout::{Kind, Name, Part, RemoteSegment, altered, records, write_record};
use super::work::{HEAVY_THREADS, LIGHT_THREADS, concurrently};
use crate::archive::Reader;
use crate::base::error::Result;
use crate::format::leaf::Leaf;

/// As [`delete_strays`], unless some of the segment's own content is not among the `stored`.
pub(super) fn sweep(bucket: &Bucket<'_>, segment: &RemoteSegment, until: u64, stored: &[Name]) -> Result<()> {
    // If the segment is damaged, what looks like a stray may be the only copy, until the check has mended it.
    let listed: HashSet<_> = stored.iter().filter(|name| name.first == segment.first).collect();
    if segment.parts().filter_map(|part| part.content).all(|name| listed.contains(&name)) {
        delete_strays(bucket, segment, until, stored)?;
    }
    Ok(())
}

/// Deletes those of the `stored` content objects that were uploaded for a segment which starts between the start of
/// `segment` and `until`, and that `segment` does not name. No push can publish them any more.
pub(super) fn delete_strays(bucket: &Bucket<'_>, segment: &RemoteSegment, until: u64, stored: &[Name]) -> Result<()> {
    let named: HashSet<_> = segment.parts().filter_map(|part| part.content).collect();
    let strays = stored.iter().filter(|name| (segment.first..until).contains(&name.first) && !named.contains(name));
    concurrently(LIGHT_THREADS, strays.collect::<Vec<_>>().into_iter(), |name| bucket.delete(*name)).map(drop)
}

/// Removes from the earlier segments what the published `segment` erases, unless that has been done.
pub(super) fn carry_out_erasures(bucket: &Bucket<'_>, reader: &Reader, segment: &RemoteSegment) -> Result<()> {
    let (erased, mark) = (erased_by(reader, segment)?, segment.purged());
    let Some(&lowest) = erased.first() else { return Ok(()) };
    if bucket.get(mark)?.is_some() {
        return Ok(());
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
    touched.iter().try_for_each(|segment| sweep(bucket, segment, segment.first + 1, &stored))?;
    bucket.create(mark, &PutPayload::new()).map(drop)
}

/// The leaves before `segment` that lose their content by it. A push publishes none with content that it erases itself.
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
