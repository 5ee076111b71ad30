//! Choosing the visible branch among messages that name their parents.
//!
//! Only siblings make branches. A link that is missing, cyclic or odd is cut instead, which leaves several trees, and
//! the visible messages are one path through each. Nothing here recurses, so a branch may be of any depth.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;

use super::json::Json;
use crate::base::time::Timestamp;

const LONG_NODE_BYTES: usize = 1024;

/// A message, with its place in the tree.
pub(super) struct Node<'a> {
    pub(super) id: Option<Cow<'a, str>>,
    pub(super) parent: Option<Cow<'a, str>>,
    pub(super) source: Json<'a>,
    /// In a list, an edit has the sender of the message that it replaces.
    pub(super) is_from_user: bool,
}

/// What the order of the nodes tells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// They are a list, usually in the order in which they were written.
    Listed,
    /// Nothing: they are the values of a map.
    Arbitrary,
}

pub(super) struct Visible {
    /// The numbers of the visible nodes, in the order in which they are read.
    pub(super) nodes: Vec<usize>,
    pub(super) other_branches: u64,
}

struct Forest<'n, 'a> {
    nodes: &'n [Node<'a>],
    order: Order,
    time: &'n dyn Fn(&Node<'a>) -> Option<Timestamp>,
    /// The times of long nodes. Finding a time takes a pass over the node, and a node may be asked once for each
    /// sibling.
    long_times: RefCell<HashMap<usize, Option<Timestamp>>>,
    /// One more than there are nodes. The last stands for the parent that the first messages of a list name.
    parents: Vec<Option<u32>>,
}

/// The path to `current` in its tree, and to the newest leaf in any other.
pub(super) fn visible<'a>(
    nodes: &[Node<'a>],
    order: Order,
    current: Option<&str>,
    time: &dyn Fn(&Node<'a>) -> Option<Timestamp>,
) -> Visible {
    let by_id: HashMap<&str, u32> =
        nodes.iter().zip(0..).filter_map(|(it, at)| Some((it.id.as_deref()?, at))).collect();
    let list_root = nodes.first().filter(|_| order == Order::Listed).and_then(|first| first.parent.as_deref());
    let find = |id: &str| by_id.get(id).copied().or((Some(id) == list_root).then_some(nodes.len() as u32));
    let parents = nodes.iter().map(|node| find(node.parent.as_deref()?)).chain([None]).collect();
    let current = current.and_then(|id| by_id.get(id)).map(|&node| node as usize);
    drop(by_id);

    let mut forest = Forest { nodes, order, time, long_times: RefCell::default(), parents };
    forest.cut_cycles();
    if order == Order::Listed {
        forest.cut_odd_links();
    }
    let (tips, other_branches) = forest.tips(current);
    Visible { nodes: forest.join(tips), other_branches }
}

impl Forest<'_, '_> {
    fn parent(&self, node: usize) -> Option<usize> {
        self.parents[node].map(|parent| parent as usize)
    }

    fn time(&self, number: usize) -> Option<Timestamp> {
        let node = self.nodes.get(number)?;
        if node.source.source().len() < LONG_NODE_BYTES {
            return (self.time)(node);
        }
        *self.long_times.borrow_mut().entry(number).or_insert_with(|| (self.time)(node))
    }

    /// A node and all above it.
    fn ancestry(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.parent(node))
    }

    /// Cuts each cycle above its earliest node.
    fn cut_cycles(&mut self) {
        let mut reached_from = vec![u32::MAX; self.parents.len()];
        for start in 0..self.nodes.len() {
            let mut first_visit =
                |node: usize| (reached_from[node] == u32::MAX).then(|| reached_from[node] = start as u32);
            let met = self.ancestry(start).find(|&node| first_visit(node).is_none());
            if let Some(met) = met.filter(|&met| reached_from[met] == start as u32) {
                let cycle = self.ancestry(met).skip(1).take_while(|&node| node != met).chain([met]);
                let by_time = |node| self.time(node).filter(|_| self.order == Order::Arbitrary);
                let earliest = cycle.min_by_key(|&node| (by_time(node), node)).unwrap_or(met);
                self.parents[earliest] = None;
            }
        }
    }

    /// Cuts the links that would make siblings of messages which are no edits of each other: those of different
    /// senders, and one that was written before the parent that it names.
    fn cut_odd_links(&mut self) {
        let mut children = vec![[0_u32; 2]; self.parents.len()];
        for (node, parent) in self.nodes.iter().zip(&self.parents) {
            if let Some(parent) = parent {
                children[*parent as usize][usize::from(node.is_from_user)] += 1;
            }
        }
        for node in 0..self.nodes.len() {
            let Some(parent) = self.parent(node) else { continue };
            let [answers, prompts] = children[parent];
            let is_list_root = parent == self.nodes.len();
            let is_forward = || parent > node && self.time(parent) >= self.time(node);
            // Prompts after an answer, or answers after a prompt, are still edits of each other.
            let is_out_of_turn = is_list_root || self.nodes[parent].is_from_user == self.nodes[node].is_from_user;
            if (answers > 0 && prompts > 0 && is_out_of_turn)
                || (answers + prompts > 1 && !is_list_root && is_forward())
            {
                self.parents[node] = None;
            }
        }
    }

    /// The visible tip of each tree, and the number of other leaves.
    fn tips(&self, current: Option<usize>) -> (Vec<usize>, u64) {
        let mut roots = vec![u32::MAX; self.parents.len()];
        let mut is_leaf = vec![true; self.parents.len()];
        for node in 0..self.nodes.len() {
            let known =
                self.ancestry(node).find(|&it| roots[it] != u32::MAX || self.parent(it).is_none()).unwrap_or(node);
            let root = if roots[known] == u32::MAX { known as u32 } else { roots[known] };
            for it in self.ancestry(node).take_while(|&it| it != known).chain([known]) {
                roots[it] = root;
            }
            if let Some(parent) = self.parent(node) {
                is_leaf[parent] = false;
            }
        }
        let leaves = || (0..self.nodes.len()).filter(|&node| is_leaf[node]);
        let rank = |node: usize| {
            (self.time(node), self.nodes[node].id.as_deref().filter(|_| self.order == Order::Arbitrary), node)
        };
        let mut tips = vec![None::<u32>; self.parents.len()];
        for leaf in leaves().filter(|&leaf| current.is_none_or(|current| roots[current] != roots[leaf])) {
            let tip = &mut tips[roots[leaf] as usize];
            if tip.is_none_or(|tip| rank(leaf) > rank(tip as usize)) {
                *tip = Some(leaf as u32);
            }
        }
        let tips: Vec<usize> = tips.into_iter().flatten().map(|tip| tip as usize).chain(current).collect();
        let other_leaves = leaves().count() - tips.iter().filter(|&&tip| is_leaf[tip]).count();
        (tips, other_leaves as u64)
    }

    /// The paths to `tips`, as one sequence.
    fn join(&self, mut tips: Vec<usize>) -> Vec<usize> {
        let path = |tip| self.ancestry(tip).filter(|&node| node < self.nodes.len());
        let is_ascending = |&tip: &usize| path(tip).zip(path(tip).skip(1)).all(|(node, parent)| parent < node);
        let is_in_order = self.order == Order::Listed && tips.iter().all(is_ascending);
        if tips.len() > 1 && !is_in_order {
            let is_timed = tips.iter().all(|&tip| path(tip).any(|node| self.time(node).is_some()));
            tips.sort_by_cached_key(|&tip| {
                let root = path(tip).last().unwrap_or(tip);
                let start = path(tip).filter_map(|node| self.time(node)).last().filter(|_| is_timed);
                // A tree whose root names a parent has lost its beginning, so it is not the first.
                (start, self.order == Order::Arbitrary && self.nodes[root].parent.is_some(), root)
            });
        }
        let mut joined: Vec<usize> = tips.into_iter().rev().flat_map(path).collect();
        joined.reverse();
        if is_in_order {
            joined.sort_unstable();
        }
        joined
    }
}
