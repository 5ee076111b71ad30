//! The content of a very large ROM, which a remote keeps in *pieces* of its own and not in a part's content object.
//!
//! A piece's name follows from the ROM's leaf, so no object lists the pieces, and one name never stands for other bytes.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use object_store::{PutMode, PutPayload};

use super::bucket::{Bucket, Creation};
use super::layout::{Kind, Name, Pieces};
use super::threads::{HEAVY_THREADS, LIGHT_THREADS, concurrently};
use crate::archive::Reader;
use crate::base::error::{ErrorKind, Result};
use crate::format::leaf::Erasure;

/// A ROM of the archive whose content goes into pieces.
pub(super) struct PiecedRom {
    pub(super) pieces: Pieces,
    /// The index of the `erase` leaf for its content.
    pub(super) erased_at: Option<u64>,
}

/// Those ROMs, among the leaves at `indexes`. Of several leaves with one digest, only the first has pieces.
pub(super) fn pieced_roms(reader: &Reader, indexes: &Range<u64>) -> Result<Vec<PiecedRom>> {
    reader.with_ledger(|ledger| {
        let mut roms = Vec::new();
        for index in ledger.large_roms(indexes)? {
            if let Some(pieces) = Pieces::of(index, &ledger.entry(index)?.leaf()?)
                && ledger.first_with_digest(&pieces.digest)? == Some(index)
            {
                roms.push(PiecedRom { pieces, erased_at: ledger.erasure_index(&Erasure::Content(pieces.digest))? });
            }
        }
        Ok(roms)
    })
}

/// The size of each piece that the remote has for the leaves at `indexes`.
pub(super) fn listed(bucket: &Bucket<'_>, indexes: &Range<u64>) -> Result<HashMap<Name, u64>> {
    Ok(bucket.list_some(Kind::Piece, indexes.clone(), usize::MAX)?.iter().map(|it| (it.name, it.size)).collect())
}

/// The checked bytes of one piece.
pub(super) fn payload(reader: &Reader, pieces: Pieces, range: Range<u64>) -> Result<PutPayload> {
    reader.open_content(pieces.index)?.read_range(range).map(PutPayload::from)
}

/// How an attempt to upload the pieces of a remote segment ended.
#[derive(PartialEq, Eq)]
pub(super) enum Uploaded {
    All,
    /// Some content was erased meanwhile, so the remote segment must be made again, with that erasure.
    ErasedMeanwhile,
}

/// Uploads the pieces that the remote lacks for the remote segment with the leaves at `indexes`.
pub(super) fn upload(bucket: &Bucket<'_>, reader: &Reader, indexes: &Range<u64>) -> Result<Uploaded> {
    let mut roms = pieced_roms(reader, indexes)?;
    roms.retain(|rom| rom.erased_at.is_none_or(|at| at >= indexes.end));
    if roms.is_empty() {
        return Ok(Uploaded::All);
    }
    if roms.iter().any(|rom| rom.erased_at.is_some()) {
        return Ok(Uploaded::ErasedMeanwhile);
    }
    let stored = listed(bucket, indexes)?;
    let all = roms.iter().flat_map(|rom| rom.pieces.each().map(|(name, range)| (rom.pieces, name, range)));
    let lacking = all.filter(|(_, name, range)| stored.get(name) != Some(&(range.end - range.start)));
    let sent = concurrently(HEAVY_THREADS, lacking, |(pieces, name, range)| {
        let payload = payload(reader, pieces, range)?;
        match bucket.create(name, &payload)? {
            Creation::Done => Ok(()),
            Creation::NameTaken => bucket.put(name, &payload, PutMode::Overwrite),
        }
    });
    match sent {
        Err(error) if error.kind() == ErrorKind::Erased => Ok(Uploaded::ErasedMeanwhile),
        sent => sent.map(|_| Uploaded::All),
    }
}

/// Deletes the pieces at `indexes` that the remote should not have: those of erased content, and those of leaves that
/// were never published. The remote has every leaf before `published_end`, which is at or after the end of `indexes`.
///
/// An archive with no very large ROM makes no request, unless every object is to be checked.
pub(super) fn delete_unwanted(
    bucket: &Bucket<'_>,
    reader: &Reader,
    indexes: &Range<u64>,
    published_end: u64,
) -> Result<()> {
    let roms = pieced_roms(reader, indexes)?;
    if roms.is_empty() && !bucket.remote.check_all {
        return Ok(());
    }
    let kept = roms.iter().filter(|rom| rom.erased_at.is_none_or(|at| at >= published_end));
    let wanted = HashSet::<_>::from_iter(kept.flat_map(|rom| rom.pieces.each()).map(|(name, _)| name));
    let unwanted = listed(bucket, indexes)?.into_keys().filter(|name| !wanted.contains(name));
    concurrently(LIGHT_THREADS, unwanted, |name| bucket.delete(name)).map(drop)
}
