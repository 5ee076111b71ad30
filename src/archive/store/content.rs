//! The one way out for content. Bytes are given to a caller only once they have matched their digest.

use super::fault::damaged;
use super::file::{CHUNK, chunks};
use super::row::Extent;
use super::view::View;
use crate::base::digest::{Digest, Messages, hash_all, hash_lanes, split_for_lanes};
use crate::base::error::{Error, Result};
use crate::base::limits;

/// How much each lane of a verification reads at once. All lanes together should fit the processor's cache.
const WINDOW_BYTES: u64 = 128 << 10;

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
        // Enough to keep the hasher's lanes busy, and little enough to be still in the processor's cache.
        const BYTES_BETWEEN_HASHING: u64 = 4 << 20;
        let mut results = Vec::with_capacity(objects.size_hint().0);
        loop {
            let (mut group, mut total) = (Vec::new(), 0_u64);
            while total < BYTES_BETWEEN_HASHING
                && let Some(object) = objects.next()
            {
                total = total.saturating_add(object.extent.length);
                group.push((object, self.read_unchecked(object.extent)));
            }
            let contents: Vec<_> = group.iter().map(|(_, bytes)| bytes.as_deref().unwrap_or_default()).collect();
            let digests = hash_all(&contents, 1);
            results
                .extend(group.into_iter().zip(digests).map(|((object, bytes), found)| Ok(object.check(found, bytes?))));
            if total < BYTES_BETWEEN_HASHING {
                return results;
            }
        }
    }

    /// Checks each object a window at a time. Objects in ledger order are the fastest.
    pub(crate) fn check_each(&self, objects: &[Object]) -> Vec<Result<Checked<()>>> {
        let lanes = split_for_lanes(objects, |object| object.extent.length);
        let mut queues: Vec<_> = lanes.into_iter().map(|objects| Queue::new(self, objects)).collect();
        hash_lanes(&mut queues);
        queues.into_iter().flat_map(|queue| queue.results).collect()
    }

    /// Whether the stored bytes are `expected`.
    pub(crate) fn extent_holds(&self, extent: Extent, expected: &[u8]) -> Result<bool> {
        let mut pieces = expected.chunks(CHUNK as usize);
        Ok(extent.length == expected.len() as u64 && self.all_chunks(extent, |chunk| pieces.next() == Some(chunk))?)
    }

    /// Whether the stored bytes are all zeros, as an erasure leaves them.
    pub(crate) fn is_wiped(&self, extent: Extent) -> Result<bool> {
        self.all_chunks(extent, |chunk| chunk.iter().fold(0, |any, byte| any | byte) == 0)
    }

    /// What is left of damaged content, with zeros for what cannot be read. A copy of the archive keeps it, so that the
    /// content can still be mended there.
    pub(crate) fn read_remains(&self, extent: Extent) -> Result<Vec<u8>> {
        let mut bytes = room_for(extent)?;
        super::fault::unless_damaged(self.fill(extent, 0, &mut bytes))?;
        Ok(bytes)
    }

    fn all_chunks(&self, extent: Extent, mut holds: impl FnMut(&[u8]) -> bool) -> Result<bool> {
        let mut bytes = Vec::new();
        for chunk in chunks(0..extent.length) {
            bytes.resize((chunk.end - chunk.start) as usize, 0);
            if super::fault::unless_damaged(self.fill(extent, chunk.start, &mut bytes))?.is_none() || !holds(&bytes) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn read_unchecked(&self, extent: Extent) -> Result<Vec<u8>> {
        let mut bytes = room_for(extent)?;
        self.fill(extent, 0, &mut bytes).map(|()| bytes)
    }

    /// Fills `buffer` with the stored bytes that begin `skip` bytes into `extent`.
    fn fill(&self, extent: Extent, skip: u64, buffer: &mut [u8]) -> Result<()> {
        if self.read_up_to(extent, skip, buffer)? < buffer.len() { Err(missing_content()) } else { Ok(()) }
    }

    /// As [`fill`](Self::fill), as far as the file goes. `buffer` may reach past the end of `extent`.
    fn read_up_to(&self, extent: Extent, skip: u64, buffer: &mut [u8]) -> Result<usize> {
        if extent.codec != 0 {
            return Err(Error::unsupported(format!("an object is stored with the unknown codec {}", extent.codec)));
        }
        let position = extent.position.saturating_add(skip);
        match &self.log {
            Some(log) => log.file.read_up_to(position, buffer),
            None => self.read_packs(position, buffer),
        }
    }
}

/// Zeros, as many as `extent` has bytes.
fn room_for(extent: Extent) -> Result<Vec<u8>> {
    if extent.length > limits::STORED_BYTES {
        return Err(damaged("some content is longer than any that can be saved"));
    }
    Ok(vec![0; extent.length as usize])
}

fn missing_content() -> Error {
    damaged("some content is missing or cut short")
}

/// Objects on their way through one lane of the hasher.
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
        let to_last = last.position.saturating_add(last.length).saturating_sub(self.window_start);
        self.window.resize(to_last.clamp(own, WINDOW_BYTES) as usize, 0);
        // Bytes that cannot be read may belong to a later object, so this one is then tried alone.
        let count = self.view.read_up_to(extent, self.hashed, &mut self.window);
        let count = count.or_else(|_| self.view.read_up_to(extent, self.hashed, &mut self.window[..own as usize]));
        self.window.truncate(*count.as_ref().unwrap_or(&0));
        if count? == 0 { Err(missing_content()) } else { Ok(()) }
    }
}

impl Messages for Queue<'_> {
    fn piece(&mut self) -> Option<&[u8]> {
        let extent = self.objects.get(self.results.len())?.extent;
        if self.hashed < extent.length && (extent.codec != 0 || self.same_piece().is_empty()) {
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
