//! Writing the files and folders of an export, without replacing a file or following a link.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::archive::RomReader;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::{self, Audience, EntryKind, OpenFolder};
use crate::transfer::folder::{Fingerprint, OpenFile};

/// How a ROM's file came to be in the tree.
pub(super) enum Placed {
    Written,
    AlreadyThere,
}

/// Is told how much of a large file is written. An error stops that file, and leaves nothing of it.
pub(super) type Progress<'p> = &'p mut dyn FnMut(u64) -> Result<()>;

/// The folder that an export writes into.
pub(super) struct Tree {
    root: OpenFolder,
    /// The root, and then the folders on the way to the last file. ROMs come in path order, so each is entered once.
    way: Vec<Listing>,
    /// The last of those. The others are not held open, since a path can have more folders than a process has handles.
    innermost: OpenFolder,
    audience: Audience,
}

/// What is known of a folder on the way.
struct Listing {
    /// For messages only.
    path: PathBuf,
    name: String,
    /// The names of its entries, as the file system spells them. They are read the first time that a name turns out to
    /// be taken.
    entries: Option<HashSet<OsString>>,
}

impl Tree {
    /// Creates `root` if it is missing. Only `audience` may open the new files and folders.
    pub(super) fn create(root: &Path, audience: Audience) -> Result<Self> {
        let open = || {
            let opened = audience.create_folders(root).and_then(|()| OpenFolder::open(root))?;
            let way = vec![Listing { path: root.to_owned(), name: String::new(), entries: None }];
            Ok(Self { innermost: opened.try_clone()?, root: opened, way, audience })
        };
        open().map_err(|error| cannot_write(root, error))
    }

    fn root_path(&self) -> &Path {
        &self.way[0].path
    }

    /// Makes every file that was written durable.
    pub(super) fn sync(&self) -> Result<()> {
        sync_file_system(self.root_path()).map_err(|error| cannot_write(self.root_path(), error))
    }

    /// Writes a ROM's file at `path`, which has `/` between its segments, unless a file with this `content` is already
    /// there. Anything else in its place is a conflict.
    pub(super) fn place(
        &mut self,
        path: &str,
        content: Fingerprint,
        open: impl FnOnce() -> Result<RomReader>,
        progress: Progress<'_>,
    ) -> Result<Placed> {
        let mut folders = Vec::from_iter(path.split('/'));
        let name = folders.pop().unwrap_or(path);
        self.go_to(&folders)?;
        let (path, existing) = self.look_up(name)?;
        let matches = || OpenFile::of(self.innermost.open_file(name))?.matches(content);
        match existing {
            None => self.write_file(&path, name, open()?, progress).map(|()| Placed::Written),
            Some(EntryKind::File) if matches().map_err(|error| error.with_context(path.display()))? => {
                Ok(Placed::AlreadyThere)
            }
            Some(_) => Err(Error::conflict(format!("{} exists and is not this ROM", path.display()))
                .with_help("move it away, or write to an empty folder")),
        }
    }

    /// Makes `folders` the way from the root, and creates those that are missing.
    fn go_to(&mut self, folders: &[&str]) -> Result<()> {
        let shared = self.way[1..].iter().zip(folders).take_while(|(known, name)| known.name == **name).count();
        if shared + 1 < self.way.len() {
            let reopened = self
                .root
                .try_clone()
                .and_then(|root| folders[..shared].iter().try_fold(root, |folder, name| folder.enter(name)));
            self.innermost = reopened.map_err(|error| cannot_write(&self.way[shared].path, error))?;
            self.way.truncate(shared + 1);
        }
        folders[shared..].iter().try_for_each(|name| self.enter(name))
    }

    /// Goes into the subfolder `name`, and creates it if it is missing.
    fn enter(&mut self, name: &str) -> Result<()> {
        let (path, existing) = self.look_up(name)?;
        let entered = match existing {
            None => self.innermost.create_folder(name, self.audience).inspect(|_| self.note_created(name)),
            Some(EntryKind::Folder) => self.innermost.enter(name),
            // An archive can hold both `a/b` and `a/b/c`. The shorter name is listed first, so it gets the path.
            Some(EntryKind::File) => {
                return Err(Error::conflict(format!("{} is a file, so it cannot also be a folder", path.display()))
                    .with_help("move that file away, or write this ROM somewhere else"));
            }
            Some(EntryKind::Other) => {
                return Err(Error::conflict(format!("{} is a link or a special file, not a folder", path.display())));
            }
        };
        self.innermost = entered.map_err(|error| cannot_write(&path, error))?;
        self.way.push(Listing { path, name: name.to_owned(), entries: None });
        Ok(())
    }

    /// Writes a temporary file and then renames it. The temporary file lies in the root, which is outside `rom/`, so
    /// that one left by a killed process is never taken for a ROM.
    fn write_file(&mut self, path: &Path, name: &str, mut rom: RomReader, progress: Progress<'_>) -> Result<()> {
        let failed = |error| cannot_write(path, error);
        let mut file = files::temporary_in(self.root_path(), self.audience).map_err(failed)?;
        let (is_large, mut written) = (rom.info().is_chunked, 0);
        while let bytes @ [_, ..] = rom.next_bytes()? {
            file.as_file_mut().write_all(bytes).map_err(failed)?;
            written += bytes.len() as u64;
            if is_large {
                progress(written)?;
            }
        }
        if !cfg!(target_os = "linux") {
            file.as_file().sync_data().map_err(failed)?;
        }
        self.innermost.take(file, name).map(|()| self.note_created(name)).map_err(failed)
    }

    fn note_created(&mut self, name: &str) {
        if let Some(entries) = self.way.last_mut().and_then(|listing| listing.entries.as_mut()) {
            entries.insert(name.into());
        }
    }

    /// The path of `name` in the innermost folder, and what is there.
    ///
    /// A file system that ignores case or accents may resolve `name` to an entry with another spelling. That is a
    /// conflict.
    fn look_up(&mut self, name: &str) -> Result<(PathBuf, Option<EntryKind>)> {
        if cfg!(windows) && !windows_can_hold(name) {
            return Err(Error::invalid(format!("this file system cannot hold the name `{name}`")));
        }
        let listing = self.way.last_mut().ok_or_else(|| Error::internal("an export has left its root"))?;
        let path = listing.path.join(name);
        let Some(existing) = self.innermost.kind_of(name).map_err(|error| cannot_write(&path, error))? else {
            return Ok((path, None));
        };
        if listing.entries.is_none() {
            let names = self.innermost.names().map(HashSet::from_iter);
            listing.entries =
                Some(names.map_err(|error| Error::io(format!("cannot list {}", listing.path.display()), error))?);
        }
        if listing.entries.as_ref().is_some_and(|entries| entries.contains(OsStr::new(name))) {
            return Ok((path, Some(existing)));
        }
        Err(Error::conflict(format!("this file system cannot tell {} from another name", path.display()))
            .with_help("write to a file system that heeds letter case and accents"))
    }
}

/// One call makes every file durable, in a fraction of the time that a sync for each would take.
#[cfg(target_os = "linux")]
fn sync_file_system(root: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(std::fs::File::open(root)?)?)
}

#[cfg(not(target_os = "linux"))]
fn sync_file_system(root: &Path) -> io::Result<()> {
    // This syncs the folder that holds the given path, which is the root.
    files::sync_folder_of(&root.join("rom"))
}

fn cannot_write(path: &Path, error: io::Error) -> Error {
    let (kind, message) = match error.kind() {
        io::ErrorKind::InvalidFilename | io::ErrorKind::InvalidInput => {
            (ErrorKind::Invalid, "this file system cannot hold")
        }
        io::ErrorKind::AlreadyExists | io::ErrorKind::NotADirectory => (ErrorKind::Conflict, "something else is at"),
        _ => (ErrorKind::Io, "cannot write"),
    };
    Error::new(kind, format!("{message} {}", path.display())).with_source(error)
}

/// Whether Windows can use `name` for a file. It reads some names as paths, drives, streams or devices, and drops a
/// final dot or space.
fn windows_can_hold(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end().to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or_else(|| stem.strip_prefix("LPT"));
    !(name.contains(['\\', ':', '*', '?', '"', '<', '>', '|'])
        || name.ends_with(['.', ' '])
        || matches!(&*stem, "CON" | "PRN" | "AUX" | "NUL" | "CONIN$" | "CONOUT$")
        || port.is_some_and(|number| number.chars().count() == 1 && number.chars().all(char::is_numeric)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drives_streams_and_devices_are_not_windows_names() {
        for name in ["C:", "a:b.json", "end.", "end ", "a\\b", "nul", "Con.json", "com1.md", "what?"] {
            assert!(!windows_can_hold(name), "{name}");
        }
        for name in ["plan.json", "console.md", "com10", "会話"] {
            assert!(windows_can_hold(name), "{name}");
        }
    }

    #[test]
    fn name_that_is_taken_under_another_spelling_is_a_conflict() {
        let scratch = tempfile::tempdir().unwrap();
        std::fs::write(scratch.path().join("Plan"), "").unwrap();
        let mut tree = Tree::create(scratch.path(), Audience::Owner).unwrap();
        assert_eq!(tree.look_up("Plan").unwrap().1, Some(EntryKind::File));
        // This is what a file system that ignores case shows: the name resolves, and the listing spells it otherwise.
        tree.way[0].entries = Some(["plan".into()].into());
        assert!(tree.look_up("Plan").unwrap_err().message().contains("cannot tell"));
    }
}
