//! Decoding a JSON string that may hold an unpaired surrogate, as one does that was cut in the middle of an emoji.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, Visitor};

/// A JSON string in which each unpaired surrogate has become U+FFFD.
///
/// serde_json refuses an unpaired surrogate in a `str`, so the string is requested as bytes. The surrogate then arrives
/// in WTF-8, as `ED A0..=BF xx`. The JSON's source is always a `str`, so nothing else in those bytes can be invalid.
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

    /// A string with no escapes, which is a slice of the source.
    fn visit_borrowed_bytes<E: de::Error>(self, bytes: &'de [u8]) -> Result<Self, E> {
        Ok(Self(str::from_utf8(bytes).map_err(E::custom)?.into()))
    }

    /// A string with escapes, which serde_json has resolved.
    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Self, E> {
        let mut bytes = bytes.to_vec();
        let mut from = 0;
        while let Some(found) = memchr::memchr(0xED, &bytes[from..]) {
            if let [surrogate @ [_, 0xA0..=0xBF, _], ..] = bytes[from + found..].as_chunks_mut().0 {
                *surrogate = [0xEF, 0xBF, 0xBD];
            }
            from += found + 1;
        }
        Ok(Self(String::from_utf8(bytes).map_err(E::custom)?.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::Text;

    #[test]
    fn every_mix_of_surrogates_and_other_characters_decodes_as_utf_16_does() {
        // U+D7A3 begins with the same byte in UTF-8 as a surrogate does in WTF-8.
        let pieces = [
            ("", None),
            ("a", Some(0x61)),
            ("힣", Some(0xD7A3)),
            (r"\n", Some(0x0A)),
            (r"\ud7a3", Some(0xD7A3)),
            (r"\ud83d", Some(0xD83D)),
            (r"\ude00", Some(0xDE00)),
        ];
        for number in 0..pieces.len().pow(4) {
            let chosen = [0, 1, 2, 3].map(|place| pieces[number / pieces.len().pow(place) % pieces.len()]);
            let json = format!("\"{}\"", chosen.map(|(source, _)| source).concat());
            let units: Vec<u16> = chosen.iter().filter_map(|(_, unit)| *unit).collect();
            let Text(text) = serde_json::from_str(&json).unwrap();
            assert_eq!(text, String::from_utf16_lossy(&units), "{json}");
        }
    }

    #[test]
    fn bytes_that_are_not_utf_8_are_refused() {
        for json in [&b"\"\xff\""[..], b"\"\\n\xff\""] {
            assert!(serde_json::from_slice::<Text<'_>>(json).is_err());
        }
    }
}
