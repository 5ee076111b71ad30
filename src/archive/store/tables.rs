//! Reading leaves, signatures and tree hashes from their tables.

use std::ops::Bound;

use super::fault::damaged;
use super::format1;
use super::index::{EVERY_KEY, Pair, Table};
use super::log::{Header, Log, RECORD_PREFIX, Record};
use super::row::{LOCATION_BYTES, LedgerRow, Location, Place};
use super::view::View;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::format::tlog::{Frontier, Signature, Subtrees, Tile, TileId};

/// How much of the log a scan of the ledger reads at once.
const READ_AHEAD: usize = 8 << 10;

/// Reads records, and keeps the bytes after each for the next.
struct RecordReader {
    read_ahead: usize,
    start: u64,
    bytes: Vec<u8>,
}

impl RecordReader {
    fn new(read_ahead: usize) -> Self {
        Self { read_ahead, start: 0, bytes: Vec::new() }
    }

    /// The entry of the record at `position`. `None` unless it is whole.
    fn entry(&mut self, log: &Log, position: u64, length: u32) -> Result<Option<&[u8]>> {
        let wanted = RECORD_PREFIX + length as usize;
        let ahead = position.checked_sub(self.start).and_then(|skip| self.bytes.get(skip as usize..));
        if ahead.is_none_or(|ahead| ahead.len() < wanted) {
            self.start = position;
            if wanted < self.read_ahead {
                self.bytes.resize(self.read_ahead, 0);
                let count = log.file.read_up_to(position, &mut self.bytes);
                self.bytes.truncate(count.unwrap_or(0));
            }
            if wanted >= self.read_ahead || self.bytes.len() < wanted {
                self.bytes.clear();
                self.bytes = log.file.read(position, wanted as u64)?.unwrap_or_default();
            }
        }
        let record = Record::parse(log.salt, position, &self.bytes[(position - self.start) as usize..]);
        Ok(record.map(|record| record.entry))
    }
}

/// Reads a key or value that is one big-endian number.
pub(super) fn number(bytes: &[u8]) -> Result<u64> {
    bytes.try_into().map(u64::from_be_bytes).map_err(|_| damaged("a row's number does not have eight bytes"))
}

pub(super) fn tile_key(id: TileId) -> [u8; 9] {
    let mut key = [id.level; 9];
    key[1..].copy_from_slice(&id.number.to_be_bytes());
    key
}

fn signature_row((size, signature): Pair) -> Result<(u64, Signature)> {
    let signature = signature.try_into().map_err(|_| damaged("a signature does not have 64 bytes"))?;
    Ok((number(&size)?, signature))
}

impl View {
    pub(crate) fn ledger_row(&self, index: u64) -> Result<LedgerRow> {
        let cell = self.get(Table::Ledger, &index.to_be_bytes())?;
        let cell = cell.ok_or_else(|| damaged(format_args!("leaf {index} is missing from the ledger")))?;
        self.follow_row(index, &cell, &mut RecordReader::new(0))
    }

    /// As [`ledger_row`](Self::ledger_row), for a caller that knows where the leaf's record is.
    pub(super) fn row_at(&self, index: u64, location: &Location) -> Result<LedgerRow> {
        self.follow_row(index, location, &mut RecordReader::new(0))
    }

    /// Where the ledger table says that the record of leaf `index` is. Format 1 has no records.
    pub(super) fn location_of(&self, index: u64) -> Result<Option<Location>> {
        let cell = self.get(Table::Ledger, &index.to_be_bytes())?.filter(|_| !self.has_format1_rows());
        Ok(cell.and_then(|cell| cell.first_chunk().copied()))
    }

    /// The archive's first leaf, from the header if the tables cannot give it.
    pub(crate) fn first_row(&self) -> Result<LedgerRow> {
        self.ledger_row(0).or_else(|error| {
            let entry = self.log.as_ref().and_then(|log| Header::read_first_leaf(&log.file, log.salt));
            LedgerRow::from_entry(&entry.ok_or(self.damage.clone().unwrap_or(error))?)
        })
    }

    /// The leaf to which `cell`, a row of the ledger table, leads.
    fn follow_row(&self, index: u64, cell: &[u8], records: &mut RecordReader) -> Result<LedgerRow> {
        let mut row = match &self.log {
            _ if self.has_format1_rows() => {
                let (place, leaf_at) = format1::decode_place(cell)?;
                LedgerRow::new(place, &cell[leaf_at..])
            }
            Some(log) if cell.len() <= LOCATION_BYTES => {
                let location =
                    cell.split_first_chunk().and_then(|(position, length)| Some((*position, *length.first_chunk()?)));
                let (position, length) = location.ok_or_else(|| damaged("a row of the ledger is cut short"))?;
                let entry = records.entry(log, u64::from_be_bytes(position), u32::from_be_bytes(length))?;
                let entry = entry.ok_or_else(|| damaged(format_args!("leaf {index} does not match its checksum")))?;
                LedgerRow::from_entry(entry)?
            }
            _ => LedgerRow::from_entry(cell.get(LOCATION_BYTES..).unwrap_or_default())?,
        };
        row.location = cell.first_chunk().copied().filter(|_| !self.has_format1_rows());
        if self.has_erasures
            && row.stored != Place::Nowhere
            && let Some(target) = row.leaf().ok().and_then(|leaf| leaf.erased_by())
            && self.erasure_index(&target)?.is_some()
        {
            row.place = Place::Nowhere;
        }
        Ok(row)
    }

    /// Visits the ledger's rows in order from index `start`, until `visit` answers false. It fails if a row that the scan
    /// sees could not also be found by [`ledger_row`](Self::ledger_row).
    pub(crate) fn scan_ledger(&self, start: u64, mut visit: impl FnMut(u64, LedgerRow) -> bool) -> Result<()> {
        let (mut unreadable, mut records) = (Ok(()), RecordReader::new(READ_AHEAD));
        let scanned =
            self.audit_rows(Table::Ledger, Bound::Included(&start.to_be_bytes()), |key, cell| {
                match number(key).and_then(|index| Ok((index, self.follow_row(index, cell, &mut records)?))) {
                    Ok((index, row)) => visit(index, row),
                    Err(error) => {
                        unreadable = Err(error);
                        false
                    }
                }
            });
        unreadable.and(scanned)
    }

    /// One more than the last index in the ledger table.
    pub(crate) fn ledger_size(&self) -> Result<u64> {
        self.last_of(Table::Ledger, EVERY_KEY)?.map_or(Ok(0), |(key, _)| Ok(number(&key)?.saturating_add(1)))
    }

    /// The newest signature, and the size of the tree that it is over.
    pub(crate) fn last_signature(&self) -> Result<(u64, Signature)> {
        self.require_whole()?;
        if let Some(known) = self.last_signature.get() {
            return Ok(*known);
        }
        let row = self.last_of(Table::Signatures, EVERY_KEY)?.ok_or_else(|| damaged("it has no signature"))?;
        signature_row(row).inspect(|last| _ = self.last_signature.set(*last))
    }

    /// The first signature that covers leaf `index`, and the size of the tree that it is over.
    pub(crate) fn signature_covering(&self, index: u64) -> Result<(u64, Signature)> {
        let after = index.to_be_bytes();
        let row = self.range(Table::Signatures, (Bound::Excluded(&after), Bound::Unbounded))?.next();
        let found = row.transpose()?.map(signature_row).transpose()?.filter(|(size, _)| *size > index);
        found.ok_or_else(|| damaged(format_args!("no signature covers leaf {index}")))
    }

    /// A stored tile, which is empty if the table has no such row.
    pub(crate) fn tile(&self, id: TileId) -> Result<Tile> {
        let Some(cell) = self.get(Table::Tree, &tile_key(id))? else { return Ok(Tile::default()) };
        Tile::from_bytes(&cell).ok_or_else(|| damaged("a row of the tree is not a list of hashes"))
    }

    /// How many tiles the tree has stored.
    pub(crate) fn tile_count(&self) -> Result<u64> {
        self.range(Table::Tree, EVERY_KEY)?.try_fold(0, |count, row| row.map(|_| count + 1))
    }

    /// The stored right edge of the tree. The tree must have exactly `size` leaves.
    pub(crate) fn frontier(&self, size: u64) -> Result<Frontier> {
        Frontier::load(size, |id| self.tile(id))
    }
}

/// The stored hashes, which nothing has vouched for yet.
impl Subtrees for View {
    fn subtree(&self, height: u32, number: u64) -> Result<Digest> {
        self.tile(TileId::of_subtree(height, number))?.subtree(height, number)
    }
}
