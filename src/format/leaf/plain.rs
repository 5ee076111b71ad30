//! The commonest leaf: a `rom` leaf with no optional member. Its JSON is a fixed text around three values.
//!
//! Nearly all leaves of a large archive have this form, so it pays to read and write them with no JSON parser.

use super::RomLeaf;
use crate::base::digest::Digest;

pub(super) const BEFORE_DIGEST: &[u8] = br#"{"digest":"sha256:"#;
const BEFORE_ID: &[u8] = br#"","id":""#;
const BEFORE_SIZE: &[u8] = br#"","kind":"rom","size":"#;
const END: &[u8] = b"}";
const BEFORE_ID_BYTES: usize = BEFORE_DIGEST.len() + 64 + BEFORE_ID.len();

/// The values of such a leaf.
#[derive(Clone, Copy)]
pub(crate) struct PlainRom<'l> {
    pub(crate) digest: Digest,
    pub(crate) size: u64,
    /// The bytes between the quotes, which nothing has checked.
    pub(crate) id: &'l [u8],
}

impl<'l> PlainRom<'l> {
    /// `None` if the leaf has an optional member, or an id that JSON must escape.
    pub(super) fn of(leaf: &'l RomLeaf) -> Option<Self> {
        let RomLeaf {
            id,
            digest,
            size,
            states: None,
            rom_hash: None,
            turns: None,
            run: None,
            endorses: None,
            from: None,
            by: None,
        } = leaf
        else {
            return None;
        };
        Some(Self { digest: *digest, size: *size, id: id.as_str().as_bytes() }).filter(|rom| !has_special_byte(rom.id))
    }

    /// `None` unless [`write`](Self::write) gives `leaf` back, byte for byte.
    pub(crate) fn parse(leaf: &'l [u8]) -> Option<Self> {
        let (hex, rest) = leaf.strip_prefix(BEFORE_DIGEST)?.split_first_chunk::<64>()?;
        let rest = rest.strip_prefix(BEFORE_ID)?.strip_suffix(END)?;
        let (rest, digits) = rest.split_at(rest.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
        let size =
            digits.iter().try_fold(0_u64, |size, digit| size.checked_mul(10)?.checked_add((digit - b'0').into()))?;
        let digest = Digest::from_bytes(const_hex::decode_to_array(hex).ok()?);
        let is_exact = digest.hex() == *hex && matches!(digits, [_] | [b'1'..=b'9', ..]);
        is_exact.then_some(Self { digest, size, id: rest.strip_suffix(BEFORE_SIZE)? })
    }

    /// As [`parse`](Self::parse), for a `leaf` that [`write`](Self::write) has made with this digest and size.
    pub(crate) fn written_as(leaf: &'l [u8], digest: Digest, size: u64) -> Option<Self> {
        let after_id = BEFORE_SIZE.len() + size.checked_ilog10().unwrap_or(0) as usize + 1 + END.len();
        Some(Self { digest, size, id: leaf.get(BEFORE_ID_BYTES..leaf.len().checked_sub(after_id)?)? })
    }

    /// Adds the leaf's JSON to `leaf`.
    pub(crate) fn write(self, leaf: &mut Vec<u8>) {
        leaf.extend_from_slice(BEFORE_DIGEST);
        leaf.extend_from_slice(&self.digest.hex());
        leaf.extend_from_slice(BEFORE_ID);
        leaf.extend_from_slice(self.id);
        leaf.extend_from_slice(BEFORE_SIZE);
        leaf.extend_from_slice(itoa::Buffer::new().format(self.size).as_bytes());
        leaf.extend_from_slice(END);
    }

    /// The most bytes that [`write`](Self::write) adds.
    pub(crate) fn most_bytes(self) -> usize {
        BEFORE_ID_BYTES + self.id.len() + BEFORE_SIZE.len() + 20 + END.len()
    }

    /// `None` if the id is not valid, or has a character that means something else in JSON.
    pub(crate) fn to_leaf(self) -> Option<RomLeaf> {
        let (Self { digest, size, .. }, id) =
            (self, str::from_utf8(self.id).ok().filter(|_| !has_special_byte(self.id))?);
        let (states, rom_hash, turns, run, endorses, from, by) = Default::default();
        Some(RomLeaf { id: id.parse().ok()?, digest, size, states, rom_hash, turns, run, endorses, from, by })
    }
}

/// Whether `text` has a character that means something else in JSON.
pub(super) fn has_special_byte(text: &[u8]) -> bool {
    text.iter().fold(false, |any, byte| any | matches!(byte, ..b' ' | b'"' | b'\\'))
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::format::leaf::Leaf;

    /// Many copies of `leaf` with one change each. The quick way to read and write each agrees with the JSON parser.
    pub(in crate::format::leaf) fn changed_leaves(leaf: &str) -> impl Iterator<Item = Vec<u8>> {
        let pieces = ["0", "A", "é", " ", "\t", "\"", "\\", "\\u0041", "/", "99999999999999999999", r#"","by":"x"#, ""];
        let mut random = fastrand::Rng::with_seed(1);
        (0..20_000).map(move |_| {
            let (at, piece) = (random.usize(..leaf.len()), pieces[random.usize(..pieces.len())]);
            let changed = [&leaf[..at], piece, &leaf[at + random.usize(..2)..]].concat().into_bytes();
            assert_eq!(Leaf::decode(&changed).ok(), Leaf::decode_json(&changed).ok());
            if let Ok(leaf) = Leaf::decode(&changed) {
                assert_eq!(leaf.encode().unwrap(), leaf.encode_json().unwrap());
            }
            changed
        })
    }

    #[test]
    fn a_plain_leaf_is_written_back_exactly_and_means_what_its_json_does() {
        let leaf = format!(r#"{{"digest":"{}","id":"material://a/b","kind":"rom","size":10}}"#, Digest::of("x"));
        let mut plain = 0;
        for changed in changed_leaves(&leaf) {
            let Some(rom) = PlainRom::parse(&changed) else { continue };
            let mut written = Vec::new();
            rom.write(&mut written);
            assert!(written == changed && written.len() <= rom.most_bytes());
            assert_eq!(PlainRom::written_as(&written, rom.digest, rom.size).unwrap().id, rom.id);
            plain += usize::from(rom.to_leaf().is_some());
        }
        assert!(plain > 500, "{plain}");
    }
}
