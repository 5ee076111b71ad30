//! The ledger, tree and signature tables: how their rows are laid out and read.

use std::ops::Bound;

use bincode::{Decode, Encode};

use super::fault::damaged;
use super::table::{Cell, Table, View};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::format::leaf::Leaf;
use crate::format::tlog::{Frontier, Signature, Subtrees, Tile, TileId};

/// Where an object's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Extent {
    /// 0 for raw bytes, the only codec.
    pub(super) codec: u8,
    pub(super) pack: u64,
    pub(super) offset: u32,
    pub(crate) length: u64,
}

/// What a leaf has in the packs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Place {
    /// The leaf stands for no content, or its content was erased.
    Nowhere,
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
    pub(crate) fn new(cell: Cell<'v>) -> Result<Self> {
        let (place, leaf_at) = Place::decode(&cell)?;
        Ok(Self { place, cell, leaf_at })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.cell[self.leaf_at..]
    }

    /// The leaf, which nothing has vouched for yet.
    pub(crate) fn leaf(&self) -> Result<Leaf> {
        Leaf::decode(self.bytes())
    }
}

/// Reads a key or value that is one big-endian number.
pub(crate) fn number(bytes: &[u8]) -> Result<u64> {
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

    /// The stored edge of the tree, which must have just `size` leaves.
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
