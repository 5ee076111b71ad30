//! Files and standard input, read up to a limit.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use romdb::{Error, ErrorKind, Result};

use crate::output;

/// Bytes that the user gave, and what messages call them.
pub struct Input {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Input {
    /// Reads a file, or standard input for `-`. One that is past `limit` is refused without being read to its end.
    pub fn read(path: impl AsRef<Path>, limit: usize) -> Result<Self> {
        let path = path.as_ref();
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
        let most = limit as u64 + 1;
        let mut bytes = Vec::new();
        let size = if is_stdin {
            io::stdin().lock().take(most).read_to_end(&mut bytes)
        } else {
            File::open(path).and_then(|file| match file.metadata()?.len().min(most) as usize {
                size if size > limit => Ok(size),
                size => {
                    bytes.reserve_exact(size);
                    file.take(most).read_to_end(&mut bytes)
                }
            })
        };
        if size.map_err(|error| Error::io(format!("cannot read {name}"), error))? > limit {
            let limit = output::size(limit as u64);
            return Err(Error::new(ErrorKind::Limit, format!("{name} is larger than the limit of {limit}")));
        }
        Ok(Self { name, bytes })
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
        match encoding_rs::UTF_8.decode(&self.bytes) {
            (text, _, false) => Ok(text),
            (_, encoding, true) => {
                let message = format!("{} is not valid {}", self.name, encoding.name());
                Err(Error::new(ErrorKind::Invalid, message).with_help("save it as UTF-8"))
            }
        }
    }
}
