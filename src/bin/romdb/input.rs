//! Files and standard input, read up to a limit.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use romdb::{Error, ErrorKind, Result};

use crate::output;

/// Bytes that the user gave, and the name under which messages refer to them.
pub struct Input {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Input {
    /// Reads a file, or standard input for `-`. An input larger than `limit` is refused without being read to its end.
    pub fn read(path: impl AsRef<Path>, limit: usize) -> Result<Self> {
        let path = path.as_ref();
        if path == Path::new("-") {
            return Self::from_stream("standard input".to_owned(), io::stdin().lock(), 0, limit);
        }
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| cannot_read(&name, error))?;
        Self::from_file(name, file, limit)
    }

    /// As [`read`](Self::read), for a file that is already open.
    pub fn from_file(name: String, file: File, limit: usize) -> Result<Self> {
        let size = file.metadata().map_err(|error| cannot_read(&name, error))?.len();
        Self::from_stream(name, file, size, limit)
    }

    fn from_stream(name: String, stream: impl Read, expected_size: u64, limit: usize) -> Result<Self> {
        if expected_size <= limit as u64 {
            let mut bytes = Vec::with_capacity(expected_size as usize);
            stream.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|error| cannot_read(&name, error))?;
            if bytes.len() <= limit {
                return Ok(Self { name, bytes });
            }
        }
        let limit = output::size(limit as u64);
        Err(Error::new(ErrorKind::Limit, format!("{name} is larger than the limit of {limit}")))
    }

    /// The value of `option` itself, or the file that it names as `@FILE` (`@-` is standard input).
    pub fn inline_or_file(option: &str, value: &str, limit: usize) -> Result<Self> {
        match value.strip_prefix('@') {
            Some(path) => Self::read(path, limit),
            None => Ok(Self { name: option.to_owned(), bytes: value.into() }),
        }
    }

    /// Decodes UTF-8, or UTF-16 that has a byte order mark, and drops the mark.
    pub fn text(&self) -> Result<Cow<'_, str>> {
        romdb::decode_text(&self.name, &self.bytes)
    }
}

pub fn cannot_read(name: &str, error: io::Error) -> Error {
    Error::io(format!("cannot read {name}"), error)
}

/// Opens a file, or standard input for `-`, and gives its name for messages. Standard input may be a file too.
pub fn open(path: &Path) -> Result<(String, File)> {
    let (name, file) = match path == Path::new("-") {
        true => ("standard input".to_owned(), standard_input()),
        false => (path.display().to_string(), File::open(path)),
    };
    let file = file.map_err(|error| cannot_read(&name, error))?;
    Ok((name, file))
}

#[cfg(unix)]
fn standard_input() -> io::Result<File> {
    std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned().map(File::from)
}

#[cfg(windows)]
fn standard_input() -> io::Result<File> {
    std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned().map(File::from)
}
