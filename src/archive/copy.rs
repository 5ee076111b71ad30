//! Copying an archive into a new file, leaf by leaf, and putting such a copy in its place.
//!
//! This is the only way that stored bytes are ever removed: the copy is made without them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;

use super::Reader;
use super::ledger::Ledger;
use super::store::{Access, Appender, Ending, NewContent, Store};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::{self, Audience};
use crate::format::leaf::{Erasure, Leaf};

/// How much one transaction of a copy takes on.
const LEAVES_PER_TRANSACTION: u64 = 50_000;
const BYTES_PER_TRANSACTION: u64 = 64 << 20;

/// Copies the ledger, up to its present end, into the empty file at `path`, without the content that `dropped`
/// names. Every leaf and every byte is checked on the way; the indexes are built anew.
pub(crate) fn copy_into(reader: &Reader, path: &Path, dropped: &HashSet<Erasure>) -> Result<Reader> {
    let copy = Store::initialise(path, reader.store().settings())?;
    let (end, follower) = reader.with_ledger(|ledger| Ok((ledger.head.size(), ledger.view.is_follower()?)))?;
    let mut copied = 0;
    while copied < end {
        copied = copy.write(|view| {
            view.set_follower(follower)?;
            let frontier = view.frontier(copied)?;
            let mut appender = Appender::new(view, frontier);
            let stop = end.min(copied + LEAVES_PER_TRANSACTION);
            reader.with_ledger(|ledger| copy_leaves(ledger, &mut appender, stop, dropped))?;
            appender.flush().map(|()| Ending::Commit(appender.size()))
        })?;
    }
    Ok(Reader::new(copy, reader.identity().clone()))
}

/// Replaces the file with one that `build` makes, given the archive as it is and the path of an empty file.
///
/// No one else has the file open meanwhile, and a kill at any point leaves the old file or the new one. `build`
/// must have closed the new file when it returns.
pub(crate) fn replace_file<T>(reader: &Reader, build: impl FnOnce(&Reader, &Path) -> Result<T>) -> Result<T> {
    let (path, _lease) = (reader.path(), reader.store().lend()?);
    let alone = Store::open(path, reader.store().settings()).and_then(|store| store.reopen(Access::Exclusive));
    let alone = reader.through(alone.map_err(explain_busy)?);
    // A killed rewrite leaves its draft behind, and that may hold what is erased next. A fixed name lets the next
    // rewrite find the draft and remove it.
    let draft = files::with_suffix(path, ".rewrite");
    let failed = |error| Error::io(format!("cannot replace {}", path.display()), error);
    let replaced = start(&draft).map_err(failed).and_then(|file| {
        let value = build(&alone, &draft)?;
        let renamed =
            files::inherit_access(&file, path).and_then(|()| file.sync_all()).and_then(|()| fs::rename(&draft, path));
        renamed.and_then(|()| files::sync_folder_of(path)).map_err(failed).map(|()| value)
    });
    match replaced {
        Ok(_) => tracing::info!(?path, "replaced the archive's file with a verified copy"),
        // The first failure is the one to report.
        Err(_) => _ = fs::remove_file(&draft),
    }
    replaced
}

fn explain_busy(error: Error) -> Error {
    if error.kind() != ErrorKind::Busy {
        return error;
    }
    error.with_help("rewriting needs the archive to itself; stop the other processes that have it open")
}

/// Makes an empty, private file at `draft`.
fn start(draft: &Path) -> std::io::Result<File> {
    if draft.symlink_metadata().is_ok() {
        tracing::warn!(path = ?draft, "removing the draft that a killed rewrite left");
        fs::remove_file(draft)?;
    }
    Audience::Owner.create_file(draft)
}

/// Copies leaves until the copy has `stop` of them, or the transaction has taken enough bytes.
fn copy_leaves(from: &Ledger<'_, '_>, to: &mut Appender<'_, '_>, stop: u64, dropped: &HashSet<Erasure>) -> Result<()> {
    let mut bytes = 0;
    while to.size() < stop && bytes < BYTES_PER_TRANSACTION {
        let index = to.size();
        let (row, _) = from.row(index)?;
        let leaf = row.leaf()?;
        let is_dropped = leaf.erased_by().is_some_and(|erasure| dropped.contains(&erasure));
        let read;
        let content = if is_dropped || row.place.extent().is_none() {
            NewContent::Nothing
        } else if to.has_content(&leaf)? {
            NewContent::AsBefore
        } else {
            read = from.content(&leaf, row.place)?;
            bytes += read.len() as u64;
            NewContent::Bytes(&read)
        };
        bytes += row.bytes().len() as u64;
        to.append(row.bytes(), &leaf, content)?;
        if matches!(leaf, Leaf::Commit(_)) {
            to.seal(&from.view.signature_covering(index)?.1);
        }
    }
    Ok(())
}
