//! The handle that reads. Every read happens in a *transaction*, which sees the archive at one moment.
//!
//! A handle remembers the newest tree that it has seen. Each transaction first checks that the file still extends that
//! tree, which is the job of `continuity`.

mod continuity;

use std::fmt;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) use continuity::Seen;

use super::OpenOptions;
use super::head::Head;
use super::ledger::{Ledger, unpinned};
use super::plans::PlanCache;
use super::salvage::SalvageCache;
use crate::archive::store::{Store, View};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::files::Audience;
use crate::base::key::VerifierKey;
use crate::base::sync::Mutex;
use crate::base::threads::Pause;
use crate::format::leaf::Leaf;
use crate::format::tlog::{self, Checkpoint};

/// A handle that reads, checks and proves an archive. It needs no secret key and never changes a byte of the file.
///
/// It works on a read-only file, beside live writers, and on a file whose writer was killed. Clones share one open
/// file and its caches. A forked child must open the archive again: an inherited handle only gives errors with the cause
/// [`InheritedHandle`](ErrorCause::InheritedHandle), and dropping it does nothing to the parent.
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
    /// Whether the caller asked for content even if nothing pins the archive.
    allows_unpinned: bool,
    /// The newest state of the ledger that has been checked.
    head: Mutex<Option<Arc<Head>>>,
    /// The tree that the file must extend, until `head` has a newer one.
    first_seen: Seen,
    plans: PlanCache,
    salvage: SalvageCache,
    /// What a salvage has found. The handle then reads this, and not the store.
    fixed: Option<(View, Head)>,
}

impl Shared {
    fn new(store: Store, identity: Identity, allows_unpinned: bool, first_seen: Seen) -> Self {
        let (head, plans, salvage) = Default::default();
        Self { store, identity, allows_unpinned, head, first_seen, plans, salvage, fixed: None }
    }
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
    /// Which archive the file's first leaf says that it is. Nothing has vouched for that.
    pub(super) fn claimed_by(view: &View) -> Result<Self> {
        let row = view.first_row()?;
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

    pub(super) fn new(store: Store, identity: Identity) -> Self {
        let first_seen = Seen::first(&identity);
        Self::extending(store, identity, false, first_seen)
    }

    /// A handle on a file that was just opened, which from now on must only grow.
    pub(super) fn opened(store: Store, identity: Identity, allows_unpinned: bool) -> Self {
        let first_seen = Seen::first(&identity);
        let reader = Self::extending(store, identity, allows_unpinned, first_seen);
        // A damaged file must open all the same, to be verified. Each use of it then reports the damage.
        let _ = reader.checkpoint();
        reader
    }

    /// A handle on the same archive through another `store`, for checking or copying all of it, pinned or not.
    ///
    /// It shares no cache with this handle, but the file must still extend the newest tree that this handle has seen.
    pub(super) fn through(&self, store: Store) -> Self {
        Self::extending(store, self.identity().clone(), true, self.seen())
    }

    /// A handle that sees the file as it is now, and not as this handle has cached it.
    pub(crate) fn afresh(&self) -> Result<Self> {
        Ok(self.through(self.store().for_scan()?))
    }

    /// As [`afresh`](Self::afresh), but every read fails once `stop` is requested.
    pub(crate) fn afresh_until(&self, stop: &Pause) -> Result<Self> {
        Ok(self.through(self.store().for_scan()?.stopping_on(stop)))
    }

    /// A handle that reads only `view`, for which `head` vouches.
    pub(super) fn fixed_to(&self, view: View, head: Head) -> Result<Self> {
        let (store, identity) = (self.store().for_scan()?, self.identity().clone());
        let shared = Shared::new(store, identity, self.0.allows_unpinned, self.seen());
        Ok(Self(Arc::new(Shared { fixed: Some((view, head)), ..shared })))
    }

    fn extending(store: Store, identity: Identity, allows_unpinned: bool, first_seen: Seen) -> Self {
        Self(Arc::new(Shared::new(store, identity, allows_unpinned, first_seen)))
    }

    /// The archive's file, as an absolute path with links resolved.
    pub fn path(&self) -> &Path {
        self.0.store.path()
    }

    /// The archive's origin and root key. Unless the handle [is pinned](Self::is_pinned), the file itself is their only
    /// source, and it may be forged.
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
        self.with_view(|view| view.is_follower())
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
            .with_cause(ErrorCause::UnpinnedWrite))
    }

    /// Refuses an archive that nothing pins, unless the caller asked for its content all the same.
    pub(crate) fn require_readable(&self) -> Result<()> {
        if self.gives_content() { Ok(()) } else { Err(unpinned()) }
    }

    /// Refuses a handle that a forked child has inherited. Every transaction does, so this is for what was read ahead.
    pub(crate) fn require_own(&self) -> Result<()> {
        self.store().require_own()
    }

    fn gives_content(&self) -> bool {
        self.is_pinned() || self.0.allows_unpinned
    }

    pub(crate) fn first_leaf_hash(&self) -> Digest {
        self.0.identity.first_leaf
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.0.identity
    }

    pub(super) fn store(&self) -> &Store {
        &self.0.store
    }

    pub(super) fn plan_cache(&self) -> &PlanCache {
        &self.0.plans
    }

    /// `None` for a handle that is itself a salvage.
    pub(super) fn salvage_cache(&self) -> Option<&SalvageCache> {
        self.0.fixed.is_none().then_some(&self.0.salvage)
    }

    /// The index of the newest `keys` leaf that this handle has seen.
    pub(super) fn keys_seen(&self) -> Option<u64> {
        match &self.0.fixed {
            Some((_, head)) => head.keys_at,
            None => self.0.head.lock().as_ref()?.keys_at,
        }
    }

    /// Runs `body` in one short read transaction, on a ledger whose newest signature has been checked.
    pub(crate) fn with_ledger<T>(&self, body: impl FnOnce(&Ledger<'_>) -> Result<T>) -> Result<T> {
        self.require_own()?;
        if let Some((view, head)) = &self.0.fixed {
            return body(&Ledger { view, head, gives_content: self.gives_content() });
        }
        // This comes before the transaction begins. Otherwise another thread might see a newer commit in between, and the
        // transaction, which lacks that commit, would pass for a file that has gone back.
        let seen = self.seen();
        self.store().read(|view| {
            let head = self.head_after(view, seen)?;
            body(&Ledger { view, head: &head, gives_content: self.gives_content() })
        })
    }

    /// Runs `body` in one short read transaction, even if the newest signature is damaged. A file that has been replaced
    /// by an older copy or a fork is still refused.
    pub(super) fn with_view<T>(&self, body: impl FnOnce(&View) -> Result<T>) -> Result<T> {
        self.require_own()?;
        if let Some((view, _)) = &self.0.fixed {
            return body(view);
        }
        let seen = self.seen();
        self.store().read(|view| match self.head_after(view, seen) {
            Err(error) if error.kind() == ErrorKind::Diverged => Err(error),
            _ => body(view),
        })
    }

    /// Asks `is_ready` about the archive again and again, until it says yes. False if `timeout` has passed first.
    pub(super) fn wait_until(
        &self,
        timeout: Duration,
        mut is_ready: impl FnMut(&Ledger<'_>) -> Result<bool>,
    ) -> Result<bool> {
        const LONGEST_PAUSE: Duration = Duration::from_millis(25);
        let (start, mut pause) = (Instant::now(), Duration::from_micros(500));
        while !self.with_ledger(&mut is_ready)? {
            let Some(left) = timeout.checked_sub(start.elapsed()) else { return Ok(false) };
            std::thread::sleep(pause.min(left));
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
        Ok(true)
    }

    /// The checked state of the ledger that a write transaction shows.
    pub(super) fn head(&self, view: &View) -> Result<Arc<Head>> {
        self.head_after(view, self.seen())
    }

    /// The checked state of the ledger that `view` shows. It must extend `seen`, a tree from before `view` began.
    pub(super) fn head_after(&self, view: &View, seen: Seen) -> Result<Arc<Head>> {
        let (size, signature) = view.last_signature()?;
        let known = self.0.head.lock().clone();
        if let Some(head) = known.filter(|head| head.is(size, &signature)) {
            return Ok(head);
        }
        let head = match Head::load(view, self.identity(), size, signature) {
            Ok(head) => Arc::new(head),
            // Another archive in this one's place is not damage.
            Err(error) => {
                let is_other = Identity::claimed_by(view).is_ok_and(|it| it.first_leaf != self.first_leaf_hash());
                return Err(if is_other { continuity::other_archive(self.path()) } else { error });
            }
        };
        seen.require_extended_by(&Ledger::new(view, &head), size, self.path())?;
        self.remember(head.clone());
        Ok(head)
    }

    /// The newest tree that this handle has seen.
    fn seen(&self) -> Seen {
        self.0.head.lock().as_ref().map_or(self.0.first_seen, |head| head.seen())
    }

    pub(super) fn remember(&self, head: Arc<Head>) {
        let mut known = self.0.head.lock();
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
