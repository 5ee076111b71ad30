//! Neighbouring rows of a table, packed into one row of the database.
//!
//! A *block* is stored under the key of its last row. It leaves out the bytes with which all of its keys begin. The
//! index is therefore about half as large, and scanning or folding it takes one call to redb for dozens of rows.
//!
//! A block is two `u16` offsets for each row, and then each row's *suffix*, which is the rest of its key, and its
//! value. The offsets say where in the block the suffix and the value begin.

use std::ops::Range;

use crate::archive::store::fault::index_damaged;
use crate::base::error::Result;

/// A block has at most this many bytes, unless it has only one row. Several fit a page, so that pages stay well filled.
const BLOCK_BYTES: usize = 960;
/// The two offsets of a row.
const OFFSET_BYTES: usize = 4;

/// How many bytes `a` and `b` have in common at their start.
pub(super) fn shared_length(a: &[u8], b: &[u8]) -> usize {
    if b.starts_with(a) { a.len() } else { a.iter().zip(b).take_while(|(a, b)| a == b).count() }
}

/// What must be known of a block to read it. Only [`Shape::of`] and [`Shape::of_one_row`] make one.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    prefix_length: usize,
    /// `None` for a row that is not packed.
    rows: Option<usize>,
}

impl Shape {
    /// Checks that every offset of the block `bytes`, which is stored under `key`, can be followed.
    pub(super) fn of(key: &[u8], bytes: &[u8]) -> Result<Self> {
        let shape = || {
            let table = bytes.get(..offset(*bytes.first_chunk()?))?;
            let offsets = table.as_chunks().0;
            let [last_suffix, last_value] = offsets.last_chunk()?.map(offset);
            let ascends = offsets.iter().zip(&offsets[1..]).fold(true, |all, (a, b)| all & (offset(*a) <= offset(*b)));
            let suffix = bytes.get(last_suffix..last_value).filter(|_| ascends && table.len() % OFFSET_BYTES == 0)?;
            Some(Self { prefix_length: key.strip_suffix(suffix)?.len(), rows: Some(table.len() / OFFSET_BYTES) })
        };
        shape().ok_or_else(|| index_damaged("a block of rows is malformed"))
    }

    /// The shape of a row of format 1, which has no blocks.
    pub(super) fn of_one_row(key: &[u8]) -> Self {
        Self { prefix_length: key.len(), rows: None }
    }

    /// The block of which this is the shape.
    pub(super) fn block<'b>(self, key: &'b [u8], bytes: &'b [u8]) -> Block<'b> {
        let offsets = self.rows.map_or(&[[0; 2]; 2][..], |rows| bytes[..rows * OFFSET_BYTES].as_chunks().0);
        Block { prefix: &key[..self.prefix_length], offsets, bytes }
    }
}

fn offset(bytes: [u8; 2]) -> usize {
    u16::from_be_bytes(bytes).into()
}

/// A block that can be read. It has at least one row.
#[derive(Clone, Copy)]
pub(super) struct Block<'b> {
    /// The bytes with which every key begins.
    prefix: &'b [u8],
    offsets: &'b [[u8; 2]],
    bytes: &'b [u8],
}

impl<'b> Block<'b> {
    pub(super) fn len(self) -> usize {
        self.offsets.len() / 2
    }

    fn suffix(self, row: usize) -> &'b [u8] {
        &self.bytes[offset(self.offsets[2 * row])..offset(self.offsets[2 * row + 1])]
    }

    /// Puts the row's key into `key`.
    pub(super) fn key_into(self, row: usize, key: &mut Vec<u8>) {
        key.clear();
        key.extend_from_slice(self.prefix);
        key.extend_from_slice(self.suffix(row));
    }

    /// Where in the block's bytes the row's value is.
    pub(super) fn value_at(self, row: usize) -> Range<usize> {
        offset(self.offsets[2 * row + 1])..self.offsets.get(2 * row + 2).map_or(self.bytes.len(), |end| offset(*end))
    }

    pub(super) fn value(self, row: usize) -> &'b [u8] {
        &self.bytes[self.value_at(row)]
    }

    /// Whether the first key from `start` on begins with `start`.
    pub(super) fn has_key_beginning(self, start: &[u8]) -> bool {
        let (Ok(row) | Err(row)) = self.search(start);
        let (in_prefix, in_suffix) = start.split_at(start.len().min(self.prefix.len()));
        row < self.len() && self.prefix.starts_with(in_prefix) && self.suffix(row).starts_with(in_suffix)
    }

    /// The place of the row with this key, or else the place where that row would go.
    pub(super) fn search(self, key: &[u8]) -> Result<usize, usize> {
        let Some(suffix) = key.strip_prefix(self.prefix) else {
            return Err(if key < self.prefix { 0 } else { self.len() });
        };
        let rows = self.offsets.as_chunks().0;
        rows.binary_search_by(|[start, end]| self.bytes[offset(*start)..offset(*end)].cmp(suffix))
    }
}

/// Rows on their way into blocks, in the order of their keys.
#[derive(Default)]
pub(super) struct Packer {
    /// Each row's key and value.
    bytes: Vec<u8>,
    /// Where in `bytes` each row's key begins, its value begins, and its value ends.
    rows: Vec<[usize; 3]>,
    block: Vec<u8>,
}

impl Packer {
    /// Adds a row whose value is all of `value`.
    pub(super) fn push(&mut self, key: &[u8], value: &[&[u8]]) {
        self.push_parts(&[key], value);
    }

    pub(super) fn push_from(&mut self, block: Block<'_>, rows: Range<usize>) {
        for row in rows {
            self.push_parts(&[block.prefix, block.suffix(row)], &[block.value(row)]);
        }
    }

    #[inline]
    fn push_parts(&mut self, key: &[&[u8]], value: &[&[u8]]) {
        let mut add = |parts: &[&[u8]]| {
            for part in parts {
                self.bytes.extend_from_slice(part);
            }
            self.bytes.len()
        };
        let row = [add(&[]), add(key), add(value)];
        self.rows.push(row);
    }

    /// Whether the rows make no more than a few blocks.
    pub(super) fn is_small(&self) -> bool {
        self.bytes.len() < 8 * BLOCK_BYTES
    }

    pub(super) fn last_key(&self) -> Option<&[u8]> {
        Some(self.key(self.rows.len().checked_sub(1)?))
    }

    /// Hands `store` the key and the bytes of each block, in order, and leaves the packer empty.
    pub(super) fn pack<E>(&mut self, mut store: impl FnMut(&[u8], &[u8]) -> Result<(), E>) -> Result<(), E> {
        let mut first = 0;
        while first < self.rows.len() {
            let (count, shared) = self.block_from(first);
            let rows = &self.rows[first..first + count];
            self.block.clear();
            self.block.resize(count * OFFSET_BYTES, 0);
            for (number, &[start, value, end]) in rows.iter().enumerate() {
                let offsets = [self.block.len(), self.block.len() + value - start - shared];
                let offsets = offsets.map(|offset| (offset as u16).to_be_bytes());
                self.block[number * OFFSET_BYTES..][..OFFSET_BYTES].copy_from_slice(offsets.as_flattened());
                self.block.extend_from_slice(&self.bytes[start + shared..end]);
            }
            first += count;
            store(self.key(first - 1), &self.block)?;
        }
        self.rows.clear();
        self.bytes.clear();
        Ok(())
    }

    fn key(&self, row: usize) -> &[u8] {
        &self.bytes[self.rows[row][0]..self.rows[row][1]]
    }

    /// How many rows the block that begins with row `first` takes, and how many bytes their keys share.
    fn block_from(&self, first: usize) -> (usize, usize) {
        let left = self.rows.len() - first;
        // The first and the last key have no more in common than all of them do, since they are sorted.
        let shared = |count: usize| shared_length(self.key(first), self.key(first + count - 1));
        let fits = |count: usize| {
            let whole = self.rows[first + count - 1][2] - self.rows[first][0];
            whole + count * OFFSET_BYTES - count * shared(count) <= BLOCK_BYTES
        };
        if fits(left) {
            return (left, shared(left));
        }
        let (mut most, mut too_many) = (1, left.min(BLOCK_BYTES));
        while most + 1 < too_many {
            let middle = most.midpoint(too_many);
            *(if fits(middle) { &mut most } else { &mut too_many }) = middle;
        }
        // The last two blocks share their rows evenly, so that each has room for more.
        let count = most.min(left.div_ceil(2));
        (count, shared(count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_has_the_documented_bytes() {
        let (mut packer, mut blocks) = (Packer::default(), Vec::new());
        packer.push(b"abc", &[b"1"]);
        packer.push(b"abde", &[b"22"]);
        let packed = packer.pack(|key, bytes| {
            blocks.push((key.to_vec(), bytes.to_vec()));
            Ok::<_, ()>(())
        });
        packed.unwrap();
        assert_eq!(blocks, [(b"abde".to_vec(), b"\0\x08\0\x09\0\x0a\0\x0cc1de22".to_vec())]);
    }

    #[test]
    fn no_bytes_make_reading_a_block_panic() {
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let mut bytes = b"\0\x08\0\x09\0\x0a\0\x0cc1de22".to_vec();
            bytes[random.usize(..8)] = random.u8(..16);
            bytes.truncate(random.usize(..20));
            let Ok(shape) = Shape::of(b"abde", &bytes) else { continue };
            let (block, mut key) = (shape.block(b"abde", &bytes), Vec::new());
            for row in 0..block.len() {
                block.key_into(row, &mut key);
                assert!(block.value(row).len() < bytes.len() && block.search(&key).unwrap_or(0) < block.len());
            }
            assert_eq!(key, b"abde");
            accepted += 1;
        }
        assert!((100..10_000).contains(&accepted), "{accepted}");
    }
}
