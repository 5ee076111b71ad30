//! The ways in which a file holds its JSON objects: in an array, in a wrapped array, or one a line.

use std::io::Read;

use serde::de::IgnoredAny;

use super::json::{Json, Object};
use super::stream::{Stream, malformed};
use crate::error::{Error, Result};

/// One object of a file, not yet parsed.
pub(super) struct Item<'a> {
    pub(super) bytes: &'a [u8],
    /// The line of the file on which it begins.
    pub(super) line: usize,
}

impl<'a> Item<'a> {
    pub(super) fn object(&self) -> Result<Object<'a>> {
        let text = str::from_utf8(self.bytes).map_err(|error| {
            let line = self.line + memchr::memchr_iter(b'\n', &self.bytes[..error.valid_up_to()]).count();
            Error::invalid(format!("line {line} is not valid UTF-8")).with_help("save the file as UTF-8")
        })?;
        Object::parse(text.trim_ascii_end()).map_err(|error| match error.is_eof() {
            true => Error::invalid(format!("the JSON on line {} is cut short", self.line)),
            false => malformed(&error, self.line),
        })
    }
}

enum State {
    /// Inside an array, which is the `conversations` of an object if it is wrapped.
    Array {
        wrapped: bool,
        started: bool,
    },
    /// Objects that each take several lines, or lines that end in CR alone.
    Documents,
    Lines,
    Done,
}

/// The objects of a file that begins with `[` or `{`.
pub(super) struct Items<R> {
    stream: Stream<R>,
    state: State,
    /// Why the file is not one document, where that is the reason to read it by lines.
    pub(super) document_fault: Option<Error>,
    /// The number of a last line that was dropped as an interrupted write.
    pub(super) interrupted_line: Option<usize>,
}

impl<R: Read> Items<R> {
    pub(super) fn new(mut stream: Stream<R>) -> Result<Self> {
        let mut document_fault = None;
        let state = if stream.eat(b'[')? {
            State::Array { wrapped: false, started: false }
        } else if enter_wrapper(&mut stream).or_else(|error| unless_malformed(error, false))? {
            State::Array { wrapped: true, started: false }
        } else {
            stream.back_to(0);
            let state = match stream.value() {
                Ok(first) => {
                    let gap = stream.white_space()?;
                    let ends_in_cr = gap.contains(&b'\r') && !gap.contains(&b'\n');
                    let is_lines = !stream.bytes(first).contains(&b'\n') && !ends_in_cr;
                    if is_lines { State::Lines } else { State::Documents }
                }
                Err(error) => unless_malformed(document_fault.insert(error).clone(), State::Lines)?,
            };
            stream.back_to(0);
            state
        };
        Ok(Self { stream, state, document_fault, interrupted_line: None })
    }

    /// The next object. After an error there is no way to find another.
    pub(super) fn next(&mut self) -> Result<Option<Item<'_>>> {
        let stream = &mut self.stream;
        match &mut self.state {
            State::Array { wrapped, .. } if stream.eat(b']')? => {
                if *wrapped {
                    leave_wrapper(stream)?;
                }
                stream.expect_end()?;
                self.state = State::Done;
            }
            State::Array { started: true, .. } => stream.expect(b',')?,
            State::Array { started, .. } => *started = true,
            _ if stream.peek()?.is_none() => self.state = State::Done,
            _ => {}
        }
        stream.peek()?;
        stream.release();
        let range = match self.state {
            State::Done => return Ok(None),
            State::Lines => stream.line()?,
            State::Array { .. } | State::Documents => stream.value()?,
        };
        let (bytes, line) = (stream.bytes(range), stream.line_number());
        // Files joined end to end have a byte order mark at each joint.
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let unended = matches!(self.state, State::Lines) && !bytes.ends_with(b"\n");
        if unended && serde_json::from_slice::<IgnoredAny>(bytes).is_err() {
            self.interrupted_line = Some(line);
            return Ok(None);
        }
        Ok(Some(Item { bytes, line }))
    }
}

fn unless_malformed<T>(error: Error, otherwise: T) -> Result<T> {
    if error.kind() == crate::ErrorKind::Invalid { Ok(otherwise) } else { Err(error) }
}

/// Moves into the list of `{"conversations": [...]}`, unless that is ShareGPT's list of turns.
fn enter_wrapper(stream: &mut Stream<impl Read>) -> Result<bool> {
    let mut separator = b'{';
    while stream.eat(separator)? {
        let key = stream.value()?;
        let is_list_key = stream.bytes(key) == br#""conversations""#;
        stream.expect(b':')?;
        if is_list_key && stream.eat(b'[')? {
            let first = stream.value()?;
            let item = str::from_utf8(stream.bytes(first.clone())).ok().and_then(Json::parse).map(Json::members);
            if item.is_some_and(|item| ["from", "value", "role"].iter().any(|key| item.has_key(key))) {
                return Ok(false);
            }
            stream.back_to(first.start);
            return Ok(true);
        }
        stream.value()?;
        separator = b',';
    }
    Ok(false)
}

fn leave_wrapper(stream: &mut Stream<impl Read>) -> Result<()> {
    while stream.eat(b',')? {
        stream.release();
        stream.value()?;
        stream.expect(b':')?;
        stream.value()?;
    }
    stream.expect(b'}')
}
