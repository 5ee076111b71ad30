//! How a tree's hashes are grouped for storage.
//!
//! Only the hashes at heights 0, 4, 8 and so on are stored, and each of those heights is a *level*. A *tile* is up to
//! 16 neighbouring hashes of one level. The root of a full tile is one hash in a tile of the next level. A hash at any
//! other height is computed from the one tile below it.

use super::{Subtrees, node_hash, node_hashes};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};

const HEIGHT: u32 = 4;
const WIDTH: u64 = 1 << HEIGHT;

/// A tile's place in the tree. Level 0 holds the leaves' hashes, and each level numbers its tiles from the left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TileId {
    pub(crate) level: u8,
    pub(crate) number: u64,
}

impl TileId {
    /// The tile from which [`Tile::subtree`] computes the hash of the subtree with this height and number.
    pub(crate) fn of_subtree(height: u32, number: u64) -> Self {
        Self { level: (height / HEIGHT) as u8, number: (number << (height % HEIGHT)) / WIDTH }
    }

    /// The last, partial tile of each level of a tree of `size` leaves. Some may be empty.
    pub(crate) fn edge(size: u64) -> impl Iterator<Item = Self> {
        (0..).map_while(move |level| {
            let hashes = hashes_at(level, size);
            (hashes > 0).then_some(Self { level, number: hashes / WIDTH })
        })
    }

    /// The number of tiles in a tree of `size` leaves, not counting empty ones.
    pub(crate) fn count(size: u64) -> u64 {
        Self::edge(size).map(|id| hashes_at(id.level, size).div_ceil(WIDTH)).sum()
    }

    /// How many hashes this tile has in a tree of `size` leaves.
    pub(crate) fn width(self, size: u64) -> usize {
        hashes_at(self.level, size).saturating_sub(self.number.saturating_mul(WIDTH)).min(WIDTH) as usize
    }

    /// The height and number of the subtree whose hash is the root of this tile, once the tile is full.
    pub(crate) fn as_subtree(self) -> (u32, u64) {
        ((u32::from(self.level) + 1) * HEIGHT, self.number)
    }

    /// The tiles that become full with the leaf that brings the tree to `size`.
    pub(crate) fn completed_at(size: u64) -> impl Iterator<Item = Self> {
        let levels = if size == 0 { 0 } else { size.trailing_zeros() / HEIGHT };
        (0..levels as u8).map(move |level| Self { level, number: hashes_at(level, size) / WIDTH - 1 })
    }
}

/// The number of hashes at `level` in a tree of `size` leaves.
fn hashes_at(level: u8, size: u64) -> u64 {
    size.checked_shr(u32::from(level) * HEIGHT).unwrap_or(0)
}

/// The hashes of one tile.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tile(Vec<Digest>);

impl Tile {
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (hashes, rest) = bytes.as_chunks();
        let fits = rest.is_empty() && hashes.len() as u64 <= WIDTH;
        fits.then(|| Self(hashes.iter().copied().map(Digest::from_bytes).collect()))
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().map(|hash| *hash.as_bytes()).collect::<Vec<_>>().into_flattened()
    }

    pub(crate) fn width(&self) -> usize {
        self.0.len()
    }

    /// The hash of a subtree for which [`TileId::of_subtree`] names this tile.
    pub(crate) fn subtree(&self, height: u32, number: u64) -> Result<Digest> {
        let start = ((number << (height % HEIGHT)) % WIDTH) as usize;
        self.fold(start, 1 << (height % HEIGHT))
    }

    /// The root of a full tile.
    pub(crate) fn root(&self) -> Result<Digest> {
        self.fold(0, WIDTH as usize)
    }

    /// The root of each of `tiles`, or `None` for one that is not full. This is faster than asking each.
    pub(crate) fn roots<'t>(tiles: impl Iterator<Item = &'t Self> + Clone) -> Vec<Option<Digest>> {
        let is_full = |tile: &Self| tile.width() as u64 == WIDTH;
        let lowest = Vec::from_iter(tiles.clone().filter(|tile| is_full(tile)).flat_map(|tile| &tile.0).copied());
        let mut roots = (0..HEIGHT).fold(lowest, |children, _| node_hashes(&children)).into_iter();
        tiles.map(|tile| if is_full(tile) { roots.next() } else { None }).collect()
    }

    /// The root over `count` neighbouring hashes, from the one at `start`.
    fn fold(&self, start: usize, count: usize) -> Result<Digest> {
        debug_assert!(count.is_power_of_two());
        if count == 1 {
            return self.0.get(start).copied().ok_or_else(|| Error::corrupt("a hash is missing from the tree"));
        }
        Ok(node_hash(&self.fold(start, count / 2)?, &self.fold(start + count / 2, count / 2)?))
    }
}

/// The partial tiles on a tree's right edge, one for each level. They are enough to compute the root and to add leaves.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Frontier {
    size: u64,
    levels: Vec<Tile>,
}

impl Frontier {
    /// Loads the edge of a tree of `size` leaves. `tile` reads one stored tile.
    pub(crate) fn load(size: u64, mut tile: impl FnMut(TileId) -> Result<Tile>) -> Result<Self> {
        let levels = TileId::edge(size).map(|id| match tile(id)? {
            tile if tile.width() == id.width(size) => Ok(tile),
            _ => Err(Error::corrupt(format!("the tree's hashes do not fit a ledger of {size} leaves"))),
        });
        Ok(Self { size, levels: levels.collect::<Result<_>>()? })
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// The tile `id`, if it is on the edge.
    pub(crate) fn tile(&self, id: TileId) -> Option<&Tile> {
        self.levels.get(usize::from(id.level)).filter(|_| id.number == hashes_at(id.level, self.size) / WIDTH)
    }

    /// Adds a leaf's hash, and calls `full` with each tile that becomes full.
    pub(crate) fn push(&mut self, mut hash: Digest, mut full: impl FnMut(TileId, &Tile)) -> Result<()> {
        self.size += 1;
        let mut level = 0;
        for id in TileId::completed_at(self.size) {
            let tile = &mut self.levels[level];
            tile.0.push(hash);
            hash = tile.root()?;
            full(id, tile);
            tile.0.clear();
            level += 1;
        }
        self.levels.resize_with(self.levels.len().max(level + 1), Tile::default);
        self.levels[level].0.push(hash);
        Ok(())
    }
}

/// A frontier has only the subtrees from which the root of the whole tree is computed. Asking for another is a bug.
impl Subtrees for Frontier {
    fn subtree(&self, height: u32, number: u64) -> Result<Digest> {
        let tile = self.tile(TileId::of_subtree(height, number));
        tile.ok_or_else(|| Error::internal("a subtree is not on the tree's edge"))?.subtree(height, number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::tlog::{leaf_hash, root};

    fn by_definition(leaves: &[Digest]) -> Digest {
        if let [only] = leaves {
            return *only;
        }
        let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
        node_hash(&by_definition(left), &by_definition(right))
    }

    #[test]
    fn a_growing_frontier_has_the_root_that_the_rfc_defines() {
        let (mut frontier, mut leaves, mut full_tiles) = (Frontier::default(), Vec::new(), 0);
        for size in 1..=4100_u64 {
            leaves.push(leaf_hash(&size.to_be_bytes()));
            frontier.push(leaves[leaves.len() - 1], |_, _| full_tiles += 1).unwrap();
            let partial_tiles = TileId::edge(size).filter(|id| id.width(size) > 0).count() as u64;
            assert_eq!(TileId::count(size), full_tiles + partial_tiles);
            if size < 40 || (254..275).contains(&size) || size > 4094 {
                assert_eq!(root(&frontier, size).unwrap(), by_definition(&leaves), "size {size}");
            }
        }
    }
}
