//! The handle that reads.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::OpenOptions;
use super::ledger::{Head, Ledger};
use crate::digest::Digest;
use crate::dsl::Plan;
use crate::error::{Error, Result};
use crate::files::Audience;
use crate::key::VerifierKey;
use crate::leaf::Leaf;
use crate::store::{Store, View};
use crate::sync::lock;
use crate::tlog::{self, Checkpoint};

/// A handle that reads, checks and proves an archive. It needs no secret key and never changes a byte of the file.
///
/// It works on a read-only file, beside live writers, and on a file whose writer was killed. Clones share one open
/// file and its caches.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("agent.romdb");
/// use romdb::{Archive, Key, Reader, RomId};
///
/// let id: RomId = "material://docs/policy".parse()?;
/// let archive = Archive::create(&path, Key::generate()?)?;
/// archive.save_material(&id, "Refunds need an approval.")?;
///
/// let reader = Reader::open(&path, archive.verifier_key().clone())?;
/// assert_eq!(reader.load(&id)?.bytes(), b"Refunds need an approval.");
/// assert!(reader.verify()?.is_ok());
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone)]
pub struct Reader(Arc<Shared>);

struct Shared {
    store: Store,
    identity: Identity,
    /// The newest state of the ledger that has been checked.
    head: Mutex<Option<Arc<Head>>>,
    plans: Mutex<HashMap<Digest, Plan>>,
}

/// Which archive a file is, by its first leaf.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub(crate) verifier_key: VerifierKey,
    pub(crate) first_leaf: Digest,
    /// Whether the root key was named from outside the file.
    pub(crate) pinned: bool,
}

impl Identity {
    /// What the file says of itself.
    pub(crate) fn claimed_by(view: &View<'_>) -> Result<Self> {
        let row = view.ledger_row(0)?;
        let damaged =
            || Error::corrupt("the archive is damaged: its first leaf does not name an origin and a root key");
        let Ok(Leaf::Archive(first)) = row.leaf() else { return Err(damaged()) };
        let verifier_key = VerifierKey::new(&first.origin, first.root).map_err(|_| damaged())?;
        Ok(Self { verifier_key, first_leaf: tlog::leaf_hash(row.bytes()), pinned: false })
    }
}

impl Reader {
    /// Opens the archive that `verifier_key` names. [`OpenOptions`] has the other ways.
    ///
    /// # Errors
    /// *Not found* without the file, *invalid* if it is not an archive, and *untrusted* if it is another archive.
    pub fn open(path: impl AsRef<Path>, verifier_key: VerifierKey) -> Result<Self> {
        OpenOptions::new().trust(verifier_key).open_reader(path)
    }

    pub(crate) fn new(store: Store, identity: Identity) -> Self {
        Self(Arc::new(Shared { store, identity, head: Mutex::default(), plans: Mutex::default() }))
    }

    /// The archive's file, as an absolute path with links resolved.
    pub fn path(&self) -> &Path {
        self.0.store.path()
    }

    /// The archive's origin and root key. Unless the handle [is pinned](Self::is_pinned), that is the file's own word.
    pub fn verifier_key(&self) -> &VerifierKey {
        &self.0.identity.verifier_key
    }

    /// Whether the root key was given from outside the file. If not, checks only show that the file agrees with itself.
    pub fn is_pinned(&self) -> bool {
        self.0.identity.pinned
    }

    /// The newest signed checkpoint.
    ///
    /// # Errors
    /// *Corrupt* or *untrusted* unless a trusted key's signature covers the tree that the file holds.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.with_ledger(|ledger| Ok(ledger.checkpoint()))
    }

    /// Whether the archive mirrors another, and so refuses writes of its own.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn is_follower(&self) -> Result<bool> {
        self.store().read(|view| view.is_follower())
    }

    /// Creates an empty file for a copy of some of the archive's content, such as a bundle.
    ///
    /// From its first moment, nobody can open the file who cannot open the archive.
    ///
    /// # Errors
    /// As [`File::create_new`].
    pub fn create_file(&self, path: impl AsRef<Path>) -> std::io::Result<File> {
        self.audience().create_file(path.as_ref())
    }

    /// Who may open a copy of the archive's content.
    pub(crate) fn audience(&self) -> Audience {
        Audience::of(self.path())
    }

    pub(crate) fn require_pinned(&self) -> Result<()> {
        if self.is_pinned() {
            return Ok(());
        }
        Err(Error::untrusted(format!("nothing outside {} says whose archive it is", self.path().display()))
            .with_help("give the verifier key that you got from its owner (`--trust`), or use its root key"))
    }

    pub(crate) fn first_leaf_hash(&self) -> Digest {
        self.0.identity.first_leaf
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.0.identity
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.store
    }

    /// Compiled plans by digest.
    pub(super) fn plan_cache(&self) -> &Mutex<HashMap<Digest, Plan>> {
        &self.0.plans
    }

    /// Runs `body` in one short read transaction, on a ledger whose newest signature has been checked.
    pub(crate) fn with_ledger<T>(&self, body: impl FnOnce(&Ledger<'_, '_>) -> Result<T>) -> Result<T> {
        self.store().read(|view| body(&Ledger::new(view, &*self.head(view)?)))
    }

    /// The checked state of the ledger that `view` shows.
    pub(crate) fn head(&self, view: &View<'_>) -> Result<Arc<Head>> {
        let (size, signature) = view.last_signature()?;
        let known = lock(&self.0.head).clone();
        if let Some(head) = known.filter(|head| head.is(size, &signature)) {
            return Ok(head);
        }
        let head = Arc::new(Head::load(view, self.identity(), size, signature)?);
        self.remember(head.clone());
        Ok(head)
    }

    pub(super) fn remember(&self, head: Arc<Head>) {
        let mut known = lock(&self.0.head);
        if known.as_ref().is_none_or(|known| known.size() <= head.size()) {
            *known = Some(head);
        }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("path", &self.path()).field("pinned", &self.is_pinned()).finish_non_exhaustive()
    }
}
