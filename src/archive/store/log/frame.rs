//! The heads and marks of frames.
//!
//! A frame is a head, then its content, then its body, then up to seven zeros to reach a multiple of eight bytes. The
//! last frame of a write is followed by room for the write's mark.

use std::ops::Range;

use super::Salt;
use super::header::TOO_FAR;
use crate::archive::store::file::PAGE;

pub(crate) const HEAD_BYTES: u64 = 80;
pub(crate) const MARK_BYTES: u64 = 40;
pub(super) const ALIGNMENT: u64 = 8;
/// How every head and every mark begins.
pub(super) const TAG: &[u8; 6] = b"\xf7romdb";

/// The byte after the tag is a frame's kind, or this in a mark.
const MARK: u8 = 0;
/// The flags, in the byte after the kind.
const ENDS_WRITE: u8 = 1;
const SKIPPABLE: u8 = 2;

/// What a frame holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kind(u8);

impl Kind {
    /// One commit. The content is that of its leaves.
    pub(crate) const COMMIT: Self = Self(1);
    /// Room for pages of the index, as its content.
    pub(crate) const EXTENT: Self = Self(2);
    /// One unsigned fact about the file, such as that it is a follower.
    pub(crate) const NOTE: Self = Self(3);
    /// Nothing. It shows that the erasure before it is finished.
    pub(crate) const EMPTY: Self = Self(4);
    /// Some chunks of an upload, as its content. Its body is the position of the piece before it, or 0.
    pub(crate) const PIECE: Self = Self(5);
    /// It shows that an abandoned upload was freed. Its body is the position of that upload's last piece.
    pub(crate) const FREED: Self = Self(6);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Head {
    pub(crate) position: u64,
    pub(crate) kind: Kind,
    pub(crate) ends_write: bool,
    /// Whether a reader that does not know the kind may pass over the frame.
    pub(crate) is_skippable: bool,
    /// Where the frame's write begins. The log was durable up to there when this head was written.
    pub(crate) write_start: u64,
    /// The checksum of the head before this one, or 0 in the first.
    pub(crate) previous: u64,
    /// The number of leaves before this frame.
    pub(crate) first: u64,
    /// The number of ROMs before this frame. It lets a salvage count those that are lost.
    pub(crate) names: u64,
    pub(crate) content_length: u64,
    pub(crate) body_length: u64,
    pub(crate) content_checksum: u64,
    pub(crate) body_checksum: u64,
    pub(crate) checksum: u64,
}

impl Head {
    /// The bytes to store. This also sets the head's own checksum.
    pub(crate) fn seal(&mut self, salt: Salt) -> Vec<u8> {
        let flags = u8::from(self.ends_write) * ENDS_WRITE + u8::from(self.is_skippable) * SKIPPABLE;
        let Self { write_start, previous, first, names, content_length, body_length, .. } = *self;
        let (tag, checksums) = (tag_word(self.kind.0, flags), [self.content_checksum, self.body_checksum]);
        let words = [tag, write_start, previous, first, names, content_length, body_length, checksums[0], checksums[1]];
        let bytes = salt.seal(self.position, &words);
        self.checksum = salt.checksum(self.position, &bytes[..8 * words.len()]);
        bytes
    }

    /// The head at the start of `bytes`, which were read from `position`.
    pub(super) fn parse(salt: Salt, position: u64, bytes: &[u8]) -> Option<Self> {
        let (
            [tag, write_start, previous, first, names, content_length, body_length, content_checksum, body_checksum],
            checksum,
        ) = salt.unseal(position, bytes)?;
        let [start @ .., kind, flags] = tag.to_be_bytes();
        let is_sane = start == *TAG && kind != MARK && write_start <= position;
        (is_sane && [position, first, content_length, body_length].iter().all(|word| *word < TOO_FAR)).then_some(Self {
            position,
            kind: Kind(kind),
            ends_write: flags & ENDS_WRITE != 0,
            is_skippable: flags & SKIPPABLE != 0,
            write_start,
            previous,
            first,
            names,
            content_length,
            body_length,
            content_checksum,
            body_checksum,
            checksum,
        })
    }

    pub(crate) fn content(&self) -> Range<u64> {
        let start = self.position + HEAD_BYTES;
        start..start + self.content_length
    }

    pub(crate) fn body_start(&self) -> u64 {
        self.content().end
    }

    /// Where the frame ends, which is where the mark goes if the frame ends a write.
    pub(crate) fn end(&self) -> u64 {
        (self.body_start() + self.body_length).next_multiple_of(ALIGNMENT)
    }

    /// Where the next frame begins.
    pub(crate) fn next(&self) -> u64 {
        self.end() + if self.ends_write { MARK_BYTES } else { 0 }
    }

    /// The whole pages within an extent's content.
    pub(crate) fn pages(&self) -> Range<u64> {
        let Range { start, end } = self.content();
        start.next_multiple_of(PAGE)..end / PAGE * PAGE
    }
}

/// Says that the write before it is durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) position: u64,
    /// The number of leaves before the mark, and of ROMs.
    pub(crate) size: u64,
    pub(crate) names: u64,
    /// The checksum of the write's last head.
    pub(crate) last_head: u64,
}

impl Mark {
    pub(crate) fn seal(self, salt: Salt) -> Vec<u8> {
        salt.seal(self.position, &[tag_word(MARK, 0), self.size, self.names, self.last_head])
    }

    /// The mark at the start of `bytes`, which were read from `position`.
    pub(super) fn parse(salt: Salt, position: u64, bytes: &[u8]) -> Option<Self> {
        let ([tag, size, names, last_head], _) = salt.unseal(position, bytes)?;
        (tag == tag_word(MARK, 0)).then_some(Self { position, size, names, last_head })
    }
}

fn tag_word(kind: u8, flags: u8) -> u64 {
    let mut word = [0, 0, 0, 0, 0, 0, kind, flags];
    word[..TAG.len()].copy_from_slice(TAG);
    u64::from_be_bytes(word)
}
