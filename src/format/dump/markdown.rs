//! Writing and reading a dump's text: YAML front matter and Markdown lists, in which every value is one line of JSON.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::FORMAT;
use crate::base::error::{Error, Location, Result};

/// Reading stops after this many fields, which is more than any format has. That bounds the memory for a hostile text.
const MOST_FIELDS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    FrontMatter,
    Environment,
    Chain,
    Trust,
    Buffers,
}

impl Section {
    /// What comes before the section's first field.
    fn opening(self) -> &'static str {
        match self {
            Self::FrontMatter => "---\n",
            Self::Environment => "---\n# Frozen Execution Environment\n",
            Self::Chain => "\n# Hash Integrity Chain\n",
            Self::Trust => "\n# Trust Chain\n",
            Self::Buffers => "\n# Frozen Buffers\n",
        }
    }
}

/// A field, with its value as canonical JSON.
#[derive(PartialEq, Eq)]
pub(super) struct Entry {
    section: Section,
    pub(super) key: &'static str,
    pub(super) json: String,
}

impl Entry {
    pub(super) fn new(section: Section, key: &'static str, value: &impl Serialize) -> Result<Self> {
        let json =
            serde_json::to_string(value).map_err(|error| Error::internal(format!("cannot write {key}: {error}")))?;
        Ok(Self { section, key, json })
    }
}

pub(super) fn write(entries: &[Entry]) -> String {
    let (mut text, mut open) = (String::new(), None);
    for Entry { section, key, json } in entries {
        if open.replace(*section) != Some(*section) {
            text.push_str(section.opening());
        }
        _ = match section {
            Section::FrontMatter => writeln!(text, "{key}: {}", escape_markup(json)),
            Section::Buffers => writeln!(text, "* [{key}]: [[{}]]", json.trim_matches('"')),
            _ => writeln!(text, "* [{key}]: {}", escape_markup(json)),
        };
    }
    text
}

/// The same JSON, with `\u` escapes in its strings for whatever Markdown, HTML, YAML or a terminal would act on.
fn escape_markup(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    let (mut in_string, mut before) = (false, ' ');
    let mut characters = json.chars().peekable();
    while let Some(mut character) = characters.next() {
        let is_plain = match character {
            '"' => {
                in_string = !in_string;
                true
            }
            _ if !in_string => true,
            // Markdown would drop the backslash of `\"` and `\\`, so these two become `\u` escapes as well.
            '\\' => match characters.next_if(|next| matches!(next, '"' | '\\')) {
                Some(escaped) => {
                    character = escaped;
                    false
                }
                None => true,
            },
            // Inside a word, an underscore cannot begin or end emphasis.
            '_' => before.is_ascii_alphanumeric() && characters.peek().is_some_and(char::is_ascii_alphanumeric),
            '*' | '`' | '~' | '[' | ']' | '<' | '>' | '&' | '$' | '|' | '@' | '(' | ')' => false,
            // Control, invisible and spacing characters. The ranges are fixed, because a dump's bytes must not depend
            // on the version of Unicode.
            '\u{7f}'..='\u{a0}' | '\u{ad}' | '\u{61c}' | '\u{2000}'..='\u{206f}' | '\u{feff}' => false,
            '\u{fff0}'..='\u{ffff}' => false,
            _ => true,
        };
        if is_plain {
            text.push(character);
        } else {
            _ = write!(text, "\\u{:04x}", u32::from(character));
        }
        before = character;
    }
    text
}

/// The fields of a text that have not been taken yet. Headings and order are checked by [`require_same_lines`].
pub(super) struct Lines<'a> {
    text: &'a str,
    values: BTreeMap<&'a str, Unparsed<'a>>,
}

/// A field's value as the text spells it.
#[derive(Clone, Copy)]
struct Unparsed<'a> {
    text: &'a str,
    line_offset: usize,
}

impl<'a> Lines<'a> {
    /// Finds the fields. `dump_format` is read first, so that a dump of another format is refused as such, whatever its
    /// other fields are.
    pub(super) fn split(text: &'a str) -> Result<Self> {
        if filled_lines(text).next().is_none_or(|(_, line)| line != "---") {
            return Err(invalid("this is not a dump, whose first line is `---`"));
        }
        let fields = || {
            filled_lines(text).filter_map(|(offset, line)| {
                let field = line.strip_prefix("* [").map_or_else(|| line.split_once(':'), |it| it.split_once("]:"));
                field.map(|(key, value)| (key, Unparsed { text: value.trim(), line_offset: offset }))
            })
        };
        let mut lines = Self { text, values: fields().find(|(key, _)| *key == "dump_format").into_iter().collect() };
        let format: Box<serde_json::value::RawValue> = lines.take("dump_format")?;
        if format.get() != FORMAT.to_string() {
            let message = format!("the dump has format {:.40}; this romdb reads format {FORMAT}", format.get());
            return Err(Error::unsupported(message).with_help("replay it with the version of romdb that made it"));
        }
        for (key, value) in fields().take(MOST_FIELDS) {
            if lines.values.insert(key, value).is_some() {
                return Err(fault(text, value.line_offset, format!("the dump has the field `{key:.80}` twice")));
            }
        }
        Ok(lines)
    }

    /// Removes the required field `key`, and parses its value.
    pub(super) fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<T> {
        let missing = || invalid(format!("the dump lacks the required field `{key}`"));
        let Unparsed { text: value, line_offset: offset } = self.values.remove(key).ok_or_else(missing)?;
        let parsed = match value.strip_prefix("[[").and_then(|link| link.strip_suffix("]]")) {
            Some(target) => serde_json::from_value(target.into()),
            None => serde_json::from_str(value),
        };
        parsed.map_err(|error| {
            let cause = error.to_string();
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            fault(self.text, offset, format!("the dump's field `{key}` is not valid: {cause:.200}"))
        })
    }

    /// Refuses any field that was not taken.
    pub(super) fn require_empty(&self) -> Result<()> {
        let Some((key, value)) = self.values.first_key_value() else { return Ok(()) };
        Err(fault(self.text, value.line_offset, format!("the dump has the unknown field `{key:.80}`")))
    }
}

/// Refuses `given` unless it is `canonical`, apart from line ends, empty lines and space at the end of a line.
pub(super) fn require_same_lines(given: &str, canonical: &str) -> Result<()> {
    let mut wanted = filled_lines(canonical).map(|(_, line)| line);
    for (offset, line) in filled_lines(given).chain([(given.len(), "")]) {
        let expected = match wanted.next().unwrap_or_default() {
            expected if expected == line => continue,
            "" => "its end".to_owned(),
            expected => format!("`{expected:.200}`"),
        };
        return Err(fault(given, offset, format!("the dump is not in canonical order and form: expected {expected}")));
    }
    Ok(())
}

/// Each line that is not empty, with its offset.
fn filled_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text
        .split(['\n', '\r'])
        .scan(0, |offset, line| Some((std::mem::replace(offset, *offset + line.len() + 1), line.trim_ascii_end())));
    lines.filter(|(_, line)| !line.is_empty())
}

fn fault(text: &str, offset: usize, message: String) -> Error {
    invalid(message).with_location(Location::at(text, offset, None))
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::invalid(message).with_code("INVALID_DUMP")
}
