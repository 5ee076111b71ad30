//! Opening an archive, and the handle on it. The other files add the handle's methods, topic by topic.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::prelude::*;
use romdb::{Archive, Error, ErrorKind, Label, OpenOptions, Reader, Result, UserKey};

use crate::arguments::{Parsed, unwrapped, verifier_key};
use crate::call::{exception, locked, released, released_json, warn};
use crate::keys::Signing;

/// The options with which to open a file.
#[pyclass(frozen, module = "romdb._native")]
pub struct Opening {
    options: OpenOptions,
    is_trusting: bool,
    /// The caller's key or signer. Without one, `user_key` is loaded.
    signing: Option<Signing>,
    user_key: UserKey,
}

#[pymethods]
impl Opening {
    #[new]
    fn new(
        py: Python<'_>,
        signing: Option<Signing>,
        key_file: Option<PathBuf>,
        trust: Option<&[u8]>,
        busy_timeout: Option<Duration>,
    ) -> PyResult<Self> {
        let trust = released(py, || trust.map(verifier_key).transpose())?;
        let (is_trusting, options) = (trust.is_some(), trust.into_iter().fold(OpenOptions::new(), OpenOptions::trust));
        let options = busy_timeout.into_iter().fold(options, OpenOptions::busy_timeout).on_upgrade(|done, total| {
            if done == total {
                warn("the archive is upgraded to format 2, which romdb 0.1 cannot open".into());
            }
        });
        Ok(Self { options, is_trusting, signing, user_key: UserKey::new(key_file) })
    }

    fn open(&self, py: Python<'_>, path: PathBuf, create: bool, origin: Option<&str>) -> PyResult<Handle> {
        released(py, || {
            let options = origin.into_iter().fold(self.options.clone(), OpenOptions::origin);
            let signing = match (&self.signing, options.would_create(&path)) {
                (Some(signing), _) => signing.clone(),
                (None, false) => Signing::Key(self.user_key.load().map_err(advise_on_key)?),
                (None, true) if create => Signing::Key(self.user_key.load_or_make(tell_of_new_key)?),
                // The missing file is reported first, since a new user has no key either.
                (None, true) => {
                    return options.open_reader(&path).map(|reader| Handle::new(reader.into(), options, None));
                }
            };
            let archive = open_archive(&options, &path, signing.clone(), create)?;
            Ok(Handle::new(Opened::Writing(archive), options, Some(signing)))
        })
    }

    fn open_reader(&self, py: Python<'_>, path: PathBuf, unpinned: bool) -> PyResult<Handle> {
        released(py, || {
            let options = self.pinning()?.unpinned(unpinned);
            Ok(Handle::new(options.open_reader(path)?.into(), options, None))
        })
    }

    fn repair(&self, py: Python<'_>, path: PathBuf, copy: Option<PathBuf>) -> PyResult<String> {
        released_json(py, || {
            let options = self.pinning()?;
            options.repair(path, copy.map(|copy| options.open_reader(copy)).transpose()?.as_ref())
        })
    }
}

impl Opening {
    /// Options that trust the verifier key, or else the caller's own key as the root.
    fn pinning(&self) -> Result<OpenOptions> {
        let root = match &self.signing {
            _ if self.is_trusting => None,
            Some(signing) => Some(signing.signer().public_key()),
            None => self.user_key.load_if_any()?.map(|key| key.public_key()),
        };
        Ok(root.into_iter().fold(self.options.clone(), OpenOptions::trust_root))
    }
}

fn advise_on_key(error: Error) -> Error {
    error.with_default_help("give one as key=, or name its file in ROMDB_KEY")
}

fn tell_of_new_key(path: &Path) {
    warn(format!("made your key, {}; back it up, as nothing can replace it", path.display()));
}

fn open_archive(options: &OpenOptions, path: &Path, signing: Signing, create: bool) -> Result<Archive> {
    match (signing, create) {
        (Signing::Key(key), true) => options.open_or_create(path, key),
        (Signing::Key(key), false) => options.open(path, key),
        (Signing::Python(signer), true) => options.open_or_create(path, signer),
        (Signing::Python(signer), false) => options.open(path, signer),
    }
}

#[derive(Clone)]
enum Opened {
    Reading(Reader),
    Writing(Archive),
}

impl From<Reader> for Opened {
    fn from(reader: Reader) -> Self {
        Self::Reading(reader)
    }
}

impl Opened {
    fn reader(&self) -> &Reader {
        match self {
            Self::Reading(reader) => reader,
            Self::Writing(archive) => archive,
        }
    }
}

/// One open file, and what it takes to open the same archive again in a forked child.
struct Connection {
    /// The open file and the process that opened it, or `None` once it is closed. The lock is only ever held together
    /// with the GIL, so no thread holds it at a fork.
    current: Mutex<Option<(u32, Opened)>>,
    path: PathBuf,
    options: OpenOptions,
    signing: Option<Signing>,
}

impl Connection {
    fn opened(&self, py: Python<'_>) -> PyResult<Opened> {
        let (current, process) = (locked(&self.current).clone(), std::process::id());
        match current {
            Some((opener, opened)) if opener == process => Ok(opened),
            Some(_inherited) => {
                let opened = released(py, || match self.signing.clone() {
                    Some(signing) => open_archive(&self.options, &self.path, signing, false).map(Opened::Writing),
                    None => self.options.open_reader(&self.path).map(Opened::Reading),
                })?;
                // Another thread may have closed the handle meanwhile.
                let replaced =
                    locked(&self.current).as_mut().map(|it| std::mem::replace(it, (process, opened.clone())));
                py.detach(|| drop(replaced));
                Ok(opened)
            }
            None => Err(exception(py, &Error::new(ErrorKind::Invalid, format!("{} is closed", self.path.display())))),
        }
    }
}

/// An open archive, and what its writes carry. The handles that are made from one another share their connection.
#[pyclass(frozen, module = "romdb._native")]
pub struct Handle {
    connection: Arc<Connection>,
    labels: Vec<Label>,
    subject: Option<String>,
    compress: Option<bool>,
}

impl Handle {
    fn new(opened: Opened, options: OpenOptions, signing: Option<Signing>) -> Self {
        let reader = opened.reader();
        let options = if reader.is_pinned() { options.trust(reader.verifier_key().clone()) } else { options };
        let (path, current) = (reader.path().to_owned(), Mutex::new(Some((std::process::id(), opened))));
        let connection = Arc::new(Connection { current, path, options, signing });
        Self { connection, labels: Vec::new(), subject: None, compress: None }
    }

    pub fn reader(&self, py: Python<'_>) -> PyResult<Reader> {
        Ok(self.connection.opened(py)?.reader().clone())
    }

    pub fn archive(&self, py: Python<'_>) -> PyResult<Archive> {
        let Opened::Writing(archive) = self.connection.opened(py)? else {
            return Err(exception(py, &Error::new(ErrorKind::Invalid, "the archive is open for reading only")));
        };
        let archive = self.subject.iter().fold(archive, |archive, subject| archive.acting_as(subject));
        let archive = self.compress.iter().fold(archive, |archive, compress| archive.compressing(*compress));
        Ok(archive.labelling(self.labels.iter().cloned()))
    }
}

#[pymethods]
impl Handle {
    fn close(&self, py: Python<'_>) {
        let current = locked(&self.connection.current).take();
        py.detach(|| drop(current));
    }

    fn is_closed(&self) -> bool {
        locked(&self.connection.current).is_none()
    }

    fn path(&self) -> &Path {
        &self.connection.path
    }

    fn verifier_key(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.reader(py)?.verifier_key().to_string())
    }

    fn is_pinned(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.reader(py)?.is_pinned())
    }

    /// A handle with more labels, and with the subject and the compression that are given.
    fn derive(&self, labels: Vec<Parsed<Label>>, subject: Option<String>, compress: Option<bool>) -> Self {
        Self {
            connection: self.connection.clone(),
            labels: self.labels.iter().cloned().chain(unwrapped(labels)).collect(),
            subject: subject.or_else(|| self.subject.clone()),
            compress: compress.or(self.compress),
        }
    }
}
