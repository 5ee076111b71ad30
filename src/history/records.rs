//! Reading a JSON array of `{role, content, timestamp}`.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor};
use serde_json::value::RawValue;

use super::bad_records;
use super::turn::Turn;
use crate::error::{Error, Location, Result};
use crate::time::Timestamp;

const SHAPE: &str = r#"records look like [{"role": "user", "content": "Hello", "timestamp": "2026-06-04T09:30:00Z"}]; for a chat export, use `romdb import`"#;

/// Reads the turns one at a time. One with no timestamp takes `default_time`, if there is one.
pub(super) fn each_turn(text: &str, default_time: Option<Timestamp>, visit: &mut dyn FnMut(&Turn)) -> Result<()> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let read = reader.deserialize_seq(Records { text, default_time, visit });
    read.and_then(|outcome| reader.end().map(|()| outcome)).map_err(|error| malformed(text, &error))?
}

struct Records<'a> {
    text: &'a str,
    default_time: Option<Timestamp>,
    visit: &'a mut dyn FnMut(&Turn),
}

impl<'de> Visitor<'de> for Records<'_> {
    /// The first record's fault. Reading goes on after one, since a fault in the JSON is reported first.
    type Value = Result<()>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of records")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut records: A) -> Result<Result<()>, A::Error> {
        let (mut outcome, mut index) = (Ok(()), 0);
        while let Some(record) = records.next_element()? {
            outcome = outcome.and_then(|()| self.turn(record, index)).map(|turn| (self.visit)(&turn));
            index += 1;
        }
        Ok(outcome)
    }
}

impl Records<'_> {
    fn turn(&self, record: Record<'_>, index: usize) -> Result<Turn> {
        let missing = |key| bad_records(format!("record {} has no {key}", index + 1)).with_help(SHAPE);
        let (role, content) =
            (record.role.ok_or_else(|| missing("role"))?, record.content.ok_or_else(|| missing("content"))?);
        let timestamp = match record.timestamp {
            Some(raw) => timestamp(raw).map_err(|error| {
                let offset = raw.get().as_ptr().addr() - self.text.as_ptr().addr();
                let location = Location::at(self.text, offset, Some(format!("$[{index}].timestamp")));
                error.with_code(super::RECORDS_ERROR).with_location(location)
            })?,
            None => self.default_time.ok_or_else(|| {
                missing("timestamp").with_help("add one, or give `--generated-at` to stand in for every missing one")
            })?,
        };
        Ok(Turn::new(role, content, timestamp))
    }
}

/// A number is read from its digits, since a binary64 cannot hold seven decimals of a present-day time.
fn timestamp(raw: &RawValue) -> Result<Timestamp> {
    match (serde_json::from_str::<String>(raw.get()), raw.get().parse::<serde_json::Number>()) {
        (Ok(text), _) => text.parse(),
        (_, Ok(number)) if raw.get().contains(['e', 'E']) => number.to_string().parse(),
        _ => raw.get().parse(),
    }
}

fn malformed(text: &str, error: &serde_json::Error) -> Error {
    let line_start: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let location = Location::at(text, line_start + error.column().saturating_sub(1), None);
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    bad_records(format!("the records cannot be read: {cause:.200}")).with_location(location).with_help(SHAPE)
}

#[derive(Default)]
struct Record<'a> {
    role: Option<String>,
    content: Option<String>,
    timestamp: Option<&'a RawValue>,
}

impl<'de> Deserialize<'de> for Record<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Record<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a role, content and timestamp")
    }

    /// serde's own error would quote all of the string.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Err(E::invalid_type(Unexpected::Str(&text[..text.floor_char_boundary(80)]), &self))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(mut key) = members.next_key::<String>()? {
            key.make_ascii_lowercase();
            let repeated = match key.as_str() {
                "role" => std::mem::replace(&mut self.role, members.next_value()?).is_some(),
                "content" => std::mem::replace(&mut self.content, members.next_value()?).is_some(),
                "timestamp" => std::mem::replace(&mut self.timestamp, members.next_value()?).is_some(),
                _ => members.next_value::<IgnoredAny>().map(|_| false)?,
            };
            if repeated {
                return Err(de::Error::custom(format_args!("a record has `{key}` twice")));
            }
        }
        Ok(self)
    }
}
