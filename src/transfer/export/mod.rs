//! Exporting ROMs as the `rom/` tree that AIKernel reads.
//!
//! This file decides what becomes of each ROM, and [`tree`] writes the files. An export replaces no file and follows no
//! link inside its folder. A file gets its name only once it is whole.

mod tree;

use std::path::Path;

use tree::{Placed, Tree};

use crate::archive::{Reader, RomInfo};
use crate::base::error::{Error, Result};
use crate::base::id::RomId;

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
    /// It is damaged or distrusted, another file is in its place, or the file system cannot hold its name. The other
    /// ROMs are not affected.
    #[non_exhaustive]
    Failed {
        /// The cause, which names the ROM.
        error: Error,
    },
}

/// The totals of an export, one for each kind of [`ExportEvent`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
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

/// Writes the ROMs that `reader` lists for `prefix` under `root/rom/`, and passes each outcome to `report`.
pub(super) fn run(
    reader: &Reader,
    root: &Path,
    prefix: &str,
    report: &mut dyn FnMut(ExportEvent) -> Result<()>,
) -> Result<ExportSummary> {
    reader.require_readable()?;
    let mut tree = Tree::create(root, reader.audience())?;
    let mut summary = ExportSummary::default();
    for rom in reader.list(prefix) {
        let event = match rom.and_then(|rom| export_rom(reader, &rom, &mut tree)) {
            Ok(event) => event,
            Err(error) if error.is_incidental() => return Err(error),
            Err(error) => ExportEvent::Failed { error },
        };
        match event {
            ExportEvent::Written { .. } => summary.written += 1,
            ExportEvent::Unchanged { .. } => summary.unchanged += 1,
            ExportEvent::Erased { .. } => summary.erased += 1,
            ExportEvent::Failed { .. } => summary.failed += 1,
        }
        report(event)?;
    }
    tree.sync()?;
    let ExportSummary { written, unchanged, erased, failed } = summary;
    tracing::info!(written, unchanged, erased, failed, "an export ended");
    Ok(summary)
}

fn export_rom(reader: &Reader, rom: &RomInfo, tree: &mut Tree) -> Result<ExportEvent> {
    let id = rom.id().clone();
    if rom.is_erased() {
        return Ok(ExportEvent::Erased { id });
    }
    // A ROM whose file is already there is not loaded. `info` refuses a distrusted ROM as loading would, so that such
    // a ROM never counts as exported.
    if !rom.is_trusted() {
        reader.info(&id)?;
    }
    let placed = tree.place(rom, || reader.load(&id).map(|rom| rom.into_bytes()));
    Ok(match placed.map_err(|error| error.with_context(&id))? {
        Placed::Written => ExportEvent::Written { id },
        Placed::AlreadyThere => ExportEvent::Unchanged { id },
    })
}
