//! A lenient view of JSON that decodes only what is asked for.
//!
//! Exports have no schema, so a value of an unexpected type reads as absent. What is never asked for, such as megabytes
//! of base64 or an abandoned branch, is never copied.

mod compact;
mod text;

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

pub(super) use self::compact::write_quoted;
pub(super) use self::text::Text;
use super::account::Account;
use super::object::Object;
use crate::base::time::Timestamp;

/// The source text of one well-formed value.
#[derive(Clone, Copy)]
pub(super) struct Json<'a> {
    source: &'a str,
    /// The account in which the objects inside this value note their unread keys. A value that is only peeked at has
    /// none.
    account: Option<&'a Account>,
}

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

    /// The same value with no account, so that looking inside it notes nothing.
    pub(super) fn peek(self) -> Self {
        Self::new(self.source, None)
    }

    /// The same value, whose objects note their unread keys in `account`.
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

    /// The value as an object. Any other value gives an empty object, and is noted as not shown unless it is empty.
    pub(super) fn members(self) -> Object<'a> {
        self.object().unwrap_or_else(|| {
            if let Some(account) = self.account.filter(|_| !self.is_empty()) {
                account.note("value");
            }
            Object::default()
        })
    }

    /// Flattens a list of objects, each of which may have a further list of objects under `key`. Gives the source text
    /// of each object without that key, with a parent before its children.
    ///
    /// It takes one pass and no recursion, however deep the nesting is.
    pub(super) fn flattened(self, key: &str) -> Vec<String> {
        let mut cursor = Cursor(self.source.strip_prefix('[').unwrap_or_default());
        // `open` has the indexes of the objects whose `}` is still to come. `in_list` is whether the cursor is between
        // the items of a list, rather than between the members of an object.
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

    /// A whole number that is not negative, whether it is written as `3`, `3.0` or `"3"`.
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
}

/// The part of a well-formed list or object that has not been read yet.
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
