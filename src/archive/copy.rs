//! Copying an archive into a new file, leaf by leaf, for a backup, a compaction or the upgrade from format 1.

use std::collections::HashSet;
use std::path::Path;

use super::Reader;
use super::check::{self, Finding, does_not_verify, summary};
use super::ledger::{Ledger, object_of};
use super::store::{Appender, Checked, Ending, NewContent, Replacing, Store, unless_damaged};
use crate::base::error::{Error, Result};
use crate::base::files;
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

/// What a verification finds wrong with an archive.
pub(crate) struct Faults {
    /// Damaged content, which harms nothing else.
    pub(crate) altered: Vec<Finding>,
    pub(crate) others: Vec<Finding>,
}

impl Faults {
    pub(crate) fn of(reader: &Reader, progress: &check::Progress<'_>) -> Result<Self> {
        let tally = check::scan(&reader.afresh()?, 0, Some(progress))?.tally;
        if tally.altered.is_full() || tally.faults.is_full() {
            return Err(does_not_verify("it has too many faults for the rest to be checked"));
        }
        Ok(Self { altered: tally.altered.into_sorted(), others: tally.faults.into_sorted() })
    }

    /// Fails if any fault but damaged content is not one of `allowed`.
    pub(crate) fn require_among(&self, allowed: &[Finding]) -> Result<()> {
        let allowed = HashSet::<_>::from_iter(allowed.iter().map(|fault| &fault.message));
        let beyond = Vec::from_iter(self.others.iter().filter(|fault| !allowed.contains(&fault.message)).cloned());
        summary(&beyond).map_or(Ok(()), |summary| Err(does_not_verify(&summary)))
    }
}

fn copy_into(reader: &Reader, path: &Path, purpose: Purpose, progress: &check::Progress<'_>) -> Result<Reader> {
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
        let bytes;
        let content = match object_of(&leaf, row.place)? {
            None => NewContent::Nothing,
            Some(_) if to.has_content(&leaf)? => NewContent::AsBefore,
            Some(object) => {
                bytes = match unless_damaged(from.view.read(object))? {
                    Some(Checked::Whole(bytes)) => bytes,
                    _ => from.view.read_remains(object.extent)?,
                };
                NewContent::Bytes(&bytes)
            }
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

impl Reader {
    /// Gives a format 1 file the present format, by replacing it with a verified copy. Gives the faults
    /// that the file had and still has, or `None` if it has that format already.
    pub(crate) fn upgrade(&self) -> Result<Option<Vec<Finding>>> {
        if !self.store().is_format1()? {
            return Ok(None);
        }
        // The leaves are gone through three times: to verify them, to copy them, and to verify the copy.
        let report = &self.store().settings().on_upgrade;
        let pass = |number: u64| move |done, total| report.tell(number * total + done, 3 * total);
        let upgraded = self.store().replace(Replacing::OnlyFormat1, |old, draft| {
            let old = self.through(old);
            let before = Faults::of(&old, &pass(0))?;
            let after = Faults::of(&copy_into(&old, draft, Purpose::Replacement, &pass(1))?, &pass(2))?;
            // A fault of the ledger itself, such as a leaf that its signer had no right to, stays in the copy for good.
            before.require_among(&after.others).and_then(|()| after.require_among(&before.others))?;
            Ok([after.others, after.altered].concat())
        });
        let upgraded = upgraded.map_err(|error| error.with_context("cannot upgrade the archive from format 1"))?;
        if let Some(faults) = &upgraded {
            tracing::warn!(path = ?self.path(), faults = faults.len(), "upgraded the archive from format 1 to format 2");
            // Format 1 kept the locks of runs there. A folder that still has files in it is left to its owner.
            let _ = std::fs::remove_dir(files::with_suffix(self.path(), ".locks"));
        }
        Ok(upgraded)
    }
}
