//! The methods that this folder adds to the archive's handles. Each only delegates.

use std::path::Path;

use super::pull::{self, Afterwards};
use super::{Pulled, Pushed, Remote, push, repair};
use crate::archive::{OpenOptions, Reader};
use crate::audit::RepairReport;
use crate::base::error::Result;

impl Reader {
    /// Uploads what `remote` lacks, and removes from the remote the content that was erased here. Writers may work
    /// meanwhile.
    ///
    /// Every leaf, signature, role and digest is checked before it is sent. After a failure or a kill, the remote holds
    /// a whole, earlier state of the archive. The next push reuses what was already uploaded.
    ///
    /// The push then checks the names and sizes of the remote's objects, and writes again those that are wrong. On a
    /// large remote, each push checks the newest objects and a different share of the older ones. See
    /// [`Remote::check_all`].
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let remote = romdb::Remote::new(&format!("file://{}/remote", folder.path().display()))?;
    /// archive.save_material(&"material://docs/policy".parse()?, "No refunds.")?;
    /// assert_eq!(archive.push(&remote)?.checkpoint, archive.checkpoint()?);
    /// assert_eq!(archive.push(&remote)?.leaves, 0); // nothing is new
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Diverged*, with the index of the fork, if the remote holds another history; *untrusted* unless the reader is
    /// pinned; *corrupt* if the archive is damaged, or the remote is and cannot be mended; *I/O* if the remote cannot
    /// be reached.
    pub fn push(&self, remote: &Remote) -> Result<Pushed> {
        push::push(self, remote)
    }
}

impl OpenOptions {
    /// Creates the archive at `path` from `remote`, or adds the leaves that it lacks. See [`Remote`] for an example.
    ///
    /// The remote is trusted for nothing. The new leaves must extend the archive, and their signatures, roles and
    /// digests must hold under the trusted key. They then appear all at once. An archive that gains a leaf becomes a
    /// [follower](Reader::is_follower).
    ///
    /// Downloads wait in the folder `PATH.pull/`, so that a pull can reuse them after an interruption. A new archive
    /// can be read only by its owner.
    ///
    /// # Errors
    /// *Untrusted* without a trusted key, or if it is another archive's; *diverged* if the remote was rolled back or
    /// has forked; *corrupt* if it was altered; *not found* if it is empty; *I/O* if it cannot be reached.
    pub fn pull(&self, path: impl AsRef<Path>, remote: &Remote) -> Result<Pulled> {
        pull::pull(self, path.as_ref(), remote, Afterwards::Follower)
    }

    /// Pulls, and makes the archive the writer: it takes writes and drives runs from then on.
    ///
    /// Only do this once the old writer is gone for good. Calls that it made after its last push are unknown here, so
    /// a run that was unfinished stops in doubt before each `once` call.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("agent.romdb");
    /// # let key = romdb::Key::generate()?;
    /// # let lost = romdb::Archive::create(folder.path().join("lost.romdb"), key.clone())?;
    /// # let remote = romdb::Remote::new(&format!("file://{}/remote", folder.path().display()))?;
    /// # lost.push(&remote)?;
    /// # let verifier_key = lost.verifier_key().clone();
    /// let options = romdb::OpenOptions::new().trust(verifier_key);
    /// options.take_over(&path, &remote)?;
    /// let archive = options.open(&path, key)?;
    /// assert!(archive.save_material(&"material://docs/policy".parse()?, "No refunds.")?.created());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`pull`](Self::pull). After an error, a follower is still a follower.
    pub fn take_over(&self, path: impl AsRef<Path>, remote: &Remote) -> Result<Pulled> {
        pull::pull(self, path.as_ref(), remote, Afterwards::Writer)
    }

    /// As [`repair`](Self::repair), from a mirror.
    ///
    /// The whole mirror is downloaded and checked first, into the folder `PATH.pull/`, which is removed afterwards.
    ///
    /// # Errors
    /// As `repair` and [`pull`](Self::pull).
    pub fn repair_from_remote(&self, path: impl AsRef<Path>, remote: &Remote) -> Result<RepairReport> {
        repair::repair(self, path.as_ref(), remote)
    }
}
