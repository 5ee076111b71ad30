//! Copying an archive into a new file, leaf by leaf, which is the only way that bytes ever leave one.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;

use super::Reader;
use super::ledger::Ledger;
use crate::archive::store::{Access, Appender, Place, Store};
use crate::base::error::{Error, Result};
use crate::base::files::{self, Audience};
use crate::format::leaf::{Erasure, Leaf};

/// How much one transaction of a copy takes on.
const LEAVES_PER_TRANSACTION: u64 = 50_000;
const BYTES_PER_TRANSACTION: u64 = 64 << 20;

impl Reader {
    /// Copies the ledger, up to its present end, into the empty file at `path`, without the content that `dropped`
    /// names. Every leaf and every byte is checked on the way; the indexes are built anew.
    pub(crate) fn copy_into(&self, path: &Path, dropped: &HashSet<Erasure>) -> Result<Reader> {
        let copy = Store::initialise(path, self.store().settings())?;
        let (end, follower) = self.with_ledger(|ledger| Ok((ledger.head.size(), ledger.view.is_follower()?)))?;
        let mut copied = 0;
        while copied < end {
            copied = copy.write(|view| {
                view.set_follower(follower)?;
                let frontier = view.frontier(copied)?;
                let mut appender = Appender::new(view, frontier);
                let stop = end.min(copied + LEAVES_PER_TRANSACTION);
                self.with_ledger(|ledger| copy_leaves(ledger, &mut appender, stop, dropped))?;
                appender.flush().map(|()| (appender.size(), true))
            })?;
        }
        Ok(Reader::new(copy, self.identity().clone()))
    }

    /// Replaces the file with one that `build` makes, given the archive as it is and the path of an empty file.
    ///
    /// No one else has the file open meanwhile, and a kill at any point leaves the old file or the new one. `build`
    /// must have closed the new file when it returns.
    pub(crate) fn replace_file<T>(&self, build: impl FnOnce(&Reader, &Path) -> Result<T>) -> Result<T> {
        let (path, _lease) = (self.path(), self.store().lend()?);
        let alone = Store::open(path, self.store().settings()).and_then(|store| store.reopen(Access::Exclusive));
        let alone = self.through(alone.map_err(explain_busy)?);
        // The name is fixed so that the leftover of a killed rewrite, which may hold what is erased next, is found.
        let draft = files::with_suffix(path, ".rewrite");
        let failed = |error| Error::io(format!("cannot replace {}", path.display()), error);
        let replaced = start(&draft).map_err(failed).and_then(|file| {
            let value = build(&alone, &draft)?;
            let renamed = files::inherit_access(&file, path)
                .and_then(|()| file.sync_all())
                .and_then(|()| fs::rename(&draft, path));
            renamed.and_then(|()| files::sync_folder_of(path)).map_err(failed).map(|()| value)
        });
        if replaced.is_err() {
            // The first failure is the one to report.
            let _ = fs::remove_file(&draft);
        }
        replaced
    }
}

fn explain_busy(error: Error) -> Error {
    if error.kind() != crate::base::error::ErrorKind::Busy {
        return error;
    }
    error.with_help("rewriting needs the archive to itself; stop the other processes that have it open")
}

/// Makes an empty, private file at `draft`.
fn start(draft: &Path) -> std::io::Result<File> {
    if draft.symlink_metadata().is_ok() {
        fs::remove_file(draft)?;
    }
    Audience::Owner.create_file(draft)
}

fn copy_leaves(from: &Ledger<'_, '_>, to: &mut Appender<'_, '_>, stop: u64, dropped: &HashSet<Erasure>) -> Result<()> {
    let mut bytes = 0;
    while to.size() < stop && bytes < BYTES_PER_TRANSACTION {
        let index = to.size();
        let (row, _) = from.row(index)?;
        let leaf = row.leaf()?;
        let twin = if let Leaf::Rom(rom) = &leaf { to.object(&rom.digest)? } else { None };
        let place = match (row.place.extent(), twin) {
            _ if leaf.erased_by().is_some_and(|erasure| dropped.contains(&erasure)) => Place::Nowhere,
            (None, _) => Place::Nowhere,
            (Some(_), Some(twin)) => Place::Shared(twin),
            (Some(extent), None) => {
                bytes += extent.length;
                Place::Own(to.store(&from.content(&leaf, row.place)?)?)
            }
        };
        bytes += row.bytes().len() as u64;
        to.append(row.bytes(), &leaf, place)?;
        if matches!(leaf, Leaf::Commit(_)) {
            to.seal(&from.view.signature_covering(index)?.1);
        }
    }
    Ok(())
}
