//! Writing the files and folders of an export, without replacing a file or following a link.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::archive::RomReader;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::{self, Audience};
use crate::transfer::folder::{Fingerprint, OpenFile};

/// How a ROM's file came to be in the tree.
pub(super) enum Placed {
    Written,
    AlreadyThere,
}

/// The folder that an export writes into.
pub(super) struct Tree {
    root: Folder,
    /// The folders on the way from the root to the last file. ROMs come in path order, so each folder is entered once.
    open: Vec<Folder>,
    audience: Audience,
}

impl Tree {
    /// Creates `root` if it is missing. Only `audience` may open the new files and folders.
    pub(super) fn create(root: &Path, audience: Audience) -> Result<Self> {
        audience.create_folders(root).map_err(|error| cannot_write(root, error))?;
        Ok(Self { root: Folder::at(root.to_owned()), open: Vec::new(), audience })
    }

    /// Makes every file that was written durable.
    pub(super) fn sync(&self) -> Result<()> {
        sync_file_system(&self.root.path).map_err(|error| cannot_write(&self.root.path, error))
    }

    /// Writes a ROM's file at `path`, which has `/` between its segments, unless a file with this `content` is already
    /// there. Anything else in its place is a conflict.
    pub(super) fn place(
        &mut self,
        path: &str,
        content: Fingerprint,
        open: impl FnOnce() -> Result<RomReader>,
    ) -> Result<Placed> {
        let mut segments = path.split('/');
        let name = segments.next_back().unwrap_or(path);
        self.enter(segments)?;
        let (path, existing) = self.innermost().look_up(name)?;
        let Some(existing) = existing else {
            self.write_file(&path, open()?)?;
            self.innermost().add(name);
            return Ok(Placed::Written);
        };
        let matches = || OpenFile::open(&path)?.matches(content);
        if existing.is_file()
            && existing.len() == content.size
            && matches().map_err(|error| error.with_context(path.display()))?
        {
            return Ok(Placed::AlreadyThere);
        }
        Err(Error::conflict(format!("{} exists and is not this ROM", path.display()))
            .with_help("move it away, or write to an empty folder"))
    }

    /// Makes `names` the open folders, and creates those that are missing.
    fn enter<'n>(&mut self, names: impl Iterator<Item = &'n str>) -> Result<()> {
        let (audience, mut depth) = (self.audience, 0);
        for name in names {
            if self.open.get(depth).is_none_or(|folder| folder.path.file_name() != Some(name.as_ref())) {
                self.open.truncate(depth);
                let entered = self.innermost().enter(name, audience)?;
                self.open.push(entered);
            }
            depth += 1;
        }
        self.open.truncate(depth);
        Ok(())
    }

    fn innermost(&mut self) -> &mut Folder {
        self.open.last_mut().unwrap_or(&mut self.root)
    }

    /// Writes a temporary file and then renames it. The temporary file lies in the root, which is outside `rom/`, so
    /// that one left by a killed process is never taken for a ROM.
    fn write_file(&self, path: &Path, mut rom: RomReader) -> Result<()> {
        let failed = |error| cannot_write(path, error);
        let mut file = files::temporary_in(&self.root.path, self.audience).map_err(failed)?;
        while let bytes @ [_, ..] = rom.next_bytes()? {
            file.as_file_mut().write_all(bytes).map_err(failed)?;
        }
        if !cfg!(target_os = "linux") {
            file.as_file().sync_data().map_err(failed)?;
        }
        file.persist_noclobber(path).map(drop).map_err(|error| failed(error.into()))
    }
}

struct Folder {
    path: PathBuf,
    /// The names of its entries, as the file system spells them. They are read the first time that a name turns out to
    /// be taken.
    names: Option<HashSet<OsString>>,
}

impl Folder {
    fn at(path: PathBuf) -> Self {
        Self { path, names: None }
    }

    /// Gives the subfolder `name`, and creates it if it is missing.
    fn enter(&mut self, name: &str, audience: Audience) -> Result<Self> {
        let (path, existing) = self.look_up(name)?;
        match existing {
            None => {
                audience.create_folder(&path).map_err(|error| cannot_write(&path, error))?;
                self.add(name);
            }
            Some(existing) if existing.is_dir() => {}
            // An archive can hold both `a/b` and `a/b/c`. The shorter name is listed first, so it gets the path.
            Some(existing) if existing.is_file() => {
                return Err(Error::conflict(format!("{} is a file, so it cannot also be a folder", path.display()))
                    .with_help("move that file away, or write this ROM somewhere else"));
            }
            Some(_) => {
                return Err(Error::conflict(format!("{} is a link or a special file, not a folder", path.display())));
            }
        }
        Ok(Self::at(path))
    }

    /// Notes an entry that has just been created.
    fn add(&mut self, name: &str) {
        if let Some(names) = &mut self.names {
            names.insert(name.into());
        }
    }

    /// The path of `name`, and the metadata of whatever is there. A link is not followed.
    ///
    /// A file system that ignores case or accents may resolve `name` to an entry with another spelling. That is a
    /// conflict.
    fn look_up(&mut self, name: &str) -> Result<(PathBuf, Option<fs::Metadata>)> {
        if cfg!(windows) && !windows_can_hold(name) {
            return Err(Error::invalid(format!("this file system cannot hold the name `{name}`")));
        }
        let path = self.path.join(name);
        match fs::symlink_metadata(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok((path, None)),
            Err(error) => Err(cannot_write(&path, error)),
            Ok(existing) if self.lists(name.as_ref())? => Ok((path, Some(existing))),
            Ok(_) => Err(Error::conflict(format!("this file system cannot tell {} from another name", path.display()))
                .with_help("write to a file system that heeds letter case and accents")),
        }
    }

    /// Whether the folder has an entry with exactly this spelling.
    fn lists(&mut self, name: &OsStr) -> Result<bool> {
        if self.names.is_none() {
            let names =
                fs::read_dir(&self.path).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
            self.names = Some(names.map_err(|error| Error::io(format!("cannot list {}", self.path.display()), error))?);
        }
        Ok(self.names.as_ref().is_some_and(|names| names.contains(name)))
    }
}

/// One call makes every file durable, in a fraction of the time that a sync for each would take.
#[cfg(target_os = "linux")]
fn sync_file_system(root: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(fs::File::open(root)?)?)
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
        io::ErrorKind::AlreadyExists => (ErrorKind::Conflict, "something else is at"),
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
        fs::write(scratch.path().join("Plan"), "").unwrap();
        assert!(Folder::at(scratch.path().into()).look_up("Plan").unwrap().1.is_some());
        // This is what a file system that ignores case shows: the name resolves, and the listing spells it otherwise.
        let mut folder = Folder { path: scratch.path().into(), names: Some(["plan".into()].into()) };
        assert!(folder.look_up("Plan").unwrap_err().message().contains("cannot tell"));
    }
}
