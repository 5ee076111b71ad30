//! Holding the source of a conversation, and cutting it into the pieces that become events.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};

use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::limits::{self, EVENT_BYTES};
use crate::base::ranges::Ranges;
use crate::base::sync::Mutex;

/// A source that grows past this is moved to a temporary file.
const HELD_BYTES: usize = 16 << 20;
/// The most lines in a transcript. Something is kept in memory for each.
const MOST_LINES: usize = 1 << 22;
/// About how much memory a piece takes beside its bytes, on its way to a commit.
pub(super) const PIECE_OVERHEAD: usize = 512;

/// How a file's text is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    /// The encoding that the byte order mark at the start of `head` shows.
    pub(crate) fn of(head: &[u8]) -> Self {
        match head {
            [0xFF, 0xFE, ..] => Self::Utf16Le,
            [0xFE, 0xFF, ..] => Self::Utf16Be,
            _ => Self::Utf8,
        }
    }

    /// Reads up to the end of a line, or until `line` is too long for an event. True if the line has its end.
    fn read_line(self, text: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
        loop {
            let room = (EVENT_BYTES + 1).saturating_sub(line.len()) as u64;
            if text.take(room).read_until(b'\n', line)? == 0 {
                return Ok(false);
            }
            // In UTF-16, that byte may be either half of any character.
            if self != Self::Utf8 && !line.len().is_multiple_of(2) {
                text.take(1).read_to_end(line)?;
            }
            let has_end = match self {
                Self::Utf8 => line.ends_with(b"\n"),
                Self::Utf16Le => line.len().is_multiple_of(2) && line.ends_with(b"\n\0"),
                Self::Utf16Be => line.len().is_multiple_of(2) && line.ends_with(b"\0\n"),
            };
            if has_end {
                return Ok(true);
            }
        }
    }

    /// `text` in this encoding, with no byte order mark.
    pub(crate) fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into(),
            Self::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }

    /// The line that is read in the place of lines that were erased. No format knows its key, so it leaves a marker.
    pub(crate) fn erased_line(self, is_first: bool) -> Vec<u8> {
        self.encode(if is_first { "\u{feff}{\"erased_lines\":true}\n" } else { "{\"erased_lines\":true}\n" })
    }
}

/// Bytes that are in memory, or in a temporary file with no name if they are many.
#[derive(Default)]
pub(crate) struct Spool {
    /// The first `filed` bytes.
    file: Option<Mutex<File>>,
    filed: u64,
    /// The rest.
    held: Vec<u8>,
}

impl From<Vec<u8>> for Spool {
    fn from(held: Vec<u8>) -> Self {
        Self { held, ..Self::default() }
    }
}

impl Spool {
    pub(crate) fn add(&mut self, bytes: &[u8]) -> Result<()> {
        if self.held.len() + bytes.len() > HELD_BYTES {
            let file = match &mut self.file {
                Some(file) => file,
                None => self.file.insert(Mutex::new(tempfile::tempfile().map_err(cannot_spool)?)),
            };
            let (file, held) = (file.get_mut(), std::mem::take(&mut self.held));
            file.seek(SeekFrom::End(0)).and_then(|_| file.write_all(&held)).map_err(cannot_spool)?;
            self.filed += held.len() as u64;
        }
        self.held.extend_from_slice(bytes);
        Ok(())
    }

    pub(crate) fn size(&self) -> u64 {
        self.filed + self.held.len() as u64
    }

    /// Reads the bytes from `place` on.
    pub(crate) fn read_from(&self, place: u64) -> impl Read {
        SpoolReader { spool: self, place }
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.add(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct SpoolReader<'a> {
    spool: &'a Spool,
    place: u64,
}

impl Read for SpoolReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Spool { file, filed, held } = self.spool;
        let read = match file {
            Some(file) if self.place < *filed => {
                let mut file = file.lock();
                file.seek(SeekFrom::Start(self.place))?;
                file.read(buffer)?
            }
            _ => held.get((self.place - filed) as usize..).unwrap_or_default().read(buffer)?,
        };
        self.place += read as u64;
        Ok(read)
    }
}

pub(crate) fn not_a_transcript() -> Error {
    Error::invalid("it is a chat export, not a transcript with one message on each line").with_help("import it instead")
}

fn cannot_spool(error: io::Error) -> Error {
    Error::io("cannot keep a copy of it in a temporary file", error)
}

/// How a source is cut into pieces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    /// It is a transcript with one object on each line, and each line is a piece.
    Lines,
    /// It is cut only where an event would be too large.
    Whole,
}

pub(super) struct Piece {
    place: u64,
    pub(super) size: u64,
    pub(super) digest: Digest,
}

/// The bytes from which one or more conversations were read.
pub(crate) struct Source {
    bytes: Spool,
    encoding: Encoding,
    pub(crate) shape: Shape,
    pub(super) pieces: Vec<Piece>,
}

/// What becomes of a last line that has no line end.
#[derive(PartialEq, Eq)]
enum Unended {
    Kept,
    LeftOut,
}

impl Source {
    /// *Limit* if a line is too long for an event, or the lines are too many.
    pub(crate) fn new(bytes: Spool, shape: Shape) -> Result<Self> {
        Self::cut(bytes, shape, Unended::Kept)
    }

    /// As [`new`](Self::new) for a transcript, without a last line that may still be being written.
    pub(crate) fn of_complete_lines(bytes: Spool) -> Result<Self> {
        Self::cut(bytes, Shape::Lines, Unended::LeftOut)
    }

    fn cut(bytes: Spool, shape: Shape, unended: Unended) -> Result<Self> {
        if shape == Shape::Whole && bytes.file.is_none() {
            let chunks = bytes.held.chunks(EVENT_BYTES).zip((0..).step_by(EVENT_BYTES));
            let pieces = chunks.map(|(piece, place)| Piece::new(place, piece)).collect();
            return Ok(Self { encoding: Encoding::of(&bytes.held), bytes, shape, pieces });
        }
        let mut text = BufReader::with_capacity(64 << 10, bytes.read_from(0));
        let encoding = Encoding::of(text.fill_buf().map_err(cannot_spool)?);
        let (mut pieces, mut place, mut piece) = (Vec::new(), 0, Vec::new());
        while place < bytes.size() {
            piece.clear();
            let is_complete = match shape {
                Shape::Lines => encoding.read_line(&mut text, &mut piece),
                Shape::Whole => (&mut text).take(EVENT_BYTES as u64).read_to_end(&mut piece).map(|_| true),
            };
            let is_complete = is_complete.map_err(cannot_spool)?;
            limits::check(format_args!("line {}", pieces.len() + 1), piece.len(), EVENT_BYTES).map_err(|error| {
                error.with_help("each line is stored as one event; shorten that line, or take it out of the file")
            })?;
            if piece.is_empty() || !is_complete && unended == Unended::LeftOut {
                break;
            }
            if pieces.len() == MOST_LINES {
                return Err(Error::limit(format!("it has more lines than the limit of {MOST_LINES}")));
            }
            pieces.push(Piece::new(place, &piece));
            place += piece.len() as u64;
        }
        drop(text);
        Ok(Self { bytes, encoding, shape, pieces })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// How many pieces it has.
    pub(crate) fn len(&self) -> u64 {
        self.pieces.len() as u64
    }

    /// About how much memory it takes to store all of it.
    pub(crate) fn weight(&self) -> usize {
        usize::try_from(self.size()).unwrap_or(usize::MAX).saturating_add(self.pieces.len() * PIECE_OVERHEAD)
    }

    fn size(&self) -> u64 {
        self.pieces.last().map_or(0, |last| last.place + last.size)
    }

    /// Refuses a file that has no complete line, if waiting would not give it one.
    pub(crate) fn require_unfinished(&self) -> Result<()> {
        let mut text = Vec::new();
        self.bytes.read_from(0).read_to_end(&mut text).map_err(cannot_spool)?;
        let text = text.strip_prefix(&self.encoding.encode("\u{feff}")[..]).unwrap_or(&text);
        let line_end = self.encoding.encode("}\r");
        if text.starts_with(&self.encoding.encode("[")) {
            return Err(not_a_transcript());
        }
        // A carriage return at the very end may be the first half of a line end.
        if text.windows(line_end.len() + 1).any(|window| window.starts_with(&line_end)) {
            return Err(Error::invalid("its lines end in a carriage return alone, so none of them is stored")
                .with_help("end each line with a line feed"));
        }
        Ok(())
    }

    /// Reads all its pieces.
    pub(crate) fn read(&self) -> impl Read {
        self.bytes.read_from(0).take(self.size())
    }

    pub(super) fn bytes_of(&self, piece: &Piece) -> Result<Vec<u8>> {
        let mut bytes = vec![0; piece.size as usize];
        self.bytes.read_from(piece.place).read_exact(&mut bytes).map_err(cannot_spool)?;
        Ok(bytes)
    }

    /// The text with [one line](Encoding::erased_line) in the place of each run of the `withheld` lines.
    pub(crate) fn without(&self, withheld: &Ranges) -> Result<Spool> {
        let mut text = Spool::default();
        for (line, piece) in (0..).zip(&self.pieces) {
            if !withheld.contains(line) {
                text.add(&self.bytes_of(piece)?)?;
            } else if line == 0 || !withheld.contains(line - 1) {
                text.add(&self.encoding.erased_line(line == 0))?;
            }
        }
        Ok(text)
    }
}

impl Piece {
    /// A piece that is only compared, and never read.
    pub(super) fn known_by(size: u64, digest: Digest) -> Self {
        Self { place: 0, size, digest }
    }

    fn new(place: u64, bytes: &[u8]) -> Self {
        Self { place, size: bytes.len() as u64, digest: Digest::of(bytes) }
    }
}
