//! Reading a zip's members, and naming the cause where one cannot be read.

use std::cell::RefCell;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use tempfile::SpooledTempFile;
use zip::ZipArchive;
use zip::result::ZipError;

use super::folders::NOT_A_FILE;
use super::junk::{self, is_junk};
use super::{Entry, Files, Seekable};
use crate::base::error::{Error, Result};

/// How an entry of the central directory begins, and its size up to the name (APPNOTE.TXT 4.3.12).
const ENTRY_MAGIC: &[u8] = b"PK\x01\x02";
const ENTRY_BYTES: usize = 46;
/// The offsets in an entry of three 16-bit lengths: those of its name, its extra fields and its comment. These three
/// follow the fixed part of the entry, in this order.
const LENGTHS_AT: [usize; 3] = [28, 30, 32];

/// A temporary copy stays in memory up to this size.
const COPY_IN_MEMORY: usize = 1 << 20;

pub(crate) fn is_zip(magic: &[u8]) -> bool {
    magic.starts_with(b"PK")
}

/// A copy of `content` that can be read more than once. Its temporary file has no name, and disappears when the copy is
/// dropped.
pub(crate) fn temporary_copy(content: &mut dyn Read) -> io::Result<SpooledTempFile> {
    let mut copy = SpooledTempFile::new(COPY_IN_MEMORY);
    io::copy(content, &mut copy)?;
    copy.rewind().map(|()| copy)
}

pub(crate) struct Zip<R> {
    /// The zip's name in reports.
    item: String,
    archive: RefCell<ZipArchive<BufReader<R>>>,
    entries: Vec<Entry>,
    /// The index in `archive` of each of `entries`. `entries` may be longer: its last ones are then members that cannot
    /// be read, because a later member has the same name.
    members: Vec<usize>,
}

impl<R: Read + Seek> Zip<R> {
    pub(crate) fn new(item: String, file: R) -> Result<Self> {
        let mut archive = ZipArchive::new(BufReader::new(file)).map_err(unreadable)?;
        let (mut entries, mut members, mut headers) = (Vec::new(), Vec::new(), Vec::new());
        for (index, name) in archive.file_names_raw().enumerate() {
            let member = archive.by_index_data(index).map_err(unreadable)?;
            headers.push(member.central_header_start());
            if let Some(entry) = entry(&String::from_utf8_lossy(name), member.size(), member.is_symlink()) {
                entries.push(entry);
                members.push(index);
            }
        }
        if archive.has_duplicate_names() {
            headers.sort_unstable();
            let (start, mut file) = (archive.central_directory_start(), archive.into_inner());
            let hidden = hidden_names(&mut file, start, &headers).map_err(unreadable)?;
            entries.extend(hidden.iter().filter_map(|name| entry(name, 0, false)));
            archive = ZipArchive::new(file).map_err(unreadable)?;
        }
        Ok(Self { item, archive: RefCell::new(archive), entries, members })
    }

    /// Gives `read` a member's content. Its checksum is compared when `read` reaches the end.
    fn read<T>(&self, index: usize, read: impl FnOnce(&mut dyn Read) -> io::Result<T>) -> Result<T> {
        let Some(&index) = self.members.get(index) else {
            return Err(Error::invalid("the zip has a later member of the same name, and only that one is read")
                .with_help("unzip it with a program that can keep both, and import this one on its own"));
        };
        let mut archive = self.archive.borrow_mut();
        let member = archive.by_index_data(index).map_err(unreadable)?;
        let method = member.compression();
        if member.encrypted() {
            return Err(unsupported("it is encrypted"));
        }
        if !zip::SUPPORTED_COMPRESSION_METHODS.contains(&method) {
            return Err(unsupported(format!("it is compressed with {method}, not Deflate or Deflate64")));
        }
        read(&mut archive.by_index(index).map_err(unreadable)?).map_err(unreadable)
    }
}

/// No content of a member is given out before its checksum is verified, because a saved ROM is permanent.
impl<R: Read + Seek> Files for Zip<R> {
    fn entries(&self) -> &[Entry] {
        &self.entries
    }

    fn item(&self, index: usize) -> String {
        format!("{}: {}", self.item, self.entries[index].path.display())
    }

    fn open(&self, index: usize) -> Result<Box<dyn Seekable>> {
        Ok(Box::new(self.read(index, temporary_copy)?))
    }

    fn stream(&self, index: usize, read: &mut dyn FnMut(&mut dyn Read)) -> Result<()> {
        self.read(index, |member| io::copy(member, &mut io::sink()))?;
        self.read(index, |member| {
            read(member);
            Ok(())
        })
    }
}

/// The entry for a member, or `None` if the member is a folder.
fn entry(name: &str, size: u64, is_link: bool) -> Option<Entry> {
    let path = PathBuf::from(name.replace('\\', "/"));
    let skip_reason = if path.iter().any(is_junk) { Some(junk::REASON) } else { is_link.then_some(NOT_A_FILE) };
    (!name.ends_with(['/', '\\'])).then_some(Entry { path, size, skip_reason })
}

/// The names of the members that `ZipArchive` hides. `start` is the offset of the central directory, and `shown` has
/// the offsets of the entries that `ZipArchive` does list, in ascending order.
///
/// `ZipArchive` keeps only the last entry of each name, and does not say which names it had twice.
fn hidden_names(file: &mut BufReader<impl Read + Seek>, start: u64, shown: &[u64]) -> io::Result<Vec<String>> {
    let (mut names, mut at) = (Vec::new(), file.seek(SeekFrom::Start(start))?);
    while shown.last().is_some_and(|&last| at < last) {
        let mut entry = [0; ENTRY_BYTES];
        file.read_exact(&mut entry)?;
        if !entry.starts_with(ENTRY_MAGIC) {
            return Err(io::Error::other("its directory is damaged"));
        }
        let lengths = LENGTHS_AT.map(|at| usize::from(u16::from_le_bytes([entry[at], entry[at + 1]])));
        let mut rest = vec![0; lengths.iter().sum()];
        file.read_exact(&mut rest)?;
        if shown.binary_search(&at).is_err() {
            names.push(String::from_utf8_lossy(&rest[..lengths[0]]).into());
        }
        at += (ENTRY_BYTES + rest.len()) as u64;
    }
    Ok(names)
}

fn unreadable(error: impl Into<ZipError>) -> Error {
    match error.into() {
        ZipError::UnsupportedArchive(cause) => unsupported(format!("the zip cannot be read: {cause}")),
        // An error from the operating system is not the zip's fault, except for `InvalidInput`. That comes from seeking
        // to a damaged offset.
        ZipError::Io(error) if error.raw_os_error().is_some() && error.kind() != io::ErrorKind::InvalidInput => {
            Error::io("cannot read the zip", error)
        }
        error => Error::invalid("the zip cannot be read").with_source(error).with_help("download the export again"),
    }
}

fn unsupported(cause: impl Into<String>) -> Error {
    Error::invalid(cause).with_help("unzip it with another program, and import the folder")
}
