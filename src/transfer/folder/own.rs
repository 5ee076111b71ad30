//! Recognising an archive's own files in a folder, which must not be saved into that archive.

use std::fs::{self, Metadata};
use std::path::Path;

use crate::archive::Reader;
use crate::base::error::{Error, Result};
use crate::base::key::{Key, PublicKey};
use crate::base::{limits, text};

/// The archive's file, and the keys whose secret halves would let a reader of the archive sign in it.
pub(crate) struct OwnFiles {
    archive: Identity,
    keys: Vec<PublicKey>,
}

impl OwnFiles {
    /// The reason for leaving out the archive's file.
    pub(crate) const ARCHIVE: &str = "it is the archive itself";
    /// The reason for leaving out a key's file.
    pub(crate) const KEY: &str = "it is a secret key of this archive";

    pub(crate) fn of(reader: &Reader) -> Result<Self> {
        let path = reader.path();
        let archive = fs::metadata(path).and_then(|metadata| identity(path, &metadata));
        let archive = archive.map_err(|error| Error::io(format!("cannot read {}", path.display()), error))?;
        let added = reader.keys()?.into_iter().map(|trusted| trusted.key);
        Ok(Self { archive, keys: added.chain([reader.verifier_key().public_key()]).collect() })
    }

    /// Whether the file at `location` is the archive, under any of its names.
    pub(crate) fn is_archive(&self, location: &Path, metadata: &Metadata) -> bool {
        identity(location, metadata).is_ok_and(|identity| identity == self.archive)
    }

    /// Whether a file of this size is small enough to be loaded as a key.
    pub(crate) fn may_be_key(size: u64) -> bool {
        size <= limits::NOTE_BYTES as u64
    }

    /// Whether `bytes` are the file of a key that the archive knows.
    pub(crate) fn is_key(&self, bytes: &[u8]) -> bool {
        let key = || {
            let pem = text::decode("the file", bytes).ok().filter(|pem| pem.trim_start().starts_with("-----BEGIN"))?;
            Key::from_pem(&pem).ok()
        };
        Self::may_be_key(bytes.len() as u64) && key().is_some_and(|key| self.keys.contains(&key.public_key()))
    }
}

/// A file's device and inode.
#[cfg(unix)]
type Identity = (u64, u64);

#[cfg(unix)]
fn identity(_: &Path, metadata: &Metadata) -> std::io::Result<Identity> {
    use std::os::unix::fs::MetadataExt;
    Ok((metadata.dev(), metadata.ino()))
}

/// A file's canonical path.
#[cfg(not(unix))]
type Identity = std::path::PathBuf;

#[cfg(not(unix))]
fn identity(location: &Path, _: &Metadata) -> std::io::Result<Identity> {
    location.canonicalize()
}
