//! Replacing the file by a new one, as compaction, repair and the upgrade from format 1 do.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::fault::busy;
use super::file::ArchiveFile;
use super::lock::{self, Deadline, Mode, poll};
use super::rule::Rule;
use super::{Access, Settings, Store, format1};
use crate::base::error::{Error, Result};
use crate::base::files::{self, Audience};

/// Which files are to be replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replacing {
    AnyFile,
    /// Nothing is done if another handle has upgraded the file meanwhile.
    OnlyFormat1,
}

/// A killed rewrite leaves its draft behind, and that may hold what is erased next. A fixed name lets the next rewrite
/// or erasure find the draft and remove it.
pub(super) fn draft_path(archive: &Path) -> PathBuf {
    files::with_suffix(archive, ".rewrite")
}

pub(super) fn remove_draft(draft: &Path) -> io::Result<()> {
    if draft.symlink_metadata().is_err() {
        return Ok(());
    }
    tracing::warn!(path = ?draft, "removing the draft that a killed rewrite left");
    fs::remove_file(draft)?;
    files::sync_folder_of(draft)
}

impl Store {
    /// Replaces the file with one that `build` makes, given a store that reads the old file and the path of an empty one.
    ///
    /// No one else has the file open meanwhile, and a kill at any point leaves the old file or the new one. `build` must
    /// have closed the new file when it returns.
    pub(crate) fn replace<T>(
        &self,
        which: Replacing,
        build: impl FnOnce(Self, &Path) -> Result<T>,
    ) -> Result<Option<T>> {
        let (path, _lease) = (self.path(), self.lend()?);
        let alone = poll(Deadline::after(self.settings.timeout), || self.try_take_file(which))?.ok_or_else(|| {
            busy().with_help("rewriting needs the archive to itself; stop the other processes that have it open")
        });
        let Taken::Alone(_old_file) = alone? else { return Ok(None) };
        let old = Self::at(path, Settings { is_covered: true, ..self.settings.with_access(Access::Read) })?;

        let draft = draft_path(path);
        let failed = |error| Error::io(format!("cannot replace {}", path.display()), error);
        let started = remove_draft(&draft).and_then(|()| Audience::Owner.create_file(&draft));
        let replaced = started.map_err(failed).and_then(|created| {
            let new = ArchiveFile::open(&draft, &self.settings.with_access(Access::Shared))?;
            let value = build(old, &draft)?;
            files::inherit_access(&created, path).map_err(failed)?;
            new.sync_with_access(Rule::SyncDraft)?;
            new.rename(&draft, path).and_then(|()| new.sync_name(path)).map_err(failed).map(|()| Some(value))
        });
        match replaced {
            Ok(_) => tracing::info!(?path, "replaced the archive's file with a verified copy"),
            // The draft is the parent's.
            Err(_) if !self.home.is_here() => {}
            // The first failure is the one to report.
            Err(_) => _ = fs::remove_file(&draft),
        }
        replaced
    }

    /// Takes every lock of the file. `None` while any other handle or driver has one.
    fn try_take_file(&self, which: Replacing) -> Result<Option<Taken>> {
        let file = ArchiveFile::open(&self.path, &self.settings.with_access(Access::Shared))?;
        let is_format1 = format1::is_redb_file(&file)?;
        if which == Replacing::OnlyFormat1 && !is_format1 {
            return Ok(Some(Taken::NotNeeded));
        }
        // The old file's readers share the append lock and pin its index, so a format 2 file leaves those bytes free.
        let ranges = if is_format1 { &[lock::EVERYTHING][..] } else { &[lock::OPEN, lock::RUNS] };
        for range in ranges {
            if !file.locks.try_keep(range.clone(), Mode::Alone)? {
                return Ok(None);
            }
        }
        Ok(file.is_at(&self.path)?.then(|| Taken::Alone(Box::new(file))))
    }
}

enum Taken {
    Alone(Box<ArchiveFile>),
    NotNeeded,
}
