//! Turning byte offsets into lines, columns and JSON paths, so that the parser need not track them.

use std::fmt::Write;

use super::json::{Raw, string_end};
use crate::base::error::Location;
use crate::base::limits;

/// The place of the token at `offset`.
pub(super) fn locate(text: &str, offset: usize) -> Location {
    Locator::new(text).locate(offset)
}

/// An array or object that is open.
enum Frame<'a> {
    /// With the index of the item being read.
    Array(usize),
    /// With the key of the member being read.
    Object(Option<&'a str>),
}

/// Locates ascending offsets in one pass. The text has to be JSON only as far as the offset.
pub(super) struct Locator<'a> {
    text: &'a str,
    at: usize,
    frames: Vec<Frame<'a>>,
    /// How many open arrays and objects lie past the nesting limit. Paths leave those out.
    excess: usize,
    /// The place that was located last. Lines and columns are counted on from there.
    last: Position,
}

#[derive(Clone, Copy)]
struct Position {
    offset: usize,
    line: usize,
    column: usize,
}

impl<'a> Locator<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, at: 0, frames: Vec::new(), excess: 0, last: Position { offset: 0, line: 1, column: 1 } }
    }

    pub(super) fn locate(&mut self, offset: usize) -> Location {
        let bytes = self.text.as_bytes();
        // A key that starts exactly at the offset is read too, so that its path is the path of its member.
        while let Some(&byte) = bytes.get(self.at).filter(|&&byte| self.at < offset + usize::from(byte == b'"')) {
            let end = if byte == b'"' { string_end(bytes, self.at) } else { self.at + 1 };
            let full = self.frames.len() == limits::NESTING;
            match (byte, self.frames.last_mut()) {
                (b'[' | b'{', _) if full => self.excess += 1,
                (b']' | b'}', _) if self.excess > 0 => self.excess -= 1,
                _ if self.excess > 0 => {}
                (b'[', _) => self.frames.push(Frame::Array(0)),
                (b'{', _) => self.frames.push(Frame::Object(None)),
                (b']' | b'}', _) => _ = self.frames.pop(),
                (b',', Some(Frame::Array(index))) => *index += 1,
                (b',', Some(Frame::Object(key))) => *key = None,
                (b'"', Some(Frame::Object(key @ None))) => *key = self.text.get(self.at..end),
                _ => {}
            }
            self.at = end;
        }
        let Position { offset: from, line, column } = self.last;
        debug_assert!(from <= offset, "offsets are located in ascending order");
        let mut location = Location::at(&self.text[from..], offset - from, Some(self.path()));
        location.column += if location.line == 1 { column - 1 } else { 0 };
        location.line += line - 1;
        self.last = Position { offset, line: location.line, column: location.column };
        location
    }

    fn path(&self) -> String {
        let mut path = String::from("$");
        for frame in &self.frames {
            _ = match *frame {
                Frame::Array(index) => write!(path, "[{index}]"),
                Frame::Object(None) => Ok(()),
                Frame::Object(Some(text)) => match (Raw { at: 0, text }).decode() {
                    Some(key) if is_word(&key) => write!(path, ".{key:.80}"),
                    _ => write!(path, "[{text:.80}]"),
                },
            };
        }
        path
    }
}

fn is_word(key: &str) -> bool {
    key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_alphanumeric() || c == '_')
}
