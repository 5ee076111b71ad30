//! The mirrors that may hold an archive's content.
//!
//! A push or a pull needs no right to write the archive, so the mirrors are listed in a file beside it,
//! `ARCHIVE.mirrors`.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Reader;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::files;

/// A place that the archive was pushed to or pulled from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mirror {
    /// The hash of the archive's first leaf. It tells the archive from an earlier one that had the same path.
    archive: Digest,
    /// The URL, which never holds credentials.
    pub(crate) url: String,
    /// The S3 server, if it is not Amazon's default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) endpoint: Option<String>,
    /// The mirror may hold the content of any leaf with a lower index.
    pub(crate) leaves: u64,
    /// The index of the leaf at which the next push begins to check the mirror's objects.
    #[serde(default)]
    pub(crate) check_from: u64,
}

/// The URL, and the server if there is one.
impl fmt::Display for Mirror {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)?;
        match &self.endpoint {
            Some(endpoint) => write!(f, " at {endpoint}"),
            None => Ok(()),
        }
    }
}

impl Reader {
    /// Every mirror that this file was pushed to or pulled from, in the order of their first use.
    pub(crate) fn mirrors(&self) -> Result<Vec<Mirror>> {
        let mut mirrors = read_list(&list_path(self.path()))?;
        mirrors.retain(|mirror| mirror.archive == self.first_leaf_hash());
        Ok(mirrors)
    }
}

fn list_path(archive: &Path) -> PathBuf {
    files::with_suffix(archive, ".mirrors")
}

/// Reads the list, which has a line of JSON for each mirror.
fn read_list(path: &Path) -> Result<Vec<Mirror>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        read => read.map_err(|error| Error::io(format!("cannot read {}", path.display()), error))?,
    };
    serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<_, _>>().map_err(|error| {
        Error::corrupt(format!("{} is not a list of mirrors", path.display()))
            .with_source(error)
            .with_help("delete it, and push to each mirror again")
    })
}

#[cfg(feature = "s3")]
mod noting {
    use std::fs::File;
    use std::io::{self, Write};
    use std::path::Path;

    use super::{Mirror, list_path, read_list};
    use crate::base::digest::Digest;
    use crate::base::error::{Error, Result};
    use crate::base::files::{self, Audience};

    impl Mirror {
        fn is(&self, other: &Self) -> bool {
            (self.archive, &self.url, &self.endpoint) == (other.archive, &other.url, &other.endpoint)
        }

        /// A mirror that has no leaves yet. `archive` is the hash of the archive's first leaf.
        pub(crate) fn new(archive: Digest, url: String, endpoint: Option<String>) -> Self {
            Self { archive, url, endpoint, leaves: 0, check_from: 0 }
        }

        /// Changes this mirror's entry in the list beside `archive`, a path with links resolved. The entry is added if
        /// there is none. Gives the entry once the list is durable.
        pub(crate) fn note(&self, archive: &Path, change: impl FnOnce(&mut Self)) -> Result<Self> {
            let path = list_path(archive);
            let cannot_write = |error| Error::io(format!("cannot write {}", path.display()), error);
            let _lock = lock(&path).map_err(cannot_write)?;
            let old = read_list(&path)?;
            let mut new = old.clone();
            let at = new.iter().position(|listed| listed.is(self)).unwrap_or_else(|| {
                new.push(self.clone());
                old.len()
            });
            change(&mut new[at]);
            if new != old {
                write_list(&path, &new, archive).map_err(cannot_write)?;
            }
            Ok(new.swap_remove(at))
        }
    }

    /// Keeps other transfers from changing the list for as long as the result is kept.
    fn lock(path: &Path) -> io::Result<File> {
        loop {
            let file = match Audience::Owner.create_file(path) {
                // NFS locks only a file that is open for writing, but a read-only archive has a read-only list.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    File::options().write(true).open(path).or_else(|_| File::open(path))?
                }
                created => created?,
            };
            file.lock()?;
            // The lock's last holder may have replaced the list, which leaves this file with no name.
            #[cfg(unix)]
            if std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 0 {
                continue;
            }
            return Ok(file);
        }
    }

    fn write_list(path: &Path, mirrors: &[Mirror], archive: &Path) -> io::Result<()> {
        let draft = files::with_suffix(path, ".new");
        // A killed transfer may have left one.
        let _ = std::fs::remove_file(&draft);
        let mut file = Audience::Owner.create_file(&draft)?;
        // Whoever may erase must be able to read the list, even if root pushed. On a failure it stays private.
        let _ = files::inherit_access(&file, archive);
        for mirror in mirrors {
            file.write_all((serde_json::to_string(mirror)? + "\n").as_bytes())?;
        }
        file.sync_all()?;
        std::fs::rename(draft, path)?;
        files::sync_folder_of(path)
    }
}
