//! Cutting an input into groups of whole lines, without waiting for more than one line.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use romdb::{Error, ErrorKind, Result, limits};

use crate::input::{self, cannot_read};
use crate::output::size;

/// The most that is read at once. A group has no more than this, apart from its first line.
const READ_BYTES: usize = 4 << 20;
/// Each event costs memory however short it is, and other writers wait while a group is committed.
const GROUP_LINES: usize = 4096;

/// The lines of an input, with their line ends. A group is one line, and those after it that have arrived already.
pub struct LineGroups {
    name: String,
    input: BufReader<io::Take<std::fs::File>>,
    lines_read: u64,
}

impl LineGroups {
    /// Opens a file, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self> {
        let (name, file) = input::open(path)?;
        let metadata = file.metadata().map_err(|error| cannot_read(&name, error))?;
        if metadata.is_dir() {
            return Err(cannot_read(&name, io::ErrorKind::IsADirectory.into()));
        }
        // A file that grows with each append, as the archive does, would never end. Files under /proc have no length.
        let length = if metadata.is_file() && metadata.len() > 0 { metadata.len() } else { u64::MAX };
        Ok(Self { name, input: BufReader::with_capacity(READ_BYTES, file.take(length)), lines_read: 0 })
    }

    /// The next line, which is empty at the end of the input. One past the limit is not read to its end.
    fn read_line(&mut self) -> Result<Vec<u8>> {
        let (mut line, mut limited) = (Vec::new(), (&mut self.input).take(limits::EVENT_BYTES as u64 + 1));
        limited.read_until(b'\n', &mut line).map_err(|error| cannot_read(&self.name, error))?;
        self.lines_read += 1;
        if line.len() > limits::EVENT_BYTES {
            let (number, name, limit) = (self.lines_read, &self.name, size(limits::EVENT_BYTES as u64));
            return Err(Error::new(
                ErrorKind::Limit,
                format!("line {number} of {name} is larger than the limit of {limit}"),
            )
            .with_help(
                "neither that line nor any after it is stored; `romdb put` saves larger content as a material",
            ));
        }
        Ok(line)
    }

    fn read_group(&mut self) -> Result<Option<Vec<Vec<u8>>>> {
        let mut group = vec![self.read_line()?];
        while group.len() < GROUP_LINES && self.input.buffer().contains(&b'\n') {
            group.push(self.read_line()?);
        }
        Ok((!group[0].is_empty()).then_some(group))
    }
}

impl Iterator for LineGroups {
    type Item = Result<Vec<Vec<u8>>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_group().transpose()
    }
}
