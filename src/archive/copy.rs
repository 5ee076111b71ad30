//! Copying an archive into a new file, leaf by leaf, for a backup, a compaction or the upgrade from format 1.

use std::path::Path;

use super::Reader;
use super::check::{self, Faults};
use super::ledger::{Ledger, object_of};
use super::store::{Appender, Ending, NewContent, Replacing, Store};
use crate::base::error::{Error, Result};
use crate::format::leaf::{Erasure, Leaf};

/// What a copy is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It is kept beside the original, which goes on.
    Backup,
    /// It takes the original's place.
    Replacement,
}

/// Copies the archive into the empty file at `path`, and gives a handle on the copy.
///
/// A copy has a new index, which would hide any tampering with the old one, so the archive must verify. Only damaged
/// content is let through. It is copied as it is, and can be mended in the copy as in the original.
pub(crate) fn copy_verified(reader: &Reader, path: &Path, purpose: Purpose) -> Result<Reader> {
    Faults::of(reader, &|_, _| ())?.require_among(&[])?;
    copy_into(reader, path, purpose, &|_, _| ())
}

/// As [`copy_verified`], with no verification.
pub(super) fn copy_into(
    reader: &Reader,
    path: &Path,
    purpose: Purpose,
    progress: &check::Progress<'_>,
) -> Result<Reader> {
    let copy = Reader::new(Store::initialise(path, reader.store().settings())?, reader.identity().clone());
    copy.store().write(|writer| {
        loop {
            let (start, mut erasures) = (writer.size(), Vec::new());
            writer.append(|to| {
                reader.with_ledger(|from| copy_commits(from, to, &mut erasures, progress)).map(Ending::Commit)
            })?;
            if start > 0 {
                let extents = copy.with_ledger(|ledger| {
                    erasures.iter().map(|target| ledger.stored_extents(target)).collect::<Result<Vec<_>>>()
                })?;
                writer.finish_erasures(&Vec::from_iter(extents.into_iter().flatten()))?;
            }
            // An erasure beside the copying may have taken bytes from under it. The copy then goes on to that erasure.
            if !has_erasure_from(reader, writer.size())? {
                break;
            }
        }
        writer.append(|to| {
            to.copy_notes(&reader.with_view(|view| view.notes())?)?;
            if purpose == Purpose::Backup {
                to.set_copied()?;
            }
            Ok(Ending::Commit(()))
        })?;
        writer.fold()
    })?;
    Ok(copy)
}

/// Copies the leaves that `to` lacks, and notes in `erasures` what they erase.
fn copy_commits(
    from: &Ledger<'_>,
    to: &mut Appender<'_>,
    erasures: &mut Vec<Erasure>,
    progress: &check::Progress<'_>,
) -> Result<()> {
    let end = from.head.size();
    for index in to.size()..end {
        let (row, _) = from.row(index)?;
        let leaf = row.leaf()?;
        let content = match object_of(&leaf, row.place)? {
            None => NewContent::Nothing,
            Some(_) if to.has_content(&leaf)? => NewContent::AsBefore,
            Some(object) => from.view.remains(object, leaf.states())?,
        };
        to.append(row.bytes(), &leaf, content)?;
        match leaf {
            Leaf::Commit(_) => {
                to.seal(&from.view.signature_covering(index)?.1)?;
                to.rest()?;
            }
            Leaf::Erase(erase) => erasures.push(erase.target),
            _ => {}
        }
        progress(index + 1, end);
    }
    Ok(())
}

fn has_erasure_from(reader: &Reader, start: u64) -> Result<bool> {
    let mut leaves = reader.ledger(start);
    let found = leaves.find(|entry| entry.as_ref().map_or(true, |entry| matches!(entry.leaf, Leaf::Erase(_))));
    Ok(found.transpose()?.is_some())
}

/// Replaces the file with one that `build` makes, given the archive as it is and the path of an empty file.
///
/// No one else has the file open meanwhile, and a kill at any point leaves the old file or the new one. `build` must
/// have closed the new file when it returns.
pub(crate) fn replace_file<T>(reader: &Reader, build: impl FnOnce(&Reader, &Path) -> Result<T>) -> Result<T> {
    let built = reader.store().replace(Replacing::AnyFile, |old, draft| build(&reader.through(old), draft))?;
    built.ok_or_else(|| Error::internal("a file was not replaced"))
}
