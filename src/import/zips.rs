//! Reading a zip's members, and naming the cause where one cannot be read.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use zip::ZipArchive;
use zip::read::ZipFile;
use zip::result::ZipError;

use crate::error::{Error, Result};

/// How an entry of the central directory begins, and its size up to the name (APPNOTE.TXT 4.3.12).
const ENTRY_MAGIC: &[u8] = b"PK\x01\x02";
const ENTRY_BYTES: usize = 46;
/// Where in an entry the lengths of its name, extra fields and comment are, which follow it in this order.
const LENGTHS_AT: [usize; 3] = [28, 30, 32];

/// A zip, with the names of its members.
pub(super) struct Zip<R> {
    archive: ZipArchive<BufReader<R>>,
    /// The members that can be opened, by index, and then those that a later one of the same name hides.
    pub(super) names: Vec<String>,
}

impl<R: Read + Seek> Zip<R> {
    pub(super) fn new(file: R) -> Result<Self> {
        let mut archive = ZipArchive::new(BufReader::new(file)).map_err(unreadable)?;
        let mut names: Vec<String> =
            archive.file_names_raw().map(|name| String::from_utf8_lossy(name).into()).collect();
        if archive.has_duplicate_names() {
            let shown =
                (0..archive.len()).map(|index| archive.by_index_data(index).map(|it| it.central_header_start()));
            let mut shown = shown.collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
            shown.sort_unstable();
            let (start, mut file) = (archive.central_directory_start(), archive.into_inner());
            names.extend(hidden_names(&mut file, start, &shown).map_err(unreadable)?);
            archive = ZipArchive::new(file).map_err(unreadable)?;
        }
        Ok(Self { archive, names })
    }

    /// The size of a member's content, if it can be opened.
    pub(super) fn size(&self, index: usize) -> Option<u64> {
        Some(self.archive.by_index_data(index).ok()?.size())
    }

    /// Opens a member whose checksum holds. That comes after the last byte, and what is saved stays for good.
    pub(super) fn open_intact(&mut self, index: usize) -> Result<ZipFile<'_, BufReader<R>>> {
        if index >= self.archive.len() {
            return Err(Error::invalid("the zip has a later member of the same name, and only that one is read")
                .with_help("unzip it with a program that can keep both, and import this one on its own"));
        }
        let member = self.archive.by_index_data(index).map_err(unreadable)?;
        let method = member.compression();
        if member.encrypted() {
            return Err(unsupported("it is encrypted"));
        }
        if !zip::SUPPORTED_COMPRESSION_METHODS.contains(&method) {
            return Err(unsupported(format!("it is compressed with {method}, not Deflate or Deflate64")));
        }
        io::copy(&mut self.archive.by_index(index).map_err(unreadable)?, &mut io::sink()).map_err(unreadable)?;
        self.archive.by_index(index).map_err(unreadable)
    }
}

/// The names of the directory's entries that are not at the `shown` offsets, which ascend.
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
        // A seek to a damaged offset is the one refusal of the system's that is the zip's fault.
        ZipError::Io(error) if error.raw_os_error().is_some() && error.kind() != io::ErrorKind::InvalidInput => {
            Error::io("cannot read the zip", error)
        }
        error => Error::invalid("the zip cannot be read").with_source(error).with_help("download the export again"),
    }
}

fn unsupported(cause: impl Into<String>) -> Error {
    Error::invalid(cause).with_help("unzip it with another program, and import the folder")
}
