//! Reading format 1, in which everything is a row of one redb database. Nothing here writes to the file.
//!
//! Its tables have the keys of format 2's index, so a [`View`] reads both alike. Only leaves and content differ: the
//! ledger table holds the leaves, and the table `packs` holds the content. The file is open only during each read, so
//! that an idle handle does not hold up the upgrade.

mod gap;
mod open;

use bincode::Decode;
pub(super) use open::Format1;

use super::fault::{damaged, unless_damaged};
use super::file::ArchiveFile;
use super::index::Table;
use super::row::{Codec, Extent, Place, decode};
use super::view::View;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::format::tlog;

/// How every redb file begins.
const REDB_MAGIC: &[u8] = b"redb\x1A\x0A\xA9\x0D\x0A";
/// The length of every pack but the last.
const PACK_BYTES: u64 = 32_748;

pub(super) fn is_redb_file(file: &ArchiveFile) -> Result<bool> {
    Ok(unless_damaged(file.read(0, REDB_MAGIC.len() as u64))?.flatten().as_deref() == Some(REDB_MAGIC))
}

#[derive(Decode)]
enum PackedPlace {
    Nowhere,
    Own(PackedExtent),
    Shared(PackedExtent),
}

#[derive(Decode)]
struct PackedExtent {
    codec: u8,
    pack: u64,
    offset: u32,
    length: u64,
}

/// Reads the place at the start of a ledger row, and gives its length too. A position counts through all packs.
pub(super) fn decode_place(row: &[u8]) -> Result<(Place, usize)> {
    let (place, length) = decode(row).ok_or_else(|| damaged("a row's location cannot be read"))?;
    let extent = |PackedExtent { codec, pack, offset, length }| Extent {
        codec: Codec(codec),
        ..Extent::raw(pack.saturating_mul(PACK_BYTES).saturating_add(offset.into()), length)
    };
    let place = match place {
        PackedPlace::Nowhere => Place::Nowhere,
        PackedPlace::Own(packed) => Place::Own(extent(packed)),
        PackedPlace::Shared(packed) => Place::Shared(extent(packed)),
    };
    Ok((place, length))
}

impl View {
    /// How many rows redb has recorded for a table of a format 1 file. Any other view has none there.
    pub(super) fn format1_count(&self, table: Table) -> Result<u64> {
        self.folded.as_ref().filter(|_| self.has_format1_rows()).map_or(Ok(0), |folded| folded.count(table))
    }

    /// The size and root of a format 1 file's tree, if its signatures are damaged and do not reach that far.
    ///
    /// Such a file has no header that says where its ledger ends. Its last key and its count of rows both do, and the
    /// lower is taken, because neither has a checksum.
    pub(crate) fn tree_past_signatures(&self) -> Result<Option<(u64, Digest)>> {
        if self.log.is_some() {
            return Ok(None);
        }
        let rows = self.format1_count(Table::Ledger)?;
        let size = unless_damaged(self.ledger_size())?.map_or(rows, |size| size.min(rows));
        if unless_damaged(self.last_signature())?.is_some_and(|(signed, _)| signed >= size) {
            return Ok(None);
        }
        Ok(Some((size, tlog::root(self, size)?)))
    }

    /// Fills `buffer` from `position` on, as far as the packs go, and tells how many bytes that was.
    pub(super) fn read_packs(&self, position: u64, buffer: &mut [u8]) -> Result<usize> {
        let Some(packs) = &self.packs else { return Ok(0) };
        let mut filled = 0;
        while filled < buffer.len() {
            let at = position.saturating_add(filled as u64);
            let pack = packs.get(Table::Packs, &(at / PACK_BYTES).to_be_bytes())?;
            let rest = pack.as_deref().and_then(|pack| pack.get((at % PACK_BYTES) as usize..)).unwrap_or_default();
            let count = rest.len().min(buffer.len() - filled);
            if count == 0 {
                break;
            }
            buffer[filled..][..count].copy_from_slice(&rest[..count]);
            filled += count;
        }
        Ok(filled)
    }
}
