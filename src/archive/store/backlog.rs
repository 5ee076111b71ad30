//! How much may wait to be folded.

use super::snapshot::Snapshot;

/// An import may leave up to this many times the usual backlog.
const MOST_SLACK: u64 = 8;
/// So many leaves count as an import. A handle that has written them folds as it closes.
pub(super) const LEAVES_OF_AN_IMPORT: u64 = 1024;
const LEAVES_TO_FOLD: u64 = 32_768;

/// What is not folded yet.
#[derive(Clone, Copy, Default)]
pub(super) struct Backlog {
    pub(super) writes: u64,
    pub(super) leaves: u64,
    pub(super) leaf_bytes: u64,
    /// Whether it has something that the index should have a copy of at once.
    pub(super) is_urgent: bool,
    /// Whether it has a leaf that this romdb cannot read, and so cannot make the rows of.
    pub(super) has_unknown_leaf: bool,
}

impl Backlog {
    /// Whether it is more than `times` what a handle should have to read when it opens the file.
    pub(super) fn exceeds(self, times: u64) -> bool {
        self.writes > times * 1024 || self.leaves > times * LEAVES_TO_FOLD || self.leaf_bytes > times * (16 << 20)
    }
}

impl Snapshot {
    /// How many times the usual backlog an import may leave.
    ///
    /// Names and digests come in no order, so a fold of many rewrites nearly all of the index. Letting the backlog grow
    /// with the index keeps the cost for each leaf about the same.
    pub(super) fn slack(&self) -> u64 {
        let folded = self.frontier.size() - self.backlog.leaves;
        (folded / 2 / LEAVES_TO_FOLD).clamp(1, MOST_SLACK)
    }

    /// Whether an import should fold now.
    pub(super) fn is_import_due(&self) -> bool {
        self.backlog.exceeds(self.slack())
    }
}
