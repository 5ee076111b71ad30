//! Appending to the packs, the ledger, the tree and the indexes inside one write transaction.

use std::collections::HashMap;
use std::ops::Range;

use super::fault::damaged;
use super::index::IndexRows;
use super::pack::PACK_BYTES;
use super::row::{Extent, Place, number, tile_key};
use super::table::{Table, View};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::format::leaf::Leaf;
use crate::format::tlog::{self, Frontier, Signature, TileId};

/// The content that comes with a new leaf.
#[derive(Clone, Copy)]
pub(crate) enum NewContent<'c> {
    /// The leaf stands for no content, or its content is erased.
    Nothing,
    /// Bytes that match the leaf, and that no flushed leaf has.
    Bytes(&'c [u8]),
    /// An earlier ROM has the bytes, as [`Appender::has_content`] tells.
    AsBefore,
}

/// Adds leaves to an archive. It checks no rule and no signature: that is its caller's job.
///
/// Rows wait in memory until [`flush`](Self::flush), so that each table is written in key order. Until then the view
/// does not show them.
pub(crate) struct Appender<'a, 't> {
    view: &'a mut View<'t>,
    frontier: Frontier,
    /// The size of the ledger that the tables hold.
    flushed: u64,
    tail: Option<Tail>,
    /// The bytes of the waiting rows, which `ledger` and `rows` point into.
    arena: Vec<u8>,
    ledger: Vec<Range<usize>>,
    rows: Vec<(Table, Range<usize>, usize)>,
    /// The waiting ROMs' content.
    objects: HashMap<Digest, Extent>,
    index_rows: IndexRows,
}

/// The last pack.
struct Tail {
    number: u64,
    bytes: Vec<u8>,
    changed: bool,
}

impl<'a, 't> Appender<'a, 't> {
    /// Continues the tree whose edge is `frontier`, which the caller has checked against the stored one.
    pub(crate) fn new(view: &'a mut View<'t>, frontier: Frontier) -> Self {
        let (arena, ledger, rows, objects, index_rows) = Default::default();
        Self { view, flushed: frontier.size(), frontier, tail: None, arena, ledger, rows, objects, index_rows }
    }

    pub(crate) fn view(&self) -> &View<'t> {
        self.view
    }

    /// The index that the next leaf gets.
    pub(crate) fn size(&self) -> u64 {
        self.frontier.size()
    }

    pub(crate) fn frontier(&self) -> &Frontier {
        &self.frontier
    }

    pub(crate) fn root(&self) -> Result<Digest> {
        tlog::root(&self.frontier, self.size())
    }

    /// Whether an earlier ROM, waiting or flushed, has the content of `leaf`. Only ROMs share content.
    pub(crate) fn has_content(&self, leaf: &Leaf) -> Result<bool> {
        Ok(self.earlier_copy(leaf)?.is_some())
    }

    fn earlier_copy(&self, leaf: &Leaf) -> Result<Option<Extent>> {
        let Leaf::Rom(rom) = leaf else { return Ok(None) };
        match self.objects.get(&rom.digest) {
            Some(extent) => Ok(Some(*extent)),
            None => Ok(self.view.first_object(&rom.digest)?.and_then(|(_, place)| place.extent())),
        }
    }

    /// Decides where the content of `leaf` goes, and stores it if it is new.
    fn place(&mut self, leaf: &Leaf, content: NewContent<'_>) -> Result<Place> {
        match (content, leaf) {
            (NewContent::Nothing, _) => Ok(Place::Nowhere),
            (NewContent::AsBefore, _) => match self.earlier_copy(leaf)? {
                Some(extent) => Ok(Place::Shared(extent)),
                None => Err(damaged("the index has lost content that it had a moment ago")),
            },
            (NewContent::Bytes(bytes), Leaf::Rom(rom)) => {
                if let Some(extent) = self.objects.get(&rom.digest) {
                    return Ok(Place::Shared(*extent));
                }
                let extent = self.store(bytes)?;
                self.objects.insert(rom.digest, extent);
                Ok(Place::Own(extent))
            }
            (NewContent::Bytes(bytes), _) => self.store(bytes).map(Place::Own),
        }
    }

    /// Adds `bytes` to the packs.
    fn store(&mut self, mut bytes: &[u8]) -> Result<Extent> {
        let tail = match &mut self.tail {
            Some(tail) => tail,
            empty => empty.insert(Tail::load(self.view)?),
        };
        let extent =
            Extent { codec: 0, pack: tail.number, offset: tail.bytes.len() as u32, length: bytes.len() as u64 };
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(bytes.len().min(PACK_BYTES - tail.bytes.len()));
            if piece.len() < PACK_BYTES {
                tail.bytes.extend_from_slice(piece);
            }
            let pack = if piece.len() < PACK_BYTES { &tail.bytes } else { piece };
            tail.changed = pack.len() < PACK_BYTES;
            if !tail.changed {
                self.view.insert(Table::Packs, &tail.number.to_be_bytes(), pack)?;
                tail.bytes.clear();
                tail.number = tail.number.saturating_add(1);
            }
            bytes = rest;
        }
        Ok(extent)
    }

    /// Adds `leaf`, whose hashed form is `bytes`, with its content, and gives the leaf's hash.
    ///
    /// Every leaf of every archive is written here, whether it is saved, pulled or copied.
    pub(crate) fn append(&mut self, bytes: &[u8], leaf: &Leaf, content: NewContent<'_>) -> Result<Digest> {
        debug_assert!(leaf.content().is_some() || matches!(content, NewContent::Nothing), "this leaf takes no content");
        let place = self.place(leaf, content)?;
        let (index, hash) = (self.size(), tlog::leaf_hash(bytes));
        let start = self.arena.len();
        place.encode_into(&mut self.arena);
        self.arena.extend_from_slice(bytes);
        self.ledger.push(start..self.arena.len());
        let (arena, rows) = (&mut self.arena, &mut self.rows);
        self.index_rows.of(index, leaf, place, |table, key, value| queue(arena, rows, table, key, value));
        self.frontier.push(hash, |id, tile| queue(arena, rows, Table::Tree, &tile_key(id), &tile.to_bytes()))?;
        Ok(hash)
    }

    /// Adds the signature over the tree as it is now.
    pub(crate) fn seal(&mut self, signature: &Signature) {
        let size = self.size().to_be_bytes();
        queue(&mut self.arena, &mut self.rows, Table::Signatures, &size, signature);
    }

    /// Writes every waiting row.
    pub(crate) fn flush(&mut self) -> Result<()> {
        let size = self.size();
        debug_assert_eq!(self.flushed + self.ledger.len() as u64, size, "each new leaf has one waiting row");
        for id in TileId::edge(size).filter(|id| id.width(size) != id.width(self.flushed)) {
            let tile = self.frontier.tile(id).map(tlog::Tile::to_bytes).unwrap_or_default();
            queue(&mut self.arena, &mut self.rows, Table::Tree, &tile_key(id), &tile);
        }
        if let Some(tail) = self.tail.as_mut().filter(|tail| tail.changed) {
            self.view.insert(Table::Packs, &tail.number.to_be_bytes(), &tail.bytes)?;
            tail.changed = false;
        }
        let arena = &self.arena;
        if !self.ledger.is_empty() {
            self.view.append(Table::Ledger, (self.flushed..).zip(self.ledger.drain(..).map(|row| &arena[row])))?;
        }
        // An endorsement comes after the leaf whose name it takes over, and its row must replace that leaf's row. The
        // sort is stable, so it keeps that order.
        self.rows.sort_by(|a, b| (a.0, &arena[a.1.clone()]).cmp(&(b.0, &arena[b.1.clone()])));
        for (table, key, end) in self.rows.drain(..) {
            let replaced = self.view.insert(table, &arena[key.clone()], &arena[key.end..end])?;
            if replaced && !matches!(table, Table::Paths | Table::Tree) {
                return Err(damaged(format_args!("the table `{}` has a row that no leaf made", table.name())));
            }
        }
        self.arena.clear();
        self.objects.clear();
        self.flushed = size;
        Ok(())
    }
}

fn queue(arena: &mut Vec<u8>, rows: &mut Vec<(Table, Range<usize>, usize)>, table: Table, key: &[u8], value: &[u8]) {
    let start = arena.len();
    arena.extend_from_slice(key);
    arena.extend_from_slice(value);
    rows.push((table, start..start + key.len(), arena.len()));
}

impl Tail {
    fn load(view: &View<'_>) -> Result<Self> {
        let mut tail = Self { number: 0, bytes: Vec::with_capacity(PACK_BYTES), changed: false };
        if let Some((key, pack)) = view.last(Table::Packs)? {
            tail.number = number(&key)?;
            if pack.len() < PACK_BYTES {
                tail.bytes.extend_from_slice(&pack);
            } else {
                tail.number = tail.number.saturating_add(1);
            }
        }
        Ok(tail)
    }
}
