//! Finding the JSON objects of a file. They may be in an array, in an array under the key `conversations` of a
//! *wrapper* object, or simply one after another.

use std::io::Read;
use std::ops::Range;

use serde::de::IgnoredAny;

use super::account::Account;
use super::json::Json;
use super::object::Object;
use super::stream::{Stream, malformed};
use crate::base::error::{Error, ErrorKind, Result};

/// How many lines are sampled to tell whether a file with a damaged beginning has one object on each line.
const SAMPLE_LINES: usize = 16;
/// The most keys of a wrapper that are reported by name.
const WRAPPER_KEYS: usize = 1000;

/// One object of a file, not yet parsed.
pub(super) struct Item<'a> {
    pub(super) bytes: &'a [u8],
    /// The line of the file on which it begins.
    pub(super) line: usize,
}

impl<'a> Item<'a> {
    pub(super) fn object(&self, account: Option<&'a Account>) -> Result<Object<'a>> {
        let text = str::from_utf8(self.bytes).map_err(|error| {
            let line = self.line + memchr::memchr_iter(b'\n', &self.bytes[..error.valid_up_to()]).count();
            Error::invalid(format!("line {line} is not valid UTF-8")).with_help("save the file as UTF-8")
        })?;
        Object::parse(text.trim_ascii_end(), account).map_err(|error| match error.is_eof() {
            true => Error::invalid(format!("the JSON on line {} is cut short", self.line)),
            false if self.bytes.contains(&0) => Error::invalid(format!("the JSON on line {} has NUL bytes", self.line)),
            false => malformed(&error, self.line),
        })
    }
}

enum State {
    /// Inside an array. If `wrapped`, the array is the `conversations` of a wrapper. `started` is whether its first
    /// item has been read.
    Array {
        wrapped: bool,
        started: bool,
    },
    /// Objects that follow one another, and are found by parsing. Each takes several lines, or the lines end in CR
    /// alone.
    Documents,
    /// One object on each line. A damaged line then costs only that line.
    Lines,
    Done,
}

/// The objects of a file.
pub(super) struct Items<R> {
    stream: Stream<R>,
    state: State,
    /// The fault in the file's first JSON value, if the file is read by lines because that value does not parse.
    pub(super) document_fault: Option<Error>,
    /// The number of a last line that was dropped as an interrupted write.
    pub(super) interrupted_line: Option<usize>,
    /// The wrapper's other keys, unless their values are empty.
    pub(super) wrapper_keys: Vec<String>,
    /// Where the last object is in the stream.
    last: Range<usize>,
    /// Whether [`next`](Self::next) gives the last object once more.
    is_put_back: bool,
    is_lines: bool,
    has_given_places: bool,
}

impl<R: Read> Items<R> {
    /// For a file that begins with `[` or `{`.
    pub(super) fn new(mut stream: Stream<R>) -> Result<Self> {
        let (mut document_fault, mut wrapper_keys) = (None, Vec::new());
        let state = if stream.eat(b'[')? {
            State::Array { wrapped: false, started: false }
        } else if enter_wrapper(&mut stream, &mut wrapper_keys).or_else(|error| unless_malformed(error, false))? {
            State::Array { wrapped: true, started: false }
        } else {
            stream.back_to(0);
            wrapper_keys.clear();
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
        Ok(Self { is_lines: matches!(state, State::Lines), state, document_fault, wrapper_keys, ..Self::lines(stream) })
    }

    /// For a file that has one object a line.
    pub(super) fn lines(stream: Stream<R>) -> Self {
        let (document_fault, interrupted_line, wrapper_keys, last, is_put_back) = Default::default();
        let (state, is_lines, has_given_places) = (State::Lines, true, false);
        Self {
            stream,
            state,
            document_fault,
            interrupted_line,
            wrapper_keys,
            last,
            is_put_back,
            is_lines,
            has_given_places,
        }
    }

    /// Whether the file is one broken JSON document, rather than lines of JSON. A line of such a document may happen to
    /// parse, but it is not a message.
    pub(super) fn is_broken_document(&self) -> bool {
        let Sample { lines, objects } = sample(self.stream.held());
        self.document_fault.is_some() && objects == 0 && lines > 2
    }

    /// Makes [`next`](Self::next) give the last object again.
    pub(super) fn put_back(&mut self) {
        self.is_put_back = true;
    }

    /// Whether the file has one object on each line.
    pub(super) fn is_lines(&self) -> bool {
        self.is_lines
    }

    /// Where in the file the last object's source is. Outside an array, that includes the white space after it, and
    /// for the first object all that comes before it. A file of one object is therefore its source.
    pub(super) fn places_of_last(&mut self) -> Result<Range<u64>> {
        let start = self.stream.place(self.last.start);
        if matches!(self.state, State::Array { .. }) {
            return Ok(start..self.stream.place(self.last.end));
        }
        self.stream.peek()?;
        let start = if std::mem::replace(&mut self.has_given_places, true) { start } else { 0 };
        Ok(start..self.stream.place_of_cursor())
    }

    /// Frees the memory that the last object took, if the object was large.
    pub(super) fn forget_last(&mut self) {
        self.stream.shrink();
    }

    /// The next object. After an error, the start of another object cannot be found, so reading must stop.
    pub(super) fn next(&mut self) -> Result<Option<Item<'_>>> {
        if !std::mem::take(&mut self.is_put_back) {
            let Some(range) = self.advance()? else { return Ok(None) };
            self.last = range;
        }
        let (bytes, line) = (self.stream.bytes(self.last.clone()), self.stream.line_number());
        // Files joined end to end have a byte order mark at each joint.
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let unended = matches!(self.state, State::Lines) && !bytes.ends_with(b"\n");
        // A last line that merely stops short may still be being written. Any other fault in it is damage.
        if unended && serde_json::from_slice::<IgnoredAny>(bytes).is_err_and(|error| error.is_eof()) {
            self.interrupted_line = Some(line);
            return Ok(None);
        }
        Ok(Some(Item { bytes, line }))
    }

    fn advance(&mut self) -> Result<Option<Range<usize>>> {
        let stream = &mut self.stream;
        match &mut self.state {
            State::Array { wrapped, .. } if stream.eat(b']')? => {
                if *wrapped {
                    leave_wrapper(stream, &mut self.wrapper_keys)?;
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
        match self.state {
            State::Done => Ok(None),
            State::Lines => stream.line().map(Some),
            State::Array { .. } | State::Documents => stream.value().map(Some),
        }
    }
}

/// What the first lines of a file look like, not counting blank ones.
struct Sample {
    lines: usize,
    /// How many of the lines look like a whole object, with no indent.
    objects: usize,
}

fn sample(head: &[u8]) -> Sample {
    let lines = head.split_inclusive(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    let lines: Vec<_> = lines.take(SAMPLE_LINES).collect();
    let is_whole = |line: &[u8]| line.trim_ascii_end().ends_with(b"}") || !line.ends_with(b"\n");
    Sample { lines: lines.len(), objects: lines.iter().filter(|line| line.starts_with(b"{") && is_whole(line)).count() }
}

/// Whether a file that does not begin with `{` is lines of JSON objects whose beginning is damaged.
pub(super) fn has_damaged_beginning(stream: &mut Stream<impl Read>) -> Result<bool> {
    if stream.peek()? == Some(b'[') {
        // The first line of a real array is either its whole text or a valid beginning. Only a syntax error shows
        // damage.
        let Some(end) = memchr::memchr(b'\n', stream.held()) else { return Ok(false) };
        if serde_json::from_slice::<IgnoredAny>(&stream.held()[..end]).err().is_none_or(|error| error.is_eof()) {
            return Ok(false);
        }
    }
    stream.line()?;
    stream.peek()?;
    stream.back_to(0);
    let Sample { lines, objects } = sample(stream.held());
    Ok(objects > 0 && 2 * objects >= lines)
}

/// Passes over the value of a key that is not the list of conversations, and notes the key unless the value is empty.
fn pass_member(stream: &mut Stream<impl Read>, key: Range<usize>, keys: &mut Vec<String>) -> Result<()> {
    let value = stream.value()?;
    if !matches!(stream.bytes(value), b"null" | b"[]" | b"{}" | b"\"\"") && keys.len() < WRAPPER_KEYS {
        keys.push(format!("{:.80}", String::from_utf8_lossy(stream.bytes(key)).trim_matches('"')));
    }
    Ok(())
}

/// Gives `otherwise` if the error is malformed JSON, and passes on any other error.
fn unless_malformed<T>(error: Error, otherwise: T) -> Result<T> {
    if error.kind() == ErrorKind::Invalid { Ok(otherwise) } else { Err(error) }
}

/// Moves the cursor into the list of `{"conversations": [...]}`, and returns whether the file is such a wrapper.
/// ShareGPT uses the same key for the turns of one conversation, which is not a wrapper.
fn enter_wrapper(stream: &mut Stream<impl Read>, keys: &mut Vec<String>) -> Result<bool> {
    let mut separator = b'{';
    while stream.eat(separator)? {
        let key = stream.value()?;
        let is_list_key = stream.bytes(key.clone()) == br#""conversations""#;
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
        pass_member(stream, key, keys)?;
        separator = b',';
    }
    Ok(false)
}

fn leave_wrapper(stream: &mut Stream<impl Read>, keys: &mut Vec<String>) -> Result<()> {
    while stream.eat(b',')? {
        stream.release();
        let key = stream.value()?;
        stream.expect(b':')?;
        pass_member(stream, key, keys)?;
    }
    stream.expect(b'}')
}
