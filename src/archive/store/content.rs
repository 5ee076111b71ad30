//! The one way out for content. Bytes are given to a caller only once they have matched their digest.

use super::row::Extent;
use super::table::View;
use crate::base::digest::{Digest, hash_all};
use crate::base::error::Result;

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

impl View<'_> {
    /// An object's bytes, by the quickest way.
    pub(crate) fn read(&self, object: Object) -> Result<Checked<Vec<u8>>> {
        let bytes = self.read_extent_quickly(object.extent)?;
        self.check_or_reread(object, Digest::of(&bytes), bytes)
    }

    /// As [`read`](Self::read) for each object, in order. Several objects are hashed at once, which is faster.
    pub(crate) fn read_each(&self, objects: impl Iterator<Item = Object>) -> Vec<Result<Checked<Vec<u8>>>> {
        let fetched = objects.map(|object| Ok((object, self.read_extent_quickly(object.extent)?)));
        hash_as_fetched(fetched, |one| {
            one.and_then(|(object, found, bytes)| self.check_or_reread(object, found, bytes))
        })
    }

    /// An object's bytes, found as a newly opened handle would find them. A verification must not rest on a shortcut.
    pub(crate) fn read_afresh(&self, object: Object) -> Result<Checked<Vec<u8>>> {
        let bytes = self.read_extent(object.extent)?;
        Ok(object.check(Digest::of(&bytes), bytes))
    }

    /// Checks each object where it lies, with no copy and no shortcut. Objects in ledger order are the fastest.
    pub(crate) fn check_each(&self, objects: &[Object]) -> Vec<Result<Checked<()>>> {
        let extents: Vec<_> = objects.iter().map(|object| object.extent).collect();
        objects.iter().zip(self.hash_extents(&extents)).map(|(object, found)| Ok(object.check(found?, ()))).collect()
    }

    /// A shortcut may lead to the wrong bytes, so a mismatch counts only once the tables have led to one too.
    fn check_or_reread(&self, object: Object, found: Digest, bytes: Vec<u8>) -> Result<Checked<Vec<u8>>> {
        if let whole @ Checked::Whole(_) = object.check(found, bytes) {
            return Ok(whole);
        }
        let bytes = self.reread(object.extent)?;
        Ok(object.check(Digest::of(&bytes), bytes))
    }
}

/// Hashes the bytes of each item of `fetched`, and collects what `each` makes of the item with that digest.
pub(super) fn hash_as_fetched<T, E, U>(
    mut fetched: impl Iterator<Item = Result<(T, Vec<u8>), E>>,
    mut each: impl FnMut(Result<(T, Digest, Vec<u8>), E>) -> U,
) -> Vec<U> {
    // Enough to keep the hasher's lanes busy, and little enough to be still in the processor's cache.
    const BYTES_BETWEEN_HASHING: usize = 4 << 20;
    let mut results = Vec::with_capacity(fetched.size_hint().0);
    loop {
        let (mut group, mut total) = (Vec::new(), 0);
        while total < BYTES_BETWEEN_HASHING
            && let Some(one) = fetched.next()
        {
            group.push(one.inspect(|(_, bytes)| total += bytes.len()));
        }
        let contents: Vec<_> = group.iter().map(|one| one.as_ref().map_or(&[][..], |(_, bytes)| bytes)).collect();
        let digests = hash_all(&contents, 1);
        results.extend(
            group.into_iter().zip(digests).map(|(one, found)| each(one.map(|(tag, bytes)| (tag, found, bytes)))),
        );
        if total < BYTES_BETWEEN_HASHING {
            return results;
        }
    }
}
