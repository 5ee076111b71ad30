//! Refusing a file that no longer extends the newest tree that an open handle has seen.
//!
//! An older copy of an archive, or a fork of it, has good signatures too. Only the handle's memory tells them apart.

use std::path::Path;

use super::Identity;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::format::tlog::{self, Subtrees};

/// A tree that the file once held, and that every later tree must extend.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seen {
    pub(crate) size: u64,
    pub(crate) root: Digest,
}

impl Seen {
    /// The tree of the archive's first leaf alone, whose root is that leaf's hash.
    pub(crate) fn first(identity: &Identity) -> Self {
        Self { size: 1, root: identity.first_leaf }
    }

    /// *Diverged* unless `tree`, which the file at `path` holds and which has `size` leaves, begins with this one.
    pub(crate) fn require_extended_by(self, tree: &impl Subtrees, size: u64, path: &Path) -> Result<()> {
        let (path, seen) = (path.display(), self.size);
        let error = if size < seen {
            Error::diverged(format!("{path} has become an older copy: it has {size} leaves, and had {seen} while open"))
                .with_code("ROLLED_BACK")
        } else if tlog::root(tree, seen)? != self.root {
            Error::diverged(format!(
                "{path} has been changed while open: its first {seen} leaves are not what they were"
            ))
            .with_code("FORKED")
        } else {
            return Ok(());
        };
        Err(error.with_help("put the newer file back; or, if this one was restored on purpose, open it anew"))
    }
}

pub(super) fn other_archive(path: &Path) -> Error {
    Error::diverged(format!("{} has been replaced by another archive while open", path.display())).with_code("FORKED")
}
