//! A lenient view of JSON that decodes only what is asked for.
//!
//! Exports have no schema, so a value of an unexpected type reads as absent. What is never asked for, such as megabytes
//! of base64 or an abandoned branch, is never copied.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Visitor};
use serde_json::value::RawValue;

use super::account::Account;
use super::object::Object;
use crate::base::time::Timestamp;

/// Levels in a value that is written out, such as a tool call's arguments.
const LEVELS: usize = 128;

/// The source text of one well-formed value.
#[derive(Clone, Copy)]
pub(super) struct Json<'a> {
    source: &'a str,
    /// Where the objects in it report their unread keys. A value that is only peeked at has none.
    account: Option<&'a Account>,
}

/// A value has more levels than can be written out.
pub(super) struct TooDeep;

impl<'a> Json<'a> {
    /// `source` must be well-formed, with no white space around it.
    pub(super) fn new(source: &'a str, account: Option<&'a Account>) -> Self {
        Self { source, account }
    }

    pub(super) fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str::<&RawValue>(text).ok().map(|raw| Self::new(raw.get(), None))
    }

    pub(super) fn source(self) -> &'a str {
        self.source
    }

    /// The same value, for a look that leaves nothing in the account.
    pub(super) fn peek(self) -> Self {
        Self::new(self.source, None)
    }

    pub(super) fn accounted(self, account: &'a Account) -> Self {
        Self::new(self.source, Some(account))
    }

    /// The text of a string. An unpaired surrogate reads as U+FFFD.
    pub(super) fn text(self) -> Option<Cow<'a, str>> {
        let inside = self.source.strip_prefix('"')?.strip_suffix('"')?;
        if memchr::memchr(b'\\', inside.as_bytes()).is_none() {
            return Some(inside.into());
        }
        serde_json::from_str::<Text<'a>>(self.source).ok().map(|text| text.0)
    }

    /// The text of a string, or the digits of a number.
    pub(super) fn name(self) -> Option<Cow<'a, str>> {
        if self.is_number() { Some(self.source.into()) } else { self.text() }
    }

    /// The items of a list, one at a time. Any other value is its own only item.
    pub(super) fn items(self) -> impl Iterator<Item = Self> + use<'a> {
        let mut cursor = Cursor(self.source.strip_prefix('[').unwrap_or(self.source));
        let mut only = (!self.is_list()).then_some(self.source);
        let next = move || if self.is_list() { cursor.value() } else { only.take() };
        std::iter::from_fn(next).map(move |source| Self::new(source, self.account))
    }

    /// The keys and values of an object, one at a time, for an object whose keys are data.
    pub(super) fn entries(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> + use<'a> {
        let mut cursor = Cursor(self.source.strip_prefix('{').unwrap_or_default());
        std::iter::from_fn(move || {
            let key = Self::new(cursor.value()?, None).text()?;
            Some((key, Self::new(cursor.value()?, self.account)))
        })
    }

    pub(super) fn object(self) -> Option<Object<'a>> {
        self.is_object().then(|| Object::parse(self.source, self.account).ok())?
    }

    /// The members of an object. Anything else has none, and goes into the account as not shown.
    pub(super) fn members(self) -> Object<'a> {
        self.object().unwrap_or_else(|| {
            if let Some(account) = self.account.filter(|_| !self.is_empty()) {
                account.note("value");
            }
            Object::default()
        })
    }

    /// Takes apart a list of objects that nest under `key`, in one pass however deep they are. Each comes before those
    /// inside it, as its source text without that key.
    pub(super) fn flattened(self, key: &str) -> Vec<String> {
        let mut cursor = Cursor(self.source.strip_prefix('[').unwrap_or_default());
        let (mut objects, mut open, mut in_list) = (Vec::<String>::new(), Vec::new(), true);
        loop {
            if in_list && cursor.eat('{') {
                open.push(objects.len());
                objects.push("{".into());
                in_list = false;
            } else if in_list && cursor.eat(']') {
                in_list = false;
            } else if in_list {
                let Some(other) = cursor.value() else { return objects };
                objects.push(other.into());
            } else if let Some(&innermost) = open.last() {
                let object: &mut String = &mut objects[innermost];
                let Some(name) = cursor.value() else {
                    cursor.eat('}');
                    object.push('}');
                    object.shrink_to_fit();
                    open.pop();
                    in_list = true;
                    continue;
                };
                in_list = name.trim_matches('"') == key && cursor.eat('[');
                if !in_list {
                    let comma = if object.len() > 1 { "," } else { "" };
                    object.extend([comma, name, ":", cursor.value().unwrap_or("null")]);
                }
            } else {
                return objects;
            }
        }
    }

    /// A whole number that is not negative, however it is spelt.
    pub(super) fn count(self) -> Option<u64> {
        let number: f64 = self.name()?.parse().ok()?;
        (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
    }

    pub(super) fn timestamp(self) -> Option<Timestamp> {
        super::times::parse(&self.name()?)
    }

    pub(super) fn flag(self) -> Option<bool> {
        self.source.parse().ok()
    }

    pub(super) fn is_null(self) -> bool {
        self.source == "null"
    }

    /// Whether it is `null`, `""`, `[]` or `{}`, which hold nothing to lose.
    pub(super) fn is_empty(self) -> bool {
        let is_hollow = self.is_collection() && self.source[1..].trim_ascii_start().len() == 1;
        is_hollow || self.is_null() || self.source == r#""""#
    }

    pub(super) fn is_text(self) -> bool {
        self.source.starts_with('"')
    }

    pub(super) fn is_list(self) -> bool {
        self.source.starts_with('[')
    }

    pub(super) fn is_object(self) -> bool {
        self.source.starts_with('{')
    }

    pub(super) fn is_collection(self) -> bool {
        self.is_list() || self.is_object()
    }

    fn is_number(self) -> bool {
        self.source.starts_with(|first: char| first == '-' || first.is_ascii_digit())
    }

    /// Appends the value on one line with no spaces, and with its keys in code point order. A repeated key stays
    /// repeated. After an error, `line` is as it was.
    pub(super) fn write_compact(self, line: &mut String) -> Result<(), TooDeep> {
        let start = line.len();
        self.write_within(line, LEVELS).inspect_err(|_| line.truncate(start))
    }

    fn write_within(self, line: &mut String, levels: usize) -> Result<(), TooDeep> {
        let source = self.source;
        if self.is_collection() && levels == 0 {
            return Err(TooDeep);
        }
        if self.is_object() {
            // Source texts stand in for the decoded keys, which would take more memory.
            let mut cursor = Cursor(&source[1..]);
            let mut members: Vec<_> = std::iter::from_fn(|| cursor.value().zip(cursor.value())).collect();
            let key = |name| Self::new(name, None).text();
            members.sort_unstable_by(|a, b| key(a.0).cmp(&key(b.0)).then(a.0.as_ptr().cmp(&b.0.as_ptr())));
            line.push('{');
            for (index, (name, value)) in members.into_iter().enumerate() {
                line.push_str(if index == 0 { "" } else { "," });
                Self::new(name, None).write_within(line, levels)?;
                line.push(':');
                Self::new(value, None).write_within(line, levels - 1)?;
            }
            line.push('}');
        } else if self.is_list() {
            line.push('[');
            for (index, item) in self.items().enumerate() {
                line.push_str(if index == 0 { "" } else { "," });
                item.write_within(line, levels - 1)?;
            }
            line.push(']');
        } else if self.is_text() {
            // Only these two escapes have another spelling.
            match (source.contains("\\u") || source.contains("\\/")).then(|| self.text()).flatten() {
                Some(text) => write_quoted(line, &text),
                None => line.push_str(source),
            }
        } else if let Some(Ok(float)) = source.contains(['.', 'e', 'E']).then(|| source.parse::<serde_json::Number>()) {
            // A number with more digits than a float holds stays as it is written.
            let shortest = float.to_string();
            line.push_str(if significant_digits(&shortest) == significant_digits(source) { &shortest } else { source });
        } else {
            // An integer keeps all its digits, however many.
            line.push_str(if source == "-0" { "0" } else { source });
        }
        Ok(())
    }
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

/// Appends `text` as a JSON string.
pub(super) fn write_quoted(line: &mut String, mut text: &str) {
    /// A long text is escaped a part at a time, so that it needs no second copy.
    const PART_BYTES: usize = 1 << 16;
    line.push('"');
    while !text.is_empty() {
        let (part, rest) = text.split_at(text.floor_char_boundary(PART_BYTES));
        let quoted = serde_json::Value::from(part).to_string();
        line.push_str(&quoted[1..quoted.len() - 1]);
        text = rest;
    }
    line.push('"');
}

/// The rest of a well-formed list or object.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn skip_separators(&mut self) {
        self.0 = self.0.trim_start_matches([',', ':', ' ', '\t', '\n', '\r']);
    }

    fn eat(&mut self, bracket: char) -> bool {
        self.skip_separators();
        self.0.strip_prefix(bracket).inspect(|rest| self.0 = rest).is_some()
    }

    /// The next key or value, or `None` at a closing bracket.
    fn value(&mut self) -> Option<&'a str> {
        self.skip_separators();
        if self.0.starts_with([']', '}']) {
            return None;
        }
        let value = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(self.0)).ok()?.get();
        self.0 = &self.0[value.len()..];
        Some(value)
    }
}

/// A string read as bytes, for which serde_json passes an unpaired surrogate on as WTF-8.
pub(super) struct Text<'a>(pub(super) Cow<'a, str>);

impl<'de> Deserialize<'de> for Text<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Self(Cow::default()))
    }
}

impl<'de> Visitor<'de> for Text<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self, E> {
        Ok(Self(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        let mut bytes = bytes.to_vec();
        let mut from = 0;
        while let Some(found) = memchr::memchr(0xED, &bytes[from..]) {
            if let [surrogate @ [_, 0xA0..=0xBF, _], ..] = bytes[from + found..].as_chunks_mut().0 {
                *surrogate = [0xEF, 0xBF, 0xBD];
            }
            from += found + 1;
        }
        let text = String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
        Ok(Self(text.into()))
    }
}
