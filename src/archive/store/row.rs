//! The ledger, tree and signature tables: how their rows are laid out and read.

use std::ops::Bound;

use bincode::{Decode, Encode};

use super::fault::damaged;
use super::table::{Cell, Table, View};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::format::leaf::Leaf;
use crate::format::tlog::{Frontier, Signature, Subtrees, Tile, TileId};

/// Where some content's bytes are. Outside the store it can only be compared, measured and handed back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Extent {
    /// 0 for raw bytes, the only codec.
    pub(super) codec: u8,
    pub(super) pack: u64,
    pub(super) offset: u32,
    pub(super) length: u64,
}

impl Extent {
    /// The size of the content itself, as its leaf should give it.
    pub(crate) fn size(self) -> u64 {
        self.length
    }

    /// The room that the content takes in the file.
    pub(crate) fn stored_bytes(self) -> u64 {
        self.length
    }
}

/// Where a leaf's content is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Place {
    /// The leaf stands for no content, or its content was erased.
    Nowhere,
    /// This is the first leaf with these bytes.
    Own(Extent),
    /// An earlier leaf has the same bytes.
    Shared(Extent),
}

impl Place {
    pub(crate) fn extent(self) -> Option<Extent> {
        match self {
            Self::Nowhere => None,
            Self::Own(extent) | Self::Shared(extent) => Some(extent),
        }
    }

    pub(super) fn encode_into(self, bytes: &mut Vec<u8>) {
        // Writing to a vector cannot fail.
        let _ = bincode::encode_into_std_write(self, bytes, bincode::config::standard());
    }

    /// Reads a place from the front of `bytes`, and gives its length too.
    pub(super) fn decode(bytes: &[u8]) -> Result<(Self, usize)> {
        bincode::decode_from_slice(bytes, bincode::config::standard().with_limit::<64>())
            .map_err(|_| damaged("a row's location cannot be read"))
    }
}

/// A row of the ledger: a place, then the leaf as it was hashed.
pub(crate) struct LedgerRow<'v> {
    pub(crate) place: Place,
    cell: Cell<'v>,
    leaf_at: usize,
}

impl<'v> LedgerRow<'v> {
    pub(super) fn new(cell: Cell<'v>) -> Result<Self> {
        let (place, leaf_at) = Place::decode(&cell)?;
        Ok(Self { place, cell, leaf_at })
    }

    /// The leaf exactly as it was hashed.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.cell[self.leaf_at..]
    }

    /// The leaf, which nothing has vouched for yet.
    pub(crate) fn leaf(&self) -> Result<Leaf> {
        Leaf::decode(self.bytes())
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

fn signature_row((size, signature): (Cell<'_>, Cell<'_>)) -> Result<(u64, Signature)> {
    let signature = (*signature).try_into().map_err(|_| damaged("a signature does not have 64 bytes"))?;
    Ok((number(&size)?, signature))
}

impl View<'_> {
    pub(crate) fn ledger_row(&self, index: u64) -> Result<LedgerRow<'_>> {
        let cell = self.get(Table::Ledger, &index.to_be_bytes())?;
        LedgerRow::new(cell.ok_or_else(|| damaged(format_args!("leaf {index} is missing from the ledger")))?)
    }

    /// Visits the ledger's rows in order from index `start`, until `visit` answers false. It fails if a row that the scan
    /// sees could not also be found by [`ledger_row`](Self::ledger_row).
    pub(crate) fn scan_ledger<'v>(
        &'v self,
        start: u64,
        mut visit: impl FnMut(u64, LedgerRow<'v>) -> bool,
    ) -> Result<()> {
        let mut unreadable = Ok(());
        let scanned =
            self.audit_rows(Table::Ledger, Bound::Included(&start.to_be_bytes()), |key, cell| {
                match number(key).and_then(|index| Ok((index, LedgerRow::new(cell)?))) {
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
        self.last(Table::Ledger)?.map_or(Ok(0), |(key, _)| Ok(number(&key)?.saturating_add(1)))
    }

    /// The newest signature, and the size of the tree that it is over.
    pub(crate) fn last_signature(&self) -> Result<(u64, Signature)> {
        signature_row(self.last(Table::Signatures)?.ok_or_else(|| damaged("it has no signature"))?)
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
        self.row_count(Table::Tree)
    }

    /// The stored right edge of the tree. The tree must have exactly `size` leaves.
    pub(crate) fn frontier(&self, size: u64) -> Result<Frontier> {
        Frontier::load(size, |id| self.tile(id))
    }
}

/// The stored hashes, which nothing has vouched for yet.
impl Subtrees for View<'_> {
    fn subtree(&self, height: u32, number: u64) -> Result<Digest> {
        self.tile(TileId::of_subtree(height, number))?.subtree(height, number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_have_the_documented_bytes() {
        let extent = Extent { codec: 0, pack: 300, offset: 7, length: 70_000 };
        let golden: [(Place, &[u8]); 3] = [
            (Place::Nowhere, &[0]),
            (Place::Own(extent), &[1, 0, 251, 44, 1, 7, 252, 112, 17, 1, 0]),
            (Place::Shared(extent), &[2, 0, 251, 44, 1, 7, 252, 112, 17, 1, 0]),
        ];
        for (place, bytes) in golden {
            let mut written = Vec::new();
            place.encode_into(&mut written);
            assert_eq!(written, bytes);
            assert_eq!(Place::decode(bytes).unwrap(), (place, bytes.len()));
        }
    }
}
