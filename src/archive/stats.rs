//! What an archive holds, and the space that it takes.

use serde::Serialize;

use super::store::{Extent, Place};
use super::{LedgerLeaf, Reader};
use crate::base::error::{Error, Result};
use crate::base::id::RomKind;
use crate::format::leaf::{Leaf, SALT_BYTES};

/// Counts and sizes for a whole archive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The version of the file format.
    pub format: u64,
    /// Plans.
    pub plans: Usage,
    /// Chat histories.
    pub histories: Usage,
    /// Materials.
    pub materials: Usage,
    /// Replay dumps.
    pub dumps: Usage,
    /// Runs, and the bytes of their records.
    pub runs: Usage,
    /// How many streams there are.
    pub streams: u64,
    /// The events of all streams.
    pub events: Usage,
    /// Leaves in the ledger, and their bytes.
    pub leaves: Usage,
    /// Signed commits.
    pub commits: u64,
    /// The file's length. It may have holes, which take no space.
    pub file_bytes: u64,
    /// The space that the file takes on disk.
    pub disk_bytes: u64,
}

/// How much of an archive one kind of thing takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// How many there are, erased ones included.
    pub count: u64,
    /// How many are erased.
    pub erased: u64,
    /// The sizes of all that are not erased, added up.
    pub plain_bytes: u64,
    /// As `plain_bytes`, but equal content counts once, for the first ROM that had it.
    pub bytes: u64,
    /// The room that those bytes take in the file, after compression.
    pub stored_bytes: u64,
}

/// The size of the archive's file.
pub(crate) struct FileSize {
    pub(crate) length: u64,
    /// The space that it takes, which is less than its length if it has holes.
    pub(crate) on_disk: u64,
}

impl Usage {
    /// Counts the leaf of a ROM, an event or a run's segment. An endorsement adds nothing, and a later segment only its bytes.
    fn add(&mut self, reader: &Reader, entry: &LedgerLeaf) -> Result<()> {
        let (is_new, is_more_content) = match &entry.leaf {
            Leaf::Rom(rom) => (rom.endorses.is_none(), rom.endorses.is_none()),
            Leaf::Run(run) => (run.seq == 0, true),
            Leaf::Event(_) => (true, true),
            _ => return Ok(()),
        };
        let salt = if matches!(entry.leaf, Leaf::Event(_)) { SALT_BYTES as u64 } else { 0 };
        let size_of = |extent: Extent| extent.size().saturating_sub(salt);
        if let Place::Own(extent) = entry.place {
            let stored =
                extent.stored_bytes().map_or_else(|| reader.with_view(|view| view.stored_bytes(extent)), Ok)?;
            self.bytes = self.bytes.saturating_add(size_of(extent));
            self.stored_bytes = self.stored_bytes.saturating_add(stored);
        }
        self.count += u64::from(is_new);
        match entry.place.extent().filter(|_| !entry.is_name_erased) {
            None => self.erased += u64::from(is_new),
            Some(extent) if is_more_content => self.plain_bytes = self.plain_bytes.saturating_add(size_of(extent)),
            Some(_) => {}
        }
        Ok(())
    }
}

impl Stats {
    /// Counts the ledger's next leaf. After an error nothing has changed.
    pub(super) fn add(&mut self, reader: &Reader, entry: &LedgerLeaf) -> Result<()> {
        match &entry.leaf {
            Leaf::Rom(rom) => {
                let usage = match rom.id.kind() {
                    RomKind::Plan => &mut self.plans,
                    RomKind::History => &mut self.histories,
                    RomKind::Material => &mut self.materials,
                    RomKind::Dump => &mut self.dumps,
                };
                usage.add(reader, entry)?;
            }
            Leaf::Run(_) => self.runs.add(reader, entry)?,
            Leaf::Commit(_) => self.commits += 1,
            Leaf::Event(event) => {
                self.events.add(reader, entry)?;
                self.streams += u64::from(event.seq == 0);
            }
            _ => {}
        }
        let (count, bytes) = (self.leaves.count + 1, self.leaves.bytes + entry.json().len() as u64);
        self.leaves = Usage { count, erased: 0, plain_bytes: bytes, bytes, stored_bytes: bytes };
        Ok(())
    }

    /// Adds what no leaf tells.
    pub(crate) fn finish(&mut self, reader: &Reader) -> Result<()> {
        self.format = reader.format()?;
        FileSize { length: self.file_bytes, on_disk: self.disk_bytes } = reader.file_size()?;
        Ok(())
    }

    /// The room that all content and all leaves take.
    #[cfg(any(feature = "server", feature = "mcp"))]
    pub(super) fn stored_bytes(&self) -> u64 {
        let kinds = [self.plans, self.histories, self.materials, self.dumps, self.runs, self.events, self.leaves];
        kinds.iter().fold(0, |sum, usage| sum.saturating_add(usage.stored_bytes))
    }
}

impl Reader {
    /// Counts what the archive holds, in one pass over the ledger.
    ///
    /// # Errors
    /// *Corrupt* if a leaf is not under the newest checkpoint.
    pub fn stats(&self) -> Result<Stats> {
        let mut stats = Stats::default();
        for entry in self.ledger(0) {
            stats.add(self, &entry?)?;
        }
        stats.finish(self).map(|()| stats)
    }

    /// The version of the file's format.
    pub(crate) fn format(&self) -> Result<u64> {
        self.with_view(|view| Ok(view.format()))
    }

    pub(crate) fn file_size(&self) -> Result<FileSize> {
        let file = self.path().metadata().map_err(|error| Error::io("cannot read the archive's size", error))?;
        #[cfg(unix)]
        let on_disk = std::os::unix::fs::MetadataExt::blocks(&file) * 512;
        #[cfg(not(unix))]
        let on_disk = file.len();
        Ok(FileSize { length: file.len(), on_disk })
    }
}
