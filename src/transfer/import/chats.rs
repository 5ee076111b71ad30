//! Walking a source of chats, which is a file, a stream, a zip or a folder, and feeding its conversations.
//!
//! Every file of the source is read, or else is reported by name as skipped or failed.

use std::cell::Cell;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::ImportOptions;
use super::chat::{self, NoRelatedFiles, RelatedFiles, unknown_format};
use super::conversations::{Converter, Place};
use super::files::finder::Finder;
use super::files::folders::Folder;
use super::files::selection::{self, PART_OF_AN_EXPORT, Selection};
use super::files::zips::{self, Zip};
use super::files::{Files, Seekable, magic, zstd};
use super::pipeline::{Feed, cannot_read};
use super::stop::{ReadError, Stopped};
use crate::archive::Reader;
use crate::base::error::{Error, ErrorCause, Result};

/// How deep zips may be nested inside the source. There must be a limit, because a zip can hold itself.
const INNER_ZIPS: usize = 2;

pub(super) struct ChatReader<'a, 'f> {
    converter: Converter<'a>,
    feed: &'a mut Feed<'f>,
    /// The bytes of all the files that were read before the current one.
    done: u64,
    /// Whether any file so far was in a known format, or had the name of an export's conversations.
    recognised: bool,
    /// Files that are not read, each with the reason. They are reported at the end, unless the whole source is refused.
    passed_over: Vec<(String, &'static str)>,
}

/// One file that may hold conversations.
struct Input<'a> {
    /// Its name in reports.
    item: &'a str,
    /// The file, or the export, after which a conversation with no id is named.
    named_after: &'a Path,
    /// Its size in the source, before any Zstandard compression is undone. A stream has none.
    size: Option<u64>,
    related: &'a dyn RelatedFiles,
    /// Whether the file counts as a chat export even if it is an empty list.
    is_export_if_empty: bool,
}

/// A folder or a zip, with its place in the source.
struct Container<'a> {
    files: &'a dyn Files,
    path: &'a Path,
    is_folder: bool,
    /// How many containers it is inside of. The source itself has depth 0.
    depth: usize,
}

impl<'a, 'f> ChatReader<'a, 'f> {
    /// `archive` is the import's destination, or `None` if that does not exist yet.
    pub(super) fn new(options: &'a ImportOptions, archive: Option<&'a Reader>, feed: &'a mut Feed<'f>) -> Result<Self> {
        let converter = Converter::new(options, archive)?;
        Ok(Self { converter, feed, done: 0, recognised: false, passed_over: Vec::new() })
    }

    pub(super) fn read_path(mut self, path: &Path) -> Result<(), ReadError> {
        if path.is_dir() {
            let folder = Folder::list(path, self.feed)?;
            self.read_container(&Container { files: &folder, path, is_folder: true, depth: 0 })?;
            return self.finish(path, "the folder holds no `rom/` and no chat export");
        }
        let file = File::open(path).map_err(|error| cannot_read(path, error))?;
        // A pipe or a device can be read only once.
        if !path.is_file() {
            return self.read_stream(path, file);
        }
        // Claude Code keeps the subagents of `SESSION.jsonl` in a folder beside it.
        let subagents = path.with_extension("").join("subagents");
        if subagents.is_dir() {
            let reason = "it holds this session's subagents; import it too, or the folder that holds both";
            self.passed_over.push((subagents.display().to_string(), reason));
        }
        self.read_seekable(path, file, &Finder::new(None, Some(path)).related_to(path))
    }

    pub(super) fn read_stream(mut self, name: &Path, mut stream: impl Read) -> Result<(), ReadError> {
        let magic = magic(&mut stream).map_err(|error| cannot_read(name, error))?;
        let mut whole = magic.chain(stream);
        // A zip has its index at the end, and a compressed file has its checksum there. Neither can be read as it
        // comes.
        if zips::is_zip(&magic) || zstd::is_compressed(&magic) {
            let copy = zips::temporary_copy(&mut whole)
                .map_err(|error| Error::io("cannot copy it to a temporary file", error));
            return self.read_seekable(
                name,
                copy.map_err(|error| error.with_context(name.display()))?,
                &NoRelatedFiles,
            );
        }
        let input = Input {
            item: &name.display().to_string(),
            named_after: name,
            size: None,
            related: &NoRelatedFiles,
            is_export_if_empty: true,
        };
        self.read_only_file(&input, &mut whole)?;
        self.finish(name, "it is empty")
    }

    pub(super) fn read_seekable(
        mut self,
        path: &Path,
        mut file: impl Seekable,
        related: &dyn RelatedFiles,
    ) -> Result<(), ReadError> {
        let mut inspect = || {
            let size = file.seek(io::SeekFrom::End(0))?;
            let magic = file.rewind().and_then(|()| magic(&mut file))?;
            file.rewind().map(|()| (size, magic))
        };
        let (size, magic) = inspect().map_err(|error| cannot_read(path, error))?;
        let item = path.display().to_string();
        if zips::is_zip(&magic) {
            let zip = Zip::new(item.clone(), file).map_err(|error| error.with_context(&item))?;
            self.read_container(&Container { files: &zip, path, is_folder: false, depth: 0 })?;
            return self.finish(path, "the zip has no conversations.json and no other chat");
        }
        self.feed.total = Some(size);
        let mut content = zstd::unpacked(file).map_err(|error| error.with_context(&item))?;
        self.read_only_file(
            &Input { item: &item, named_after: path, size: Some(size), related, is_export_if_empty: true },
            &mut content,
        )?;
        self.finish(path, "it is empty")
    }

    /// Reads a container's exports, then its other candidate files, and then the zips inside it.
    fn read_container(&mut self, container: &Container<'_>) -> Result<(), ReadError> {
        let (files, entries) = (container.files, container.files.entries());
        let Selection { exports, candidates, zips, passed_over } = Selection::of(entries);
        if container.depth == 0 && zips.is_empty() {
            let mut sizes = exports.iter().chain(&candidates).map(|&index| entries[index].size);
            self.feed.total = sizes.try_fold(0, u64::checked_add);
        }
        let is_only_file = container.depth == 0 && exports.len() == 1 && candidates.is_empty() && zips.is_empty();
        for index in exports {
            let (item, size) = (files.item(index), Some(entries[index].size));
            let input = Input {
                item: &item,
                named_after: container.path,
                size,
                related: &NoRelatedFiles,
                is_export_if_empty: true,
            };
            let mut outcome = Ok(());
            let opened = files.stream(index, &mut |file| {
                outcome = if is_only_file { self.read_only_file(&input, file) } else { self.read_file(&input, file) };
            });
            outcome?;
            if let Err(error) = opened {
                self.feed.fail(&item, error)?;
            }
            self.recognised = true;
        }
        let finder = Finder::new(Some((files, &candidates)), container.is_folder.then_some(container.path));
        for &index in &candidates {
            let (item, entry) = (files.item(index), &entries[index]);
            let related = &finder.related_to(&entry.path);
            // The zip of an export that lacks its conversations still has other lists, which may be empty.
            let is_export_if_empty = container.is_folder;
            let input =
                Input { item: &item, named_after: &entry.path, size: Some(entry.size), related, is_export_if_empty };
            match files.open(index).and_then(zstd::unpacked) {
                Ok(mut file) => self.read_candidate(&input, &mut file)?,
                Err(error) => self.feed.fail(&item, error)?,
            }
        }
        self.read_inner_zips(container, &zips)?;
        self.passed_over.extend(passed_over.into_iter().map(|(index, reason)| (files.item(index), reason)));
        Ok(())
    }

    /// Reads the zips inside a container.
    ///
    /// A large export comes as several zips in one folder, and those with no conversations hold its attachments. So a
    /// zip with no export in it is skipped if a zip beside it has one.
    fn read_inner_zips(&mut self, outer: &Container<'_>, indexes: &[usize]) -> Result<(), ReadError> {
        let path = |index: usize| &outer.files.entries()[index].path;
        let (mut export_folders, mut others) = (HashSet::new(), Vec::new());
        for &index in indexes {
            let Some(zip) = self.open_inner_zip(outer, index)? else { continue };
            if Selection::of(zip.entries()).exports.is_empty() {
                others.push(index);
            } else {
                export_folders.insert(path(index).parent());
                self.read_container(&outer.inner(&zip, path(index)))?;
            }
        }
        for index in others {
            if export_folders.contains(&path(index).parent()) {
                self.passed_over.push((outer.files.item(index), PART_OF_AN_EXPORT));
            } else if let Some(zip) = self.open_inner_zip(outer, index)? {
                self.read_container(&outer.inner(&zip, path(index)))?;
            }
        }
        Ok(())
    }

    /// Opens a zip inside `outer`. A zip that cannot be opened is reported as failed, and gives `None`.
    fn open_inner_zip(
        &mut self,
        outer: &Container<'_>,
        index: usize,
    ) -> Result<Option<Zip<Box<dyn Seekable>>>, Stopped> {
        let item = outer.files.item(index);
        let opened = if outer.depth < INNER_ZIPS {
            outer.files.open(index).and_then(|file| Zip::new(item.clone(), file))
        } else {
            Err(Error::limit(format!("zips are read only {INNER_ZIPS} deep inside the source"))
                .with_help("unzip it, and import it on its own"))
        };
        match opened {
            Ok(zip) => Ok(Some(zip)),
            Err(error) => self.feed.fail(item, error).map(|()| None),
        }
    }

    /// Reads the only file of an import. If none of the file can be read, the whole import fails.
    fn read_only_file(&mut self, input: &Input<'_>, file: &mut dyn Read) -> Result<(), ReadError> {
        match self.convert(input, file) {
            Err(ReadError::Fault(error)) if self.recognised => Ok(self.feed.fail(input.item, error)?),
            Err(ReadError::Fault(error)) => Err(error.with_context(input.item).into()),
            outcome => outcome,
        }
    }

    /// Reads a file that its name shows to be an export. A fault in it fails only that file.
    fn read_file(&mut self, input: &Input<'_>, file: &mut dyn Read) -> Result<(), ReadError> {
        match self.convert(input, file) {
            Err(ReadError::Fault(error)) => Ok(self.feed.fail(input.item, error)?),
            outcome => outcome,
        }
    }

    /// Reads a file that may or may not be a chat. A file in an unknown format is skipped, since any folder may hold
    /// such files. A broken file fails, since it may have been a conversation.
    fn read_candidate(&mut self, input: &Input<'_>, file: &mut dyn Read) -> Result<(), ReadError> {
        match self.convert(input, file) {
            Err(ReadError::Fault(error)) if error.has_cause(&ErrorCause::UnknownFormat) => {
                self.passed_over.push((input.item.to_owned(), "it is not a chat export"));
                Ok(())
            }
            Err(ReadError::Fault(error)) => Ok(self.feed.fail(input.item, error)?),
            outcome => outcome,
        }
    }

    /// Feeds the conversations of one file. Those that come before a fault are kept.
    fn convert(&mut self, input: &Input<'_>, file: &mut dyn Read) -> Result<(), ReadError> {
        let (item, stem) = (input.item, selection::stem(input.named_after));
        let (position, mut is_empty, before) = (Cell::new(0), true, self.done);
        let done = || before.saturating_add(position.get().min(input.size.unwrap_or(u64::MAX)));
        let outcome = chat::read(Counted { file, position: &position }, input.related, &mut |found| {
            (self.recognised, is_empty, self.feed.done) = (true, false, done());
            self.converter.take(found, Place { item, stem: &stem, related: input.related }, self.feed)
        });
        (self.done, self.feed.done) = (done(), done());
        outcome?;
        if is_empty {
            self.recognised |= input.is_export_if_empty;
            self.feed.skip(item, "it holds no conversation")?;
        }
        Ok(())
    }

    /// Reports the files that were skipped. If `source` held no chat at all, refuses it instead, with `cause` as the
    /// reason.
    fn finish(self, source: &Path, cause: &str) -> Result<(), ReadError> {
        if !self.recognised {
            return Err(unknown_format(cause).with_context(source.display()).into());
        }
        for (item, reason) in self.passed_over {
            self.feed.skip(item, reason)?;
        }
        Ok(self.converter.finish(self.feed)?)
    }
}

impl Container<'_> {
    fn inner<'a>(&self, zip: &'a dyn Files, path: &'a Path) -> Container<'a> {
        Container { files: zip, path, is_folder: false, depth: self.depth + 1 }
    }
}

/// A reader that counts the bytes read, for progress reports.
struct Counted<'a> {
    file: &'a mut dyn Read,
    position: &'a Cell<u64>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer).inspect(|&read| self.position.update(|position| position + read as u64))
    }
}
