//! Other hard links to an archive's file. An erasure puts a new file under the archive's name, so they keep the old one.

use std::path::Path;

use serde::Serialize;

use crate::base::error::Result;

/// The other names of the file that an erasure replaces.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HardLinks {
    /// How many there are.
    pub count: u64,
    /// Those that were found near the archive.
    pub paths: Vec<String>,
    /// Where the file system that holds them all is mounted.
    pub file_system: String,
    /// The file's inode number, by which `find FILE_SYSTEM -xdev -inum INODE` finds them all.
    pub inode: u64,
}

#[cfg(unix)]
impl HardLinks {
    /// How many entries are looked at in each of the folders that are searched.
    const ENTRIES: usize = 10_000;

    pub(in crate::audit) fn of(archive: &Path) -> Result<Option<Self>> {
        use std::collections::BTreeSet;
        use std::os::unix::fs::MetadataExt;

        let failed = |error| crate::Error::io(format!("cannot count the links to {}", archive.display()), error);
        let archive = archive.canonicalize().map_err(failed)?;
        let file = archive.metadata().map_err(failed)?;
        let count = file.nlink().saturating_sub(1);
        if count == 0 {
            return Ok(None);
        }
        let folders = archive.ancestors().skip(1);
        let folders: Vec<_> = folders.take_while(|it| it.metadata().is_ok_and(|it| it.dev() == file.dev())).collect();
        // The nearest come first, so that a large tree does not use up the search.
        let searches = [(0, 1), (0, 4), (1, 3)].into_iter().filter_map(|(up, depth)| Some((folders.get(up)?, depth)));
        let entries = searches.flat_map(|(folder, depth)| {
            walkdir::WalkDir::new(folder).max_depth(depth).same_file_system(true).into_iter().take(Self::ENTRIES)
        });
        let mut paths = BTreeSet::new();
        // A folder that cannot be read hides its links, and the count still shows them.
        for entry in entries.flatten().filter(|entry| entry.path() != archive) {
            if entry.path().symlink_metadata().is_ok_and(|it| (it.dev(), it.ino()) == (file.dev(), file.ino())) {
                paths.insert(entry.path().display().to_string());
            }
            if paths.len() as u64 == count {
                break;
            }
        }
        let file_system = folders.last().copied().unwrap_or(&archive).display().to_string();
        Ok(Some(Self { count, paths: paths.into_iter().collect(), file_system, inode: file.ino() }))
    }
}

#[cfg(not(unix))]
impl HardLinks {
    /// The standard library gives a file's number of links only on Unix.
    pub(in crate::audit) fn of(_archive: &Path) -> Result<Option<Self>> {
        Ok(None)
    }
}
