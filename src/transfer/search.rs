//! Searching the content of ROMs, line by line. There is no index, so every ROM under the prefix is read.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytes;
use regex::bytes::{Regex, RegexBuilder};

use crate::archive::{Reader, RomInfo, Roms};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::RomId;

/// A hit in a line longer than this gives only the match and the text around it.
const LINE_BYTES: usize = 64 << 10;
/// How much of such a long line is given on each side of the match.
const NEAR_BYTES: usize = 256;

/// What to look for in each line of each ROM.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// archive.save_material(&"material://docs/policy".parse()?, "Be kind.\nRefunds need an approval.")?;
///
/// let search = romdb::Search::literal("refund").ignore_case(true).prefix("material://docs/");
/// let hits = archive.grep(&search)?.collect::<romdb::Result<Vec<_>>>()?;
/// assert_eq!((hits.len(), hits[0].line), (1, 2));
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Search {
    pattern: String,
    prefix: String,
    ignore_case: bool,
}

impl Search {
    /// Looks for a regular expression, in the syntax of the `regex` crate. Matching takes linear time.
    pub fn regex(pattern: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), prefix: String::new(), ignore_case: false }
    }

    /// Looks for exactly this text.
    pub fn literal(text: &str) -> Self {
        Self::regex(regex::escape(text))
    }

    /// Whether letters match in either case. Off by default.
    pub fn ignore_case(mut self, ignore: bool) -> Self {
        self.ignore_case = ignore;
        self
    }

    /// Looks only in the ROMs that [`Reader::list`] gives for `prefix`.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }
}

/// A line that matches a [`Search`].
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct SearchHit {
    /// The ROM.
    pub id: RomId,
    /// The line's number, from 1.
    pub line: u64,
    /// The line, without its line ending. Of a line longer than 64 KiB, only the part around the match is given. Escape
    /// the text before it reaches a terminal.
    pub text: String,
    /// False if the ROM's signer has been revoked or the archive is unpinned, as for [`RomInfo::is_trusted`].
    pub trusted: bool,
    /// Where in `text` the first match is.
    #[serde(skip)]
    pub range: Range<usize>,
}

/// The lines that match `search`. Each ROM is read when the iterator reaches it.
pub(super) fn hits(reader: &Reader, search: &Search) -> Result<impl Iterator<Item = Result<SearchHit>> + Send + use<>> {
    reader.require_readable()?;
    let regex = RegexBuilder::new(&search.pattern).case_insensitive(search.ignore_case).build().map_err(|error| {
        Error::invalid("the pattern is not a regular expression")
            .with_source(error)
            .with_cause(ErrorCause::MalformedPattern)
    })?;
    Ok(Hits { reader: reader.clone(), roms: reader.list(&search.prefix), regex, current: None })
}

struct Hits {
    reader: Reader,
    roms: Roms,
    regex: Regex,
    current: Option<Lines>,
}

impl Iterator for Hits {
    type Item = Result<SearchHit>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(hit) = self.current.as_mut().and_then(|lines| lines.next_hit(&self.regex)) {
                return Some(Ok(hit));
            }
            self.current = None;
            let rom = self.roms.find(|rom| !rom.as_ref().is_ok_and(|rom| rom.is_erased()))?;
            match rom.and_then(|rom| Ok(Lines::new(&rom, self.reader.read(rom.id())?))) {
                Ok(lines) => self.current = Some(lines),
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

/// A search's position in the lines of one ROM. A clone shares the bytes, and goes on from the same line.
#[derive(Clone)]
pub(crate) struct Lines {
    id: RomId,
    trusted: bool,
    bytes: Arc<Vec<u8>>,
    /// Where the next line begins.
    offset: usize,
    /// The number of the last line that was searched.
    number: u64,
}

impl Lines {
    pub(crate) fn new(rom: &RomInfo, stored: Vec<u8>) -> Self {
        // A material is stored as it came, so it may be UTF-16 with a byte order mark, or no text at all. This reader
        // converts the former to UTF-8, and leaves bytes with no mark as they are.
        let mut bytes = Vec::with_capacity(stored.len());
        let read = DecodeReaderBytes::new(&stored[..]).read_to_end(&mut bytes);
        debug_assert!(read.is_ok(), "reading from memory cannot fail");
        Self { id: rom.id().clone(), trusted: rom.is_trusted(), bytes: Arc::new(bytes), offset: 0, number: 0 }
    }

    pub(crate) fn next_hit(&mut self, regex: &Regex) -> Option<SearchHit> {
        while let Some(rest @ [_, ..]) = self.bytes.get(self.offset..) {
            let line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
            self.offset += line.len() + 1;
            self.number += 1;
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            if let Some(found) = regex.find(line) {
                let [before, matched, after] = around(line, found.range());
                let range = before.len()..before.len() + matched.len();
                return Some(SearchHit {
                    id: self.id.clone(),
                    line: self.number,
                    text: [before, matched, after].concat(),
                    trusted: self.trusted,
                    range,
                });
            }
        }
        None
    }
}

/// The text before, in and after a match.
fn around(line: &[u8], found: Range<usize>) -> [Cow<'_, str>; 3] {
    let near = if line.len() > LINE_BYTES { NEAR_BYTES } else { LINE_BYTES };
    let end = found.end.min(found.start + LINE_BYTES);
    [found.start.saturating_sub(near)..found.start, found.start..end, end..line.len().min(end + near)]
        .map(|part| String::from_utf8_lossy(&line[part]))
}
