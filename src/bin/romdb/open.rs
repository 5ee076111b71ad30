//! Opening and creating the archive under the trust that the global options give.
//!
//! An archive is *pinned* if a key from outside the file says whose archive it is. That key is the one given with
//! `--trust`, or else the user's own key if it is the archive's root.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use romdb::{Archive, Error, ErrorCause, ErrorKind, OpenOptions, PublicKey, Reader, Result, VerifierKey};

use crate::audit::warn_of_hard_links;
use crate::context::Context;
use crate::output::{Unit, quote};

impl Context {
    /// Options that trust no key yet, and show the upgrade of an archive that has an older format.
    fn untrusting_options(&self) -> OpenOptions {
        let (out, db, bar) = (self.out.clone(), self.db().to_owned(), Mutex::new(None));
        OpenOptions::new().on_upgrade(move |done, total| {
            let mut bar = bar.lock();
            if done == total {
                *bar = None;
                return;
            }
            let begin = || {
                out.note(format_args!("upgrading {} to format 2, which romdb 0.1 cannot open", db.display()));
                warn_of_hard_links(&out, other_hard_links(&db));
                out.progress("upgrading", Unit::Items, Some(total))
            };
            bar.get_or_insert_with(begin).set_position(done);
        })
    }

    /// Options that trust the key given with `--trust`, or else the user's own key as the root.
    pub fn options(&self) -> Result<OpenOptions> {
        let options = self.untrusting_options().unpinned(self.allows_unpinned());
        if let Some(trust) = self.trust()? {
            return Ok(options.trust(trust));
        }
        Ok(match self.key_if_any()? {
            Some(key) => options.trust_root(key.public_key()),
            None => options,
        })
    }

    /// The archive, for reading its content. An unpinned archive is refused, unless `--unpinned` was given.
    pub fn reader(&self) -> Result<Reader> {
        let reader = self.reader_quiet()?;
        if !reader.is_pinned() && !self.allows_unpinned() {
            let message =
                format!("nothing outside {} says whose archive it is, so it may be forged", self.db().display());
            return Err(Error::new(ErrorKind::Untrusted, message).with_help(
                "give the verifier key that you got from its owner with --trust, or accept the risk with --unpinned",
            ));
        }
        Ok(self.warn_if_unpinned(reader))
    }

    /// The archive, for reading only what its ledger says: names, hashes and keys. It need not be pinned.
    pub fn ledger_reader(&self) -> Result<Reader> {
        self.reader_quiet().map(|reader| self.warn_if_unpinned(reader))
    }

    fn warn_if_unpinned(&self, reader: Reader) -> Reader {
        if !reader.is_pinned() {
            self.out.warn(format_args!(
                "{} is unpinned: it is checked only against the root key that it names itself; give --trust",
                self.db().display()
            ));
        }
        reader
    }

    /// The archive, pinned or not, with no warning. Use it where the library itself refuses an unpinned archive.
    pub fn reader_quiet(&self) -> Result<Reader> {
        self.require_archive()?;
        let reader = match self.options()?.open_reader(self.db()) {
            // Without `--trust`, the user's own key was tried as the root. It is not the root, so open the archive
            // unpinned.
            Err(error) if error.known_cause() == Some(&ErrorCause::OtherRoot) => {
                OpenOptions::new().open_reader(self.db())?
            }
            opened => opened?,
        };
        self.opened.get_or_init(|| reader.clone());
        Ok(reader)
    }

    /// The archive, for writing with the user's key.
    pub fn archive(&self) -> Result<Archive> {
        self.require_archive()?;
        let key = self.key()?;
        let mut options = self.untrusting_options();
        if let Some(trust) = self.trust()? {
            options = options.trust(trust);
        }
        let archive = options.open(self.db(), key)?;
        self.opened.get_or_init(|| archive.reader().clone());
        Ok(archive)
    }

    /// The archive, which is created if there is none. `--trust` names an existing archive, so with it none is created.
    pub fn archive_or_create(&self) -> Result<Archive> {
        // `--trust @-` can be read only once, so an archive that exists leaves that to the opening.
        if self.has_archive() || self.trust()?.is_some() {
            return self.archive();
        }
        match self.create(None) {
            // Another process created it first.
            Err(error) if error.kind() == ErrorKind::Conflict => self.archive(),
            created => created.inspect(|_| self.out.note(format_args!("created the archive {}", self.db().display()))),
        }
    }

    /// Creates the archive, with the user's key as its root. The arguments are checked first, so that a refusal leaves
    /// no new key behind.
    pub fn create(&self, origin: Option<&str>) -> Result<Archive> {
        let db = self.db();
        if self.has_archive() {
            return Err(Error::new(ErrorKind::Conflict, format!("{} already exists", db.display()))
                .with_help("name another file with --db"));
        }
        if let Some(folder) = db.parent().filter(|folder| !folder.as_os_str().is_empty()) {
            folder.metadata().map_err(|error| Error::io(format!("cannot create {}", db.display()), error))?;
        }
        let mut options = OpenOptions::new();
        if let Some(origin) = origin {
            // A placeholder key is enough to check the origin.
            VerifierKey::new(origin, PublicKey::from_bytes([0; 32]))?;
            options = options.origin(origin);
        }
        options.create(db, self.key_or_create()?)
    }

    /// Whether there is a file at the archive's path. If that cannot be told, the answer is yes, so that opening the
    /// archive reports the reason.
    pub fn has_archive(&self) -> bool {
        self.db().try_exists().unwrap_or(true)
    }

    pub fn require_archive(&self) -> Result<()> {
        if self.has_archive() {
            return Ok(());
        }
        let example = archive_beside(self.db()).map(|other| format!(", as in `--db {}`", quote(other.display())));
        let example = example.unwrap_or_default();
        Err(Error::new(ErrorKind::NotFound, format!("there is no archive at {}", self.db().display()))
            .with_cause(ErrorCause::FileNotFound)
            .with_help(format!("name one with --db or ROMDB_DB{example}, or create one with `romdb init`")))
    }
}

/// The first file in the same folder as `missing` that is named like an archive.
fn archive_beside(missing: &Path) -> Option<PathBuf> {
    let entries = Path::new(".").join(missing).parent()?.read_dir().ok()?.flatten();
    let files = entries.map(|entry| missing.with_file_name(entry.file_name()));
    files.filter(|file| file.extension().is_some_and(|ending| ending == "romdb") && file.is_file()).min()
}

#[cfg(unix)]
fn other_hard_links(file: &Path) -> u64 {
    file.metadata().map_or(0, |file| std::os::unix::fs::MetadataExt::nlink(&file).saturating_sub(1))
}

#[cfg(not(unix))]
fn other_hard_links(_: &Path) -> u64 {
    0
}
