//! Creating and opening archives.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::check::Progress;
use super::commit::{CommitSigner, seal};
use super::reader::Identity;
use super::store::{Access, Ending, NewContent, Settings, Store};
use super::{Archive, Reader};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::files::{Audience, DraftFile};
use crate::base::key::{PublicKey, Signer, VerifierKey};
use crate::base::random;
use crate::base::time::Timestamp;
use crate::format::leaf::{ArchiveLeaf, CommitLeaf, Leaf};

/// How to create or open an archive.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("agent.romdb");
/// use romdb::{Key, OpenOptions, Role};
///
/// // The root key creates the archive, trusts a service's key, and then goes offline.
/// let (root, service) = (Key::generate()?, Key::generate()?);
/// let archive = OpenOptions::new().origin("example.com/agents").create(&path, root)?;
/// archive.add_key("build-bot", service.public_key(), &[Role::Write])?;
///
/// let archive = OpenOptions::new().trust(archive.verifier_key().clone()).open(&path, service)?;
/// archive.save_material(&"material://docs/policy".parse()?, "Refunds need an approval.")?;
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions {
    trust: Option<VerifierKey>,
    trusted_root: Option<PublicKey>,
    unpinned: bool,
    origin: Option<String>,
    pub(super) settings: Settings,
}

#[derive(Clone, Default)]
pub(crate) struct UpgradeProgress(Option<Arc<Progress<'static>>>);

impl UpgradeProgress {
    pub(super) fn tell(&self, done: u64, total: u64) {
        if let Some(progress) = &self.0 {
            progress(done, total);
        }
    }
}

impl fmt::Debug for UpgradeProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UpgradeProgress").finish_non_exhaustive()
    }
}

impl OpenOptions {
    /// The defaults: shared with other processes, and pinned only by a signer that is the root.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says which archive is meant, and so *pins* it: a file with another origin or root key is refused.
    pub fn trust(mut self, verifier_key: VerifierKey) -> Self {
        self.trust = Some(verifier_key);
        self
    }

    /// Pins the archive by its root key alone: a file with another root is refused. [`trust`](Self::trust) takes
    /// precedence.
    pub fn trust_root(mut self, key: PublicKey) -> Self {
        self.trusted_root = Some(key);
        self
    }

    /// Lets a [`Reader`] give out the content of an archive that nothing pins, although such a file may be forged.
    ///
    /// A file whose root is not the key given to [`trust_root`](Self::trust_root) then opens unpinned. Its ROMs are never
    /// [trusted](crate::RomInfo::is_trusted), and writing, running and replaying stay refused.
    pub fn unpinned(mut self, unpinned: bool) -> Self {
        self.unpinned = unpinned;
        self
    }

    /// Names a new archive, in place of a random name. No two archives should share an origin.
    pub fn origin(mut self, origin: &str) -> Self {
        self.origin = Some(origin.to_owned());
        self
    }

    /// Keeps every other process and handle out, readers too.
    pub fn exclusive(mut self, exclusive: bool) -> Self {
        self.settings.access = if exclusive { Access::Exclusive } else { Access::Shared };
        self
    }

    /// How long to wait for a lock, or for another thread's commit, before answering *busy*. The default is 10 seconds.
    pub fn busy_timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// How much memory may hold pages of the index. The default is 64 MiB. Up to half as much again
    /// remembers where the ROMs are that have been read.
    pub fn cache_bytes(mut self, bytes: usize) -> Self {
        self.settings.cache_bytes = bytes;
        self
    }

    /// Sets a function that is told the progress of upgrading a format 1 file, as romdb 0.1 wrote: how much is done,
    /// and how much there is.
    ///
    /// Such a file is read as it is. The first write replaces it with a verified copy in the present format, which needs
    /// room for that copy, and is *busy* while a program that writes format 1 has the file open.
    pub fn on_upgrade(mut self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.settings.on_upgrade = UpgradeProgress(Some(Arc::new(progress)));
        self
    }

    /// Opens an archive for reading. Without a trusted key it is not [pinned](Reader::is_pinned): the reader lists names
    /// and hashes, but refuses content unless [`unpinned`](Self::unpinned) is set.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("agent.romdb");
    /// # let archive = romdb::Archive::create(&path, romdb::Key::generate()?)?;
    /// # let (id, verifier_key) = ("material://docs/policy".parse()?, archive.verifier_key().clone());
    /// # archive.save_material(&id, "No refunds.")?;
    /// use romdb::{ErrorKind, OpenOptions};
    ///
    /// let pinned = OpenOptions::new().trust(verifier_key).open_reader(&path)?;
    /// assert_eq!(pinned.read(&id)?, b"No refunds.");
    /// let unpinned = OpenOptions::new().open_reader(&path)?;
    /// assert_eq!(unpinned.read(&id).unwrap_err().kind(), ErrorKind::Untrusted);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Not found* without the file, *invalid* if it is not an archive, *unsupported version* if a later romdb wrote
    /// it, and *untrusted* if it is not the trusted archive.
    pub fn open_reader(&self, path: impl AsRef<Path>) -> Result<Reader> {
        let (store, identity) = self.inspect(path.as_ref())?;
        Ok(Reader::opened(store, identity, self.unpinned))
    }

    /// Opens an archive for writing.
    ///
    /// # Errors
    /// As [`open_reader`](Self::open_reader), and *untrusted* if no trusted key pins it. A refused file is not changed.
    pub fn open(&self, path: impl AsRef<Path>, signer: impl Signer) -> Result<Archive> {
        self.open_with(path.as_ref(), CommitSigner::new(signer))
    }

    fn open_with(&self, path: &Path, signer: CommitSigner) -> Result<Archive> {
        let ((store, mut identity), key) = (self.inspect(path)?, signer.signer.public_key());
        identity.pinned |= key == identity.verifier_key.public_key();
        if !identity.pinned {
            return Err(Error::untrusted(format!("the key {key} is not the root of {}", path.display()))
                .with_cause(ErrorCause::UnknownArchive));
        }
        let reader = Reader::opened(store.reopen(self.settings.access)?, identity, false);
        // A format 1 file is open only during each call, which would keep nobody out.
        if self.settings.access == Access::Exclusive {
            reader.upgrade()?;
            reader.store().is_format1()?;
        }
        Ok(Archive::new(reader, signer))
    }

    /// Creates an archive whose root key is `signer`'s. The file appears whole or not at all.
    ///
    /// # Errors
    /// *Conflict* if the file exists, and *invalid* for an origin that a checkpoint cannot hold.
    pub fn create(&self, path: impl AsRef<Path>, signer: impl Signer) -> Result<Archive> {
        let (path, key, signer) = (path.as_ref(), signer.public_key(), CommitSigner::new(signer));
        let origin = match &self.origin {
            Some(origin) => origin.clone(),
            None => format!("romdb/{}", const_hex::encode(random::bytes::<12>()?)),
        };
        let trust = Some(VerifierKey::new(&origin, key)?);
        if path.symlink_metadata().is_ok() {
            return Err(Error::conflict(format!("{} already exists", path.display())));
        }
        let first = Leaf::Archive(ArchiveLeaf {
            origin: origin.clone(),
            root: key,
            nonce: Digest::from_bytes(random::bytes()?),
        });
        let file = DraftFile::new(path, Audience::Owner)?;
        Store::initialise(file.path(), &self.settings)?.write(|writer| {
            writer.append(|appender| {
                appender.append(&first.encode()?, &first, NewContent::Nothing)?;
                let commit = CommitLeaf { first: 0, time: Timestamp::now(), key, keys_at: None };
                seal(appender, commit, &origin, &signer).map(|_| Ending::Commit(()))
            })?;
            writer.fold()
        })?;
        file.persist()?;
        Self { trust, ..self.clone() }.open_with(path, signer)
    }

    /// Whether [`open_or_create`](Self::open_or_create) would create an archive now. A key given to
    /// [`trust`](Self::trust) names an archive that exists, so with it none is created.
    pub fn would_create(&self, path: impl AsRef<Path>) -> bool {
        // If it cannot be told whether the file exists, opening it reports the reason.
        self.trust.is_none() && !path.as_ref().try_exists().unwrap_or(true)
    }

    /// Opens an archive for writing, and creates it first if there is none. Several processes may do so at once.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("agent.romdb");
    /// let (options, key) = (romdb::OpenOptions::new(), romdb::Key::generate()?);
    /// let created = options.open_or_create(&path, key.clone())?;
    /// let opened = options.open_or_create(&path, key)?;
    /// assert_eq!(opened.verifier_key(), created.verifier_key());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`open`](Self::open) and [`create`](Self::create).
    pub fn open_or_create(&self, path: impl AsRef<Path>, signer: impl Signer + Clone) -> Result<Archive> {
        if !self.would_create(&path) {
            return self.open(path, signer);
        }
        match self.create(&path, signer.clone()) {
            // Another process created it first.
            Err(error) if error.kind() == ErrorKind::Conflict => self.open(path, signer),
            created => created,
        }
    }

    /// For fuzzing: a new file takes any frame's checksums to be 0.
    #[cfg(any(test, fuzzing))]
    pub(crate) fn without_checksums(mut self) -> Self {
        self.settings.is_unchecked = true;
        self
    }

    /// How long any one wait for a lock may take.
    #[cfg(feature = "s3")]
    pub(crate) fn timeout(&self) -> Duration {
        self.settings.timeout
    }

    /// Whether the caller trusts the archive that `claimed` names.
    #[cfg(feature = "s3")]
    pub(crate) fn pins(&self, claimed: &VerifierKey) -> bool {
        self.trust.as_ref().map_or(self.trusted_root == Some(claimed.public_key()), |trusted| trusted == claimed)
    }

    /// Opens the file read-only, and compares the root key that it claims with the keys that the caller trusts.
    fn inspect(&self, path: &Path) -> Result<(Store, Identity)> {
        let store = Store::open(path, &self.settings)?;
        let mut identity = store.read(Identity::claimed_by)?;
        identity.pinned = match &self.trust {
            Some(trusted) if *trusted != identity.verifier_key => {
                return Err(Error::untrusted(format!(
                    "{} is not the trusted archive: its verifier key is {}, not {trusted}",
                    path.display(),
                    identity.verifier_key
                )));
            }
            Some(_) => true,
            None => match (self.trusted_root, identity.verifier_key.public_key()) {
                (Some(trusted), root) if trusted != root && !self.unpinned => {
                    let path = path.display();
                    return Err(Error::untrusted(format!("{path} has the root key {root}, not the trusted {trusted}"))
                        .with_cause(ErrorCause::OtherRoot));
                }
                (trusted, root) => trusted == Some(root),
            },
        };
        Ok((store, identity))
    }
}
