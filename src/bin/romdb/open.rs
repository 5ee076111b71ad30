//! Opening and creating the archive under the trust that the global options give.

use romdb::{Archive, Error, ErrorKind, OpenOptions, PublicKey, Reader, Result, VerifierKey};

use crate::context::Context;

impl Context {
    /// Options that trust the key given with `--trust`, or else the user's own key as the root.
    pub fn options(&self) -> Result<OpenOptions> {
        let options = OpenOptions::new().unpinned(self.allows_unpinned());
        if let Some(trust) = self.trust()? {
            return Ok(options.trust(trust));
        }
        Ok(match self.key_if_any()? {
            Some(key) => options.trust_root(key.public_key()),
            None => options,
        })
    }

    /// The archive, for reading its content. One that nothing pins is refused, unless `--unpinned` was given.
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

    /// The archive, pinned or not, for a command that leaves the refusing to the library.
    pub fn reader_quiet(&self) -> Result<Reader> {
        self.require_archive()?;
        let reader = match self.options()?.open_reader(self.db()) {
            // The user's own key is only a guess at the root.
            Err(error) if error.kind() == ErrorKind::Untrusted && self.trust()?.is_none() => {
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
        let mut options = OpenOptions::new();
        if let Some(trust) = self.trust()? {
            options = options.trust(trust);
        }
        let archive = options.open(self.db(), key)?;
        self.opened.get_or_init(|| archive.reader().clone());
        Ok(archive)
    }

    /// The archive, created first if there is none. A trust key names an archive that exists, so then none is created.
    pub fn archive_or_create(&self) -> Result<Archive> {
        if self.has_archive() || self.trust()?.is_some() {
            return self.archive();
        }
        match self.create(None) {
            // Another process created it first.
            Err(error) if error.kind() == ErrorKind::Conflict => self.archive(),
            created => created.inspect(|_| self.out.note(format_args!("created the archive {}", self.db().display()))),
        }
    }

    /// Creates the archive, with the user's key as its root. What can be refused is refused before a key is made.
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

    /// Whether there is a file where the archive should be. If that cannot be told, opening it says why.
    pub fn has_archive(&self) -> bool {
        self.db().try_exists().unwrap_or(true)
    }

    fn require_archive(&self) -> Result<()> {
        if self.has_archive() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::NotFound, format!("there is no archive at {}", self.db().display()))
            .with_help("name one with --db or ROMDB_DB, or create one with `romdb init`"))
    }
}
