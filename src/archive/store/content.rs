//! The one way out for content. Bytes are given to a caller only once they have matched their digest.

use std::ops::Range;

use super::compression::{MOST_FRAME_BYTES, decompress};
use super::fault::{damaged, missing_content, unless_damaged};
use super::file::{CHUNK, chunks};
use super::packing::NewContent;
use super::row::{Codec, Extent};
use super::view::View;
use crate::base::digest::{Digest, Messages, hash_all, hash_lanes, split_for_lanes};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::limits;

/// How much each lane of a verification reads at once. All lanes together should fit the processor's cache.
pub(super) const WINDOW_BYTES: u64 = 128 << 10;
/// Enough to keep the hasher's lanes busy, and little enough to be still in the processor's cache.
const BYTES_BETWEEN_HASHING: u64 = 4 << 20;

/// Stored content: where it is, and the digest that it must have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Object {
    pub(crate) extent: Extent,
    pub(crate) digest: Digest,
}

/// Content that could be read, and was then compared with its digest.
pub(crate) enum Checked<T> {
    Whole(T),
    Altered,
}

impl<T> Checked<T> {
    fn without_value(self) -> Checked<()> {
        if matches!(self, Self::Whole(_)) { Checked::Whole(()) } else { Checked::Altered }
    }
}

impl Object {
    fn check<T>(self, found: Digest, value: T) -> Checked<T> {
        if found == self.digest { Checked::Whole(value) } else { Checked::Altered }
    }
}

impl View {
    pub(crate) fn read(&self, object: Object) -> Result<Checked<Vec<u8>>> {
        let bytes = self.read_unchecked(object.extent)?;
        Ok(object.check(Digest::of(&bytes), bytes))
    }

    /// As [`read`](Self::read) for each object, in order. Several objects are hashed at once, which is faster.
    pub(crate) fn read_each(&self, mut objects: impl Iterator<Item = Object>) -> Vec<Result<Checked<Vec<u8>>>> {
        let mut results = Vec::with_capacity(objects.size_hint().0);
        while let Some(group) = self.read_some(&mut objects) {
            results.extend(group);
        }
        results
    }

    /// Reads as many of `objects` as are worth hashing at once. `None` if none is left.
    fn read_some(
        &self,
        objects: &mut impl Iterator<Item = Object>,
    ) -> Option<impl Iterator<Item = Result<Checked<Vec<u8>>>>> {
        let (mut group, mut total) = (Vec::new(), 0_u64);
        while total < BYTES_BETWEEN_HASHING
            && let Some(object) = objects.next()
        {
            total = total.saturating_add(object.extent.size);
            group.push((object, self.read_unchecked(object.extent)));
        }
        let contents: Vec<_> = group.iter().map(|(_, bytes)| bytes.as_deref().unwrap_or_default()).collect();
        let digests = Some(contents).filter(|contents| !contents.is_empty()).map(|contents| hash_all(&contents, 1))?;
        Some(group.into_iter().zip(digests).map(|((object, bytes), found)| Ok(object.check(found, bytes?))))
    }

    /// Checks each object in little memory. Objects in ledger order are the fastest. Chunked ones are for
    /// [`Chunks::check`](super::Chunks::check).
    pub(crate) fn check_each(&self, objects: &[Object]) -> Vec<Result<Checked<()>>> {
        let is_raw = |object: &Object| object.extent.codec == Codec::RAW;
        let (raw, encoded): (Vec<_>, Vec<_>) = objects.iter().copied().partition(is_raw);
        let lanes = split_for_lanes(&raw, |object| object.extent.length);
        let mut queues: Vec<_> = lanes.into_iter().map(|objects| Queue::new(self, objects)).collect();
        hash_lanes(&mut queues);
        let mut of_raw = queues.into_iter().flat_map(|queue| queue.results);

        let (mut unread, mut of_encoded) = (encoded.into_iter(), Vec::new());
        while let Some(group) = self.read_some(&mut unread) {
            of_encoded.extend(group.map(|read| read.map(Checked::without_value)));
        }
        let mut of_encoded = of_encoded.into_iter();
        objects.iter().filter_map(|object| if is_raw(object) { of_raw.next() } else { of_encoded.next() }).collect()
    }

    /// Whether all of `object` can be read, and is as it should be. `states` is the member of its leaf.
    pub(crate) fn is_whole(&self, object: Object, states: Option<Digest>) -> Result<bool> {
        let checked = self.chunks(object, states).and_then(|chunks| match chunks {
            Some(mut chunks) => chunks.check(0..chunks.count()),
            None => self.check_each(&[object]).pop().unwrap_or(Ok(Checked::Altered)),
        });
        Ok(matches!(unless_damaged(checked)?, Some(Checked::Whole(()))))
    }

    /// As [`is_whole`](Self::is_whole), for a caller that has the `expected` bytes. Comparing is faster than hashing.
    pub(crate) fn holds(&self, object: Object, states: Option<Digest>, expected: &[u8]) -> Result<bool> {
        if object.extent.codec != Codec::RAW {
            return self.is_whole(object, states);
        }
        let (extent, mut parts) = (object.extent, expected.chunks(CHUNK as usize));
        Ok(extent.length == expected.len() as u64
            && self.all_parts(extent.range(), |part| parts.next() == Some(part))?)
    }

    /// Whether the stored bytes are all zeros, as an erasure leaves them.
    pub(crate) fn is_wiped(&self, extent: Extent) -> Result<bool> {
        for range in self.ranges_of(extent)? {
            if !self.all_parts(range, |part| part.iter().fold(0, |any, byte| any | byte) == 0)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The content as it is stored, unchecked, for a copy of the archive. `states` is the member of its leaf.
    ///
    /// Zeros stand for what cannot be read. So damaged content keeps its room, and can still be mended in the copy.
    pub(crate) fn remains<'c>(&self, object: Object, states: Option<Digest>) -> Result<NewContent<'c>> {
        if let Some(mut chunks) = self.chunks(object, states)? {
            return Ok(NewContent::copied_chunks(chunks.count(), move |number, before| chunks.remains(number, before)));
        }
        let extent = object.extent;
        let mut bytes = room_for(extent.length, limits::STORED_BYTES)?;
        unless_damaged(self.fill(extent.position, &mut bytes))?;
        match extent.codec {
            Codec::RAW => Ok(NewContent::Bytes(bytes.into())),
            Codec::ZSTD => Ok(NewContent::Compressed(bytes.into())),
            Codec::PREFIXED => Ok(NewContent::Prefixed(bytes, extent.link)),
            Codec::CHUNKED => Err(damaged("some content is in chunks, but its leaf gives no states")),
            codec => Err(unknown(codec)),
        }
    }

    fn all_parts(&self, range: Range<u64>, mut holds: impl FnMut(&[u8]) -> bool) -> Result<bool> {
        let mut bytes = Vec::new();
        for part in chunks(range) {
            bytes.resize((part.end - part.start) as usize, 0);
            if unless_damaged(self.fill(part.start, &mut bytes))?.is_none() || !holds(&bytes) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The content's own bytes. If they cannot be decoded, there are none, which then fails the check of their digest.
    pub(super) fn read_unchecked(&self, extent: Extent) -> Result<Vec<u8>> {
        let mut plain = Vec::new();
        let is_decoded = match extent.codec {
            Codec::RAW => {
                plain = room_for(extent.length, limits::STORED_BYTES)?;
                self.fill(extent.position, &mut plain).map(|()| true)?
            }
            Codec::ZSTD => {
                let mut frames = room_for(extent.length, MOST_FRAME_BYTES)?;
                self.fill(extent.position, &mut frames)?;
                plain = room_for(extent.size, MOST_FRAME_BYTES)?;
                decompress(&frames, &mut plain)
            }
            Codec::PREFIXED => return self.read_prefixed(extent),
            Codec::CHUNKED if extent.size > limits::ROM_BYTES as u64 => return Err(too_large_for_memory()),
            Codec::CHUNKED => {
                plain.resize(extent.size as usize, 0);
                self.join_chunks(extent, &mut plain)?
            }
            codec => return Err(unknown(codec)),
        };
        Ok(if is_decoded { plain } else { Vec::new() })
    }

    /// Fills `buffer` with the stored bytes from `position` on.
    pub(super) fn fill(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        if self.read_up_to(position, buffer)? < buffer.len() { Err(missing_content()) } else { Ok(()) }
    }

    /// As [`fill`](Self::fill), as far as the file goes.
    fn read_up_to(&self, position: u64, buffer: &mut [u8]) -> Result<usize> {
        match &self.log {
            Some(log) => log.file.read_up_to(position, buffer),
            None => self.read_packs(position, buffer),
        }
    }
}

/// `length` zeros. A stored length that is more than `most` is damage.
pub(super) fn room_for(length: u64, most: u64) -> Result<Vec<u8>> {
    if length > most {
        return Err(damaged("some content is longer than any that can be saved"));
    }
    Ok(vec![0; length as usize])
}

fn unknown(Codec(codec): Codec) -> Error {
    Error::unsupported(format!("an object is stored with the unknown codec {codec}")).with_help("use a later romdb")
}

fn too_large_for_memory() -> Error {
    Error::limit(format!("it is larger than the {} MiB that are loaded at once", limits::ROM_BYTES >> 20))
        .with_cause(ErrorCause::TooLargeToLoad)
}

/// Raw objects on their way through one lane of the hasher.
struct Queue<'q> {
    view: &'q View,
    objects: &'q [Object],
    /// How much of the current object has been hashed.
    hashed: u64,
    /// Bytes of the file from `window_start` on. They may hold several objects.
    window: Vec<u8>,
    window_start: u64,
    failure: Option<Error>,
    results: Vec<Result<Checked<()>>>,
}

impl<'q> Queue<'q> {
    fn new(view: &'q View, objects: &'q [Object]) -> Self {
        let results = Vec::with_capacity(objects.len());
        Self { view, objects, hashed: 0, window: Vec::new(), window_start: 0, failure: None, results }
    }

    /// Moves the window to the unhashed part of `extent`, which is the current object's.
    fn move_window(&mut self, extent: Extent) -> Result<()> {
        self.window_start = extent.position.saturating_add(self.hashed);
        let last = self.objects[self.objects.len() - 1].extent;
        let own = (extent.length - self.hashed).min(WINDOW_BYTES);
        let to_last = last.range().end.saturating_sub(self.window_start);
        self.window.resize(to_last.clamp(own, WINDOW_BYTES) as usize, 0);
        // Bytes that cannot be read may belong to a later object, so this one is then tried alone.
        let count = self.view.read_up_to(self.window_start, &mut self.window);
        let count = count.or_else(|_| self.view.read_up_to(self.window_start, &mut self.window[..own as usize]));
        self.window.truncate(*count.as_ref().unwrap_or(&0));
        if count? == 0 { Err(missing_content()) } else { Ok(()) }
    }
}

impl Messages for Queue<'_> {
    fn piece(&mut self) -> Option<&[u8]> {
        let extent = self.objects.get(self.results.len())?.extent;
        if self.hashed < extent.length && self.same_piece().is_empty() {
            self.failure = self.move_window(extent).err();
        }
        Some(self.same_piece())
    }

    #[inline]
    fn same_piece(&mut self) -> &[u8] {
        let Extent { position, length, .. } = self.objects[self.results.len()].extent;
        let skip = position.wrapping_add(self.hashed).wrapping_sub(self.window_start);
        let bytes = self.window.get(skip as usize..).unwrap_or_default();
        &bytes[..(length - self.hashed).min(bytes.len() as u64) as usize]
    }

    fn consume(&mut self, bytes: usize) {
        self.hashed += bytes as u64;
    }

    fn finish(&mut self, digest: Digest) {
        let checked = self.objects[self.results.len()].check(digest, ());
        self.results.push(self.failure.take().map_or(Ok(checked), Err));
        self.hashed = 0;
    }
}
