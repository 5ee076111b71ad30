//! Reading any YAML of a front matter into the values that AIKernel hashes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput};

use super::refused;
use crate::base::error::{Error, Location, Result};
use crate::base::limits;

/// Matches a surrogate pair as JSON escapes it. It also matches every other escape, so that the second backslash of
/// `\\` is never taken for the start of a pair.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\\u([dD][89abAB][[:xdigit:]]{2})\\u([dD][c-fC-F][[:xdigit:]]{2})|\\.").expect("the pattern is valid")
});

pub(super) type Mapping<'a> = BTreeMap<Cow<'a, str>, Node<'a>>;

pub(super) enum Node<'a> {
    Scalar(Cow<'a, str>),
    /// A `|` or `>` scalar at the very end of the YAML. The parser gives it a final line feed that the YAML does not
    /// have.
    OpenBlock(Cow<'a, str>),
    Sequence(Vec<Node<'a>>),
    Mapping(Mapping<'a>),
}

impl Node<'_> {
    /// What AIKernel hashes for this value. For a collection that is the name of its .NET type.
    pub(super) fn text(&self) -> &str {
        match self {
            Self::Scalar(text) => text,
            Self::OpenBlock(text) => text.strip_suffix('\n').unwrap_or(text),
            Self::Sequence(_) => "System.Object[]",
            Self::Mapping(_) => "System.Collections.Generic.Dictionary`2[System.String,System.Object]",
        }
    }

    /// The trimmed text under `key` if this is a mapping that has it, else nothing.
    pub(super) fn member(&self, key: &str) -> &str {
        match self {
            Self::Mapping(members) => members.get(key).map_or("", Node::text).trim(),
            _ => "",
        }
    }
}

/// A front matter's YAML, parsed.
pub(super) struct Document<'a> {
    pub(super) root: Mapping<'a>,
    /// Describes something in the YAML that AIKernel is known to read differently, if there is any.
    pub(super) oddity: Option<&'static str>,
}

pub(super) fn read(yaml: &str) -> Result<Document<'_>> {
    let open_end = (!yaml.ends_with('\n')).then(|| yaml.chars().count());
    let oddity = yaml.contains(['\u{2028}', '\u{2029}']).then_some("U+2028 or U+2029");
    let mut events = Events { parser: Parser::new_from_str(yaml), open_end, oddity };
    let mut documents = Vec::new();
    loop {
        match events.next()? {
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (Event::StreamEnd, _) => break,
            first => documents.push(events.node(first, 1)?),
        }
    }
    match documents.pop() {
        Some(Node::Mapping(root)) if documents.is_empty() => Ok(Document { root, oddity: events.oddity }),
        _ => Err(refused("the front matter is not one YAML mapping")),
    }
}

struct Events<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// The length of the YAML in characters, unless it ends in a line feed.
    open_end: Option<usize>,
    oddity: Option<&'static str>,
}

impl<'a> Events<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        match self.parser.next_event() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) => {
                Err(located(refused(format!("the front matter is not YAML: {}", error.info())), *error.marker()))
            }
            None => Err(refused("the front matter ends too soon")),
        }
    }

    /// The node that begins with `first`. Recursion is bounded by the limit on levels.
    fn node(&mut self, (first, span): (Event<'a>, Span), level: usize) -> Result<Node<'a>> {
        let at = span.start;
        if matches!(first, Event::Scalar(.., Some(_))) {
            self.oddity = Some("a YAML tag");
        }
        match first {
            Event::Scalar(text, ScalarStyle::Plain, _, None) if matches!(&*text, "null" | "Null" | "NULL" | "~") => {
                Ok(Node::Scalar("".into()))
            }
            Event::Scalar(text, ScalarStyle::Literal | ScalarStyle::Folded, ..)
                if self.open_end.is_some_and(|end| span.end.index() >= end) =>
            {
                Ok(Node::OpenBlock(text))
            }
            Event::Scalar(text, ..) => Ok(Node::Scalar(text)),
            Event::SequenceStart(..) | Event::MappingStart(..) if level > limits::NESTING => {
                let message = format!("the front matter is nested deeper than the limit of {} levels", limits::NESTING);
                Err(located(Error::limit(message), at))
            }
            Event::SequenceStart(..) => {
                let mut items = Vec::new();
                loop {
                    match self.next()? {
                        (Event::SequenceEnd, _) => return Ok(Node::Sequence(items)),
                        item => items.push(self.node(item, level + 1)?),
                    }
                }
            }
            Event::MappingStart(..) => {
                let mut members = Mapping::new();
                loop {
                    let key = match self.next()? {
                        (Event::MappingEnd, _) => return Ok(Node::Mapping(members)),
                        key => self.node(key, level + 1)?,
                    };
                    let Node::Scalar(key) = key else {
                        return Err(located(refused("the front matter has a key that is not text"), at));
                    };
                    if key.is_empty() {
                        self.oddity = Some("a key that is null");
                    }
                    let value = self.next()?;
                    members.insert(key, self.node(value, level + 1)?);
                }
            }
            Event::Alias(_) => Err(located(refused("the front matter may not use YAML aliases"), at)),
            _ => Err(located(refused("the front matter is not YAML"), at)),
        }
    }
}

/// Gives `error` the location of `at` in the history's file, where the YAML starts on the second line.
fn located(error: Error, at: Marker) -> Error {
    error.with_location(Location { line: at.line() + 1, column: at.col() + 1, path: None })
}

/// Rewrites each escaped surrogate pair in double quotes as the one escape that YAML has for its character.
///
/// JSON writers escape an emoji as a pair, and many programs write front matter with one. Only the YAML parser knows
/// where the double-quoted scalars are, but it refuses surrogates. So it first reads a copy in which each surrogate is
/// replaced by another escape of the same length.
pub(super) fn join_surrogates(yaml: &str) -> Cow<'_, str> {
    if !yaml.contains("\\ud") && !yaml.contains("\\uD") {
        return yaml.into();
    }
    let masked = yaml.replace("\\ud", "\\u0").replace("\\uD", "\\u0");
    let offsets: Vec<usize> = yaml.char_indices().map(|(at, _)| at).collect();
    let offset = |marker: Marker| offsets.get(marker.index()).copied().unwrap_or(yaml.len());
    let join = |escape: &Captures<'_>| {
        let halves = escape.iter().skip(1).filter_map(|half| u16::from_str_radix(half?.as_str(), 16).ok());
        match char::decode_utf16(halves).next() {
            Some(Ok(character)) => format!("\\U{:08x}", u32::from(character)),
            _ => escape[0].to_owned(),
        }
    };
    let (mut joined, mut copied) = (String::new(), 0);
    for (event, span) in Parser::new_from_str(&masked).map_while(Result::ok) {
        if let (Event::Scalar(_, ScalarStyle::DoubleQuoted, ..), Some(before), Some(scalar)) =
            (event, yaml.get(copied..offset(span.start)), yaml.get(offset(span.start)..offset(span.end)))
        {
            joined.extend([before, &ESCAPE.replace_all(scalar, join)]);
            copied = offset(span.end);
        }
    }
    (joined + &yaml[copied..]).into()
}
