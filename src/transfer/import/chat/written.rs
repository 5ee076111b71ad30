//! Remembering what a transcript already has, for formats that repeat themselves and can undo turns.

use std::collections::HashSet;

use super::Fingerprint;

/// The fingerprints of what was written so far. When turns are undone, what only they had must be forgotten. Otherwise
/// it would be taken for a repeat if it came again, and so be lost.
#[derive(Default)]
pub(super) struct Written {
    set: HashSet<Fingerprint>,
    /// The members of `set`, in the order in which they were first inserted.
    in_order: Vec<Fingerprint>,
}

impl Written {
    /// Adds `fingerprint`, and returns whether it is new.
    pub(super) fn insert(&mut self, fingerprint: Fingerprint) -> bool {
        let is_new = self.set.insert(fingerprint);
        if is_new {
            self.in_order.push(fingerprint);
        }
        is_new
    }

    pub(super) fn contains(&self, fingerprint: Fingerprint) -> bool {
        self.set.contains(&fingerprint)
    }

    pub(super) fn count(&self) -> usize {
        self.in_order.len()
    }

    /// Forgets everything that was added since [`count`](Self::count) returned `count`.
    pub(super) fn truncate(&mut self, count: usize) {
        for undone in self.in_order.drain(count..) {
            self.set.remove(&undone);
        }
    }
}
