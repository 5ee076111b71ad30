//! Checking the content of a remote that has more leaves than the archive.
//!
//! The archive does not know the later ROMs and erasures. So the remote's own leaves have to say what its content
//! should be.

use std::collections::HashMap;

use sha2::{Digest as _, Sha256};

use crate::archive::{Ledger, Reader};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::format::leaf::{Erasure, Erasures, Leaf};
use crate::remote::apply::decode;
use crate::remote::bucket::Bucket;
use crate::remote::compare::require_adjacent;
use crate::remote::layout::{Name, Part, Pieces, RECORD_HEADER_BYTES, RemoteSegment, altered, records};
use crate::remote::pieces::listed;

/// What the check needs from the remote's leaves beyond the archive's. Their signatures are not checked.
pub(in crate::remote) struct LaterLeaves {
    /// The index of the first leaf that the archive lacks.
    pub(super) start: u64,
    /// What those leaves erase.
    erasures: Erasures,
    /// For each digest, the index of the first `rom` leaf with it in the parts that were read.
    first_roms: HashMap<Digest, u64>,
}

/// A record that a part's content object should have, unless it is erased.
struct Record {
    index: u64,
    digest: Digest,
    size: u64,
    is_erased: bool,
    /// If the content is in pieces, it has no record after all.
    pieces: Option<Pieces>,
}

impl LaterLeaves {
    /// Reads the leaves from `start` on. They lie in the remote segment `shared` and in the `later` ones.
    pub(in crate::remote) fn read(
        bucket: &Bucket<'_>,
        start: u64,
        shared: &RemoteSegment,
        later: &[Name],
    ) -> Result<Self> {
        let mut found = Self { start, erasures: Erasures::default(), first_roms: HashMap::new() };
        let mut read_all = || {
            let mut segment = shared.clone();
            for name in later {
                found.read_segment(bucket, &segment)?;
                require_adjacent(&segment, *name)?;
                segment = bucket.segment(*name)?;
            }
            found.read_segment(bucket, &segment)
        };
        read_all().map_err(beyond_mending).map(|()| found)
    }

    fn read_segment(&mut self, bucket: &Bucket<'_>, segment: &RemoteSegment) -> Result<()> {
        for part in segment.parts().filter(|part| part.indexes.end > self.start) {
            for line in part.lines(&bucket.require(part.leaves)?)? {
                let line = line?;
                match decode(&line)? {
                    Leaf::Erase(erase) => self.erasures.extend([erase.target]),
                    Leaf::Rom(rom) => _ = self.first_roms.entry(rom.digest).or_insert(line.index),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Whether the later leaves erase the content with this digest.
    pub(super) fn erases(&self, digest: Digest) -> bool {
        self.erasures.covers(&Erasure::Content(digest))
    }

    /// Checks the leaves object of `part`, and checks its content object against those leaves.
    ///
    /// `size` is the content object's listed size. If that is as expected, the object is downloaded only with
    /// `check_all`.
    pub(super) fn inspect(&self, bucket: &Bucket<'_>, reader: &Reader, part: &Part, size: u64) -> Result<()> {
        let leaves = bucket.require(part.leaves)?;
        let mut expected = reader.with_ledger(|ledger| self.records_of(ledger, part, &leaves))?;
        // The pieces of the archive's own ROMs are compared with the archive.
        for record in expected.extract_if(.., |record| record.pieces.is_some()) {
            let pieces = record.pieces.filter(|_| !record.is_erased && record.index >= self.start);
            pieces.map_or(Ok(()), |pieces| inspect_pieces(bucket, pieces))?;
        }
        let wrong = || altered(format_args!("the content for {} is not what its leaves stand for", part.leaves));
        let kept = || expected.iter().filter(|record| !record.is_erased);
        let kept_size = kept().fold(0_u64, |sum, it| sum.saturating_add(it.size).saturating_add(RECORD_HEADER_BYTES));
        if size == kept_size && !bucket.remote.check_all {
            return Ok(());
        }
        let Some(name) = part.content else { return if kept_size == 0 { Ok(()) } else { Err(wrong()) } };
        // An erased record may still be present, because the push that published its erasure may not have purged it
        // yet.
        let object = bucket.require(name)?;
        let mut found: HashMap<_, _> = records(name, part.indexes.clone(), &object)?.into_iter().collect();
        for Record { index, digest, is_erased, .. } in &expected {
            if found.remove(index).map(Digest::of) != Some(*digest) && !is_erased {
                return Err(wrong());
            }
        }
        if found.is_empty() { Ok(()) } else { Err(wrong()) }
    }

    /// The records that the leaves of `part` call for. Of the `rom` leaves with one digest, only the first has a
    /// record.
    fn records_of(&self, ledger: &Ledger<'_>, part: &Part, leaves: &[u8]) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for line in part.lines(leaves)? {
            let line = line?;
            let (index, leaf) = (line.index, decode(&line)?);
            let (Some((digest, size)), Some(erasure)) = (leaf.content(), leaf.erased_by()) else { continue };
            if matches!(leaf, Leaf::Rom(_)) {
                let own = ledger.first_with_digest(&digest)?;
                if own.or(self.first_roms.get(&digest).copied()) != Some(index) {
                    continue;
                }
            }
            let is_erased = self.erasures.covers(&erasure) || ledger.erasure_index(&erasure)?.is_some();
            records.push(Record { index, digest, size, is_erased, pieces: Pieces::of(index, &leaf) });
        }
        Ok(records)
    }
}

/// Checks that the remote lists each of `pieces` with its size. With `check_all`, they must also give the ROM's digest.
fn inspect_pieces(bucket: &Bucket<'_>, pieces: Pieces) -> Result<()> {
    let (stored, mut hasher) = (listed(bucket, &(pieces.index..pieces.index + 1))?, Sha256::new());
    for (name, range) in pieces.each() {
        if stored.get(&name) != Some(&(range.end - range.start)) {
            return Err(altered(format_args!("{name} is missing or wrong")));
        }
        if bucket.remote.check_all {
            hasher.update(bucket.require(name)?);
        }
    }
    if bucket.remote.check_all && Digest::from_bytes(hasher.finalize().into()) != pieces.digest {
        return Err(altered(format_args!("the pieces of leaf {} do not match its digest", pieces.index)));
    }
    Ok(())
}

/// Adds to an error about damage the advice that only an up-to-date copy of the archive can mend it.
pub(super) fn beyond_mending(error: Error) -> Error {
    if error.kind() != ErrorKind::Corrupt {
        return error;
    }
    error.with_help("the remote goes on past this archive, so only a push from an up-to-date copy can mend it")
}
