//! Reading a JSON array of `{role, content, timestamp}`.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Unexpected, Visitor};
use serde_json::value::RawValue;

use super::bad_records;
use super::turn::{Turn, TurnText};
use crate::base::error::{Error, ErrorCause, Location, Result};
use crate::base::time::Timestamp;
use crate::format::plan::Warning;

/// This many different unknown keys get a warning each. One more warning stands for the rest.
const KEYS_NAMED: usize = 20;

/// Gives the turn of each record in `text` to `visit`, and returns warnings about the keys that a turn cannot hold. A
/// record with no timestamp takes `default_time`, and is an error if that is `None`.
pub(super) fn each_turn(
    text: &str,
    default_time: Option<Timestamp>,
    visit: &mut dyn FnMut(TurnText<'_>),
) -> Result<Vec<Warning>> {
    let (mut reader, mut unknown) = (serde_json::Deserializer::from_str(text), UnknownKeys::default());
    let read = reader.deserialize_seq(Records { text, default_time, visit, unknown: &mut unknown });
    let FirstFault(fault) =
        read.and_then(|fault| reader.end().map(|()| fault)).map_err(|error| malformed(text, &error))?;
    if let Some(fault) = fault {
        return Err(fault);
    }
    Ok(unknown.0.iter().enumerate().map(|(place, key)| key.warning(text, place == KEYS_NAMED)).collect())
}

/// The keys that are not saved, in the order in which they first come.
#[derive(Default)]
struct UnknownKeys<'a>(Vec<UnknownKey<'a>>);

struct UnknownKey<'a> {
    name: String,
    /// The first record that has it, and its value there.
    index: usize,
    value: &'a RawValue,
    times: usize,
}

impl<'a> UnknownKeys<'a> {
    fn add(&mut self, name: String, index: usize, value: &'a RawValue) {
        // Once `KEYS_NAMED` keys are listed, one more entry counts all further keys.
        let known = self.0.iter().position(|key| key.name == name).unwrap_or(self.0.len().min(KEYS_NAMED));
        match self.0.get_mut(known) {
            Some(key) => key.times += 1,
            None => self.0.push(UnknownKey { name, index, value, times: 1 }),
        }
    }
}

impl UnknownKey<'_> {
    fn warning(&self, text: &str, stands_for_the_rest: bool) -> Warning {
        let Self { name, index, value, times } = self;
        let what = match times {
            1 => format!("`{name:.80}` of record {} is", index + 1),
            _ if stands_for_the_rest => format!("`{name:.80}` and {} more keys are", times - 1),
            _ => format!("`{name:.80}` of {times} records is"),
        };
        let message = format!("{what} not saved: a record has only a role, content and timestamp");
        Warning::new(message, locate(text, value, format!("$[{index}].{name:.80}")))
    }
}

/// The location of `value`, which borrows from `text`.
fn locate(text: &str, value: &RawValue, path: String) -> Location {
    Location::at(text, value.get().as_ptr().addr() - text.as_ptr().addr(), Some(path))
}

/// The error of the first record that is valid JSON but not a valid turn, if there is one.
struct FirstFault(Option<Error>);

/// Reads the array, and gives each record's turn to `visit` until one record is faulty.
struct Records<'a, 'de> {
    text: &'de str,
    default_time: Option<Timestamp>,
    visit: &'a mut dyn FnMut(TurnText<'_>),
    unknown: &'a mut UnknownKeys<'de>,
}

impl<'de> Visitor<'de> for Records<'_, 'de> {
    type Value = FirstFault;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of records")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut records: A) -> Result<FirstFault, A::Error> {
        let (mut fault, mut index) = (None, 0);
        // Reading goes on after a faulty record, because a later fault in the JSON itself is reported first.
        while let Some(record) = records.next_element_seed(RecordAt { index, unknown: self.unknown })? {
            if fault.is_none() {
                match self.turn(record, index) {
                    Ok(turn) => (self.visit)(turn.text()),
                    Err(error) => fault = Some(error),
                }
            }
            index += 1;
        }
        Ok(FirstFault(fault))
    }
}

impl Records<'_, '_> {
    fn turn(&self, record: Record<'_>, index: usize) -> Result<Turn> {
        let missing =
            |key| bad_records(format!("record {} has no {key}", index + 1)).with_cause(ErrorCause::MalformedRecords);
        let (role, content) =
            (record.role.ok_or_else(|| missing("role"))?, record.content.ok_or_else(|| missing("content"))?);
        let timestamp = match record.timestamp {
            Some(raw) => timestamp(raw).map_err(|error| {
                let location = locate(self.text, raw, format!("$[{index}].timestamp"));
                error.with_code(super::RECORDS_ERROR).with_location(location)
            })?,
            None => self.default_time.ok_or_else(|| missing("timestamp").with_cause(ErrorCause::MissingTimestamp))?,
        };
        Ok(Turn::new(role, content, timestamp))
    }
}

/// Reads a time from a JSON string or number. A number is read from its digits, since an `f64` cannot hold a
/// present-day time to seven decimals.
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
    bad_records(format!("the records cannot be read: {cause:.200}"))
        .with_location(location)
        .with_cause(ErrorCause::MalformedRecords)
}

#[derive(Default)]
struct Record<'a> {
    role: Option<String>,
    content: Option<String>,
    timestamp: Option<&'a RawValue>,
}

/// Reads the record with this index.
struct RecordAt<'a, 'de> {
    index: usize,
    unknown: &'a mut UnknownKeys<'de>,
}

impl<'de> DeserializeSeed<'de> for RecordAt<'_, 'de> {
    type Value = Record<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Record<'de>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for RecordAt<'_, 'de> {
    type Value = Record<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a role, content and timestamp")
    }

    /// Refuses a string in place of a record. serde's own error would quote the whole string, however long.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Record<'de>, E> {
        Err(E::invalid_type(Unexpected::Str(&text[..text.floor_char_boundary(80)]), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Record<'de>, A::Error> {
        let mut record = Record::default();
        while let Some(key) = members.next_key::<String>()? {
            let repeated = if key.eq_ignore_ascii_case("role") {
                std::mem::replace(&mut record.role, members.next_value()?).is_some()
            } else if key.eq_ignore_ascii_case("content") {
                std::mem::replace(&mut record.content, members.next_value()?).is_some()
            } else if key.eq_ignore_ascii_case("timestamp") {
                std::mem::replace(&mut record.timestamp, members.next_value()?).is_some()
            } else {
                self.unknown.add(key, self.index, members.next_value()?);
                continue;
            };
            if repeated {
                return Err(de::Error::custom(format_args!("a record has `{}` twice", key.to_ascii_lowercase())));
            }
        }
        Ok(record)
    }
}
