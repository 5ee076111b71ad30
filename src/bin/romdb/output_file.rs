//! Writing the file that `-o` names.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use romdb::{Error, ErrorCause, ErrorKind, Key, OpenOptions, Reader, Result};
use tempfile::NamedTempFile;

use crate::context::Context;

impl Context {
    /// Writes the file named by `-o`, whole or not at all, or stdout for `-`. It never replaces an archive or a key.
    ///
    /// The file's permissions are never wider than those of the archive that the command has opened. If the command has
    /// opened no archive, only the user can read the file.
    pub fn write_file(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        if path == Path::new("-") {
            return self.out.document(bytes);
        }
        self.write_file_with(path, |file| file.write_all(bytes).map_err(|error| cannot_write(path, error)))
    }

    /// As [`write_file`](Self::write_file) for content too large to hold. `path` names a file, even if it is `-`.
    pub fn write_file_with(&self, path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        let existing = fs::canonicalize(path).ok();
        if let Some(what) = existing.as_deref().and_then(|file| self.irreplaceable(file)) {
            let message = format!("{} is {what}", path.display());
            return Err(Error::new(ErrorKind::Conflict, message).with_help("write to another file"));
        }
        replace(existing.as_deref().unwrap_or(path), self.opened.get(), write, |error| cannot_write(path, error))
    }

    /// If the file at this canonical path must never be replaced, describes it for the error message.
    fn irreplaceable(&self, file: &Path) -> Option<&'static str> {
        let is = |own: &Path| fs::canonicalize(own).is_ok_and(|own| own == file);
        if is(self.db()) {
            Some("the archive")
        } else if self.key_path().is_some_and(|key| is(&key)) {
            Some("your key")
        } else if !file.is_file() {
            None
        } else if Key::load(file).is_ok() {
            Some("a secret key")
        } else {
            let opened = OpenOptions::new().busy_timeout(Duration::ZERO).open_reader(file);
            let is_other = opened.is_err_and(|error| {
                error.known_cause() == Some(&ErrorCause::NotAnArchive) || error.kind() == ErrorKind::Io
            });
            (!is_other).then_some("an archive")
        }
    }
}

pub fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::io(format!("cannot write {}", path.display()), error)
}

/// Has `write` fill a temporary file, and renames that file to `path`. `failed` words the errors that are not `write`'s.
fn replace(
    path: &Path,
    source: Option<&Reader>,
    write: impl FnOnce(&mut File) -> Result<()>,
    failed: impl Fn(io::Error) -> Error,
) -> Result<()> {
    let old = fs::metadata(path).ok();
    // A device or a pipe is written to, not replaced.
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return write(&mut File::create(path).map_err(failed)?);
    }
    let mut file = create_beside(path, source, old).map_err(&failed)?;
    write(file.as_file_mut())?;
    file.as_file().sync_all().map_err(&failed)?;
    file.persist(path).map(drop).map_err(|error| failed(error.into()))
}

/// A temporary file in the folder of `path`, no more open than the `source` archive or the `old` file at that path.
fn create_beside(path: &Path, source: Option<&Reader>, old: Option<fs::Metadata>) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut builder = tempfile::Builder::new();
    builder.prefix(".romdb-").suffix(".tmp");
    let file = match source {
        Some(archive) => builder.make_in(folder, |path| archive.create_file(path))?,
        None => builder.tempfile_in(folder)?,
    };
    if let Some(old) = old {
        file.as_file().set_permissions(no_more_open(old.permissions(), &file.as_file().metadata()?))?;
    }
    Ok(file)
}

/// The permissions of a replaced file, less those that the `new` file denies to its group and to others.
#[cfg(unix)]
fn no_more_open(old: fs::Permissions, new: &fs::Metadata) -> fs::Permissions {
    use std::os::unix::fs::PermissionsExt;
    fs::Permissions::from_mode(old.mode() & (new.permissions().mode() | 0o700))
}

#[cfg(not(unix))]
fn no_more_open(old: fs::Permissions, _: &fs::Metadata) -> fs::Permissions {
    old
}
