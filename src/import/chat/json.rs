//! A lenient view of JSON that decodes only what is asked for.
//!
//! Exports have no schema, so a value of an unexpected type reads as absent, and so does `null`. What is never asked
//! for, such as megabytes of base64 or an abandoned branch, is never copied.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::time::Timestamp;

/// Levels in a tool call's arguments.
const ARGUMENT_LEVELS: usize = 128;

/// The source text of one well-formed value.
#[derive(Clone, Copy)]
pub(super) struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str::<&RawValue>(text).ok().map(|raw| Self(raw.get()))
    }

    /// The text of a string. An unpaired surrogate reads as U+FFFD.
    pub(super) fn text(self) -> Option<Cow<'a, str>> {
        let inside = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if memchr::memchr(b'\\', inside.as_bytes()).is_none() {
            return Some(inside.into());
        }
        serde_json::from_str::<Text<'a>>(self.0).ok().map(|text| text.0)
    }

    /// The text of a string, or the digits of a number.
    pub(super) fn name(self) -> Option<Cow<'a, str>> {
        if self.is_number() { Some(self.0.into()) } else { self.text() }
    }

    pub(super) fn list(self) -> Option<Vec<Self>> {
        let items: Vec<&RawValue> = self.0.starts_with('[').then(|| serde_json::from_str(self.0).ok())??;
        Some(items.into_iter().map(|raw| Self(raw.get())).collect())
    }

    pub(super) fn object(self) -> Option<Object<'a>> {
        self.0.starts_with('{').then(|| Object::parse(self.0).ok())?
    }

    /// The members of an object; anything else has none.
    pub(super) fn members(self) -> Object<'a> {
        self.object().unwrap_or_default()
    }

    /// A whole number that is not negative, however it is spelt.
    pub(super) fn count(self) -> Option<u64> {
        let number: f64 = self.name()?.parse().ok()?;
        (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
    }

    pub(super) fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub(super) fn is_collection(self) -> bool {
        self.0.starts_with(['{', '['])
    }

    fn is_number(self) -> bool {
        self.0.starts_with(|first: char| first == '-' || first.is_ascii_digit())
    }

    /// Reads epoch seconds, epoch milliseconds or RFC 3339.
    pub(super) fn timestamp(self) -> Result<Timestamp> {
        let time = self.name().and_then(|text| from_epoch(&text).or_else(|| from_rfc_3339(&text)));
        time.ok_or_else(|| Error::invalid(format!("{:.80} is not a timestamp", self.0)))
    }

    /// The value on one line with no spaces, and with its keys in code point order.
    pub(super) fn compact(self) -> Result<String> {
        let mut line = String::with_capacity(self.0.len());
        self.write_compact(&mut line, ARGUMENT_LEVELS)?;
        Ok(line)
    }

    fn write_compact(self, line: &mut String, levels: usize) -> Result<()> {
        if self.is_collection() && levels == 0 {
            return Err(Error::limit(format!("a tool call's arguments are deeper than {ARGUMENT_LEVELS} levels")));
        }
        if let Some(object) = self.object() {
            line.push('{');
            for (index, (key, value)) in object.0.into_iter().collect::<BTreeMap<_, _>>().into_iter().enumerate() {
                line.extend([if index == 0 { "" } else { "," }, &quoted(&key), ":"]);
                value.write_compact(line, levels - 1)?;
            }
            line.push('}');
        } else if let Some(items) = self.list() {
            line.push('[');
            for (index, item) in items.into_iter().enumerate() {
                line.push_str(if index == 0 { "" } else { "," });
                item.write_compact(line, levels - 1)?;
            }
            line.push(']');
        } else if let Some(text) = self.text() {
            line.push_str(&quoted(&text));
        } else if let Some(Ok(float)) = self.0.contains(['.', 'e', 'E']).then(|| self.0.parse::<serde_json::Number>()) {
            line.push_str(&float.to_string());
        } else {
            // An integer keeps all its digits, however many.
            line.push_str(if self.0 == "-0" { "0" } else { self.0 });
        }
        Ok(())
    }
}

/// `text` as a JSON string.
pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Rounds the decimal digits themselves to a microsecond, halves up, so that binary fractions play no part.
fn from_epoch(number: &str) -> Option<Timestamp> {
    const NANO: i128 = 1_000_000_000;
    let plain: Cow<'_, str> =
        if number.contains(['e', 'E']) { number.parse::<f64>().ok()?.to_string().into() } else { number.into() };
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    let whole_billionths = i128::from(whole.parse::<i64>().ok()?) * NANO;
    let mut digits = fraction.chars().chain(std::iter::repeat('0')).take(9);
    let fraction = digits.try_fold(0, |sum, digit| Some(sum * 10 + i128::from(digit.to_digit(10)?)))?;
    let billionths = if whole.starts_with('-') { whole_billionths - fraction } else { whole_billionths + fraction };
    let per_microsecond = if billionths > 100_000_000_000 * NANO { 1_000_000 } else { 1_000 };
    let microseconds = (billionths + per_microsecond / 2).div_euclid(per_microsecond);
    Timestamp::from_unix_ticks((microseconds * 10).try_into().ok()?).ok()
}

fn from_rfc_3339(text: &str) -> Option<Timestamp> {
    // The parser takes nine digits of a fraction at most, and only seven count.
    let Some((seconds, rest)) = text.split_once('.') else { return text.parse().ok() };
    let (digits, offset) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    format!("{seconds}.{digits:.7}{offset}").parse().ok()
}

/// An object's members in their order. Of a repeated key, the last counts.
#[derive(Default)]
pub(super) struct Object<'a>(Vec<(Cow<'a, str>, Json<'a>)>);

impl<'a> Object<'a> {
    pub(super) fn parse(text: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    pub(super) fn into_members(self) -> impl Iterator<Item = (Cow<'a, str>, Json<'a>)> {
        self.0.into_iter().filter(|(_, value)| !value.is_null())
    }

    /// Whether the key is there, even as `null`.
    pub(super) fn has_key(&self, key: &str) -> bool {
        self.0.iter().any(|(name, _)| name == key)
    }

    pub(super) fn get(&self, key: &str) -> Option<Json<'a>> {
        self.0.iter().rfind(|(name, _)| name == key).map(|(_, value)| *value).filter(|value| !value.is_null())
    }

    pub(super) fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key)?.text()
    }

    /// The first string among `keys`.
    pub(super) fn first_text(&self, keys: &[&str]) -> Option<Cow<'a, str>> {
        keys.iter().find_map(|key| self.text(key))
    }

    /// The string under `key`, or an empty one.
    pub(super) fn text_or_empty(&self, key: &str) -> Cow<'a, str> {
        self.text(key).unwrap_or_default()
    }

    pub(super) fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.0 == "true")
    }

    pub(super) fn list(&self, key: &str) -> Option<Vec<Json<'a>>> {
        self.get(key)?.list()
    }

    /// The object under `key`, or an empty one.
    pub(super) fn child(&self, key: &str) -> Self {
        self.get(key).map(Json::members).unwrap_or_default()
    }

    /// The objects in the list under `key`.
    pub(super) fn children(&self, key: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.list(key).into_iter().flatten().filter_map(Json::object)
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(12)))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((Text(key), value)) = members.next_entry::<_, &RawValue>()? {
            self.0.push((key, Json(value.get())));
        }
        Ok(self)
    }
}

/// A string read as bytes, for which serde_json passes an unpaired surrogate on as WTF-8.
struct Text<'a>(Cow<'a, str>);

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
