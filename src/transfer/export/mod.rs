//! Writing ROMs out as files: as the `rom/` tree that AIKernel reads, or as the folder that a prefix stands for.
//!
//! This file decides what becomes of each ROM, and [`tree`] writes the files. An export replaces no file and follows no
//! link inside its folder. A file gets its name only once it is whole.

mod tree;

use std::path::Path;

use tree::{Placed, Progress, Tree};

use super::folder::Fingerprint;
use crate::archive::{Reader, RomInfo};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::RomId;
use crate::base::prefix::RomPrefix;

/// What became of one ROM in an export.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ExportEvent {
    /// Its file was written.
    #[non_exhaustive]
    Written {
        /// The ROM.
        id: RomId,
    },
    /// Its file was already there, with the same bytes.
    #[non_exhaustive]
    Unchanged {
        /// The ROM.
        id: RomId,
    },
    /// It is erased, so it has no content to write.
    #[non_exhaustive]
    Erased {
        /// The ROM.
        id: RomId,
    },
    /// Another MiB of a large ROM's file was written. One of the other events follows.
    #[non_exhaustive]
    Progress {
        /// The bytes of that file so far.
        written: u64,
    },
    /// It is damaged or distrusted, another file is in its place, or the file system cannot hold its name. The other
    /// ROMs are not affected.
    #[non_exhaustive]
    Failed {
        /// The cause, which names the ROM.
        error: Error,
    },
}

/// The totals of an export, by how each ROM's [`ExportEvent`] came out. It serializes as its fields and `files`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use = "an export succeeds even if some ROMs failed"]
#[non_exhaustive]
pub struct ExportSummary {
    /// Files that are new.
    pub written: u64,
    /// Files that were already there.
    pub unchanged: u64,
    /// ROMs with no content to write.
    pub erased: u64,
    /// ROMs that could not be written.
    pub failed: u64,
}

impl ExportSummary {
    /// How many of the ROMs now have their file, whether or not it is new.
    pub fn files(&self) -> u64 {
        self.written + self.unchanged
    }
}

impl serde::Serialize for ExportSummary {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(serde::Serialize)]
        struct Json {
            written: u64,
            unchanged: u64,
            erased: u64,
            failed: u64,
            files: u64,
        }
        let Self { written, unchanged, erased, failed } = *self;
        Json { written, unchanged, erased, failed, files: self.files() }.serialize(serializer)
    }
}

/// Which ROMs are written, and at which paths.
#[derive(Clone, Copy)]
pub(super) enum Layout<'a> {
    /// Those whose id or path begins with this text, each at its own path.
    RomTree(&'a str),
    /// Those under this prefix, each at the path that follows the prefix.
    Folder(&'a RomPrefix),
}

impl Layout<'_> {
    fn path_of(self, id: &RomId) -> Result<String> {
        match self {
            Self::RomTree(_) => Ok(id.path()),
            Self::Folder(prefix) => prefix.file_path(id).ok_or_else(|| Error::internal("a listing left its prefix")),
        }
    }
}

/// Writes the ROMs of `layout` into `root`, and passes each outcome to `report`.
pub(super) fn run(
    reader: &Reader,
    root: &Path,
    layout: Layout<'_>,
    report: &mut dyn FnMut(ExportEvent) -> Result<()>,
) -> Result<ExportSummary> {
    reader.require_readable()?;
    let roms = match layout {
        Layout::RomTree(prefix) => reader.list(prefix),
        Layout::Folder(prefix) if reader.list(prefix.as_str()).next().is_none() => {
            let message = format!("the archive has no ROM under {prefix}");
            return Err(Error::not_found(message).with_cause(ErrorCause::RomNotFound));
        }
        Layout::Folder(prefix) => reader.list(prefix.as_str()),
    };
    let mut tree = Tree::create(root, reader.audience())?;
    let mut summary = ExportSummary::default();
    for rom in roms {
        let mut is_stopped = false;
        let mut progress = |written| report(ExportEvent::Progress { written }).inspect_err(|_| is_stopped = true);
        let event = match rom.and_then(|rom| export_rom(reader, &rom, layout, &mut tree, &mut progress)) {
            Ok(event) => event,
            Err(error) if is_stopped || error.is_incidental() => return Err(error),
            Err(error) => ExportEvent::Failed { error },
        };
        match event {
            ExportEvent::Written { .. } => summary.written += 1,
            ExportEvent::Unchanged { .. } => summary.unchanged += 1,
            ExportEvent::Erased { .. } => summary.erased += 1,
            ExportEvent::Failed { .. } => summary.failed += 1,
            ExportEvent::Progress { .. } => {}
        }
        report(event)?;
    }
    tree.sync()?;
    let ExportSummary { written, unchanged, erased, failed } = summary;
    tracing::info!(written, unchanged, erased, failed, "an export ended");
    Ok(summary)
}

fn export_rom(
    reader: &Reader,
    rom: &RomInfo,
    layout: Layout<'_>,
    tree: &mut Tree,
    progress: Progress<'_>,
) -> Result<ExportEvent> {
    let id = rom.id().clone();
    if rom.is_erased() {
        return Ok(ExportEvent::Erased { id });
    }
    // A ROM whose file is already there is not loaded. `info` refuses a distrusted ROM as loading would, so that such
    // a ROM never counts as exported.
    if !rom.is_trusted() {
        reader.info(&id)?;
    }
    let placed = tree.place(&layout.path_of(&id)?, Fingerprint::of(rom), || reader.open_rom(&id), progress);
    Ok(match placed.map_err(|error| error.with_context(&id))? {
        Placed::Written => ExportEvent::Written { id },
        Placed::AlreadyThere => ExportEvent::Unchanged { id },
    })
}
