//! Cutting a file of any size into JSON values or lines, with one of them in memory at a time.

use std::io::Read;
use std::ops::Range;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde::de::IgnoredAny;

use super::recording::{Recorder, Recording};
use crate::base::error::{Error, Result};
use crate::base::limits;

/// How many bytes are read at once, at least.
const CHUNK: usize = 1 << 20;

/// A file's text as UTF-8, with a cursor.
///
/// The *held* text is what has been read from the file and not yet [released](Self::release). The cursor can go back to
/// any place in it.
pub(super) struct Stream<R> {
    reader: DecodeReaderBytes<Recorder<R>, Vec<u8>>,
    recording: Recording,
    /// How many bytes of the file the released text took.
    released: u64,
    buffer: Vec<u8>,
    /// Where the text that is still held begins in the buffer.
    start: usize,
    /// The cursor, like every range given out, counts from `start`.
    cursor: usize,
    /// The line on which the held text begins.
    line: usize,
    ended: bool,
}

impl<R: Read> Stream<R> {
    pub(super) fn new(reader: R) -> Self {
        Self::recorded(reader, Recording::unwanted())
    }

    /// A stream whose bytes, as they are in the file, go to `recording`.
    pub(super) fn recorded(reader: R, recording: Recording) -> Self {
        let reader = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(recording.of(reader));
        Self { reader, recording, released: 0, buffer: Vec::new(), start: 0, cursor: 0, line: 1, ended: false }
    }

    pub(super) fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.held()[range]
    }

    /// The place in the file of the held text's byte at `index`.
    pub(super) fn place(&self, index: usize) -> u64 {
        self.recording.start_of_text() + self.released + self.recording.size_of(&self.held()[..index])
    }

    /// The place in the file of the cursor.
    pub(super) fn place_of_cursor(&self) -> u64 {
        self.place(self.cursor)
    }

    /// The line on which the held text begins.
    pub(super) fn line_number(&self) -> usize {
        self.line
    }

    /// Discards the text before the cursor. Ranges that were given out earlier are no longer valid.
    pub(super) fn release(&mut self) {
        self.line = self.line_at_cursor();
        self.released += self.recording.size_of(&self.held()[..self.cursor]);
        self.start += std::mem::take(&mut self.cursor);
    }

    /// Like [`release`](Self::release), but also frees the memory if the discarded text is large.
    pub(super) fn shrink(&mut self) {
        let is_much = self.cursor > 4 * CHUNK && self.cursor > self.held().len() / 4;
        self.release();
        if is_much {
            self.buffer.drain(..std::mem::take(&mut self.start));
            self.buffer.shrink_to_fit();
        }
    }

    pub(super) fn back_to(&mut self, earlier: usize) {
        debug_assert!(earlier <= self.cursor, "the cursor only goes back");
        self.cursor = earlier;
    }

    /// Skips white space and gives the byte that follows it.
    pub(super) fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let rest = self.held()[self.cursor..].trim_ascii_start();
            let (next, left) = (rest.first().copied(), rest.len());
            self.cursor = self.held().len() - left;
            if next.is_some() || !self.read_more()? {
                return Ok(next);
            }
        }
    }

    /// Skips white space and gives it.
    pub(super) fn white_space(&mut self) -> Result<&[u8]> {
        let start = self.cursor;
        self.peek()?;
        Ok(self.bytes(start..self.cursor))
    }

    /// Skips white space, and then `byte` if that is next.
    pub(super) fn eat(&mut self, byte: u8) -> Result<bool> {
        let found = self.peek()? == Some(byte);
        self.cursor += usize::from(found);
        Ok(found)
    }

    /// Skips white space and then `byte`, which must be next.
    pub(super) fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte)? { Ok(()) } else { Err(self.unexpected(&format!("`{}`", char::from(byte)))) }
    }

    pub(super) fn expect_end(&mut self) -> Result<()> {
        self.peek()?.map_or(Ok(()), |_| Err(self.unexpected("the end of the file")))
    }

    /// Passes over one JSON value. Its syntax is checked, but not its encoding.
    pub(super) fn value(&mut self) -> Result<Range<usize>> {
        self.peek()?;
        let mut earlier_fault = None;
        loop {
            let rest = &self.held()[self.cursor..];
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
            // The held text may stop anywhere, even inside a number. So a value is accepted only if something follows
            // it, and a fault only if it stays in the same place after more text is read. At the end of the file, both
            // are final.
            match values.next() {
                Some(Ok(_)) if self.ended || values.byte_offset() < rest.len() => {
                    let range = self.cursor..self.cursor + values.byte_offset();
                    self.cursor = range.end;
                    return Ok(range);
                }
                Some(Err(error)) => {
                    let fault = Some((error.line(), error.column()));
                    if self.ended || (!error.is_eof() && earlier_fault == fault) {
                        return Err(malformed(&error, self.line_at_cursor()));
                    }
                    earlier_fault = fault;
                }
                None if self.ended => return Err(self.unexpected("a value")),
                _ => {}
            }
            self.read_more()?;
        }
    }

    /// Passes over one line, with its LF if it has one. Nothing else ends a line.
    pub(super) fn line(&mut self) -> Result<Range<usize>> {
        let start = self.cursor;
        loop {
            let found = memchr::memchr(b'\n', &self.held()[self.cursor..]);
            self.cursor = found.map_or(self.held().len(), |at| self.cursor + at + 1);
            if found.is_some() || !self.read_more()? {
                return Ok(start..self.cursor);
            }
        }
    }

    /// Everything from the cursor on.
    pub(super) fn rest(&mut self) -> Result<&[u8]> {
        while self.read_more()? {}
        Ok(&self.held()[self.cursor..])
    }

    pub(super) fn held(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    fn line_at_cursor(&self) -> usize {
        self.line + memchr::memchr_iter(b'\n', &self.held()[..self.cursor]).count()
    }

    /// Reads more text, and returns false at the end of the file. The held text doubles, so that parsing a long value
    /// again after each read takes linear time in total.
    fn read_more(&mut self) -> Result<bool> {
        if self.ended {
            return Ok(false);
        }
        self.buffer.drain(..std::mem::take(&mut self.start));
        self.recording.pass(self.place(0));
        let held = self.buffer.len();
        limits::check(format_args!("the conversation at line {}", self.line), held, limits::ROM_BYTES)?;
        let wanted = held.max(CHUNK).min(limits::ROM_BYTES + 1 - held);
        self.buffer.reserve_exact(wanted);
        let read = (&mut self.reader).take(wanted as u64).read_to_end(&mut self.buffer);
        let read = read.map_err(|error| Error::io("cannot read the export", error))?;
        self.ended = read < wanted;
        Ok(read > 0)
    }

    fn unexpected(&self, wanted: &str) -> Error {
        if self.cursor == self.held().len() {
            return cut_short();
        }
        Error::invalid(format!("the JSON is malformed at line {}: expected {wanted}", self.line_at_cursor()))
    }
}

/// Describes a fault in JSON that begins on line `first_line` of its file.
pub(super) fn malformed(error: &serde_json::Error, first_line: usize) -> Error {
    if error.is_eof() {
        return cut_short();
    }
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let line = first_line + error.line().saturating_sub(1);
    Error::invalid(format!("the JSON is malformed at line {line}: {cause:.200}"))
}

fn cut_short() -> Error {
    Error::invalid("the JSON is cut short").with_help("download or copy the export again")
}
