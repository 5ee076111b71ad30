//! AIKernel's hash of a history: SHA-256 of a canonical JSON document that is never held in memory.

use std::cmp::Ordering;

use sha2::{Digest as _, Sha256};

use super::front_matter::FrontMatter;
use crate::base::digest::Digest;

/// A *lane* is this many bytes of text, which are tested together. The compiler turns that into a few vector
/// instructions.
const LANE: usize = 16;
/// The buffer is hashed in chunks of this many bytes, since SHA-256 is faster on long inputs.
const CHUNK: usize = 2048;
/// The most bytes that are written between two calls of `make_room`: a lane, and then an escaped surrogate pair.
const STEP: usize = LANE + 12;

/// AIKernel orders text by UTF-16 code unit, which differs from `str`'s order above U+FFFF.
pub(super) fn utf16_order(left: &str, right: &str) -> Ordering {
    left.encode_utf16().cmp(right.encode_utf16())
}

/// The ROM hash of a history. The `body` must already be trimmed, and have only LF line ends.
pub(super) fn hash(front: &FrontMatter, body: &str) -> Digest {
    let field_or = |key, default| front.field(key).filter(|text| !text.trim().is_empty()).unwrap_or(default);
    let mut json = JsonHasher { hasher: Sha256::new(), buffer: [0; CHUNK + STEP], filled: 0 };
    json.string_after("{\"entity_id\":", &front.id);
    json.string_after(",\"entity_type\":", field_or("entity_type", "rom"));
    json.string_after(",\"version\":", field_or("version", "1"));
    json.string_after(",\"body\":", body);
    json.syntax(",\"relations\":[");
    for (index, target) in front.relations.iter().enumerate() {
        json.string_after(if index == 0 { "" } else { "," }, target);
    }
    json.syntax("],\"metadata\":{");
    for (index, (key, text)) in front.fields.iter().enumerate() {
        json.string_after(if index == 0 { "" } else { "," }, key);
        json.string_after(":", text);
    }
    json.syntax("}}");
    json.hasher.update(&json.buffer[..json.filled]);
    Digest::from_bytes(json.hasher.finalize().into())
}

/// Writes JSON with the escapes of .NET's serializer into a small buffer, and hashes the buffer as it fills.
struct JsonHasher {
    hasher: Sha256,
    buffer: [u8; CHUNK + STEP],
    filled: usize,
}

impl JsonHasher {
    /// Hashes a full chunk, if there is one, so that the buffer has room for [`STEP`] bytes.
    #[inline]
    fn make_room(&mut self) {
        if self.filled >= CHUNK {
            self.hasher.update(&self.buffer[..CHUNK]);
            self.buffer.copy_within(CHUNK.., 0);
            self.filled -= CHUNK;
        }
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.buffer[self.filled..self.filled + bytes.len()].copy_from_slice(bytes);
        self.filled += bytes.len();
    }

    /// Writes JSON that needs no escapes, of at most [`STEP`] bytes.
    fn syntax(&mut self, text: &'static str) {
        debug_assert!(text.len() <= STEP);
        self.make_room();
        self.put(text.as_bytes());
    }

    /// Writes `syntax`, and then `text` as a JSON string.
    fn string_after(&mut self, syntax: &'static str, text: &str) {
        self.syntax(syntax);
        self.syntax("\"");
        let mut at = 0;
        while at < text.len() {
            self.make_room();
            let rest = &text.as_bytes()[at..];
            let lane = rest.first_chunk().copied().unwrap_or_else(|| {
                // The last lane is padded with NULs. NUL needs an escape, so copying stops at the end of the text.
                let mut last = [0; LANE];
                last[..rest.len()].copy_from_slice(rest);
                last
            });
            self.buffer[self.filled..self.filled + LANE].copy_from_slice(&lane);
            // This branch lets the processor start on the next lane before this one's test is done.
            if !lane.iter().fold(false, |any, &byte| any | needs_escape(byte)) {
                self.filled += LANE;
                at += LANE;
                continue;
            }
            let plain =
                u128::from_le_bytes(lane.map(|byte| u8::from(needs_escape(byte)))).trailing_zeros() as usize / 8;
            self.filled += plain;
            at += plain;
            for character in text[at..].chars() {
                self.escape(character);
                at += character.len_utf8();
                if text.as_bytes().get(at).is_none_or(u8::is_ascii) {
                    break;
                }
                self.make_room();
            }
        }
        self.syntax("\"");
    }

    #[inline]
    fn escape(&mut self, character: char) {
        let code = u32::from(character);
        if let Some(&[escape @ .., length]) = ASCII_ESCAPES.get(code as usize) {
            // All six bytes are written, and then only the escape's own are counted. That avoids a branch which the
            // processor would often mispredict.
            self.put(&escape);
            self.filled -= escape.len() - usize::from(length);
        } else {
            for &unit in character.encode_utf16(&mut [0; 2]).iter() {
                self.put(&unit_escape(unit));
            }
        }
    }
}

/// For each ASCII character, its escape padded to six bytes, and then the escape's length.
const ASCII_ESCAPES: [[u8; 7]; 128] = {
    let mut table = [[0; 7]; 128];
    let mut code = 0;
    while code < table.len() {
        let [_, _, a, b, c, d] = unit_escape(code as u16);
        let (letter, length) = match code as u8 {
            8 => (b'b', 2),
            b'\t' => (b't', 2),
            b'\n' => (b'n', 2),
            12 => (b'f', 2),
            b'\r' => (b'r', 2),
            b'\\' => (b'\\', 2),
            _ => (b'u', 6),
        };
        table[code] = [b'\\', letter, a, b, c, d, length];
        code += 1;
    }
    table
};

#[inline]
const fn unit_escape(unit: u16) -> [u8; 6] {
    const DIGITS: &[u8; 16] = b"0123456789ABCDEF";
    let unit = unit as usize;
    [b'\\', b'u', DIGITS[unit >> 12], DIGITS[unit >> 8 & 15], DIGITS[unit >> 4 & 15], DIGITS[unit & 15]]
}

/// Whether .NET escapes this byte: it is outside printable ASCII, or one of ``"&'+<>\` ``. The test has no branch, so
/// that a lane's bytes are tested in parallel.
#[inline]
fn needs_escape(byte: u8) -> bool {
    (byte.wrapping_sub(b' ') > b'~' - b' ')
        | (byte | 4 == b'&')
        | (byte == b'\'')
        | (byte == b'+')
        | (byte | 2 == b'>')
        | (byte == b'\\')
        | (byte == b'`')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;

    fn escaped_one_at_a_time(text: &str) -> String {
        let escape = |character: char| match "\u{8}\t\n\u{c}\r\\".find(character) {
            Some(index) => format!("\\{}", &"btnfr\\"[index..=index]),
            None if (' '..='~').contains(&character) && !"\"&'+<>`".contains(character) => character.to_string(),
            None => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect(),
        };
        text.chars().map(escape).collect()
    }

    /// Texts of up to a few chunks, in which characters that may need an escape range from rare to adjacent.
    fn bodies() -> impl Strategy<Value = String> {
        let stretches = (1..60_usize).prop_flat_map(|rarity| {
            let character = prop_oneof![any::<char>(), prop::char::range('\0', '\u{ff}')];
            prop::collection::vec((0..rarity, character), 0..6 * CHUNK / (rarity + 1))
        });
        stretches.prop_map(|stretches| {
            let mut plain = ('0'..='9').chain('A'..='Z').chain('a'..='z').cycle();
            let mut body = String::new();
            for (length, character) in stretches {
                body.extend(plain.by_ref().take(length).chain([character]));
            }
            body
        })
    }

    #[test]
    fn lanes_and_chunks_do_not_change_the_hash() {
        let config = Config { cases: 200, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&bodies(), |body| {
            let json = format!(
                r#"{{"entity_id":"","entity_type":"rom","version":"1","body":"{}","relations":[],"metadata":{{}}}}"#,
                escaped_one_at_a_time(&body)
            );
            prop_assert_eq!(hash(&FrontMatter::default(), &body), Digest::of(json));
            Ok(())
        });
        outcome.unwrap();
    }
}
