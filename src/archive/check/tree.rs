//! Checking leaves' hashes against the stored tree, and each tile that they complete against the level above.

use crate::archive::store::View;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::format::tlog::{Tile, TileId};

/// The stored tiles over the leaves of one stretch.
pub(super) struct Tiles<'v> {
    view: &'v View,
    /// The tiles of level 0, in order, with the root of each full one.
    lowest: Vec<(TileId, Result<Tile>, Option<Digest>)>,
    /// The place in `lowest` of the tile that was last used.
    current: usize,
    /// The tile of a higher level that was last used.
    above: Option<(TileId, Tile)>,
}

impl<'v> Tiles<'v> {
    /// Reads the tiles of the leaves at `indexes`, which ascend. Their roots are hashed side by side.
    pub(super) fn read(view: &'v View, indexes: impl Iterator<Item = u64>) -> Self {
        let mut ids = Vec::from_iter(indexes.map(|index| TileId::of_subtree(0, index)));
        ids.dedup();
        let tiles = Vec::from_iter(ids.iter().map(|id| view.tile(*id)));
        let mut roots = Tile::roots(tiles.iter().flatten()).into_iter();
        let with_root = |(id, tile): (TileId, Result<Tile>)| {
            let root = if tile.is_ok() { roots.next().flatten() } else { None };
            (id, tile, root)
        };
        Self { view, lowest: ids.into_iter().zip(tiles).map(with_root).collect(), current: 0, above: None }
    }

    /// Checks that leaf `index` has `hash`. It is called for each of the leaves in turn.
    pub(super) fn check(&mut self, index: u64, hash: Digest) -> Result<()> {
        let id = TileId::of_subtree(0, index);
        self.current += usize::from(self.lowest[self.current].0 != id);
        let (_, tile, root) = &self.lowest[self.current];
        if tile.as_ref().map_err(Error::clone)?.subtree(0, index)? != hash {
            return Err(Error::corrupt(format!("leaf {index} does not have the hash that the tree records")));
        }
        let lowest_root = *root;
        for full in TileId::completed_at(index + 1) {
            let root = match lowest_root.filter(|_| full == id) {
                Some(root) => root,
                None => self.tile(full)?.root()?,
            };
            let (height, number) = full.as_subtree();
            if root != self.tile(TileId::of_subtree(height, number))?.subtree(height, number)? {
                return Err(Error::corrupt(format!(
                    "the tree's hashes above leaf {index} do not follow from those below"
                )));
            }
        }
        Ok(())
    }

    fn tile(&mut self, id: TileId) -> Result<&Tile> {
        let known = self.above.take().filter(|(known, _)| *known == id);
        let loaded = known.map_or_else(|| self.view.tile(id).map(|tile| (id, tile)), Ok)?;
        Ok(&self.above.insert(loaded).1)
    }
}
