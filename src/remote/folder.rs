//! A remote in a folder, with a file for each object.

use std::fs::{self, DirEntry, File};
use std::io::{self, BufRead, BufReader, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use object_store::{PutMode, PutPayload, UpdateVersion};

use super::bucket::{Listed, Sink, Storage, WriteOutcome, require_possible_size};
use super::layout::{Kind, Name};
use super::lock::{FolderLock, lock_folder};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::{self, Audience};

/// Files have no versions. They need none, since the folder's lock lets only one push write at a time.
const NO_VERSION: UpdateVersion = UpdateVersion { e_tag: None, version: None };
/// While an object is being written, its file is named with the object's name, this character and a random suffix.
const UNFINISHED_MARK: char = '#';

pub(super) struct Folder {
    path: PathBuf,
    audience: Audience,
    /// The lock that keeps other pushes out.
    _lock: Option<FolderLock>,
}

impl Folder {
    pub(super) fn for_reading(path: &Path) -> Self {
        Self { path: path.to_owned(), audience: Audience::Owner, _lock: None }
    }

    /// Locks the folder for a push, and waits up to `patience` for other pushes to end.
    ///
    /// Afterwards only `audience` may open the objects, including those that earlier pushes wrote.
    pub(super) fn for_writing(path: &Path, audience: Audience, patience: Duration) -> Result<Self> {
        let lock = lock_folder(path, audience, patience)?;
        let lock = lock.ok_or_else(|| Error::busy("another push is writing to the folder"))?;
        let folder = Self { path: path.to_owned(), audience, _lock: Some(lock) };
        for kind in [Kind::Segment, Kind::Leaves, Kind::Content, Kind::Piece, Kind::Purged] {
            // A failure is ignored: the folder may not exist yet, be another user's, or lie on a drive without modes.
            _ = audience.narrow_folder(&path.join(kind.folder()));
            let removed = folder.remove_unfinished(kind);
            removed.map_err(|error| failed(format!("cannot tidy {}/", kind.folder()), error))?;
        }
        Ok(folder)
    }

    fn file(&self, name: Name) -> PathBuf {
        self.path.join(name.kind.folder()).join(name.file())
    }

    /// The entries of a kind's folder. A missing folder has none.
    fn entries(&self, kind: Kind) -> io::Result<impl Iterator<Item = io::Result<DirEntry>>> {
        Ok(unless_absent(fs::read_dir(self.path.join(kind.folder())))?.into_iter().flatten())
    }

    /// Removes the files that killed pushes were writing. They may hold erased bytes, and no listing shows them.
    fn remove_unfinished(&self, kind: Kind) -> io::Result<()> {
        for entry in self.entries(kind)? {
            let entry = entry?;
            let name = entry.file_name().to_str().and_then(|file| kind.parse(file.split_once(UNFINISHED_MARK)?.0));
            if name.is_some() && entry.file_type()?.is_file() {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    fn list_files(&self, kind: Kind, firsts: Range<u64>, most: usize) -> io::Result<Vec<Listed>> {
        let mut names = Vec::new();
        for entry in self.entries(kind)? {
            if let Some(name) = entry?.file_name().to_str().and_then(|file| kind.parse(file))
                && firsts.contains(&name.first)
            {
                names.push(name);
            }
        }
        names.sort_by_key(|name| name.first);
        let listed = |name| self.size(name).map(|size| size.map(|size| Listed { name, size })).transpose();
        names.into_iter().filter_map(listed).take(most).collect()
    }

    /// The size of an object. `None` if its name is missing, or belongs to a folder, a pipe or a link to no file.
    fn size(&self, name: Name) -> io::Result<Option<u64>> {
        let path = self.file(name);
        match unless_absent(path.metadata()) {
            Ok(found) => Ok(found.filter(fs::Metadata::is_file).map(|file| file.len())),
            Err(_) if path.is_symlink() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn write_file(&self, name: Name, payload: &PutPayload, mode: &PutMode) -> io::Result<WriteOutcome> {
        let (folder, path) = (self.path.join(name.kind.folder()), self.file(name));
        if !folder.is_dir() {
            self.audience.create_folders(&folder)?;
            files::sync_folder_of(&folder)?;
        }
        let mut file = tempfile::Builder::new()
            .prefix(&format!("{}{UNFINISHED_MARK}", name.file()))
            .make_in(&folder, |path| self.audience.create_file(path))?;
        for piece in payload {
            file.write_all(piece)?;
        }
        file.as_file().sync_all()?;
        if matches!(mode, PutMode::Create) {
            // Most file systems can refuse a name that is taken. That also stops a push from a host which does not
            // share this host's locks. A file system without hard links may be unable to refuse, and then only the
            // folder's lock protects the name.
            file = match file.persist_noclobber(&path) {
                Ok(_) => return files::sync_folder_of(&path).map(|()| WriteOutcome::Written),
                Err(_) if self.size(name)?.is_some() => return Ok(WriteOutcome::Refused),
                Err(refused) => refused.file,
            };
        }
        file.persist(&path)?;
        files::sync_folder_of(&path).map(|()| WriteOutcome::Written)
    }
}

impl Storage for Folder {
    fn list(&self, kind: Kind, firsts: Range<u64>, most: usize) -> Result<Vec<Listed>> {
        self.list_files(kind, firsts, most).map_err(|error| failed(format!("cannot list {}/", kind.folder()), error))
    }

    fn read(&self, name: Name, sink: Sink<'_>) -> Result<Option<UpdateVersion>> {
        let unreadable = |error| failed(format!("cannot read {name}"), error);
        let Some(size) = self.size(name).map_err(unreadable)? else { return Ok(None) };
        require_possible_size(name, size)?;
        let Some(file) = unless_absent(File::open(self.file(name))).map_err(unreadable)? else { return Ok(None) };
        let mut file = BufReader::with_capacity(256 << 10, file);
        while let piece @ [_, ..] = file.fill_buf().map_err(unreadable)? {
            let taken = sink(piece).map(|()| piece.len())?;
            file.consume(taken);
        }
        Ok(Some(NO_VERSION))
    }

    fn version(&self, name: Name) -> Result<Option<UpdateVersion>> {
        Ok(self.size(name).map_err(|error| failed(format!("cannot read {name}"), error))?.map(|_| NO_VERSION))
    }

    fn write(&self, name: Name, payload: &PutPayload, mode: PutMode) -> Result<WriteOutcome> {
        self.write_file(name, payload, &mode).map_err(|error| failed(format!("cannot write {name}"), error))
    }

    fn delete(&self, name: Name) -> Result<()> {
        let path = self.file(name);
        let deleted = unless_absent(fs::remove_file(&path)).and_then(|_| files::sync_folder_of(&path));
        deleted.map_err(|error| failed(format!("cannot delete {name}"), error))
    }
}

fn unless_absent<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn failed(what: String, error: io::Error) -> Error {
    Error::new(ErrorKind::Io, what)
        .with_source(error)
        .with_help("nothing is lost; once that is put right, another try goes on from here")
}
