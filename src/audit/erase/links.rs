//! Finding the other hard links to an archive's file.
//!
//! A compaction, a repair or the upgrade from format 1 puts a new file under the archive's name. Any other link still
//! leads to the old file and its content.

use std::path::Path;

use serde::Serialize;

use crate::base::error::Result;

/// The other names of a format 1 file that an erasure has upgraded, and so replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HardLinks {
    /// How many other names the file has.
    pub count: u64,
    /// The names that a search near the archive found. There may be fewer than `count`.
    pub paths: Vec<String>,
    /// The mount point of the file system that holds all the names.
    pub file_system: String,
    /// The file's inode number, by which `find FILE_SYSTEM -xdev -inum INODE` finds them all.
    pub inode: u64,
}

#[cfg(unix)]
impl HardLinks {
    /// The most entries that one search of a folder looks at.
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
        // Each search is a number of folders to go up from the archive's folder, and a depth to go down from there. The
        // nearest search comes first, so that a large tree cannot use up the limit before the likeliest places.
        let searches = [(0, 1), (0, 4), (1, 3)].into_iter().filter_map(|(up, depth)| Some((folders.get(up)?, depth)));
        let entries = searches.flat_map(|(folder, depth)| {
            walkdir::WalkDir::new(folder).max_depth(depth).same_file_system(true).into_iter().take(Self::ENTRIES)
        });
        let mut paths = BTreeSet::new();
        // Folders that cannot be read are skipped. Their links are missing from `paths`, but are included in `count`.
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
