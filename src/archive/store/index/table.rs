//! The tables, and ranges of their keys.

use std::ops::{Bound, Range};

use redb::TableDefinition;

/// Keys are bytes too, because redb panics on a damaged `&str`. Numbers in keys are big-endian, so they sort.
pub(super) type Bytes = &'static [u8];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Table {
    Ledger,
    Tree,
    Signatures,
    Objects,
    Paths,
    Replay,
    Events,
    Links,
    Marks,
    Stages,
    Notes,
    Uploads,
    /// Only format 1 has this table and the next.
    Meta,
    Packs,
}

impl Table {
    pub(super) const COUNT: usize = 14;

    /// The tables of format 2.
    pub(super) const ALL: [Self; 12] = [
        Self::Ledger,
        Self::Tree,
        Self::Signatures,
        Self::Objects,
        Self::Paths,
        Self::Replay,
        Self::Events,
        Self::Links,
        Self::Marks,
        Self::Stages,
        Self::Notes,
        Self::Uploads,
    ];

    /// The tables in which each row is made by one leaf, and names it.
    pub(crate) const INDEXES: [Self; 6] =
        [Self::Objects, Self::Paths, Self::Replay, Self::Events, Self::Links, Self::Marks];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ledger => "ledger",
            Self::Tree => "tree",
            Self::Signatures => "signatures",
            Self::Objects => "objects",
            Self::Paths => "paths",
            Self::Replay => "replay",
            Self::Events => "events",
            Self::Links => "links",
            Self::Marks => "marks",
            Self::Stages => "stages",
            Self::Notes => "notes",
            Self::Uploads => "uploads",
            Self::Meta => "romdb",
            Self::Packs => "packs",
        }
    }

    /// Whether a later frame may replace or remove a row.
    pub(super) fn has_changing_rows(self) -> bool {
        matches!(self, Self::Tree | Self::Paths | Self::Stages | Self::Notes | Self::Uploads)
    }

    /// Whether a key ends with the index of the leaf that made the row. The value need not repeat it then.
    pub(super) fn is_numbered(self) -> bool {
        matches!(self, Self::Objects | Self::Events | Self::Links | Self::Marks)
    }

    pub(crate) fn definition(self) -> TableDefinition<'static, Bytes, Bytes> {
        TableDefinition::new(self.name())
    }
}

pub(crate) type KeyRange<'k> = (Bound<&'k [u8]>, Bound<&'k [u8]>);
pub(crate) const EVERY_KEY: KeyRange<'static> = (Bound::Unbounded, Bound::Unbounded);

/// The places of those of `count` sorted rows whose key is within `keys`. `search` answers as a binary search does.
pub(super) fn places_within(
    (start, end): KeyRange<'_>,
    count: usize,
    search: impl Fn(&[u8]) -> Result<usize, usize>,
) -> Range<usize> {
    let before = |key| search(key).unwrap_or_else(|place| place);
    let through = |key| search(key).map_or_else(|place| place, |place| place + 1);
    let start = match start {
        Bound::Included(key) => before(key),
        Bound::Excluded(key) => through(key),
        Bound::Unbounded => 0,
    };
    let end = match end {
        Bound::Included(key) => through(key),
        Bound::Excluded(key) => before(key),
        Bound::Unbounded => count,
    };
    start..end
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Forwards,
    Backwards,
}

impl Direction {
    /// The item of `items` that comes next in this direction.
    pub(super) fn next<I: DoubleEndedIterator>(self, items: &mut I) -> Option<I::Item> {
        if self == Self::Forwards { items.next() } else { items.next_back() }
    }
}
