//! Finding the conversations of a chat export in files, zips and folders, and turning them into histories.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use super::chat::{self, Conversation, Format, Found, UNKNOWN_FORMAT, unknown_format};
use super::pipeline::{Feed, Work, cannot_read};
use super::zips::Zip;
use super::{Dropped, ImportEvent, ImportOptions};
use crate::error::{Error, Result};
use crate::time::Timestamp;

const ZIP_MAGIC: &[u8] = b"PK";
/// Of a folder that is not an unzipped export, the files worth a look.
const EXTENSIONS: [&str; 4] = ["json", "jsonl", "md", "rom"];

pub(super) struct Chats<'a, 'f> {
    options: &'a ImportOptions,
    feed: &'a mut Feed<'f>,
    /// Bytes of the files read to their end.
    done: u64,
    /// Whether any file so far was in a known format.
    recognised: bool,
    /// Conversations that took the Unix epoch for want of a timestamp.
    undated: u64,
}

impl<'a, 'f> Chats<'a, 'f> {
    pub(super) fn new(options: &'a ImportOptions, feed: &'a mut Feed<'f>) -> Self {
        Self { options, feed, done: 0, recognised: false, undated: 0 }
    }

    pub(super) fn read_path(self, path: &Path) -> Result<()> {
        if path.is_dir() {
            return self.read_folder(path);
        }
        let file = File::open(path).map_err(|error| cannot_read(path, error))?;
        if path.is_file() { self.read_seekable(path, file) } else { self.read_stream(path, file) }
    }

    pub(super) fn read_stream(mut self, name: &Path, mut stream: impl Read) -> Result<()> {
        let magic = magic(&mut stream).map_err(|error| cannot_read(name, error))?;
        let mut whole = magic.chain(stream);
        if magic != ZIP_MAGIC {
            self.read_file(&name.display().to_string(), name, &mut whole, false)?;
            return self.finish(0);
        }
        // A zip has its index at the end.
        let copy = tempfile::tempfile().and_then(|mut copy| io::copy(&mut whole, &mut copy).map(|_| copy));
        self.read_seekable(name, copy.map_err(|error| Error::io("cannot copy the zip to a temporary file", error))?)
    }

    pub(super) fn read_seekable(mut self, name: &Path, mut file: impl Read + Seek) -> Result<()> {
        let mut inspect = || {
            let size = file.seek(io::SeekFrom::End(0))?;
            let magic = file.rewind().and_then(|()| magic(&mut file))?;
            file.rewind().map(|()| (size, magic))
        };
        let (size, magic) = inspect().map_err(|error| cannot_read(name, error))?;
        if magic == ZIP_MAGIC {
            return self.read_zip(name, file);
        }
        self.feed.total = Some(size);
        self.read_file(&name.display().to_string(), name, &mut file, false)?;
        self.finish(0)
    }

    fn read_zip(mut self, path: &Path, file: impl Read + Seek) -> Result<()> {
        let in_zip = |error: Error| error.with_context(path.display());
        let mut zip = Zip::new(file).map_err(in_zip)?;
        let names = std::mem::take(&mut zip.names);
        let members = export_files(names.iter().map(|name| name.rsplit(['/', '\\']).next().unwrap_or(name)));
        if members.is_empty() {
            return Err(in_zip(unknown_format("the zip has no conversations.json")));
        }
        self.feed.total = members.iter().try_fold(0_u64, |sum, &at| sum.checked_add(zip.size(at)?));
        for &index in &members {
            let item = format!("{}: {}", path.display(), names[index]);
            match zip.open_intact(index) {
                Ok(mut member) => self.read_file(&item, path, &mut member, members.len() > 1)?,
                Err(error) => self.feed.fail(item, error)?,
            }
        }
        self.finish(names.iter().filter(|name| !name.ends_with(['/', '\\'])).count() - members.len())
    }

    fn read_folder(mut self, folder: &Path) -> Result<()> {
        let mut files = Vec::new();
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) => files.push(entry),
                Err(error) => self.feed.fail_walk(folder, error)?,
            }
        }
        let found = files.len();
        // A link could lead to anything, and what is saved stays for good.
        let files: Vec<PathBuf> =
            files.into_iter().filter(|it| it.file_type().is_file()).map(|it| it.into_path()).collect();
        let export = export_files(files.iter().map(|file| file.file_name().and_then(|it| it.to_str()).unwrap_or("")));
        let chosen: Vec<_> = if export.is_empty() {
            files
                .iter()
                .filter(|file| {
                    file.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it.eq_ignore_ascii_case(known)))
                })
                .collect()
        } else {
            export.iter().map(|&index| &files[index]).collect()
        };
        self.feed.total = chosen.iter().map(|file| Some(file.metadata().ok()?.len())).sum();
        for path in &chosen {
            let item = path.display().to_string();
            match File::open(path) {
                Ok(mut file) if export.is_empty() => match self.convert(&item, path, &mut file)? {
                    // A well-formed file of another kind may lie in any folder; a broken one may be a conversation.
                    Some(error) if error.code() == UNKNOWN_FORMAT && !chat::is_broken_json(&error) => {
                        self.feed.skip(item, "it is not a chat export")?;
                    }
                    Some(error) => self.feed.fail(item, error)?,
                    None => {}
                },
                Ok(mut file) => self.read_file(&item, folder, &mut file, chosen.len() > 1)?,
                Err(error) => self.feed.fail(item, Error::io("cannot read it", error))?,
            }
        }
        if export.is_empty() && !self.recognised {
            return Err(unknown_format("the folder holds no `rom/` and no chat export").with_context(folder.display()));
        }
        self.finish(found - chosen.len())
    }

    /// Reads a file that must be an export. If it is the only one and none of it can be read, so fails the import.
    fn read_file(&mut self, item: &str, named_after: &Path, file: &mut dyn Read, has_siblings: bool) -> Result<()> {
        match self.convert(item, named_after, file)? {
            Some(error) if self.recognised || has_siblings => self.feed.fail(item, error),
            Some(error) => Err(error.with_context(item)),
            None => Ok(()),
        }
    }

    /// Feeds a file's conversations, and gives the fault that ended the file early, if any did.
    fn convert(&mut self, item: &str, named_after: &Path, file: &mut dyn Read) -> Result<Option<Error>> {
        let stem = named_after.file_stem().map_or("chat".into(), |stem| stem.to_string_lossy());
        let (position, mut is_empty) = (Cell::new(self.done), true);
        let outcome = chat::read(Counted { file, position: &position }, &chat::Alone, &mut |found| {
            (self.recognised, is_empty, self.feed.done) = (true, false, position.get());
            match found {
                Found::Conversation { label, format, read } => {
                    let item = label.map_or_else(|| item.to_owned(), |label| format!("{item}: {label}"));
                    self.conversation(item, &stem, format, read)
                }
                Found::Damaged { part, error } => self.feed.fail(format!("{item}: {part}"), error),
                Found::NotShown { keys } => {
                    self.feed.push(Work::Event(ImportEvent::Note(format!("{item}: not shown: {}", keys.join(", ")))))
                }
                Found::Superseded { by } => self.feed.skip(item, format!("it goes on in {}", by.display())),
                Found::InterruptedLine(line) => self.feed.push(Work::Event(ImportEvent::Note(format!(
                    "{item}: line {line}, the last, was cut off in mid-write and is left out"
                )))),
            }
        });
        (self.done, self.feed.done) = (position.get(), position.get());
        match outcome {
            Ok(()) if is_empty => {
                self.recognised = true;
                self.feed.skip(item, "it holds no conversation").map(|()| None)
            }
            Err(error) if self.feed.is_closed() => Err(error),
            outcome => Ok(outcome.err()),
        }
    }

    fn conversation(&mut self, item: String, stem: &str, format: Format, read: Result<Conversation>) -> Result<()> {
        let conversation = match read {
            Ok(conversation) if conversation.is_empty() => return self.feed.skip(item, "it has no visible message"),
            Ok(conversation) => conversation,
            Err(error) => return self.feed.fail(item, error),
        };
        let ImportOptions { namespace, default_time, .. } = self.options;
        self.undated += u64::from(default_time.is_none() && conversation.lacks_time());
        let dropped = Dropped {
            branches: conversation.other_branches,
            files: conversation.files(),
            not_shown: conversation.not_shown(),
        };
        match conversation.into_history(format, namespace, stem, default_time.unwrap_or(Timestamp::UNIX_EPOCH)) {
            Ok((history, plain)) => self.feed.push(Work::Chat { item, history: Box::new(history), plain, dropped }),
            Err(error) => self.feed.fail(item, error),
        }
    }

    fn finish(self, other_files: usize) -> Result<()> {
        let notes = [
            (
                self.undated,
                "conversation has",
                "conversations have",
                "messages with no timestamp, which got the Unix epoch, 1970-01-01T00:00:00Z",
            ),
            (other_files as u64, "other file in the export is", "other files in the export are", "not imported"),
        ];
        for (count, one, several, rest) in notes.into_iter().filter(|(count, ..)| *count > 0) {
            let note = format!("{count} {} {rest}", if count == 1 { one } else { several });
            self.feed.push(Work::Event(ImportEvent::Note(note)))?;
        }
        Ok(())
    }
}

fn magic(file: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    file.take(ZIP_MAGIC.len() as u64).read_to_end(&mut magic).map(|_| magic)
}

/// Where among `file_names` an export's conversations are: `conversations.json`, else its numbered parts in order.
fn export_files<'n>(file_names: impl Iterator<Item = &'n str>) -> Vec<usize> {
    let (mut whole, mut parts) = (Vec::new(), Vec::new());
    for (index, name) in file_names.enumerate() {
        let digits = name.strip_prefix("conversations-").and_then(|rest| rest.strip_suffix(".json"));
        if name == "conversations.json" {
            whole.push(index);
        } else if let Some(digits) = digits.filter(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_digit()))
        {
            let number = digits.trim_start_matches('0');
            parts.push((number.len(), number, index));
        }
    }
    parts.sort_unstable();
    if whole.is_empty() { parts.into_iter().map(|(.., index)| index).collect() } else { whole }
}

struct Counted<'a> {
    file: &'a mut dyn Read,
    position: &'a Cell<u64>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer).inspect(|&read| self.position.update(|position| position + read as u64))
    }
}
