//! JSON handled as text, so that no number passes through a float.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::base::limits;

/// An object's members in the order written, repeated keys included.
pub(super) struct Members<'a>(pub(super) Vec<(String, &'a RawValue)>);

impl<'a> Members<'a> {
    /// `None` if `json` is not an object.
    pub(super) fn of(json: &'a RawValue) -> Option<Self> {
        read(json)
    }

    /// The member named `key`, unless it is null.
    pub(super) fn get(&self, key: &str) -> Option<&'a RawValue> {
        self.0.iter().rfind(|(name, _)| name == key).map(|(_, value)| *value).filter(|value| !is_null(value))
    }

    /// The member named `key`, if it is a `T`.
    pub(super) fn read<T: Deserialize<'a>>(&self, key: &str) -> Option<T> {
        read(self.get(key)?)
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Object;

        impl<'de> Visitor<'de> for Object {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Members<'de>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Members)
            }
        }

        deserializer.deserialize_map(Object)
    }
}

/// `None` if `json` is not a `T`.
pub(super) fn read<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Option<T> {
    serde_json::from_str(json.get()).ok()
}

pub(super) fn is_null(json: &RawValue) -> bool {
    json.get() == "null"
}

/// The text that `json` becomes in a run's value: a string's own text, or else compact JSON.
pub(super) fn as_text(json: &RawValue) -> String {
    read(json).unwrap_or_else(|| compact(json))
}

/// `json` on one line, with sorted keys, and with each number as it was written. Sorting gives a replay the same text
/// even if the server orders its keys differently in each process.
pub(super) fn compact(json: &RawValue) -> String {
    let mut text = String::with_capacity(json.get().len());
    write_compact(json, limits::NESTING, &mut text);
    text
}

/// Compacts `levels` levels of nesting. Each level parses its text once more, so anything deeper is copied with only
/// its line ends removed.
fn write_compact(json: &RawValue, levels: usize, out: &mut String) {
    let (written, quote) = (json.get(), |text: String| serde_json::Value::String(text).to_string());
    if levels > 0
        && written.starts_with('{')
        && let Some(Members(mut members)) = Members::of(json)
    {
        members.sort_by(|(left, _), (right, _)| left.cmp(right));
        out.push('{');
        for (position, (key, value)) in members.into_iter().enumerate() {
            out.extend([if position > 0 { "," } else { "" }, &quote(key), ":"]);
            write_compact(value, levels - 1, out);
        }
        out.push('}');
    } else if levels > 0
        && written.starts_with('[')
        && let Some(items) = read::<Vec<&RawValue>>(json)
    {
        out.push('[');
        for (position, item) in items.into_iter().enumerate() {
            out.push_str(if position > 0 { "," } else { "" });
            write_compact(item, levels - 1, out);
        }
        out.push(']');
    } else if written.starts_with('"')
        && let Some(text) = read(json)
    {
        out.push_str(&quote(text));
    } else {
        // A line end in JSON can only be white space between tokens, so it is safe to remove.
        out.extend(written.split(['\n', '\r']));
    }
}

/// The JSON Schema type of `json`. A number is an integer if it has no fraction, however it is spelt.
pub(super) fn type_of(json: &str) -> &'static str {
    match json.as_bytes().first() {
        Some(b'n') => "null",
        Some(b't' | b'f') => "boolean",
        Some(b'"') => "string",
        Some(b'[') => "array",
        Some(b'{') => "object",
        _ if is_whole(json) => "integer",
        _ => "number",
    }
}

fn is_whole(number: &str) -> bool {
    let (decimal, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = decimal.split_once('.').unwrap_or((decimal, ""));
    let digits = [whole.trim_start_matches('-'), fraction].concat();
    let significant = digits.trim_end_matches('0');
    // How far the last digit that is not zero stands to the right of the point, before the exponent moves it.
    let places = fraction.len() as i64 - (digits.len() - significant.len()) as i64;
    significant.is_empty() || exponent.parse().map_or(!exponent.starts_with('-'), |exponent: i64| exponent >= places)
}

/// `json`, with U+FFFD in place of each escape that is half of a surrogate pair. Cutting a string in JavaScript can
/// leave such a half.
pub(super) fn mend_surrogates(json: &str) -> Cow<'_, str> {
    const ESCAPE: usize = r"\ud83d".len();

    let unit = |at: usize| u16::from_str_radix(json.get(at..at + ESCAPE)?.strip_prefix(r"\u")?, 16).ok();
    let (mut mended, mut next) = (Cow::Borrowed(json), 0);
    for at in memchr::memchr_iter(b'\\', json.as_bytes()) {
        if at < next {
            continue;
        }
        next = match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + ESCAPE), Some(0xDC00..=0xDFFF)) => at + 2 * ESCAPE,
            Some(0xD800..=0xDFFF) => {
                mended.to_mut().replace_range(at..at + ESCAPE, r"\ufffd");
                at + ESCAPE
            }
            _ => at + 2,
        };
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_an_integer_by_its_exact_value() {
        let long = "9".repeat(400);
        for whole in ["0", "-0.0", "0e-9", "7", "7.00", "1.5e1", "100E-2", "1e+400", "1e99999999999999999999", &long] {
            assert_eq!(type_of(whole), "integer", "{whole}");
        }
        for broken in ["0.5", "-1.25e1", "100e-3", "9007199254740993.5", "1e-400", "1e-99999999999999999999"] {
            assert_eq!(type_of(broken), "number", "{broken}");
        }
    }

    #[test]
    fn compact_json_keeps_digits_and_repeated_keys_at_any_depth() {
        let compacted = |json: &str| compact(serde_json::from_str(json).unwrap());
        let json = "{\"b\": [1.10,\n 1e400, {}], \"a\": \"\\u00e9\\n\", \"b\": -0}";
        assert_eq!(compacted(json), r#"{"a":"é\n","b":[1.10,1e400,{}],"b":-0}"#);
        let nested = |open: &str| format!("{}0.10{}", open.repeat(5000), "]".repeat(5000));
        assert_eq!(compacted(&nested("[\r\n")), nested("["));
    }

    #[test]
    fn only_unpaired_surrogates_are_replaced() {
        let cases = [
            (r"\ud83d", r"\ufffd"),
            (r"\uDE00\ud83d\ude00\ud83d\n", r"\ufffd\ud83d\ude00\ufffd\n"),
            (r"\ud83d\ud83d\ude00", r"\ufffd\ud83d\ude00"),
            (r"\\ud83d \\\ud83d \éééé \u12", r"\\ud83d \\\ufffd \éééé \u12"),
        ];
        for (json, mended) in cases {
            assert_eq!(mend_surrogates(json), mended);
        }
    }
}
