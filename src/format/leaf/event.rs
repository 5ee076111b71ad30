//! The leaves of streams: one for each event, and one that says which events a history was made from.

use std::fmt;
use std::ops::Range;

use serde::Serialize;

use super::plain::{BEFORE_DIGEST, has_special_byte};
use crate::base::digest::Digest;
use crate::base::id::RomId;
use crate::base::stream_id::StreamId;

/// How many random bytes follow an event's own in its content. Without them, nobody can test a guess against its digest.
pub(crate) const SALT_BYTES: usize = 16;

/// One event of a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct EventLeaf {
    pub(crate) stream: StreamId,
    /// The event's number in its stream, from 0.
    pub(crate) seq: u64,
    /// The SHA-256 of the event's bytes and then its salt.
    pub(crate) digest: Digest,
    /// The size of the event, without its salt.
    pub(crate) size: u64,
    /// An earlier event of the stream, most of which is in this one too. That event cannot be erased without this one.
    ///
    /// So this event may be compressed against that one, or against any that it repeats in turn, and against no other.
    pub(crate) repeats: Option<u64>,
    /// In the original of a file that was rewritten: this event is now the line with this number, from 0, and the lines
    /// that were there and after it are no longer in the file.
    pub(crate) line: Option<u64>,
    /// The subject for whom the signing key says that it acted.
    pub(crate) by: Option<String>,
}

/// Says which events are the source of an imported history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OriginalLeaf {
    pub(crate) id: RomId,
    pub(crate) stream: StreamId,
    /// The numbers of the events, in the order in which their bytes make up the source.
    pub(crate) events: Vec<Range<u64>>,
}

/// Consecutive events of one stream.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct EventRange {
    /// The stream.
    pub stream: StreamId,
    /// The first event's number.
    pub start: u64,
    /// The number after the last event's.
    pub end: u64,
}

impl EventRange {
    /// The events of `stream` with these numbers.
    pub fn new(stream: &StreamId, numbers: Range<u64>) -> Self {
        Self { stream: stream.clone(), start: numbers.start, end: numbers.end }
    }

    pub(crate) fn of_one(stream: &StreamId, seq: u64) -> Self {
        Self::new(stream, seq..seq.saturating_add(1))
    }

    /// The events' numbers.
    pub(crate) fn numbers(&self) -> Range<u64> {
        self.start..self.end
    }
}

impl fmt::Display for EventRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stream, start, end } = self;
        match end.saturating_sub(*start) {
            0 => write!(f, "no event of {stream}"),
            1 => write!(f, "event {start} of {stream}"),
            _ => write!(f, "events {start} to {} of {stream}", end - 1),
        }
    }
}

const BEFORE_SEQ: &[u8] = br#"","kind":"event","seq":"#;
const BEFORE_SIZE: &[u8] = br#","size":"#;
const BEFORE_STREAM: &[u8] = br#","stream":""#;
const END: &[u8] = br#""}"#;

/// The values of an `event` leaf with no optional member. Its JSON is a fixed text around them, so it is read and written
/// with no JSON parser, and stored without that text.
#[derive(Clone, Copy)]
pub(crate) struct PlainEvent<'l> {
    pub(crate) digest: Digest,
    pub(crate) seq: u64,
    pub(crate) size: u64,
    /// The bytes between the quotes, which nothing has checked.
    pub(crate) stream: &'l [u8],
}

impl<'l> PlainEvent<'l> {
    /// `None` if the leaf has an optional member, or an id that JSON must escape.
    pub(super) fn of(leaf: &'l EventLeaf) -> Option<Self> {
        let EventLeaf { stream, seq, digest, size, repeats: None, line: None, by: None } = leaf else { return None };
        let stream = stream.as_str().as_bytes();
        (!has_special_byte(stream)).then_some(Self { digest: *digest, seq: *seq, size: *size, stream })
    }

    /// `None` unless [`write`](Self::write) gives `leaf` back, byte for byte.
    pub(crate) fn parse(leaf: &'l [u8]) -> Option<Self> {
        let (hex, rest) = leaf.strip_prefix(BEFORE_DIGEST)?.split_first_chunk::<64>()?;
        let (seq, rest) = split_number(rest.strip_prefix(BEFORE_SEQ)?)?;
        let (size, rest) = split_number(rest.strip_prefix(BEFORE_SIZE)?)?;
        let stream = rest.strip_prefix(BEFORE_STREAM)?.strip_suffix(END)?;
        let digest = Digest::from_bytes(const_hex::decode_to_array(hex).ok()?);
        (digest.hex() == *hex).then_some(Self { digest, seq, size, stream })
    }

    /// Adds the leaf's JSON to `leaf`.
    pub(crate) fn write(self, leaf: &mut Vec<u8>) {
        let (hex, mut seq, mut size) = (self.digest.hex(), itoa::Buffer::new(), itoa::Buffer::new());
        let (seq, size) = (seq.format(self.seq).as_bytes(), size.format(self.size).as_bytes());
        for part in [BEFORE_DIGEST, &hex, BEFORE_SEQ, seq, BEFORE_SIZE, size, BEFORE_STREAM, self.stream, END] {
            leaf.extend_from_slice(part);
        }
    }

    /// The most bytes that [`write`](Self::write) adds.
    pub(crate) fn most_bytes(self) -> usize {
        let fixed = [BEFORE_DIGEST, BEFORE_SEQ, BEFORE_SIZE, BEFORE_STREAM, END].map(<[u8]>::len);
        fixed.iter().sum::<usize>() + 64 + 2 * 20 + self.stream.len()
    }

    /// `None` if the id is not valid, or has a character that means something else in JSON.
    pub(super) fn to_leaf(self) -> Option<EventLeaf> {
        let Self { digest, seq, size, stream } = self;
        let stream = str::from_utf8(stream).ok().filter(|_| !has_special_byte(stream))?.parse().ok()?;
        Some(EventLeaf { stream, seq, digest, size, repeats: None, line: None, by: None })
    }
}

/// The number at the start of `bytes`, if it is written as JSON writes it, and the bytes after it.
fn split_number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, rest) = bytes.split_at(bytes.iter().position(|byte| !byte.is_ascii_digit())?);
    let number = str::from_utf8(digits).ok()?.parse().ok()?;
    matches!(digits, [_] | [b'1'..=b'9', ..]).then_some((number, rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::leaf::Leaf;
    use crate::format::leaf::plain::tests::changed_leaves;

    #[test]
    fn a_plain_event_is_written_back_exactly_and_means_what_its_json_does() {
        let digest = Digest::of("x");
        let leaf = format!(r#"{{"digest":"{digest}","kind":"event","seq":7,"size":10,"stream":"stream://a/b"}}"#);
        let mut plain = 0;
        for changed in changed_leaves(&leaf) {
            let Some(event) = PlainEvent::parse(&changed) else { continue };
            let mut written = Vec::new();
            event.write(&mut written);
            assert!(written == changed && written.len() <= event.most_bytes());
            plain += usize::from(matches!(Leaf::decode(&changed), Ok(Leaf::Event(_))));
        }
        assert!(plain > 500, "{plain}");
    }
}
