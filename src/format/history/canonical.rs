//! AIKernel's hash of a history: SHA-256 of a canonical JSON document that is never held in memory.

use std::cmp::Ordering;

use sha2::{Digest as _, Sha256};

use super::front_matter::FrontMatter;
use crate::base::digest::Digest;

/// A *lane* is this many bytes of text, which are tested together. The compiler turns that into a few vector
/// instructions.
const LANE: usize = u64::BITS as usize;
/// The block of SHA-256.
const BLOCK: usize = 64;
/// The buffer is hashed once it has this many bytes. With so few, the processor escapes the next while it hashes these.
const CHUNK: usize = 3 * BLOCK;
/// More bytes than are written between two calls of `make_room`: six for each byte of a lane, and a spare lane.
const STEP: usize = 8 * LANE;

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
    /// Hashes the whole blocks once there is a chunk of them, so that the buffer has room for [`STEP`] bytes.
    #[inline]
    fn make_room(&mut self) {
        if self.filled >= CHUNK {
            let whole = self.filled / BLOCK * BLOCK;
            self.hasher.update(&self.buffer[..whole]);
            self.buffer.copy_within(whole..whole + BLOCK, 0);
            self.filled -= whole;
        }
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.put_first(bytes.len(), bytes);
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
        let (mut at, mut last) = (0, [0; 2 * LANE]);
        while at < text.len() {
            let rest = &text.as_bytes()[at..];
            let window = rest.first_chunk().unwrap_or_else(|| {
                // A space needs no escape, so the padding is passed over.
                last.fill(b' ');
                last[..rest.len()].copy_from_slice(rest);
                &last
            });
            at += self.lane(&text[at..], window);
        }
        self.syntax("\"");
    }

    /// Writes the first lane of `text`, and tells how many bytes that was. It is more if a character crosses its end.
    ///
    /// `window` is the first two lanes. Each stretch between escapes is copied from there as a whole lane, of which
    /// only its own bytes are counted. That is quicker than a copy of the exact length.
    #[inline]
    fn lane(&mut self, text: &str, window: &[u8; 2 * LANE]) -> usize {
        let (mut escapes, mut done) = (escapes_in(window), 0);
        self.make_room();
        loop {
            let next = (escapes.trailing_zeros() as usize).min(text.len()).min(LANE);
            self.put_first(next - done, &window[done..][..LANE]);
            if escapes == 0 {
                return next;
            }
            done = next + self.escape(text, next);
            while done < LANE && !window[done].is_ascii() {
                done += self.escape(text, done);
            }
            if done >= LANE {
                return done;
            }
            escapes &= u64::MAX << done;
        }
    }

    /// Writes all of `bytes`, and counts only the first `count`.
    #[inline]
    fn put_first(&mut self, count: usize, bytes: &[u8]) {
        self.buffer[self.filled..][..bytes.len()].copy_from_slice(bytes);
        self.filled += count;
    }

    /// Writes the escape of the character at `at` in `text`, and gives that character's length.
    #[inline]
    fn escape(&mut self, text: &str, at: usize) -> usize {
        if let Some([escape @ .., length]) = ASCII_ESCAPES.get(usize::from(text.as_bytes()[at])) {
            self.put_first(usize::from(*length), escape);
            return 1;
        }
        let character = text[at..].chars().next().unwrap_or_default();
        for &unit in character.encode_utf16(&mut [0; 2]).iter() {
            self.put(&unit_escape(unit));
        }
        character.len_utf8()
    }
}

/// One bit for each byte of the first lane, from the lowest up. It is set if the byte needs an escape.
#[inline]
fn escapes_in(window: &[u8; 2 * LANE]) -> u64 {
    /// Multiplying by this moves the lowest bit of each byte into the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut flags = [0; LANE];
    for (flag, byte) in flags.iter_mut().zip(window) {
        *flag = u8::from(needs_escape(*byte));
    }
    let words = flags.as_chunks().0.iter().rev();
    words.fold(0, |bits, word| bits << 8 | u64::from_le_bytes(*word).wrapping_mul(GATHER) >> 56)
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

    /// Texts of many chunks, in which characters that may need an escape range from rare to adjacent.
    fn bodies() -> impl Strategy<Value = String> {
        let stretches = (1..60_usize).prop_flat_map(|rarity| {
            let character = prop_oneof![any::<char>(), prop::char::range('\0', '\u{ff}')];
            prop::collection::vec((0..rarity, character), 0..60 * CHUNK / (rarity + 1))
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
