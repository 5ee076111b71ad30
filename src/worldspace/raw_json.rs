//! Reading a caller's JSON as it was written, and passing large JSON on without spare copies.
//!
//! Parsing JSON into a tree of values rounds numbers, sorts keys, and takes up to ninety times the memory of the text.
//! A message is therefore first split into [`Members`], which stay text. The large members are taken out. Only a
//! remainder that passes [`require_small`] is given to a parser that builds a tree.

use std::{fmt, io};

use serde::de::{DeserializeSeed, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::base::error::{Error, Result};
use crate::base::limits;

/// The most members in an object that is split. Only objects with fixed field names are split, never one whose keys the
/// caller chooses.
const MOST_MEMBERS: usize = 64;
/// A tree is built only from JSON with at most this many bytes, and at most [`SMALL_VALUES`] values.
const SMALL_BYTES: usize = 1 << 20;
const SMALL_VALUES: usize = 2048;

/// The members of a JSON object, each still the text that was sent.
#[derive(Default)]
pub(crate) struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Members<'a> {
    /// Splits a JSON object, which errors call `what`. A repeated key is refused.
    pub(crate) fn of(what: &str, json: &'a [u8]) -> Result<Self> {
        read_object(what, json, Self::default())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.iter().find_map(|(key, value)| (key == name).then_some(value))
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<&'a RawValue> {
        let position = self.0.iter().position(|(key, _)| key == name)?;
        Some(self.0.remove(position).1)
    }

    pub(crate) fn set(&mut self, name: &str, value: &'a RawValue) {
        self.remove(name);
        self.0.push((name.to_owned(), value));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.0.iter().map(|(key, value)| (key.as_str(), *value))
    }

    /// The object as JSON, if it passes [`require_small`].
    pub(crate) fn to_small_json(&self, what: &str) -> Result<Box<RawValue>> {
        limits::check(what, self.iter().map(|(_, value)| value.get().len()).sum(), SMALL_BYTES)?;
        let json = serde_json::value::to_raw_value(self).map_err(|error| unreadable(what, &error))?;
        require_small(what, json.get().as_bytes()).map(|()| json)
    }
}

impl Serialize for Members<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(key) = object.next_key::<String>()? {
            if key.len() > limits::NAME_BYTES {
                return Err(A::Error::custom(format_args!("unknown field `{key:.80}`")));
            }
            if self.get(&key).is_some() {
                return Err(A::Error::custom(format_args!("the key `{key:.80}` is repeated")));
            }
            if self.0.len() == MOST_MEMBERS {
                return Err(A::Error::custom(format_args!("there are more than {MOST_MEMBERS} fields")));
            }
            self.0.push((key, object.next_value()?));
        }
        Ok(self)
    }
}

pub(crate) fn is_string(value: &RawValue) -> bool {
    value.get().starts_with('"')
}

/// Counts the members of an object without keeping any of them.
pub(super) fn count_members(what: &str, json: &[u8]) -> Result<usize> {
    struct Count;

    impl<'de> Visitor<'de> for Count {
        type Value = usize;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<usize, A::Error> {
            let mut count = 0;
            while object.next_entry::<&RawValue, IgnoredAny>()?.is_some() {
                count += 1;
            }
            Ok(count)
        }
    }

    read_object(what, json, Count)
}

/// Splits a JSON array, which errors call `what`, into the text of each item. More than `most` items are refused.
pub(super) fn items_of<'a>(what: &str, json: &'a [u8], most: usize) -> Result<Vec<&'a RawValue>> {
    struct Items(usize);

    impl<'de> Visitor<'de> for Items {
        /// `None` if there are too many.
        type Value = Option<Vec<&'de RawValue>>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Self::Value, A::Error> {
            let mut items = Vec::new();
            while let Some(item) = array.next_element()? {
                if items.len() == self.0 {
                    while array.next_element::<IgnoredAny>()?.is_some() {}
                    return Ok(None);
                }
                items.push(item);
            }
            Ok(Some(items))
        }
    }

    if !json.trim_ascii_start().starts_with(b"[") {
        return Err(Error::invalid(format!("{what} must be a JSON array")));
    }
    let mut reader = serde_json::Deserializer::from_slice(json);
    let items = reader.deserialize_seq(Items(most)).and_then(|items| reader.end().map(|()| items));
    let too_many = || Error::limit(format!("{what} is past the limit of {most} items"));
    items.map_err(|error| unreadable(what, &error))?.ok_or_else(too_many)
}

fn read_object<'a, V: Visitor<'a>>(what: &str, json: &'a [u8], visitor: V) -> Result<V::Value> {
    // If a string stands where an object is due, serde's own error quotes the whole string, at up to six times its
    // size.
    if !json.trim_ascii_start().starts_with(b"{") {
        serde_json::from_slice::<IgnoredAny>(json).map_err(|error| unreadable(what, &error))?;
        return Err(Error::invalid(format!("{what} must be a JSON object")));
    }
    let mut reader = serde_json::Deserializer::from_slice(json);
    let value = reader.deserialize_map(visitor).and_then(|value| reader.end().map(|()| value));
    value.map_err(|error| unreadable(what, &error))
}

/// The text of a JSON string. `None` if `json` is not a string, or has half of a surrogate pair.
///
/// serde_json would build the text in a growing buffer and then copy it, which takes up to three times its size.
pub(super) fn unquote(json: &RawValue) -> Option<String> {
    let mut rest = json.get().strip_prefix('"')?.strip_suffix('"')?;
    let mut text = String::with_capacity(rest.len());
    while let Some((plain, escaped)) = rest.split_once('\\') {
        let (character, after) = unescape(escaped)?;
        text.push_str(plain);
        text.push(character);
        rest = after;
    }
    text.push_str(rest);
    text.shrink_to_fit();
    Some(text)
}

/// The character that an escape stands for, and what follows it. `escaped` begins after the backslash.
fn unescape(escaped: &str) -> Option<(char, &str)> {
    let unit = |text: &str| u16::from_str_radix(text.get(..4)?, 16).ok();
    let (letter, rest) = escaped.split_at_checked(1)?;
    let character = match letter {
        "b" => '\u{8}',
        "f" => '\u{c}',
        "n" => '\n',
        "r" => '\r',
        "t" => '\t',
        "u" => {
            let (first, after) = (unit(rest)?, rest.get(4..)?);
            let second = after.strip_prefix("\\u").and_then(unit);
            let character = char::decode_utf16([first].into_iter().chain(second)).next()?.ok()?;
            return Some((character, if character.len_utf16() == 1 { after } else { after.get(6..)? }));
        }
        itself => itself.chars().next()?,
    };
    Some((character, rest))
}

fn unreadable(what: &str, error: &serde_json::Error) -> Error {
    Error::invalid(format!("invalid JSON in {what}: {error}"))
}

/// Writes JSON of up to `limit` bytes. The length is measured first, since a growing buffer leaves copies behind.
pub(crate) fn write_json(what: &str, value: &impl Serialize, limit: usize) -> Result<Vec<u8>> {
    struct Length(usize);

    impl io::Write for Length {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let unwritable = |error| Error::internal(format_args!("{what} cannot be written as JSON")).with_source(error);
    let mut length = Length(0);
    serde_json::to_writer(&mut length, value).map_err(unwritable)?;
    limits::check(what, length.0, limit)?;
    let mut json = Vec::with_capacity(length.0);
    serde_json::to_writer(&mut json, value).map_err(unwritable).map(|()| json)
}

/// Refuses JSON that is too large to parse into a tree. A syntax error passes, and is left for the parser to report.
pub(crate) fn require_small(what: &str, json: &[u8]) -> Result<()> {
    limits::check(what, json.len(), SMALL_BYTES)?;
    let mut count = 0;
    _ = Tally(&mut count).deserialize(&mut serde_json::Deserializer::from_slice(json));
    if count > SMALL_VALUES {
        return Err(Error::limit(format!("{what} is past the limit of {SMALL_VALUES} JSON values")));
    }
    Ok(())
}

/// Counts a JSON value and every value inside it.
struct Tally<'a>(&'a mut usize);

impl<'de> DeserializeSeed<'de> for Tally<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        *self.0 += 1;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Tally<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Tally(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while object.next_key::<IgnoredAny>()?.is_some() {
            object.next_value_seed(Tally(self.0))?;
        }
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn a_string_is_unquoted_as_serde_json_does(
            json in r#""([aué😀]|\\["\\/bfnrt]|\\u(0000|00e9|FFFF|d83d|DBFF|de00|DC00)){0,6}""#,
        ) {
            let raw = RawValue::from_string(json.clone()).unwrap();
            proptest::prop_assert_eq!(unquote(&raw), serde_json::from_str::<String>(&json).ok());
        }
    }
}
