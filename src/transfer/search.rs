//! Searching the content of ROMs, line by line. There is no index, so every ROM under the prefix is read.

use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};

use super::lines::Lines;
use crate::archive::{Reader, Roms};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::RomId;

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
    pub(super) prefix: String,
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

    /// Looks only in the ROMs that [`Reader::list`] gives for `prefix`, and for [`Reader::grep_all`] in the streams and
    /// runs whose ids begin with it.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    pub(crate) fn compile(&self) -> Result<Regex> {
        RegexBuilder::new(&self.pattern).case_insensitive(self.ignore_case).build().map_err(|error| {
            Error::invalid("the pattern is not a regular expression")
                .with_source(error)
                .with_cause(ErrorCause::MalformedPattern)
        })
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
    /// False if the ROM's signer has been revoked or the archive is unpinned, as for [`crate::RomInfo::is_trusted`].
    pub trusted: bool,
    /// Where in `text` the first match is.
    #[serde(skip)]
    pub range: Range<usize>,
}

/// The lines that match `search`. Each ROM is read when the iterator reaches it.
pub(super) fn hits(reader: &Reader, search: &Search) -> Result<impl Iterator<Item = Result<SearchHit>> + Send + use<>> {
    reader.require_readable()?;
    let regex = search.compile()?;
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
                return Some(hit);
            }
            self.current = None;
            let rom = self.roms.find(|rom| !rom.as_ref().is_ok_and(|rom| rom.is_erased()))?;
            match rom.and_then(|rom| Lines::new(&self.reader, &rom)) {
                Ok(lines) => self.current = Some(lines),
                Err(error) => return Some(Err(error)),
            }
        }
    }
}
