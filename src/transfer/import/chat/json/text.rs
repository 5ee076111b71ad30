//! Decoding a JSON string that may hold an unpaired surrogate, as one does that was cut in the middle of an emoji.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, Visitor};

/// A string read as bytes, for which serde_json passes an unpaired surrogate on as WTF-8.
pub(crate) struct Text<'a>(pub(crate) Cow<'a, str>);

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
