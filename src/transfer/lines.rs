//! Searching the lines of one ROM. A large ROM is read a *window* of whole lines at a time.

use std::borrow::Cow;
use std::io::{Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use regex::bytes::Regex;

use super::SearchHit;
use crate::archive::{Reader, RomInfo};
use crate::base::error::{Error, Result};
use crate::base::limits;

/// A hit in a line longer than this gives only the match and the text around it.
const LINE_BYTES: usize = 64 << 10;
/// How much of such a long line is given on each side of the match.
const NEAR_BYTES: usize = 256;
/// A window ends with the last whole line in about this many bytes.
const WINDOW_BYTES: usize = 8 << 20;

/// A search's position in the lines of one ROM. A clone shares the bytes, and goes on from the same line.
#[derive(Clone)]
pub(crate) struct Lines {
    reader: Reader,
    rom: Arc<RomInfo>,
    /// A material is stored as it came. If it begins with a byte order mark, this is that mark's encoding, and each
    /// window is converted to UTF-8. Any other bytes are searched as they are.
    encoding: Option<&'static Encoding>,
    window: Arc<Vec<u8>>,
    /// Where in the ROM the next window begins.
    next_window: u64,
    /// Where in the window the next line begins.
    offset: usize,
    /// The number of the last line that was searched.
    number: u64,
}

impl Lines {
    pub(crate) fn new(reader: &Reader, rom: &RomInfo) -> Result<Self> {
        let (window, next_window, offset, number) = Default::default();
        let (reader, rom) = (reader.clone(), Arc::new(rom.clone()));
        let mut lines = Self { reader, rom, encoding: None, window, next_window, offset, number };
        match lines.rom.is_chunked {
            true => lines.read_window()?,
            false => lines.show(lines.reader.read(lines.rom.id())?),
        }
        Ok(lines)
    }

    /// The memory that it holds.
    #[cfg(any(feature = "server", feature = "mcp"))]
    pub(crate) fn held_bytes(&self) -> usize {
        self.window.len()
    }

    /// The next line that matches. After an error there is none.
    pub(crate) fn next_hit(&mut self, regex: &Regex) -> Option<Result<SearchHit>> {
        loop {
            if let Some(hit) = self.next_hit_in_window(regex) {
                return Some(Ok(hit));
            }
            if self.next_window >= self.rom.size() {
                return None;
            }
            if let Err(error) = self.read_window() {
                self.next_window = self.rom.size();
                return Some(Err(error));
            }
        }
    }

    fn next_hit_in_window(&mut self, regex: &Regex) -> Option<SearchHit> {
        while let Some(rest @ [_, ..]) = self.window.get(self.offset..) {
            let line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
            self.offset += line.len() + 1;
            self.number += 1;
            if let Some((text, range)) = matching_part(line, regex) {
                return Some(SearchHit {
                    id: self.rom.id().clone(),
                    line: self.number,
                    text,
                    trusted: self.rom.is_trusted(),
                    range,
                });
            }
        }
        None
    }

    fn read_window(&mut self) -> Result<()> {
        let (mut rom, mut stored) = (self.reader.open_leaf(self.rom.index())?, Vec::new());
        rom.seek(SeekFrom::Start(self.next_window)).map_err(|error| Error::io("cannot read the archive", error))?;
        // No line ends within the first `searched` bytes.
        let mut searched = 0;
        while let more @ [_, ..] = rom.next_bytes()? {
            stored.extend_from_slice(more);
            if stored.len() < WINDOW_BYTES || self.next_window + stored.len() as u64 == self.rom.size() {
                continue;
            }
            let line_end: &[u8] = match self.encoding_given(&stored) {
                Some(encoding) if encoding == UTF_16LE => b"\n\0",
                Some(encoding) if encoding == UTF_16BE => b"\0\n",
                _ => b"\n",
            };
            let mut ends = memchr::memmem::rfind_iter(&stored[searched..], line_end);
            if let Some(at) = ends.find(|at| at.is_multiple_of(line_end.len())) {
                stored.truncate(searched + at + line_end.len());
                break;
            }
            searched = stored.len();
            limits::check(format_args!("line {} of {}", self.number + 1, self.rom.id()), searched, limits::ROM_BYTES)?;
        }
        self.show(stored);
        Ok(())
    }

    /// The ROM's encoding, if `stored` are the bytes of its next window.
    fn encoding_given(&self, stored: &[u8]) -> Option<&'static Encoding> {
        if self.next_window == 0 { Encoding::for_bom(stored).map(|(encoding, _)| encoding) } else { self.encoding }
    }

    /// Makes `stored`, which are the ROM's next bytes, the window.
    fn show(&mut self, stored: Vec<u8>) {
        let (is_first, length) = (self.next_window == 0, stored.len() as u64);
        self.encoding = self.encoding_given(&stored);
        let window = match self.encoding {
            Some(encoding) if is_first => encoding.decode_with_bom_removal(&stored).0.into_owned().into_bytes(),
            Some(encoding) => encoding.decode_without_bom_handling(&stored).0.into_owned().into_bytes(),
            None => stored,
        };
        (self.window, self.next_window, self.offset) = (Arc::new(window), self.next_window + length, 0);
    }
}

/// If `line` matches: the text to show of it, and where in that text the first match is.
pub(super) fn matching_part(line: &[u8], regex: &Regex) -> Option<(String, Range<usize>)> {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let [before, matched, after] = around(line, regex.find(line)?.range());
    let range = before.len()..before.len() + matched.len();
    Some(([before, matched, after].concat(), range))
}

/// The text before, in and after a match.
fn around(line: &[u8], found: Range<usize>) -> [Cow<'_, str>; 3] {
    let near = if line.len() > LINE_BYTES { NEAR_BYTES } else { LINE_BYTES };
    let end = found.end.min(found.start + LINE_BYTES);
    [found.start.saturating_sub(near)..found.start, found.start..end, end..line.len().min(end + near)]
        .map(|part| String::from_utf8_lossy(&line[part]))
}
