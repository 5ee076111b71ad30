//! The least that must be known of a tree to add leaves to it and to compute its root.

use super::{Subtrees, node_hash};
use crate::base::digest::Digest;
use crate::base::error::Result;

/// The roots of the fewest complete subtrees that cover a tree, largest first. There is one for each set bit of its size.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Peaks {
    size: u64,
    roots: Vec<Digest>,
}

impl Peaks {
    /// `None` unless a tree of `size` leaves has as many peaks as there are `roots`.
    pub(crate) fn new(size: u64, roots: Vec<Digest>) -> Option<Self> {
        (roots.len() == size.count_ones() as usize).then_some(Self { size, roots })
    }

    /// The peaks of the first `size` leaves of `tree`.
    pub(crate) fn of(tree: &impl Subtrees, size: u64) -> Result<Self> {
        let heights = (0..u64::BITS).rev().filter(|height| size >> height & 1 == 1);
        Ok(Self {
            size,
            roots: heights.map(|height| tree.subtree(height, (size >> height) - 1)).collect::<Result<_>>()?,
        })
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn roots(&self) -> &[Digest] {
        &self.roots
    }

    pub(crate) fn push(&mut self, leaf_hash: Digest) {
        let joined = self.roots.drain(self.roots.len() - self.size.trailing_ones() as usize..);
        let peak = joined.rfold(leaf_hash, |right, left| node_hash(&left, &right));
        self.roots.push(peak);
        self.size += 1;
    }

    pub(crate) fn root(&self) -> Digest {
        self.roots
            .iter()
            .rev()
            .copied()
            .reduce(|right, left| node_hash(&left, &right))
            .unwrap_or_else(|| Digest::of([]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::tlog::{Frontier, leaf_hash, root};

    #[test]
    fn growing_peaks_are_those_of_the_whole_tree() {
        let (mut peaks, mut frontier) = (Peaks::default(), Frontier::default());
        for size in 1..=300_u64 {
            let hash = leaf_hash(&size.to_be_bytes());
            peaks.push(hash);
            frontier.push(hash, |_, _| ()).unwrap();
            assert_eq!(peaks, Peaks::of(&frontier, size).unwrap());
            assert_eq!(peaks.root(), root(&frontier, size).unwrap());
        }
    }
}
