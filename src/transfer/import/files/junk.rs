//! Recognising *junk*: files that a desktop, a file server or an editor leaves in folders, and that no user wrote.

use std::ffi::OsStr;

/// Whole names of files and folders, in any letter case.
const NAMES: &[&str] = &[
    // macOS
    ".DS_Store",
    "__MACOSX",
    ".AppleDouble",
    ".DocumentRevisions-V100",
    ".fseventsd",
    ".localized",
    ".Spotlight-V100",
    ".TemporaryItems",
    ".Trash",
    ".Trashes",
    ".VolumeIcon.icns",
    "Icon\r",
    // Windows
    "$RECYCLE.BIN",
    "desktop.ini",
    "ehthumbs.db",
    "System Volume Information",
    "Thumbs.db",
    // Linux, file servers and notebooks
    ".directory",
    "lost+found",
    "@eaDir",
    ".ipynb_checkpoints",
];

/// Pairs of a prefix and a suffix. They match resource forks, trash folders, marks of a download, and editors' locks
/// and backups.
const SHAPES: &[(&str, &str)] = &[
    ("._", ""),
    (".Trash-", ""),
    (".fuse_hidden", ""),
    (".goutputstream-", ""),
    ("", "Zone.Identifier"),
    ("~$", ""),
    (".~lock.", "#"),
    (".#", ""),
    (".", ".swp"),
    ("", "~"),
];

/// The reason that an import gives for skipping junk.
pub(super) const REASON: &str = "a desktop or an editor left it there";

/// Whether a file or a folder with this name is junk.
pub(super) fn is_junk(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    NAMES.iter().any(|known| name.eq_ignore_ascii_case(known))
        || SHAPES.iter().any(|(start, end)| name.starts_with(start) && name.ends_with(end))
}
