//! A remote in a folder, with a file for each object.

use std::fs::{self, DirEntry, File};
use std::io::{self, BufRead, BufReader, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use object_store::{PutMode, PutPayload, UpdateVersion};

use super::bucket::{Listed, Sink, Storage, require_possible_size};
use super::layout::{Kind, Name};
use super::work::lock_folder;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::{self, Audience};

/// Files have no versions. None is needed, since pushes take turns.
const NO_VERSION: UpdateVersion = UpdateVersion { e_tag: None, version: None };
/// Follows an object's name in the name of its file while that is being written.
const UNFINISHED_MARK: char = '#';

pub(super) struct Folder {
    path: PathBuf,
    audience: Audience,
    /// The lock that keeps other pushes out.
    _turn: Option<File>,
}

impl Folder {
    pub(super) fn for_reading(path: &Path) -> Self {
        Self { path: path.to_owned(), audience: Audience::Owner, _turn: None }
    }

    /// Waits up to `patience` for other pushes to end. Only `audience` may open the objects, the older ones too.
    pub(super) fn for_writing(path: &Path, audience: Audience, patience: Duration) -> Result<Self> {
        let turn = lock_folder(path, audience, patience)?;
        let turn = turn.ok_or_else(|| Error::busy("another push is writing to the folder"))?;
        let folder = Self { path: path.to_owned(), audience, _turn: Some(turn) };
        for kind in [Kind::Segment, Kind::Leaves, Kind::Content, Kind::Purged] {
            // The folder may not exist yet, or be another user's, or lie on a drive that has no modes.
            _ = audience.narrow_folder(&path.join(kind.folder()));
            let removed = folder.remove_unfinished(kind);
            removed.map_err(|error| failed(format!("cannot tidy {}/", kind.folder()), error))?;
        }
        Ok(folder)
    }

    fn file(&self, name: Name) -> PathBuf {
        self.path.join(name.kind.folder()).join(name.file())
    }

    /// Whatever is in a kind's folder, which need not exist.
    fn entries(&self, kind: Kind) -> io::Result<impl Iterator<Item = io::Result<DirEntry>>> {
        Ok(unless_absent(fs::read_dir(self.path.join(kind.folder())))?.into_iter().flatten())
    }

    /// Removes the files of writes that were killed. No listing shows them, and they may hold erased bytes.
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
            let name = entry?.file_name().to_str().and_then(|file| kind.parse(file));
            names.extend(name.filter(|name| firsts.contains(&name.first)));
        }
        names.sort_by_key(|name| name.first);
        let listed = |name| self.size(name).map(|size| size.map(|size| Listed { name, size })).transpose();
        names.into_iter().filter_map(listed).take(most).collect()
    }

    /// The size of an object. A folder, a pipe or a link to no file is not one, whatever its name.
    fn size(&self, name: Name) -> io::Result<Option<u64>> {
        let path = self.file(name);
        match unless_absent(path.metadata()) {
            Ok(found) => Ok(found.filter(fs::Metadata::is_file).map(|file| file.len())),
            Err(_) if path.is_symlink() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn write_file(&self, name: Name, payload: &PutPayload, only_create: bool) -> io::Result<bool> {
        let (folder, path) = (self.path.join(name.kind.folder()), self.file(name));
        if !folder.is_dir() {
            self.audience.create_folders(&folder)?;
            files::sync_folder_of(&folder)?;
        }
        let mut file = tempfile::Builder::new()
            .prefix(&format!("{}{UNFINISHED_MARK}", name.file()))
            .make_in(&folder, |path| self.audience.create_file(path))?;
        payload.iter().try_for_each(|piece| file.write_all(piece))?;
        file.as_file().sync_all()?;
        if only_create {
            // Where the file system can refuse a taken name, that also stops a push from a host that shares no locks
            // with this one. Where it cannot, as without hard links, the lock has to do.
            file = match file.persist_noclobber(&path) {
                Ok(_) => return files::sync_folder_of(&path).map(|()| true),
                Err(_) if self.size(name)?.is_some() => return Ok(false),
                Err(refused) => refused.file,
            };
        }
        file.persist(&path)?;
        files::sync_folder_of(&path).map(|()| true)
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

    fn write(&self, name: Name, payload: &PutPayload, mode: PutMode) -> Result<bool> {
        let written = self.write_file(name, payload, matches!(mode, PutMode::Create));
        written.map_err(|error| failed(format!("cannot write {name}"), error))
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
        .with_help("nothing is lost; once that is put right, the same command goes on from here")
}
