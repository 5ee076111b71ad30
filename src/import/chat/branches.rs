//! Messages that name their parents. Nothing here recurses, so a branch may be of any depth.

use std::collections::HashMap;

use crate::error::{Error, Result};

/// A tree whose nodes are numbered in the order in which they were given.
pub(super) struct Branches<'a> {
    by_id: HashMap<&'a str, usize>,
    parents: Vec<Option<usize>>,
}

impl<'a> Branches<'a> {
    /// Takes each node's id and its parent's. A parent that names no node makes a root.
    pub(super) fn new(nodes: impl Iterator<Item = (Option<&'a str>, Option<&'a str>)> + Clone) -> Self {
        let by_id: HashMap<_, _> = nodes.clone().zip(0..).filter_map(|((id, _), node)| Some((id?, node))).collect();
        let parents = nodes.map(|(_, parent)| by_id.get(parent?).copied()).collect();
        Self { by_id, parents }
    }

    pub(super) fn find(&self, id: Option<impl AsRef<str>>) -> Option<usize> {
        self.by_id.get(id?.as_ref()).copied()
    }

    /// The nodes from a root down to `tip`.
    pub(super) fn path_to(&self, tip: usize) -> Result<Vec<usize>> {
        let ancestors = std::iter::successors(Some(tip), |&node| self.parents[node]);
        let mut path: Vec<_> = ancestors.take(self.parents.len() + 1).collect();
        path.reverse();
        if path.len() > self.parents.len() { Err(cycle()) } else { Ok(path) }
    }

    /// The nodes that count and have none that counts below them.
    pub(super) fn tips(&self, counts: impl Fn(usize) -> bool) -> Vec<usize> {
        let counted = || (0..self.parents.len()).filter(|&node| counts(node));
        let mut is_above = vec![false; self.parents.len()];
        for mut node in counted() {
            while let Some(parent) = self.parents[node].filter(|&parent| !is_above[parent]) {
                is_above[parent] = true;
                node = parent;
            }
        }
        counted().filter(|&node| !is_above[node]).collect()
    }
}

pub(super) fn cycle() -> Error {
    Error::invalid("its messages are each other's parents, in a cycle")
}
