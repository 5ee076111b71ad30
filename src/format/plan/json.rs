//! A cursor over a plan's JSON. It keeps each value's offset, and leaves numbers and nested values as they are spelled.
//!
//! `serde_json` decides what is JSON and decodes escapes. The cursor only finds where values start and end.

use std::borrow::Cow;

use super::locate::locate;
use super::malformed;
use crate::base::error::{Error, Result};
use crate::base::limits;

/// One value's source text and where it starts.
#[derive(Clone, Copy)]
pub(super) struct Raw<'a> {
    pub(super) at: usize,
    pub(super) text: &'a str,
}

impl<'a> Raw<'a> {
    pub(super) fn is_string(self) -> bool {
        self.text.starts_with('"')
    }

    pub(super) fn is_number(self) -> bool {
        self.text.starts_with(|first: char| first == '-' || first.is_ascii_digit())
    }

    /// The text of a JSON string. `None` if the value is not a string, or has an unpaired surrogate.
    pub(super) fn decode(self) -> Option<Cow<'a, str>> {
        let inner = self.text.strip_prefix('"')?.strip_suffix('"')?;
        if inner.as_bytes().contains(&b'\\') {
            serde_json::from_str(self.text).ok().map(Cow::Owned)
        } else {
            Some(inner.into())
        }
    }

    /// How a message refers to the value.
    pub(super) fn describe(self) -> String {
        match self.text.as_bytes().first() {
            Some(b'{') => "an object".to_owned(),
            Some(b'[') => "an array".to_owned(),
            Some(b'"') => format!("the string {:.40}", self.text),
            _ => format!("{:.40}", self.text),
        }
    }
}

/// The offset of an array or object that opens past the nesting limit.
pub(super) struct TooDeep(pub(super) usize);

/// A position in a text that is known to be JSON.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
}

impl<'a> Cursor<'a> {
    /// A cursor before the root value, if `text` is exactly one RFC 8259 value.
    pub(super) fn new(text: &'a str) -> Result<Self> {
        match serde_json::from_str::<serde::de::IgnoredAny>(text) {
            Ok(_) => Ok(Self { text, at: 0, depth: 0 }),
            Err(error) => Err(syntax_error(text, &error)),
        }
    }

    pub(super) fn offset(&self) -> usize {
        self.at
    }

    /// Moves past white space and separators, and gives the next token's first byte.
    pub(super) fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t' | b',' | b':') => self.at += 1,
                other => return other.copied(),
            }
        }
    }

    /// Steps into the next value if it opens with `bracket`, and says whether it did.
    pub(super) fn enter(&mut self, bracket: u8) -> Result<bool, TooDeep> {
        let opens = self.peek() == Some(bracket);
        if opens {
            self.open()?;
        }
        Ok(opens)
    }

    /// Whether the array or object has another item. If not, steps out of it.
    pub(super) fn has_next(&mut self) -> bool {
        let ends = matches!(self.peek(), Some(b']' | b'}') | None);
        if ends {
            self.at += 1;
            self.depth -= 1;
        }
        !ends
    }

    /// Moves past the next key or value.
    pub(super) fn take(&mut self) -> Result<Raw<'a>, TooDeep> {
        self.peek();
        let (start, depth, bytes) = (self.at, self.depth, self.text.as_bytes());
        loop {
            match self.peek() {
                Some(b'"') => self.at = string_end(bytes, self.at),
                Some(b'[' | b'{') => self.open()?,
                Some(b']' | b'}') | None => _ = self.has_next(),
                Some(_) => {
                    let in_scalar = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
                    self.at += bytes[self.at..].iter().take_while(in_scalar).count();
                }
            }
            if self.depth == depth {
                return Ok(Raw { at: start, text: &self.text[start..self.at] });
            }
        }
    }

    fn open(&mut self) -> Result<(), TooDeep> {
        if self.depth == limits::NESTING {
            return Err(TooDeep(self.at));
        }
        self.depth += 1;
        self.at += 1;
        Ok(())
    }
}

/// The offset just past the string that opens at `start`.
pub(super) fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    bytes.len()
}

fn syntax_error(text: &str, error: &serde_json::Error) -> Error {
    // `serde_json` counts columns in bytes, up to and including the offending one.
    let line_start: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let mut at = text.floor_char_boundary((line_start + error.column()).saturating_sub(1));
    let message = error.to_string();
    let mut cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    if error.is_eof() {
        (at, cause) = (text.trim_end().len(), "it ends too soon");
    }
    let help = match text[at..].chars().next() {
        _ if error.is_eof() => Some("close every string, array and object"),
        _ if text.contains('\0') => {
            Some("it has NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8")
        }
        Some('/' | '#') => Some("JSON has no comments"),
        Some('\'' | '“' | '”' | '‘' | '’') => Some("JSON strings need straight double quotes"),
        Some('`') => Some("remove the Markdown code fence around the plan"),
        Some(']' | '}') if text[..at].trim_end().ends_with(',') => Some("remove the comma before this bracket"),
        Some(space) if space.is_whitespace() && !space.is_ascii() => Some("replace this special space by a plain one"),
        _ => None,
    };
    let error = malformed(format!("the plan is not valid JSON: {cause}")).with_location(locate(text, at));
    match help {
        Some(help) => error.with_help(help),
        None => error,
    }
}
