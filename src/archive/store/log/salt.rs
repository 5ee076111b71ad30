//! Checksums that hold only in one place of one file.
//!
//! Stored content may be a copy of any archive, this one included. Such bytes never pass for a frame, because they are
//! at another position or were made with another salt.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A random number that a file gets when it is created.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Salt(pub(in crate::archive::store) u64);

impl Salt {
    /// Makes every checksum 0, so that a fuzzer gets past them.
    #[cfg(any(test, fuzzing))]
    pub(crate) const UNCHECKED: Self = Self(u64::MAX);

    pub(crate) fn checksum(self, position: u64, bytes: &[u8]) -> u64 {
        #[cfg(any(test, fuzzing))]
        if self == Self::UNCHECKED {
            return 0;
        }
        xxh3_64_with_seed(bytes, self.0.wrapping_add(position))
    }

    /// The bytes to store at `position`: each of `words` with its highest byte first, and then their checksum.
    pub(super) fn seal(self, position: u64, words: &[u64]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(8 * words.len() + 8);
        bytes.extend(words.iter().flat_map(|word| word.to_be_bytes()));
        bytes.extend(self.checksum(position, &bytes).to_be_bytes());
        bytes
    }

    /// The `N` words that [`seal`](Self::seal) put at the start of `bytes`, and their checksum, if it holds.
    pub(super) fn unseal<const N: usize>(self, position: u64, bytes: &[u8]) -> Option<([u64; N], u64)> {
        let (sealed, rest) = bytes.split_at_checked(8 * N)?;
        let checksum = u64::from_be_bytes(*rest.first_chunk()?);
        let words = sealed.as_chunks().0;
        (checksum == self.checksum(position, sealed))
            .then(|| (std::array::from_fn(|number| u64::from_be_bytes(words[number])), checksum))
    }
}
