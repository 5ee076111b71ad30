//! Comparing two sets of files by their paths and digests.
//!
//! Each *side* of a comparison gives its files in the byte order of their paths. The sides are merged, so a comparison
//! holds one file of each at a time. No ROM's content is read, and a folder's file is read only if its size leaves a
//! doubt.

use std::cmp::Ordering;
use std::fmt;
use std::iter::Peekable;
use std::path::{Path, PathBuf};

use super::folder::{Entry, Fingerprint, Found, OpenFile, OwnFiles, Walk};
use crate::archive::{Reader, RomInfo};
use crate::base::error::{Error, Result};
use crate::base::prefix::RomPrefix;

/// How a path differs between the first side of a [`Diff`] and the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PathChange {
    /// Only the second side has it.
    Added,
    /// Only the first side has it.
    Removed,
    /// Both have it, with different bytes.
    Changed,
}

impl fmt::Display for PathChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Changed => "changed",
        })
    }
}

/// A path at which the sides of a [`Diff`] differ. It serializes as `path` and `change`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The path from the prefix or the folder on. Between two archives, it is the ROM's [path](crate::RomId::path).
    pub path: String,
    /// How the sides differ there.
    pub change: PathChange,
}

/// Something that a [`Diff`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DiffEvent {
    /// The sides differ.
    Differs(Difference),
    /// The folder has something that [saving it](crate::Archive::save_folder) would skip, such as a link. That is no
    /// difference.
    #[non_exhaustive]
    Skipped {
        /// The path from the folder on.
        path: String,
        /// Why it is not compared.
        reason: String,
    },
}

/// An iterator over the differences between two sets of files, in path order. It comes from [`Reader::diff`],
/// [`Reader::diff_folder`] or [`Reader::diff_archive`].
///
/// A ROM counts by the digest in the signed ledger, and an erased ROM counts as absent. What cannot be read or trusted
/// is an error in its place, and the comparison goes on. The sides are the same only if it gives no difference and no
/// error.
#[must_use = "iterators are lazy"]
pub struct Diff {
    first: Peekable<Side>,
    second: Peekable<Side>,
    /// What a folder may hold without differing. `None` if neither side is a folder.
    own: Option<OwnFiles>,
}

/// An error is a failure whose path is not known.
type Side = Box<dyn Iterator<Item = Result<Item>> + Send + Sync>;

struct Item {
    path: String,
    content: Content,
}

enum Content {
    Rom(Fingerprint),
    File(PathBuf),
    /// A file whose name no ROM can have.
    Unnameable,
    Skipped(&'static str),
    /// A ROM that is not trusted, or a folder that cannot be listed. A folder's path ends in `/`.
    Unknown(Error),
}

impl Diff {
    pub(super) fn of_prefixes(reader: &Reader, first: &RomPrefix, second: &RomPrefix) -> Self {
        Self::new(roms(reader, Some(first)), roms(reader, Some(second)), None)
    }

    pub(super) fn of_folder(reader: &Reader, prefix: &RomPrefix, folder: &Path) -> Result<Self> {
        Ok(Self::new(roms(reader, Some(prefix)), files(folder, prefix)?, Some(OwnFiles::of(reader)?)))
    }

    pub(super) fn of_archives(first: &Reader, second: &Reader) -> Self {
        Self::new(roms(first, None), roms(second, None), None)
    }

    fn new(first: Side, second: Side, own: Option<OwnFiles>) -> Self {
        Self { first: first.peekable(), second: second.peekable(), own }
    }

    /// Swaps the sides, so that what was added counts as removed.
    pub fn reversed(self) -> Self {
        Self { first: self.second, second: self.first, own: self.own }
    }

    /// Takes the lowest path from the side or sides that have it. What is no file comes alone.
    fn take_lowest(&mut self) -> Result<(Option<Item>, Option<Item>)> {
        let is_skipped = |item: &Item| matches!(item.content, Content::Skipped(_));
        let order = match (self.first.peek(), self.second.peek()) {
            (Some(Err(_)), _) | (_, None) => Ordering::Less,
            (_, Some(Err(_))) | (None, _) => Ordering::Greater,
            (Some(Ok(first)), Some(Ok(second))) => match first.path.cmp(&second.path) {
                Ordering::Equal if is_skipped(first) => Ordering::Less,
                Ordering::Equal if is_skipped(second) => Ordering::Greater,
                order => order,
            },
        };
        let first = if order.is_le() { self.first.next().transpose()? } else { None };
        let second = if order.is_ge() { self.second.next().transpose()? } else { None };
        Ok((first, second))
    }

    /// What to report of an `item` that only one side has.
    fn one_sided(&mut self, Item { path, content }: Item, change: PathChange) -> Result<DiffEvent> {
        let reason = match content {
            Content::Unknown(error) => {
                // Nothing can be said of the other side's files inside a folder that cannot be listed.
                let is_inside = |item: &Result<Item>| {
                    path.ends_with('/') && item.as_ref().is_ok_and(|item| item.path.starts_with(&path))
                };
                while self.first.next_if(is_inside).or_else(|| self.second.next_if(is_inside)).is_some() {}
                return Err(error);
            }
            Content::Skipped(reason) => Some(reason),
            Content::File(location) => self.own.as_ref().and_then(|own| own_reason(own, &location)),
            Content::Rom(_) | Content::Unnameable => None,
        };
        Ok(match reason {
            Some(reason) => DiffEvent::Skipped { path, reason: reason.into() },
            None => DiffEvent::Differs(Difference { path, change }),
        })
    }

    fn next_event(&mut self) -> Result<Option<DiffEvent>> {
        loop {
            return match self.take_lowest()? {
                (None, None) => Ok(None),
                (Some(item), None) => self.one_sided(item, PathChange::Removed).map(Some),
                (None, Some(item)) => self.one_sided(item, PathChange::Added).map(Some),
                (Some(Item { path, content }), Some(second)) => match are_same(&path, content, second.content)? {
                    true => continue,
                    false => Ok(Some(DiffEvent::Differs(Difference { path, change: PathChange::Changed }))),
                },
            };
        }
    }
}

impl Iterator for Diff {
    type Item = Result<DiffEvent>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_event().transpose()
    }
}

impl fmt::Debug for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Diff").finish_non_exhaustive()
    }
}

fn are_same(path: &str, first: Content, second: Content) -> Result<bool> {
    match (first, second) {
        (Content::Unknown(error), _) | (_, Content::Unknown(error)) => Err(error),
        (Content::Rom(first), Content::Rom(second)) => Ok(first == second),
        (Content::Rom(rom), Content::File(location)) | (Content::File(location), Content::Rom(rom)) => {
            OpenFile::open(&location).and_then(|file| file.matches(rom)).map_err(|error| error.with_context(path))
        }
        _ => Ok(false),
    }
}

/// Why saving a folder would skip the file at `location`, if it would.
fn own_reason(own: &OwnFiles, location: &Path) -> Option<&'static str> {
    let file = OpenFile::open(location).ok()?;
    if own.is_archive(location, &file.metadata) {
        return Some(OwnFiles::ARCHIVE);
    }
    (OwnFiles::may_be_key(file.size()) && own.is_key(&file.read().ok()?)).then_some(OwnFiles::KEY)
}

/// The ROMs under `prefix`, or else all of them, without the erased ones.
fn roms(reader: &Reader, prefix: Option<&RomPrefix>) -> Side {
    let listing = reader.list(prefix.map_or("", RomPrefix::as_str));
    let (reader, prefix) = (reader.clone(), prefix.cloned());
    let item = move |rom: RomInfo| {
        let id = rom.id();
        // A listing shows a ROM whose signer is not trusted. `info` refuses it as loading would.
        let refusal = if rom.is_trusted() { None } else { reader.info(id).err() };
        let content = match refusal {
            Some(error) => Content::Unknown(error.with_context(id)),
            None => Content::Rom(Fingerprint::of(&rom)),
        };
        Item { path: prefix.as_ref().and_then(|prefix| prefix.file_path(id)).unwrap_or_else(|| id.path()), content }
    };
    Box::new(listing.filter(|rom| !rom.as_ref().is_ok_and(RomInfo::is_erased)).map(move |rom| rom.map(&item)))
}

fn files(folder: &Path, prefix: &RomPrefix) -> Result<Side> {
    let item = |Entry { path, location, found }| match found {
        Found::File(_) => Item { path, content: Content::File(location) },
        Found::BadName(_) => Item { path, content: Content::Unnameable },
        Found::Omitted(omission) => Item { path, content: Content::Skipped(omission.reason()) },
        Found::Unreadable(error) => Item { content: Content::Unknown(error.with_context(&path)), path: path + "/" },
    };
    Ok(Box::new(Walk::new(folder, prefix)?.map(item).map(Ok)))
}
