//! Choosing the visible branch among messages that name their parents.
//!
//! Editing a prompt or regenerating an answer gives a message a sibling, and the user sees only one of the siblings.
//! Nothing else makes a branch. A parent link that is missing, cyclic or implausible is cut instead, which leaves
//! several trees. The visible messages are one path through each tree, from its root to its *tip*.
//!
//! Nothing here recurses, so a branch may be of any depth.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;

use super::json::Json;
use crate::base::time::Timestamp;

/// The time of a node of at least this size is cached.
const LONG_NODE_BYTES: usize = 1024;

/// A message, with its place in the tree.
pub(super) struct Node<'a> {
    pub(super) id: Option<Cow<'a, str>>,
    pub(super) parent: Option<Cow<'a, str>>,
    pub(super) source: Json<'a>,
    /// Used only with [`Order::Listed`], to check that siblings have the same sender, as an edit and its original do.
    pub(super) is_from_user: bool,
}

/// What the order of the nodes in the source means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// They are a list, usually in the order in which they were written.
    Listed,
    /// They are the values of a map, so their order means nothing.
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
    /// The cached times of long nodes. Finding a time means parsing the node, and a node may be compared once with each
    /// of its siblings.
    long_times: RefCell<HashMap<usize, Option<Timestamp>>>,
    /// The parent of each node, and one more entry for the *list root*. That is the parent which the first message of a
    /// list names although it is not in the list.
    parents: Vec<Option<u32>>,
}

/// Finds the visible nodes: the path to the node `current` in its tree, and the path to the newest leaf in each other
/// tree.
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

    /// A node, and then its ancestors up to the root.
    fn ancestry(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.parent(node))
    }

    /// Breaks each cycle by cutting the link from its earliest node to that node's parent.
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

    /// Cuts the links that would make siblings of messages which cannot be edits of each other. These are messages from
    /// different senders, and a message that was written before the parent that it names.
    fn cut_odd_links(&mut self) {
        // For each parent, how many answers and how many prompts name it.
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
            // Among siblings from both senders, those that answer the parent in turn keep their links. They are prompts
            // after an answer, or answers after a prompt.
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

    /// The paths from the roots to `tips`, as one sequence. A list in which every parent comes before its child keeps
    /// its own order. Otherwise the paths are sorted by when they begin.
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
