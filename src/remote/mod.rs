//! Mirroring an archive through object storage. `docs/remote-format.md` has the layout, and `docs/remotes.md` has the
//! order of writes.
//!
//! # Terms
//!
//! - An *object* is one file in a folder, or one key in an S3 bucket.
//! - A *remote segment* is a series of whole commits, and the small object in `ledger/` that publishes them. It has
//!   nothing to do with a run's segment. The *tip* is the last remote segment, and the remote *ends* where the tip
//!   does.
//! - A *part* is a series of consecutive leaves in a remote segment. It has a *leaves object*, and a *content object*
//!   if its leaves have content. A content object holds one *record* for each leaf that has content.
//! - A ROM above 16 MiB has no record. Its content is in *pieces*, which are objects of their own.
//! - A *stray* is a content object that an interrupted or overtaken push uploaded, and that no remote segment names.
//! - To *purge* is to remove erased content from the objects that were published before the erasure.
//! - To *mend* is to write a missing or damaged object again from the archive.
//! - The *spool* is the folder in which a pull keeps its downloads until they are verified.
//!
//! # Invariants
//!
//! - A push uploads the parts and pieces first and creates their remote segment last, only if the name is free. So the remote is
//!   always a whole, earlier state of the archive, and only one of two diverged copies can extend it.
//! - A published object changes only when it is purged or mended. Only content objects and pieces are ever deleted.
//! - A push lists the remote in `ARCHIVE.mirrors`, if it can, before it uploads content. An erasure can then name it.
//! - A pull trusts nothing that it downloads. It adds all the new leaves in one verified transaction, or adds none.

mod api;
mod apply;
mod bucket;
mod check;
mod compare;
mod folder;
mod layout;
mod lock;
mod pieces;
mod pull;
mod purge;
mod push;
mod repair;
mod s3;
mod spool;
mod threads;
mod upload;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use object_store::path::Path as ObjectPath;
pub use pull::Pulled;
pub use push::Pushed;
use url::Url;

use crate::base::error::{Error, Result};

/// A place in object storage that mirrors one archive.
///
/// [`Reader::push`](crate::Reader::push) writes to it and [`OpenOptions::pull`](crate::OpenOptions::pull) reads from
/// it. Neither needs a secret key. Both block, and nothing is contacted before one of them is called.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let (original, copy) = (folder.path().join("agent.romdb"), folder.path().join("copy.romdb"));
/// # let url = format!("file://{}/remote", folder.path().display());
/// use romdb::{Archive, Key, OpenOptions, Remote};
///
/// let archive = Archive::create(&original, Key::generate()?)?;
/// let id = "material://docs/policy".parse()?;
/// archive.save_material(&id, "Refunds need an approval.")?;
///
/// let remote = Remote::new(&url)?; // such as "s3://bucket/plans"
/// archive.push(&remote)?;
///
/// let options = OpenOptions::new().trust(archive.verifier_key().clone());
/// options.pull(&copy, &remote)?;
/// assert_eq!(options.open_reader(&copy)?.load(&id)?.bytes(), b"Refunds need an approval.");
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Remote {
    url: Url,
    address: Address,
    settings: Vec<(String, String)>,
    timeout: Duration,
    check_all: bool,
    progress: Arc<dyn Fn(TransferPhase, u64, u64) + Send + Sync>,
}

/// Where the objects are kept, as the URL gives it.
#[derive(Clone)]
enum Address {
    Folder(PathBuf),
    S3 { bucket: String, prefix: ObjectPath },
}

/// What a push or a pull is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TransferPhase {
    /// Checking leaves and content, and sending them.
    Uploading,
    /// Fetching leaves and content.
    Downloading,
    /// Adding what was fetched to a transaction that is not committed yet.
    Storing,
    /// In a pull, verifying that transaction before it is committed. In a push, checking the remote's objects.
    Checking,
}

impl Remote {
    /// Names a remote: `s3://BUCKET/PREFIX`, which is reached with the `AWS_*` variables, or `file:///FOLDER`.
    ///
    /// # Errors
    /// *Invalid* for any other text.
    pub fn new(url: &str) -> Result<Self> {
        // The text is not quoted, since it may hold a password.
        let invalid = |why: &str| {
            Error::invalid(format!("the remote's URL {why}"))
                .with_help("write s3://BUCKET/PREFIX, or file:// and a folder's absolute path")
        };
        let url = Url::parse(url).map_err(|error| invalid("cannot be read").with_source(error))?;
        if !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some() {
            return Err(invalid("has a user, a `?` or a `#`; credentials and settings go in the AWS_* variables"));
        }
        let address = match (url.scheme(), url.host_str()) {
            ("file", _) => Address::Folder(url.to_file_path().map_err(|()| invalid("has no absolute path"))?),
            ("s3", Some(bucket)) if url.port().is_none() && is_plain_name(bucket) => Address::S3 {
                bucket: bucket.to_owned(),
                prefix: ObjectPath::from_url_path(url.path())
                    .map_err(|error| invalid("has a prefix that S3 cannot hold").with_source(error))?,
            },
            ("s3", _) => return Err(invalid("names no bucket; a server's address goes in AWS_ENDPOINT_URL")),
            _ => return Err(invalid("begins with neither s3:// nor file://")),
        };
        let (timeout, progress) = (Duration::from_secs(30), Arc::new(|_, _, _| ()));
        Ok(Self { url, address, settings: Vec::new(), timeout, check_all: false, progress })
    }

    /// Uses `value` in place of the environment variable `name`, such as `AWS_ENDPOINT_URL` or `AWS_ACCESS_KEY_ID`.
    ///
    /// A transfer over `s3://` refuses an unknown name as *invalid*.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sets how long the remote may stay silent before a transfer fails. The default is 30 seconds.
    ///
    /// An upload is allowed this long, and as long again for every 2 MiB. It is tried three times, and the extra time
    /// doubles with each try.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Makes a push compare every object on the remote with the archive, byte for byte, and mend those that differ.
    ///
    /// Such a push downloads the whole remote. By default a push compares only names and sizes. On a large remote it
    /// also covers only the newest objects and one *page*, a bounded share, of the older ones.
    pub fn check_all(mut self, check_all: bool) -> Self {
        self.check_all = check_all;
        self
    }

    /// Sets a function that receives the phase, the number of leaves that the phase has dealt with, and the phase's
    /// total. The function may be called from any thread.
    pub fn progress(mut self, progress: impl Fn(TransferPhase, u64, u64) + Send + Sync + 'static) -> Self {
        self.progress = Arc::new(progress);
        self
    }
}

/// Whether a bucket or a region could have this name.
fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

/// The URL.
impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

/// Leaves out the settings, which may be secret.
impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote").field("url", &self.url.as_str()).finish_non_exhaustive()
    }
}
