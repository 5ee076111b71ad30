//! Where a user's own secret key is kept, so that every program built on romdb finds the same one.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::key::Key;

/// The place of a user's secret key: a file that the user names, or else `romdb/key.pem` in the user's config folder.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("host.pem");
/// let key = romdb::Key::generate()?;
/// key.save(&path)?;
/// assert_eq!(romdb::UserKey::new(Some(path)).load()?.public_key(), key.public_key());
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct UserKey {
    path: Option<PathBuf>,
    is_named: bool,
}

impl UserKey {
    /// The file `named`, which then has to exist, or else the one in the config folder, which need not exist yet.
    pub fn new(named: Option<PathBuf>) -> Self {
        let default = || Some(etcetera::choose_base_strategy().ok()?.config_dir().join("romdb").join("key.pem"));
        Self { is_named: named.is_some(), path: named.or_else(default) }
    }

    /// Where the key is, or would be. `None` if none is named and the user has no config folder.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The key, if there is one.
    ///
    /// # Errors
    /// As [`Key::load`]. Only a named file that is missing is *not found*.
    pub fn load_if_any(&self) -> Result<Option<Key>> {
        match self.path().map(Key::load).transpose() {
            Err(error) if !self.is_named && error.has_cause(&ErrorCause::FileNotFound) => Ok(None),
            loaded => loaded,
        }
    }

    /// The key.
    ///
    /// # Errors
    /// As [`load_if_any`](Self::load_if_any), and *untrusted* if there is none.
    pub fn load(&self) -> Result<Key> {
        self.load_if_any()?.ok_or_else(|| self.missing())
    }

    /// The key, which is generated and saved if there is none. `on_made` is then told where, so that it can ask the
    /// user to back the file up. Call this only to create an archive, since a new key can write to no other.
    ///
    /// # Errors
    /// As [`load`](Self::load) and [`Key::save`].
    pub fn load_or_make(&self, on_made: impl FnOnce(&Path)) -> Result<Key> {
        if let Some(key) = self.load_if_any()? {
            return Ok(key);
        }
        let path = self.path().ok_or_else(|| self.missing())?;
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder)
                .map_err(|error| Error::io(format!("cannot create {}", folder.display()), error))?;
        }
        let key = Key::generate()?;
        match key.save(path) {
            // Another process made one first.
            Err(error) if error.kind() == ErrorKind::Conflict => self.load(),
            saved => saved.inspect(|()| on_made(path)).map(|()| key),
        }
    }

    fn missing(&self) -> Error {
        let place = self.path().map(|path| format!(" at {}", path.display())).unwrap_or_default();
        Error::untrusted(format!("this needs your secret key, and there is none{place}"))
    }
}
