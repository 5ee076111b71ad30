//! Reading a JSON array of `{role, content, timestamp}`.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::bad_records;
use super::turn::Turn;
use crate::error::{Error, Location, Result};
use crate::time::Timestamp;

const SHAPE: &str = r#"records look like [{"role": "user", "content": "Hello", "timestamp": "2026-06-04T09:30:00Z"}]; for a chat export, use `romdb import`"#;

/// Reads the turns. One with no timestamp takes `default_time`, if there is one.
pub(super) fn parse(text: &str, default_time: Option<Timestamp>) -> Result<Vec<Turn>> {
    let records: Vec<Record<'_>> = serde_json::from_str(text).map_err(|error| malformed(text, &error))?;
    let turns = records.into_iter().enumerate().map(|(index, record)| {
        let missing = |key| bad_records(format!("record {} has no {key}", index + 1)).with_help(SHAPE);
        let (role, content) =
            (record.role.ok_or_else(|| missing("role"))?, record.content.ok_or_else(|| missing("content"))?);
        let timestamp = match record.timestamp {
            Some(raw) => timestamp(raw).map_err(|error| {
                let offset = raw.get().as_ptr().addr() - text.as_ptr().addr();
                let location = Location::at(text, offset, Some(format!("$[{index}].timestamp")));
                error.with_code(super::RECORDS_ERROR).with_location(location)
            })?,
            None => default_time.ok_or_else(|| {
                missing("timestamp").with_help("add one, or give `--generated-at` to stand in for every missing one")
            })?,
        };
        Ok(Turn::new(role, content, timestamp))
    });
    turns.collect()
}

/// A number is read from its digits, since a binary64 cannot hold seven decimals of a present-day time.
fn timestamp(raw: &RawValue) -> Result<Timestamp> {
    match serde_json::from_str(raw.get()) {
        Ok(serde_json::Value::String(text)) => text.parse(),
        Ok(serde_json::Value::Number(number)) if raw.get().contains(['e', 'E']) => number.to_string().parse(),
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
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Record<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a role, content and timestamp")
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
