//! Getting content ready to be stored: compressing it, and cutting large content into chunks. No lock is held for that.

use std::borrow::Cow;
use std::ops::Range;

use super::compression::compress;
use super::upload::Upload;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::limits;
use crate::format::chunks::{CHUNK_BYTES, Hashed, chunk_count, chunk_range, first_state, state_after};

/// Whether content is to be compressed, where that makes it smaller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Off,
    On,
}

impl Compression {
    /// The frame to store in place of `plain`, if there is to be one.
    pub(super) fn frame(self, plain: &[u8]) -> Option<Vec<u8>> {
        if self == Self::On { compress(plain) } else { None }
    }
}

/// The content that comes with a new leaf.
pub(crate) enum NewContent<'c> {
    /// The leaf stands for no content, or its content is erased.
    Nothing,
    /// An earlier ROM has the bytes, as [`Appender::has_content`](super::Appender::has_content) tells.
    AsBefore,
    /// Bytes for the leaf, as they are. No flushed leaf has this content, and that goes for the cases below too.
    Bytes(Cow<'c, [u8]>),
    /// The bytes as Zstandard frames.
    Compressed(Cow<'c, [u8]>),
    /// The bytes of an event that repeats an earlier one. They are compressed once the earlier one can be read.
    Repeating(&'c [u8]),
    /// A Zstandard frame, and the index of the leaf whose content is its prefix.
    Prefixed(Vec<u8>, u64),
    /// Every chunk, in order. Each is written as it arrives.
    Chunks(Box<dyn Iterator<Item = Result<NewChunk<'c>>> + 'c>),
    /// Chunks that are in the log already, and their states.
    Uploaded(&'c Upload, &'c [Digest]),
}

/// A chunk as it is to be stored: raw, or compressed if `stored` is shorter than the chunk.
pub(crate) struct NewChunk<'c> {
    pub(super) stored: Cow<'c, [u8]>,
    pub(super) state: Digest,
}

impl<'c> NewContent<'c> {
    /// Content of `size` bytes in chunks. `read` gives the bytes of each chunk in turn, and is told which those are.
    #[cfg_attr(not(feature = "s3"), allow(dead_code, reason = "only a pull has such content"))]
    pub(crate) fn chunks_from(
        size: u64,
        compression: Compression,
        mut read: impl FnMut(Range<u64>) -> Result<Cow<'c, [u8]>> + 'c,
    ) -> Self {
        Self::copied_chunks(chunk_count(size), move |number, before| {
            let plain = read(chunk_range(number, size))?;
            let state = state_after(before, &plain, number, size);
            Ok(NewChunk { stored: compression.frame(&plain).map_or(plain, Cow::Owned), state })
        })
    }

    /// Content of `count` chunks that `copy` gives in turn. It is told each one's number, and the state before it.
    pub(crate) fn copied_chunks(count: u64, mut copy: impl FnMut(u64, Digest) -> Result<NewChunk<'c>> + 'c) -> Self {
        let mut state = first_state();
        Self::Chunks(Box::new((0..count).map(move |number| copy(number, state).inspect(|chunk| state = chunk.state))))
    }
}

/// How some bytes that are in memory are to be stored.
#[derive(Default)]
pub(crate) enum Packing {
    #[default]
    Raw,
    Compressed(Vec<u8>),
    /// As a frame whose prefix is an earlier event.
    Repeating,
    /// The frame of each chunk that has one, and the states.
    Chunked(Vec<Option<Vec<u8>>>, Box<Hashed>),
}

impl Packing {
    /// For a ROM's bytes. Large ones are hashed here too.
    pub(crate) fn of(plain: &[u8], compression: Compression) -> Self {
        if plain.len() <= limits::CHUNKED_BYTES {
            return Self::unchunked(plain, compression);
        }
        let frames = plain.chunks(CHUNK_BYTES as usize).map(|chunk| compression.frame(chunk));
        Self::Chunked(frames.collect(), Box::new(Hashed::of(plain)))
    }

    /// For bytes that stay in one piece, as an event's do.
    pub(crate) fn unchunked(plain: &[u8], compression: Compression) -> Self {
        compression.frame(plain).map_or(Self::Raw, Self::Compressed)
    }

    /// The hashes of large content.
    pub(crate) fn hashed(&self) -> Option<&Hashed> {
        if let Self::Chunked(_, hashed) = self { Some(hashed) } else { None }
    }

    /// The content to append. `plain` is what this packing was made of.
    pub(crate) fn content<'c>(self, plain: &'c [u8]) -> NewContent<'c> {
        match self {
            Self::Raw => NewContent::Bytes(plain.into()),
            Self::Compressed(frame) => NewContent::Compressed(frame.into()),
            Self::Repeating => NewContent::Repeating(plain),
            Self::Chunked(frames, hashed) => {
                let chunks = plain.chunks(CHUNK_BYTES as usize).zip(frames).zip(hashed.states);
                NewContent::Chunks(Box::new(chunks.map(|((plain, frame), state)| {
                    Ok(NewChunk { stored: frame.map_or(plain.into(), Cow::Owned), state })
                })))
            }
        }
    }
}
