//! Roots and proofs of the Merkle tree of RFC 6962 §2.1, as pure functions over its complete subtrees.
//!
//! A *span* is the range of leaves under one node of the tree. A proof is the hashes of a list of spans. That list
//! depends only on sizes and indexes, so the prover and the checker compute it with the same function.

use std::ops::Range;

use crate::base::digest::{Digest, hash_all};
use crate::base::error::{Error, Result};

/// A source of the hashes of complete subtrees.
pub(crate) trait Subtrees {
    /// The hash of the 2^`height` leaves that start at leaf `number` × 2^`height`.
    fn subtree(&self, height: u32, number: u64) -> Result<Digest>;
}

pub(crate) fn leaf_hash(leaf: &[u8]) -> Digest {
    Digest::of_parts(&[&[0], leaf])
}

/// A leaf as SHA-256 is given it, which is after a zero byte. Many of these can be hashed side by side.
pub(crate) struct LeafMessage(Vec<u8>);

impl LeafMessage {
    /// The leaf that `write` adds to a vector. It should have at most `room` bytes.
    pub(crate) fn new(room: usize, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut message = Vec::with_capacity(room + 1);
        message.push(0);
        write(&mut message);
        Self(message)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0[1..]
    }
}

/// The [hash](leaf_hash) of each leaf.
pub(crate) fn leaf_hashes<'l>(leaves: impl Iterator<Item = &'l LeafMessage>) -> Vec<Digest> {
    hash_all(&Vec::from_iter(leaves.map(|leaf| &leaf.0[..])), 1)
}

/// The [hash](node_hash) of each pair of neighbours in `children`.
pub(crate) fn node_hashes(children: &[Digest]) -> Vec<Digest> {
    let message = |[left, right]: &[Digest; 2]| {
        let mut message = [1; 65];
        message[1..33].copy_from_slice(left.as_bytes());
        message[33..].copy_from_slice(right.as_bytes());
        message
    };
    let messages = Vec::from_iter(children.as_chunks().0.iter().map(message));
    hash_all(&Vec::from_iter(messages.iter().map(|message| &message[..])), 1)
}

pub(crate) fn node_hash(left: &Digest, right: &Digest) -> Digest {
    Digest::of_parts(&[&[1], left.as_bytes(), right.as_bytes()])
}

/// The root of the tree of the first `size` leaves.
pub(crate) fn root(tree: &impl Subtrees, size: u64) -> Result<Digest> {
    if size == 0 { Ok(Digest::of([])) } else { span_hash(tree, 0..size) }
}

/// The first leaf of a span's right child. The left child's length is the largest power of two below the span's length.
fn cut(span: &Range<u64>) -> u64 {
    debug_assert!(span.end - span.start >= 2, "a single leaf has no children");
    span.start + (1 << (span.end - span.start - 1).ilog2())
}

fn span_hash(tree: &impl Subtrees, span: Range<u64>) -> Result<Digest> {
    let length = span.end - span.start;
    if length.is_power_of_two() {
        debug_assert!(span.start.is_multiple_of(length), "a node of 2^n leaves is a complete subtree");
        return tree.subtree(length.ilog2(), span.start / length);
    }
    let cut = cut(&span);
    Ok(node_hash(&span_hash(tree, span.start..cut)?, &span_hash(tree, cut..span.end)?))
}

/// Walks from the root down towards leaf `index`, and stops at the first span for which `arrived` is true.
///
/// Returns that span, and the sibling of each span on the way, deepest first.
fn descend(size: u64, index: u64, arrived: impl Fn(&Range<u64>) -> bool) -> (Range<u64>, Vec<Range<u64>>) {
    let (mut span, mut siblings) = (0..size, Vec::new());
    while !arrived(&span) {
        let cut = cut(&span);
        let (left, right) = (span.start..cut, cut..span.end);
        let (next, sibling) = if index < cut { (left, right) } else { (right, left) };
        siblings.push(sibling);
        span = next;
    }
    siblings.reverse();
    (span, siblings)
}

/// The spans of an inclusion proof: the siblings on the way from leaf `index` up to the root.
fn inclusion_spans(index: u64, size: u64) -> Result<Vec<Range<u64>>> {
    if index >= size {
        return Err(Error::corrupt(format!("leaf {index} is not in a tree of {size} leaves")));
    }
    Ok(descend(size, index, |span| span.end - span.start == 1).1)
}

/// The spans of a consistency proof: the old tree's last subtree, and then the siblings on the way up to the new root.
///
/// That subtree is left out if it is the whole old tree, because the checker already has the old root.
fn consistency_spans(old_size: u64, size: u64) -> Result<Vec<Range<u64>>> {
    if old_size == 0 || old_size > size {
        return Err(Error::diverged(format!("a tree of {size} leaves cannot extend one of {old_size}")));
    }
    let (last, mut spans) = descend(size, old_size - 1, |span| span.end == old_size);
    if last.start > 0 {
        spans.insert(0, last);
    }
    Ok(spans)
}

fn check_length(proof: &[Digest], spans: &[Range<u64>]) -> Result<()> {
    if proof.len() == spans.len() {
        return Ok(());
    }
    Err(Error::corrupt(format!("the proof has {} hashes where {} are needed", proof.len(), spans.len())))
}

/// The proof that leaf `index` is in the tree of `size` leaves. RFC 6962 §2.1.1 calls it an audit path.
pub(crate) fn prove_inclusion(tree: &impl Subtrees, index: u64, size: u64) -> Result<Vec<Digest>> {
    inclusion_spans(index, size)?.into_iter().map(|span| span_hash(tree, span)).collect()
}

/// Checks that `proof` leads from the hash of leaf `index` to `root`.
pub(crate) fn check_inclusion(proof: &[Digest], leaf: Digest, index: u64, size: u64, root: Digest) -> Result<()> {
    let spans = inclusion_spans(index, size)?;
    check_length(proof, &spans)?;
    let reached = spans.iter().zip(proof).fold(leaf, |below, (span, sibling)| {
        if span.start > index { node_hash(&below, sibling) } else { node_hash(sibling, &below) }
    });
    if reached == root { Ok(()) } else { Err(Error::corrupt(format!("leaf {index} is not under the checkpoint"))) }
}

/// The proof that the tree of `size` leaves extends that of `old_size` (§2.1.2).
pub(crate) fn prove_consistency(tree: &impl Subtrees, old_size: u64, size: u64) -> Result<Vec<Digest>> {
    consistency_spans(old_size, size)?.into_iter().map(|span| span_hash(tree, span)).collect()
}

/// Checks that the `new` tree extends the `old` one, by computing both roots from `proof`. A tree is its size and root.
pub(crate) fn check_consistency(proof: &[Digest], old: (u64, Digest), new: (u64, Digest)) -> Result<()> {
    let ((old_size, old_root), (new_size, new_root)) = (old, new);
    let spans = consistency_spans(old_size, new_size)?;
    check_length(proof, &spans)?;
    // Both hashes start from the old tree's last subtree, which is the old root unless the proof gives another.
    let (mut old_hash, mut new_hash) = (old_root, old_root);
    for (span, hash) in spans.iter().zip(proof) {
        if span.end == old_size {
            (old_hash, new_hash) = (*hash, *hash);
        } else if span.end < old_size {
            // A sibling on the left is in both trees.
            (old_hash, new_hash) = (node_hash(hash, &old_hash), node_hash(hash, &new_hash));
        } else {
            // A sibling on the right is only in the new tree.
            new_hash = node_hash(&new_hash, hash);
        }
    }
    if (old_hash, new_hash) == (old_root, new_root) {
        return Ok(());
    }
    Err(Error::diverged(format!("the tree of {new_size} leaves does not extend the one of {old_size}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Counting;

    impl Subtrees for Counting {
        fn subtree(&self, height: u32, number: u64) -> Result<Digest> {
            if height == 0 {
                return Ok(leaf_hash(&number.to_be_bytes()));
            }
            Ok(node_hash(&self.subtree(height - 1, number * 2)?, &self.subtree(height - 1, number * 2 + 1)?))
        }
    }

    /// The proof with each hash changed in turn, one hash short, and one too long.
    fn damaged(proof: &[Digest]) -> Vec<Vec<Digest>> {
        let other = Digest::of("other");
        let mut all: Vec<_> = (0..proof.len()).map(|at| [&proof[..at], &[other], &proof[at + 1..]].concat()).collect();
        all.push([proof, &[other]].concat());
        all.extend(proof.split_last().map(|(_, shorter)| shorter.to_vec()));
        all
    }

    #[test]
    fn inclusion_proofs_hold_only_when_whole() {
        for size in 1..=18 {
            let root = root(&Counting, size).unwrap();
            for index in 0..size {
                let leaf = Counting.subtree(0, index).unwrap();
                let proof = prove_inclusion(&Counting, index, size).unwrap();
                check_inclusion(&proof, leaf, index, size, root).unwrap();
                assert!(check_inclusion(&proof, leaf, index + 1, size, root).is_err());
                assert!(damaged(&proof).iter().all(|bad| check_inclusion(bad, leaf, index, size, root).is_err()));
            }
        }
    }

    #[test]
    fn consistency_proofs_hold_only_when_whole() {
        let tree = |size| (size, root(&Counting, size).unwrap());
        for size in 1..=18 {
            for old_size in 1..=size {
                let (old, new) = (tree(old_size), tree(size));
                let proof = prove_consistency(&Counting, old_size, size).unwrap();
                check_consistency(&proof, old, new).unwrap();
                assert!(check_consistency(&proof, (old_size, Digest::of("fork")), new).is_err());
                assert!(damaged(&proof).iter().all(|bad| check_consistency(bad, old, new).is_err()));
            }
        }
    }

    #[test]
    fn extreme_sizes_are_refused_without_overflow() {
        let hash = Digest::of("any");
        assert!(check_inclusion(&[], hash, u64::MAX - 1, u64::MAX, hash).is_err());
        assert!(check_consistency(&[], (0, hash), (u64::MAX, hash)).is_err());
        assert!(check_consistency(&[], (u64::MAX - 1, hash), (u64::MAX, hash)).is_err());
    }
}
